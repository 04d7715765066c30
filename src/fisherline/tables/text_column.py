"""A column of free text, and the TF-IDF features of words and word pairs that it becomes.

The text package loads Numba, so it is imported only once a table has such a column.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fisherline.arrays import Array, Csr
from fisherline.errors import InputError
from fisherline.tables.frames import Factor

if TYPE_CHECKING:
    from fisherline.text.features import Featurizer
    from fisherline.text.lexicon import Lexicon
    from fisherline.text.phrases import Phrases

MOST_FEATURES = 100_000

_SAMPLED_VALUES, _SAMPLED_CHARACTERS = 300, 200
# Past this many distinct values, long ones are text however often they repeat.
_MOST_LEVELS = 1000
_LEAST_WORDS = 3
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
# Two characters of a script without spaces, or else what lies between spaces and starts with a letter.
_WORD = re.compile(rf"[{_UNSPACED}]{{2}}|[^\W\d_{_UNSPACED}][^\s{_UNSPACED}]*")
_WORD_SAMPLE_CHARACTERS, _KEPT_WORDS = 1_000_000, 5000


def is_free_text(factor: Factor) -> bool:
    """Whether values seldom repeat, as a category's do, and hold several words, as an identifier does not."""
    codes = factor.codes[factor.codes >= 0]
    used = np.flatnonzero(np.bincount(codes))
    if factor.declared or len(used) <= min(len(codes) / 2, _MOST_LEVELS):
        return False
    sample = used[:: -(-len(used) // _SAMPLED_VALUES)].tolist()
    return sum(len(_WORD.findall(factor.levels[at][:_SAMPLED_CHARACTERS])) for at in sample) > _LEAST_WORDS * len(
        sample
    )


@dataclass(frozen=True)
class Text:
    """`features` and `lexicon` are the states of a `Featurizer` and a `Lexicon`. `words` are the column's
    commonest whole words, and `word_counts` says how many of its values have each."""

    name: str
    features: tuple
    lexicon: tuple
    words: tuple[str, ...]
    word_counts: Array

    kind = "text"

    def __post_init__(self) -> None:
        # Restoring checks the arrays, which may come from a file.
        _ = self._featurizer, self._lexicon
        if self.word_counts.shape != (len(self.words),):
            raise ValueError("the words do not fit their counts")

    @classmethod
    def fit(cls, name: str, factor: Factor, weights: Array, most_features: int = MOST_FEATURES) -> Text:
        """`weights` may be empty. A feature must be in two rows, or it would only identify one."""
        from fisherline.text.features import Settings, Tally
        from fisherline.text.lexicon import Lexicon

        totals = np.bincount(factor.codes.astype(np.intp) + 1, weights if len(weights) else None)[1:].astype(float)
        used = sorted(np.flatnonzero(totals).tolist(), key=factor.levels.__getitem__)
        texts, settings = [factor.levels[at] for at in used], Settings(min_df=2, max_features=most_features)
        tally = Tally(texts, settings)
        featurizer = tally.featurizer(tally.choose(totals[used]))[0]
        sample = texts[:: 1 + sum(map(len, texts)) // _WORD_SAMPLE_CHARACTERS]
        sample = [text[: _WORD_SAMPLE_CHARACTERS // 100] for text in sample]
        lexicon = Lexicon.fit(settings.read(sample))
        return cls(name, featurizer.state(), lexicon.state(), *_common_words(sample, featurizer, lexicon))

    @property
    def width(self) -> int:
        """0 if no word is in two rows."""
        return self._featurizer.width

    def feature_names(self) -> list[str]:
        return [f"{self.name}: {name}" for name in self._featurizer.names()]

    def rows(self, factor: Factor) -> Csr:
        """Rows of unit length, in float32 with sorted columns. A missing value or one without known words is empty."""
        distinct = self._featurizer.transform([*factor.levels, ""]).to_scipy()
        distinct.sort_indices()
        return Csr.of(distinct[factor.codes.astype(np.intp)])

    def explained(self, text: str, weights: Array) -> list[tuple[str, float]]:
        """The text's phrases in order, with their parts of `rows(...) @ weights`."""
        phrases = _phrases([text], self._featurizer, self._lexicon, weights)
        return list(zip(phrases.names(np.arange(len(phrases.parts))), phrases.parts.tolist(), strict=True))

    def telling(self, weights: Array, top: int = 15) -> list[tuple[str, float]]:
        """The common whole words that most raise `rows(...) @ weights`, each with its score as a text by itself."""
        effects = self._featurizer.transform(self.words).to_scipy() @ weights
        best = np.argsort(-effects * np.log1p(self.word_counts), kind="stable")[:top]
        return [(self.words[at], float(effects[at])) for at in best if effects[at] > 0]

    def united(self, other: Text) -> Text:
        if self.feature_names() != other.feature_names() or (self._featurizer.scales != other._featurizer.scales).any():
            raise InputError(
                f"Models with a text column ({self.name!r}) merge only if they were fitted with one schema."
            )
        return self

    def places_in(self, united: Text) -> list[int]:
        return list(range(self.width))

    @cached_property
    def _featurizer(self) -> Featurizer:
        from fisherline.text.features import Featurizer

        return Featurizer.restored(self.features)

    @cached_property
    def _lexicon(self) -> Lexicon:
        from fisherline.text.lexicon import Lexicon

        return Lexicon.restored(self.lexicon)


def _phrases(texts: list[str], featurizer: Featurizer, lexicon: Lexicon, weights: Array) -> Phrases:
    from fisherline.text.phrases import phrases_of

    return phrases_of(texts, featurizer, lexicon, np.array([weights], float), np.zeros(len(texts), np.int64))


def _common_words(texts: list[str], featurizer: Featurizer, lexicon: Lexicon) -> tuple[tuple[str, ...], Array]:
    # At weights of 0 no two words join into a phrase.
    words = _phrases(texts, featurizer, lexicon, np.zeros(featurizer.width))
    places = words.first_in_texts()[0]
    _, firsts, counts = np.unique(words.numbers[places], return_index=True, return_counts=True)
    places = places[firsts]
    best = np.argsort(-counts, kind="stable")
    best = best[((counts > 1) & (words.wholeness()[places] > 0.25))[best]][:_KEPT_WORDS]
    return tuple(words.names(places[best])), counts[best]
