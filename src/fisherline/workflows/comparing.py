"""Every suitable classifier on the same folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np
import polars as pl

from fisherline.analysis.metrics import auc, class_metrics
from fisherline.analysis.text_table import text_table
from fisherline.arrays import Array, Csr
from fisherline.errors import InputError
from fisherline.models.inputs import as_target, as_weights, check_choice, check_number
from fisherline.models.training import Training, with_classes
from fisherline.persistence import TEXT_KINDS
from fisherline.rows.folds import grouped_splits, stratified_splits, time_splits
from fisherline.rows.progress import tracked
from fisherline.rules.apply import finish
from fisherline.rules.decision import Goal
from fisherline.rules.derived import margins
from fisherline.tables.frames import as_frame
from fisherline.tables.labels import encode_labels
from fisherline.tables.recipe import Recipe
from fisherline.workflows.catalog import build_model, name_for
from fisherline.workflows.dataset import Dataset
from fisherline.workflows.decisions import set_decision
from fisherline.workflows.fitting import finish_fit, prepare

METRICS = ("accuracy", "balanced_accuracy", "auc", "log_loss")
_MOST_MATRIX_COLUMNS = 3000
_MOST_QDA_WORK = 2e8


@dataclass(repr=False)
class Comparison:
    """`table` has the best model first; a `_margin` is half a 95% interval. `best` is fitted on all rows."""

    table: pl.DataFrame
    best: Any
    metric: str
    folds: str
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        facts = {"winner": self.table["model"][0], "metric": self.metric, "folds": self.folds}
        return facts | {"models": self.table.to_dicts(), "notes": self.notes}

    def text(self) -> str:
        def figure(row: dict[str, Any], name: str) -> str | None:
            return None if row[name] is None else f"{row[name]:.4f} ±{row[f'{name}_margin'] or 0:.3f}"

        rows = [
            [
                row["model"] + " *" * row["clearly_worse"],
                *(figure(row, name) for name in METRICS),
                round(row["seconds"], 3),
            ]
            for row in self.table.to_dicts()
        ]
        table = text_table(["model", "accuracy", "balanced accuracy", "AUC", "log loss", "seconds a fit"], rows)
        heading = f"On held-out rows ({self.folds}), best {self.metric.replace('_', ' ')} first, with 95% intervals"
        return "\n".join([heading, table, "", "* clearly worse than the winner on the same folds", *self.notes])

    def __repr__(self) -> str:
        return self.text()


def compare(
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    models: Sequence[Any] | Mapping[str, Any] | None = None,
    metric: str = "accuracy",
    folds: int = 5,
    groups: Any = None,
    time: Any = None,
    schema: Recipe | None = None,
    seed: int = 0,
    estimators: bool = True,
) -> Comparison:
    """Cross-validate classifiers, with all preparation and tuning inside each fold, and fit the winner on all rows.

    `models` lists fisherline's models or their `--model` names, or maps names to them. Folds are stratified; or keep
    each of `groups` whole; or, given each row's `time`, always test on rows later than those they train on.
    """
    check_choice("metric", metric, METRICS)
    check_number("folds", folds, 2, whole=True)
    X = frame.native if (frame := as_frame(X)) else X.tocsr() if hasattr(X, "tocsr") else np.asarray(X, _dtype(X))
    labels = as_target(y, X.shape[0], "compare")
    classes, codes = encode_labels(labels)
    weights = as_weights(1.0 if sample_weight is None else sample_weight, len(codes))
    splits, described = _splits(codes, weights, folds, groups, time, seed)
    candidates = _candidates(models, X, y, schema, estimators, seed)

    figures: dict[str, list[list[float]]] = {name: [] for name in candidates}
    notes = []
    for kept, held in tracked(splits, "Comparing", len(splits)):
        fold = _Fold(X, classes, codes, None if sample_weight is None else weights, kept, held, schema)
        for name in list(figures):
            try:
                figures[name].append(fold.judge(candidates[name].fresh()))
            except InputError as error:
                if len(figures) == 1:
                    raise
                notes.append(f"{name} was left out: {error}")
                del figures[name]
    table = _table(figures, metric, float(np.mean([len(held) / len(kept) for kept, held in splits])))
    winner = candidates[table["model"][0]]
    winner.fit_training(winner.prepare(X, y, sample_weight, schema), warn=False)
    notes.append("The winner was picked on these folds, so its own figures are a little optimistic.")
    return Comparison(table, winner, metric, described, notes)


def compare_dataset(data: Dataset, names: Sequence[str], metric: str, n_folds: int, seed: int) -> Comparison:
    """`compare` on a file. A winner without probabilities is calibrated, as `fit` would."""
    X, roles = data.X.to_series().fill_null("").to_list() if data.is_text() else data.X, data.roles
    if unused := sorted(roles.keys() - {"weight", "group", "time"}):
        raise InputError(f"--{unused[0]} does not apply to classifiers.")
    names = [name_for(data, name) for name in names]
    with data.blamed():
        folding: dict[str, Any] = {
            "folds": n_folds,
            "groups": roles.get("group"),
            "time": roles.get("time"),
            "seed": seed,
        }
        found = compare(
            X, data.y, roles.get("weight"), models=names, metric=metric, schema=data.recipe, estimators=False, **folding
        )
    training = prepare(found.best, data)
    finish_fit(found.best, data, training)
    if not hasattr(found.best, "predict_proba"):
        whole = training.rows.collect()
        splits = _splits(whole.y, whole.row_weights(), n_folds, roles.get("group"), None, seed)[0]
        set_decision(found.best, training, [held for _, held in splits], Goal())
    return found


def _dtype(X: Any) -> Any:
    """Texts stay objects, since an array of strings pads each to the longest."""
    return object if isinstance(X, list | tuple) and X and isinstance(X[0], str) else None


def _splits(
    codes: Array, weights: Array, count: int, groups: Any, times: Any, seed: int
) -> tuple[list[tuple[Array, Array]], str]:
    if groups is not None and times is not None:
        raise InputError("Folds are by group or by time, not both.")
    if groups is None and times is None:
        splits, kind = stratified_splits(codes, count, seed, weights), "stratified"
    else:
        column = pl.Series(as_target(times if groups is None else groups, len(codes), "compare"))
        if column.has_nulls() or (column.dtype.is_float() and column.is_nan().any()):
            raise InputError(f"Every row needs a {'time' if groups is None else 'group'}.")
        if groups is None and column.dtype == pl.String:
            raise InputError("The times are text, which has no sure order. They must be dates or numbers.")
        ranks = column.rank("dense").to_numpy().astype(np.int64) - 1
        splits = time_splits(ranks, count, weights) if groups is None else grouped_splits(ranks, count, seed, weights)
        kind = "time-ordered" if groups is None else "grouped"
    if len(splits) < 2:
        raise InputError(f"There are too few distinct values for {kind} folds.")
    return splits, f"{len(splits)} {kind} folds"


def _candidates(models: Any, X: Any, y: Any, recipe: Recipe | None, estimators: bool, seed: int) -> dict[str, Any]:
    def unfitted(model: Any) -> Any:
        if not isinstance(model, str):
            return model.fresh() if hasattr(model, "fresh") else None
        return build_model(model, estimators, seed)

    models = [models] if isinstance(models, str) else models
    if models and not isinstance(models, Mapping):
        models = {each if isinstance(each, str) else repr(each): each for each in models}
    if models:
        found = {name: unfitted(model) for name, model in models.items()}
    else:
        suitable = _suitable(X, y, recipe).items()
        found = {name: build_model(kind, estimators, seed, **parameters) for name, (kind, parameters) in suitable}
    if others := [name for name, model in found.items() if not hasattr(model, "predict_codes")]:
        raise InputError(f"compare is for fisherline's classifiers, and {others[0]} is not one.")
    return found


def _suitable(X: Any, y: Any, recipe: Recipe | None) -> dict[str, tuple[str, dict[str, Any]]]:
    if isinstance(X, np.ndarray) and X.ndim == 1:
        return {name: (name, {}) for name in ("text", "text:logistic", "text:multinomial-nb")}
    training = build_model("lda").prepare(X, y, schema=recipe)
    whole, n_classes = training.rows.collect(), len(training.classes)
    (n_rows, width), values = whole.X.shape, whole.X.values if isinstance(whole.X, Csr) else whole.X
    found: dict[str, tuple[str, dict[str, Any]]] = {
        "logistic": ("logistic", {"cv": 3}),
        "naive-bayes": ("naive-bayes", {}),
    }
    if min(n_rows, width) <= _MOST_MATRIX_COLUMNS:
        found |= {"lda": ("lda", {}), "lda, shrunk": ("lda", {"shrinkage": "oas"})}
        found["least-squares"] = "least-squares", {"penalty": "auto"}
    if n_classes * width**3 <= _MOST_QDA_WORK:
        found["qda"] = "qda", {"pooling": "auto"}
    if (
        (training.schema is None or training.schema.is_plain)
        and values.min() >= 0
        and (width > 50 or isinstance(whole.X, Csr))
    ):
        found |= {name: (name, {}) for name in ("multinomial-nb", "bernoulli-nb")}
    return found | {"sgd": ("sgd", {}), "pocket": ("pocket", {})}


def _rows(X: Any, positions: Array) -> Any:
    return X.iloc[positions] if hasattr(X, "iloc") else X[positions]


class _Fold:
    """Models that prepare their features alike share that work."""

    def __init__(
        self, X: Any, classes: Array, codes: Array, weights: Array | None, kept: Array, held: Array, recipe: Any
    ) -> None:
        self.classes, self.recipe, self.truth = classes, recipe, codes[held]
        self.training = _rows(X, kept), codes[kept], None if weights is None else weights[kept]
        self.held, self.weights = _rows(X, held), np.ones(len(held)) if weights is None else weights[held]
        self.prepared: dict[Any, Training] = {}
        self.encoded: dict[Any, Any] = {}

    def judge(self, model: Any) -> list[float]:
        """The metrics, then the seconds that the fit took."""
        key = model if model.kind in TEXT_KINDS else model._text_features
        if key not in self.prepared:
            training = model.prepare(*self.training, self.recipe)
            self.prepared[key] = replace(with_classes(training, np.arange(len(self.classes))), notes=())
        start = perf_counter()
        model.fit_training(self.prepared[key], warn=False)
        seconds = perf_counter() - start
        if key not in self.encoded:
            self.encoded[key] = model._encode(self.held)
        features, log_proba = self.encoded[key], None
        scores = model._apply(features, "scores")
        if hasattr(model, "predict_log_proba"):
            log_proba = model.predict_log_proba(features)
        found = class_metrics(self.classes, self.truth, finish(scores, "codes"), log_proba, self.weights)
        if len(self.classes) == 2:
            area = auc(self.truth == 1, margins(scores), self.weights)
        else:
            ranked = scores if log_proba is None else log_proba
            area = float(np.mean([auc(self.truth == k, ranked[:, k], self.weights) for k in np.unique(self.truth)]))
        return [
            found.accuracy,
            found.balanced_accuracy,
            area,
            np.nan if log_proba is None else found.log_loss or 0,
            seconds,
        ]


def _table(figures: dict[str, list[list[float]]], metric: str, test_ratio: float) -> pl.DataFrame:
    from scipy.special import stdtrit

    def mean_and_margin(values: Array) -> tuple[float, float]:
        values = values[~np.isnan(values)]
        if len(values) < 2:
            return (values[0] if len(values) else np.nan), np.nan
        # Nadeau and Bengio's correction, since folds share most of their training rows.
        error = values.std(ddof=1) * np.sqrt(1 / len(values) + test_ratio)
        return values.mean(), stdtrit(len(values) - 1, 0.975) * error

    arrays = {name: np.array(rows) for name, rows in figures.items()}
    merits = {
        name: rows[:, METRICS.index(metric)] * (-1 if metric == "log_loss" else 1) for name, rows in arrays.items()
    }

    def rank(name: str) -> tuple[float, ...]:
        keys = -mean_and_margin(merits[name])[0], mean_and_margin(arrays[name][:, 3])[0]
        return tuple(np.nan_to_num(np.round(keys, 12), nan=np.inf))

    order, rows = sorted(arrays, key=rank), []
    for name in order:
        row: dict[str, Any] = {"model": name}
        for at, each in enumerate(METRICS):
            row[each], row[f"{each}_margin"] = mean_and_margin(arrays[name][:, at])
        behind, margin = mean_and_margin(merits[order[0]] - merits[name])
        rows.append(row | {"seconds": arrays[name][:, -1].mean(), "clearly_worse": bool(behind > margin)})
    return pl.DataFrame(rows).fill_nan(None)
