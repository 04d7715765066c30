"""A mixture of binomials."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fisherline.arrays import Array, Matrix, as_dense
from fisherline.errors import InputError, RowError
from fisherline.models.inputs import as_vector, check_choice, check_number
from fisherline.models.mixtures.base import Mixture, log_sums, row_weights
from fisherline.models.training import Training, feature_name
from fisherline.rules.linear import LinearRule
from fisherline.solvers import binomial_mixture as steps
from fisherline.solvers.binomial_mixture import Coins, Tosses
from fisherline.solvers.em import Climb, run_em
from fisherline.solvers.findings import Finding
from fisherline.tables.frames import as_frame

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

_TOL, _MAX_ITER = 1e-10, 5000
_MOST_TRIALS = 1e12


class BinomialMixtureModel(Mixture):
    """Each row comes from one of several coins, and counts the successes in its trials.

    X is one count for each row, or several columns of counts that are independent given the component.

    n_trials: the trials in a row, unless a method is given `trials` for each.
    weights_init, probabilities_init: parts of the start. `fixed_weights` keeps the weights there, or equal.
    tol, max_iter: EM stops when a round gains less than `tol` (1e-10) in mean log-likelihood, or after 5,000.
    n_init: of this many starts, the likeliest end is kept.

    `identifiable_` is False, with a warning, when other parameters fit exactly as well.
    """

    kind = "binomial-mixture"
    title = "Binomial mixture"
    _saved = (*Mixture._saved, "probabilities_", "identifiable_")

    n_trials: int
    fixed_weights: bool
    probabilities_: Array
    identifiable_: bool

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_trials: int = 1,
        tol: float | None = None,
        max_iter: int | None = None,
        n_init: int = 5,
        weights_init: Any = None,
        probabilities_init: Any = None,
        fixed_weights: bool = False,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, trials: Any = None) -> Self:
        """`y` is ignored."""
        self._check_parameters()
        if (frame := as_frame(X)) is not None:
            # Before the schema, which would fill a gap in or code a category.
            self._tosses(frame.matrix(frame.names), trials, lambda j: f"column {frame.names[j]!r}")
        training = self._training(_as_columns(X), sample_weight, None)
        if training.schema and not (training.schema.is_plain and not training.schema.left_out):
            raise InputError("Every column must hold counts, as numbers.")
        whole = training.rows.collect()
        tosses = self._tosses(whole.X, trials, partial(feature_name, training.schema))
        return self.fit_training(training.with_block(replace(whole, trials=tosses.trials)))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None, *, trials: Any = None) -> Array:
        """`fit`, and then each row's likeliest component."""
        return self.fit(X, y, sample_weight, trials=trials).predict(X, trials=trials)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("n_trials", self.n_trials, 1, _MOST_TRIALS, whole=True)
        check_choice("fixed_weights", self.fixed_weights, (True, False))

    def _tosses(self, X: Matrix, trials: Any, name: Callable[[int], str]) -> Tosses:
        counts = as_dense(X)
        trials = as_vector(self.n_trials if trials is None else trials, len(counts), "number of trials")
        for row in np.flatnonzero((trials < 0) | (trials > _MOST_TRIALS) | (trials != trials.round()))[:1].tolist():
            raise RowError(row, f"the number of trials is {trials[row]:g}, which is not a count.")
        for row, j in np.argwhere(~((counts >= 0) & (counts <= trials[:, None]) & (counts == counts.round())))[:1]:
            value = "missing (NaN)" if np.isnan(counts[row, j]) else f"{counts[row, j]:g}"
            raise RowError(
                int(row), f"{name(j)} is {value}, not a count from 0 to the number of trials, {trials[row]:g}."
            )
        return Tosses(counts, trials, np.ones(len(counts)))

    def _learn(self, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        whole, count, random = training.rows.collect(), self.n_components, self._random()
        tosses, width = Tosses(as_dense(whole.X), whole.trials, whole.row_weights()).merged(), whole.X.shape[1]
        if not tosses.trials.any():
            raise InputError("There is nothing to learn from: no row has a trial.")
        weights, chances = self._given_weights(), self._given("probabilities_init", (count, width))
        if chances is not None and not 0 <= chances.min() <= chances.max() <= 1:
            raise InputError("probabilities_init must be from 0 to 1.")

        def start(_: int) -> Coins:
            first = (
                steps.random_chances(tosses, count, random.random((count, width + 1))) if chances is None else chances
            )
            return Coins(np.full(count, 1 / count) if weights is None else weights, first)

        if self.max_iter == 0:
            climb = Climb(start(0), np.zeros(0), False)
        else:
            climb = run_em(
                start,
                lambda coins: steps.expect(tosses, coins),
                lambda memberships, old: steps.maximise(tosses, memberships, old, self.fixed_weights),
                max_iter=self.max_iter or _MAX_ITER,
                tol=_TOL if self.tol is None else self.tol,
                restarts=self.n_init if chances is None else 1,
                label=self.title,
            )
        coins = climb.parameters
        if weights is None and chances is None:
            order = np.argsort(coins.chances.mean(axis=1))
            coins = Coins(coins.weights[order], coins.chances[order])
        climb = replace(climb, history=climb.history + np.average(tosses.log_orders(), weights=tosses.copies))
        problem = steps.unidentified(coins, int(tosses.trials.max()), self.fixed_weights)
        record, findings = self._record(climb, float(tosses.copies.sum()), [problem] if problem else [])
        fitted = {"weights_": coins.weights, "probabilities_": coins.chances, "identifiable_": problem is None}
        return record | fitted | {"rule_": LinearRule(coins.chances, coins.weights)}, findings

    def _scored(self, X: Any, trials: Any) -> tuple[Tosses, Array]:
        self._check_fitted()
        tosses = self._tosses(self._complete_matrix(_as_columns(X)), trials, self._feature_name)
        return tosses, steps.joint_scores(tosses, Coins(self.weights_, self.probabilities_))

    def predict(self, X: Any, *, trials: Any = None) -> Array:
        """The likeliest component of each row."""
        return self._scored(X, trials)[1].argmax(axis=1)

    def predict_proba(self, X: Any, *, trials: Any = None) -> Array:
        """The probability that each row comes from each component."""
        scores = self._scored(X, trials)[1]
        return np.exp(scores - log_sums(scores.copy())[:, None])

    def score_samples(self, X: Any, *, trials: Any = None) -> Array:
        """The log probability of each row."""
        tosses, scores = self._scored(X, trials)
        return log_sums(scores) + tosses.log_orders()

    def score(self, X: Any, y: Any = None, sample_weight: Any = None, *, trials: Any = None) -> float:
        """The mean log probability."""
        scores = self.score_samples(X, trials=trials)
        return float(np.average(scores, weights=row_weights(sample_weight, len(scores))))

    def n_parameters(self) -> int:
        return self.probabilities_.size + (0 if self.fixed_weights else len(self.weights_) - 1)

    def bic(self, X: Any, sample_weight: Any = None, *, trials: Any = None) -> float:
        """-2 ln L + ln(rows) for each parameter. Lower is better."""
        return self._criterion(self.score_samples(X, trials=trials), sample_weight, True)

    def aic(self, X: Any, sample_weight: Any = None, *, trials: Any = None) -> float:
        """-2 ln L + 2 for each parameter. Lower is better."""
        return self._criterion(self.score_samples(X, trials=trials), sample_weight, False)

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Random rows of `n_trials` trials, and the component of each in rising order."""
        self._check_fitted()
        check_number("n_samples", n_samples, 1, whole=True)
        random = self._random()
        labels = np.repeat(np.arange(len(self.weights_)), random.multinomial(n_samples, self.weights_))
        return random.binomial(self.n_trials, self.probabilities_[labels]), labels

    def summary(self) -> "Summary":
        self._check_fitted()
        summary = self._opening(identifiable=self.identifiable_)
        summary.add("weights", "Components", {"component": range(len(self.weights_)), "weight": self.weights_})
        summary.add("probabilities", "Chance of success", self._by_component(self.probabilities_))
        return summary

    def restore(self, state: dict[str, Any]) -> None:
        chances, weights = state["probabilities_"], state["weights_"]
        if not (0 <= chances.min() <= chances.max() <= 1 and 0 <= weights.min() <= weights.max() <= 1):
            raise ValueError("the mixture's parts are not probabilities")
        super().restore(state | {"rule_": LinearRule(chances, weights)})


def _as_columns(X: Any) -> Any:
    """One count for each row may come as a plain list."""
    return np.asarray(X)[:, None] if as_frame(X) is None and np.ndim(X) == 1 else X
