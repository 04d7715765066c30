"""Newton's method with a line search, for any objective that gives a value, a gradient and a curvature.

Where the exact Hessian is cheap, every step uses it. Elsewhere a cheaper curvature preconditions L-BFGS,
is refreshed when that saves passes, and is exchanged for a better one if progress stays slow.
"""

import math
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from fisherline.arrays import Array
from fisherline.rows.progress import tracked
from fisherline.solvers.memory import Memory
from fisherline.solvers.metric import Metric
from fisherline.solvers.objective import Evaluation, checked
from fisherline.solvers.penalty import Penalty
from fisherline.solvers.plans import CHEAP_COST, Plan

# The promise is 1e-6 of the objective, and the distance from it is only estimated.
DEFAULT_TOLERANCE = 5e-8
EXACT_TOLERANCE = 1e-13
MOST_ITERATIONS = 5000
_MOST_ESCAPES = 10
_FIRST_PLAN_COST = 30
_TRIAL_COST = 12


class Smooth(Protocol):
    @property
    def has_true_curvature(self) -> bool: ...

    def plans(self) -> list[Plan]: ...

    def evaluate(self, theta: Array, plan: Plan | None = None) -> Evaluation: ...


@dataclass
class Solution:
    """`loss` leaves out the penalty. `history` has the whole objective after each iteration.

    `next_step` is the one that would have followed, for a caller who is about to evaluate the objective anyway.
    """

    theta: Array
    loss: float
    converged: bool
    history: list[float]
    next_step: Array | float = 0.0

    @property
    def n_iter(self) -> int:
        return max(1, len(self.history) - 1)


