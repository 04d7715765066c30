"""A linear score of a text, shared out among its phrases.

Each occurrence of a feature gives its part of the score evenly to the tokens that it covers. Tokens are grouped
into words, and two words into a phrase where the pair says much that neither says alone, as in "not good".
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fisherline.arrays import Array
from fisherline.text.characters import SYMBOL, UNSPACED
from fisherline.text.corpus import Corpus, joined, word_kinds
from fisherline.text.features import Featurizer
from fisherline.text.lexicon import Lexicon
from fisherline.text.ngrams import Ngrams
from fisherline.text.strings import spanned

# A pair is a phrase if its own part is this share of the stronger word's, or the second share and contradicts a word.
_ADDS, _CONTRADICTS = 0.7, 0.3


@dataclass(frozen=True)
class Phrases:
    """Phrase i is the tokens starts[i]:stops[i] of the corpus, and adds parts[i] to the score of texts[i]."""

    corpus: Corpus
    starts: Array
    stops: Array
    texts: Array
    parts: Array

    @cached_property
    def numbers(self) -> Array:
        """A number for each phrase, the same for phrases that read the same."""
        ids, bounds = self._tokens(slice(None))
        lengths = np.diff(bounds)
        nodes = Ngrams.fit(ids, bounds, int(lengths.max(initial=1)))[1]
        return nodes[lengths - 1, bounds[:-1]].astype(np.int64)

    def first_in_texts(self) -> tuple[Array, Array]:
        """The first use of each phrase in each text, and which of those every use belongs with."""
        return np.unique(self.numbers * len(self.corpus) + self.texts, return_index=True, return_inverse=True)[1:]

    def wholeness(self) -> Array:
        """1, or for a lone Chinese character the share of its uses that are lone. If low, it is part of rare words."""
        words, ids = self.corpus.words, self.corpus.ids
        firsts = ids[self.starts]
        lone = (self.stops - self.starts == 1) & (word_kinds(words.strings) == UNSPACED)[firsts]
        return np.where(lone, np.bincount(firsts, lone)[firsts] / np.bincount(ids)[firsts], 1)

    def names(self, chosen: Array) -> list[str]:
        return joined(self.corpus.words, *self._tokens(chosen))

    def _tokens(self, chosen: Array | slice) -> tuple[Array, Array]:
        places, bounds = spanned(self.starts[chosen], self.stops[chosen])
        return self.corpus.ids[places], bounds


def phrases_of(texts: Sequence[str], featurizer: Featurizer, lexicon: Lexicon, weights: Array, rows: Array) -> Phrases:
    """Text d is scored by weights[rows[d]]. Its parts add up to that score, but for the intercept."""
    occurrences = featurizer.occurrences(featurizer.settings.read(texts))
    corpus, counts = occurrences.corpus, occurrences.counts()
    shares = featurizer.weighted(counts).values / counts.values.astype(np.float64)
    shares *= weights[np.repeat(rows, np.diff(counts.starts).astype(np.int64)), counts.columns]
    credits = occurrences.credits(counts._replace(values=shares))
    begins = lexicon.word_starts(corpus)
    begins[_pair_joins(corpus, credits, begins)] = False
    opens, closes = corpus.bounds[:-1], corpus.bounds[1:] - 1
    if featurizer.settings.edges:
        begins[opens + 1] = begins[closes] = False
    starts = np.flatnonzero(begins)
    stops = np.append(starts, len(begins))[1:]
    by_token = np.zeros(len(begins))
    for n, level in enumerate(credits):
        for offset in range(min(n + 1, len(begins))):
            by_token[offset:] += level[: len(begins) - offset] / (n + 1)
    parts = np.bincount(np.cumsum(begins) - 1, by_token, len(starts))
    owners = corpus.bounds.searchsorted(starts, "right") - 1
    if featurizer.settings.edges:
        # The edges are left unnamed, unless they are all there is.
        filled = (closes - opens > 1)[owners]
        starts, stops = starts + (filled & (starts == opens[owners])), stops - (filled & (stops > closes[owners]))
    return Phrases(corpus, starts, stops, owners, parts)


def _pair_joins(corpus: Corpus, credits: Array, begins: Array) -> Array:
    """The first tokens of the words that join the word before them. No word is in two pairs."""
    starts = np.flatnonzero(begins)
    word_of = np.cumsum(begins) - 1
    inside, across = np.zeros(len(starts)), np.zeros(len(starts))
    for n, level in enumerate(credits[: len(begins)]):
        first, spanned = word_of[: len(begins) - n], word_of[n:] - word_of[: len(begins) - n]
        inside += np.bincount(first, level[: len(first)] * (spanned == 0), len(starts))
        across += np.bincount(first, level[: len(first)] * (spanned == 1), len(starts))
    pair, left, right = across[:-1], inside[:-1], inside[1:]
    contradicted = np.maximum(-np.sign(pair) * left, -np.sign(pair) * right)
    stronger = np.maximum(abs(left), abs(right))
    worth_it = abs(pair) > np.where(contradicted > stronger / 2, _CONTRADICTS, _ADDS) * stronger
    is_word = (word_kinds(corpus.words.strings) != SYMBOL)[corpus.ids[starts]]
    strength = np.pad(abs(pair) * (worth_it & is_word[:-1] & is_word[1:]), 1)
    return starts[1:][(strength[1:-1] > strength[:-2]) & (strength[1:-1] >= strength[2:])]
