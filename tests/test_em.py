"""The EM loop, on the genetic linkage example of Dempster, Laird and Rubin (1977)."""

import math

import numpy as np
import pytest

from fisherline.errors import DataWarning, InputError
from fisherline.solvers.em import run_em

# The root of 197 t^2 - 15 t - 68, where the likelihood's derivative vanishes.
OPTIMUM = (15 + math.sqrt(53809)) / 394


def expect(t):
    return 125 * math.log(2 + t) + 38 * math.log(1 - t) + 34 * math.log(t), 125 * t / (2 + t)


def maximise(hidden, _):
    return (hidden + 34) / (hidden + 72)


@pytest.mark.parametrize("relative", [False, True])
def test_climbs_to_the_optimum(relative):
    climb = run_em(lambda _: 0.5, expect, maximise, max_iter=100, tol=1e-12, relative=relative)
    assert climb.converged
    assert climb.parameters == pytest.approx(OPTIMUM, abs=1e-7)
    assert climb.history[0] == expect(0.5)[0]
    assert np.diff(climb.history).min() > -1e-12


def test_no_tolerance_takes_every_round_and_can_warn():
    climb = run_em(lambda _: 0.5, expect, maximise, max_iter=50, tol=0)
    assert (climb.n_iter, climb.converged) == (50, False)
    with pytest.warns(DataWarning, match="after 50 rounds"):
        climb.warn_if_unfinished("The model")


def test_restarts_keep_the_best_and_skip_a_broken_run():
    starts = [math.nan, 0.1, 0.6, 0.9]
    climb = run_em(starts.__getitem__, expect, maximise, max_iter=1, tol=0, restarts=4)
    assert climb.log_likelihood == expect(0.6)[0]
    with pytest.raises(InputError, match="no finite likelihood"):
        run_em(starts.__getitem__, expect, maximise, max_iter=5, tol=0)
