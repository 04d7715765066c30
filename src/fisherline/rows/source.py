"""`Rows`, the one thing that a fit reads, and its form for data in memory."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import numpy as np

from fisherline.arrays import Array, Matrix, as_floats, is_readable, row_range, stacked, take_rows
from fisherline.errors import InputError
from fisherline.rows.progress import tracked
from fisherline.rows.threads import in_background, ordered_map, single_blas, thread_count

T = TypeVar("T")

NOTHING = np.empty(0)
# The effort of a pass that reads the targets but not X.
LIGHT = 0.02

_LEAST_WORK = 2**16
_FEW_BLOCKS = 8
_MOST_BLOCKS = 64
_MOST_COLLECTED = 2**25
_MOST_CONVERTED = 2**18


@dataclass(slots=True)
class Block:
    """Consecutive rows. `y` holds class codes (int32) or values; the other vectors may be empty.

    With `trials`, y is a share of them, and they are already multiplied into the weights.
    """

    X: Matrix
    y: Array
    weights: Array
    offset: Array
    trials: Array = field(default_factory=lambda: NOTHING)
    start: int = 0

    def __len__(self) -> int:
        return len(self.y)

    def vectors(self) -> tuple[Array, Array, Array, Array]:
        return self.y, self.weights, self.offset, self.trials

    def part(self, start: int, stop: int) -> "Block":
        rows, X = slice(start, stop), as_floats(row_range(self.X, start, stop))
        return Block(X, self.y[rows], self.weights[rows], self.offset[rows], self.trials[rows], self.start + start)

    def take(self, index: Array) -> "Block":
        y, weights, offset, trials = (vector[index] if len(vector) else vector for vector in self.vectors())
        return Block(take_rows(self.X, index), y, weights, offset, trials)

    def row_weights(self) -> Array:
        return self.weights if len(self.weights) else np.ones(len(self))

    def copies(self) -> Array:
        """How many rows each one stands for."""
        return self.row_weights() / self.trials if len(self.trials) else self.row_weights()


def joined(blocks: Sequence[Block]) -> Block:
    """Blocks one under another."""
    if len(blocks) == 1:
        return blocks[0]
    y, weights, offset, trials = map(np.concatenate, zip(*(block.vectors() for block in blocks), strict=True))
    return Block(stacked([block.X for block in blocks]), y, weights, offset, trials)


def row_draws(block: Block) -> Array:
    """A uniform number for each row that depends only on its position, so that every pass draws alike."""
    mixed = np.arange(block.start + 1, block.start + len(block) + 1, dtype=np.uint32) * np.uint32(0x9E3779B1)
    mixed ^= mixed >> 15
    mixed *= np.uint32(0x85EBCA6B)
    mixed ^= mixed >> 13
    mixed *= np.uint32(0xC2B2AE35)
    return (mixed + 0.5) / 2**32


class Rows(Protocol):
    """A source of blocks that can be read again and again."""

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def entries(self) -> int | None:
        """How many values are stored, if the rows are sparse."""
        ...

    def sum(self, visit: Callable[[Block], T], result_size: int = 0, effort: float = 1) -> T:
        """Add up `visit` over the blocks with `+`, in an order that the data's shape alone decides.

        `result_size` (numbers in one result) and `effort` (work per entry, where a plain read is 1)
        keep blocks large enough that adding results costs little.
        """
        ...

    def thinned(self, choose: Callable[[Block], Block]) -> "Rows":
        """The few rows that `choose` takes from each block, kept where they are quickest to read again."""
        ...

    def blocks(self) -> Iterator[Block]:
        """The blocks in turn."""
        ...

    def mixed_blocks(self, random: np.random.Generator | None) -> Iterator[Block]:
        """Blocks as large as memory allows, each drawn from all over the rows; in order if `random` is None."""
        ...

    def collect(self) -> Block:
        """All rows as one block."""
        ...


def in_memory(rows: Rows) -> bool:
    return in_memory(rows._rows) if isinstance(rows, MappedRows) else isinstance(rows, ArrayRows)


def check_collectable(rows: Rows) -> None:
    if (rows.entries or rows.shape[0] * rows.shape[1]) > _MOST_COLLECTED:
        raise InputError("With these settings the model needs all rows in memory at once, and they are too many.")


def block_ranges(X: Matrix, result_size: int = 0, effort: float = 1) -> list[tuple[int, int]]:
    """Equal ranges of rows. Their number is a power of two, which divides evenly among threads.

    Each costs some time in Python, which threads cannot share, so their number grows more slowly than the work.
    """
    n_rows = X.shape[0]
    work = (X.size + 4 * n_rows) * effort
    wanted = min(math.sqrt(work / _LEAST_WORK), work / (16 * result_size + 1), _MOST_BLOCKS)
    if not is_readable(X):
        wanted = max(wanted, X.size / max(_MOST_CONVERTED, result_size))
    count = 1 << max(0, int(min(wanted, n_rows)).bit_length() - 1)
    return list(itertools.pairwise(n_rows * k // count for k in range(count + 1)))


def over_ranges(function: Callable[[tuple[int, int]], T], ranges: list[tuple[int, int]], label: str) -> Iterable[T]:
    """`map` in threads. With few ranges, the caller takes a share, since waking a thread for each would cost more."""
    if len(ranges) == 1:
        return [function(ranges[0])]
    if len(ranges) > _FEW_BLOCKS:
        return tracked(ordered_map(function, ranges), label, len(ranges))
    share = -(-len(ranges) // thread_count())
    own, *others = (map(function, ranges[first : first + share]) for first in range(0, len(ranges), share))
    with single_blas():
        waits: list[Callable[[], list[T]]] = [in_background(functools.partial(list, each)) for each in others]
        return [*own, *itertools.chain.from_iterable(wait() for wait in waits)]


class ArrayRows:
    """Rows of a dense or sparse matrix in memory, which is never copied whole."""

    def __init__(self, whole: Block) -> None:
        self._whole = whole

    @property
    def shape(self) -> tuple[int, int]:
        return self._whole.X.shape

    @property
    def entries(self) -> int | None:
        return None if isinstance(self._whole.X, np.ndarray) else self._whole.X.size

    def sum(self, visit: Callable[[Block], T], result_size: int = 0, effort: float = 1) -> T:
        ranges = block_ranges(self._whole.X, result_size, effort)
        results: Any = over_ranges(lambda span: visit(self._whole.part(*span)), ranges, "Reading rows")
        return functools.reduce(operator.add, results)

    def thinned(self, choose: Callable[[Block], Block]) -> Rows:
        return ArrayRows(joined(self.sum(lambda block: [choose(block)], effort=0.1)))

    def blocks(self) -> Iterator[Block]:
        return (self._whole.part(*span) for span in block_ranges(self._whole.X))

    def mixed_blocks(self, random: np.random.Generator | None) -> Iterator[Block]:
        yield self._whole

    def collect(self) -> Block:
        return self._whole


class MappedRows:
    """Another source's blocks, each changed by a function that keeps its rows and columns."""

    def __init__(self, rows: Rows, change: Callable[[Block], Block]) -> None:
        self._rows, self._change = rows, change
        self.shape, self.entries = rows.shape, rows.entries

    def sum(self, visit: Callable[[Block], T], result_size: int = 0, effort: float = 1) -> T:
        change = self._change
        return self._rows.sum(lambda block: visit(change(block)), result_size, effort)

    def thinned(self, choose: Callable[[Block], Block]) -> Rows:
        change = self._change
        return self._rows.thinned(lambda block: choose(change(block)))

    def blocks(self) -> Iterator[Block]:
        return map(self._change, self._rows.blocks())

    def mixed_blocks(self, random: np.random.Generator | None) -> Iterator[Block]:
        return map(self._change, self._rows.mixed_blocks(random))

    def collect(self) -> Block:
        return self._change(self._rows.collect())
