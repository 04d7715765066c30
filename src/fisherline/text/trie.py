"""A trie of words, and the lattice of every place where one of them occurs in a text.

A first character's node is its code point, and indexes `roots`. A deeper node is a slot of a hash table, whose key
is its parent and its character. A node's value is its word's number plus 1, under 31 bits that say which characters
may follow, so that most walks end without a probe that fails.
"""

# In kernels, NumPy's integer types are casts, which mypy takes for other types than int.
# mypy: disable-error-code="arg-type, assignment, return-value"

from typing import NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Bytes, Codes, OutCodes, OutPositions, Positions, inline, kernel, nestable
from fisherline.compiled.key_table import OutTable, Table, empty_table, fetch_home, slot_of
from fisherline.text.characters import DIGIT, kinds_for
from fisherline.text.joints import CUT, GLUED
from fisherline.text.strings import Chars, Strings

# A code point that Unicode keeps for programs' own use. In a word it matches any digit.
ANY_DIGIT = 0xFDD0

_CHAR_BITS = 21
_FIRST_SLOT = 1 << _CHAR_BITS
_WORD_BITS = 0xFFFFFFFF
AHEAD = 12


class Lattice(NamedTuple):
    """Edge i is word words[i] at starts[i] : stops[i], in order of start.

    Wherever a word may start, one edge covers the shortest piece that may be cut off. If that is no word,
    its number is one past the last word's.
    """

    starts: Array
    stops: Array
    words: Array


def with_any_digit(chars: Array) -> Array:
    return np.where(kinds_for(chars).take(chars) == DIGIT, np.uint32(ANY_DIGIT), chars)


class Trie:
    def __init__(self, words: Strings) -> None:
        self.n_words, self.has_patterns = len(words), bool((words.chars == ANY_DIGIT).any())
        self.roots = np.zeros(int(words.chars.max(initial=0)) + 2, np.int64)
        self.table = empty_table(len(words) + 4)
        while not _insert(words.chars, words.starts, words.stops, self.roots, self.table):
            self.table = empty_table(len(self.table) // 2)

    def lattice(self, chars: Array, joints: Array) -> Lattice:
        """The words that start and stop where `joints` allows, and cross no cut. `joints` ends in a cut.

        A trie with any pattern in it has ANY_DIGIT for all its digits.
        """
        if self.has_patterns:
            chars = with_any_digit(chars)
        size = len(chars) + 1
        stops, words, walks = np.empty((3, size), np.int32)
        keys = np.zeros(size + AHEAD, np.int64)
        room, count = size, -1
        while count < 0:
            room *= 2
            longer, places = np.empty((3, room), np.int32), np.zeros(size, np.int32)
            found = stops, words, places, *longer
            count = walk_words(chars, joints, self.roots, self.table, self.n_words, walks, keys, *found)
        edges = np.empty((3, size + count), np.int32)
        count = merge_edges(joints, stops, words, places, *longer[:, :count], *edges)
        return Lattice(*edges[:, :count])


@inline
def _key(node: int, char: int) -> int:
    return (np.int64(node) + 1) << _CHAR_BITS | np.int64(char)


@inline
def _bit(char: int) -> int:
    return 32 + np.int64(np.uint32(char) % np.uint32(31))


@kernel
def _insert(chars: Chars, starts: Positions, stops: Positions, roots: OutPositions, table: OutTable) -> bool:
    """False if the table grew too full."""
    room = len(table) * 5 // 8
    for word in range(len(starts)):
        start, stop = starts[word], stops[word]
        node = np.int64(chars[start]) if start < stop else 0
        if stop - start == 1:
            roots[node] = roots[node] & ~_WORD_BITS | word + 1
        elif stop > start:
            roots[node] |= 1 << _bit(chars[start + 1])
        for at in range(start + 1, stop):
            key = _key(node, chars[at])
            slot = np.int64(slot_of(table, key))
            room -= table[slot, 0] == 0
            table[slot, 0], node = key, slot + _FIRST_SLOT
            value = table[slot, 1]
            table[slot, 1] = value | 1 << _bit(chars[at + 1]) if at + 1 < stop else value & ~_WORD_BITS | word + 1
            if room == 0:
                return False
    return True


@nestable
@kernel
def walk_words(
    chars: Chars,
    joints: Bytes,
    roots: Positions,
    table: Table,
    unknown: int,
    walks: OutCodes,
    keys: OutPositions,
    piece_stops: OutCodes,
    piece_words: OutCodes,
    per_start: OutCodes,
    starts: OutCodes,
    stops: OutCodes,
    words: OutCodes,
) -> int:
    """Find the shortest piece at each start, and the longer words. Returns their count, or -1 if they do not fit.

    All walks go one character deeper together, so that their waits for memory overlap. Each result is written
    always and kept sometimes, which is quicker than a branch that cannot be predicted.
    """
    last, stop = len(chars) - 1, len(chars)
    count = alive = 0
    for start in range(last, -1, -1):
        at, char, following = np.uint64(start), chars[np.uint64(start)], chars[np.uint64(min(start + 1, last))]
        value, may_start = roots[np.uint64(min(np.int64(char), len(roots) - 1))], joints[at] != GLUED
        word = (value & _WORD_BITS) - 1
        piece_stops[at], piece_words[at] = stop, word if (word >= 0) & (stop == start + 1) else unknown
        stop = start if may_start else stop
        walks[np.uint64(alive)], keys[np.uint64(alive)] = start, _key(char, following)
        alive += may_start & (joints[np.uint64(start + 1)] < CUT) & (value >> _bit(following))
    depth = 1
    while alive:
        if count + alive >= len(starts):
            return -1
        walking, alive, depth = alive, 0, depth + 1
        for walk in range(walking):
            fetch_home(table, keys[np.uint64(walk + AHEAD)])
            at, slot = np.uint64(walks[walk]), slot_of(table, keys[walk])
            value, stop = table[slot, 1], walks[walk] + depth
            word, joint, following = (
                (value & _WORD_BITS) - 1,
                joints[np.uint64(stop)],
                chars[np.uint64(min(stop, last))],
            )
            if stop == piece_stops[at] and word >= 0:
                piece_words[at] = word
            edge, found = np.uint64(count), (word >= 0) & (joint != GLUED) & (stop != piece_stops[at])
            starts[edge], stops[edge], words[edge] = at, stop, word
            count += found
            per_start[at] += found
            walks[np.uint64(alive)], keys[np.uint64(alive)] = at, _key(np.int64(slot) + _FIRST_SLOT, following)
            alive += (joint < CUT) & (value >> _bit(following))
    return count


@nestable
@kernel
def merge_edges(
    joints: Bytes,
    piece_stops: Codes,
    piece_words: Codes,
    places: OutCodes,
    longer_starts: Codes,
    longer_stops: Codes,
    longer_words: Codes,
    starts: OutCodes,
    stops: OutCodes,
    words: OutCodes,
) -> int:
    """Sort both kinds of edge by start. `places` comes as the number of longer words at each."""
    count = 0
    for start in range(len(joints) - 1):
        edge, longer = np.uint64(count), places[start]
        starts[edge], stops[edge], words[edge] = start, piece_stops[start], piece_words[start]
        places[start] = count + 1
        count += longer + (joints[start] != GLUED)
    for each in range(len(longer_starts)):
        at = np.uint32(longer_starts[each])
        place = np.uint32(places[at])
        starts[place], stops[place], words[place] = at, longer_stops[each], longer_words[each]
        places[at] += 1
    return count
