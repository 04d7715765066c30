"""Plots of where the classes lie and which are confused."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse

from fisherline.analysis.plots.canvas import INK, Destination, begin, coded, colours, finish, per_row, short
from fisherline.arrays import Array
from fisherline.errors import InputError

MOST_CLASSES = 30
WIDE = (7.6, 6.0)
_MOST_POINTS = 3000
_GRID = 500


def commonest(codes: Array, weights: Array) -> Array:
    """The classes that a plot has room for, in order."""
    totals = np.bincount(codes, weights)
    return np.sort(np.argsort(-totals, kind="stable")[: min(MOST_CLASSES, np.count_nonzero(totals))])


def projection(
    coordinates: Any,
    y: Any,
    *,
    classes: Any = None,
    weights: Any = None,
    ax: Axes | None = None,
    path: Destination = None,
) -> Axes:
    """Rows on the first two columns of `coordinates`, such as an LDA's `transform(X)`; with one column, histograms.

    Each ellipse holds half of a normal class. The boundaries are those of an LDA on the two axes alone.
    """
    classes, codes, weights = coded(y, classes, weights)
    points = per_row(coordinates, len(codes), "coordinates").reshape(len(codes), -1)[:, :2]
    if points.shape[1] == 1:
        return histograms(points, y, label="First discriminant", classes=classes, weights=weights, ax=ax, path=path)
    ax, shown = begin(ax, path, WIDE), commonest(codes, weights)
    palette, random = colours(len(shown)), np.random.default_rng(0)
    members = [np.flatnonzero((codes == k) & (weights > 0)) for k in shown]
    means = np.array([np.average(points[rows], 0, weights[rows]) for rows in members])
    spreads = np.array([np.cov(points[rows].T, aweights=weights[rows], ddof=0) for rows in members])
    drawn = [random.permutation(rows)[: _MOST_POINTS // len(shown)] for rows in members]
    dots, tints = points[np.concatenate(drawn)], np.repeat(palette, list(map(len, drawn)), axis=0)
    order = random.permutation(len(dots))
    size = 18 if len(dots) < 700 else 8
    ax.scatter(dots[order, 0], dots[order, 1], size, tints[order], alpha=0.55, linewidths=0, rasterized=True)
    # A few far rows must not squeeze the rest into a corner.
    bulk = np.vstack([np.quantile(dots, [0.002, 0.998], axis=0), means])
    margin = 0.08 * np.ptp(bulk, axis=0) + 1e-9
    low, high = bulk.min(axis=0) - margin, bulk.max(axis=0) + margin
    _boundaries(ax, low, high, means, spreads, np.array([weights[rows].sum() for rows in members]), palette)
    names = [short(classes[k], 18) for k in shown]
    places = low + (high - low) * _apart((means - low) / (high - low), names)
    for name, place, mean, spread, colour in zip(names, places, means, spreads, palette, strict=True):
        variances, axes = np.linalg.eigh(spread)
        width, height = 2 * np.sqrt(2 * np.log(2) * np.maximum(variances, 0))
        angle = np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))
        ax.add_patch(Ellipse(mean, width, height, angle=angle, fill=False, edgecolor=colour, linewidth=1.4))
        box = {"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": colour, "alpha": 0.9}
        ax.plot(*np.transpose([mean, place]), color=colour, linewidth=0.8)
        ax.text(place[0], place[1], name, ha="center", va="center", fontsize=9, color=INK, bbox=box)
    ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]))
    return finish(ax, path, "First discriminant", "Second discriminant")


def _apart(points: Array, names: list[str]) -> Array:
    """The nearest free place for each name, in fractions of the axis."""
    steps = np.stack(np.meshgrid(*[np.linspace(-0.3, 0.3, 41)] * 2), axis=-1).reshape(-1, 2)
    steps = steps[np.argsort(np.vecdot(steps, steps))]
    halves = np.array([(0.01 + 0.007 * (len(name) + len(name.encode())) / 2, 0.022) for name in names])
    places = points.copy()
    for at in range(len(points)):
        tried = np.clip(points[at] + steps, halves[at], 1 - halves[at])
        clashes = (abs(tried[:, None] - places[:at]) < halves[at] + halves[:at]).all(axis=2).sum(axis=1)
        places[at] = tried[clashes.argmin()]
    return places


def _boundaries(ax: Axes, low: Array, high: Array, means: Array, spreads: Array, totals: Array, palette: Array) -> None:
    slopes = means @ np.linalg.pinv(np.average(spreads, 0, totals))
    grid = np.stack(np.meshgrid(*np.linspace(low, high, _GRID).T), axis=-1)
    best = (grid @ slopes.T + (np.log(totals) - np.vecdot(slopes, means) / 2)).argmax(axis=-1)
    image = 0.92 + 0.08 * palette[best]
    image[1:, 1:][(best[1:, 1:] != best[:-1, 1:]) | (best[1:, 1:] != best[1:, :-1])] = 0.55
    ax.imshow(image, extent=(low[0], high[0], low[1], high[1]), origin="lower", aspect="auto", interpolation="bilinear")


def histograms(
    scores: Any,
    y: Any,
    *,
    threshold: float | None = None,
    label: str = "Score",
    classes: Any = None,
    weights: Any = None,
    ax: Axes | None = None,
    path: Destination = None,
) -> Axes:
    """Each class's scores as shares of that class, and the threshold. The outermost bars include all beyond them."""
    classes, codes, weights = coded(y, classes, weights)
    scores, ax = per_row(scores, len(codes), "scores").ravel(), begin(ax, path)
    shown = commonest(codes, weights)
    marks = np.ravel([np.quantile(scores[codes == k], [0.01, 0.99]) for k in shown])
    marks = marks if threshold is None else np.append(marks, threshold)
    edges = np.histogram_bin_edges(marks, int(np.clip(np.sqrt(len(scores)) * 1.5, 10, 60)))
    for k, colour in zip(shown, colours(len(shown)), strict=True):
        counts = np.histogram(np.clip(scores[codes == k], edges[0], edges[-1]), edges, weights=weights[codes == k])[0]
        # Matplotlib leaves a label that starts with an underscore out of the legend.
        ax.stairs(counts / counts.sum(), edges, fill=True, alpha=0.55, color=colour, label=f" {short(classes[k])}")
    if threshold is not None:
        ax.axvline(threshold, color=INK, linestyle="--", linewidth=1.2, label=f" threshold {threshold + 0.0:.3g}")
    ax.legend(fontsize=9, frameon=False, ncols=1 + len(shown) // 11)
    return finish(ax, path, label, "Share of the class")


def confusion(matrix: Any, classes: Any, *, ax: Axes | None = None, path: Destination = None) -> Axes:
    """A confusion matrix with true classes in rows, shaded by share of the row. Of many classes, the commonest 30."""
    matrix = np.asarray(matrix, float)
    if matrix.shape != (len(classes), len(classes)):
        raise InputError(f"A confusion matrix of {len(classes):,} classes cannot have the shape {matrix.shape}.")
    totals = matrix.sum(axis=1)
    shown = np.sort(np.argsort(-totals, kind="stable")[:MOST_CLASSES])
    counts, names = matrix[np.ix_(shown, shown)], [short(np.asarray(classes)[k], 20) for k in shown]
    shares = counts / np.maximum(totals[shown, None], 1e-300)
    ax = begin(ax, path, WIDE if len(shown) > 12 else (5.6, 4.4))
    edges = np.arange(len(shown) + 1) - 0.5
    ax.pcolormesh(edges, edges, np.sqrt(shares), cmap="Blues", vmin=0, vmax=1.1)
    size = float(np.clip(130 / len(shown), 6, 12))
    for i, j in zip(*np.nonzero(counts if len(shown) > 6 else counts + 1), strict=True):
        text, colour = _count_text(counts[i, j], len(shown) > 6), "white" if shares[i, j] > 0.45 else INK
        ax.text(j, i, text, ha="center", va="center", fontsize=size, color=colour, in_layout=False)
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(names)), names, **(slanted if max(map(len, names)) * len(names) > 52 else {}))
    ax.set_yticks(range(len(names)), names)
    ax.invert_yaxis()
    return finish(ax, path, "Predicted class", "True class")


def _count_text(count: float, narrow: bool) -> str:
    if narrow and count >= 10_000:
        return f"{count / 1000:,.0f}k"
    return f"{count:.2g}" if count < 10 else f"{count:.0f}" if narrow else f"{count:,.0f}"
