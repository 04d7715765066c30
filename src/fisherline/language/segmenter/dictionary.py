"""Words with counts, and pairs of them: what a segmenter knows of a language."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.key_table import key_table
from fisherline.language.segmenter.lattice_paths import pair_keys, word_scores
from fisherline.text.strings import Strings
from fisherline.text.trie import Trie
from fisherline.text.vocabulary import Vocabulary

# The work at each character of a text is bounded by this.
LONGEST_WORD = 200

_DISCOUNT = 0.9


@dataclass(frozen=True)
class Dictionary:
    """The words are folded. Each column of `pairs` is a word, the next one and their count.

    Two numbers follow the words': one for any unknown word, and one for the start of a text.
    """

    words: Vocabulary
    counts: Array
    pairs: Array = field(default_factory=lambda: np.zeros((3, 0), np.int64))

    @classmethod
    def of(cls, words: Strings, counts: Array | None = None) -> "Dictionary":
        """Repeated words add up."""
        distinct, ids = Vocabulary.fit(words)
        return cls(distinct, np.bincount(ids, counts, len(distinct)).astype(np.float64))

    @classmethod
    def counted(cls, tokens: Strings, sentences: Array, with_pairs: bool) -> "Dictionary":
        """From running text. `sentences` are the bounds of its sentences, none of them empty."""
        distinct, ids = Vocabulary.fit(tokens)
        counts = np.bincount(ids).astype(np.float64)
        if not with_pairs:
            return cls(distinct, counts)
        previous = np.roll(ids, 1)
        previous[sentences[:-1]] = len(distinct) + 1
        keys, times = np.unique(pair_keys(previous, ids), return_counts=True)
        return cls(distinct, counts, np.array([(keys >> 32) - 1, keys & 0xFFFFFFFF, times]))

    @cached_property
    def trie(self) -> Trie:
        return Trie(self.words.strings)

    @cached_property
    def logs(self) -> Array:
        """log p(word). An unknown piece is half as probable as the rarest word."""
        counts = np.append(self.counts, self.counts.min() / 2 if len(self.counts) else 1)
        return np.log(counts) - np.log(counts.sum())

    @cached_property
    def scores(self) -> Array:
        return word_scores(self.logs)

    @cached_property
    def pair_model(self) -> tuple[Array, Array, Array]:
        """The last arguments of `likeliest_pairs`. Each pair gives up part of a count, which p(word) shares out."""
        previous, words, times = self.pairs
        size = len(self.words) + 2
        totals, followers = np.bincount(previous, times, size), np.bincount(previous, minlength=size)
        spare = np.divide(_DISCOUNT * followers, totals, out=np.ones(size), where=totals > 0)
        chances = (times - _DISCOUNT) / totals[previous] + spare[previous] * np.exp(self.logs[words])
        return key_table(pair_keys(previous, words)), np.log(chances), np.log(spare)

    def to_arrays(self) -> tuple[Any, ...]:
        return self.words.to_arrays(), self.counts, self.pairs.astype(np.int32)

    @classmethod
    def from_arrays(cls, arrays: Any) -> "Dictionary":
        words, counts, pairs = Vocabulary.from_arrays(arrays[0]), arrays[1].astype(np.float64), arrays[2]
        if counts.shape != (len(words),) or not ((counts > 0).all() and np.isfinite(counts.sum())):
            raise ValueError("the dictionary's counts do not fit its words")
        if words.strings.lengths.max(initial=1) > LONGEST_WORD or not words.strings.lengths.all():
            raise ValueError("a word is empty or too long")
        previous, following, times = pairs = pairs.astype(np.int64).reshape(3, -1)
        if not ((pairs >= 0).all() and times.all() and ((previous <= len(words) + 1) & (following < len(words))).all()):
            raise ValueError("the dictionary's pairs do not fit its words")
        return cls(words, counts, pairs)
