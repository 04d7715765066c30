"""The HMM tagger's probabilities. p(word | tag) is in proportion to p(tag | word) / p(tag).

p(tag | word) is refined through ever narrower classes of words: all rare words, those in the same style, those with
the same last one to five letters, the word in any case, and the word itself. With n the class's count,

    p_narrow(tag) = (count(tag) + strength * p_wide(tag)) / (n + strength)

so a word never seen stops at the narrowest class that was. Only rare words count towards styles and suffixes,
because new words resemble them. The same formula refines p(next tag | tag) into p(next tag | tag, word) for the
commonest words.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.elementary import log
from fisherline.compiled.jit import Codes, Floats, Out2, Positions, kernel
from fisherline.compiled.key_table import Table, key_table, slot_of
from fisherline.solvers.chains import count_links, decode
from fisherline.text.word_shapes import LOWER, STYLE, SUFFIXES, WORD

_RARE = 10
# Dropping tags under this probability spares the decoder most of its work.
_HOPELESS = 2e-4
_SPELLING_CLASSES = 2 + len(SUFFIXES)
_STRENGTHS = np.array([1.0] + [6.0] * (_SPELLING_CLASSES - 1) + [1.0, 1.0])
_CONTEXT_WORDS = 400
_CONTEXT_CELLS = 1 << 20
_CONTEXT_STRENGTH = 10.0


def _classes_of(spelling: Array) -> Array:
    """Words x levels: a key for each class that the word is in."""
    keys = np.zeros((len(spelling), len(_STRENGTHS)), np.int64)
    keys[:, 2:] = spelling[:, [*SUFFIXES, LOWER, WORD]].view(np.uint32)
    keys[:, 1:_SPELLING_CLASSES] |= spelling[:, [STYLE]].astype(np.int64) << 40
    return keys | np.arange(1, len(_STRENGTHS) + 1) << 32


def _contexts(common: Array, lower: Array) -> Array:
    """Each word's place in `common`, counted from 1, or 0."""
    after = np.searchsorted(common, lower, "right")
    return np.where(after > np.searchsorted(common, lower), after, 0).astype(np.int32)


