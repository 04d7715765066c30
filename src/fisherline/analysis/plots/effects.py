"""Plots of what each column does, and of a predicted quantity against the observed one."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from fisherline.analysis.metrics import Z95
from fisherline.analysis.plots.canvas import (
    BLUE,
    GREY,
    ORANGE,
    Destination,
    begin,
    equal_bins,
    finish,
    per_row,
    row_weights,
    short,
)

_MOST_POINTS = 5000


def listed_size(count: int) -> tuple[float, float]:
    """A figure's size for one line per item."""
    return 5.6, max(2.2, 1 + 0.2 * count)


def _name_lines(ax: Axes, names: list[str]) -> None:
    ax.set_yticks(range(len(names)), names)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.axvline(0, color=GREY, linewidth=0.8, zorder=0)


def coefficients(
    table: pl.DataFrame, *, top: int = 20, label: str = "Coefficient", ax: Axes | None = None, path: Destination = None
) -> Axes:
    """The largest estimates of `summary().coefficients`, with their intervals if they have any."""
    table = table.filter(pl.col("term") != "(Intercept)", pl.col("estimate").is_finite())
    table = table.sort(-pl.col("estimate").abs(), maintain_order=True).head(top)
    names = [short(term, 32) for term in table["term"]]
    if "class" in table.columns:
        names = [f"{short(term, 24)} ({short(k, 12)})" for k, term in table.select("class", "term").rows()]
    ax, estimates = begin(ax, path, listed_size(len(names))), table["estimate"].to_numpy()
    tints = np.where(estimates < 0, ORANGE, BLUE).tolist()
    if "lower" in table.columns:
        lower, upper = table.select("lower", "upper").cast(pl.Float64).to_numpy().T
        ax.hlines(range(len(names)), lower, upper, colors=tints)
    ax.scatter(estimates, range(len(names)), 20, tints)
    _name_lines(ax, names)
    return finish(ax, path, label, "")


def contributions(
    names: Any,
    amounts: Any,
    *,
    top: int = 20,
    label: str = "Contribution",
    ax: Axes | None = None,
    path: Destination = None,
) -> Axes:
    """Bars for the largest amounts, such as the `part` and `contribution` of one row's explanation."""
    amounts, names = per_row(amounts, len(names), "amounts"), list(names)
    best = np.argsort(-abs(amounts), kind="stable")[:top]
    ax = begin(ax, path, listed_size(len(best)))
    ax.barh(range(len(best)), amounts[best], 0.7, color=np.where(amounts[best] < 0, ORANGE, BLUE).tolist())
    _name_lines(ax, [short(names[at], 32) for at in best])
    return finish(ax, path, label, "")


def observed_means(
    y: Any, predicted: Any, *, weights: Any = None, ax: Axes | None = None, path: Destination = None
) -> Axes:
    """The observed mean, with a 95% interval, in groups of rows with like predictions."""
    y, predicted = per_row(y, len(y), "targets"), per_row(predicted, len(y), "predictions")
    weights = row_weights(weights, len(y))
    y, predicted, weights = y[weights > 0], predicted[weights > 0], weights[weights > 0]
    bins = np.unique(equal_bins(predicted, weights, int(np.clip(len(y) // 8, 2, 12))), return_inverse=True)[1]
    totals = np.bincount(bins, weights)
    x, mean = (np.bincount(bins, weights * values) / totals for values in (predicted, y))
    half = Z95 * np.sqrt(np.bincount(bins, np.square(weights * (y - predicted - (mean - x)[bins])))) / totals
    ax = begin(ax, path)
    ax.axline((x[0], x[0]), slope=1, color=GREY, linestyle=":")
    ax.vlines(x, mean - half, mean + half, color=BLUE, alpha=0.45)
    ax.plot(x, mean, "o-", color=BLUE, markersize=4)
    return finish(ax, path, "Mean prediction", "Observed mean")


def residuals(
    predicted: Any, errors: Any, *, label: str = "Residual", ax: Axes | None = None, path: Destination = None
) -> Axes:
    """Residuals against predictions. Of many rows, a sample and the hundred largest."""
    predicted = per_row(predicted, len(predicted), "predictions")
    errors, ax = per_row(errors, len(predicted), "residuals"), begin(ax, path)
    rows = np.union1d(np.random.default_rng(0).permutation(len(errors))[:_MOST_POINTS], np.argsort(abs(errors))[-100:])
    ax.axhline(0, color=GREY, linestyle=":")
    ax.scatter(predicted[rows], errors[rows], 14, BLUE, alpha=0.5, linewidths=0, rasterized=True)
    return finish(ax, path, "Prediction", label)
