"""ROC, precision-recall, calibration and learning curves."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from fisherline.analysis.metrics import threshold_counts, wilson_interval
from fisherline.analysis.plots.canvas import (
    BLUE,
    GREY,
    ORANGE,
    Destination,
    begin,
    coded,
    colours,
    equal_bins,
    finish,
    per_row,
    short,
)
from fisherline.analysis.plots.classes import commonest
from fisherline.arrays import Array
from fisherline.errors import InputError

_MOST_NAMED = 6
_UNIT = (-0.02, 1.02)


def _by_class(values: Any, n_rows: int, n_classes: int, name: str) -> Array:
    values = per_row(values, n_rows, name).reshape(n_rows, -1)
    if values.shape[1] != n_classes and (n_classes, values.shape[1]) != (2, 1):
        raise InputError(f"The {name} have {values.shape[1]} columns for {n_classes} classes. Pass classes=.")
    return values


def _singled_out(classes: Array, positive: Any) -> int | None:
    if positive is None:
        return 1 if len(classes) == 2 else None
    if positive not in classes.tolist():
        raise InputError(f"There is no class {positive!r}.")
    return classes.tolist().index(positive)


def _counts(y: Any, scores: Any, classes: Any, weights: Any, positive: Any) -> Iterator[tuple[str, Array, Array]]:
    """Each class's name, and its hits and false alarms as the threshold falls."""
    classes, codes, weights = coded(y, classes, weights)
    scores, shown = _by_class(scores, len(codes), len(classes), "scores"), commonest(codes, weights)
    if len(shown) < 2:
        raise InputError("The rows have only one class.")
    wanted = shown if (k := _singled_out(classes, positive)) is None else [k]
    kept = weights > 0
    for k in wanted:
        column = scores[:, k] if scores.shape[1] > 1 else scores[:, 0] * (2 * k - 1)
        yield short(classes[k], 20), *threshold_counts(codes[kept] == k, column[kept], weights[kept])[1:]


def _draw(ax: Axes, curves: list[tuple[float, str, Array, Array]], title: str, corner: Any, style: str) -> None:
    """Of many curves, those with the least area are coloured and named, and the rest are grey."""
    many = len(curves) > _MOST_NAMED
    for at, (area, name, x, y) in enumerate(sorted(curves, key=lambda curve: curve[0]) if many else curves):
        travelled = np.r_[0, np.cumsum(abs(np.diff(x)) + abs(np.diff(y)))] // 0.002
        moved = np.diff(travelled) > 0
        kept = np.r_[True, moved] | np.r_[moved, True]
        if at < _MOST_NAMED:
            ax.plot(x[kept], y[kept], color=colours(at + 1)[at], label=f" {name} ({area:.3f})", drawstyle=style)
        else:
            ax.plot(x[kept], y[kept], color=GREY, linewidth=0.6, zorder=1, drawstyle=style)
    ax.legend(title=title + ", lowest" * many, loc=corner, fontsize=8.5, title_fontsize=8.5, edgecolor="none")
    ax.set(xlim=_UNIT, ylim=_UNIT)


def roc(
    y: Any,
    scores: Any,
    *,
    positive: Any = None,
    classes: Any = None,
    weights: Any = None,
    ax: Axes | None = None,
    path: Destination = None,
) -> Axes:
    """Each class against the rest, from `predict_proba` or `decision_function`. Of two, the second or `positive`."""
    curves = []
    for name, hits, alarms in _counts(y, scores, classes, weights, positive):
        x, rate = np.r_[0, alarms] / alarms[-1], np.r_[0, hits] / hits[-1]
        curves.append((float(np.trapezoid(rate, x)), name, x, rate))
    ax = begin(ax, path)
    _draw(ax, curves, "AUC", "lower right", "default")
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    return finish(ax, path, "False positive rate", "True positive rate (recall)")


def precision_recall(
    y: Any,
    scores: Any,
    *,
    positive: Any = None,
    classes: Any = None,
    weights: Any = None,
    ax: Axes | None = None,
    path: Destination = None,
) -> Axes:
    """The arguments are those of `roc`."""
    curves = []
    for name, hits, alarms in _counts(y, scores, classes, weights, positive):
        recall, precision = np.r_[0, hits] / hits[-1], hits / (hits + alarms)
        curves.append((float(np.diff(recall) @ precision), name, recall, np.r_[precision[0], precision]))
    ax = begin(ax, path)
    _draw(ax, curves, "Average precision", "lower left", "steps-pre")
    if len(curves) == 1:
        ax.axhline(curves[0][3][-1], color=GREY, linestyle=":")
    return finish(ax, path, "Recall", "Precision")


def calibration(
    y: Any,
    proba: Any,
    *,
    positive: Any = None,
    classes: Any = None,
    weights: Any = None,
    ax: Axes | None = None,
    path: Destination = None,
) -> Axes:
    """Stated probability against observed share, with 95% intervals.

    It is that of `positive`; by default, of the second of two classes, or else of each row's likeliest.
    """
    classes, codes, weights = coded(y, classes, weights)
    proba = _by_class(proba, len(codes), len(classes), "probabilities")
    if proba.min() < 0 or proba.max() > 1:
        raise InputError("A calibration curve needs probabilities, from 0 to 1.")
    proba, k = np.c_[1 - proba, proba] if proba.shape[1] == 1 else proba, _singled_out(classes, positive)
    stated, happened = (proba.max(axis=1), codes == proba.argmax(axis=1)) if k is None else (proba[:, k], codes == k)
    # Rounding keeps a crowd of near-certain rows from using up the bins.
    bins = equal_bins(np.round(stated, 2), weights, int(np.clip(len(codes) // 20, 4, 15)))
    totals = np.bincount(bins, weights)
    x, share, squares = (
        np.bincount(bins, weights * v)[totals > 0] / totals[totals > 0] for v in (stated, happened, weights)
    )
    low, high = np.transpose(list(map(wilson_interval, share, totals[totals > 0] / squares)))
    ax = begin(ax, path)
    ax.plot([0, 1], [0, 1], color=GREY, linestyle=":")
    ax.vlines(x, low, high, color=BLUE, alpha=0.45)
    ax.plot(x, share, "o-", color=BLUE, markersize=4)
    ax.set(xlim=_UNIT, ylim=_UNIT)
    subject = "the likeliest class" if k is None else short(classes[k])
    return finish(ax, path, f"Stated probability of {subject}", "Observed share")


def learning_curve(
    sizes: Any,
    training: Any,
    held_out: Any,
    *,
    label: str = "Accuracy",
    ax: Axes | None = None,
    path: Destination = None,
) -> Axes:
    """A figure of merit against the rows fitted on. With one column for each repeat, a band shows their range."""
    ax = begin(ax, path)
    for name, values, colour in (("training", training, ORANGE), ("held-out", held_out, BLUE)):
        values = per_row(values, len(sizes), f"{name} figures").reshape(len(sizes), -1)
        ax.fill_between(sizes, values.min(axis=1), values.max(axis=1), color=colour, alpha=0.15, linewidth=0)
        ax.plot(sizes, values.mean(axis=1), "o-", color=colour, markersize=4, label=name)
    ax.set_xscale("log")
    ax.set_xticks(sizes, [f"{size:,.0f}" for size in sizes])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.legend(fontsize=9, frameon=False)
    return finish(ax, path, "Rows fitted on", label)
