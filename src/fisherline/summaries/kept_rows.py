"""The summary of data whose rows are smaller than their scatter matrix: the rows themselves.

R, the (n, p) matrix of residuals from the class means times the root of each row's weight, gives the
within-class scatter R'R. It is held as `shifted` = X - shift[class] and centred on use, so that
sparse rows stay sparse. `shift` has a row for each class, or one for all.
"""

import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fisherline.arrays import Array, Csr, as_dense
from fisherline.errors import InputError
from fisherline.limits import MAX_MATRIX_ORDER
from fisherline.rows.source import NOTHING, ArrayRows, Block, Rows, block_ranges, joined, over_ranges
from fisherline.rows.threads import ordered_map
from fisherline.summaries.moments import Moments, Spread, class_moments

_PART_COLUMNS = 2048
# From this order on, iterating over sparse rows is tried before a matrix is factored.
ITERATED_ORDER = 2048


def check_order(order: int) -> None:
    if order > MAX_MATRIX_ORDER:
        raise InputError(
            f"This model would need a {order:,} x {order:,} matrix, and the limit is {MAX_MATRIX_ORDER:,}. "
            "Penalised logistic regression and naive Bayes need none."
        )


def should_keep(rows: Rows, iterating: bool) -> bool:
    """Whether the rows are the better summary. Tall ones are only if they are sparse, and the solver can iterate."""
    n_rows, width = rows.shape
    sparse = isinstance(rows, ArrayRows) and rows.entries is not None and rows.entries < width**2 / 8
    if iterating and sparse and width >= ITERATED_ORDER:
        return True
    check_order(min(n_rows, width))
    return n_rows < width


