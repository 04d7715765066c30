"""The probability of a sentence, with each word depending on the few before it."""

import os
import warnings
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import DataWarning, InputError, listing
from fisherline.language.ngram import smoothing as smoothings
from fisherline.language.ngram.counting import numbered
from fisherline.language.ngram.scorer import Scorer
from fisherline.language.ngram.trie import MAX_ORDER, checked_levels, next_probabilities
from fisherline.language.sentence_model import (
    MARKERS,
    START,
    UNITS,
    UNKNOWN,
    Sentence,
    SentenceModel,
    held_out_ids,
    marked_vocabulary,
)
from fisherline.models.inputs import check_choice, check_number
from fisherline.text.batches import map_texts

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

SMOOTHINGS = ("kneser-ney", "interpolation", "laplace")

# A handful of weights is settled long before this many words.
_ENOUGH_HELD_OUT = 200_000


class NgramModel(SentenceModel):
    """Sentences are lists of tokens, or strings that are cut by `unit`: "word", "character" or "text".

    Words seen under `min_count` times become <unk>. `alpha` is Laplace's added count. `discounts` fixes
    Kneser-Ney's, as one number or three for each order, instead of estimating them.
    """

    kind = "ngram"
    title = "N-gram language model"
    _saved = ("levels_", "vocabulary_", "discounts_", "weights_", "diagnostics_")

    def __init__(
        self,
        order: int = 3,
        smoothing: str = "kneser-ney",
        *,
        unit: str = "word",
        min_count: int = 1,
        alpha: float = 1.0,
        discounts: Sequence[Any] | None = None,
    ) -> None:
        self.order = order
        self.smoothing = smoothing
        self.unit = unit
        self.min_count = min_count
        self.alpha = alpha
        self.discounts = discounts

    def fit(self, sentences: Iterable[Sentence], held_out: Iterable[Sentence] | None = None) -> Self:
        """`sentences` is read once, so it may be a stream. Empty ones are left out.

        Interpolation fits its weights on `held_out`, or else on every tenth sentence before counting them all.
        """
        check_number("order", self.order, 1, MAX_ORDER, whole=True)
        check_choice("smoothing", self.smoothing, SMOOTHINGS)
        check_choice("unit", self.unit, UNITS)
        check_number("min_count", self.min_count, 1, whole=True)
        check_number("alpha", self.alpha, 1e-12, 1e12)
        for name, given, owner in (
            ("Held-out text", held_out is not None, "interpolation"),
            ("alpha", self.alpha != 1, "laplace"),
            ("discounts", self.discounts is not None, "kneser-ney"),
        ):
            if given and self.smoothing != owner:
                raise InputError(f"{name} is only for the smoothing {owner!r}, and this is {self.smoothing!r}.")
        kneser_ney, weights = smoothings.KneserNey(self._given_discounts()), None
        vocabulary, ids = numbered(sentences, self.unit, self.min_count)
        smoothing: smoothings.Smoothing = kneser_ney
        if self.smoothing == "laplace":
            smoothing = smoothings.laplace(self.alpha, len(vocabulary))
        elif self.smoothing == "interpolation":
            parts = _divided(ids) if held_out is None else (ids, held_out_ids(held_out, vocabulary, self.unit))
            weights = smoothings.fitted_weights(*parts, len(vocabulary), self.order)
            smoothing = smoothings.interpolation(weights)
            del parts
        self.levels_ = smoothings.estimate(ids, len(vocabulary), self.order, smoothing)
        self.vocabulary_, self.weights_, self._scorer = vocabulary, weights, Scorer(self.levels_)
        self.discounts_ = np.array(kneser_ney.discounts, float) if smoothing is kneser_ney else None
        self.diagnostics_: tuple[str, ...] = ()
        if kneser_ney.fallbacks:
            self.diagnostics_ = (
                f"The text is too small or too repetitive to estimate the discounts of order "
                f"{listing(kneser_ney.fallbacks, MAX_ORDER)}, so they are {listing(smoothings.FALLBACK_DISCOUNTS)}.",
            )
            # An alphabet has no rare letters to speak of, and that is no fault of the text.
            if kneser_ney.fallbacks != [1]:
                warnings.warn(self.diagnostics_[0], DataWarning, stacklevel=2)
        return self

    def _given_discounts(self) -> Array | None:
        if self.discounts is None:
            return None
        try:
            given = np.array([np.broadcast_to(each, 3) for each in self.discounts], float)
            if len(given) == self.order and ((given >= 0) & (given <= [1, 2, 3])).all():
                return given
        except (TypeError, ValueError):
            pass
        raise InputError("discounts needs, for each order, a number from 0 to 1, or three that are at most 1, 2 and 3.")

    def _totals(self, sentences: Iterable[Sentence]) -> Array:
        self._check_fitted()
        in_steps = super()._totals
        plain = self.unit == "word" and type(sentences) is list and set(map(type, sentences)) == {str}
        if not plain or self._scorer.table is None:
            return in_steps(sentences)

        def totals_of(lines: Sequence[str]) -> Array:
            totals = self._scorer.totals(lines, self.vocabulary_)
            return in_steps(lines) if totals is None else totals

        parts = map_texts(totals_of, sentences, "Scoring")  # type: ignore[arg-type]
        return np.concatenate(parts) if parts[1:] else parts[0]

    def _scores(self, ids: Array) -> Array:
        return self._scorer(ids)

    def _next_probabilities(self, history: Array) -> Array:
        return next_probabilities(self.levels_, history)

    def to_arpa(self, path: str | os.PathLike[str]) -> None:
        """Write the text format that KenLM and SRILM read, gzipped if the name ends in .gz."""
        from fisherline.language.ngram.arpa_writer import write_arpa

        self._check_fitted()
        write_arpa(path, self.vocabulary_, self.levels_, self.unit)

    @classmethod
    def from_arpa(cls, path: str | os.PathLike[str], *, unit: str | None = None, encoding: str | None = None) -> Self:
        """A model from any toolkit's ARPA file, plain or gzipped. Its unit is "word" unless it says otherwise."""
        from fisherline.language.ngram.arpa_reader import read_arpa

        check_choice("unit", unit, (None, *UNITS))
        vocabulary, levels, unit, notes = read_arpa(path, unit, encoding)
        model = cls(len(levels), unit=unit)
        model.levels_, model.vocabulary_, model.diagnostics_ = levels, vocabulary, notes
        model.discounts_, model.weights_, model._scorer = None, None, Scorer(levels)
        for note in notes:
            warnings.warn(f"{path}: {note}", DataWarning, stacklevel=2)
        return model

    def summary(self) -> "Summary":
        from fisherline.analysis.summary import Summary

        self._check_fitted()
        table: dict[str, Any] = {
            "order": np.arange(len(self.levels_)) + 1,
            "ngrams": [len(level.words) for level in self.levels_],
        }
        if self.discounts_ is not None:
            table |= zip(("discount_1", "discount_2", "discount_3"), self.discounts_.T, strict=True)
        if self.weights_ is not None:
            table["weight"] = self.weights_
        imported = self.smoothing == "kneser-ney" and self.discounts_ is None
        facts = {"order": len(self.levels_), "smoothing": "as imported" if imported else self.smoothing}
        facts |= {"unit": self.unit, "distinct_tokens": len(self.vocabulary_) - len(MARKERS)}
        summary = Summary(self.title, facts, notes=list(self.diagnostics_))
        summary.add("orders", "Orders", table)
        return summary

    def state(self) -> dict[str, Any]:
        return super().state() | {"vocabulary_": self.vocabulary_.to_arrays()}

    def restore(self, state: dict[str, Any]) -> None:
        check_choice("unit", self.unit, UNITS)
        vocabulary = marked_vocabulary(state["vocabulary_"])
        levels = checked_levels(state["levels_"], len(vocabulary))
        super().restore(state | {"vocabulary_": vocabulary, "levels_": levels, "_scorer": Scorer(levels)})


def _divided(ids: Array) -> tuple[Array, Array]:
    """The sentences to count and those held out: every tenth, or fewer of a large text, or the last of under ten."""
    starts = np.flatnonzero(ids == START)
    if len(starts) == 1:
        # With nothing to hold out, one unknown word keeps the weights modest.
        return ids, np.array([START, UNKNOWN], np.int32)
    step = min(len(starts), max(10, len(ids) // _ENOUGH_HELD_OUT))
    held = np.repeat(np.arange(1, len(starts) + 1) % step == 0, np.diff(starts, append=len(ids)))
    return ids[~held], ids[held]
