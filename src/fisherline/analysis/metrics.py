"""How good a classifier's decisions and probabilities are."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from fisherline.analysis.text_table import text_table
from fisherline.arrays import Array
from fisherline.rows.threads import ordered_map
from fisherline.rules.derived import margins

Z95 = NormalDist().inv_cdf(0.975)
# The most that a row adds to the log loss, as in scikit-learn. A class that its fold's fit never saw has no chance.
WORST_LOSS = -np.log(np.finfo(float).eps)
_MOST_CLASSES_SHOWN = 30
_SLICE_SCORES = 2**18
_LONG_ROW = 32


def wilson_interval(share: float, count: float) -> tuple[float, float]:
    """A 95% interval for a proportion, sound also near 0 and 1."""
    pull = Z95**2 / count
    half = Z95 * np.sqrt(max(share * (1 - share), 0) / count + pull / (4 * count))
    return max(0.0, float((share + pull / 2 - half) / (1 + pull))), min(
        1.0, float((share + pull / 2 + half) / (1 + pull))
    )


def threshold_counts(positive: Array, scores: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Each distinct score from the highest down, and the weight of positives and of negatives at or above it."""
    order = np.argsort(-scores)
    scores, weights, positive = scores[order], weights[order], positive[order]
    last = np.flatnonzero(np.r_[scores[1:] != scores[:-1], True])
    return scores[last], np.cumsum(weights * positive)[last], np.cumsum(weights * ~positive)[last]


def auc(positive: Array, scores: Array, weights: Array) -> float:
    """The area under the ROC curve, or NaN without both kinds of row."""
    _, hits, alarms = threshold_counts(positive, scores, weights)
    if hits[-1] == 0 or alarms[-1] == 0:
        return float("nan")
    return float(np.trapezoid(np.r_[0, hits], np.r_[0, alarms]) / (hits[-1] * alarms[-1]))


@dataclass(frozen=True)
class ClassMetrics:
    """`confusion` has true classes in rows. Labels that the model lacks count as errors, but not in the log loss."""

    classes: Array
    confusion: Array
    rows: int
    accuracy: float
    accuracy_interval: tuple[float, float]
    baseline: float
    balanced_accuracy: float
    log_loss: float | None
    auc: float | None
    cost: float | None = None

    def to_dict(self) -> dict[str, Any]:
        figures = {name: value for name, value in vars(self).items() if name != "cost" or value is not None}
        return figures | {"confusion": self._counts()}

    def mean_cost(self, costs: Array) -> float:
        return float((self.confusion * costs).sum() / self.confusion.sum())

    def _counts(self) -> Array:
        """Whole numbers, unless weights made fractions."""
        whole = self.confusion.astype(np.int64) if self.confusion.max() < 2**53 else self.confusion
        return whole if (whole == self.confusion).all() else self.confusion

    def text(self) -> str:
        low, high = self.accuracy_interval
        figures = {
            "balanced accuracy": self.balanced_accuracy,
            "log loss": self.log_loss,
            "AUC": self.auc,
            "cost": self.cost,
        }
        rows = [
            ("accuracy", f"{self.accuracy:.4f}  (95% interval {low:.4f} to {high:.4f})"),
            ("majority baseline", f"{self.baseline:.4f}"),
            *((name, f"{value:.4f}") for name, value in figures.items() if value is not None and value == value),
        ]
        return f"{text_table(None, rows)}\n\n{self._confusion_text()}"

    def _confusion_text(self) -> str:
        labels, counts = [str(label) for label in self.classes], self._counts()
        if len(labels) <= _MOST_CLASSES_SHOWN:
            rows = ([label, *row] for label, row in zip(labels, counts.tolist(), strict=True))
            return "Confusion matrix (true class in rows, predicted in columns)\n" + text_table(["", *labels], rows)
        true, predicted = np.nonzero(counts * ~np.eye(len(labels), dtype=bool))
        worst = np.argsort(-counts[true, predicted], kind="stable")[:20]
        pairs = (
            [labels[i], labels[j], counts[i, j].item()] for i, j in zip(true[worst], predicted[worst], strict=True)
        )
        return "Commonest confusions\n" + text_table(["true", "predicted", "rows"], pairs)