@dataclass(frozen=True)
class KeptRows:
    diagonal: Moments
    shifted: Any
    shift: Any
    codes: Array
    weights: Array

    @classmethod
    def of(cls, block: Block, n_classes: int, one_shift: bool = False) -> "KeptRows":
        """With `one_shift`, `as_one_class` is free, but classes that lie far apart lose digits of their own scatter."""
        if not block.row_weights().all():
            block = block.take(np.flatnonzero(block.weights))
        diagonal = class_moments(ArrayRows(block), n_classes, "diagonal")
        X, codes, weights = block.X, block.y.copy(), block.row_weights().copy()
        groups = np.zeros_like(codes) if one_shift else codes
        if isinstance(X, Csr):
            from scipy.sparse import csr_array

            from fisherline.summaries.moment_sums import sparse_shift

            shift = csr_array(sparse_shift(replace(block, y=groups), 1 if one_shift else n_classes))
            return cls(diagonal, X.to_scipy() - shift[groups], shift, codes, weights)
        with np.errstate(all="ignore"):
            means = diagonal.as_one_class().means if one_shift else diagonal.means
        shifted = np.empty(X.shape)

        def subtract(span: tuple[int, int]) -> None:
            rows = slice(*span)
            with np.errstate(all="ignore"):
                np.subtract(X[rows], means.take(groups[rows], 0, shifted[rows], "clip"), out=shifted[rows])

        list(over_ranges(subtract, block_ranges(X), "Reading rows"))
        return cls(diagonal, shifted, means, codes, weights)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.shifted, np.ndarray)

    @property
    def is_tall(self) -> bool:
        return len(self.codes) >= self.width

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

    def _rows(self) -> Any:
        return self.shifted + self.shift[self.codes % self.shift.shape[0]]

    def block(self) -> Block:
        return Block(Csr.of(self._rows()) if self.is_sparse else self._rows(), self.codes, self.weights, NOTHING)

    def moments(self, spread: Spread = "pooled") -> Moments:
        check_order(self.width)
        return class_moments(ArrayRows(self.block()), len(self.counts), spread)

    def as_one_class(self) -> "KeptRows":
        if self.shift.shape[0] > 1:
            return KeptRows.of(replace(self.block(), y=np.zeros_like(self.codes)), 1)
        return replace(self, diagonal=self.diagonal.as_one_class(), codes=np.zeros_like(self.codes))

    def __add__(self, other: "KeptRows | Moments") -> "KeptRows | Moments":
        if isinstance(other, Moments):
            return self.moments(other.spread) + other
        rows = ArrayRows(joined([self.block(), other.block()]))
        if should_keep(rows, iterating=True):
            return KeptRows.of(rows.collect(), len(self.counts))
        return class_moments(rows, len(self.counts), "pooled")

    def __radd__(self, other: Moments) -> "KeptRows | Moments":
        return self + other

    def placed(self, classes: Array, n_classes: int, features: Array, n_features: int) -> "KeptRows":
        from scipy.sparse import csr_array

        width = len(features)
        mapping = csr_array((np.ones(width), (np.arange(width), features)), shape=(width, n_features))
        return self._mapped(mapping, classes[self.codes].astype(np.int32), n_classes)

    def refilled(self, feature: int, indicator: int, old: float, new: float) -> "KeptRows":
        from scipy.sparse import csr_array, eye_array

        width = self.width
        change = csr_array(([new - old], ([indicator], [feature])), shape=(width, width))
        return self._mapped(eye_array(width, format="csr") + change, self.codes, len(self.counts))

    def _mapped(self, mapping: Any, codes: Array, n_classes: int) -> "KeptRows":
        X = self._rows() @ mapping
        X = Csr.of(X.sorted_indices()) if self.is_sparse else X
        return KeptRows.of(Block(X, codes, self.weights, NOTHING), n_classes)

    def of_class(self, k: int) -> "KeptRows":
        """One class's rows, as a summary with the same class list."""
        rows = np.flatnonzero(self.codes == k)
        return KeptRows(self.diagonal, self.shifted[rows], self.shift, self.codes[rows], self.weights[rows])

    def _centred(self, A: Array) -> Array:
        """Takes class means from (n, r) products of `shifted`, and applies the weights, in place."""
        present, places = np.unique(self.codes, return_inverse=True)
        if len(present) == 1:
            A -= self.weights @ A / self.counts[present[0]]
        else:
            from scipy.sparse import csr_array

            A -= (csr_array((self.weights / self.counts[self.codes], (places, np.arange(len(A))))) @ A)[places]
        if (self.weights != 1).any():
            A *= np.sqrt(self.weights)[:, None]
        return A

    def times(self, V: Array) -> Array:
        """R V."""
        if self.is_sparse:
            return self._centred(self.shifted @ V)
        return self._centred(np.sum(list(self._by_columns(lambda part: V[part].T @ self.shifted[:, part].T)), 0).T)

    def transposed_times(self, A: Array) -> Array:
        """R' A."""
        root = np.sqrt(self.weights)[:, None]
        left = (root * self._centred(A / root)).T
        if self.is_sparse:
            return (left @ self.shifted).T
        return np.hstack(list(self._by_columns(lambda part: left @ self.shifted[:, part]))).T

    def _by_columns(self, function: Callable[[slice], Array]) -> Iterator[Any]:
        n_rows, width = self.shifted.shape
        step = -(-width >> max(0, (width // max(_PART_COLUMNS, n_rows)).bit_length() - 1))
        return ordered_map(function, (slice(start, start + step) for start in range(0, width, step)))

    def gram(self, scale: Array) -> Array:
        """Z Z' for Z = R diag(scale)."""
        check_order(len(self.codes))
        if self.is_sparse:
            scaled = self.shifted.multiply(scale).tocsr()
            product = (scaled @ scaled.T).toarray()
        else:

            def partial(part: slice) -> Array:
                scaled = self.shifted[:, part] if uniform else self.shifted[:, part] * scale[part]
                return scaled @ scaled.T

            uniform = (scale == scale[0]).all()
            product = functools.reduce(operator.iadd, self._by_columns(partial))
            product *= scale[0] ** 2 if uniform else 1
        return self._centred(np.ascontiguousarray(self._centred(product).T))

    def residuals(self, features: Array) -> Array:
        """Some columns of R, dense."""
        columns = self.shifted[:, features]
        return self._centred(as_dense(Csr.of(columns) if self.is_sparse else columns))

    def within(self) -> Array:
        if self.is_tall:
            return self.moments().within()
        residuals = self.residuals(np.arange(self.width))
        return residuals.T @ residuals
