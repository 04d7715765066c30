"""Where each feature occurs in a corpus: counted by text, or credited back to the tokens.

A feature is an n-gram of tokens, or a piece: an n-gram of the characters in one word.
"""

from typing import NamedTuple

import numpy as np

from fisherline.arrays import Array, Csr
from fisherline.compiled.jit import (
    Codes,
    Codes2,
    Data,
    Out,
    Out2,
    OutPositions,
    OutSingles,
    Positions,
    inline,
    kernel,
)
from fisherline.text.characters import MARK
from fisherline.text.corpus import Corpus, word_kinds
from fisherline.text.strings import OutChars, Strings, bounds_of

# Anything longer is encoded data or the like, whose pieces would be many and mean nothing.
LONGEST_SPELLED = 100


class Spellings(NamedTuple):
    """Word w is chars[bounds[w]:bounds[w + 1]], between two NULs. Symbols and Chinese characters are left empty."""

    chars: Array
    bounds: Array

    @classmethod
    def of(cls, words: Strings) -> "Spellings":
        spelled = (word_kinds(words) >= MARK) & (words.lengths <= LONGEST_SPELLED)
        packed = words.take(np.flatnonzero(spelled)).compact()
        padded = Strings(np.append(np.uint32(0), packed.chars), packed.starts, packed.stops + 1).compact()
        return cls(padded.chars.view(np.int32), bounds_of((words.lengths + 2) * spelled))


class Occurrences(NamedTuple):
    """grams[n, i] is the feature of n + 1 tokens that starts at token i, and word w has the features
    pieces[piece_bounds[w]:piece_bounds[w + 1]]. In `grams`, a negative number is no feature."""

    corpus: Corpus
    grams: Array
    pieces: Array
    piece_bounds: Array
    width: int

    @classmethod
    def of(cls, corpus: Corpus, grams: Array, pieces: Array, letter_bounds: Array, width: int) -> "Occurrences":
        """`pieces` is laid out as `grams` is, over the `Spellings` of the corpus's words."""
        present = pieces >= 0
        return cls(corpus, grams, pieces.T[present.T], bounds_of(present.sum(axis=0))[letter_bounds], width)

    def counts(self) -> Csr:
        """How often each text has each feature, in float32. A row's columns are distinct but not sorted."""
        corpus = self.corpus
        most = self.grams.size + int(np.diff(self.piece_bounds).take(corpus.ids).sum()) + 1
        most = min(most, len(corpus) * self.width + 1)
        counts, columns = np.empty(most, np.float32), np.empty(most, np.uint32)
        starts, latest = np.zeros(len(corpus) + 1, np.int64), np.zeros(self.width, np.int64)
        _count(corpus.ids, corpus.bounds, self.grams, self.pieces, self.piece_bounds, latest, counts, columns, starts)
        return Csr(counts[: starts[-1]], columns[: starts[-1]], starts.view(np.uint64), self.width)

    def credits(self, shares: Csr) -> Array:
        """What each of `grams` adds to its text's score; a word's pieces are added to its 1-gram.

        `shares` holds what each occurrence of a feature adds to a text's score.
        """
        credits, corpus = np.zeros(self.grams.shape), self.corpus
        found = self.grams, self.pieces, self.piece_bounds
        _credit(shares, corpus.ids, corpus.bounds, *found, np.zeros(self.width), credits)
        return credits


@inline
def _tally(feature: int, first: int, size: int, latest: Array, counts: Array, columns: Array) -> int:
    """`latest` holds one past each feature's last entry, which is in this text if it is past `first`."""
    # Whether a feature is new cannot be predicted, so both cases take the same steps.
    counts[np.uint64(size)], columns[np.uint64(size)] = 0, feature
    new = latest[np.uint64(feature)] <= first
    after = size + 1 if new else latest[np.uint64(feature)]
    latest[np.uint64(feature)] = after
    counts[np.uint64(after - 1)] += np.float32(1)
    return size + new


@kernel
def _count(
    ids: Codes,
    bounds: Positions,
    grams: Codes2,
    pieces: Codes,
    piece_bounds: Positions,
    latest: OutPositions,
    counts: OutSingles,
    columns: OutChars,
    starts: OutPositions,
) -> None:
    size = 0
    for text in range(len(bounds) - 1):
        first, start, stop = size, np.uint64(bounds[text]), np.uint64(bounds[text + 1])
        for n in range(len(grams)):
            for at in range(start, stop):
                if grams[n, at] >= 0:
                    size = _tally(grams[n, at], first, size, latest, counts, columns)
        for at in range(start, stop):
            word = np.int64(np.uint32(ids[at]))
            for piece in range(np.uint64(piece_bounds[word]), np.uint64(piece_bounds[word + 1])):
                size = _tally(pieces[piece], first, size, latest, counts, columns)
        starts[text + 1] = size


@kernel
def _credit(
    shares: Data,
    ids: Codes,
    bounds: Positions,
    grams: Codes2,
    pieces: Codes,
    piece_bounds: Positions,
    each: Out,
    credits: Out2,
) -> None:
    values, columns, starts, _ = shares
    for text in range(len(bounds) - 1):
        for entry in range(starts[text], starts[text + 1]):
            each[columns[entry]] = values[entry]
        for at in range(bounds[text], bounds[text + 1]):
            for n in range(len(grams)):
                if grams[n, at] >= 0:
                    credits[n, at] = each[grams[n, at]]
            for piece in range(piece_bounds[ids[at]], piece_bounds[ids[at] + 1]):
                credits[0, at] += each[pieces[piece]]
