"""Quadratic scores with a triangular factor for each class, for many rows, one in each lane of a vector."""

from typing import Any

from fisherline.arrays import Array
from fisherline.compiled.emitting import LANES, Code, Value, View, emitted
from fisherline.compiled.jit import Data, Floats, Floats3, Out2, kernel
from fisherline.compiled.products import aligned_zeros, in_lanes, load_columns, row_address
from fisherline.compiled.simd import borrowed
from fisherline.compiled.tiles import clear
from fisherline.rules.output_kernels import Finishing, TileScorer, finish_tile
from fisherline.rules.term_kernels import centre_columns, middle_of

# A tile of this many entries stays in the first-level cache.
_TILE_ENTRIES = 3072
_VECTORS = 3


@emitted
def _subtract_triangular(code: Code, columns: View, factors: View, tile: View, n_rows: Value) -> None:
    """tile[k] -= |factors[k] @ columns|^2 / 2, where row j of a factor ends at entry j + 1."""
    count, order, width = factors.shape
    with (
        code.loop(0, count) as k,
        code.loop(0, order, LANES) as j,
        code.loop(0, n_rows, _VECTORS * LANES) as i,
    ):
        sums = [code.variables(LANES) for _ in range(_VECTORS)]
        with code.loop(0, (j + LANES + 1).at_most(width)) as inner:
            right = [columns[inner, i + LANES * v] for v in range(_VECTORS)]
            for r in range(LANES):
                left = factors.item(k, j + r, inner).spread()
                for values, totals in zip(right, sums, strict=True):
                    totals[r].add_product(left, values)
        for v, (first, *rest) in enumerate(sums):
            squares = first.get() * first.get()
            for total in rest:
                squares = squares.plus_product(total.get(), total.get())
            tile[k, i + LANES * v] = tile[k, i + LANES * v].plus_product(squares, -0.5)


@kernel
def _triangular(X: Data, centre: Floats, factors: Floats3, columns: Out2, finishing: Finishing) -> float:
    """The first row of `columns` holds ones, which bring in each class's offset."""
    X, columns, finishing = borrowed((X, columns, finishing))
    n_rows, height, tile = finishing[:3]
    check = 0.0
    for start in range(0, n_rows, height):
        stop = min(start + height, n_rows)
        load_columns(X, start, stop, columns[1:], row_address(X, stop) - row_address(X, start))
        clear(tile)
        centre_columns(columns[1:], centre, stop - start)
        _subtract_triangular(columns, factors, tile, stop - start)
        check += finish_tile(finishing, start, stop)
    return check


class TriangularScorer(TileScorer):
    def __init__(self, means: Array, factors: Array, intercept: Array) -> None:
        super().__init__(intercept)
        count, width = means.shape
        self._centre, self._factors = middle_of(means), aligned_zeros(count, in_lanes(width), 1 + width)
        self._factors[:, :width, 0] = ((self._centre - means)[:, None] @ factors)[:, 0]
        self._factors[:, :width, 1:] = factors.transpose(0, 2, 1)

    def _height(self, X: Any) -> int:
        return 24 * max(1, min(10, _TILE_ENTRIES // 24 // max(X.shape[1], len(self.intercept) // 8)))

    def _run(self, X: Any, finishing: tuple[Any, ...]) -> float:
        columns = aligned_zeros(1 + X.shape[1], self._height(X))
        columns[0] = 1
        return _triangular(X, self._centre, self._factors, columns, finishing)
