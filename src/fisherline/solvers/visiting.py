"""The order in which a row-by-row learner meets the rows, and the form in which its kernels read them."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from fisherline.arrays import Array, Csr, Matrix, as_floats, is_readable
from fisherline.compiled.jit import OutPositions, Positions, kernel
from fisherline.rows.source import ArrayRows, Block, Rows, in_memory
from fisherline.solvers.starts import sampled

WINDOW_ROWS = 4096
_RUN_ROWS = 16
_COPIED_ENTRIES = 2**21


@kernel
def _shuffle_runs(starts: Positions, within: Positions, n_rows: int, order: OutPositions) -> int:
    count = 0
    for first in range(0, len(starts), WINDOW_ROWS // _RUN_ROWS):
        for place in within:
            run = first + place // _RUN_ROWS
            if run < len(starts):
                order[count] = starts[run] + place % _RUN_ROWS
                count += order[count] < n_rows
    return count


def _shuffled_runs(starts: Array, within: Array, n_rows: int) -> Array:
    order = np.empty(len(starts) * _RUN_ROWS, np.int64)
    return order[: _shuffle_runs(starts, within, n_rows, order)]


def shares(n_rows: int, random: np.random.Generator | None, count: int) -> list[Callable[[], Array]]:
    """One pass in `count` parts, each as a call that lists its rows.

    Many rows are met in windows that hold short runs from all over the data, shuffled, which memory serves far faster.
    """
    if random is None:
        return [partial(np.arange, *span) for span in itertools.pairwise(n_rows * k // count for k in range(count + 1))]
    if n_rows <= WINDOW_ROWS:
        return [part.view for part in np.array_split(random.permutation(n_rows), count)]
    starts, within = random.permutation(np.arange(0, n_rows, _RUN_ROWS)), random.permutation(WINDOW_ROWS)
    return [partial(_shuffled_runs, part, within, n_rows) for part in np.array_split(starts, count)]


def is_row_major(X: Matrix) -> bool:
    return isinstance(X, Csr) or (is_readable(X) and X.strides[1] == X.itemsize)


def _row_major(block: Block) -> Block:
    return replace(block, X=np.ascontiguousarray(as_floats(block.X)))


def copied_if_small(rows: Rows) -> Rows:
    """Rows that kernels read as they are, if a copy costs little."""
    if not in_memory(rows):
        return rows
    whole = rows.collect()
    return ArrayRows(whole if is_row_major(whole.X) or whole.X.size > _COPIED_ENTRIES else _row_major(whole))


def sample_if_large(rows: Rows) -> Rows | None:
    """Enough rows to tell the columns' scales or an error rate, in memory."""
    n_rows, width = rows.shape
    size = int(max(min(_COPIED_ENTRIES * n_rows / (rows.entries or n_rows * width), n_rows / 12, 30_000), 4000))
    return ArrayRows(sampled(rows, size).collect()) if n_rows > 5 * size else None


def row_major_pieces(block: Block, order: Array) -> Iterator[tuple[Block, Array]]:
    """The same rows in the same order, from blocks that kernels can read."""
    if is_row_major(block.X):
        yield block, order
        return
    step = min(WINDOW_ROWS, max(64, _COPIED_ENTRIES // block.X.shape[1]))
    for start in range(0, len(order), step):
        # Neighbouring rows share the cache lines of a column, so they are copied together.
        rows, places = np.unique(order[start : start + step], return_inverse=True)
        yield _row_major(block.take(rows)), places
