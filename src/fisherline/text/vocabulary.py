"""Distinct strings and their numbers, found for whole batches in compiled code.

    documents = Documents.of([["a", "cat"], ["a"]])      # or tokens.tokenize(texts), tokens.split(lines)
    vocabulary, ids = Vocabulary.fit(documents.tokens)   # ids: int32 [0, 1, 0]; documents.bounds: [0, 2, 3]
    vocabulary.lookup(Strings.of(["cat", "dog"]))        # [1, UNKNOWN]
    grouped(vocabulary.decode(ids), documents.bounds)    # the lists again
    Vocabulary.from_arrays(vocabulary.to_arrays())       # the model file's form

The words are in a key table. A short word's key spells it out, so one probe finds it. A long word's key is a negative
hash, and a match is confirmed character by character, so no two words collide.
"""

# In kernels, NumPy's integer types are casts, which mypy takes for other types than int.
# mypy: disable-error-code="arg-type, assignment, return-value, operator"

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import OutCodes, OutPositions, Positions, inline, kernel, nestable
from fisherline.compiled.key_table import OutTable, Table, empty_table, fetch_home, home_of, slot_of
from fisherline.compiled.simd import borrowed
from fisherline.text.strings import Chars, Strings, Utf32, bounds_of, code_points, encoded, not_a_string, text_of

UNKNOWN = -1

_FIRST_ROOM = 10_000
_MANY_WORDS = 50_000
_BLOCK = 32


class Vocabulary:
    """Word i is strings[i]. Immutable; the hash table and the Python strings are made on first use."""

    def __init__(self, strings: Strings) -> None:
        """`strings` must be distinct. `fit` and `of` see to that."""
        self.strings = strings

    @classmethod
    def fit(cls, tokens: Strings) -> tuple["Vocabulary", Array]:
        """The distinct tokens in order of first appearance, and each token's number (int32)."""
        ids, firsts = _number(tokens)
        return cls(tokens.take(firsts).compact()), ids

    @classmethod
    def of(cls, words: Sequence[str]) -> "Vocabulary":
        """These words in this order, without repeats."""
        return cls.fit(Strings.of(words))[0]

    def __len__(self) -> int:
        return len(self.strings)

    def __contains__(self, word: str) -> bool:
        return self.index(word) != UNKNOWN

    def lookup(self, tokens: Strings, unknown: int = UNKNOWN) -> Array:
        """Each token's number (int32), or `unknown`. Releases the GIL."""
        ids = np.empty(len(tokens), np.int32)
        look_up(tokens.chars, tokens.starts, tokens.stops, *self.arrays, unknown, ids)
        return ids

    def index(self, word: str) -> int:
        """One word's number, or UNKNOWN."""
        if not isinstance(word, str):
            raise not_a_string([word])
        return _index(encoded(word), *self.arrays)

    @cached_property
    def words(self) -> Array:
        """The words as an array of Python strings."""
        words = np.empty(len(self), object)
        words[:] = self.strings.tolist()
        return words

    def decode(self, ids: Array) -> list[str]:
        """A few words of a large vocabulary are not worth making a Python string of every one."""
        if "words" not in self.__dict__ and len(self) > _MANY_WORDS + 10 * len(ids):
            return self.strings.take(ids).tolist()
        return self.words[ids].tolist()

    def take(self, ids: Array) -> "Vocabulary":
        """The chosen words, renumbered in the order given: to prune, or to sort by frequency."""
        return Vocabulary(self.strings.take(ids).compact())

    def extended(self, tokens: Strings) -> tuple["Vocabulary", Array]:
        """This vocabulary with the new tokens added at its end, and each token's number: to count batch by batch."""
        ids = self.lookup(tokens)
        new = np.flatnonzero(ids == UNKNOWN)
        added, numbers = Vocabulary.fit(tokens.take(new))
        ids[new] = numbers + len(self)
        return Vocabulary(Strings.concatenated([self.strings, added.strings])), ids

    def to_arrays(self) -> tuple[Array, Array]:
        """The UTF-8 bytes of the words, each followed by a NUL, and their lengths in characters."""
        data = text_of(self.strings.compact().chars).encode("utf-8", "surrogatepass")
        return np.frombuffer(data, np.uint8), self.strings.lengths.astype(np.int32)

    @classmethod
    def from_arrays(cls, arrays: Sequence[Array]) -> "Vocabulary":
        """The inverse of `to_arrays`. Raises ValueError if the two do not fit together."""
        data, lengths = arrays
        chars = code_points(data.tobytes().decode("utf-8", "surrogatepass"))
        if lengths.dtype != np.int32 or lengths.ndim != 1 or (lengths < 0).any():
            raise ValueError("the vocabulary's lengths are not counts")
        bounds = bounds_of(lengths.astype(np.int64) + 1)
        if bounds[-1] != len(chars):
            raise ValueError("the vocabulary's lengths do not add up to its text")
        return cls(Strings(chars, bounds[:-1], bounds[1:] - 1))

    @cached_property
    def arrays(self) -> tuple[Array, Array, Array, Array]:
        """The spans and the hash table, as `look_up` takes them."""
        own = self.strings
        return own.chars, own.starts, own.stops, _table_of(own, np.arange(len(self)), len(self))


