"""How well a fitted model does on a file whose target is known, read whole or in parts."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fisherline.analysis.metrics import ClassMetrics, Guesses, Tally, auc, guesses_from, in_slices
from fisherline.arrays import Array
from fisherline.errors import InputError, counted, listing
from fisherline.models.inputs import as_weights
from fisherline.rules.apply import finish
from fisherline.tables.frames import PolarsFrame
from fisherline.tables.recipe import column_at
from fisherline.tables.spelling import level_text, positions_in
from fisherline.workflows.dataset import Dataset, read_labels
from fisherline.workflows.scoring import encoded, row_slice

_END_MARKS = ".,;!'\" "
_AUC_BINS = 2**16


def with_truth(model: Any, data: Dataset, target: str | None = None, labels: Path | None = None) -> Dataset:
    """The rows that have a target, which is found by the model's name for it unless another is given."""
    if labels is not None:
        data.y = read_labels(labels, data.table, target)
    elif target is not None and data.table.sparse is None:
        with data.blamed():
            data.y = data.X[column_at(data.X.columns, target)]
        data.X = data.X if model.schema_ else data.X.drop(data.y.name)
    if data.y is None:
        column = (
            f"the target column {model.target_!r} is not here"
            if model.target_
            else "the model does not know its target's name"
        )
        raise InputError(f"{data.table.source}: {column}. Name it with --target, or give --labels FILE.")
    return data.with_target_only()


def is_training_file(model: Any, data: Dataset) -> bool:
    origin = getattr(model, "origin_", None)
    return bool(origin and origin.fingerprint and not data.is_part and origin.fingerprint == data.fingerprint())


def true_codes(model: Any, data: Dataset) -> Array:
    """Each row's class, or -1 for a label that training never saw. Differences in spelling go into the notes."""
    classes = [level_text(label) for label in model.classes_.tolist()]
    column = data.y.cast(pl.String) if data.y.dtype == pl.Boolean else data.y
    codes, labels, _ = PolarsFrame(column.to_frame("y")).factor("y")
    places = positions_in(classes, labels)
    stripped = positions_in([text.rstrip(_END_MARKS) for text in classes], [text.rstrip(_END_MARKS) for text in labels])
    if respelled := [
        f"{text!r} as {classes[at]!r}"
        for text, first, at in zip(labels, places, stripped, strict=True)
        if first < 0 <= at
    ]:
        data.notes.append(
            f"Labels differ from training's in the punctuation at their end, and were read so: {listing(respelled)}."
        )
    truth = np.where(np.array(places) < 0, stripped, places)[codes]
    if unseen := Counter(labels[code] for code in codes[truth < 0]):
        named = listing(f"{label!r} ({counted(count, 'row')})" for label, count in unseen.most_common())
        if 2 * unseen.total() > len(truth) and not (data.is_part and unseen.total() < len(truth)):
            raise InputError(
                f"most labels are not the model's classes. Here: {named}. In training: {listing(map(repr, classes))}."
            )
        data.notes.append(f"Labels that training never saw count as errors: {named}.")
    return truth


def evaluation(model: Any, parts: Iterable[Dataset]) -> Any:
    """The metrics of all parts together."""
    return (_of_classes if hasattr(model, "classes_") else _of_means)(model, parts)


def _note_if_training(model: Any, data: Dataset) -> None:
    if is_training_file(model, data):
        data.notes.append("These are the training rows, which flatter a model. `fit` and `report` cross-validate them.")


def _guesses(model: Any, data: Dataset) -> tuple[Array, Guesses]:
    features, truth = encoded(model, data), true_codes(model, data)
    has_one_rule = model.__dict__.keys().isdisjoint(("proba_rule_", "decision_rule_"))

    def guess(rows: slice) -> Guesses:
        with row_slice(features, rows) as part:
            if has_one_rule:
                scores = model._apply(part, "scores")
                return guesses_from(truth[rows], finish(scores, "codes"), scores)
            log_proba = model.predict_log_proba(part) if hasattr(model, "predict_log_proba") else None
            return guesses_from(truth[rows], model.predict_codes(part), log_proba)

    return truth, in_slices(guess, len(truth), len(model.classes_))


def _of_classes(model: Any, parts: Iterable[Dataset]) -> ClassMetrics:
    """The AUC of a file in parts comes from a fine histogram of the log-odds."""
    total: Any = None
    area, histogram = None, np.zeros(2 * _AUC_BINS)
    for data in parts:
        with data.blamed():
            truth, guesses = _guesses(model, data)
            weights = as_weights(data.roles.get("weight", 1.0), len(truth))
            _note_if_training(model, data)
        tally = Tally.of(len(model.classes_), truth, guesses, weights)
        total = tally if total is None else total + tally
        if not data.is_part:
            area = guesses.auc(truth, weights)
        elif guesses.log_odds is not None:
            bins = ((np.arcsinh(guesses.log_odds).clip(-8, 8) + 8) / 16.001 * _AUC_BINS).astype(int)
            histogram += np.bincount(bins + _AUC_BINS * (truth == 1), weights * (truth >= 0), 2 * _AUC_BINS)
    if histogram.any():
        area = auc(np.repeat([False, True], _AUC_BINS), np.tile(np.arange(_AUC_BINS), 2), histogram)
    found = total.metrics(model.classes_, area)
    costs = getattr(getattr(model, "decision_", None), "costs", None)
    return found if costs is None else replace(found, cost=found.mean_cost(costs))


def _of_means(model: Any, parts: Iterable[Dataset]) -> Any:
    """Of several parts, only the figures that are means can be joined."""
    each, sizes = [], []
    for data in parts:
        with data.blamed():
            roles = {role: data.roles.get(role) for role in model.fitted_with_}
            each.append(model.evaluate(encoded(model, data), data.y, data.roles.get("weight"), **roles))
            sizes.append(as_weights(data.roles.get("weight", 1.0), len(data.y)).sum())
            _note_if_training(model, data)
    if len(each) == 1:
        return each[0]

    def mean(name: str, power: int = 1) -> Any:
        values = [getattr(metrics, name) for metrics in each]
        return None if None in values else float(np.average(np.power(values, power), weights=sizes) ** (1 / power))

    return replace(
        each[0],
        rows=sum(metrics.rows for metrics in each),
        deviance_explained=None,
        auc=None,
        root_mean_squared_error=mean("root_mean_squared_error", 2),
        **{name: mean(name) for name in ("mean_deviance", "mean_absolute_error", "accuracy", "log_loss")},
    )
