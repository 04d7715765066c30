"""What the perceptron, the pocket and SGD share: scaling, starts, the record of each epoch, and streams."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.losses.margins import MarginLoss
from fisherline.models.inputs import check_choice, check_number
from fisherline.models.learner import ClassLearner, LinearAttributes
from fisherline.models.least_squares import LeastSquaresModel
from fisherline.models.training import Training, class_training, training_features, with_classes
from fisherline.rows.folds import stratified_folds
from fisherline.rows.source import ArrayRows, Rows
from fisherline.rules.apply import NotFinite
from fisherline.rules.linear import LinearRule
from fisherline.solvers.column_scales import ColumnStatistics, Standard
from fisherline.solvers.findings import Finding
from fisherline.solvers.step_errors import Errors, errors_of
from fisherline.solvers.step_kernels import AVERAGED, STEPS, UPDATES, Steps
from fisherline.solvers.stepper import Stepper
from fisherline.solvers.visiting import copied_if_small, sample_if_large

if TYPE_CHECKING:
    import polars as pl

    from fisherline.analysis.summary import Summary

MOST_EPOCHS = 1000
# The share by which any weight may be behind on its L2 penalty.
_MOST_LAG = 0.1
# A row's loss has a curvature of about one over this.
_FLATNESS = 7


@dataclass
class Stream:
    """Where a fit stands, so that `partial_fit` can go on. `current` differs from the rule if that is an average."""

    statistics: ColumnStatistics | None
    current: Array
    totals: Array


@dataclass
class Run:
    """One call's work. `judged` are the rows that stop it, and `sample` stands for them if they are many."""

    stepper: Stepper
    steps: Steps
    standard: Standard
    random: np.random.Generator | None
    judged: Rows
    sample: Rows | None
    history: list[Errors] = field(default_factory=list)

    def advance(self, most: int = 1, watched: bool = True) -> tuple[Array, bool]:
        """As `Stepper.epochs`. Unless the errors are `watched`, those before the last epoch come from the sample."""
        thetas, clean = self.stepper.epochs(self.steps, self.random, most)
        last = len(thetas) == most or (clean and self.steps.until_clean)
        self.history += self.errors(thetas, roughly=not (watched or last))
        return thetas, clean

    def errors(self, thetas: Array, roughly: bool = False) -> list[Errors]:
        rows = self.sample if roughly and self.sample else self.judged
        return list(map(Errors._make, errors_of(rows, thetas, self.stepper.loss).tolist()))

    @property
    def n_epochs(self) -> int:
        return len(self.history)


