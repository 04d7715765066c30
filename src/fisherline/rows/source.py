"""`Rows`, the one thing that a fit reads, and its form for data in memory."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from fisherline.arrays import Array, Matrix, as_floats, row_range, take_rows
from fisherline.rows.progress import tracked
from fisherline.rows.threads import ordered_map

T = TypeVar("T")

NOTHING = np.empty(0)

_LEAST_WORK = 2**17
_MOST_BLOCKS = 64
_MOST_CONVERTED = 2**18


@dataclass(slots=True)
class Block:
    """Consecutive rows. `y` holds class codes (int32) or values; weights and offset may be empty."""

    X: Matrix
    y: Array
    weights: Array
    offset: Array
    start: int = 0

    def __len__(self) -> int:
        return len(self.y)

    def part(self, start: int, stop: int) -> "Block":
        rows = slice(start, stop)
        X = as_floats(row_range(self.X, start, stop))
        return Block(X, self.y[rows], self.weights[rows], self.offset[rows], self.start + start)

    def take(self, index: Array) -> "Block":
        weights, offset = (vector[index] if len(vector) else vector for vector in (self.weights, self.offset))
        return Block(take_rows(self.X, index), self.y[index], weights, offset)

    def row_weights(self) -> Array:
        return self.weights if len(self.weights) else np.ones(len(self))


class Rows(Protocol):
    """A source of blocks that can be read again and again."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def sum(self, visit: Callable[[Block], T], result_size: int = 0, effort: float = 1) -> T:
        """Add up `visit` over the blocks with `+`, in an order that the data's shape alone decides.

        `result_size` (numbers in one result) and `effort` (work per entry, where a plain read is 1)
        keep blocks large enough that adding results costs little.
        """
        ...

    def blocks(self) -> Iterator[Block]:
        """The blocks in turn."""
        ...

    def collect(self) -> Block:
        """All rows as one block."""
        ...


def block_ranges(X: Matrix, result_size: int = 0, effort: float = 1) -> list[tuple[int, int]]:
    """Equal ranges of rows. Their number is a power of two, which divides evenly among threads."""
    n_rows = X.shape[0]
    work = (X.size + 4 * n_rows) * effort
    wanted = min(work / _LEAST_WORK, work / (16 * result_size + 1), _MOST_BLOCKS)
    if isinstance(X, np.ndarray) and X.dtype.char not in "fd":
        wanted = max(wanted, X.size / max(_MOST_CONVERTED, result_size))
    count = 1 << max(0, int(min(wanted, n_rows)).bit_length() - 1)
    return list(itertools.pairwise(n_rows * k // count for k in range(count + 1)))


class ArrayRows:
    """Rows of a dense or sparse matrix in memory, which is never copied whole."""

    def __init__(self, whole: Block) -> None:
        self._whole = whole

    @property
    def shape(self) -> tuple[int, int]:
        return self._whole.X.shape

    def sum(self, visit: Callable[[Block], T], result_size: int = 0, effort: float = 1) -> T:
        ranges = block_ranges(self._whole.X, result_size, effort)
        if len(ranges) == 1:
            return visit(self._whole.part(*ranges[0]))
        results: Any = ordered_map(lambda span: visit(self._whole.part(*span)), ranges)
        return functools.reduce(operator.add, tracked(results, "Reading rows", len(ranges)))

    def blocks(self) -> Iterator[Block]:
        return (self._whole.part(*span) for span in block_ranges(self._whole.X))

    def collect(self) -> Block:
        return self._whole
