"""Texts to sparse rows of named features.

A `Tally` counts every n-gram of the training texts once. Features are then chosen and weighted from the counts
alone, so cross-validation repeats only that step. A `Featurizer` is the result, for new texts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from fisherline.arrays import Array, Csr, stacked
from fisherline.text.batches import map_texts
from fisherline.text.characters import normalized
from fisherline.text.corpus import Corpus, joined
from fisherline.text.feature_rows import RowMaker
from fisherline.text.ngrams import ABSENT, Ngrams
from fisherline.text.occurrences import Occurrences, Spellings
from fisherline.text.strings import Strings
from fisherline.text.vocabulary import Vocabulary
from fisherline.text.weighting import (
    WEIGHTINGS,
    inverse_frequencies,
    naive_bayes_factors,
    text_frequencies,
    weighted,
)

LONGEST_NGRAM = 8
# A word has several pieces, which at full weight would drown it.
_PIECE_WEIGHT = 0.6


class Settings(NamedTuple):
    """As the arguments of `TextVectorizer`."""

    ngram_range: tuple[int, int] = (1, 2)
    char_range: tuple[int, int] | None = None
    weighting: str = "tfidf"
    lowercase: bool = True
    edges: bool = False
    min_df: int | None = None
    max_features: int = 1_000_000

    def read(self, texts: Sequence[str]) -> Corpus:
        corpus = Corpus.of(texts, self.lowercase)
        return corpus.with_edges() if self.edges else corpus


class Choice(NamedTuple):
    """The n-grams of a tally that are features, in increasing order, and the scale of each."""

    nodes: Array
    scales: Array


class Tally:
    """Columns of `counts` are the nodes of `grams`, then those of `pieces`."""

    def __init__(self, texts: Sequence[str], settings: Settings) -> None:
        self.settings = settings
        corpus = settings.read(texts)
        self.words = corpus.words
        (shortest, longest), (least, most) = settings.ngram_range, settings.char_range or (1, 1)
        self.grams, grams = Ngrams.fit(corpus.ids, corpus.bounds, longest)
        spellings = _spellings(corpus, settings)
        self.pieces, pieces = Ngrams.fit(*spellings, most)
        pieces = np.where(pieces[least - 1 :] == ABSENT, ABSENT, pieces[least - 1 :] + len(self.grams))
        if settings.edges:
            grams[0, corpus.bounds[:-1]] = grams[0, corpus.bounds[1:] - 1] = ABSENT
        width = len(self.grams) + len(self.pieces)
        self.counts = Occurrences.of(corpus, grams[shortest - 1 :], pieces, spellings.bounds, width).counts()

    def choose(self, weights: Array, codes: Array | None = None) -> Choice:
        """From the texts at these weights. Naive-Bayes weighting needs their class `codes`."""
        settings = self.settings
        frequencies = text_frequencies(self.counts, weights)
        # Where all weights are below 1, the heaviest text still counts as one.
        unit = (min(1, weights.max(initial=0)) or 1) * (1 - 1e-9)
        chosen = frequencies >= (settings.min_df or 2) * unit
        if settings.min_df is None:
            chosen[: self.grams.levels[1]] = frequencies[: self.grams.levels[1]] > 0
        nodes = np.flatnonzero(chosen)
        if len(nodes) > settings.max_features:
            nodes = np.sort(nodes[np.argsort(-frequencies[nodes], kind="stable")[: settings.max_features]])
        if settings.weighting in ("count", "presence"):
            return Choice(nodes, np.ones(len(nodes)))
        scales = inverse_frequencies(frequencies[nodes], weights.sum())
        scales[nodes.searchsorted(len(self.grams)) :] *= _PIECE_WEIGHT
        if settings.weighting == "nb":
            assert codes is not None
            scales *= naive_bayes_factors(self.counts, weights, codes, nodes, frequencies[nodes])
        return Choice(nodes, scales)

    def rows(self, choice: Choice) -> Csr:
        """The tally's own texts, with a column for each chosen node in that order."""
        return weighted(self.counts, self.settings.weighting, choice.scales, _columns(choice.nodes, self.counts.width))

    def featurizer(self, choice: Choice) -> tuple["Featurizer", Array]:
        """The featurizer, whose feature j is the choice's order[j], and that order."""
        chosen = np.zeros(self.counts.width, bool)
        chosen[choice.nodes] = True
        in_grams, in_pieces = np.split(chosen, [len(self.grams)])
        used = np.zeros(len(self.words), bool)
        used[self.grams.spelled(np.flatnonzero(in_grams))[0]] = True
        kept = np.flatnonzero(used)
        spelled = self.words.strings.take(kept).tolist()
        kept = kept[sorted(range(len(kept)), key=spelled.__getitem__)]
        grams, gram_numbers = self.grams.pruned(in_grams, _columns(kept, len(self.words)))
        pieces, piece_numbers = self.pieces.pruned(in_pieces)
        nodes = np.append(gram_numbers, piece_numbers + len(grams))[choice.nodes]
        order = _columns(nodes, len(grams) + len(pieces))
        nodes = np.flatnonzero(order != ABSENT)
        order = order[nodes]
        return Featurizer(self.settings, self.words.take(kept), grams, pieces, nodes, choice.scales[order]), order


