"""A back-off model as a trie of flat arrays, with one `Level` for each order.

P(w | h) is the stored value if the n-gram h w is there, and else backoff(h) P(w | h without its first word).
Values are base-10 logarithms in single precision, as in ARPA files.
"""

# In kernels, NumPy's integer types are casts, which mypy takes for other types than int.
# mypy: disable-error-code="assignment"

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Codes, OutCodes, OutSingles, Singles, kernel
from fisherline.language.sentence_model import START

ABSENT = -1
MAX_ORDER = 30
# Positions in the text and in a level are 32-bit.
MOST_ENTRIES = 2**31 - 1

_BLOCK = 512


class Level(NamedTuple):
    """The n-grams of one order, sorted, each known by its last word. Unigram i is word i.

    N-gram i is continued by the next level's children[i]:children[i + 1]. The last level has neither
    children nor back-off weights.
    """

    words: Array
    scores: Array
    backoffs: Array
    children: Array


def last_level(words: Array, scores: Array) -> Level:
    return Level(words, scores, np.zeros(0, np.float32), np.zeros(0, np.int32))


def descend(levels: Sequence[Level], ids: Array) -> Iterator[tuple[Array, Array]]:
    """For each order: the n-gram that ends at each position (or ABSENT), and the score there with so much context."""
    nodes, scores = ids, levels[0].scores.take(ids)
    yield nodes, scores
    for above, level in pairwise(levels):
        contexts, nodes = nodes, find_children(above, level, nodes[:-1], ids[1:], shift=1)
        _back_off(contexts, nodes, above.backoffs, level.scores, scores, np.empty(2 * _BLOCK, np.int32))
        yield nodes, scores


def find_children(above: Level, level: Level, parents: Array, words: Array, shift: int = 0) -> Array:
    """Where each parent continued by its word is in `level`, or ABSENT; after `shift` more of those."""
    found = np.full(shift + len(parents), ABSENT, np.int32)
    _search(above.children, level.words, parents, words, found[shift:], np.empty(3 * _BLOCK, np.int32))
    return found


def next_probabilities(levels: Sequence[Level], history: Array) -> Array:
    scores = levels[0].scores.astype(np.float64)
    for (above, level), (nodes, _) in zip(pairwise(levels), descend(levels, history[-len(levels) :]), strict=False):
        if (context := nodes[-1]) != ABSENT:
            seen = slice(*above.children[context : context + 2])
            scores += above.backoffs[context]
            scores[level.words[seen]] = level.scores[seen]
    scores[START] = -np.inf
    return np.exp(scores * math.log(10))


def checked_levels(parts: Sequence[Sequence[Array]], n_words: int) -> tuple[Level, ...]:
    """Levels from a model file. Raises ValueError unless every position that they hold is in range."""
    levels = tuple(Level(*part) for part in parts)
    if not 1 <= len(levels) <= MAX_ORDER or len(levels[0].words) != n_words:
        raise ValueError("the unigrams are not the vocabulary")
    for level, below in zip(levels, [*levels[1:], None], strict=True):
        size, children = len(level.words), level.children
        shapes = [(size,), (size,), *([(0,), (0,)] if below is None else [(size,), (size + 1,)])]
        kinds = [np.int32, np.float32, np.float32, np.int32]
        if [(array.shape, array.dtype) for array in level] != list(zip(shapes, kinds, strict=True)):
            raise ValueError("a level's arrays do not fit together")
        if level.words.view(np.uint32).max(initial=0) >= n_words:
            raise ValueError("a word is out of range")
        if below and (children[0] or children[-1] != len(below.words) or (children[1:] < children[:-1]).any()):
            raise ValueError("a level's children are out of range")
    return levels


@kernel
def _search(children: Codes, words: Codes, parents: Codes, wanted: Codes, found: OutCodes, scratch: OutCodes) -> None:
    """Binary searches, a block of them in step, so that their cache misses overlap and no branch is a guess."""
    queries, unfinished, sizes = scratch[:_BLOCK], scratch[_BLOCK : 2 * _BLOCK], scratch[2 * _BLOCK :]
    one = np.uint64(1)
    for base in range(0, len(parents), _BLOCK):
        count = np.uint64(0)
        for i in range(np.uint64(base), np.uint64(min(base + _BLOCK, len(parents)))):
            queries[count] = i
            count += np.uint64((parents[i] != ABSENT) & (wanted[i] != START))
        total = np.uint64(0)
        for k in range(count):
            i = np.uint64(queries[k])
            parent = np.uint64(parents[i])
            size = children[parent + one] - children[parent]
            found[i] = children[parent] if size else ABSENT
            queries[total] = unfinished[total] = i
            sizes[total] = size
            total += np.uint64(size > 0)
        count = total
        while count:
            left = np.uint64(0)
            for k in range(count):
                i, half = np.uint64(unfinished[k]), sizes[k] >> 1
                size = sizes[k] - half
                found[i] += half & ((np.int64(words[np.uint64(found[i] + half)]) - np.int64(wanted[i]) - 1) >> 32)
                unfinished[left], sizes[left] = i, size
                left += np.uint64(size > 1)
            count = left
        for k in range(total):
            i = np.uint64(queries[k])
            found[i] |= -np.int64(words[np.uint64(found[i])] != wanted[i])


@kernel
def _back_off(
    contexts: Codes, nodes: Codes, backoffs: Singles, own: Singles, scores: OutSingles, scratch: OutCodes
) -> None:
    """Positions are sorted into hits and misses first, so that no cache miss waits on a guessed branch."""
    hits, misses = scratch[:_BLOCK], scratch[_BLOCK:]
    for base in range(1, len(nodes), _BLOCK):
        n_hits = n_misses = np.uint64(0)
        for i in range(np.uint64(base), np.uint64(min(base + _BLOCK, len(nodes)))):
            hits[n_hits] = misses[n_misses] = i
            n_hits += np.uint64(nodes[i] != ABSENT)
            n_misses += np.uint64((nodes[i] == ABSENT) & (contexts[i - np.uint64(1)] != ABSENT))
        for k in range(n_hits):
            scores[np.uint64(hits[k])] = own[np.uint64(nodes[np.uint64(hits[k])])]
        for k in range(n_misses):
            scores[np.uint64(misses[k])] += backoffs[np.uint64(contexts[np.uint64(misses[k] - 1)])]
