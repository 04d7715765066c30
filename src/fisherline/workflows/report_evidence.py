"""The rows that a report is about, and refits on parts of them."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fisherline.analysis import plots
from fisherline.analysis.report_page import HELD_OUT, TRAINING, Report, Section
from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.models.training import Training
from fisherline.rows.folds import stratified_folds
from fisherline.rows.progress import tracked
from fisherline.rows.source import Block
from fisherline.tables.encoding import Encoded

_CURVE_ROWS, _CURVE_TEXTS, _CURVE_ENTRIES = 50_000, 8000, 5_000_000
_REPEATED_UP_TO = 3000
_WIDE_GAP = 0.04


@dataclass
class Evidence:
    """`rows` holds the model's features and targets. `folds` is empty unless the rows are cross-validated.

    `texts` are a text model's inputs, and `locate` says where a row is in the user's file or frame.
    """

    model: Any
    X: Any
    features: Encoded
    rows: Training
    is_training: bool
    folds: list[Array]
    seed: int
    locate: Callable[[int], str]
    texts: list[str] | None = None

    def for_refits(self) -> Training:
        """A text model chooses its features anew in each fit, so it starts from the texts."""
        if self.texts is None:
            return self.rows
        counted = self.model.prepare(self.texts, self.block.y, self.block.row_weights())
        return replace(counted.with_block(replace(counted.rows.collect(), y=self.block.y)), classes=self.rows.classes)

    @property
    def block(self) -> Block:
        return self.rows.rows.collect()

    @property
    def basis(self) -> str:
        return TRAINING if self.is_training and not self.folds else HELD_OUT

    @property
    def method(self) -> str:
        if self.folds:
            return (
                f"These are the training rows, so each was scored by a refit that did not see it "
                f"({len(self.folds)}-fold cross-validation)."
            )
        if self.is_training:
            return "These rows are scored by the model that was fitted on them, which flatters it."
        return (
            "These rows are not the training set, so the model scored them as it is. "
            "Any of them that were also used in training would flatter it."
        )

    def strata(self) -> Array:
        return self.block.y if len(self.rows.classes) else np.zeros(len(self.block), np.int32)

    def sample(self, most: int) -> Array:
        """Rows of some weight, at random."""
        rows = np.flatnonzero(self.block.row_weights())
        return np.sort(np.random.default_rng(self.seed).choice(rows, min(most, len(rows)), replace=False))


@contextmanager
def optional(report: Report, title: str) -> Iterator[None]:
    """A section that cannot be made is listed with the reason."""
    try:
        yield
    except InputError as error:
        report.left_out[title] = str(error)


def _refit(evidence: Evidence, rows: Array) -> Any:
    model, block = evidence.model.fresh(), evidence.block
    if evidence.texts is None:
        return model.fit_training(evidence.rows.with_block(block.take(rows)), warn=False)
    texts = [evidence.texts[row] for row in rows.tolist()]
    return model.fit(texts, evidence.rows.classes[block.y[rows]], block.row_weights()[rows])


def _merit(evidence: Evidence, model: Any, rows: Array) -> float:
    part = evidence.block.take(rows)
    X = Encoded(part.X, []) if evidence.texts is None else [evidence.texts[row] for row in rows.tolist()]
    if len(evidence.rows.classes):
        return float(np.average(model.predict(X) == evidence.rows.classes[part.y], weights=part.row_weights()))
    explained = model.metrics(replace(part, X=model._apply(X, "scores"))).deviance_explained
    return np.nan if explained is None else max(explained, -1)


def _interleaved(rows: Array, strata: Array, seed: int) -> Array:
    """In an order whose every beginning has each class in proportion, and at least once."""
    rows = np.random.default_rng(seed).permutation(rows)
    rows = rows[np.argsort(strata[rows], kind="stable")]
    ranks = np.arange(len(rows)) - strata[rows].searchsorted(strata[rows])
    return rows[np.argsort(ranks / np.bincount(strata[rows])[strata[rows]], kind="stable")]


def add_learning_curve(report: Report, evidence: Evidence) -> None:
    if hasattr(evidence.model, "network_"):
        raise InputError("Each point would be a whole training run.")
    block, strata = evidence.block, evidence.strata()
    affordable = max(2000, min(_CURVE_ROWS, _CURVE_ENTRIES * len(block) // max(block.X.size, 1)))
    rows = evidence.sample(affordable if evidence.texts is None else _CURVE_TEXTS)
    most, least = len(rows) * 3 // 4, max(10, 3 * len(evidence.rows.classes), len(rows) // 32)
    if most < 1.5 * least:
        raise InputError("There are too few rows to fit on parts of them.")
    sizes = np.unique(np.geomspace(least, most, 6).round().astype(int))
    tests = stratified_folds(strata[rows], 4, evidence.seed)[: 4 if len(rows) <= _REPEATED_UP_TO else 1]
    merits = np.full((2, len(sizes), len(tests)), np.nan)
    for repeat, test in enumerate(tracked(tests, "Learning curve", len(tests))):
        pool = _interleaved(np.delete(rows, test), strata, evidence.seed + repeat)
        for at, size in enumerate(sizes):
            # A size that is too small for this model has no point on the curve.
            with warnings.catch_warnings(action="ignore"), suppress(InputError):
                model = _refit(evidence, part := np.sort(pool[:size]))
                merits[:, at, repeat] = _merit(evidence, model, part), _merit(evidence, model, rows[test])
    fitted = np.isfinite(merits).all(axis=(0, 2))
    if fitted.sum() < 2:
        raise InputError("The model cannot be fitted on parts of these rows.")
    sizes, (seen, unseen) = sizes[fitted], merits[:, fitted]
    label = "Accuracy" if len(evidence.rows.classes) else "Share of deviance explained"
    caption = "Refits on growing parts of these rows, scored on the rows that they saw and on a quarter kept aside."
    caption += f" From a sample of {len(rows):,}." * bool(len(rows) < np.count_nonzero(block.row_weights()))
    caption += " The bands span the four quarters." * (len(tests) > 1)
    caption += " Costs and thresholds are not applied." * hasattr(evidence.model, "decision_")
    caption += " Shares under -1 are drawn at -1." * bool(unseen.min() == -1)
    plot = partial(plots.learning_curve, sizes, seen, unseen, label=label)
    report.sections.append(Section("learning", "Learning curve", f"{TRAINING} and {HELD_OUT}", caption, plot))
    last, gap = unseen[-1].mean(), seen[-1].mean() - unseen[-1].mean()
    advice = "so more rows alone are unlikely to help much"
    if gap > _WIDE_GAP and evidence.texts is not None:
        advice = "a gap that is usual for text and that more texts narrow"
    elif gap > _WIDE_GAP:
        advice = "so it leans on accidents of its rows: more rows, fewer columns or a stronger penalty may help"
    report.findings.append(
        f"Refitted on {sizes[-1]:,} rows, its {label.lower()} is {last + gap:.1%} on those and {last:.1%} on others, "
        f"{advice}."
    )
