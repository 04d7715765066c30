"""P(word | tag) from a treebank, for words that it has seen often, seldom or never.

An unknown word stands for its class: its style (capitals, digits, hyphens) with the longest ending that enough rare
words share. A class is as frequent as the rare words in it, and takes their tags. Its tags also smooth those of
known words. Each tag's probabilities sum to 1 over the known words and the classes.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from fisherline.arrays import Array
from fisherline.language.pcfg.grammar import Table
from fisherline.text.strings import Strings, bounds_of
from fisherline.text.vocabulary import Vocabulary
from fisherline.text.word_shapes import STYLE, SUFFIXES, spelling_of

_LONGEST_ENDING = 3
_SMALLEST_CLASS = 5
# How many imagined words pull a class towards its wider class, a word towards its class, and a word's uses of a
# tag towards the parents that the tag has in general.
_CLASS_PRIOR, _WORD_PRIOR, _PARENT_PRIOR = 5.0, 0.3, 2.0
# Unseen tags that are rarer than this for a word would only slow the chart.
_NEGLIGIBLE = 1e-4
_BLOCK_ROWS = 2048


def class_of(words: Strings, classes: Array) -> Array:
    """Each word's narrowest class, as a position among the sorted keys `classes`, whose first holds every word."""
    keys = _keys(words)
    places = np.searchsorted(classes, keys).clip(max=len(classes) - 1)
    depths = np.cumprod(classes[places] == keys, axis=1).sum(axis=1)
    return places[np.arange(len(words)), depths - 1]


def learned_lexicon(
    counts: Mapping[tuple[str, int], int], labels: Sequence[str], smooth: bool
) -> tuple[Vocabulary, Array, Table]:
    """The words, the classes' keys, and a row for each word and then each class. `counts` is by (word, symbol)."""
    vocabulary, words = Vocabulary.fit(Strings.of([word for word, _ in counts]))
    symbols, times = np.array([symbol for _, symbol in counts]), np.array(list(counts.values()), float)
    classes = np.zeros(0, np.int64)
    if smooth:
        classes, words, symbols, times = _smoothed(vocabulary, words, symbols, times, labels)
    scores = np.log(times / np.bincount(symbols, times)[symbols])
    return vocabulary, classes, Table.of(len(vocabulary) + len(classes), words, symbols, scores)


def _keys(words: Strings) -> Array:
    """Words x ever narrower classes: any word, the style, and the style with each ending."""
    spelling = spelling_of(words).view(np.uint32).astype(np.int64)
    style = (spelling[:, [STYLE]] + 1) << 32
    return np.hstack([np.zeros_like(style), style, style | spelling[:, SUFFIXES[:_LONGEST_ENDING]] | 1])


def _class_tags(keys: Array, tags: Array, times: Array, n_tags: int) -> tuple[Array, Array]:
    """The classes, and P(tag | class), from the keys and tags of rare words."""
    # An ending longer than its word hashes differently from it, so each key has one depth and one wider class.
    classes, sizes = np.unique(keys, return_counts=True)
    classes = classes[(sizes >= _SMALLEST_CLASS) | (classes == 0)]
    shares = np.zeros((len(classes), n_tags))
    shares[0] = np.bincount(tags, times, n_tags) / times.sum()
    for depth in range(1, keys.shape[1]):
        inside = np.isin(keys[:, depth], classes)
        own, wider = (np.searchsorted(classes, keys[inside, each]) for each in (depth, depth - 1))
        np.add.at(shares, (own, tags[inside]), times[inside])
        own, firsts = np.unique(own, return_index=True)
        shares[own] += _CLASS_PRIOR * shares[wider[firsts]]
        shares[own] /= shares[own].sum(axis=1, keepdims=True)
    return classes, shares


def _smoothed(
    vocabulary: Vocabulary, words: Array, symbols: Array, times: Array, labels: Sequence[str]
) -> tuple[Array, Array, Array, Array]:
    """The classes, and (row, symbol, expected count) for words and classes. A symbol is a tag under one parent."""
    used, columns = np.unique(symbols, return_inverse=True)
    names, tag_of = np.unique([labels[symbol] for symbol in used], return_inverse=True)
    frequencies = np.bincount(words, times)
    rare = frequencies[words] == frequencies.min()
    keys = _keys(vocabulary.strings.take(words[rare]))
    classes, class_tags = _class_tags(keys, tag_of[columns[rare]], times[rare], len(names))
    homes = class_of(vocabulary.strings, classes)
    # "dog" is like the other words in -g that are not in -ng, so those that stop at a class have the last say.
    class_tags *= _CLASS_PRIOR
    np.add.at(class_tags, (homes[words[rare]], tag_of[columns[rare]]), times[rare])
    class_tags /= class_tags.sum(axis=1, keepdims=True)
    class_sizes = np.bincount(homes[words[rare]], times[rare], len(classes)) + 0.5
    parent_shares = np.bincount(columns, times) / np.bincount(tag_of[columns], times)[tag_of]
    membership = np.eye(len(names))[tag_of]
    # A class is smoothed as a word would be that had never been seen.
    homes, weights = np.append(homes, np.arange(len(classes))), np.append(frequencies, class_sizes)
    order, bounds = np.argsort(words, kind="stable"), bounds_of(np.bincount(words, minlength=len(homes)))
    parts = []
    for first in range(0, len(homes), _BLOCK_ROWS):
        last = min(first + _BLOCK_ROWS, len(homes))
        entries = order[bounds[first] : bounds[last]]
        seen = np.zeros((last - first, len(used)))
        seen[words[entries] - first, columns[entries]] = times[entries]
        by_tag = seen @ membership
        tags = (by_tag + _WORD_PRIOR * class_tags[homes[first:last]]) / (by_tag.sum(axis=1)[:, None] + _WORD_PRIOR)
        shares = tags[:, tag_of] * (seen + _PARENT_PRIOR * parent_shares) / (by_tag[:, tag_of] + _PARENT_PRIOR)
        rows, kept = np.nonzero((by_tag > 0)[:, tag_of] | (tags > _NEGLIGIBLE)[:, tag_of])
        parts.append((rows + first, used[kept], shares[rows, kept] * weights[rows + first]))
    return classes, *map(np.concatenate, zip(*parts, strict=True))  # type: ignore[return-value]