class Minimiser:
    """Keeps its place and its curvature between runs, so that a path of penalties costs little more than one."""

    def __init__(
        self,
        objective: Smooth,
        starts: list[Array],
        scale: float,
        plans: list[Plan] | None = None,
        typical: Array | None = None,
        thrifty: bool = False,
        sparse: bool = False,
    ) -> None:
        """Of `starts`, the first whose loss is no worse than `scale`, that of a model without features, is used.

        `typical` has each column's squared spread among ordinary rows, or 0 where that is unknown.
        A `thrifty` run ends at the usual tolerance however cheap the Hessian. `sparse` columns are seldom much
        correlated, so a diagonal gets a trial before a dear curvature does.
        """
        self.typical, self.thrifty = typical, thrifty
        self.objective, self.scale = objective, scale
        self.plans = plans or objective.plans()
        self.rung = max((at for at, plan in enumerate(self.plans) if plan.cost <= _FIRST_PLAN_COST), default=0)
        while self.rung and self.plans[self.rung - 1].form == self.plan.form:
            self.rung -= 1
        # The rung that a trial of the diagonal goes on to, and the passes that the trial has taken.
        self.untried, self.trial_passes = 0, 0
        if sparse and self.plan.cost > _TRIAL_COST and self.plans[0].form == "diagonal":
            self.untried, self.rung = self.rung, 0
        for self.theta in starts:
            self.at = objective.evaluate(self.theta, self.plan)
            if self.at.is_finite() and self.at.value <= scale:
                break
        self.curvature = checked(self.at).curvature
        self.memory = Memory()
        self.age = 0

    @property
    def plan(self) -> Plan:
        return self.plans[self.rung]

    def _metric(self, penalty: Penalty) -> Metric:
        assert self.curvature is not None
        return Metric(self.curvature, len(self.theta), penalty)

    def run(self, penalty: Penalty, tolerance: float | None = None, most_iterations: int | None = None) -> Solution:
        metric = self._metric(penalty)
        exact = metric.is_whole and self.plan.terms == math.inf and self.objective.has_true_curvature
        small = exact and self.plan.cost <= CHEAP_COST and tolerance is None
        if tolerance is None:
            tolerance = EXACT_TOLERANCE if small and not self.thrifty else DEFAULT_TOLERANCE
        self.memory.set_ridge(penalty.l2)
        value = self.at.value + penalty.value(self.theta)
        history, gaps, length, boost, on_rung, escapes = [value], [], 1.0, 1.0, 0, 0
        for _ in tracked(range(most_iterations or MOST_ITERATIONS), "Fitting", None):
            gradient = self.at.gradient + penalty.l2 * self.theta
            step = self.memory.direction(metric, self.theta, gradient)
            promised = penalty.l1_value(self.theta) - penalty.l1_value(self.theta + step) - np.vdot(gradient, step)
            gaps.append(max(promised, 1e-300) / 2)
            goal = tolerance * abs(value) + EXACT_TOLERANCE * 1e-3 * self.scale
            newton = metric.is_whole and self.age == 0 and self.plan.terms == math.inf
            exact_end = newton and gaps[-1] <= goal
            may_end = (self.thrifty or not small) and (length == 1 or not penalty.has_l1)
            if exact_end or (may_end and _remaining(gaps[-1], history, metric.is_whole) <= goal):
                if escapes == _MOST_ESCAPES or not self._escape(metric, gradient, value, goal):
                    found_best = self._solution(self.theta + step * exact_end, penalty, True, history)
                    return replace(found_best, next_step=0.0 if exact_end else step)
                metric, value, escapes = self._metric(penalty), self.at.value + penalty.value(self.theta), escapes + 1
                history.append(value)
                continue

            on_rung, self.trial_passes = on_rung + 1, self.trial_passes + 1
            if self.untried and self._trial_failed(gaps, goal):
                self.rung, self.untried, on_rung, refresh = self.untried, 0, 0, True
            elif self.rung + 1 < len(self.plans) and on_rung > 15 + 4 * self.plans[self.rung + 1].cost:
                self.rung, on_rung, refresh = self.rung + 1, 0, True
            else:
                refresh = (small and (self.plan.cost <= 1 or not self.thrifty)) or self._worth_refreshing(gaps, goal)
            found = self._search(step, promised, value, penalty, boost, self.plan if refresh else None)
            if found is None:
                if self.age == 0 and not self.memory.pairs:
                    # Rounding hides any further decrease.
                    return self._solution(
                        self.theta, penalty, gaps[-1] <= 1e-7 * abs(value) + 1e-12 * self.scale, history
                    )
                self.memory.clear()
                self.at, refresh = self.objective.evaluate(self.theta, self.plan), True
            else:
                theta, at, value, length = found
                # Where the loss flattens like an exponential, Newton's steps fall short time after time.
                flattening = np.vdot(at.gradient + penalty.l2 * theta, step) < -0.3 / length * promised
                boost = 1.6 if flattening and length >= 1 and self.age == 0 and refresh and not penalty.has_l1 else 1.0
                self.memory.add(theta - self.theta, at.gradient - self.at.gradient)
                self.theta, self.at, self.age = theta, at, self.age + 1
                if len(theta) > 1 and penalty.has_l1:
                    self.theta = penalty.least_of_shifts(theta)
                    value = at.value + penalty.value(self.theta)
                history.append(value)
            if refresh:
                self.curvature = self.at.curvature or self.objective.evaluate(self.theta, self.plan).curvature
                metric, self.age = self._metric(penalty), 0
                if metric.is_whole and self.objective.has_true_curvature:
                    self.memory.clear()
        return self._solution(self.theta, penalty, False, history)

    def _escape(self, metric: Metric, gradient: Array, value: float, goal: float) -> bool:
        """Whether a step on the columns that an outlier dominates got anywhere.

        A row with a huge value keeps a huge curvature long after its loss has gone, which makes Newton's steps
        tiny and hides what the other rows could gain. This step takes its curvature from the ordinary rows.
        """
        if self.typical is None:
            return False
        penalty, diagonal = metric.penalty, metric.diagonal.reshape(self.theta.shape)
        ordinary = diagonal[:, -1:] * np.append(self.typical, 0) + penalty.l2
        suspect = (diagonal > 30 * ordinary) & np.append(self.typical > 0, False) & ~penalty.fixed
        if not suspect.any():
            return False
        shrunk = np.sign(gradient) * np.maximum(np.abs(gradient) - penalty.l1, 0)
        slopes = np.where(self.theta == 0, shrunk, gradient + penalty.l1 * np.sign(self.theta))
        step = np.where(suspect, -slopes / np.where(suspect, ordinary, 1), 0)
        promised = -float(np.vdot(slopes, step))
        found = self._search(step, promised, value, penalty, 1.0, None) if promised > 2 * goal else None
        if found is None:
            return False
        self.theta, self.at, self.age = found[0], self.objective.evaluate(found[0], self.plan), 0
        self.curvature = self.at.curvature
        self.memory.clear()
        return True

    def _solution(self, theta: Array, penalty: Penalty, converged: bool, history: list[float]) -> Solution:
        loss = self.at.value + float(np.vdot(self.at.gradient, theta - self.theta)) * (not penalty.is_zero)
        return Solution(penalty.least_of_shifts(theta) if len(theta) > 1 else theta, loss, bool(converged), history)

    def _worth_refreshing(self, gaps: list[float], goal: float) -> bool:
        cost = self.plan.cost
        if self.age + 1 < 0.5 * cost * (1 + len(gaps) / 40) or (
            self.plan.form == "diagonal" and self.age < len(gaps) / 2
        ):
            return False
        if len(gaps) < 2:
            return self.age > 20 or gaps[0] > 0.05 * abs(self.at.value)
        return _passes_left(gaps, goal, max(1, min(self.age, 4))) > 2.5 + cost

    def _trial_failed(self, gaps: list[float], goal: float) -> bool:
        cost = self.plans[self.untried].cost
        return self.trial_passes > cost + 8 or (len(gaps) > 4 and _passes_left(gaps, goal, 4) > cost + 8)

    def _search(
        self, step: Array, promised: float, value: float, penalty: Penalty, length: float, plan: Plan | None
    ) -> tuple[Array, Evaluation, float, float] | None:
        """Backtrack until Armijo's condition holds: (parameters, evaluation, objective, length of the step)."""
        rounding = 1e-15 * (abs(value) + 1e-3 * self.scale)
        while length * promised > rounding:
            theta = self.theta + length * step
            at = self.objective.evaluate(theta, plan)
            with np.errstate(all="ignore"):
                new = at.value + penalty.value(theta) if at.is_finite() else math.inf
            if new <= value - 1e-4 * length * promised:
                return theta, at, new, length
            best = 0.5 * length * promised / (new - value + length * promised)
            length = (
                1.0 if length > 1 else length * (min(0.5, max(0.1, best)) if new < value + 1e6 * self.scale else 0.01)
            )
            plan = None
        return None


