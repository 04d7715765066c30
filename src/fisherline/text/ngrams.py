"""The distinct n-grams of integer sequences, as a trie in one flat array.

Node i is the n-gram made of node prefixes[i] (ROOT for a single symbol) and then symbols[i]. Shorter n-grams come
first. `nodes`, of shape (longest, positions), holds the node of each length that starts at each position, or ABSENT.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Codes, OutCodes, OutPositions, Positions, inline, kernel
from fisherline.compiled.key_table import table_size
from fisherline.errors import InputError

ABSENT = ROOT = -1
_MOST_NODES = 1_000_000_000


@dataclass(frozen=True)
class Ngrams:
    """keys[i] is (prefix + 1) * 2^32 + symbol. The nodes of length n are levels[n - 1]:levels[n]."""

    keys: Array
    levels: Array

    @classmethod
    def fit(cls, symbols: Array, bounds: Array, longest: int) -> tuple["Ngrams", Array]:
        """The n-grams within the sequences symbols[bounds[d]:bounds[d + 1]], and `nodes`. Symbols are int32 from 0."""
        nodes = np.empty((longest, len(symbols)), np.int32)
        alphabet = int(symbols.max(initial=0)) + 1
        keys: list[Array] = []
        levels = [0]
        for n in range(longest):
            most = min(len(symbols), alphabet * (len(keys[-1]) if n else 1))
            if levels[-1] + most > _MOST_NODES:
                raise InputError(f"The texts hold too many n-grams: the limit is {_MOST_NODES:,}. Train on a sample.")
            table, found = np.full(table_size(most) if n else alphabet, ABSENT, np.int32), np.empty(most, np.int64)
            count = _add_level(symbols, bounds, n, nodes[max(n - 1, 0)], levels[-1], table, found, nodes[n])
            keys.append(found[:count])
            levels.append(levels[-1] + count)
        return cls(np.concatenate(keys), np.array(levels)), nodes

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def longest(self) -> int:
        return len(self.levels) - 1

    @property
    def prefixes(self) -> Array:
        return (self.keys >> 32) - 1

    @property
    def symbols(self) -> Array:
        return self.keys & 0xFFFFFFFF

    @property
    def lengths(self) -> Array:
        return np.repeat(np.arange(1, len(self.levels)), np.diff(self.levels))

    def find(self, symbols: Array, bounds: Array) -> Array:
        """`nodes` for new sequences, in which a negative symbol is an unknown one."""
        nodes = np.empty((self.longest, len(symbols)), np.int32)
        for n in range(self.longest):
            _find_level(symbols, bounds, n, nodes[max(n - 1, 0)], self._table, self.keys, nodes[n])
        return nodes

    def pruned(self, chosen: Array, new_symbols: Array | None = None) -> tuple["Ngrams", Array]:
        """The nodes in a mask and their prefixes, sorted, and each old node's new number or ABSENT.

        Sorting hides the order in which training met them, from which its texts could be pieced together.
        """
        needed, kept = chosen.copy(), []
        for start, stop in reversed(list(pairwise(self.levels))):
            kept.append(start + np.flatnonzero(needed[start:stop]))
            if start:
                needed[(self.keys[kept[-1]] >> 32) - 1] = True
        after = np.zeros(len(self) + 1, np.int64)
        keys, levels = [], [0]
        for nodes in reversed(kept):
            old = self.keys[nodes]
            symbols = old & 0xFFFFFFFF
            new = after[old >> 32] << 32 | (symbols if new_symbols is None else new_symbols[symbols])
            order = np.argsort(new)
            after[nodes[order] + 1] = levels[-1] + 1 + np.arange(len(nodes))
            keys.append(new[order])
            levels.append(levels[-1] + len(nodes))
        return Ngrams(np.concatenate(keys), np.array(levels)), (after[1:] - 1).astype(np.int32)

    def spelled(self, nodes: Array) -> tuple[Array, Array]:
        """The symbols of these nodes, one after another, and their bounds."""
        bounds = np.append(0, np.cumsum(np.searchsorted(self.levels, nodes, "right")))
        symbols, places = np.empty(bounds[-1], np.int64), bounds[1:] - 1
        while len(nodes):
            symbols[places] = self.keys[nodes] & 0xFFFFFFFF
            nodes = (self.keys[nodes] >> 32) - 1
            nodes, places = nodes[nodes != ROOT], places[nodes != ROOT] - 1
        return symbols, bounds

    def check(self, alphabet: int) -> None:
        """Raise ValueError unless arrays from a file are a trie over that many symbols."""
        keys, levels = self.keys, self.levels
        if not (keys.dtype == levels.dtype == np.int64 and keys.ndim == levels.ndim == 1 and len(levels) > 1):
            raise ValueError("the n-grams are not lists of integers")
        if levels[0] != 0 or levels[-1] != len(keys) or (np.diff(levels) < 0).any():
            raise ValueError("the n-grams' lengths do not add up")
        depths = np.searchsorted(levels, self.prefixes, "right")
        if (keys < 0).any() or (depths != self.lengths - 1).any() or (self.symbols >= alphabet).any():
            raise ValueError("the n-grams are not a trie")

    @cached_property
    def _table(self) -> Array:
        table = np.full(table_size(len(self)), ABSENT, np.int32)
        _place(self.keys, table)
        return table


@inline
def _slot_for(key: int, table: Array, keys: Array) -> int:
    """Where the key is, or else the empty slot for it."""
    mask = np.uint64(len(table) - 1)
    mixed = np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)
    slot = ((mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)) & mask
    while table[slot] != ABSENT and keys[np.uint64(table[slot])] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot  # type: ignore[return-value]


@kernel
def _place(keys: Positions, table: OutCodes) -> None:
    for node in range(len(keys)):
        table[_slot_for(keys[node], table, keys)] = node


@kernel
def _add_level(
    symbols: Codes,
    bounds: Positions,
    n: int,
    shorter: Codes,
    first: int,
    table: OutCodes,
    keys: OutPositions,
    nodes: OutCodes,
) -> int:
    """Number the n-grams of length n + 1 from `first` on, and return how many there are."""
    count = 0
    for sequence in range(len(bounds) - 1):
        start, stop = bounds[sequence], bounds[sequence + 1]
        for at in range(start, stop - n):
            key = (shorter[at] + 1 if n else 0) << 32 | symbols[at + n]
            slot = _slot_for(key, table, keys) if n else np.uint64(key)
            if table[slot] == ABSENT:
                table[slot], keys[count] = count, key
                count += 1
            nodes[at] = first + table[slot]
        for at in range(max(start, stop - n), stop):
            nodes[at] = ABSENT
    return count


@kernel
def _find_level(
    symbols: Codes, bounds: Positions, n: int, shorter: Codes, table: Codes, keys: Positions, nodes: OutCodes
) -> None:
    for sequence in range(len(bounds) - 1):
        stop = bounds[sequence + 1]
        for at in range(bounds[sequence], stop):
            if at + n >= stop or symbols[at + n] < 0 or (n and shorter[at] == ABSENT):
                nodes[at] = ABSENT
            else:
                nodes[at] = table[_slot_for((shorter[at] + 1 if n else 0) << 32 | symbols[at + n], table, keys)]
