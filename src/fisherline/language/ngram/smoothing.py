"""From counts to probabilities. The three smoothings are cases of one formula, for a context h with total count t:

    P(w | h) = weight (c(h w) - discount) / (t + extra) + rest(h) P(w | h without its first word)

`rest` makes it sum to 1, and is the back-off weight. Under the unigrams lies the uniform distribution.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Codes, Floats, OutPositions, OutSingles, Singles, kernel
from fisherline.language.ngram.counting import Counts, count_ngrams
from fisherline.language.ngram.trie import ABSENT, Level, descend
from fisherline.language.sentence_model import START
from fisherline.rows.progress import tracked
from fisherline.solvers.em import run_em

FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)
# What ARPA files write for the logarithm of 0.
NEVER = -99.0


class Recipe(NamedTuple):
    """The formula's terms for one order. `discounts` are for counts of 1, 2, and 3 or more."""

    counts: Array
    discounts: Sequence[float] = (0.0, 0.0, 0.0)
    weight: float = 1.0
    # The weight in contexts that open with <s>, if it differs.
    opening_weight: float | None = None
    extra: float = 0.0


Smoothing = Callable[[int, Counts], Recipe]


@dataclass
class KneserNey:
    """Below the last order, an n-gram counts once for each different word before it, unless it opens a sentence."""

    given: Array | None
    discounts: list[Sequence[float]] = field(default_factory=list)
    fallbacks: list[int] = field(default_factory=list)

    def __call__(self, order: int, grams: Counts) -> Recipe:
        counts = grams.counts
        if len(grams.children):
            counts[grams.openings :] = grams.predecessors[grams.openings :]
        self.discounts.append(self._estimated(order, counts) if self.given is None else self.given[order - 1])
        return Recipe(counts, self.discounts[-1])

    def _estimated(self, order: int, counts: Array) -> Sequence[float]:
        """Chen and Goodman's estimate, from how many n-grams have each count from 1 to 4."""
        tally = np.zeros(5, np.int64)
        _tally_small(counts, tally)
        times, n = np.arange(1, 4), tally[1:5]
        if n[:3].all():
            discounts = times - (times + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:3]
            if (discounts > 0).all():
                return discounts
        self.fallbacks.append(order)
        return FALLBACK_DISCOUNTS


def laplace(alpha: float, n_words: int) -> Smoothing:
    """Only a whole context counts: the longest, or one back to <s>. Shorter ones pass the uniform distribution on."""
    return lambda order, grams: Recipe(
        grams.counts,
        weight=0.0 if len(grams.children) else 1.0,
        opening_weight=1.0 if order > 1 else None,
        extra=alpha * (n_words - 1),
    )


def interpolation(weights: Array) -> Smoothing:
    """Each order takes its weight of what the longer ones leave."""
    return lambda order, grams: Recipe(grams.counts, weight=weights[order - 1])


def estimate(ids: Array, n_words: int, order: int, smoothing: Smoothing) -> tuple[Level, ...]:
    """Probabilities are written over the counts, and weights over the suffixes, so little but the model is held."""
    levels: list[Level] = []
    lower, rests = np.array([1 / (n_words - 1)], np.float32), np.zeros(1, np.float32)
    children, openings = np.array([0, n_words], np.int32), 0
    for k, grams in enumerate(tracked(count_ngrams(ids, n_words, order), "Counting n-grams", order), 1):
        if k == 1:
            grams.counts[START] = 0
        counts, discounts, weight, opening_weight, extra = smoothing(k, grams)
        terms = np.array([0.0, *discounts, weight, weight if opening_weight is None else opening_weight, extra])
        scores = counts.view(np.float32)
        _smooth(children, openings, counts, grams.suffixes, lower, terms, scores, rests)
        lower, children, openings = scores, grams.children, grams.openings
        rests = grams.suffixes.view(np.float32) if k < order else np.zeros(0, np.float32)
        levels.append(Level(grams.words, scores, rests, children))
        del grams
    for values in (array for level in levels for array in (level.scores, level.backoffs)):
        with np.errstate(divide="ignore"):
            np.clip(np.log10(values, out=values), NEVER, 0, out=values)
    levels[0].scores[START] = NEVER
    return tuple(levels)


def fitted_weights(ids: Array, held_out: Array, n_words: int, order: int) -> Array:
    """The weights for `interpolation` under which the counts of `ids` make `held_out` likeliest.

    A word is drawn by the longest order that has seen its context, with that order's weight, or else handed down.
    Which order drew it is the hidden variable.
    """
    predicted = np.flatnonzero(held_out != START)
    frequencies, usable = np.zeros((order, len(predicted))), np.ones((order, len(predicted)), bool)
    levels = estimate(ids, n_words, order, interpolation(np.ones(order)))
    for k, (nodes, scores) in enumerate(descend(levels, held_out)):
        frequencies[k] = np.where(nodes == ABSENT, 0, 10 ** scores.astype(float))[predicted]
        if k + 1 < order:
            contexts, children = nodes[predicted - 1], levels[k].children
            usable[k + 1] = (contexts != ABSENT) & (children[contexts + 1] > children[contexts])

    def expect(weights: Array) -> tuple[float, tuple[Array, Array]]:
        taken = weights[:, None] * usable
        passed = np.cumprod(1 - taken[::-1], axis=0)[::-1]
        shares = np.vstack([passed[0] / (n_words - 1), taken * frequencies])
        shares[1:-1] *= passed[1:]
        totals = shares.sum(axis=0)
        shares /= totals
        # One imagined word taken and one handed down keep every weight off 0 and 1, however short the text.
        likelihood = np.log(totals).sum() + np.log(weights * (1 - weights)).sum()
        reached = (np.cumsum(shares, axis=0)[1:] * usable).sum(axis=1)
        return likelihood / len(totals), (shares[1:].sum(axis=1) + 1, reached + 2)

    climb = run_em(
        lambda _: np.full(order, 0.5), expect, lambda sums, _: sums[0] / sums[1], max_iter=2000, tol=1e-8, label="EM"
    )
    climb.warn_if_unfinished("The search for interpolation weights")
    return climb.parameters


@kernel
def _tally_small(counts: Codes, tally: OutPositions) -> None:
    for small in range(1, 5):
        total = 0
        for gram in range(len(counts)):
            total += counts[gram] == small
        tally[small] = total


@kernel
def _smooth(
    children: Codes,
    openings: int,
    counts: Codes,
    suffixes: Codes,
    lower: Singles,
    terms: Floats,
    probabilities: OutSingles,
    rests: OutSingles,
) -> None:
    """`terms` are the discounts for counts 0 to 3, the weight, the opening weight and the extra count."""
    for context in range(len(children) - 1):
        first, last = np.uint64(children[context]), np.uint64(children[context + 1])
        weight, total, given_up = terms[5 if context < openings else 4], terms[6], terms[6]
        for gram in range(first, last):
            total += counts[gram]
            given_up += terms[np.uint64(min(counts[gram], 3))]
        rest = 1 - weight + weight * given_up / total if first < last else 1.0
        for gram in range(first, last):
            own = weight * (counts[gram] - terms[np.uint64(min(counts[gram], 3))]) / total
            probabilities[gram] = own + rest * lower[np.uint64(suffixes[gram])]
        rests[context] = rest