def _passes_left(gaps: list[float], goal: float, span: int) -> float:
    """At the rate of the last `span` iterations."""
    span = min(len(gaps) - 1, span)
    # A model that fits every row exactly has a goal of 0.
    wanted, now, before = (math.log(max(each, 1e-300)) for each in (goal, gaps[-1], gaps[-1 - span]))
    return (wanted - now) / min((now - before) / span, math.log(0.99))


def _remaining(gap: float, history: list[float], whole: bool) -> float:
    """How far the objective still is from its least: the model's figure, or the trend's if that is worse."""
    window = min((len(history) - 1) // 2, 1 if whole else 4)
    if window == 0:
        return gap * (10 if whole else 1e4)
    recent, before = history[-1 - window] - history[-1], history[-1 - 2 * window] - history[-1 - window]
    rate = min(recent / before, 0.95) if before > 0 else 0.95
    return max(gap, recent * rate / (1 - rate))


def gradient_descent(
    objective: Smooth, theta: Array, penalty: Penalty, tolerance: float | None, most_iterations: int | None
) -> Solution:
    """Plain (proximal) gradient descent with backtracking, for comparison. It cannot tell whether it converged."""
    at, length = checked(objective.evaluate(theta)), 1.0
    history = [at.value + penalty.value(theta)]
    tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
    for _ in tracked(range(most_iterations or MOST_ITERATIONS), "Fitting", None):
        length *= 2
        while length > 1e-300:
            length /= 1.5
            moved = theta - length * at.gradient * ~penalty.fixed
            moved = np.sign(moved) * np.maximum(np.abs(moved) - length * penalty.l1, 0) / (1 + length * penalty.l2)
            trial, change = objective.evaluate(moved), moved - theta
            if trial.value <= at.value + np.vdot(at.gradient + change / (2 * length), change):
                theta, at = moved, trial
                break
        history.append(at.value + penalty.value(theta))
        if history[-2] - history[-1] <= 1e-6 * tolerance * history[-1]:
            break
    return Solution(theta, at.value, False, history)
