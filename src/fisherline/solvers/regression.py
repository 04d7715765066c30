"""A logistic or generalised linear fit from start to end: the estimate, then what can be said about it."""

from dataclasses import dataclass, field, replace

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.losses.families import Family
from fisherline.rows.source import LIGHT, NOTHING, Block
from fisherline.solvers import separation
from fisherline.solvers.dispersion import LARGEST_THETA, estimate_theta
from fisherline.solvers.findings import Finding
from fisherline.solvers.firth import FirthObjective
from fisherline.solvers.householder import least_squares
from fisherline.solvers.information import Information, sandwich
from fisherline.solvers.newton import Minimiser, Solution
from fisherline.solvers.objective import Evaluation, checked
from fisherline.solvers.path import MOST_EXAMINED_COLUMNS, Path, Problem
from fisherline.solvers.penalty import Penalty
from fisherline.solvers.plans import MOST_PAIRED_CLASSES, exact_plan, is_narrow

_UNPENALISED_TOLERANCE = 1e-12
_CHEAP_WORK = 2e8
_MOST_KEPT_COVARIANCE = 1000


@dataclass(frozen=True)
class Settings:
    tolerance: float | None = None
    most_iterations: int | None = None
    firth: bool = False
    gradient_descent: bool = False
    start: Array | None = None
    infer: bool = True


@dataclass
class Statistics:
    """Arrays have a row for each score (for the softmax, each class after the first), with the intercept last.

    `reason` says why there are no standard errors, if there are none. `n_rows` counts a weight of k as k rows.
    """

    n_rows: float
    n_parameters: int
    deviance: float
    null_deviance: float
    log_likelihood: float | None
    left_out: Array
    penalised: bool = False
    is_maximum_likelihood: bool = True
    reason: str | None = None
    pearson: float | None = None
    dispersion: float = 1.0
    std_errors: Array | None = None
    robust_std_errors: Array | None = None
    covariance: Array | None = None
    theta_std_error: float | None = None

    @property
    def residual_df(self) -> float:
        return self.n_rows - self.n_parameters


@dataclass
class Regression:
    solution: Solution
    family: Family | None
    statistics: Statistics
    totals: Array
    findings: list[Finding] = field(default_factory=list)


def regress(problem: Problem, unit: Penalty, strength: float, settings: Settings, robust: bool = False) -> Regression:
    """The robust covariance is summed only where that is cheap, unless `robust` asks for it."""
    family = problem.family
    if family is None or family.name != "negative-binomial" or family.theta:
        return _regress(problem, unit, strength, settings, robust)
    # The coefficients and theta are nearly orthogonal, so fitting each in turn takes few rounds.
    for _ in range(100):
        path = Path(replace(problem, family=family), unit, settings.start)
        settings = replace(settings, start=path.solve(strength, _UNPENALISED_TOLERANCE).theta)
        assert settings.start is not None
        previous, (theta, error) = family.theta, estimate_theta(problem.rows, family, settings.start)
        family = replace(family, theta=theta)
        if settled := abs(theta - previous) <= 1e-7 * theta * max(1, theta / 100):
            break
    result = _regress(replace(problem, family=family), unit, strength, settings, robust)
    result.statistics.theta_std_error = error
    if theta == LARGEST_THETA:
        result.findings.append(Finding("The counts vary no more than Poisson's, so theta has no finite estimate."))
    elif not settled:
        result.solution.converged = False
        result.findings.append(Finding("The estimate of theta did not settle.", converged=False))
    return result


