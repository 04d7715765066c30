"""A fitted model applied to a file."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fisherline.arrays import row_range
from fisherline.errors import InputError, RowError, counted, listing
from fisherline.models.inputs import as_vector
from fisherline.persistence import TEXT_KINDS
from fisherline.tables.encoding import Encoded
from fisherline.tables.files import ReadOptions, Table, read_table
from fisherline.tables.origin import Origin
from fisherline.tables.recipe import find_column
from fisherline.tables.spelling import level_text, positions_in
from fisherline.workflows.dataset import Dataset, columns_at, spelled_out
from fisherline.workflows.text_corpus import LABEL, TEXT, is_corpus, read_corpus

_MOST_PROBABILITIES = 2**24


def is_text_model(model: Any) -> bool:
    return getattr(model, "kind", None) in TEXT_KINDS


def _origin(model: Any) -> Origin:
    if origin := getattr(model, "origin_", None):
        return origin
    if model.schema_ is None:
        return Origin((), False, {})
    return Origin((*model.schema_.inputs, *filter(None, [model.target_])), True, {})


def reading_hints(model: Any, keep: Sequence[str] = ()) -> tuple[list[str], Sequence[str] | None]:
    """The columns that must stay text, and the training file's columns. Those to `keep` are copied as written."""
    origin, schema = _origin(model), model.schema_
    as_text = [column.name for column in schema.columns if column.kind in ("category", "text")] if schema else []
    labels = getattr(model, "classes_", getattr(model, "outcomes_", None))
    if model.target_ and labels is not None and isinstance(labels[0], str):
        as_text.append(model.target_)
    used = {*(schema.names if schema else ()), model.target_, *origin.roles.values()}
    unused = [name for name in origin.columns if schema and name not in used]
    copied = [name for name in spelled_out(keep) if positions_in([*filter(None, used)], [name]) == [-1]]
    return as_text + unused + (copied if schema else []), origin.columns or None


def read_for(model: Any, path: str | Path, options: ReadOptions | None = None, keep: Sequence[str] = ()) -> Dataset:
    """A file read as the model's training file was. `y` is the target if the file has it."""
    options = options or ReadOptions()
    if is_text_model(model):
        return _texts_for(model, path, options, keep)
    as_text, expected = reading_hints(model, keep)
    table = read_table(path, options, as_text=as_text, expected=expected)
    if table.sparse is None and model.schema_ and str(path) != "-":
        with Dataset(table, None, None).blamed():
            renamed = _names_by_position(table, _origin(model), model.target_)
        # Now that the columns are known, categories must be read as text whatever they look like.
        as_text = [name for name, known in renamed.items() if known in as_text]
        if any(table.frame[name].dtype != pl.String for name in as_text):
            table = read_table(path, options, as_text=as_text, expected=expected)
    return dataset_for(model, table)


def dataset_for(model: Any, table: Table) -> Dataset:
    origin, schema = _origin(model), model.schema_
    data = Dataset(table, table.frame, None, notes=list(table.notes), schema=schema)
    with data.blamed():
        if table.sparse is not None:
            data.X, data.y = _sparse_features(model, table, origin, data.notes), table.frame["label"]
            return data
        if renamed := _names_by_position(table, origin, model.target_) if schema else {}:
            data.X = table.frame.rename(renamed)
            data.notes.append("The columns were matched to the model's by position.")
    names = data.X.columns
    wanted = {"target": model.target_ or "", **origin.roles}
    found = {
        role: data.X[names[at]]
        for role, at in zip(wanted, positions_in(names, list(wanted.values())), strict=True)
        if at >= 0
    }
    data.y = found.pop("target", None)
    data.roles = found
    if schema is None and data.y is not None:
        data.X = data.X.drop(data.y.name)
    return data