class Guesses(NamedTuple):
    """Each row's predicted class and log loss, and with two classes its log-odds. The last two need probabilities."""

    codes: Array
    losses: Array | None = None
    log_odds: Array | None = None

    def auc(self, truth: Array, weights: Array) -> float | None:
        return None if self.log_odds is None else auc(truth == 1, self.log_odds, weights * (truth >= 0))


def guesses_from(truth: Array, codes: Array, evidence: Array | None) -> Guesses:
    """`evidence` holds log-probabilities up to a constant in each row, or one column of log-odds."""
    if evidence is None:
        return Guesses(codes)
    if evidence.shape[1] <= 2:
        log_odds = margins(evidence)
        losses = np.log1p(np.exp(-np.abs(log_odds))) + np.maximum(np.where(truth == 1, -log_odds, log_odds), 0)
        return Guesses(codes, np.minimum(losses, WORST_LOSS), log_odds)
    # NumPy is slow to reduce along short rows.
    shifted = np.array(evidence, order="F" if evidence.shape[1] < _LONG_ROW else "C")
    shifted -= shifted.max(axis=1, keepdims=True)
    own = shifted[np.arange(len(truth)), truth]
    return Guesses(codes, np.minimum(np.log(np.exp(shifted, out=shifted).sum(axis=1)) - own, WORST_LOSS))


def in_slices(guess: Callable[[slice], Guesses], n_rows: int, n_classes: int) -> Guesses:
    """A few rows at a time, so that no table of rows by classes is held."""
    height = max(256, _SLICE_SCORES // n_classes)
    if n_rows <= height:
        return guess(slice(0, n_rows))
    parts = ordered_map(guess, (slice(start, min(start + height, n_rows)) for start in range(0, n_rows, height)))
    return Guesses._make(None if field[0] is None else np.concatenate(field) for field in zip(*parts, strict=True))


@dataclass(frozen=True)
class Tally:
    """The sums behind `ClassMetrics`, which add up over the parts of a file."""

    confusion: Array
    rows: int
    weight: float
    squared_weight: float
    loss: float | None

    @classmethod
    def of(cls, n_classes: int, truth: Array, guesses: Guesses, weights: Array) -> "Tally":
        """A true code of -1 is a label outside the classes."""
        known = weights * (truth >= 0)
        cells = np.maximum(truth, 0).astype(np.int64, copy=False) * n_classes + guesses.codes
        confusion = np.bincount(cells, known, n_classes**2).reshape(n_classes, n_classes)
        loss = None if guesses.losses is None else float((guesses.losses * known).sum())
        return cls(confusion, int(np.count_nonzero(weights)), weights.sum(), np.square(weights).sum(), loss)

    def __add__(self, other: "Tally") -> "Tally":
        sums: Any = (a if a is None else a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        return Tally(*sums)

    def metrics(self, classes: Array, area: float | None) -> ClassMetrics:
        totals, accuracy = self.confusion.sum(axis=1), float(self.confusion.trace() / self.weight)
        # Copies of a row are held out together, so they are no more evidence than Kish's effective count.
        effective = self.weight**2 / self.squared_weight
        return ClassMetrics(
            classes,
            self.confusion,
            self.rows,
            accuracy,
            wilson_interval(accuracy, effective),
            float(totals.max() / self.weight),
            float((self.confusion.diagonal()[totals > 0] / totals[totals > 0]).mean()),
            None if self.loss is None else float(self.loss / totals.sum()),
            area,
        )


def class_metrics(
    classes: Array, truth: Array, predicted: Array, evidence: Array | None, weights: Array
) -> ClassMetrics:
    """`truth` and `predicted` are class codes, and `evidence` is as for `guesses_from`."""

    def guess(rows: slice) -> Guesses:
        return guesses_from(truth[rows], predicted[rows], None if evidence is None else evidence[rows])

    guesses = in_slices(guess, len(truth), len(classes))
    return Tally.of(len(classes), truth, guesses, weights).metrics(classes, guesses.auc(truth, weights))
