"""Distinct strings and their numbers, found for whole batches in compiled code.

    documents = Documents.of([["a", "cat"], ["a"]])      # or tokens.tokenize(texts), tokens.split_lines(text)
    vocabulary, ids = Vocabulary.fit(documents.tokens)   # ids: int32 [0, 1, 0]; documents.bounds: [0, 2, 3]
    vocabulary.lookup(Strings.of(["cat", "dog"]))        # [1, UNKNOWN]
    grouped(vocabulary.decode(ids), documents.bounds)    # the lists again
    Vocabulary.from_arrays(vocabulary.to_arrays())       # the model file's form

Hashes only place a string in the table. Matches are confirmed character by character, so no two words collide.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import OutCodes, OutPositions, Positions, inline, kernel
from fisherline.text.strings import Chars, Strings, bounds_of, code_points, text_of

UNKNOWN = -1

_FIRST_SLOTS = 1 << 16
_EMPTY = -1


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
        own = self.strings
        _look_up(tokens.chars, tokens.starts, tokens.stops, own.chars, own.starts, own.stops, self.table, unknown, ids)
        return ids

    def index(self, word: str) -> int:
        """One word's number, or UNKNOWN."""
        return int(self.lookup(Strings.of([word]))[0])

    @cached_property
    def words(self) -> Array:
        """The words as an array of Python strings."""
        words = np.empty(len(self), object)
        words[:] = self.strings.tolist()
        return words

    def decode(self, ids: Array) -> list[str]:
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
        old, more, shift = self.strings, added.strings, len(self.strings.chars)
        both = Strings(
            np.concatenate([old.chars, more.chars]),
            np.concatenate([old.starts, more.starts + shift]),
            np.concatenate([old.stops, more.stops + shift]),
        )
        return Vocabulary(both), ids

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
    def table(self) -> Array:
        """The hash table, for a kernel of your own to pass to `find`."""
        return _table_of(self.strings, np.arange(len(self)), table_size(2 * len(self)))


def table_size(entries: int) -> int:
    """A power of two that leaves a hash table at most half full."""
    return 1 << (2 * entries + 1).bit_length()


def _table_of(strings: Strings, members: Array, slots: int) -> Array:
    table = np.full(slots, _EMPTY, np.int64)
    _place(strings.chars, strings.starts[members], strings.stops[members], table)
    return table


def _number(tokens: Strings) -> tuple[Array, Array]:
    """Each token's number, and the position of each number's first token."""
    ids = np.empty(len(tokens), np.int32)
    firsts = np.empty(len(tokens), np.int64)
    done = count = 0
    slots = min(_FIRST_SLOTS, table_size(len(tokens)))
    while done < len(tokens):
        table = _table_of(tokens, firsts[:count], slots)
        done, count = _add(tokens.chars, tokens.starts, tokens.stops, done, count, table, firsts, ids)
        slots *= 4
    return ids, firsts[:count]


@inline
def _hash(chars: Array, start: int, stop: int) -> int:
    """31 bits. A slot holds them above the word's number, so most mismatches cost no look at the word."""
    state = np.uint64(0x243F6A8885A308D3)
    for k in range(start, stop):
        state = (state ^ np.uint64(chars[np.uint64(k)])) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return np.int64(state >> np.uint64(33))  # type: ignore[return-value]


@inline
def _same(chars: Array, start: int, stop: int, other: Array, other_start: int, other_stop: int) -> bool:
    if stop - start != other_stop - other_start:
        return False
    k = 0
    while start + k < stop and chars[np.uint64(start + k)] == other[np.uint64(other_start + k)]:
        k += 1
    return start + k == stop


@inline
def find(chars: Array, start: int, stop: int, words: Array, starts: Array, stops: Array, table: Array) -> int:
    """Inside a kernel: the number of chars[start:stop], or UNKNOWN.

    The last four arguments are a vocabulary's `strings.chars`, `strings.starts`, `strings.stops` and `table`.
    """
    code = _hash(chars, start, stop)
    mask = len(table) - 1
    slot = code & mask
    while table[slot] != _EMPTY:
        word = table[slot] & 0xFFFFFFFF
        if table[slot] >> 32 == code and _same(chars, start, stop, words, starts[word], stops[word]):
            return word
        slot = (slot + 1) & mask
    return UNKNOWN


@kernel
def _place(chars: Chars, starts: Positions, stops: Positions, table: OutPositions) -> None:
    mask = len(table) - 1
    for word in range(len(starts)):
        code = _hash(chars, starts[word], stops[word])
        slot = code & mask
        while table[slot] != _EMPTY:
            slot = (slot + 1) & mask
        table[slot] = code << 32 | word


@kernel
def _add(
    chars: Chars,
    starts: Positions,
    stops: Positions,
    done: int,
    count: int,
    table: OutPositions,
    firsts: OutPositions,
    ids: OutCodes,
) -> tuple[int, int]:
    """Number the tokens from `done` on, until the table is half full. Returns the new `done` and `count`."""
    mask = len(table) - 1
    while done < len(starts) and 2 * count < mask:
        start, stop = starts[done], stops[done]
        code = _hash(chars, start, stop)
        slot = code & mask
        while table[slot] != _EMPTY:
            if table[slot] >> 32 == code:
                first = firsts[table[slot] & 0xFFFFFFFF]
                if _same(chars, start, stop, chars, starts[first], stops[first]):
                    break
            slot = (slot + 1) & mask
        if table[slot] == _EMPTY:
            table[slot] = code << 32 | count
            firsts[count] = done
            count += 1
        ids[done] = table[slot] & 0xFFFFFFFF
        done += 1
    return done, count


@kernel
def _look_up(
    chars: Chars,
    starts: Positions,
    stops: Positions,
    words: Chars,
    word_starts: Positions,
    word_stops: Positions,
    table: Positions,
    unknown: int,
    ids: OutCodes,
) -> None:
    for i in range(len(starts)):
        word = find(chars, starts[i], stops[i], words, word_starts, word_stops, table)
        ids[i] = unknown if word == UNKNOWN else word
