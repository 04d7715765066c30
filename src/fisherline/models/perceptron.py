"""The perceptron, and the pocket that keeps its best weights."""

from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.losses import margins
from fisherline.models.conditional import offered_unless
from fisherline.models.online import MOST_EPOCHS, OnlineLearner, Run
from fisherline.rows.progress import tracked
from fisherline.solvers.findings import Finding
from fisherline.solvers.step_kernels import AVERAGED, UPDATES, Steps
from fisherline.solvers.stepper import error_counts

_POCKET_WORK = 2**24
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

    def _steps(self, base: Steps, count: int, length: float) -> Steps:
        # The size of the steps matters only beside a start, which steps of a row's length would wipe out.
        rate = base.rate / (10 * length) if self.standardize and self.init != "zeros" else base.rate
        return base._replace(loss=margins.RIVAL if self.multiclass and count > 1 else margins.PERCEPTRON, rate=rate)

    def _epoch(self, run: Run, more_follow: bool) -> Array:
        return run.epoch(more_follow)

    def _train(self, run: Run) -> tuple[Array, Finding | None]:
        totals, best, best_at = run.stepper.totals, np.inf, 0
        told_when = self.tol is not None or self.early_stopping
        patience = (
            self.n_iter_no_change if told_when else max(self.n_iter_no_change, min(10_000 // run.judged.shape[0], 1000))
        )
        for epoch in tracked(range(1, (self.max_iter or MOST_EPOCHS) + 1), "Epochs", self.max_iter):
            before = totals[UPDATES]
            fixed = self.max_iter is not None and not told_when
            theta = self._epoch(run, fixed and epoch != self.max_iter)
            if totals[UPDATES] == before and (not self.average or run.errors().error == 0):
                break
            if fixed:
                continue
            if run.errors().error < best - (self.tol or 0):
                best, best_at = run.errors().error, epoch
            if epoch - best_at >= max(patience, 0 if told_when else best_at):
                break
        return theta, self._shortfall(run)

    def _shortfall(self, run: Run) -> Finding | None:
        if run.errors().error == 0 or self.early_stopping:
            return None
        text = f"After {run.n_epochs:,} epochs, {run.errors().error:.3%} of the rows are still wrong"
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

    def _train(self, run: Run) -> tuple[Array, Finding | None]:
        run.pocket = run.stepper.theta()
        if self.standardize:
            run.steps = run.steps._replace(average_from=0.0, period=run.stepper.period(16))
        return super()._train(run)

    def _epoch(self, run: Run, more_follow: bool) -> Array:
        stepper, (n_rows, width) = run.stepper, run.stepper.rows.shape
        affordable = int(
            np.clip(_POCKET_WORK // ((stepper.rows.entries or n_rows * width) + width) // stepper.shape[0], 2, 256)
        )
        expected = stepper.totals[UPDATES] / run.n_epochs if run.n_epochs else n_rows / 4
        textbook = not self.standardize and n_rows <= _MOST_TEXTBOOK_ROWS
        steps = run.steps._replace(snapshot_every=1 if textbook else max(1, int(expected / affordable)))

        def keep_best(candidates: Array) -> None:
            candidates = np.concatenate((run.pocket[None], candidates))
            run.pocket = candidates[error_counts(stepper.rows, candidates).argmin()]

        stepper.totals[AVERAGED] = 0
        for snapshots in stepper.epoch(steps, run.random, affordable):
            keep_best(snapshots)
        keep_best(np.array([stepper.unpacked(stepper.parameters), stepper.theta()]))
        return run.record(run.pocket)

    def _shortfall(self, run: Run) -> Finding | None:
        return None
