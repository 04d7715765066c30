"""The shifts and scales under which a row-by-row learner takes its steps."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fisherline.arrays import Array, Csr
from fisherline.compiled.jit import Data, Floats, Out2, Positions, inline, kernel
from fisherline.compiled.products import by_storage
from fisherline.compiled.simd import known_contiguous
from fisherline.rows.source import Block
from fisherline.rules.apply import NotFinite
from fisherline.solvers.factoring import is_flat
from fisherline.solvers.visiting import row_major_pieces
from fisherline.summaries.moments import Moments


class Standard(NamedTuple):
    """`length` is a standardised row's mean squared length, and `typical` the squared scale of a typical entry."""

    shift: Array
    scale: Array
    length: float = 1.0
    typical: float = 1.0


@inline
def _added(value: float, weight: float, pilot: float, present: float, first: float, second: float) -> Any:
    pilot, weight = pilot if present else value, weight if value != 0 else 0.0
    return pilot, present + weight, first + weight * (value - pilot), second + weight * (value - pilot) ** 2


@inline
def _add_dense(X: Any, i: int, weight: float, S: Array) -> None:
    row = known_contiguous(X[i])
    for j in range(len(row)):
        S[0, j], S[1, j], S[2, j], S[3, j] = _added(np.float64(row[j]), weight, S[0, j], S[1, j], S[2, j], S[3, j])


@inline
def _add_sparse(X: Any, i: int, weight: float, S: Array) -> None:
    values, columns, starts, _ = X
    for entry in range(starts[i], starts[i + 1]):
        j, value = columns[entry], np.float64(values[entry])
        S[j, 0], S[j, 1], S[j, 2], S[j, 3] = _added(value, weight, S[j, 0], S[j, 1], S[j, 2], S[j, 3])


_add_row = by_storage(_add_dense, _add_sparse)


@kernel
def _add_rows(X: Data, order: Positions, weights: Floats, sums: Out2) -> None:
    """For each column: its first value other than 0, and over such values the sums of w, w d and w d^2 about that."""
    for i in order:
        _add_row(X, i, weights[i] if len(weights) else 1.0, sums)


@dataclass(frozen=True)
class ColumnStatistics:
    """`present` is the weight of the rows in which each column is not 0."""

    moments: Moments
    present: Array

    @classmethod
    def of(cls, whole: Block) -> "ColumnStatistics":
        sparse, width = isinstance(whole.X, Csr), whole.X.shape[1]
        sums = np.zeros((width, 4) if sparse else (4, width))
        for block, order in row_major_pieces(whole, np.arange(len(whole))):
            _add_rows(block.X, order, block.weights, sums)
        if not np.isfinite(sums).all():
            raise NotFinite
        pilots, present, first, second = np.ascontiguousarray(sums.T) if sparse else sums
        # Summed as `present` is, the weight of all rows leaves a column without zeros exactly none.
        total = max(whole.weights.cumsum()[-1] if len(whole.weights) else float(len(whole)), 1e-300)
        rest, share = first / np.maximum(present, 1e-300), present / total
        means = pilots + rest
        scatter = np.maximum(second - rest * first, 0) + np.square(means) * (present * (1 - share))
        return cls(Moments(np.array([total]), (means * share)[None], scatter[None], "diagonal"), present)

    def __add__(self, other: "ColumnStatistics") -> "ColumnStatistics":
        return ColumnStatistics(self.moments + other.moments, self.present + other.present)

    def standard(self, centred: bool, ridge: float, largest: float) -> Standard:
        """Only a mean that exceeds the spread is taken off, so sparse rows stay sparse.

        A rare column is scaled so that its entries are about `largest`. `ridge` is the penalty's curvature
        over that of a row's loss; with it, each column's precision is about the inverse of its curvature.
        """
        total, means = max(self.moments.counts[0], 1e-300), self.moments.means[0]
        variances = self.moments.scatter[0] / total
        shift = means * (np.square(means) > variances) * centred
        squares = variances + np.square(means - shift)
        spreads = squares * np.maximum(1, total / largest**2 / np.maximum(self.present, 1e-12 * total))
        if (flat := is_flat(spreads, np.abs(means))).any():
            others = spreads[~flat]
            usual = np.median(others[:: len(others) // 4096 + 1]) if len(others) else 1
            spreads = np.where(flat, np.where(shift != 0, np.square(shift), usual), spreads)
        precision = 1 / np.maximum(spreads - 3 * ridge, squares + ridge)
        length = float((squares * precision).sum()) + 1
        return Standard(shift, np.sqrt(precision), length, float((squares * np.square(precision)).sum()) / length)
