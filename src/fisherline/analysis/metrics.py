"""How good a classifier's decisions and probabilities are."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np

from fisherline.analysis.text_table import text_table
from fisherline.arrays import Array

Z95 = NormalDist().inv_cdf(0.975)
_MOST_CLASSES_SHOWN = 30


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
        return {name: value for name, value in vars(self).items() if name != "cost" or value is not None}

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
        labels = [str(label) for label in self.classes]
        counts = self.confusion.astype(int) if (self.confusion % 1 == 0).all() else self.confusion
        if len(labels) <= _MOST_CLASSES_SHOWN:
            rows = ([label, *row] for label, row in zip(labels, counts.tolist(), strict=True))
            return "Confusion matrix (true class in rows, predicted in columns)\n" + text_table(["", *labels], rows)
        true, predicted = np.nonzero(counts * ~np.eye(len(labels), dtype=bool))
        worst = np.argsort(-counts[true, predicted], kind="stable")[:20]
        pairs = (
            [labels[i], labels[j], counts[i, j].item()] for i, j in zip(true[worst], predicted[worst], strict=True)
        )
        return "Commonest confusions\n" + text_table(["true", "predicted", "rows"], pairs)


def class_metrics(
    classes: Array, truth: Array, predicted: Array, log_proba: Array | None, weights: Array
) -> ClassMetrics:
    """`truth` and `predicted` are class codes; a true code of -1 is a label outside `classes`."""
    n_classes, known = len(classes), truth >= 0
    cells = truth[known].astype(np.int64) * n_classes + predicted[known]
    confusion = np.bincount(cells, weights[known], n_classes**2).reshape(n_classes, n_classes)
    totals, total = confusion.sum(axis=1), weights.sum()
    accuracy = float(confusion.trace() / total)
    log_loss = area = None
    if log_proba is not None:
        log_loss = abs(float(np.average(log_proba[known, truth[known]], weights=weights[known])))
        if n_classes == 2:
            area = auc(truth[known] == 1, (log_proba[:, 1] - log_proba[:, 0])[known], weights[known])
    # Copies of a row are held out together, so they are no more evidence than Kish's effective count.
    effective = total**2 / np.square(weights).sum()
    return ClassMetrics(
        classes,
        confusion,
        int(np.count_nonzero(weights)),
        accuracy,
        wilson_interval(accuracy, effective),
        float(totals.max() / total),
        float((confusion.diagonal()[totals > 0] / totals[totals > 0]).mean()),
        log_loss,
        area,
    )
