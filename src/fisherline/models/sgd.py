"""Linear classifiers by stochastic gradient descent."""

import math
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.losses.margins import MarginLoss, named_losses
from fisherline.models.inputs import check_choice, check_number
from fisherline.models.online import MOST_EPOCHS, OnlineLearner, Run
from fisherline.rows.progress import tracked
from fisherline.rows.source import LIGHT, Block
from fisherline.rules.derived import Sigmoids
from fisherline.solvers.findings import Finding
from fisherline.solvers.step_errors import Errors
from fisherline.solvers.step_kernels import AVERAGED, STEPS, Steps

# The best constant rate over T steps is near this over sqrt(T times a row's squared length).
_REACH = 8.0
_STRONG_CONVEXITY = 0.03
_ONE_CYCLE_EPOCHS = 20


class GradientModel(OnlineLearner):
    """Minimises the mean loss plus alpha times the penalty, one row at a time, on columns of any scale.

    Parameters
    ----------
    loss : "hinge", "log_loss", "squared_error" or another of scikit-learn's, each class against the rest; or "softmax".
    learning_rate : "optimal" lets the rate fall to 0 over cycles of doubling length, until one gains less than `tol`.
        "constant", "invscaling", "adaptive", "pa1" and "pa2" start from `eta0`, as in scikit-learn.
    init : "zeros" or "least-squares".
    standardize : take the steps on standardised columns, and never overshoot a row. The objective is the same.
        False gives the textbook's steps, and "optimal" is then 1 / (alpha (t + t0)).
    max_iter : run up to this many epochs, without stopping earlier unless `tol` is set.

    The others are scikit-learn's.
    """

    kind = "sgd"
    title = "Stochastic gradient classifier"
    loss: str
    epsilon: float
    learning_rate: str
    power_t: float
    _largest_entry = 10.0

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 0.0001,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        shuffle: bool = True,
        verbose: int = 0,
        epsilon: float = 0.1,
        n_jobs: int | None = None,
        random_state: Any = None,
        learning_rate: str = "optimal",
        eta0: float = 0.01,
        power_t: float = 0.5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        average: bool | int = False,
        init: str = "zeros",
        standardize: bool = True,
    ) -> None:
        self._keep_parameters(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("loss", self.loss, tuple(named_losses(0)))
        check_choice(
            "learning_rate", self.learning_rate, ("optimal", "constant", "invscaling", "adaptive", "pa1", "pa2")
        )
        check_number("power_t", self.power_t, 0, 10)
        check_number("epsilon", self.epsilon, 0)
        if self.learning_rate in ("pa1", "pa2") and self.loss != "hinge":
            raise InputError("The passive-aggressive rates need the hinge loss.")
        if self.learning_rate == "optimal" and not self.standardize and self.alpha == 0:
            raise InputError('The textbook\'s "optimal" rate divides by alpha, so alpha must be positive.')

    def _proba_rule(self, rule: Any) -> Any:
        if self.loss == "softmax":
            return rule
        return Sigmoids(rule, self.loss == "modified_huber") if self.loss in ("log_loss", "modified_huber") else None

    def _loss(self, count: int) -> MarginLoss:
        return named_losses(float(self.epsilon))["log_loss" if self.loss == "softmax" and count == 1 else self.loss]

    def _steps(self, base: Steps, length: float) -> Steps:
        curvature = 0.25 if self.loss == "log_loss" else 2.0 if "squared" in self.loss or "huber" in self.loss else 0.5
        steps = base._replace(damping=curvature * self.standardize)
        if self.learning_rate == "invscaling":
            return steps._replace(power=float(self.power_t))
        if self.learning_rate in ("pa1", "pa2"):
            return steps._replace(aggressive=int(self.learning_rate[2]), damping=0.0, l1=0.0, l2=0.0)
        if self.learning_rate != "optimal":
            return steps
        if self.standardize:
            reach = 1.5 / math.sqrt(curvature)
            return steps._replace(rate=reach / math.sqrt(length), power=0.5, delay=reach**2 * length * curvature**2 + 1)
        return steps._replace(rate=1 / self.alpha, power=1.0, delay=self.alpha**-0.75)

    def _objective(self, theta: Array, errors: Errors, mean_weight: float) -> float:
        if self.early_stopping:
            return errors.error
        (l1, l2), weights = self._strengths(), theta[:, :-1]
        return errors.loss * mean_weight + (l1 and l1 * np.abs(weights).sum()) + l2 / 2 * np.square(weights).sum()

    def _train(self, run: Run) -> tuple[Array, Finding | None]:
        n_rows, weight = run.stepper.rows.sum(_count_and_weight, effort=LIGHT).tolist()
        # A gain under the sampling error of a small data set is not worth more epochs.
        tolerance = max(1e-3, 2 / n_rows) if self.tol is None else self.tol
        cycles = self.standardize and self.learning_rate == "optimal" and not self.early_stopping
        theta, settled = (self._cycles if cycles else self._epochs)(run, n_rows, weight / n_rows, tolerance)
        text = f"The objective was still falling after {run.n_epochs:,} epochs. Raise max_iter, or leave it unset."
        return theta, None if settled else Finding(text, converged=False)

    def _cycles(self, run: Run, n_rows: float, mean_weight: float, tolerance: float) -> tuple[Array, bool]:
        stream, most = run.steps, self.max_iter or MOST_EPOCHS
        epochs = most if most <= _ONE_CYCLE_EPOCHS else int(min(max(20_000 // n_rows, 1), 4))
        best, best_theta, settled = np.inf, np.empty(0), False
        while not (settled and (self.max_iter is None or self.tol is not None)) and (left := most - run.n_epochs):
            epochs = left if left < 2 * epochs else epochs
            run.steps, end = self._cycle_steps(run, stream, epochs * n_rows, mean_weight), run.n_epochs + epochs
            last: list[Array] = []
            for _ in tracked(range(epochs), "Epochs", epochs):
                last = [*last, *run.advance(end - run.n_epochs, watched=False)[0]][-2:]
                if run.n_epochs == end:
                    break
            value, before = self._objective(last[-1], run.history[-1], mean_weight), best
            if best == np.inf and epochs > 1:
                # The epoch before was judged on the sample, if there is one, and the two must be judged alike.
                alike = run.errors(last[1][None], roughly=True)[0] if run.sample else run.history[-1]
                before = value + self._objective(last[0], run.history[-2], mean_weight)
                before -= self._objective(last[1], alike, mean_weight)
            settled = before < np.inf and value >= before - tolerance * max(before, 0.05)
            if value < best or not len(best_theta):
                best, best_theta = value, last[-1]
            epochs *= 2
        return best_theta, settled

    def _cycle_steps(self, run: Run, stream: Steps, span: float, mean_weight: float) -> Steps:
        """The rule for the next `span` steps."""
        done, stiffness = float(run.stepper.totals[STEPS]), run.standard.length * stream.damping
        if (convexity := stream.l2 * run.standard.typical) > _STRONG_CONVEXITY:
            # Where the penalty is most of the curvature, a rate of 1 / (curvature t) weighs all rows alike.
            steps = stream._replace(rate=1 / convexity, power=1.0, delay=1.0)
        else:
            rate = min(_REACH / math.sqrt(stiffness * span), 2 / stiffness) / mean_weight
            # The decay is quadratic in the steps that remain, wherever the count started.
            steps = stream._replace(rate=rate * ((done + span) / span) ** 2, power=0.0, horizon=done + span + 1)
        if not self.average:
            return steps
        run.stepper.totals[AVERAGED] = 0
        return steps._replace(average_from=max(done + span / 2, float(self.average)))

    def _epochs(self, run: Run, n_rows: float, mean_weight: float, tolerance: float) -> tuple[Array, bool]:
        best, stalled, most = np.inf, 0, self.max_iter or MOST_EPOCHS
        may_stop = self.max_iter is None or self.tol is not None or self.early_stopping
        for _ in tracked(range(most), "Epochs", self.max_iter):
            thetas = run.advance(min(most - run.n_epochs, max(1, self.n_iter_no_change - stalled)))[0]
            for theta, errors in zip(thetas, run.history[-len(thetas) :], strict=True):
                value = self._objective(theta, errors, mean_weight)
                best, stalled = min(best, value), stalled + 1 if value > best - tolerance * max(value, 0.05) else 0
            if run.n_epochs == most:
                break
            if stalled >= self.n_iter_no_change:
                if self.learning_rate == "adaptive" and run.steps.rate > 1e-6:
                    run.steps, stalled = run.steps._replace(rate=run.steps.rate / 5), 0
                elif may_stop:
                    break
        return thetas[-1], stalled > 0


def _count_and_weight(block: Block) -> Array:
    """Of the rows that have any weight."""
    weights = block.weights
    return np.array([np.count_nonzero(weights), weights.sum()] if len(weights) else [len(block)] * 2, float)
