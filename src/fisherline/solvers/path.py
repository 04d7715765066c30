"""A penalised loss, solved for one strength of the penalty or for many in turn."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.losses.families import Family
from fisherline.losses.kinds import Logit, Loss, Softmax
from fisherline.rows.source import Rows
from fisherline.solvers.design import Design, examine_design
from fisherline.solvers.factoring import is_flat
from fisherline.solvers.newton import Minimiser, Solution, gradient_descent
from fisherline.solvers.objective import Objective
from fisherline.solvers.penalty import Penalty
from fisherline.solvers.reductions import reduced
from fisherline.solvers.starts import column_moments, null_fit, started

MOST_EXAMINED_COLUMNS = 5000
_WORD_SCALE = 0.1


@dataclass(frozen=True)
class Problem:
    """The target is one of `n_classes` classes, or else a quantity from a `family`.

    `references` marks the features of first levels, which are left out where they carry no penalty.
    """

    rows: Rows
    intercept: bool
    n_classes: int = 0
    family: Family | None = None
    references: Array | None = None

    @property
    def count(self) -> int:
        """The number of scores."""
        return self.n_classes if self.n_classes > 2 else 1

    @property
    def loss(self) -> Loss:
        return self.family.loss() if self.family else Logit() if self.n_classes == 2 else Softmax()

    def unit_penalty(self, l1_ratio: float, factors: Array, standardize: bool, words: Any = ()) -> Penalty:
        """The elastic net of strength 1, on the coefficients of standardised columns if asked."""
        scales: Any = 1.0
        if standardize:
            moments = column_moments(self.rows)
            variances = moments.scatter[0] / moments.counts[0]
            scales = np.sqrt(np.where(is_flat(variances, np.abs(moments.means[0])), 1, variances))
            # The features of `words` are weighted already. Standardising would blow up the rarest.
            scales[np.array(words, int)] = _WORD_SCALE
        return Penalty.of(l1_ratio, factors, scales, self.intercept)


class Path:
    """Each call of `solve` starts where the last one ended, with its curvature."""

    def __init__(self, problem: Problem, unit: Penalty, start: Array | None = None) -> None:
        self.problem, self.start = problem, start
        self.null = null_fit(problem.rows, problem.loss, problem.n_classes, problem.family, problem.intercept)
        self.design: Design | None = None
        free = ((unit.l1 == 0) & (unit.l2 == 0) & ~unit.fixed)[:-1]
        if problem.references is not None and problem.intercept:
            unit, free = unit.fixing(free & problem.references), free & ~problem.references
        self.candidates = np.flatnonzero(free)
        if free.any() and len(free) <= MOST_EXAMINED_COLUMNS:
            self.design = examine_design(problem.rows, self.candidates, problem.intercept)
            unit = unit.fixing(np.setdiff1d(self.candidates, self.design.kept))
        self.unit = unit
        self._smaller = None if self.design else reduced(problem.rows, unit)
        self._minimiser: Minimiser | None = None

    def solve(self, strength: float, tolerance: float | None = None, most_iterations: int | None = None) -> Solution:
        rows, unit, expand = self._smaller or (self.problem.rows, self.unit, None)
        penalty = unit.times(strength)
        if self._minimiser is None:
            null = replace(self.null, theta=self.null.theta[:, -len(unit.l1) :])
            start = None if expand else self.start
            self._minimiser = started(rows, self.problem.loss, null, penalty, self.problem.family is None, start)
        solution = self._minimiser.run(penalty, tolerance, most_iterations)
        return replace(solution, theta=expand(solution.theta)) if expand else solution

    @property
    def typical(self) -> Array | None:
        """The columns' squared spreads among ordinary rows, once `solve` has looked."""
        return self._minimiser.typical if self._minimiser and not self._smaller else None

    def objective(self) -> Objective:
        standard = np.zeros((2, self.problem.rows.shape[1]))
        standard[0] = self.design.centre if self.design else 0
        return Objective(self.problem.rows, self.problem.loss, len(self.null.theta), standard)

    def descend(self, strength: float, tolerance: float | None, most_iterations: int | None) -> Solution:
        """By plain gradient descent."""
        start = self.null.theta if self.start is None else self.start
        solution = gradient_descent(self.objective(), start, self.unit.times(strength), tolerance, most_iterations)
        # Slow progress says nothing about the distance left, so that is measured.
        least = self.solve(strength).history[-1]
        return replace(solution, converged=bool(solution.history[-1] - least <= (tolerance or 1e-6) * abs(least)))