def _regress(problem: Problem, unit: Penalty, strength: float, settings: Settings, robust: bool) -> Regression:
    plain = not (settings.firth or settings.gradient_descent or (_is_least_squares(problem) and not strength))
    path = Path(problem, unit if strength else unit.times(0), settings.start, shortcuts=plain)
    count, width = len(path.null.theta), problem.rows.shape[1]
    inferable = settings.infer and count <= MOST_PAIRED_CLASSES and count * width <= MOST_EXAMINED_COLUMNS
    information, marks = None, None
    if settings.firth:
        if not inferable:
            raise InputError(f"Firth's correction is limited to {MOST_EXAMINED_COLUMNS:,} coefficients.")
        solution, information = _firth(path, settings)
    elif settings.gradient_descent:
        solution = path.descend(strength, settings.tolerance, settings.most_iterations)
        if solution.converged and path.unit.is_zero and inferable:
            information = _information(path, solution.theta)[0]
    elif not path.unit.is_zero:
        solution = path.solve(strength, settings.tolerance, settings.most_iterations)
    elif _needs_householder(path):
        assert path.design is not None
        theta, loss, design, information = least_squares(problem.rows, path.design, problem.intercept)
        solution = Solution(theta, loss, True, [loss])
        path.unit.fixed[design.kept], path.unit.fixed[design.redundant], path.design = False, True, design
    else:
        # With many rows, the exact step that follows does the rest for less.
        n_rows, narrow = problem.rows.shape[0], is_narrow(width, problem.rows.entries, count)
        usual = _UNPENALISED_TOLERANCE if n_rows <= 20_000 or not inferable else 2e-5 if narrow else 1e-7
        solution = path.solve(0, settings.tolerance or usual, settings.most_iterations)
        if inferable and solution.converged:
            solution, information, marks = _polished(path, solution)

    findings = path.design.findings() if path.design else []
    if marks is not None and marks.any():
        assert path.design is not None
        findings.append(separation.separation_finding(marks, solution.theta, path.design))
        solution.converged = False
    elif not solution.converged:
        findings.append(
            Finding(f"The fit stopped short of its optimum, at iteration {solution.n_iter}.", converged=False)
        )
    elif information is None and path.unit.is_zero and problem.family is None and solution.loss < 1e-8 * path.null.loss:
        findings.append(Finding("No finite estimate exists: the classes are separated perfectly. Use a penalty."))
        solution.converged = False
    statistics = _statistics(path, solution)
    statistics.penalised, statistics.is_maximum_likelihood = (
        not path.unit.is_zero,
        path.unit.is_zero and not settings.firth,
    )
    if information is not None:
        _add_errors(statistics, path, solution.theta, information, marks, robust)
    elif not path.unit.is_zero:
        statistics.reason = "a penalty biases the estimates, so the usual theory does not hold."
    else:
        statistics.reason = (
            "there are too many coefficients." if not inferable else "the fit did not reach its optimum."
        )
    return Regression(solution, problem.family, statistics, path.null.totals, findings)


def _is_least_squares(problem: Problem) -> bool:
    return problem.family is not None and (problem.family.name, problem.family.link) == ("gaussian", "identity")


def _needs_householder(path: Path) -> bool:
    n_rows, width = path.problem.rows.shape
    if not _is_least_squares(path.problem) or path.design is None:
        return False
    return n_rows * width**2 <= _CHEAP_WORK / 100 or path.design.is_ill_conditioned


def _information(path: Path, theta: Array) -> tuple[Information, Evaluation]:
    plan = exact_plan(len(theta))._replace(residuals=_robust_errors_are_cheap(path.problem))
    at = checked(path.objective().expected().evaluate(theta, plan))
    assert at.curvature is not None
    return replace(Information.of(at.curvature, len(theta), path.unit), pearson=at.pearson, residuals=at.residuals), at


def _robust_errors_are_cheap(problem: Problem) -> bool:
    n_rows, width = problem.rows.shape
    return n_rows * ((width + 1) * max(problem.count - 1, 1)) ** 2 <= _CHEAP_WORK


def _firth(path: Path, settings: Settings) -> tuple[Solution, Information]:
    objective = path.objective()
    minimiser = Minimiser(FirthObjective(objective, path.unit), [path.null.theta], path.null.loss)
    solution = minimiser.run(path.unit, settings.tolerance or 1e-15, settings.most_iterations)
    return replace(solution, loss=objective.evaluate(solution.theta).value), _information(path, solution.theta)[0]