@dataclass(frozen=True)
class Featurizer:
    """Feature j is nodes[j], counting the nodes of `grams` and then those of `pieces`."""

    settings: Settings
    words: Vocabulary
    grams: Ngrams
    pieces: Ngrams
    nodes: Array
    scales: Array

    @property
    def width(self) -> int:
        return len(self.nodes)

    def transform(self, texts: Sequence[str]) -> Csr:
        """Values are float32. A row's columns are distinct but not sorted."""
        parts = map_texts(self.rows, texts, "Reading texts")
        return parts[0] if len(parts) == 1 else cast(Csr, stacked([*parts]))

    def rows(self, texts: Sequence[str]) -> Csr:
        """`transform` as one batch."""
        return self._row_maker(normalized(texts, self.settings.lowercase))

    def weighted(self, counts: Csr) -> Csr:
        return weighted(counts, self.settings.weighting, self.scales)

    def occurrences(self, corpus: Corpus) -> Occurrences:
        """Where the features of `rows` are, in what `settings.read` gives."""
        gram_columns, piece_columns = self._columns
        grams = self.grams.find(self.words.lookup(corpus.words.strings).take(corpus.ids), corpus.bounds)
        spellings = _spellings(corpus, self.settings)
        pieces = piece_columns.take(self.pieces.find(*spellings))
        return Occurrences.of(corpus, gram_columns.take(grams), pieces, spellings.bounds, self.width)

    def names(self, features: slice = slice(None)) -> list[str]:
        """Such as "not good" and "不错". A piece has a hyphen where its word may go on: "[dis-]", "[-ing]"."""
        grams, pieces = np.split(self.nodes[features], [self.nodes[features].searchsorted(len(self.grams))])
        chars, bounds = self.pieces.spelled(pieces - len(self.grams))
        letters = Strings(chars.astype(np.uint32), bounds[:-1], bounds[1:]).tolist()
        spelled = [f"[-{each}-]".replace("-\0", "").replace("\0-", "") for each in letters]
        return joined(self.words, *self.grams.spelled(grams)) + spelled

    def state(self) -> tuple:
        """Arrays and primitives, for a model file."""
        tries = [(trie.keys, trie.levels) for trie in (self.grams, self.pieces)]
        return tuple(self.settings), self.words.to_arrays(), *tries, self.nodes, self.scales

    @classmethod
    def restored(cls, state: tuple) -> "Featurizer":
        """Raises ValueError if the parts do not fit together."""
        settings, words, grams, pieces, nodes, scales = state
        self = cls(Settings(*settings), Vocabulary.from_arrays(words), Ngrams(*grams), Ngrams(*pieces), nodes, scales)
        self.grams.check(len(self.words))
        self.pieces.check(0x110000)
        in_range = (np.diff(nodes, prepend=-1, append=len(self.grams) + len(self.pieces)) > 0).all()
        if not (nodes.dtype == np.int64 and nodes.ndim == 1 and in_range and self.words.strings.lengths.all()):
            raise ValueError("the features are not among the n-grams")
        if scales.dtype != np.float64 or scales.shape != nodes.shape or not (np.isfinite(scales) & (scales > 0)).all():
            raise ValueError("the scales do not fit the features")
        if self.settings.weighting not in WEIGHTINGS or max(self.grams.longest, self.pieces.longest) > LONGEST_NGRAM:
            raise ValueError("the settings are unknown")
        return self

    @cached_property
    def _row_maker(self) -> RowMaker:
        known = self.occurrences(Corpus(self.words, np.empty(0, np.int32), np.zeros(1, np.int64)))
        columns = _columns(self.nodes, len(self.grams) + len(self.pieces))
        return RowMaker(self.words, (self.grams, self.pieces), columns, known, self.scales, self.settings)

    @cached_property
    def _columns(self) -> tuple[Array, ...]:
        """The column of each node of the two tries, and a last entry for ABSENT to index."""
        columns = _columns(self.nodes, len(self.grams) + len(self.pieces))
        return tuple(np.append(part, np.int32(ABSENT)) for part in np.split(columns, [len(self.grams)]))


def _spellings(corpus: Corpus, settings: Settings) -> Spellings:
    if settings.char_range is None:
        return Spellings(np.empty(0, np.int32), np.zeros(len(corpus.words) + 1, np.int64))
    return Spellings.of(corpus.words.strings)


def _columns(members: Array, count: int) -> Array:
    """The position among `members` of each number below `count`, or ABSENT."""
    columns = np.full(count, ABSENT, np.int32)
    columns[members] = np.arange(len(members), dtype=np.int32)
    return columns