def _table_of(strings: Strings, members: Array, room: int) -> Array:
    """A value is a word's number plus 1."""
    table = empty_table(room)
    _place(strings.chars, strings.starts[members], strings.stops[members], table)
    return table


def _number(tokens: Strings) -> tuple[Array, Array]:
    """Each token's number, and the position of each number's first token."""
    ids = np.empty(len(tokens), np.int32)
    firsts = np.empty(len(tokens), np.int64)
    done = count = 0
    room = min(_FIRST_ROOM, len(tokens))
    while done < len(tokens):
        table = _table_of(tokens, firsts[:count], room)
        done, count = _add(tokens.chars, tokens.starts, tokens.stops, done, count, table, firsts, ids)
        room *= 4
    return ids, firsts[:count]


@inline
def _key(chars: Array, start: int, stop: int) -> int:
    """Up to seven characters of one byte, or three of 18 bits, under a byte for the length; or else a hash.

    The last character repeats to fill the key, since a loop of a word's own length would be mispredicted.
    """
    length, last = stop - start, stop - 1
    if 0 < length <= 7:
        key, every = length, 0
        for k in range(7):
            char = np.int64(chars[np.uint64(min(start + k, last))])
            key, every = key << 8 | char, every | char
        if every < 1 << 8:
            return key
        if every < 1 << 18 and length <= 3:
            ends = np.int64(chars[np.uint64(start)]) << 36 | np.int64(chars[np.uint64(last)])
            return (length + 8) << 56 | np.int64(chars[np.uint64(min(start + 1, last))]) << 18 | ends
    state = np.uint64(0x243F6A8885A308D3)
    for at in range(start, stop):
        state = (state ^ np.uint64(chars[np.uint64(at)])) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64(state | np.uint64(1 << 63))


@inline
def _same(chars: Array, start: int, stop: int, other: Array, other_start: int, other_stop: int) -> bool:
    if stop - start != other_stop - other_start:
        return False
    k = 0
    while start + k < stop and chars[np.uint64(start + k)] == other[np.uint64(other_start + k)]:
        k += 1
    return start + k == stop


@inline
def _after(slot: int, table: Array) -> int:
    return (slot + np.uint64(1)) & np.uint64(len(table) - 1)


@inline
def _find(
    key: int, chars: Array, start: int, stop: int, words: Array, starts: Array, stops: Array, table: Array
) -> int:
    slot = slot_of(table, key)
    while key < 0 and table[slot, 0]:
        word = np.uint64(table[slot, 1] - 1)
        if table[slot, 0] == key and _same(chars, start, stop, words, starts[word], stops[word]):
            break
        slot = _after(slot, table)
    return table[slot, 1] - 1


@kernel
def _place(chars: Chars, starts: Positions, stops: Positions, table: OutTable) -> None:
    for word in range(len(starts)):
        key = _key(chars, starts[word], stops[word])
        slot = home_of(table, key)
        while table[slot, 0]:
            slot = _after(slot, table)
        table[slot, 0], table[slot, 1] = key, word + 1


@kernel
def _add(
    chars: Chars,
    starts: Positions,
    stops: Positions,
    done: int,
    count: int,
    table: OutTable,
    firsts: OutPositions,
    ids: OutCodes,
) -> tuple[int, int]:
    """Number the tokens from `done` on, until the table is half full. Returns the new `done` and `count`."""
    chars, table = borrowed((chars, table))
    while done < len(starts) and 2 * count < len(table):
        start, stop = starts[np.uint64(done)], stops[np.uint64(done)]
        key = _key(chars, start, stop)
        slot = slot_of(table, key)
        while key < 0 and table[slot, 0]:
            first = np.uint64(firsts[np.uint64(table[slot, 1] - 1)])
            if table[slot, 0] == key and _same(chars, start, stop, chars, starts[first], stops[first]):
                break
            slot = _after(slot, table)
        if table[slot, 0] == 0:
            firsts[count] = done
            count += 1
            table[slot, 0], table[slot, 1] = key, count
        ids[np.uint64(done)] = table[slot, 1] - 1
        done += 1
    return done, count


@nestable
@kernel
def look_up(
    chars: Chars,
    starts: Positions,
    stops: Positions,
    words: Chars,
    word_starts: Positions,
    word_stops: Positions,
    table: Table,
    unknown: int,
    ids: OutCodes,
) -> None:
    """A block's slots are on their way from memory while its other keys are worked out."""
    chars, words, word_starts, word_stops, table = borrowed((chars, words, word_starts, word_stops, table))
    keys = np.empty(_BLOCK, np.int64)
    for first in range(0, len(starts), _BLOCK):
        size = min(_BLOCK, len(starts) - first)
        for k in range(size):
            keys[k] = _key(chars, starts[np.uint64(first + k)], stops[np.uint64(first + k)])
            fetch_home(table, keys[k])
        for k in range(size):
            at = np.uint64(first + k)
            word = _find(keys[k], chars, starts[at], stops[at], words, word_starts, word_stops, table)
            ids[at] = unknown if word == UNKNOWN else word


@kernel
def _index(word: Utf32, words: Chars, starts: Positions, stops: Positions, table: Table) -> int:
    chars = np.frombuffer(word, np.uint32)
    return _find(_key(chars, 0, len(chars)), chars, 0, len(chars), words, starts, stops, table)