def _count_pairs(lower: Array, tags: Array, sentences: Array, n_tags: int) -> tuple[Array, Array]:
    distinct, counts = np.unique(lower, return_counts=True)
    most = min(_CONTEXT_WORDS, _CONTEXT_CELLS // (n_tags + 1) ** 2)
    common = np.sort(distinct[np.argsort(-counts, kind="stable")[:most]])
    following = np.roll(tags, -1)
    following[sentences[1:] - 1] = n_tags
    links = np.zeros((len(common) + 1, n_tags + 1, n_tags + 1), np.int32)
    np.add.at(links, (_contexts(common, lower), tags, following), 1)
    links[0] = count_links(tags, sentences, n_tags)
    return common, links


def _refined(counts: Array, wider: Array, strength: float) -> Array:
    return (counts + strength * wider) / (counts.sum(axis=-1, keepdims=True) + strength)


@dataclass(frozen=True)
class Lexicon:
    """Class keys[i] was seen with tags[bounds[i] : bounds[i + 1]], `counts` times each.

    links[0] counts all tag pairs, and links[i + 1] those whose first word hashes to common[i].
    """

    keys: Array
    bounds: Array
    tags: Array
    counts: Array
    common: Array
    links: Array

    @classmethod
    def counted(cls, spelling: Array, words: Array, tags: Array, sentences: Array) -> "Lexicon":
        """`words` are rows of `spelling`, `tags` their tags, and `sentences` the bounds of the sentences."""
        n_tags = int(tags.max()) + 1
        common, links = _count_pairs(spelling[words, LOWER], tags, sentences, n_tags)
        rare = np.bincount(words) <= _RARE
        pairs, counts = np.unique(words.astype(np.int64) * n_tags + tags, return_counts=True)
        words, tags = np.divmod(pairs, n_tags)
        weights = np.repeat(counts[:, None], len(_STRENGTHS), axis=1).astype(np.float64)
        weights[:, :_SPELLING_CLASSES] = rare[words, None]
        used = weights > 0
        keys, classes = np.unique(_classes_of(spelling)[words][used], return_inverse=True)
        entries, places = np.unique(classes * n_tags + tags[used.nonzero()[0]], return_inverse=True)
        bounds = np.searchsorted(entries, np.arange(len(keys) + 1) * n_tags)
        return cls(keys, bounds, (entries % n_tags).astype(np.int32), np.bincount(places, weights[used]), common, links)

    def to_arrays(self) -> tuple[Array, ...]:
        return self.keys, self.bounds, self.tags, self.counts, self.common, self.links

    @classmethod
    def from_arrays(cls, arrays: Any, n_tags: int) -> "Lexicon":
        keys, bounds, tags, counts, common, links = arrays
        if [(a.dtype.name, a.ndim) for a in arrays[:4]] != [("int64", 1), ("int64", 1), ("int32", 1), ("float64", 1)]:
            raise ValueError("the lexicon's arrays are of the wrong types")
        ordered = len(bounds) == len(keys) + 1 and bounds[0] == 0 and (bounds[1:] >= bounds[:-1]).all()
        if not (ordered and bounds[-1] == len(tags) == len(counts) and 0 <= tags.min() <= tags.max() < n_tags):
            raise ValueError("the lexicon's entries do not fit together")
        if common.ndim != 1 or links.dtype != np.int32 or links.shape != (len(common) + 1, n_tags + 1, n_tags + 1):
            raise ValueError("the lexicon's links do not fit its tags")
        if not (links.min() >= 0 and links[0].any(axis=0).all() and counts.min() > 0):
            raise ValueError("the lexicon's counts are not counts")
        return cls(keys, bounds, tags, counts, common, links)

    @cached_property
    def _table(self) -> Array:
        return key_table(self.keys)

    @cached_property
    def _shares(self) -> Array:
        return self.links[0].sum(axis=0) / self.links[0].sum()

    @cached_property
    def _log_links(self) -> Array:
        general = _refined(self.links[:1], self._shares, 1.0)
        return np.log(np.concatenate([general, _refined(self.links[1:], general, _CONTEXT_STRENGTH)]))

    def labels(self, spelling: Array, words: Array, sentences: Array) -> Array:
        """The most probable tags of `words`, which are rows of `spelling`."""
        scores = np.empty((len(spelling), len(self._shares) - 1))
        _score(
            _classes_of(spelling), _STRENGTHS, self._table, self.bounds, self.tags, self.counts, self._shares, scores
        )
        contexts = _contexts(self.common, spelling[:, LOWER])
        return decode(scores.take(words, axis=0), sentences, self._log_links, contexts.take(words))[0]


@kernel
def _score(
    classes: Table,
    strengths: Floats,
    table: Table,
    bounds: Positions,
    tags: Codes,
    counts: Floats,
    shares: Floats,
    scores: Out2,
) -> None:
    """From the narrowest class outwards, each takes its part of the probability that the narrower ones left."""
    for word in range(len(classes)):
        chances, left, level = scores[word], 1.0, len(strengths)
        for tag in range(len(chances)):
            chances[tag] = 0.0
        while level > 0 and left > _HOPELESS:
            level -= 1
            found = table[slot_of(table, classes[word, level]), 1]
            if found:
                total = strengths[level]
                for entry in range(bounds[found - 1], bounds[found]):
                    total += counts[entry]
                left /= total
                for entry in range(bounds[found - 1], bounds[found]):
                    chances[tags[entry]] += counts[entry] * left
                left *= strengths[level]
        for tag in range(len(chances)):
            chance = chances[tag] + left * shares[tag]
            chances[tag] = log(chance / shares[tag]) if chance > _HOPELESS else -np.inf
