"""The summary of data with more columns than rows: the rows themselves.

R, the (n, p) matrix of residuals from the class means times the root of each row's weight, gives the
within-class scatter R'R. It is held as `shifted` = X - shift[class] and centred on use, so that
sparse rows stay sparse.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from fisherline.arrays import Array, Csr, as_dense
from fisherline.rows.source import NOTHING, ArrayRows, Block, block_ranges
from fisherline.rows.threads import ordered_map
from fisherline.summaries.moment_kernels import choose_sparse_shift
from fisherline.summaries.moments import Moments, class_moments

_PART_COLUMNS = 2048


@dataclass(frozen=True)
class KeptRows:
    diagonal: Moments
    shifted: Any
    shift: Any
    codes: Array
    weights: Array

    @classmethod
    def of(cls, block: Block, n_classes: int) -> "KeptRows":
        if not block.row_weights().all():
            block = block.take(np.flatnonzero(block.weights))
        diagonal = class_moments(ArrayRows(block), n_classes, "diagonal")
        X, codes = block.X, block.y.copy()
        if isinstance(X, Csr):
            dense_shift = np.zeros_like(diagonal.means)
            choose_sparse_shift(X, codes, block.weights, dense_shift, np.zeros(n_classes))
            shift = sp.csr_array(dense_shift)
            return cls(diagonal, X.to_scipy() - shift[codes], shift, codes, block.row_weights().copy())
        shifted = np.empty(X.shape)

        def subtract(span: tuple[int, int]) -> None:
            with np.errstate(all="ignore"):
                for i in range(*span):
                    np.subtract(X[i], diagonal.means[codes[i]], out=shifted[i])

        list(ordered_map(subtract, block_ranges(X)))
        return cls(diagonal, shifted, diagonal.means, codes, block.row_weights().copy())

    @property
    def counts(self) -> Array:
        return self.diagonal.counts

    @property
    def means(self) -> Array:
        return self.diagonal.means

    @property
    def width(self) -> int:
        return self.diagonal.width

    def squares(self) -> Array:
        return self.diagonal.scatter

    def is_finite(self) -> bool:
        return self.diagonal.is_finite()

    def block(self) -> Block:
        X = self.shifted + self.shift[self.codes]
        return Block(Csr.of(X) if sp.issparse(X) else X, self.codes, self.weights, NOTHING)

    def __add__(self, other: "KeptRows | Moments") -> "KeptRows | Moments":
        if isinstance(other, Moments):
            return class_moments(ArrayRows(self.block()), len(self.counts), other.spread) + other
        parts = [side.shifted + side.shift[side.codes] for side in (self, other)]
        sparse = any(map(sp.issparse, parts))
        X = Csr.of(sp.vstack([sp.csr_array(part) for part in parts])) if sparse else np.vstack(parts)
        block = Block(X, np.r_[self.codes, other.codes], np.r_[self.weights, other.weights], NOTHING)
        if len(block) >= X.shape[1]:
            return class_moments(ArrayRows(block), len(self.counts), "pooled")
        return KeptRows.of(block, len(self.counts))

    def __radd__(self, other: Moments) -> "KeptRows | Moments":
        return self + other

    def placed(self, classes: Array, n_classes: int, features: Array, n_features: int) -> "KeptRows":
        width = len(features)
        mapping = sp.csr_array((np.ones(width), (np.arange(width), features)), shape=(width, n_features))
        return self._mapped(mapping, classes[self.codes].astype(np.int32), n_classes)

    def refilled(self, feature: int, indicator: int, old: float, new: float) -> "KeptRows":
        width = self.means.shape[1]
        change = sp.csr_array(([new - old], ([indicator], [feature])), shape=(width, width))
        return self._mapped(sp.eye_array(width, format="csr") + change, self.codes, len(self.counts))

    def _mapped(self, mapping: Any, codes: Array, n_classes: int) -> "KeptRows":
        X = (self.shifted + self.shift[self.codes]) @ mapping
        X = Csr.of(X.sorted_indices()) if sp.issparse(X) else X
        return KeptRows.of(Block(X, codes, self.weights, NOTHING), n_classes)

    def of_class(self, k: int) -> "KeptRows":
        """One class's rows, as a summary with the same class list."""
        rows = np.flatnonzero(self.codes == k)
        return KeptRows(self.diagonal, self.shifted[rows], self.shift, self.codes[rows], self.weights[rows])

    def _centred(self, A: Array) -> Array:
        """Takes class means from (n, r) products of `shifted`, and applies the weights."""
        means = np.zeros((len(self.counts), A.shape[1]))
        for k in np.unique(self.codes):
            rows = self.codes == k
            means[k] = self.weights[rows] @ A[rows] / self.counts[k]
        return np.sqrt(self.weights)[:, None] * (A - means[self.codes])

    def times(self, V: Array) -> Array:
        """R V."""
        if sp.issparse(self.shifted):
            return self._centred(self.shifted @ V)
        return self._centred(np.sum(list(self._by_columns(lambda part: V[part].T @ self.shifted[:, part].T)), 0).T)

    def transposed_times(self, A: Array) -> Array:
        """R' A."""
        root = np.sqrt(self.weights)[:, None]
        left = (root * self._centred(A / root)).T
        if sp.issparse(self.shifted):
            return (left @ self.shifted).T
        return np.hstack(list(self._by_columns(lambda part: left @ self.shifted[:, part]))).T

    def _by_columns(self, function: Callable[[slice], Array]) -> Iterator[Any]:
        n_rows, width = self.shifted.shape
        step = max(_PART_COLUMNS, n_rows)
        return ordered_map(function, (slice(start, start + step) for start in range(0, width, step)))

    def gram(self, scale: Array) -> Array:
        """Z Z' for Z = R diag(scale)."""
        if sp.issparse(self.shifted):
            scaled = self.shifted @ sp.diags_array(scale)
            product = (scaled @ scaled.T).toarray()
        else:

            def partial(part: slice) -> Array:
                scaled = self.shifted[:, part] * scale[part]
                return scaled @ scaled.T

            product = sum(self._by_columns(partial))
        return self._centred(self._centred(product).T)

    def residuals(self, features: Array) -> Array:
        """Some columns of R, dense."""
        columns = self.shifted[:, features]
        return self._centred(as_dense(Csr.of(columns) if sp.issparse(columns) else columns))

    def within(self) -> Array:
        residuals = self.residuals(np.arange(self.means.shape[1]))
        return residuals.T @ residuals
