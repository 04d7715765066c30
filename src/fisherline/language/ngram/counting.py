"""The n-grams of a text, sorted and counted in one pass for each order, without comparisons.

Take the places where k-grams start, in the order of those k-grams. Step each back by one word and deal it to that
word's bucket: the (k+1)-grams are now in order too, and each knows the k-gram that it ends with.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Codes, OutCodes, OutPositions, Positions, kernel
from fisherline.errors import InputError
from fisherline.language.ngram.trie import MOST_ENTRIES
from fisherline.language.sentence_model import END, MARKERS, START, UNKNOWN, Sentence, chunks_of, framed, tokens_of
from fisherline.text.strings import bounds_of
from fisherline.text.vocabulary import Vocabulary


class Counts(NamedTuple):
    """The sorted n-grams of one order. All arrays are int32, and the caller's to overwrite."""

    words: Array
    counts: Array
    # The n-gram without its first word, as a position among the order below.
    suffixes: Array
    # Where each n-gram's continuations start in the next order. Empty for the last.
    children: Array
    # How many different words come before each n-gram. Empty for the last order.
    predecessors: Array
    # So many n-grams open with <s>, and they come first.
    openings: int


def numbered(sentences: Iterable[Sentence], unit: str, min_count: int) -> tuple[Vocabulary, Array]:
    """The vocabulary, and the sentences framed and laid end to end. Rarer words than `min_count` become <unk>."""
    vocabulary, parts, size = Vocabulary.of(MARKERS), [], 0
    for chunk in chunks_of(sentences):
        text = tokens_of(chunk, unit)
        vocabulary, ids = vocabulary.extended(text.tokens)
        parts.append(framed(ids, text.bounds, keep_empty=False)[0])
        if (size := size + len(parts[-1])) > MOST_ENTRIES:
            raise InputError(f"The text has over {MOST_ENTRIES:,} tokens, which is the most that can be counted.")
    if not size:
        raise InputError("There is nothing to learn from: the sentences are empty.")
    ids = np.concatenate(parts)
    if min_count == 1:
        return vocabulary, ids
    kept = _frequencies(ids, len(vocabulary)) >= min_count
    kept[: len(MARKERS)] = True
    return vocabulary.take(np.flatnonzero(kept)), np.where(kept, np.cumsum(kept) - 1, UNKNOWN).astype(np.int32)[ids]


def count_ngrams(ids: Array, n_words: int, order: int) -> Iterator[Counts]:
    """Orders 1 to `order`. Each is given as soon as the next is known, so that only two are in the making."""
    words, counts = np.arange(n_words, dtype=np.int32), _frequencies(ids, n_words)
    suffixes, openings, none = np.zeros(n_words, np.int32), 1, np.zeros(0, np.int32)
    buckets = bounds_of(counts)
    places = np.empty(len(ids), np.int32)
    _first_places(ids, buckets[:-1].copy(), places)
    for _ in range(order - 1):
        # Pairs of (place, suffix), so that dealing one touches one cache line.
        dealt, ends = np.empty(2 * len(ids), np.int32), buckets[:-1].copy()
        predecessors = np.zeros(len(words), np.int32)
        _deal(ids, places, counts, ends, dealt)
        longer_suffixes, longer_counts = np.empty(len(ids), np.int32), np.empty(len(ids), np.int32)
        size, longer_openings = _collect(dealt, buckets, ends, places, longer_suffixes, longer_counts)
        del dealt
        longer_suffixes.resize(size, refcheck=False)
        longer_counts.resize(size, refcheck=False)
        longer_words, children = np.empty(size, np.int32), np.zeros(len(words) + 1, np.int32)
        _link(words, counts, longer_suffixes, longer_counts, longer_words, predecessors, children)
        yield Counts(words, counts, suffixes, children, predecessors, openings)
        words, counts, suffixes, openings = longer_words, longer_counts, longer_suffixes, longer_openings
    yield Counts(words, counts, suffixes, none, none, openings)


def _frequencies(ids: Array, n_words: int) -> Array:
    """np.bincount would copy the text as int64."""
    counts = np.zeros(n_words, np.int32)
    _tally(ids, counts)
    return counts


@kernel
def _tally(ids: Codes, counts: OutCodes) -> None:
    for word in ids:
        counts[np.uint64(word)] += 1


@kernel
def _first_places(ids: Codes, ends: OutPositions, places: OutCodes) -> None:
    for place in range(len(ids)):
        word = np.uint64(ids[place])
        places[np.uint64(ends[word])] = place
        ends[word] += 1


@kernel
def _deal(ids: Codes, places: Codes, counts: Codes, ends: OutPositions, dealt: OutCodes) -> None:
    at = 0
    for gram in range(len(counts)):
        for _ in range(counts[gram]):
            place = places[np.uint64(at)]
            at += 1
            if ids[np.uint64(place)] != START:
                word = np.uint64(ids[np.uint64(place - 1)])
                slot = 2 * ends[word]
                dealt[np.uint64(slot)], dealt[np.uint64(slot + 1)] = place - 1, gram
                ends[word] += 1


@kernel
def _collect(
    dealt: Codes, buckets: Positions, ends: Positions, places: OutCodes, suffixes: OutCodes, counts: OutCodes
) -> tuple[int, int]:
    """In a bucket, a run with one suffix is one n-gram. Returns their number, and how many open with <s>."""
    size = at = openings = 0
    for word in range(len(ends)):
        previous, count = -1, 0
        for slot in range(buckets[word], ends[word]):
            places[np.uint64(at)], suffix = dealt[np.uint64(2 * slot)], dealt[np.uint64(2 * slot + 1)]
            at += 1
            size += suffix != previous
            count = count * (suffix == previous) + 1
            suffixes[np.uint64(size - 1)], counts[np.uint64(size - 1)] = suffix, count
            previous = suffix
        if word == START:
            openings = size
    return size, openings


@kernel
def _link(
    words: Codes,
    counts: Codes,
    longer_suffixes: Codes,
    longer_counts: Codes,
    longer_words: OutCodes,
    predecessors: OutCodes,
    children: OutCodes,
) -> None:
    for gram in range(len(longer_suffixes)):
        suffix = np.uint64(longer_suffixes[gram])
        longer_words[gram] = words[suffix]
        predecessors[suffix] += 1
    # Every occurrence that does not end a sentence has a next word, so the counts say whose children are whose.
    child = 0
    for gram in range(len(words)):
        left = 0 if words[gram] == END else counts[gram]
        while left > 0:
            left -= longer_counts[np.uint64(child)]
            child += 1
        children[gram + 1] = child