def _texts_for(model: Any, path: str | Path, options: ReadOptions, keep: Sequence[str]) -> Dataset:
    """The column of a table that the model was fitted on, if the file has it, or else a corpus."""
    origin = _origin(model)
    column, table = origin.roles.get("text"), None
    if column is not None and not Path(path).is_dir() and not is_corpus(path):
        # A text on each line is no table, and standard input cannot be read twice.
        with contextlib.suppress(*(() if str(path) == "-" or Path(path).suffix not in ("", ".txt") else (InputError,))):
            table = read_table(path, options, as_text=[*origin.columns, *spelled_out(keep)], expected=origin.columns)
            with Dataset(table, None, None).blamed():
                texts = table.frame[[find_column(table.frame.columns, column)]]
            (at,) = positions_in(table.frame.columns, [model.target_])
            return Dataset(table, texts, table.frame.to_series(at) if at >= 0 else None, notes=list(table.notes))
    table = read_corpus(path, options.encoding, [str(label) for label in model.classes_])
    return Dataset(table, table.frame[[TEXT]], table.frame.get_column(LABEL, default=None), notes=list(table.notes))


def _names_by_position(table: Table, origin: Origin, target: str | None) -> dict[str, str]:
    """Where one of the two files has no header, the count of columns says whether the target is there."""
    names = table.frame.columns
    if (table.has_header and origin.has_header) or list(origin.columns) == names:
        return {}
    for known in (origin.columns, [name for name in origin.columns if name != target]):
        if len(known) == len(names):
            return dict(zip(names, known, strict=True))
    raise InputError(
        f"it has {counted(len(names), 'column')} and the training file had {len(origin.columns):,}, target included. "
        "Without a header in both, they cannot be matched."
    )


def _sparse_features(model: Any, table: Table, origin: Origin, notes: list[str]) -> Any:
    """Indices keep their meaning from training. Those that it never saw add no evidence."""
    from scipy.sparse import csr_array

    if model.schema_ is not None:
        raise InputError("this is a LIBSVM file, but the model was fitted on named columns.")
    assert table.sparse is not None
    entries, width = table.sparse.tocoo(), model.n_features_in_
    columns = entries.col + (
        table.first_index - (table.first_index if origin.first_index is None else origin.first_index)
    )
    known = (columns >= 0) & (columns < width)
    if ignored := np.count_nonzero(entries.data[~known]):
        notes.append(f"Ignored for an index that training never saw: {counted(int(ignored), 'value')}.")
    return csr_array((entries.data[known], (entries.row[known], columns[known])), shape=(entries.shape[0], width))


def encoded(model: Any, data: Dataset) -> Encoded:
    """The model's features for the file. What training never saw is added to the notes."""
    if model.schema_ is not None and model.schema_.is_plain:
        matrix = model._complete_matrix(data.X)
        if not np.isnan(matrix).any():
            return Encoded(matrix, [])
    features = model._encode(data.X)
    data.notes += map(str, features.surprises)
    return features


@contextlib.contextmanager
def row_slice(features: Encoded, rows: slice) -> Iterator[Encoded]:
    """Some consecutive rows. An error about one of them is numbered as in the whole."""
    inside = (
        replace(each, rows=each.rows[slice(*each.rows.searchsorted([rows.start, rows.stop]))] - rows.start)
        for each in features.surprises
    )
    try:
        yield Encoded(row_range(features.X, rows.start, rows.stop), [each for each in inside if len(each.rows)])
    except RowError as error:
        raise RowError(rows.start + error.row, error.problem) from error


def flagged(table: dict[str, Any], features: Encoded, always: bool = False) -> pl.DataFrame:
    """With an `unseen` column that names the surprising columns of each row, if there are any."""
    if features.surprises or always:
        flags = pl.repeat(None, features.X.shape[0], dtype=pl.String, eager=True)
        for each in features.surprises:
            flags.scatter(each.rows, (flags.gather(each.rows) + "; ").fill_null("") + each.column)
        table["unseen"] = flags
    return pl.DataFrame(table)


