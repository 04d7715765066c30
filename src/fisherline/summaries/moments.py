"""Class counts, means and scatter about the means, from one pass over the rows.

Two summaries merge by Chan's formula: S = S_a + S_b + (n_a n_b / n) d d', d the difference of their means.
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from fisherline.arrays import Array, as_dense
from fisherline.compiled import is_loaded
from fisherline.rows.source import ArrayRows, Block, Rows
from fisherline.rows.threads import single_blas

Spread: TypeAlias = Literal["pooled", "class", "diagonal"]

# Up to this many entries, NumPy is done before Numba would have loaded.
_WORTH_LOADING = 2**22
# What a block costs in Python, as entries of a result.
_BLOCK_COST = 2**14


@dataclass(frozen=True)
class Moments:
    """counts (K,), means (K, p), and scatter: (1, p, p) pooled, (K, p, p) by class or (K, p) diagonal.

    A class without rows has count 0 and mean 0.
    """

    counts: Array
    means: Array
    scatter: Array
    spread: Spread

    def __add__(self, other: "Moments") -> "Moments":
        if not isinstance(other, Moments):
            return NotImplemented
        if self.spread != other.spread:
            return self.pooled() + other.pooled()
        counts = self.counts + other.counts
        share = (other.counts / np.where(counts > 0, counts, 1))[:, None]
        with np.errstate(all="ignore"):
            gaps = other.means - self.means
            weighted = gaps * (self.counts[:, None] * share)
            if self.spread == "diagonal":
                scatter = weighted * gaps
            elif self.spread == "pooled":
                scatter = (weighted.T @ gaps)[None]
            else:
                scatter = weighted[:, :, None] * gaps[:, None, :]
            scatter += self.scatter
            scatter += other.scatter
            return Moments(counts, self.means + share * gaps, scatter, self.spread)

    @property
    def width(self) -> int:
        return self.means.shape[1]

    def grouped(self, groups: list[Array]) -> "Moments":
        """Each group of classes as one class. A pooled summary allows only one group, of all classes."""
        counts, means = np.empty(len(groups)), np.empty((len(groups), self.width))
        scatter = np.empty((len(groups), *self.scatter.shape[1:]))
        for at, group in enumerate(groups):
            if len(group) == 1 and self.spread != "pooled":
                counts[at], means[at], scatter[at] = self.counts[group[0]], self.means[group[0]], self.scatter[group[0]]
                continue
            sizes = self.counts[group]
            counts[at], (means[at], gaps) = sizes.sum(), centre_and_gaps(sizes, self.means[group])
            between = sizes @ np.square(gaps) if self.spread == "diagonal" else gaps.T @ (sizes[:, None] * gaps)
            scatter[at] = between + (self.scatter[0] if self.spread == "pooled" else self.scatter[group].sum(axis=0))
        return Moments(counts, means, scatter, self.spread)

    def as_one_class(self) -> "Moments":
        return self.grouped([np.arange(len(self.counts))])

    def pooled(self) -> "Moments":
        return Moments(self.counts, self.means, self.within()[None], "pooled")

    def within(self) -> Array:
        """The within-class scatter matrix."""
        return self.scatter[0] if len(self.scatter) == 1 else self.scatter.sum(axis=0)

    def squares(self) -> Array:
        """The diagonals of `scatter`."""
        return self.scatter if self.spread == "diagonal" else self.scatter.diagonal(axis1=1, axis2=2)

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.squares()).all())

    def placed(self, classes: Array, n_classes: int, features: Array, n_features: int) -> "Moments":
        """The same rows among more classes and features. A new feature is 0 in all of them."""
        counts, means = np.zeros(n_classes), np.zeros((n_classes, n_features))
        counts[classes] = self.counts
        means[np.ix_(classes, features)] = self.means
        axes = [
            np.zeros(1, int) if self.spread == "pooled" else classes,
            *[features] * (self.scatter.ndim - 1),
        ]
        scatter = np.zeros([1 if self.spread == "pooled" else n_classes, *[n_features] * (len(axes) - 1)])
        scatter[np.ix_(*axes)] = self.scatter
        return Moments(counts, means, scatter, self.spread)

    def refilled(self, feature: int, indicator: int, old: float, new: float) -> "Moments":
        """The summary had `new` been filled in where `indicator` is 1, instead of `old`."""
        means, scatter, change = self.means.copy(), self.scatter.copy(), new - old
        if self.spread == "diagonal":
            cross = self.counts * means[:, indicator] * (old - means[:, feature])
            scatter[:, feature] += change * (2 * cross + change * scatter[:, indicator])
        else:
            scatter[:, feature] += change * scatter[:, indicator]
            scatter[:, :, feature] += change * scatter[:, :, indicator]
        means[:, feature] += change * means[:, indicator]
        return Moments(self.counts, means, scatter, self.spread)


def centre_and_gaps(counts: Array, means: Array) -> tuple[Array, Array]:
    """The mean of all rows, and each class's mean less it (0 for a class without rows)."""
    # Starting from one class's mean keeps a constant column exact.
    anchor = means[counts.argmax()]
    centre = anchor + (counts / counts.sum()) @ (means - anchor)
    return centre, (means - centre) * (counts > 0)[:, None]


def class_moments(rows: Rows, n_classes: int, spread: Spread) -> Moments:
    n_rows, width = rows.shape
    if not is_loaded() and isinstance(rows, ArrayRows) and n_rows * width <= _WORTH_LOADING:
        return _plain_moments(rows.collect(), n_classes, spread)
    size = {"pooled": width + n_classes, "class": n_classes * (width + 32), "diagonal": n_classes}[spread] * width
    effort = (
        1 if spread == "diagonal" else max(1, width / 256 if rows.entries is None else rows.entries / (3 * n_rows + 1))
    )
    return rows.sum(lambda block: block_moments(block, n_classes, spread), size + _BLOCK_COST, effort)


def block_moments(block: Block, n_classes: int, spread: Spread) -> Moments:
    from fisherline.summaries.moment_sums import moment_sums

    return Moments(*moment_sums(block, n_classes, {"pooled": 1, "class": n_classes, "diagonal": 0}[spread]), spread)


def _plain_moments(block: Block, n_classes: int, spread: Spread) -> Moments:
    X, weights, width = as_dense(block.X), block.row_weights(), block.X.shape[1]
    used = np.flatnonzero((weights > 0) & (block.y >= 0))
    used = used[np.argsort(block.y[used].astype(np.int16), kind="stable")]
    counts, means = np.zeros(n_classes), np.zeros((n_classes, width))
    scatter = np.zeros((1 if spread == "pooled" else n_classes, *[width] * (1 if spread == "diagonal" else 2)))
    with np.errstate(all="ignore"), single_blas():
        for rows in np.split(used, np.flatnonzero(np.diff(block.y[used])) + 1) if len(used) else ():
            k, own = block.y[rows[0]], weights[rows]
            # Starting from one row keeps a constant column exact.
            part, counts[k] = X[rows] - X[rows[0]], own.sum()
            rest = own @ part / counts[k]
            means[k], part = X[rows[0]] + rest, (part - rest) * np.sqrt(own)[:, None]
            scatter[k % len(scatter)] += np.square(part).sum(axis=0) if spread == "diagonal" else part.T @ part
    return Moments(counts, means, scatter, spread)
