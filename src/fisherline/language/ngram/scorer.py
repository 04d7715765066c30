"""Scores from the trie at first, and from a hash table once enough text has gone by to pay for building one.

A step down the trie reads three or four cache lines, and a probe of the table one. Both give the same bits.
"""

# In kernels, NumPy's integer types are casts, which mypy takes for other types than int.
# mypy: disable-error-code="assignment, return-value"

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import from_dtype

from fisherline.arrays import Array
from fisherline.compiled.jit import (
    Bytes,
    Codes,
    Out2,
    OutCodes,
    OutSingles,
    Positions,
    Singles,
    inline,
    kernel,
    nestable,
)
from fisherline.compiled.key_table import Table
from fisherline.compiled.simd import address_of, prefetch
from fisherline.language.ngram.trie import Level, descend
from fisherline.language.sentence_model import START, UNKNOWN, add_up, frame_into
from fisherline.text.strings import Chars, Utf32, encoded
from fisherline.text.tokens import IS_SPACE, cut_at_spaces
from fisherline.text.vocabulary import Vocabulary, look_up

# A key is an n-gram's context and last word. A context is a word, or the number of words plus a row.
_ENTRY = np.dtype([("key", np.int64), ("score", np.float32), ("backoff", np.float32)])
Entries: TypeAlias = Annotated[Array, from_dtype(_ENTRY)[::1]]

_ROWS_PER_NGRAM = 2
# A table of 640 MB. Larger models stay with the trie.
_MOST_NGRAMS = 20_000_000
_BLOCK = 256
_LINES = 64
_AHEAD = 16
# What the table saves on a call, in words.
_CALL_WORDS = 1000


class Scorer:
    def __init__(self, levels: Sequence[Level]) -> None:
        self.levels = levels
        self.table: Array | None = None
        size = sum(len(level.words) for level in levels[1:])
        # Entering an n-gram takes about as long as the table saves on a word.
        self.words_to_go = size if 0 < size <= _MOST_NGRAMS else math.inf

    def __call__(self, ids: Array) -> Array:
        """Natural logarithms for framed sentences laid end to end, with 0 for <s>."""
        self.words_to_go -= len(ids) + _CALL_WORDS
        if self.words_to_go < 0 and self.table is None:
            # Other threads go on with the trie meanwhile.
            self.words_to_go = math.inf
            self.table = _table_of(self.levels)
        if self.table is None:
            *_, (_, scores) = descend(self.levels, ids)
        else:
            unigrams = self.levels[0]
            scores, scratch = unigrams.scores.take(ids), np.empty(3 * _BLOCK, np.int32)
            weights = np.empty(_BLOCK, np.float32)
            _score(self.table, unigrams.backoffs, len(self.levels), ids, scores, scratch, weights)
        scores *= np.float32(math.log(10))
        scores[ids == START] = 0
        return scores

    def totals(self, lines: Sequence[str], vocabulary: Vocabulary) -> Array | None:
        """`SentenceModel._totals` of words between spaces, in one kernel, once there is a table.

        None if a line holds a NUL, or an unknown word beyond ASCII, which may be known in another normal form.
        """
        totals, unigrams = np.empty((len(lines), 4)), self.levels[0]
        rest: Any = self.table, unigrams.scores, unigrams.backoffs, len(self.levels), totals
        return totals if _totals(encoded("\0".join(lines)), IS_SPACE, *vocabulary.arrays, *rest) else None


def _table_of(levels: Sequence[Level]) -> Array:
    table = np.zeros(_ROWS_PER_NGRAM * sum(len(level.words) for level in levels[1:]), _ENTRY)
    contexts = np.arange(len(levels[0].words), dtype=np.int32)
    for above, level in pairwise(levels):
        contexts = np.repeat(contexts, np.diff(above.children))
        _enter(level.words, level.scores, level.backoffs, len(levels[0].words), contexts, table)
    return table


@inline
def _key(context: int, word: int) -> int:
    """Never 0, which marks an empty row."""
    return (np.int64(context) + 1) << 32 | np.int64(word)


@inline
def _home(key: int, n_rows: int) -> int:
    high = np.uint64(32)
    return ((np.uint64(key) * np.uint64(0x9E3779B97F4A7C15)) >> high) * np.uint64(n_rows) >> high


