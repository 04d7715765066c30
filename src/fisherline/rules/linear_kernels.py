"""Linear scores for many rows, by whichever kernel suits their storage."""

from functools import cached_property
from typing import Any

import numpy as np

from fisherline.arrays import Array, Csr, Matrix
from fisherline.compiled.jit import Data, Floats, Floats2, Out, Out2, kernel
from fisherline.compiled.products import add_scores, aligned_zeros, is_row_major, padded_transpose
from fisherline.compiled.simd import SPARE_ROWS, borrowed
from fisherline.compiled.tiles import clear, transpose
from fisherline.rows.threads import single_blas
from fisherline.rules.output_kernels import Finishing, TileScorer, finish_tile
from fisherline.rules.rule import Output
from fisherline.rules.term_kernels import TermScorer

# From this many columns on, turning a tile of rows costs more than padding the scores.
_LONG_ROW = 64
# From this many on, BLAS gives a single score sooner, at the speed of memory.
_WORTH_BLAS = 16


@kernel
def _linear(X: Data, W: Floats2, scores: Out2, finishing: Finishing) -> float:
    X, W, scores, finishing = borrowed((X, W, scores, finishing))
    n_rows, height, tile = finishing[:3]
    check = 0.0
    for start in range(0, n_rows, height):
        stop = min(start + height, n_rows)
        clear(scores)
        add_scores(X, start, stop, W, scores, 1.0)
        transpose(scores[:height], tile, None)
        check += finish_tile(finishing, start, stop)
    return check


class RowScorer(TileScorer):
    """Reads rows where they lie, with a class in each lane of a vector."""

    def __init__(self, intercept: Array, weights: Array, before: Any = None) -> None:
        super().__init__(intercept, before)
        self._W = padded_transpose(weights, sparse=False)

    def _height(self, X: Any) -> int:
        return 64 if isinstance(X, Csr) and len(self.intercept) <= 32 else 32

    def _run(self, X: Any, finishing: tuple[Any, ...]) -> float:
        return _linear(X, self._W, aligned_zeros(self._height(X) + SPARE_ROWS, self._W.shape[1]), finishing)


class LinearScorer(TileScorer):
    def __init__(self, intercept: Array, weights: Array) -> None:
        super().__init__(intercept)
        self._weights = weights

    @cached_property
    def _by_rows(self) -> TileScorer:
        return RowScorer(self.intercept, self._weights)

    def fill(self, X: Matrix, output: Output, labels: Array | None, out: Array) -> bool:
        count, width = self._weights.shape
        if isinstance(X, Csr) or (count > 1 and width >= _LONG_ROW and is_row_major(X)):
            return self._by_rows.fill(X, output, labels, out)
        if count == 1 and width >= _WORTH_BLAS and X.dtype == np.float64:
            with single_blas():
                return super().fill((X @ self._weights[0])[:, None], output, labels, out)
        return TermScorer(self.intercept, self._weights).fill(X, output, labels, out)


@kernel
def _mark_above(values: Floats, threshold: float, out: Out) -> None:
    for i in range(len(values)):
        out[i] = (1.0 if values[i] > threshold else 0.0) + 0.0 * values[i]


def above(values: Array, threshold: float) -> Array:
    """1 above the threshold and 0 elsewhere, except that NaN and infinity give NaN."""
    _mark_above(np.asarray(values, float), float(threshold), out := np.empty(len(values)))
    return out
