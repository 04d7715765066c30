"""Each row's score as a baseline plus one contribution for each original column."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from fisherline.analysis.explained_scores import Attribution, Score, lead
from fisherline.arrays import Array, Csr, take_rows
from fisherline.errors import DataWarning, InputError
from fisherline.models.inputs import check_number
from fisherline.models.mean_predictor import MeanPredictor
from fisherline.models.predictor import Classifier
from fisherline.models.training import positional_frame
from fisherline.rows.progress import tracked
from fisherline.rules.derived import is_naive, without_features
from fisherline.tables.column import Numeric
from fisherline.tables.encoding import Encoded
from fisherline.tables.frames import as_frame
from fisherline.workflows.dataset import Dataset
from fisherline.workflows.decisions import class_position
from fisherline.workflows.explain_baseline import as_seen, baseline_row
from fisherline.workflows.scoring import is_text_model

BASELINE, REST = "(baseline)", "(the rest)"
_CHUNK_ENTRIES = 2**20
_MOST_CELLS, _MOST_WIDE_COLUMNS = 1_000_000_000, 100_000
_OWN_NAMES = ("class", "versus", "score", "against", "baseline")


def explain(
    model: Any, X: Any, *, baseline: Any = None, toward: Any = None, versus: Any = None, top: int | None = None
) -> pl.DataFrame:
    """What each column adds to each row's score, beyond the score of a baseline row.

    A classifier's `score` is the lead of `class` over `versus` in `decision_function`; a GLM's is the linear
    predictor, without offset or exposure. `baseline` and the columns' contributions add up to it.

    baseline : rows whose average is the baseline. By default it is the training average; `against` says which.
    toward, versus : the two classes. By default they are the predicted class and the strongest other one.
    top : list each row's largest contributions, one to a line, between "(baseline)" and "(the rest)".
        A text model's phrases always come in that form.
    """
    check_supported(model, "explained")
    if top is not None:
        check_number("top", top, 1, whole=True)
    toward, versus = class_code(model, toward), class_code(model, versus)
    if toward is not None and toward == versus:
        raise InputError("toward and versus must be different classes.")
    if is_text_model(model):
        if baseline is not None or versus is not None:
            raise InputError("A text model is explained against an empty text, so baseline and versus do not apply.")
        return phrase_table(model, X, toward, top)
    features = model._encode(X)
    explainer = Explainer(model, X, features, baseline)
    pairs = _pairs(model, features, toward, versus)
    for surprise in features.surprises:
        warnings.warn(str(surprise), DataWarning, stacklevel=2)
    rows = np.arange(len(pairs))
    return explainer.wide(rows, pairs) if top is None else explainer.largest(rows, pairs, top)


def explain_dataset(model: Any, data: Dataset, baseline: Dataset | None, **choices: Any) -> pl.DataFrame:
    """The same for files that `read_for` has read. Rows count from 1."""
    given = None
    if baseline is not None:
        with baseline.blamed():
            given = model._encode(baseline.X)
    with data.blamed():
        table = explain(model, data.X, baseline=given, **choices)
    return table if "against" in table.columns else table.with_columns(pl.col("row") + 1)


def check_supported(model: Any, done: str) -> None:
    if not isinstance(model, Classifier | MeanPredictor):
        name = getattr(model, "title", type(model).__name__)
        raise InputError(f"Only fisherline's classifiers and GLMs can be {done}, and this is: {name}.")
    model._check_fitted()


def class_code(model: Any, label: Any) -> int | None:
    if label is None:
        return None
    if not isinstance(model, Classifier):
        raise InputError("This model has no classes, so toward and versus do not apply.")
    return class_position(model.classes_, label)


def _pairs(model: Any, features: Encoded, toward: int | None, versus: int | None) -> Array:
    """(rows, 2): the class whose lead is explained, and its rival."""
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        scores = model._apply(features, "scores")
        if not isinstance(model, Classifier):
            return np.tile([1, 0], (len(scores), 1))
        scores = np.c_[-scores, scores] if scores.shape[1] == 1 else scores
        first = model.predict_codes(features).astype(int) if toward is None else np.full(len(scores), toward)
    if versus is not None:
        scores[:, versus] = -np.inf
        return np.c_[np.where(first == versus, scores.argmax(axis=1), first), np.full(len(first), versus)]
    scores[np.arange(len(first)), first] = -np.inf
    return np.c_[first, scores.argmax(axis=1)]


def rival_pairs(model: Any, features: Encoded, rows: Array) -> Array:
    """The default pairs of some rows."""
    return _pairs(model, Encoded(take_rows(features.X, rows), []), None, None)


class Explainer:
    """Explains chosen rows of X, each for its own pair of classes."""

    def __init__(self, model: Any, X: Any, features: Encoded, baseline: Any = None) -> None:
        self.model, self.X, self.features, schema = model, X, features, model.schema_
        average, self.against = baseline_row(model, baseline, isinstance(features.X, Csr))
        probe = np.empty((0, len(average)))
        self.attribution = Attribution(schema, average, as_given=as_seen(model, probe) is not probe)
        self.width = len(schema.columns) if schema else len(average)
        curved = bool(lead(model.rule_, 1, 0).squares)
        # A wide sparse row then has parts only where it has values.
        self.by_entries = schema is None and isinstance(features.X, Csr) and not curved and not average.any()
        stays_sparse = isinstance(features.X, Csr) and not curved and schema and not schema.interactions
        work = self.width + (schema.basis.width if schema.basis else 0) if stays_sparse else len(average)
        self._height = _CHUNK_ENTRIES if self.by_entries else max(1, _CHUNK_ENTRIES // work)

    def names(self, columns: Array) -> pl.Series:
        schema = self.model.schema_
        return pl.Series(schema.names).gather(columns) if schema else "column " + pl.Series(columns + 1).cast(pl.String)

    def _groups(self, rows: Array, pairs: Array) -> Iterator[tuple[Array, Score, float, dict[int, float]]]:
        """Positions that share a score, that score, the baseline's, and what dropping columns changes in that."""
        rule, schema, start = self.model.rule_, self.model.schema_, self.attribution.baseline
        # Naive Bayes leaves a column out of the score where it holds a surprise.
        surprises = self.features.surprises if is_naive(rule) else []
        keys = np.column_stack([pairs, *(np.isin(rows, each.rows) for each in surprises)])
        order = np.lexsort(keys.T)
        groups = np.split(order, np.flatnonzero(np.diff(keys[order], axis=0).any(axis=1)) + 1) if len(rows) else []
        for group in tracked(groups, "Explaining", len(groups)):
            toward, versus, *marks = keys[group[0]].tolist()
            reduced, score = rule, lead(rule, toward, versus)
            base, changes = score.at(start), {}
            for name in (each.column for each, marked in zip(surprises, marks, strict=True) if marked):
                dropped = np.concatenate([term.features for term in schema.terms if name in term.columns])
                reduced, before = without_features(reduced, dropped), score.at(start)
                score = lead(reduced, toward, versus)
                changes[schema.names.index(name)] = score.at(start) - before
            for first in range(0, len(group), self._height):
                yield group[first : first + self._height], score, base, changes

    def _chunks(self, rows: Array, pairs: Array) -> Iterator[tuple[Array, float, Any]]:
        """Positions, their baseline's score, and their parts, which are sparse if `by_entries`."""
        for at, score, base, changes in self._groups(rows, pairs):
            X = as_seen(self.model, take_rows(self.features.X, rows[at]))
            if isinstance(X, Csr) and self.by_entries:
                yield at, base, (X.to_scipy() * score.weights).tocsr()
                continue
            parts = self.attribution.parts(score, X)
            for column, change in changes.items():
                parts[:, column] += change
            yield at, base, parts

    def mean_sizes(self, rows: Array, pairs: Array, weights: Array) -> Array:
        """Each column's mean absolute contribution."""
        return sum(weights[at] @ abs(parts) for at, _, parts in self._chunks(rows, pairs)) / weights.sum()

    def _heading(self, pairs: Array) -> dict[str, Any]:
        if not isinstance(self.model, Classifier):
            return {}
        labels = pl.Series(self.model.classes_.tolist())
        return {"class": labels.gather(pairs[:, 0]), "versus": labels.gather(pairs[:, 1])}

    def wide(self, rows: Array, pairs: Array) -> pl.DataFrame:
        if self.width > _MOST_WIDE_COLUMNS or len(rows) * self.width > _MOST_CELLS:
            raise InputError(
                f"A table of {len(rows):,} rows by {self.width:,} columns is past the limit of {_MOST_CELLS:,} cells "
                f"and {_MOST_WIDE_COLUMNS:,} columns. Ask for each row's largest contributions with top (--top)."
            )
        bases, table = np.empty(len(rows)), np.empty((len(rows), self.width), order="F")
        for at, base, parts in self._chunks(rows, pairs):
            bases[at], table[at] = base, parts.toarray() if self.by_entries else parts + 0.0
        against = pl.repeat(self.against, len(rows), eager=True)
        columns = self._heading(pairs) | {"score": bases + table.sum(axis=1), "against": against, "baseline": bases}
        names = self.names(np.arange(self.width)).to_list()
        taken = {*_OWN_NAMES, *names}
        for name, values in zip(names, table.T, strict=True):
            if name in _OWN_NAMES:
                while name in taken:
                    name += " (column)"
            columns[name] = values
        return pl.DataFrame(columns)

    def largest(self, rows: Array, pairs: Array, top: int) -> pl.DataFrame:
        bases, scores = np.empty((2, len(rows)))
        found = [(np.empty(0, int), np.empty(0, int), np.empty(0))]
        for at, base, parts in self._chunks(rows, pairs):
            bases[at], scores[at] = base, base + parts.sum(axis=1)
            if self.by_entries:
                found.append((np.repeat(at, np.diff(parts.indptr)), parts.indices, parts.data))
            else:
                best = np.argpartition(-abs(parts), min(top, self.width) - 1, axis=1)[:, :top]
                found.append((np.repeat(at, best.shape[1]), best.ravel(), np.take_along_axis(parts, best, 1).ravel()))
        at, columns, amounts = map(np.concatenate, zip(*found, strict=True))
        lines = {
            "at": at,
            "part": self.names(columns),
            "value": self._values(rows[at], columns),
            "contribution": amounts,
        }
        heading = pl.DataFrame({"row": rows} | self._heading(pairs) | {"score": scores})
        return _long_table(heading, bases, self.against, pl.DataFrame(lines), top)

    def _values(self, rows: Array, columns: Array) -> pl.Series:
        """The cells, as text."""
        schema, X = self.model.schema_, self.features.X
        if not len(rows):
            return pl.Series([], dtype=pl.String)
        if schema is None or (schema.is_plain and as_frame(self.X) is None):
            return _number_texts((X.to_scipy() if isinstance(X, Csr) else X)[rows, columns])
        frame = as_frame(self.X) or positional_frame(self.X, schema)
        order, names, texts = np.argsort(columns, kind="stable"), schema.matched(frame), []
        for at in np.split(order, np.flatnonzero(np.diff(columns[order])) + 1):
            column, name = schema.columns[columns[at[0]]], names[columns[at[0]]]
            if isinstance(column, Numeric):
                texts.append(_number_texts(frame.numbers(name, column.kind)[rows[at]], column.kind))
            else:
                codes, levels, _ = frame.factor(name)
                texts.append(pl.Series([*levels, None], dtype=pl.String).gather(codes[rows[at]].astype(int)))
        return pl.concat(texts).gather(np.argsort(order)).fill_null("(missing)")


