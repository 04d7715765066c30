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
from fisherline.solvers.small_newton import SmallNewton, is_small
from fisherline.solvers.starts import Null, column_moments, null_fit, started
from fisherline.solvers.working_set import WorkingSet, is_wide_lasso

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
    """Each call of `solve` starts where the last one ended, with its curvature.

    With `shortcuts`, a solver for small or wide data is tried first. The design is examined only if that gives up.
    """

    def __init__(self, problem: Problem, unit: Penalty, start: Array | None = None, shortcuts: bool = True) -> None:
        self.problem, self.start = problem, start
        self.null = null_fit(problem.rows, problem.loss, problem.n_classes, problem.family, problem.intercept)
        self.design: Design | None = None
        free = ((unit.l1 == 0) & (unit.l2 == 0) & ~unit.fixed)[:-1]
        if problem.references is not None and problem.intercept:
            unit, free = unit.fixing(free & problem.references), free & ~problem.references
        self.unit = unit
        self._unexamined = np.flatnonzero(free & (len(free) <= MOST_EXAMINED_COLUMNS))
        self._smaller = None if len(self._unexamined) else reduced(problem.rows, unit)
        self._minimiser: Minimiser | None = None
        self._shortcut = self._chosen_shortcut() if shortcuts else None
        if self._shortcut is None:
            self._examine()

    def _solved_problem(self) -> tuple[Rows, Penalty, Null, Array | None]:
        """The rows, unit penalty, null fit and start that the solvers get."""
        if self._smaller is None:
            return self.problem.rows, self.unit, self.null, self.start
        rows, unit, _ = self._smaller
        return rows, unit, replace(self.null, theta=self.null.theta[:, -len(unit.l1) :]), None

    def _chosen_shortcut(self) -> SmallNewton | WorkingSet | None:
        rows, unit, null, start = self._solved_problem()
        start = null.theta if start is None else start
        if unit.has_l1 and len(self._unexamined):
            return None
        if is_small(rows, self.problem.count, unit):
            return SmallNewton(rows, self.problem.loss, start, null.scale, unit)
        return WorkingSet(rows, self.problem.loss, start, null) if is_wide_lasso(rows, unit) else None

    def _examine(self) -> None:
        if len(self._unexamined):
            self.design = examine_design(self.problem.rows, self._unexamined, self.problem.intercept)
            self.unit = self.unit.fixing(np.setdiff1d(self._unexamined, self.design.kept))

    def solve(self, strength: float, tolerance: float | None = None, most_iterations: int | None = None) -> Solution:
        rows, unit, null, start = self._solved_problem()
        solver, penalty = self._shortcut or self._minimiser, unit.times(strength)
        if solver is None:
            solver = self._minimiser = started(rows, self.problem.loss, null, penalty, not self.problem.family, start)
        solution = solver.run(penalty, tolerance, most_iterations)
        if solution is None:
            self._shortcut = None
            self._examine()
            return self.solve(strength, tolerance, most_iterations)
        return replace(solution, theta=self._smaller.expand(solution.theta)) if self._smaller else solution

    @property
    def typical(self) -> Array | None:
        """The columns' squared spreads among ordinary rows, once `solve` has looked."""
        return self._minimiser.typical if self._minimiser and not self._smaller else None

    def objective(self) -> Objective:
        standard = np.zeros((2, self.problem.rows.shape[1]))
        if self.design or isinstance(self._shortcut, SmallNewton):
            standard[0] = (self.design or self._shortcut).centre  # type: ignore[union-attr]
        return Objective(self.problem.rows, self.problem.loss, len(self.null.theta), standard)

    def descend(self, strength: float, tolerance: float | None, most_iterations: int | None) -> Solution:
        """By plain gradient descent."""
        start = self.null.theta if self.start is None else self.start
        solution = gradient_descent(self.objective(), start, self.unit.times(strength), tolerance, most_iterations)
        # Slow progress says nothing about the distance left, so that is measured.
        least = self.solve(strength).history[-1]
        return replace(solution, converged=bool(solution.history[-1] - least <= (tolerance or 1e-6) * abs(least)))