def _polished(path: Path, solution: Solution) -> tuple[Solution, Information, Array | None]:
    """End with exact Newton steps, whose size also shows whether the estimates are finite."""
    family, null = path.problem.family, path.null
    solution = replace(solution, theta=solution.theta + solution.next_step)
    for last_try in (False, True):
        information, at = _information(path, solution.theta)
        solution, gradient = replace(solution, loss=at.value), at.gradient
        step, marks, moving = information.newton_step(gradient), None, False
        if path.design is not None and (family is None or family.can_separate):
            moving, marks = separation.diverging(
                information, gradient, path.design, null.weight, _unit_curvature(path), path.typical
            )
        step[:, -1] -= step[:, :-1] @ information.centre
        step = np.concatenate((np.zeros((len(gradient) - len(step), step.shape[1])), step))
        gain = -float(np.vdot(gradient, step))
        if not moving and gain <= 1e-9 * solution.loss + 1e-15 * null.scale:
            theta = solution.theta + step - (step.mean(axis=0) if len(step) > 1 else 0)
            return replace(solution, theta=theta, loss=at.value - gain / 2), information, marks
        if not last_try:
            minimiser = Minimiser(path.objective(), [solution.theta], null.scale, [exact_plan(len(step))], path.typical)
            further = minimiser.run(path.unit, 1e-14, 40)
            solution = replace(further, history=solution.history + further.history[1:])
    return solution, information, marks


def _unit_curvature(path: Path) -> float:
    family, null = path.problem.family, path.null
    if family is None:
        return max(null.totals[null.totals > 0].min() / null.weight / 2, 1e-6)
    mean = null.totals[1] / null.weight
    return max(
        mean * (1 - mean)
        if family.power is None
        else min(mean, 1)
        if family.power == 1
        else mean ** (2 - family.power),
        1e-6,
    )


def _statistics(path: Path, solution: Solution) -> Statistics:
    family, null, count = path.problem.family, path.null, len(solution.theta)
    free = ~path.unit.fixed if path.unit.is_zero else solution.theta.any(axis=0)
    n_parameters, left_out = int(free.sum()) * max(count - 1, 1), np.flatnonzero(path.unit.fixed[:-1])
    if family is None:
        return Statistics(null.weight, n_parameters, 2 * solution.loss, 2 * null.loss, -solution.loss, left_out)
    n_rows, saturated, least = path.problem.rows.sum(lambda block: _saturated(family, block), effort=10 * LIGHT)
    deviance, null_deviance = max(2 * (solution.loss - least), 0), max(2 * (null.loss - least), 0)
    log_likelihood = family.log_likelihood(saturated, deviance, n_rows)
    return Statistics(n_rows, n_parameters, deviance, null_deviance, log_likelihood, left_out)


def _saturated(family: Family, block: Block) -> Array:
    """The count of rows, and the log-likelihood and loss of a perfect fit."""
    saturated = family.saturated_log_likelihoods(block.y, block.trials if len(block.trials) else 1.0)
    least = _weighted_sum(family.least_losses(block.y), block.weights) if family.power is None else 0.0
    copies = block.copies() if len(block.weights) else NOTHING
    return np.array([copies.sum() if len(copies) else len(block), _weighted_sum(saturated, copies), least])


def _weighted_sum(values: Array, weights: Array) -> float:
    return float(weights @ values if len(weights) else values.sum())


def _add_errors(
    statistics: Statistics, path: Path, theta: Array, information: Information, marks: Array | None, robust: bool
) -> None:
    problem, family = path.problem, path.problem.family
    if family is not None:
        statistics.pearson = float(information.pearson)
        if not family.has_known_scale:
            if statistics.residual_df <= 0:
                statistics.reason = "no degrees of freedom are left to estimate the dispersion."
                return
            statistics.dispersion = statistics.pearson / statistics.residual_df

    def errors(covariance: Array) -> Array:
        found = np.sqrt(np.maximum(covariance.diagonal(), 0)).reshape(-1, theta.shape[1])
        return np.where(path.unit.fixed | (False if marks is None else marks), np.nan, found)

    covariance = information.at_origin(information.inverse) * statistics.dispersion
    statistics.std_errors = errors(covariance)
    statistics.covariance = covariance if len(covariance) <= _MOST_KEPT_COVARIANCE else None
    if robust or _robust_errors_are_cheap(problem):
        statistics.robust_std_errors = errors(sandwich(problem.rows, problem.loss, theta, information))