def _number_texts(values: Array, kind: str = "number") -> pl.Series:
    numbers = pl.Series(values.astype(float)).fill_nan(None)
    if kind == "date":
        moments = (numbers * 86_400_000).round().cast(pl.Int64).cast(pl.Datetime("ms"))
        return moments.dt.to_string("%Y-%m-%d %H:%M:%S").str.strip_suffix(" 00:00:00")
    return numbers.cast(pl.String).str.strip_suffix(".0")


def phrase_table(model: Any, X: Any, toward: int | None, top: int | None) -> pl.DataFrame:
    """With more than two classes the score is the class's own, which is its lead over the average class."""
    classes = model.classes_.tolist()
    table = model.explain(X, None if toward is None else classes[toward])
    opens = table["row"].is_first_distinct()
    heading = table.group_by("row", maintain_order=True).agg(pl.col("class").first(), score=pl.sum("contribution"))
    if len(classes) == 2:
        heading = heading.insert_column(2, heading["class"].replace(classes, classes[::-1]).alias("versus"))
    lines = table.filter(~opens).select(
        at="row", part="phrase", value=pl.lit(None, pl.String), contribution="contribution"
    )
    return _long_table(heading, table["contribution"].filter(opens).to_numpy(), "an empty text", lines, top)


def _long_table(
    heading: pl.DataFrame, bases: Array, against: str, lines: pl.DataFrame, top: int | None
) -> pl.DataFrame:
    """`lines` points into `heading` by its column "at"."""

    def line_each(part: str, value: str | None, amounts: Array) -> pl.DataFrame:
        table = pl.DataFrame({"at": np.arange(len(heading)), "contribution": amounts})
        return table.select("at", part=pl.lit(part), value=pl.lit(value, pl.String), contribution="contribution")

    closing = []
    if top is not None:
        lines = lines.sort("at", -pl.col("contribution").abs(), "part")
        at = lines["at"].to_numpy()
        lines = lines.filter(np.arange(len(at)) - at.searchsorted(at) < top)
        shown = np.bincount(lines["at"].to_numpy(), lines["contribution"].to_numpy(), len(heading))
        closing.append(line_each(REST, None, np.round(heading["score"].to_numpy() - bases - shown, 12) + 0.0))
    table = pl.concat([line_each(BASELINE, against, bases), lines, *closing]).sort("at", maintain_order=True)
    return heading[table["at"]].hstack(table.drop("at"))
