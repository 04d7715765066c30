"""A hash table from nonzero 64-bit keys to 64-bit values, as one array of (key, value) rows that kernels probe."""

# In kernels, NumPy's integer types are casts, which mypy takes for other types than int.
# mypy: disable-error-code="arg-type, assignment, return-value"

from typing import Annotated, TypeAlias

import numpy as np
from numba import types

from fisherline.arrays import Array
from fisherline.compiled.jit import Positions, inline, kernel
from fisherline.compiled.simd import address_of, prefetch

Table: TypeAlias = Annotated[Array, types.Array(types.int64, 2, "C", readonly=True)]
OutTable: TypeAlias = Annotated[Array, types.int64[:, ::1]]


def key_table(keys: Array, room: int = 0) -> Array:
    """Maps keys[i] to i + 1, so that an absent key reads as 0. It is under half full with `room` keys in it."""
    table = empty_table(max(room, len(keys)))
    _fill(keys, table)
    return table


def empty_table(room: int) -> Array:
    return np.zeros((table_size(room), 2), np.int64)


def table_size(entries: int) -> int:
    """A power of two that leaves a hash table at most half full."""
    return 1 << (2 * entries + 1).bit_length()


@inline
def mixed(state: int, value: int) -> int:
    """A hash extended by one more number."""
    product = (np.uint64(state) ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64(product ^ (product >> np.uint64(32)))


@inline
def home_of(table: Array, key: int) -> int:
    return np.uint64(mixed(0, key) & (len(table) - 1))


@inline
def fetch_home(table: Array, key: int) -> None:
    """Start on the wait for memory that `slot_of` will have."""
    prefetch(address_of(table) + 16 * np.int64(home_of(table, key)))


@inline
def slot_of(table: Array, key: int) -> int:
    """The row that holds the key, or the empty one where it belongs."""
    slot = home_of(table, key)
    # One test for both ends of the search, since whether a key is present cannot be predicted.
    while min(np.uint64(table[slot, 0] ^ key), np.uint64(table[slot, 0])):
        slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
    return slot


@kernel
def _fill(keys: Positions, table: OutTable) -> None:
    for i in range(len(keys)):
        slot = slot_of(table, keys[i])
        table[slot, 0], table[slot, 1] = keys[i], i + 1
