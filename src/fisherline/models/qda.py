"""Quadratic discriminant analysis."""

import itertools
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.limits import MAX_MATRIX_ORDER
from fisherline.models.held_out import leave_one_out_proba
from fisherline.models.inputs import as_priors, check_choice, check_number
from fisherline.models.lda import check_covariance_choice
from fisherline.models.summary_learner import SummaryLearner, all_but_each
from fisherline.models.training import Training
from fisherline.rows.folds import stratified_folds
from fisherline.rows.source import ArrayRows, Rows
from fisherline.rules.apply import apply_rule
from fisherline.solvers.factoring import noise_level
from fisherline.solvers.findings import Finding
from fisherline.solvers.quadratic import Blend, ClassCovariances, left_out_scores, textbook_rule
from fisherline.solvers.shrinkage import class_estimates
from fisherline.summaries.moments import Moments, class_moments

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

_GRID = (0.0, 0.01, 0.1, 0.3, 0.6, 0.9, 1.0)
_MOST_JUDGED_ROWS = 1000
_BLENDED = ("pooling", "diagonal", "reg_param")


class QuadraticDiscriminant(SummaryLearner):
    """The Gaussian classifier with a covariance for each class.

    Parameters
    ----------
    pooling : from 0 to 1, how far each covariance moves towards the pooled one; 1 is LDA.
    diagonal : how far it then moves towards its own diagonal; 1 is naive Bayes.
    reg_param : how far it then moves towards the identity, as in scikit-learn.
        Each of these three may be "auto", to be chosen by cross-validation.
    unbiased : divide each class's scatter by its rows less one, as R does.
    priors, tol, shrinkage, covariance_estimator : as in `LinearDiscriminantAnalysis`, but class by class.
    solver, store_covariance : accepted, with no effect.
    """

    kind = "qda"
    _text_features = 300
    title = "Quadratic discriminant analysis"
    solver: str
    shrinkage: Any
    priors: Any
    tol: float | None
    covariance_estimator: Any
    unbiased: bool
    priors_: Array

    _saved = (*SummaryLearner._saved, "priors_", "pooling_", "diagonal_", "reg_param_")

    def __init__(
        self,
        *,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Any = None,
        reg_param: float | str = 0.0,
        store_covariance: bool = False,
        tol: float | None = None,
        covariance_estimator: Any = None,
        pooling: float | str = 0.0,
        diagonal: float | str = 0.0,
        unbiased: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def _check_parameters(self) -> None:
        check_choice("solver", self.solver, ("svd", "eigen"))
        check_covariance_choice(self, ("auto",))
        for name in _BLENDED:
            if getattr(self, name) != "auto":
                check_number(name, getattr(self, name), 0, 1)

    def _needs_rows(self) -> str | None:
        if self.covariance_estimator is not None or any(
            getattr(self, name) == "auto" for name in (*_BLENDED, "shrinkage")
        ):
            return "choosing the shrinkage needs all rows at once. Give it as a number."
        return None

    def _summarise(self, rows: Rows, training: Training) -> Moments:
        n_classes, width = len(training.classes), rows.shape[1]
        if n_classes * width**2 > MAX_MATRIX_ORDER**2:
            raise InputError(
                f"QDA would need {n_classes:,} matrices of {width:,} x {width:,}, and the limit is "
                f"{MAX_MATRIX_ORDER**2:,} numbers in all. LDA needs one matrix."
            )
        return class_moments(rows, n_classes, "class")

    def _covariances(self, summary: Moments, training: Training) -> ClassCovariances:
        estimates = None
        if self.shrinkage or self.covariance_estimator is not None:
            estimates = class_estimates(summary, self.shrinkage or self.covariance_estimator, training.rows)
        references = None if self.shrinkage else training.references
        return ClassCovariances.of(summary, self.unbiased, references, noise_level(self.tol), estimates)

    def _is_plain(self) -> bool:
        return (
            not (self.shrinkage or any(getattr(self, name) for name in _BLENDED)) and self.covariance_estimator is None
        )

    def _solve(self, summary: Moments, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        priors = as_priors(self.priors, summary.counts)
        rule: Any = None
        if self._is_plain() and not (training.schema and training.schema.references.any()):
            rule = textbook_rule(summary, self.unbiased, noise_level(self.tol), priors)
        if rule is not None:
            return {"rule_": rule, "priors_": priors} | {f"{name}_": 0.0 for name in _BLENDED}, []
        grids = (_GRID if getattr(self, name) == "auto" else (getattr(self, name),) for name in _BLENDED)
        blends = [Blend(*values) for values in itertools.product(*grids)]
        blend = self._best_blend(blends, priors, training) if len(blends) > 1 else blends[0]
        rule, findings = self._covariances(summary, training).rule(blend, priors)
        chosen = {"pooling_": blend.pooling, "diagonal_": blend.diagonal, "reg_param_": blend.identity}
        return {"rule_": rule, "priors_": priors} | chosen, findings

    def _best_blend(self, blends: list[Blend], priors: Array, training: Training) -> Blend:
        """By the Brier score over five folds, whose summaries come from one pass."""
        whole = training.rows.collect()
        folds, errors = stratified_folds(whole.y, 5, 0, whole.row_weights()), np.zeros(len(blends))
        parts = [self._summarise(ArrayRows(whole.take(fold)), training) for fold in folds]
        for fold, rest in zip(folds, all_but_each(parts), strict=True):
            judged = whole.take(np.random.default_rng(0).permutation(fold)[:_MOST_JUDGED_ROWS])
            covariances, truth = self._covariances(rest, training.without(fold)), np.eye(len(priors))[judged.y]
            for at, blend in enumerate(blends):
                proba = apply_rule(covariances.rule(blend, priors)[0], judged.X, "proba")
                errors[at] += judged.row_weights() @ np.square(proba - truth).sum(axis=1)
        return blends[errors.argmin()]

    def leave_one_out_proba(self, X: Any, y: Any, sample_weight: Any = None) -> Array:
        """Each row's posterior from the fit on all other rows, with the priors held fixed. The model is not changed."""
        training = self.prepare(X, y, sample_weight)
        model, whole = self.fresh().fit_training(replace(training, notes=()), warn=False), training.rows.collect()
        scores = np.full((len(whole), len(training.classes)), np.nan)
        if self._is_plain() and not any("shrunk" in text or "No spread" in text for text in model.diagnostics_):
            scores = apply_rule(model.rule_, whole.X, "scores")
            scores = left_out_scores(
                model.rule_, scores, whole.y, whole.row_weights(), model.summary_.counts, self.unbiased
            )
        return leave_one_out_proba(self.fresh(priors=model.priors_), training, scores)

    def summary(self) -> "Summary":
        """Each class's means and spread, and whether the covariances differ."""
        from fisherline.analysis.generative import quadratic_summary

        self._check_fitted()
        return quadratic_summary(self)

    @property
    def means_(self) -> Array:
        return self.rule_.means

    @property
    def covariance_(self) -> list[Array]:
        """After any shrinkage, with zeros for the columns that are left out."""
        roots = []
        for factor in self.rule_.factors:
            used, root = np.ix_(*[np.flatnonzero(factor.diagonal())] * 2), np.zeros_like(factor)
            root[used] = np.linalg.inv(factor[used])
            roots.append(root)
        return [root.T @ root for root in roots]

    @property
    def scalings_(self) -> list[Array]:
        """Each class's variances along its principal axes, largest first."""
        return [np.linalg.eigvalsh(covariance)[::-1] for covariance in self.covariance_]

    @property
    def rotations_(self) -> list[Array]:
        return [np.linalg.eigh(covariance)[1][:, ::-1] for covariance in self.covariance_]
