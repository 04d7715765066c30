"""Generalised linear models."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fisherline.arrays import Array, Matrix
from fisherline.errors import InputError, RowError, listing
from fisherline.losses.families import Family
from fisherline.losses.kernels import terms_of_scores
from fisherline.models import regression
from fisherline.models.inputs import as_target, as_vector, as_weights, check_choice, check_number
from fisherline.models.mean_predictor import MeanPredictor, as_exposure
from fisherline.models.penalty_search import (
    Search,
    Split,
    automatic_strengths,
    fold_splits,
    search_penalty,
    tuning_splits,
)
from fisherline.models.streamed import as_source, with_training
from fisherline.models.training import Training, target_name, training_features
from fisherline.rows.source import LIGHT, NOTHING, ArrayRows, Block, Rows
from fisherline.rules.linear import LinearRule
from fisherline.solvers.findings import Finding
from fisherline.solvers.objective import Objective
from fisherline.solvers.path import Problem
from fisherline.solvers.regression import Regression
from fisherline.solvers.starts import null_fit
from fisherline.sources.parts import Source
from fisherline.tables.labels import encode_labels
from fisherline.tables.recipe import Recipe
from fisherline.tables.schema import Schema
from fisherline.tables.text_column import MOST_FEATURES

if TYPE_CHECKING:
    from fisherline.analysis.quantity_metrics import QuantityMetrics
    from fisherline.analysis.summary import Summary

_ROLES = ("offset", "exposure", "trials")


class GeneralizedLinearModel(regression.RegressionLearner, MeanPredictor):
    """A generalised linear model, unpenalised by default and reported as R reports it.

    It minimises deviance / (2 n) + alpha (l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2).

    Parameters
    ----------
    family : gaussian, binomial, poisson, gamma, inverse-gaussian, tweedie, negative-binomial,
        quasibinomial or quasipoisson.
    link : by default identity for gaussian, logit for binomial, and otherwise log. Also probit,
        cloglog, inverse and sqrt.
    alpha, l1_ratio : the penalty's strength, and its share of L1. "auto" chooses alpha by cross-validation.
    firth : Firth's correction (Jeffreys' prior), for binomial and Poisson models.
    power : of the Tweedie variance, from 1 to 3; 1.5 by default.
    theta : of the negative binomial, whose variance is mean + mean^2 / theta; estimated by default.
    fit_intercept, penalty_factors, standardize, solver, tol, max_iter : as in `LogisticRegression`.
    """

    kind = "glm"
    title = "Generalised linear model"
    family: str
    link: str | None
    alpha: Any
    l1_ratio: float
    firth: bool
    power: float | None
    theta: float | None

    _saved = (*MeanPredictor._saved, *regression.SAVED, "alpha_")

    def __init__(
        self,
        family: str = "gaussian",
        link: str | None = None,
        *,
        alpha: float | str = 0.0,
        l1_ratio: float = 0.0,
        firth: bool = False,
        power: float | None = None,
        theta: float | None = None,
        fit_intercept: bool = True,
        penalty_factors: Any = None,
        standardize: bool = False,
        solver: str = "newton",
        tol: float | None = None,
        max_iter: int | None = None,
    ) -> None:
        self._keep_parameters(locals())

    def _family(self) -> Family:
        return Family.named(self.family, self.link, self.power, self.theta)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        family = self._family()
        if self.alpha != "auto":
            check_number("alpha", self.alpha, 0, 1e300)
        check_number("l1_ratio", self.l1_ratio, 0, 1)
        check_choice("solver", self.solver, ("newton", "gd"))
        if self.firth and (self.alpha or family.name not in ("binomial", "poisson") or not family.can_separate):
            raise InputError("Firth's correction applies to binomial and log-link Poisson models without a penalty.")

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        offset: Any = None,
        exposure: Any = None,
        trials: Any = None,
        *,
        schema: Schema | Recipe | None = None,
    ) -> Self:
        """`offset` is added to the score, and `exposure` multiplies the mean.

        A binomial y is 0 or 1, one of two labels, a share, or with `trials` a count of successes.
        """
        if source := as_source(X, y, weight=sample_weight, offset=offset, exposure=exposure, trials=trials):
            return with_training(self, source, schema, self.fit_training)
        return self.fit_training(self.prepare(X, y, sample_weight, schema, offset, exposure, trials))

    @property
    def _text_features(self) -> int:
        return MOST_FEATURES if self.alpha else 100

    def _block(self, X: Matrix, y: Any, weights: Array, labels: Array, roles: dict[str, Any]) -> Block:
        """One part of a source."""
        values = _quantities(y, self._family(), labels if len(labels) else None)[0]
        return quantity_block(X, values, weights, self._family(), *(roles.get(role) for role in _ROLES))

    def _source_training(self, training: Training, source: Source) -> Training:
        outcomes = training.classes if len(training.classes) else None
        fitted = {"fitted_with_": tuple(role for role in _ROLES if role in source.roles), "outcomes_": outcomes}
        return replace(training, classes=NOTHING, fitted=fitted)

    def prepare(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        schema: Schema | Recipe | None = None,
        offset: Any = None,
        exposure: Any = None,
        trials: Any = None,
    ) -> Training:
        matrix, weights, schema, notes = training_features(X, sample_weight, schema, text_features=self._text_features)
        family = self._family()
        values, outcomes = _quantities(as_target(y, matrix.shape[0], type(self).__name__), family)
        block = quantity_block(matrix, values, weights, family, offset, exposure, trials)
        given = {"offset": offset, "exposure": exposure, "trials": trials}
        fitted = {"fitted_with_": tuple(name for name in given if given[name] is not None), "outcomes_": outcomes}
        return Training(ArrayRows(block), NOTHING, schema, target_name(y), notes, fitted)

    def _problem(self, training: Training) -> Problem:
        return Problem(training.rows, self.fit_intercept, family=self._family(), references=training.references)

    def _learn(self, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        total = training.rows.sum(lambda block: block.row_weights().sum(), effort=LIGHT) if self.alpha else 0
        alpha = self.alpha
        if alpha == "auto":
            found = self._search(*tuning_splits(training, 10, 0, stratified=False))
            alpha = float(found.strengths[found.best()[1]] / total)
        fitted, findings = self._regress(training, alpha * total, self.l1_ratio)
        return fitted | {"alpha_": alpha}, findings

    def _search(self, training: Training, splits: Sequence[Split]) -> Search:
        problem = self._problem(training)
        null = null_fit(problem.rows, problem.loss, 0, problem.family, self.fit_intercept)
        # Strengths scale with the loss's slope under L1, and with its curvature under L2; both are near these.
        size = max(null.loss / null.weight, abs(null.totals[1]) / null.weight * (self._family().power == 1), 1)
        strengths = automatic_strengths(10 * null.weight * (size if self.l1_ratio or self._family().power else 10))

        def score(held_out: Rows, theta: Array) -> float:
            loss = Objective(held_out, problem.loss, 1, np.zeros((2, theta.shape[1] - 1))).evaluate(theta).value
            return -loss if np.isfinite(loss) else -np.inf

        return search_penalty(self, training, splits, [self.l1_ratio], strengths, score, automatic=True)

    def _fold_rules(self, training: Training, folds: Sequence[Array]) -> Iterable[Any]:
        if self.alpha != "auto" or len(folds) < 3:
            return super()._fold_rules(training, folds)
        return map(LinearRule.of_parameters, self._search(training, fold_splits(training, folds)).unbiased_thetas())

    def _fitted(self, result: Regression) -> dict[str, Any]:
        return super()._fitted(result) | {"family_": result.family}

    def evaluate(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, exposure: Any = None, trials: Any = None
    ) -> "QuantityMetrics":
        """Deviance and errors on these rows. The share explained is against their own mean, or mean rate."""
        scores = self.linear_predictor(X, 0 if offset is not None else None)
        for name, given in (("exposure", exposure), ("trials", trials)):
            if given is None and name in self.fitted_with_:
                raise InputError(f"This model was fitted with {name}, so it needs that to be scored.")
        values = _quantities(as_target(y, len(scores), type(self).__name__), self.family_, self.outcomes_)[0]
        weights = as_weights(sample_weight, len(scores))
        return self.metrics(quantity_block(scores[:, None], values, weights, self.family_, offset, exposure, trials))

    def metrics(self, scored: Block) -> "QuantityMetrics":
        """The same for a block whose one column holds the scores."""
        from fisherline.analysis.quantity_metrics import quantity_metrics

        return quantity_metrics(scored, self.family_, *deviances(scored, self.family_))

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, exposure: Any = None, trials: Any = None
    ) -> float:
        """The share of the deviance that is explained; R squared for the Gaussian family."""
        found = self.evaluate(X, y, sample_weight, offset, exposure, trials)
        return float(found.mean_deviance == 0) if found.deviance_explained is None else found.deviance_explained

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        *,
        robust: bool = False,
        level: float = 0.95,
        **given: Any,
    ) -> "Summary":
        """Coefficients, ratios and fit. Given the arguments of `fit` again, it also tests each term."""
        self._check_fitted()
        training = None if X is None else self.prepare(X, y, sample_weight, self.schema_, **given)
        return self._summary(training, robust, level)

    @property  # type: ignore[misc]
    def coef_(self) -> Array:
        return self.rule_.weights[0]

    @property  # type: ignore[misc]
    def intercept_(self) -> Any:
        return float(self.rule_.intercept[0])

    @property
    def theta_(self) -> float:
        if not self.family_.theta:
            raise AttributeError("theta_ exists only for the negative binomial.")
        return self.family_.theta


def _quantities(y: Any, family: Family, outcomes: Array | None = None) -> tuple[Array, Array | None]:
    """The target as numbers, and its two labels if it was given as such."""
    values = np.asarray(y)
    if (
        values.dtype.kind in "OUS"
        and (text := next((at for at, v in enumerate(values) if isinstance(v, str | bytes)), None)) is not None
    ):
        if family.power is not None:
            raise RowError(text, f"the target is {str(values[text])!r}, but the {family.name} family needs numbers.")
        labels, codes = encode_labels(y)
        outcomes = labels if outcomes is None else outcomes
        if len(outcomes) != 2 or not set(labels) <= set(outcomes):
            raise InputError(
                f"A binomial target has the same two labels throughout, not {listing(map(repr, labels.tolist()))}."
            )
        return (labels == outcomes[1])[codes].astype(float), outcomes
    if values.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    return as_vector(values, len(values), "target"), None


def quantity_block(
    X: Matrix, y: Array, weights: Array, family: Family, offset: Any, exposure: Any, trials: Any
) -> Block:
    block = Block(X, y, weights, as_vector(offset, len(y), "offset"))
    if exposure is not None:
        exposure = _counted_where_positive(block, as_exposure(exposure, len(y), family), "exposure")
        block.offset = np.log(exposure) + (block.offset if len(block.offset) else 0)
    if trials is not None:
        if family.power is not None:
            raise InputError("trials applies to the binomial families alone.")
        trials = as_vector(trials, len(y), "number of trials")
        if (wrong := (y < 0) | (y > trials)).any():
            row = int(wrong.argmax())
            raise RowError(row, f"{y[row]:g} successes in {trials[row]:g} trials are impossible.")
        trials = _counted_where_positive(block, trials, "number of trials")
        block = replace(block, y=y / trials, weights=block.row_weights() * trials, trials=trials)
    family.check_range(block.y)
    return block


def _counted_where_positive(block: Block, sizes: Array, name: str) -> Array:
    """A row of size 0 tells nothing, so it gets weight 0 and a harmless size."""
    if sizes.all():
        return sizes
    if (wrong := (sizes == 0) & (block.y != 0)).any():
        raise RowError(int(wrong.argmax()), f"the {name} is 0, but the target is not.")
    block.weights = as_weights(block.row_weights() * (sizes > 0), len(sizes))
    return np.where(sizes > 0, sizes, 1)


def deviances(block: Block, family: Family) -> tuple[float, float]:
    """The deviance of the scores that are the block's one column, and that of a fit without features."""
    assert isinstance(block.X, np.ndarray)
    weights, scores = block.row_weights(), block.X + block.offset[:, None] if len(block.offset) else block.X
    least = weights @ family.least_losses(block.y)
    loss = terms_of_scores(family.loss(), block.y, weights, scores)[0]
    return 2 * (loss - least), 2 * (null_fit(ArrayRows(block), family.loss(), 0, family, True).loss - least)
