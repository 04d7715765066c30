"""Scores that add up a term for each column of dense rows: a line, a line in whether it is above a cut, or a square.

A tile of rows is turned so that each lane of a vector holds one row, and no class or column needs padding.
"""

from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.emitting import LANES, Code, Value, View, emitted
from fisherline.compiled.jit import Data, Floats, Floats2, Out2, kernel
from fisherline.compiled.products import aligned_zeros, load_columns
from fisherline.compiled.simd import address_of, borrowed
from fisherline.rules.output_kernels import Finishing, TileScorer, finish_tile

_VECTORS = 8
_ROWS = _VECTORS * LANES
# A panel of this many columns of a tile stays in the first-level cache.
_PANEL = 32
_NO_OFFSETS, _NO_CENTRE = np.empty((0, 0)), np.empty(0)


@emitted
def centre_columns(code: Code, columns: View, centre: View, n_rows: Value) -> None:
    with code.loop(0, centre.shape[0]) as j:
        middle = centre.item(j).spread()
        with code.loop(0, n_rows, LANES) as i:
            columns[j, i] -= middle


@emitted
def _binarise(code: Code, columns: View, threshold: Value) -> None:
    """Adding 0 * value lets NaN and infinity through."""
    with code.loop(0, columns.shape[0] * columns.shape[1], LANES) as i:
        mark = code.vector(1.0).where(columns[0, i].test(">", threshold.spread()), 0.0)
        columns[0, i] = mark.plus_product(columns[0, i], 0.0)


def _term_adder(squared: bool) -> Any:
    @emitted
    def add(
        code: Code, columns: View, first: Value, slopes: View, offsets: View, tile: View, n_rows: Value,
        ahead: Value, by_row: Value, by_class: Value, by_column: Value,
    ) -> None:  # fmt: skip
        """Adds the terms of the columns from `first` on. Each step fetches `ahead`, moved by its three indices."""
        count, width = slopes.shape
        with code.loop(0, n_rows, _ROWS) as i, code.loop(0, count) as k:
            sums = code.variables(_VECTORS)
            with code.loop(0, (width - first).at_most(columns.shape[0])) as j:
                code.prefetch(ahead + i * by_row + k * by_class + j * by_column)
                slope = slopes.item(k, first + j).spread()
                offset = offsets.item(k, first + j).spread() if squared else slope
                for v, total in enumerate(sums):
                    value = columns[j, i + LANES * v]
                    total.add_product(*([offset.plus_product(value, slope)] * 2 if squared else [value, slope]))
            for v, total in enumerate(sums):
                before = tile[k, i + LANES * v].where(first.test(">", 0), 0.0)
                tile[k, i + LANES * v] = before.plus_product(total.get(), -0.5 if squared else 1.0)

    return add


_add_lines, _add_squares = _term_adder(squared=False), _term_adder(squared=True)


@kernel
def _sum_terms(
    X: Data, slopes: Floats2, offsets: Floats2, centre: Floats, threshold: float, columns: Out2, finishing: Finishing
) -> float:
    X, centre, columns, finishing = borrowed((X, centre, columns, finishing))
    n_rows, height, tile = finishing[:3]
    (count, width), (row_bytes, column_bytes), check = slopes.shape, X.strides, 0.0
    # The next tile is fetched while this one is scored, or with few classes while it is loaded.
    later, share = height * row_bytes, _ROWS * X.itemsize // count
    for start in range(0, n_rows, height):
        stop = min(start + height, n_rows)
        for first in range(0, width, len(columns)):
            last, ahead = min(first + len(columns), width), address_of(X) + stop * row_bytes
            load_columns(X[:, first:last], start, stop, columns, later if share > 64 else 0)
            if column_bytes == X.itemsize:
                ahead += first * height * column_bytes
                by_row, by_class, by_column = (last - first) * column_bytes, (last - first) * share, share
            else:
                ahead += first * column_bytes
                by_row, by_class, by_column = row_bytes, share, column_bytes
            if len(centre):
                centre_columns(columns, centre[first:last], stop - start)
                _add_squares(columns, first, slopes, offsets, tile, stop - start, ahead, by_row, by_class, by_column)
                continue
            if threshold == threshold:
                _binarise(columns, threshold)
            _add_lines(columns, first, slopes, offsets, tile, stop - start, ahead, by_row, by_class, by_column)
        check += finish_tile(finishing, start, stop)
    return check


class TermScorer(TileScorer):
    """slopes x, or slopes (x > threshold), or with `means` -(slopes (x - means))^2 / 2."""

    def __init__(self, intercept: Array, slopes: Array, means: Array | None = None, threshold: float = np.nan) -> None:
        super().__init__(intercept)
        slopes, offsets, centre = np.ascontiguousarray(slopes, float), _NO_OFFSETS, _NO_CENTRE
        if means is not None:
            centre = middle_of(means)
            offsets = np.ascontiguousarray((centre - means) * slopes)
        self._terms = slopes, offsets, centre, float(threshold)

    def _height(self, X: Any) -> int:
        count = len(self.intercept)
        return _ROWS * (1 if count > 64 else 4 if X.shape[1] + count <= 20 else 2)

    def _run(self, X: Any, finishing: tuple[Any, ...]) -> float:
        n_panels = -(-X.shape[1] // _PANEL)
        # The spare entries keep columns from competing for the same cache sets.
        columns = aligned_zeros(-(-X.shape[1] // n_panels), self._height(X) + 8)
        return _sum_terms(X, *self._terms, columns, finishing)


def middle_of(means: Array) -> Array:
    """A median of the classes' means. Rows are centred there once, so that a far origin cancels no digits."""
    return np.sort(means, axis=0)[len(means) // 2].astype(float)
