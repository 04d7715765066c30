"""The perceptron, and the pocket that keeps its best weights."""

from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.losses.margins import RIVAL, MarginLoss, named_losses
from fisherline.models.conditional import offered_unless
from fisherline.models.online import MOST_EPOCHS, OnlineLearner, Run
from fisherline.rows.progress import tracked
from fisherline.solvers.findings import Finding
from fisherline.solvers.step_errors import Errors, errors_of
from fisherline.solvers.step_kernels import AVERAGED, UPDATES, Steps

_POCKET_WORK = 2**22
_MOST_TEXTBOOK_ROWS = 5000


class PerceptronModel(OnlineLearner):
    """On each mistake, add the row to its class's weights. It has no probabilities.

    By default it runs until no mistake is left, or until the error has long stopped falling, and then warns.

    Parameters
    ----------
    average : predict with the mean of the weights over all steps, which suits data that is not separable.
    multiclass : above two classes, update the true class and its strongest rival, not each class against the rest.
    init : "zeros" or "least-squares".
    standardize : take the steps on standardised columns. False gives the textbook's steps.
    max_iter : run up to this many epochs, without giving up earlier unless `tol` is set.

    The others are scikit-learn's.
    """

    kind = "perceptron"
    title = "Perceptron"
    multiclass: bool
    _largest_entry = 30.0

    def __init__(
        self,
        *,
        penalty: str | None = None,
        alpha: float = 0.0001,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        tol: float | None = None,
        shuffle: bool = True,
        verbose: int = 0,
        eta0: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        class_weight: Any = None,
        warm_start: bool = False,
        average: bool = False,
        multiclass: bool = False,
        init: str = "zeros",
        standardize: bool = True,
    ) -> None:
        self._keep_parameters(locals())

    def _proba_rule(self, rule: Any) -> Any:
        return None

    def _loss(self, count: int) -> MarginLoss:
        return MarginLoss(RIVAL) if self.multiclass and count > 1 else named_losses(0.0)["perceptron"]

    def _steps(self, base: Steps, length: float) -> Steps:
        # The size of the steps matters only beside a start, which steps of a row's length would wipe out.
        rate = base.rate / (10 * length) if self.standardize and self.init != "zeros" else base.rate
        return base._replace(rate=rate, until_clean=True)

    def _advance(self, run: Run, most: int, watched: bool, theta: Array) -> tuple[Array, bool]:
        """The parameters that follow `theta`, after up to `most` epochs, and whether the last had no update."""
        thetas, clean = run.advance(most, watched)
        return thetas[-1], clean

    def _train(self, run: Run) -> tuple[Array, Finding | None]:
        most, theta, best, best_at = self.max_iter or MOST_EPOCHS, run.stepper.current(), np.inf, 0
        told_when = self.tol is not None or self.early_stopping
        watched = told_when or self.max_iter is None
        patience = max(self.n_iter_no_change, 0 if told_when else min(10_000 // run.judged.shape[0], 1000))
        for _ in tracked(range(most), "Epochs", self.max_iter):
            done = run.n_epochs
            last = min(most, best_at + max(patience, 0 if told_when else best_at)) if watched else most
            if done >= last:
                break
            theta, clean = self._advance(run, last - done, watched, theta)
            if clean and (not self.average or run.history[-1].error == 0):
                break
            for epoch, errors in enumerate(run.history[done:], done + 1):
                if errors.error < best - (self.tol or 0):
                    best, best_at = errors.error, epoch
        return theta, self._shortfall(run)

    def _shortfall(self, run: Run) -> Finding | None:
        if (error := run.history[-1].error) == 0 or self.early_stopping:
            return None
        text = f"After {run.n_epochs:,} epochs, {error:.3%} of the rows are still wrong"
        return Finding(f"{text}. If the classes overlap, the pocket or an average does better.", converged=False)


class PocketModel(PerceptronModel):
    """The perceptron's steps, keeping the weights with the fewest training errors, so `history_` never rises.

    On small data the weights are checked after every update; on large data, at even intervals. The mean weights of
    each epoch are a candidate too, unless `standardize` is False. The parameters are those of `Perceptron`.
    """

    kind = "pocket"
    title = "Pocket classifier"

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        max_iter: int | None = None,
        shuffle: bool = True,
        random_state: Any = 0,
        class_weight: Any = None,
        n_iter_no_change: int = 5,
        multiclass: bool = True,
        init: str = "zeros",
        standardize: bool = True,
    ) -> None:
        self._keep_parameters(locals())

    penalty, alpha, l1_ratio, eta0, tol, average = None, 0.0, 0.0, 1.0, None, False
    early_stopping, validation_fraction, warm_start = False, 0.1, False

    partial_fit = offered_unless(lambda _: "the pocket counts errors on all rows at once.")(OnlineLearner.partial_fit)

    def _keeps_average(self) -> bool:
        return self.standardize

    def _steps(self, base: Steps, length: float) -> Steps:
        return super()._steps(base, length)._replace(average_from=0.0 if self.standardize else np.inf)

    def _advance(self, run: Run, most: int, watched: bool, theta: Array) -> tuple[Array, bool]:
        stepper, n_rows, updates = run.stepper, run.stepper.rows.shape[0], run.stepper.totals[UPDATES]
        affordable = int(min(_POCKET_WORK / (n_rows * (stepper.row_entries + 16) + stepper.order) / stepper.count, 256))
        expected = updates / run.n_epochs if run.n_epochs else n_rows / 4
        if not self.standardize and n_rows <= _MOST_TEXTBOOK_ROWS:
            every = 1
        else:
            every = max(1, int(expected / affordable)) if affordable > 2 else 0

        least, bounded = run.history[-1] if run.history else Errors(np.inf, 0, 0, 0), True
        stepper.totals[AVERAGED] = 0
        for stack in stepper.epoch(run.steps._replace(snapshot_every=every), run.random, affordable + 8):
            start = [theta[None]] if least.error == np.inf else []
            candidates = np.concatenate((*start, stack, stepper.current()[None]))
            found = errors_of(stepper.rows, candidates, stepper.loss, bounds=not every)
            # Sums that are equal but for their rounding must not displace the weights in the pocket.
            if found[best := found[:, 0].argmin(), 0] < least.error * (1 - 1e-12):
                theta, least, bounded = candidates[best], Errors(*found[best]), not every
        run.history += [least] if bounded else run.errors(theta[None])
        return theta, stepper.totals[UPDATES] == updates

    def _shortfall(self, run: Run) -> Finding | None:
        return None
