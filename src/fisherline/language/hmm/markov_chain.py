"""A hidden Markov model's parameters, and the passes over sequences that training and sampling make with them."""

from bisect import bisect
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.language.hmm.emissions import Measurements, Symbols
from fisherline.solvers.forward_backward import expected_counts
from fisherline.text.batches import batches, map_batches


class Chain(NamedTuple):
    start: Array
    transitions: Array
    emitter: Any

    @property
    def batch_steps(self) -> int:
        """So many steps are worth handing to a thread."""
        return min(1 << 14, max(1 << 9, (1 << 22) // self.transitions.size))

    @classmethod
    def even(cls, n_states: int, emitter: Symbols | Measurements) -> "Chain":
        return cls(np.full(n_states, 1 / n_states), np.full((n_states, n_states), 1 / n_states), emitter)


def expected_sums(chain: Chain, steps: Array, bounds: Array, backward: bool) -> list[Any]:
    """The log-likelihood and, with `backward`, the expected starts, transitions and statistics of emission."""

    def sums_of(part: Array) -> list[Any]:
        own = steps[part[0] : part[-1]]
        evidence, rows = chain.emitter.evidence(own)
        found = expected_counts(chain.start, chain.transitions, evidence, rows, part - part[0], backward)
        emitted = chain.emitter.statistics(own, found.states) if backward else []
        return [found.log_likelihood, found.first, found.transitions, *emitted]

    parts = batches(bounds, max(chain.batch_steps, len(steps) // 16))
    parts = [part for part in parts if part[-1] > part[0]] or parts
    return [sum(terms[1:], terms[0]) for terms in zip(*map_batches(sums_of, parts), strict=True)]


def walk(rows: Array, draws: Array) -> Array:
    """A path through rows of probabilities, of which the last is for the first step."""
    totals = (rows.cumsum(axis=1) / rows.cumsum(axis=1)[:, -1:]).tolist()
    path = accumulate(draws.tolist(), lambda state, draw: bisect(totals[state], draw), initial=-1)
    return np.fromiter(path, np.int64)[1:]