@kernel
def _enter(words: Codes, scores: Singles, backoffs: Singles, n_words: int, contexts: OutCodes, table: Entries) -> None:
    """Each n-gram's context is replaced by the n-gram itself, for the next order."""
    address = address_of(table)
    for gram in range(len(words)):
        ahead = min(gram + _AHEAD, len(words) - 1)
        prefetch(address + 16 * np.int64(_home(_key(contexts[ahead], words[ahead]), len(table))))
        key = _key(contexts[gram], words[gram])
        row = np.int64(_home(key, len(table)))
        while table[row]["key"]:
            row = row + 1 if row + 1 < len(table) else 0
        entry = table[row]
        entry["key"], entry["score"], entry["backoff"] = key, scores[gram], backoffs[gram] if len(backoffs) else 0.0
        contexts[gram] = n_words + row


@nestable
@kernel
def _score(
    table: Entries,
    backoffs: Singles,
    order: int,
    ids: Codes,
    scores: OutSingles,
    scratch: OutCodes,
    weights: OutSingles,
) -> None:
    """`scores` come in as the unigrams'. Each n-gram that is found is then tried with one more word."""
    address, n_rows = address_of(table), len(table)
    places, contexts, homes = scratch[:_BLOCK], scratch[_BLOCK : 2 * _BLOCK], scratch[2 * _BLOCK :]
    # From the end backwards, so that a word meets its shorter contexts, which start later, before its longer ones.
    for stop in range(len(ids), 0, -_BLOCK):
        count = np.uint64(0)
        for start in range(np.uint64(max(stop - _BLOCK, 0)), np.uint64(stop)):
            places[count], contexts[count], weights[count] = start, ids[start], backoffs[np.uint64(ids[start])]
            count += np.uint64(1)
        for _ in range(order - 1):
            left = np.uint64(0)
            for k in range(count):
                place = places[k] + 1
                word = ids[np.uint64(min(place, len(ids) - 1))]
                places[left], contexts[left], weights[left] = place, contexts[k], weights[k]
                homes[left] = _home(_key(contexts[k], word), n_rows)
                prefetch(address + 16 * np.int64(homes[left]))
                left += np.uint64((place < len(ids)) & (word != START))
            count = np.uint64(0)
            for k in range(left):
                at, row = np.uint64(places[k]), np.int64(homes[k])
                key = _key(contexts[k], ids[at])
                found = table[np.uint64(row)]["key"]
                while (found != key) & (found != 0):
                    row = row + 1 if row + 1 < n_rows else 0
                    found = table[np.uint64(row)]["key"]
                entry = table[np.uint64(row)]
                scores[at] = entry["score"] if found else scores[at] + weights[k]
                places[count], contexts[count], weights[count] = at, len(backoffs) + row, entry["backoff"]
                count += np.uint64(found != 0)


@kernel
def _totals(
    joined: Utf32,
    is_space: Bytes,
    words: Chars,
    word_starts: Positions,
    word_stops: Positions,
    word_table: Table,
    table: Entries,
    unigrams: Singles,
    backoffs: Singles,
    order: int,
    totals: Out2,
) -> bool:
    """A few lines at a time, so that all scratch stays in cache."""
    chars, n_lines = np.frombuffer(joined, np.uint32), len(totals)
    line_starts, line_stops = np.empty(n_lines, np.int64), np.empty(n_lines, np.int64)
    line_starts[0], line_stops[-1], line = 0, len(chars), 0
    for at in range(len(chars)):
        if chars[at] == 0:
            if (line := line + 1) == n_lines:
                return False
            line_stops[line - 1], line_starts[line] = at, at + 1
    room = len(chars) // 2 + 3 * n_lines + 2
    starts, stops, bounds = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(2 * _LINES + 2, np.int64)
    ids, framed, scores = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room + _BLOCK, np.float32)
    scratch, ends = np.empty(3 * _BLOCK, np.int32), bounds[_LINES + 1 :]
    bounds[0] = ends[0] = 0
    for first in range(0, n_lines, _LINES):
        count = min(_LINES, n_lines - first)
        cut_at_spaces(chars, line_starts[first : first + count], line_stops[first:], is_space, starts, stops, bounds)
        look_up(chars, starts[: bounds[count]], stops, words, word_starts, word_stops, word_table, UNKNOWN, ids)
        for token in range(bounds[count]):
            for at in range(starts[token], stops[token] if ids[token] == UNKNOWN else 0):
                if chars[at] > 127:
                    return False
        frame_into(ids, bounds[: count + 1], True, framed, ends)
        for at in range(ends[count]):
            scores[at] = unigrams[np.uint32(framed[at])]
        _score(table, backoffs, order, framed[: ends[count]], scores, scratch, scores[room:])
        for at in range(ends[count]):
            scores[at] *= np.float32(math.log(10))
        add_up(framed, scores, ends[: count + 1], totals[first:])
    return True
