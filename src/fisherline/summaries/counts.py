"""Each class's weight, and its sum of each feature."""

from dataclasses import dataclass, replace

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.emitting import LANES, Code, Value, Variable, View, emitted
from fisherline.compiled.jit import Codes, Data, Floats, Out, Out2, device, kernel
from fisherline.compiled.products import aligned_zeros, by_storage, in_lanes, load_rows, row_chunk
from fisherline.compiled.simd import borrowed
from fisherline.errors import InputError
from fisherline.rows.source import Block, Rows


@dataclass(frozen=True)
class Counts:
    """counts (K,), sums (K, p), and `negative`, which is 0 unless some value is.

    With a `threshold`, sums count what is above.
    """

    counts: Array
    sums: Array
    threshold: float | None
    negative: float

    @property
    def width(self) -> int:
        return self.sums.shape[1]

    def __add__(self, other: "Counts") -> "Counts":
        if self.threshold != other.threshold:
            raise InputError("The two models binarise at different thresholds.")
        return Counts(
            self.counts + other.counts, self.sums + other.sums, self.threshold, self.negative + other.negative
        )

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.sums.sum()))

    def placed(self, classes: Array, n_classes: int, features: Array, n_features: int) -> "Counts":
        counts, sums = np.zeros(n_classes), np.zeros((n_classes, n_features))
        counts[classes], sums[np.ix_(classes, features)] = self.counts, self.sums
        return replace(self, counts=counts, sums=sums)

    def refilled(self, feature: int, indicator: int, old: float, new: float) -> "Counts":
        sums, cut = self.sums.copy(), self.threshold
        sums[:, feature] += (new - old if cut is None else int(new > cut) - int(old > cut)) * sums[:, indicator]
        return replace(self, sums=sums)

    def grouped(self, groups: list[Array]) -> "Counts":
        """Each group of classes as one class."""
        counts, sums = (np.array([part[group].sum(axis=0) for group in groups]) for part in (self.counts, self.sums))
        return replace(self, counts=counts, sums=sums)


@emitted
def _add_row(code: Code, chunk: View, r: Value, weight: Value, threshold: Value, sums: View, k: Value) -> Value:
    """Adding 0 * value lets NaN and infinity through. Lanes past the row's end hold values of the chunk, or zeros."""
    negative, cut = Variable(code.vector(0.0)), threshold.spread()
    with code.loop(0, sums.shape[1], LANES) as j:
        value = chunk[r, j]
        mark = code.vector(1.0).where(value.test(">", cut), 0.0).plus_product(value, 0.0)
        sums[k, j] = sums[k, j].plus_product(mark.where(cut.test("==", cut), value), weight.spread())
        negative.set(negative.get() + value.at_most(0.0))
    return negative.get().total()


@device
def _add_dense(X: Data, codes: Array, weights: Array, threshold: float, chunk: Array, sums: Array) -> float:
    negative = 0.0
    for start in range(0, len(codes), len(chunk)):
        stop = min(start + len(chunk), len(codes))
        load_rows(X, start, stop, chunk)
        for i in range(start, stop):
            negative += _add_row(chunk, i - start, weights[i] if len(weights) else 1.0, threshold, sums, codes[i])
    return negative


@device
def _add_sparse(X: Data, codes: Array, weights: Array, threshold: float, chunk: Array, sums: Array) -> float:
    values, columns, starts, _ = X
    negative = 0.0
    for i in range(len(codes)):
        row, weight = sums[codes[i]], weights[i] if len(weights) else 1.0
        for entry in range(starts[i], starts[i + 1]):
            value = values[entry]
            row[columns[entry]] += weight * (value if threshold != threshold else (value > threshold) + 0.0 * value)
            if value < 0:
                negative += value
    return negative


_add_rows = by_storage(_add_dense, _add_sparse)


@kernel
def _add_counts(
    X: Data, codes: Codes, weights: Floats, threshold: float, chunk: Out2, counts: Out, sums: Out2
) -> float:
    """The result is negative if any value is. A NaN threshold means none."""
    for i in range(len(codes)):
        counts[codes[i]] += weights[i] if len(weights) else 1.0
    return _add_rows(borrowed(X), codes, weights, threshold, borrowed(chunk), borrowed(sums))


def class_counts(rows: Rows, n_classes: int, threshold: float | None) -> Counts:
    width = rows.shape[1]
    if rows.entries is not None and (threshold or 0) < 0:
        raise InputError("A sparse matrix cannot be binarised at a negative threshold.")

    def count(block: Block) -> Counts:
        counts, sums = np.zeros(n_classes), aligned_zeros(n_classes, in_lanes(width))
        cut = np.nan if threshold is None else float(threshold)
        negative = _add_counts(block.X, block.y, block.weights, cut, row_chunk(block.X), counts, sums)
        return Counts(counts, sums[:, :width], threshold, negative)

    return rows.sum(count, n_classes * width + 2**14)