class OnlineLearner(ClassLearner, LinearAttributes):
    alpha: float
    average: Any
    class_weight: Any
    early_stopping: bool
    eta0: float
    fit_intercept: bool
    init: str
    l1_ratio: float
    max_iter: int | None
    n_iter_no_change: int
    penalty: str | None
    random_state: Any
    shuffle: bool
    standardize: bool
    tol: float | None
    validation_fraction: float
    warm_start: bool
    n_iter_: int
    n_updates_: int
    _stream: Stream

    _saved = (*ClassLearner._saved, "_stream", "_history", "converged_", "n_iter_", "t_", "n_updates_")
    # How large a standardised entry of a rare column may be.
    _largest_entry: float

    def _check_parameters(self) -> None:
        check_choice("penalty", self.penalty, ("l2", "l1", "elasticnet", None))
        check_choice("init", self.init, ("zeros", "least-squares"))
        check_number("alpha", self.alpha, 0, 1e300)
        check_number("l1_ratio", self.l1_ratio or 0, 0, 1)
        check_number("eta0", self.eta0, 1e-300, 1e300)
        check_number("average", int(self.average), 0, whole=True)
        check_number("n_iter_no_change", self.n_iter_no_change, 1, whole=True)
        check_number("validation_fraction", self.validation_fraction, 1e-6, 0.5)
        if self.max_iter is not None:
            check_number("max_iter", self.max_iter, 1, whole=True)

    def _strengths(self) -> tuple[float, float]:
        """Of the L1 and L2 penalties."""
        share = {"l1": 1.0, "elasticnet": self.l1_ratio}.get(self.penalty or "", 0.0)
        strength = float(self.alpha) if self.penalty else 0.0
        return strength * share, strength * (1 - share)

    def _loss(self, count: int) -> MarginLoss:
        raise NotImplementedError

    def _steps(self, base: Steps, length: float) -> Steps:
        """The rule for a stream, from one at a constant rate."""
        raise NotImplementedError

    def _train(self, run: Run) -> tuple[Array, Finding | None]:
        """The parameters, and why they fall short if they do."""
        raise NotImplementedError

    def _random(self, salt: int = 0) -> np.random.Generator:
        seed = self.random_state
        seed = seed.randint(2**31) if isinstance(seed, np.random.RandomState) else seed
        return np.random.default_rng([seed or 0, salt])

    def _start(self, training: Training) -> Array:
        shape = len(training.classes) if len(training.classes) > 2 else 1, training.rows.shape[1]
        if self.warm_start and "rule_" in self.__dict__ and self.rule_.shape == shape:
            return np.c_[self.coef_, self.intercept_]
        if self.init == "zeros":
            return np.zeros((shape[0], shape[1] + 1))
        rule = LeastSquaresModel()._learn(training)[0]["rule_"]
        theta = np.c_[rule.weights, rule.intercept]
        # Targets of -1 and +1, as the losses have them.
        theta = theta if len(theta) == 1 else 2 * theta - np.eye(shape[1] + 1)[-1]
        theta[:, -1] = np.where(training.class_totals()[-len(theta) :] > 0, theta[:, -1], -1) * self.fit_intercept
        return theta

    def _run(
        self, rows: Rows, theta: Array, earlier: ColumnStatistics | None = None, salt: int = 0
    ) -> tuple[Run, ColumnStatistics | None]:
        """`earlier` is of the rows that a stream has seen."""
        (l1, l2), width, rows = self._strengths(), rows.shape[1], copied_if_small(rows)
        standard, statistics, sample = Standard(np.zeros(width), np.ones(width)), None, sample_if_large(rows)
        if self.standardize:
            statistics = ColumnStatistics.of((sample or rows).collect())
            statistics = earlier + statistics if earlier else statistics
            standard = statistics.standard(self.fit_intercept, _FLATNESS * l2, self._largest_entry)
        stepper = Stepper(rows, self._loss(len(theta)), theta, standard, self.fit_intercept, self._keeps_average())
        stepper.may_shard = self.standardize and self.shuffle
        period = stepper.period(exact=not self.standardize) if l1 or l2 or self._keeps_average() else 2**62
        most_pending = _MOST_LAG / (l2 * standard.scale.max() ** 2) if l2 else 1e300
        base = Steps(float(self.eta0), period, l1, l2, float(most_pending), float(self.average or np.inf))
        steps = self._steps(base, standard.length)
        return Run(stepper, steps, standard, self._random(salt) if self.shuffle else None, rows, sample), statistics

    def _keeps_average(self) -> bool:
        return bool(self.average)

    def _learn(self, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        training, held_out = training.class_weighted(self.class_weight), None
        if self.early_stopping:
            whole = training.rows.collect()
            fold = stratified_folds(
                whole.y, round(1 / self.validation_fraction), int(self._random().integers(2**31)), whole.row_weights()
            )[0]
            training, held_out = training.without(fold), ArrayRows(whole.take(fold))
        with _explained(training):
            run, statistics = self._run(training.rows, self._start(training))
            if held_out:
                run.judged, run.sample = held_out, None
            theta, shortfall = self._train(run)
            if held_out:
                # A step passes over a NaN in silence, and only the errors find it.
                errors_of(training.rows, theta[None], run.stepper.loss)
        fitted = self._fitted(run, theta, statistics) | {"converged_": shortfall is None}
        return fitted | {"class_count_": training.class_totals()}, [shortfall] if shortfall else []

    def _fitted(self, run: Run, theta: Array, statistics: ColumnStatistics | None) -> dict[str, Any]:
        stepper = run.stepper
        return {
            "rule_": LinearRule.of_parameters(theta),
            "_stream": Stream(statistics, stepper.current() if self.average else theta, stepper.totals.copy()),
            "_history": np.array(run.history),
            "n_iter_": run.n_epochs,
            "t_": float(stepper.totals[STEPS] + 1),
            "n_updates_": int(stepper.totals[UPDATES]),
        }

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """One pass over these rows. New classes may appear at any time; a frame keeps the first one's schema."""
        self._check_parameters()
        if self.early_stopping or isinstance(self.class_weight, str):
            raise InputError('partial_fit takes neither early_stopping nor class_weight="balanced".')
        started = "rule_" in self.__dict__
        X = self._complete_matrix(X, merge_entries=True) if started and self.schema_ is None else X
        features = training_features(X, sample_weight, self.schema_ if started else None)
        training = class_training(features, y, type(self).__name__)
        for known in (classes, self.classes_ if started else None):
            training = training if known is None else with_classes(training, known)
        given, training = training, training.class_weighted(self.class_weight)
        counts = given.class_totals()
        with _explained(training):
            if started:
                places = training.classes.searchsorted(self.classes_)
                counts[places] += self.class_count_
                run, statistics = self._resumed(training.rows, places, len(counts))
            else:
                run, statistics = self._run(training.rows, self._start(training))
            fitted = self._fitted(run, run.advance()[0][0], statistics)
        return self._adopt(training, fitted | {"class_count_": counts, "converged_": False}, [], warn=False)

    def _resumed(self, rows: Rows, places: Array, n_classes: int) -> tuple[Run, ColumnStatistics | None]:
        """`places` says where the classes so far are among all."""
        stream, theta = self._stream, _among(np.c_[self.coef_, self.intercept_], places, n_classes)
        run, statistics = self._run(rows, theta, stream.statistics, int(stream.totals[STEPS]))
        if self.average:
            run.stepper.place(_among(stream.current, places, n_classes), theta)
        run.stepper.totals[:] = stream.totals
        run.stepper.totals[AVERAGED] *= bool(self.average)
        return run, statistics

    @property
    def history_(self) -> "pl.DataFrame":
        """For each epoch, the error, its two upper bounds (cross-entropy is in bits) and the mean loss.

        On large data, the figures of an epoch on which no decision rests come from a sample. The last never do.
        """
        import polars as pl

        return pl.DataFrame(self._resolved("_history"), list(Errors._fields), orient="row").with_row_index("epoch", 1)

    def summary(self) -> "Summary":
        from fisherline.analysis.summary import add_linear_scores, classifier_summary

        self._check_fitted()
        facts = {"loss": getattr(self, "loss", None), "epochs": self.n_iter_, "updates": self.n_updates_}
        summary = classifier_summary(self, self.class_count_, **facts)
        summary.add("history", "The last epochs (cross-entropy in bits)", self.history_.tail(10))
        add_linear_scores(summary, self, "Score", "they depend on the order of the rows and on when the steps stopped.")
        return summary


@contextmanager
def _explained(training: Training) -> Iterator[None]:
    try:
        yield
    except NotFinite:
        error = training.bad_value_error()
        if "too large" in str(error):
            raise InputError(f"The steps overflowed; lower eta0 or leave standardize on. See {error}") from None
        raise error from None


def _among(theta: Array, places: Array, n_classes: int) -> Array:
    """The same scores in a longer list of classes. A new class starts out behind."""
    if len(places) == n_classes:
        return theta
    wider = np.zeros((n_classes, theta.shape[1]))
    wider[:, -1] = -1
    wider[places] = np.vstack([-theta, theta])[: len(places)] if len(theta) == 1 else theta
    return wider if n_classes > 2 else (wider[1:] if 1 in places else -wider[:1])
