"""Cross-validation of a penalty along warm-started paths, one for each fold and share of L1."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.models.training import Training
from fisherline.rows.folds import stratified_folds
from fisherline.rows.progress import tracked
from fisherline.rows.source import ArrayRows, Rows, in_memory
from fisherline.rows.threads import ordered_map, single_blas
from fisherline.solvers.newton import DEFAULT_TOLERANCE
from fisherline.solvers.path import Path

_AUTOMATIC_STEPS = 23
_AUTOMATIC_TOLERANCE = 1e-5
_MOST_PARALLEL_ENTRIES = 2**23
_TUNING_ROWS = 100_000

# The rows to fit on, and a call that gives those to score.
Split = tuple[Training, Callable[[], Rows]]


@dataclass
class Search:
    """`scores` and `iterations` are over (folds, ratios, strengths), and `thetas` also over (scores, p + 1)."""

    strengths: Array
    scores: Array
    thetas: Array
    iterations: Array
    converged: bool

    def best(self, folds: Any = slice(None)) -> tuple[int, int]:
        """The ratio and strength with the best mean score; of equals, the strongest."""
        order = np.argsort(-self.strengths, kind="stable")
        at, ratio = np.unravel_index(self.scores[folds].mean(axis=0).T[order].argmax(), self.scores.shape[:0:-1])
        return int(ratio), int(order[at])

    def unbiased_thetas(self) -> list[Array]:
        """Each fold's fit at the penalty that scores best on the other folds."""
        folds = np.arange(len(self.scores))
        return [self.thetas[(fold, *self.best(folds != fold))] for fold in folds]


def held_out_rows(training: Training, positions: Array) -> Rows:
    return ArrayRows(training.rows.collect().take(positions))


def fold_splits(training: Training, folds: Sequence[Array]) -> list[Split]:
    return [(training.without(fold), functools.partial(held_out_rows, training, fold)) for fold in folds]


def drawn_splits(training: Training, count: int) -> list[Split]:
    return [(kept, functools.partial(lambda rows: rows, held)) for kept, held in training.drawn_folds(count)]


def tuning_splits(training: Training, count: int, seed: int, stratified: bool) -> tuple[Training, list[Split]]:
    """The rows to tune on, and their folds. The best summed penalty hardly depends on their number."""
    training = training.thinned(max(_TUNING_ROWS, 20 * training.rows.shape[1]))
    if not in_memory(training.rows):
        return training, drawn_splits(training, count)
    whole = training.rows.collect()
    strata = whole.y if stratified else np.zeros(len(whole), int)
    return training, fold_splits(training, stratified_folds(strata, count, seed, whole.row_weights()))


def automatic_strengths(strongest: float) -> Array:
    return strongest * 10.0 ** (-np.arange(_AUTOMATIC_STEPS) / 2)


def search_penalty(
    model: Any,
    training: Training,
    splits: Sequence[Split],
    ratios: Sequence[float],
    strengths: Array,
    score: Callable[[Rows, Array], float],
    automatic: bool,
) -> Search:
    """A higher `score` is better.

    An `automatic` search only has to find the best strength, so it fits less tightly and stops once past it.
    """
    (n_rows, width), order = training.rows.shape, np.argsort(-strengths, kind="stable")
    shape = len(splits), len(ratios), len(strengths)
    thetas = np.zeros((*shape, model._problem(training).count, width + 1))
    found = Search(strengths, np.zeros(shape), thetas, np.zeros(shape, int), True)
    tolerance = model.tol or (_AUTOMATIC_TOLERANCE if automatic else DEFAULT_TOLERANCE)
    paused: dict[tuple[int, int], Path] = {}

    def advance(task: tuple[int, Array]) -> None:
        fold, steps = task
        kept, held_out = splits[fold][0], splits[fold][1]()
        for r, ratio in enumerate(ratios):
            if (path := paused.pop((fold, r), None)) is None:
                problem = model._problem(kept)
                path = Path(problem, model._unit_penalty(problem, training, ratio))
            for at in steps:
                solution = path.solve(strengths[at], tolerance, model.max_iter)
                thetas[fold, r, at], found.iterations[fold, r, at] = solution.theta, solution.n_iter
                found.scores[fold, r, at] = score(held_out, solution.theta)
                found.converged &= solution.converged
            if automatic:
                paused[fold, r] = path

    # Small problems keep the threads busier with a fold each than with a share of every pass.
    run = (
        ordered_map
        if in_memory(training.rows) and (training.rows.entries or n_rows * width) <= _MOST_PARALLEL_ENTRIES
        else map
    )
    with single_blas():
        if not automatic:
            tasks = [(fold, order) for fold in range(len(splits))]
            list(tracked(run(advance, tasks), "Choosing the penalty", len(splits)))
            return found
        for at in tracked(range(len(strengths)), "Choosing the penalty", None):
            list(run(advance, [(fold, order[at : at + 1]) for fold in range(len(splits))]))
            if _is_past_best(found.scores[:, :, : at + 1].mean(axis=0).max(axis=0)):
                break
    tried = np.s_[:, :, : at + 1]
    return Search(strengths[: at + 1], found.scores[tried], thetas[tried], found.iterations[tried], found.converged)


def _is_past_best(means: Array) -> bool:
    """Under a strong penalty the score is flat too, so a plateau counts only once it has risen or is long."""
    stalled = len(means) > 2 and means[-2:].max() <= means[:-2].max() + 1e-4 * abs(means[-1])
    return bool(stalled and (means.max() > means[0] + 0.01 * abs(means[0]) or len(means) > 10))
