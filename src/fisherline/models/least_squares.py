"""Least squares on 1-of-K targets."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fisherline.models.inputs import check_number
from fisherline.models.learner import LinearAttributes
from fisherline.models.summary_learner import SummaryLearner
from fisherline.models.training import Training
from fisherline.rows.source import Rows
from fisherline.solvers.findings import Finding
from fisherline.solvers.indicators import best_ridge, indicator_rule, ridge_scales
from fisherline.summaries.kept_rows import KeptRows, should_keep
from fisherline.summaries.moments import Moments, class_moments

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

_MOST_JUDGED_ROWS = 20_000


class LeastSquaresModel(SummaryLearner, LinearAttributes):
    """Regresses each class's indicator on the features, and predicts the largest fit. It has no probabilities.

    Parameters
    ----------
    alpha : the ridge penalty on the sum of squares, or "auto" for the one with the least leave-one-out error.
    standardize : penalise the coefficients of standardised columns. `coef_` is in the original units.
    """

    kind = "least-squares"
    _text_features = 2000
    title = "Least-squares classifier"
    alpha_: float

    _saved = (*SummaryLearner._saved, "alpha_")

    def __init__(self, alpha: Any = 0.0, *, standardize: bool = False) -> None:
        self.alpha = alpha
        self.standardize = standardize

    def _check_parameters(self) -> None:
        if self.alpha != "auto":
            check_number("alpha", self.alpha, 0, 1e300)

    def _needs_rows(self) -> str | None:
        return "choosing alpha needs all rows at once. Give it as a number." if self.alpha == "auto" else None

    def _proba_rule(self, rule: Any) -> Any:
        return None

    def _summarise(self, rows: Rows, training: Training) -> Moments | KeptRows:
        if should_keep(rows, iterating=not self._needs_rows()):
            return KeptRows.of(rows.collect(), len(training.classes), one_shift=True)
        return class_moments(rows, len(training.classes), "pooled")

    def _solve(self, summary: Moments | KeptRows, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        total, alpha = summary.as_one_class(), self.alpha
        scales = ridge_scales(total, self.standardize)
        if alpha == "auto":
            whole = training.rows.collect()
            judged = np.random.default_rng(0).permutation(np.flatnonzero(whole.row_weights()))[:_MOST_JUDGED_ROWS]
            alpha = best_ridge(summary, total, scales, whole.take(np.sort(judged)))
        rule, findings = indicator_rule(summary, total, alpha * scales, training.references)
        return {"rule_": rule, "alpha_": float(alpha), "class_count_": summary.counts}, findings

    def summary(self) -> "Summary":
        from fisherline.analysis.summary import add_linear_scores, classifier_summary

        self._check_fitted()
        summary = classifier_summary(self, self.class_count_, alpha=self.alpha_ or None)
        add_linear_scores(summary, self, "Score", "an indicator's errors are neither normal nor of one variance.")
        return summary
