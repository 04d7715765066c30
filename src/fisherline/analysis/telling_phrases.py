"""A text classifier in words: the phrases that tell each class, and each text's score phrase by phrase."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.rules.linear import LinearRule
from fisherline.rules.rule import Rule
from fisherline.text.features import Featurizer
from fisherline.text.lexicon import Lexicon
from fisherline.text.phrases import Phrases, phrases_of

if TYPE_CHECKING:
    import polars as pl

_SAMPLE_CHARACTERS = 2_000_000
_TEXT_CHARACTERS = 10_000
_KEPT_FOR_CLASS = 100


class Telling(NamedTuple):
    """Sorted by class, the most telling first. A phrase is in `within` of the class's texts, `beyond` of the rest."""

    codes: Array
    phrases: Sequence[str]
    effects: Array
    within: Array
    beyond: Array


class Wording(NamedTuple):
    """What explanations need from the training texts."""

    lexicon: Lexicon
    telling: Telling

    def state(self) -> tuple:
        return self.lexicon.state(), tuple(self.telling)

    @classmethod
    def restored(cls, state: tuple, n_classes: int) -> "Wording":
        telling = Telling(*state[1])
        if len(set(map(len, telling))) > 1 or not np.isin(telling.codes, range(n_classes)).all():
            raise ValueError("the telling phrases do not fit the classes")
        return cls(Lexicon.restored(state[0]), telling)


def sample_texts(texts: list[str], codes: Array, weights: Array) -> tuple[list[str], Array]:
    """Enough texts to find the telling phrases in, and their codes. Small classes are taken whole."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(weights))
    rows = rows[np.argsort(codes[rows].astype(np.int16), kind="stable")]
    turns = _ranks(codes[rows])
    rows = rows[np.argsort(turns, kind="stable")]
    sizes = np.minimum(np.fromiter(map(len, texts), np.int64, len(texts))[rows], _TEXT_CHARACTERS) + 10
    rows = rows[np.cumsum(sizes) <= _SAMPLE_CHARACTERS]
    return [texts[row][:_TEXT_CHARACTERS] for row in rows.tolist()], codes[rows]


def wording(texts: list[str], codes: Array, featurizer: Featurizer, rule: Rule, n_classes: int) -> Wording:
    lexicon = Lexicon.fit(featurizer.settings.read(texts))
    if not isinstance(rule, LinearRule):
        return Wording(lexicon, Telling(np.empty(0, np.int64), [], *np.empty((3, 0))))
    codes = codes.astype(np.int64)
    return Wording(lexicon, _telling(_toward(texts, codes, featurizer, lexicon, rule)[0], codes, n_classes))


def _toward(
    texts: list[str], codes: Array, featurizer: Featurizer, lexicon: Lexicon, rule: LinearRule
) -> tuple[Phrases, Array]:
    """The parts of each text's score for its class in `codes`, and its intercept."""
    if rule.shape[0] > 1:
        return phrases_of(texts, featurizer, lexicon, rule.weights, codes), rule.intercept[codes]
    phrases, signs = phrases_of(texts, featurizer, lexicon, rule.weights, np.zeros_like(codes)), 2 * codes - 1
    return replace(phrases, parts=phrases.parts * signs[phrases.texts]), rule.intercept * signs


def _telling(phrases: Phrases, codes: Array, n_classes: int) -> Telling:
    """A phrase ranks by what it adds to a text of the class, how many have it, and how few other texts do."""
    places, inverse = phrases.first_in_texts()
    numbers, texts = phrases.numbers[places], phrases.texts[places]
    keys, firsts, group, within = np.unique(numbers * n_classes + codes[texts], True, True, True)
    effects = np.bincount(group, np.bincount(inverse, phrases.parts)) / within
    classes, sizes = keys % n_classes, np.bincount(codes, minlength=n_classes)
    beyond = (np.bincount(numbers)[keys // n_classes] - within) / np.maximum(len(codes) - sizes[classes], 1)
    share = within / sizes[classes]
    strengths = effects * np.sqrt(within) * np.maximum(1 - beyond / share, 0) ** 2
    strengths *= phrases.wholeness()[places[firsts]]
    # One text does not make a phrase telling, and its words are not for the model file.
    order = np.flatnonzero((strengths > 0) & (within > 1))
    order = order[np.lexsort((-strengths[order], classes[order]))]
    order = order[_ranks(classes[order]) < _KEPT_FOR_CLASS]
    return Telling(classes[order], phrases.names(places[firsts[order]]), effects[order], share[order], beyond[order])


def _ranks(codes: Array) -> Array:
    """Each item's place among the equal ones of a sorted array."""
    return np.arange(len(codes)) - codes.searchsorted(codes)


def text_series(texts: Sequence[str]) -> "pl.Series":
    """Polars cannot hold a lone surrogate, so one is spelled out."""
    import polars as pl

    return pl.Series([text.encode(errors="backslashreplace").decode() for text in texts], dtype=pl.String)


def telling_table(telling: Telling, classes: Array, top: int) -> "pl.DataFrame":
    import polars as pl

    columns = {
        "class": text_series(list(map(str, classes))).gather(telling.codes),
        "phrase": text_series(telling.phrases),
        "effect": telling.effects,
        "in_class": telling.within,
        "in_others": telling.beyond,
    }
    return pl.DataFrame(columns).filter(_ranks(telling.codes) < top)


def explanation_table(
    texts: list[str], codes: Array, classes: Array, featurizer: Featurizer, lexicon: Lexicon, rule: LinearRule
) -> "pl.DataFrame":
    import polars as pl

    phrases, intercepts = _toward(texts, codes, featurizer, lexicon, rule)
    rows = np.append(np.arange(len(texts)), phrases.texts)
    columns = {
        "row": rows,
        "class": pl.Series(classes.tolist()).gather(codes[rows]),
        "phrase": text_series(["(Intercept)"] * len(texts) + phrases.names(np.arange(len(phrases.parts)))),
        "contribution": np.append(intercepts, phrases.parts),
    }
    return pl.DataFrame(columns).sort("row", maintain_order=True)
