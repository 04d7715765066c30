"""Expectation-maximisation: the one loop behind every model with hidden variables.

A round takes the expected statistics under the current parameters (E) and the parameters that suit
those statistics best (M). Neither step can lower the log-likelihood.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import DataWarning, InputError, counted
from fisherline.rows.progress import tracked

P = TypeVar("P")
S = TypeVar("S")


@dataclass(frozen=True)
class Climb(Generic[P]):
    """The end of one run.

    `history` holds each round's log-likelihood as its E step found it. The parameters come from the
    M step after the last entry, so they are at least as likely as that.
    """

    parameters: P
    history: Array
    converged: bool

    @property
    def n_iter(self) -> int:
        return len(self.history)

    @property
    def log_likelihood(self) -> float:
        return float(self.history[-1])

    def warn_if_unfinished(self, model: str) -> None:
        if not self.converged:
            message = f"{model} was still improving after {counted(self.n_iter, 'round')}. Raise max_iter or tol."
            warnings.warn(message, DataWarning, stacklevel=3)


def run_em(
    start: Callable[[int], P],
    expect: Callable[[P], tuple[float, S]],
    maximise: Callable[[S, P], P],
    *,
    max_iter: int,
    tol: float,
    relative: bool = False,
    restarts: int = 1,
    label: str = "EM",
) -> Climb[P]:
    """The most likely of `restarts` runs, of which run i begins at `start(i)`.

    `expect(parameters)` gives the log-likelihood (a total, a mean, or either plus a log prior) and the
    statistics. `maximise(statistics, parameters)` gives the next parameters; it gets the old ones so
    that it can keep what the statistics leave open. A run ends when a round changes the log-likelihood
    by less than `tol`, or than `tol` times its size if `relative`. With `tol=0` it takes every round.
    """

    def climb(parameters: P) -> Climb[P]:
        history: list[float] = []
        for _ in tracked(range(max_iter), label, max_iter):
            likelihood, statistics = expect(parameters)
            if not math.isfinite(likelihood):
                return Climb(parameters, np.array([*history, -math.inf]), False)
            parameters = maximise(statistics, parameters)
            history.append(likelihood)
            least_change = tol * max(abs(likelihood), math.ulp(1.0)) if relative else tol
            if len(history) > 1 and abs(likelihood - history[-2]) < least_change:
                return Climb(parameters, np.array(history), True)
        return Climb(parameters, np.array(history), False)

    # Only the outermost loop draws a bar, and with one run that should be the rounds.
    runs = tracked(range(restarts), label, restarts) if restarts > 1 else range(1)
    best = max((climb(start(run)) for run in runs), key=lambda result: result.log_likelihood)
    if best.log_likelihood == -math.inf:
        raise InputError(f"{label} cannot go on: the data has no finite likelihood under the parameters.")
    return best