def _kept(model: Any, data: Dataset, keep: Sequence[str]) -> pl.DataFrame:
    frame = data.X if model.schema_ else data.table.frame
    return pl.DataFrame([frame[name] for name in dict.fromkeys(columns_at(frame.columns, keep))])


def _beside(kept: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    if clash := set(kept.columns) & set(results.columns):
        raise InputError(f"--keep cannot copy {listing(map(repr, sorted(clash)))}: a result has the same name.")
    return kept.hstack(results) if kept.width else results


def predictions(model: Any, data: Dataset, proba: bool = False, keep: Sequence[str] = ()) -> Iterator[pl.DataFrame]:
    """One row for each row of the file, in order, as one table or as several that follow each other."""
    is_classifier = hasattr(model, "classes_")
    if proba and is_classifier and not hasattr(model, "predict_proba"):
        raise InputError("This model has no probabilities. `fit` calibrates its scores unless --folds is 0.")
    if proba and not is_classifier and model.family_.power is not None:
        raise InputError("This model predicts a mean, not a class, so --proba does not apply.")
    with data.blamed():
        features, kept = encoded(model, data), _kept(model, data, keep)
        if not is_classifier:
            yield _beside(kept, flagged(_means(model, data, features), features, data.is_part))
            return
        labels, n_rows = model.classes_.tolist(), features.X.shape[0]
        height = max(1, _MOST_PROBABILITIES // len(labels) if proba else n_rows)
        for start in range(0, n_rows, height):
            with row_slice(features, slice(start, min(start + height, n_rows))) as part:
                table = {"prediction": pl.Series(labels).gather(model.predict_codes(part))}
                if proba:
                    names = (f"proba_{level_text(label)}" for label in labels)
                    table |= dict(zip(names, model.predict_proba(part).T, strict=True))
            yield _beside(kept.slice(start, height), flagged(table, part, data.is_part or bool(features.surprises)))


def _means(model: Any, data: Dataset, features: Encoded) -> dict[str, Any]:
    """With an exposure or trials, `prediction` is a count and `rate` is for one unit."""
    rates = model.predict_rate(features, data.roles.get("offset"))
    if model.outcomes_ is not None:
        labels = pl.Series(model.outcomes_.tolist())
        return {
            "prediction": labels.gather((rates > 0.5).astype(int)),
            f"proba_{labels[0]}": 1 - rates,
            f"proba_{labels[1]}": rates,
        }
    role = next((role for role in ("exposure", "trials") if role in model.fitted_with_), None)
    if role is None:
        return {"prediction": rates}
    if role not in data.roles:
        data.notes.append(f"The {role} column is not here, so each prediction is a rate for one unit, not a count.")
    return {"prediction": rates * as_vector(data.roles.get(role, 1), len(rates), role), "rate": rates}


def projection(model: Any, data: Dataset, keep: Sequence[str] = ()) -> pl.DataFrame:
    """The discriminant coordinates of each row, beside its class if the file has that."""
    with data.blamed():
        features, kept = encoded(model, data), _kept(model, data, keep)
        coordinates = model.transform(features)
    table = {f"LD{k}": column for k, column in enumerate(coordinates.T, 1)}
    if data.y is not None and data.y.name not in kept.columns:
        table.setdefault(data.y.name, data.y)
    return _beside(kept, flagged(table, features, data.is_part))


def described(model: Any, robust: bool) -> Any:
    """The model's summary, with how it decides."""
    if not hasattr(model, "summary") or (robust and not hasattr(model, "statistics_")):
        raise InputError(f"This model ({model.title}) has no {'standard errors' if robust else 'summary'} to show.")
    summary = model.summary(robust=True) if robust else model.summary()
    if decision := model.__dict__.get("decision_"):
        summary.facts |= {"decides_for": decision.goal, "probability_threshold": decision.threshold}
    return summary
