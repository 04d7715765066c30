"""Naive Bayes: within a class, the columns are taken to be independent."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fisherline.arrays import Array, Csr
from fisherline.errors import InputError, RowError
from fisherline.models.conditional import offered_unless
from fisherline.models.inputs import as_priors, check_number
from fisherline.models.summary_learner import SummaryLearner
from fisherline.models.training import Training, feature_name
from fisherline.rows.source import Rows
from fisherline.solvers import naive
from fisherline.solvers.findings import Finding
from fisherline.summaries.counts import Counts, class_counts
from fisherline.summaries.moments import Moments, class_moments
from fisherline.tables.column import Category, Numeric

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary


class NaiveLearner(SummaryLearner):
    def predict_joint_log_proba(self, X: Any) -> Array:
        """log P(x, class) for each class."""
        return self._apply(X, "scores")

    def summary(self) -> "Summary":
        """Each column's distribution in each class."""
        from fisherline.analysis.generative import naive_summary

        self._check_fitted()
        return naive_summary(self)

    @property
    def class_count_(self) -> Array:  # type: ignore[override]
        return self.summary_.counts

    @property
    def class_log_prior_(self) -> Array:
        return self.rule_.log_priors

    @property
    def class_prior_(self) -> Array:
        return np.exp(self.rule_.log_priors)


class GaussianNaive(NaiveLearner):
    """Each column is normal within each class.

    Parameters
    ----------
    priors : one for each class; by default their shares of the rows.
    var_smoothing : this share of a column's variance is added to its variance in each class.
    """

    kind = "gaussian-nb"
    title = "Gaussian naive Bayes"

    def __init__(self, *, priors: Any = None, var_smoothing: float = 1e-9) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing

    def _check_parameters(self) -> None:
        check_number("var_smoothing", self.var_smoothing, 0, 1e300)

    def _summarise(self, rows: Rows, training: Training) -> Moments:
        return class_moments(rows, len(training.classes), "diagonal")

    def _priors(self, summary: Moments) -> Array:
        return as_priors(self.priors, summary.counts) * (summary.counts > 0)

    def _solve(self, summary: Moments, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        rule, findings = naive.gaussian_rule(summary, self.var_smoothing, self._priors(summary))
        return {"rule_": rule}, findings

    @property
    def theta_(self) -> Array:
        return self.rule_.means

    @property
    def var_(self) -> Array:
        """0 for a column that is not taken as normal."""
        return np.divide(1, np.square(self.rule_.factors), np.zeros(self.rule_.shape), where=self.rule_.factors > 0)

    @property
    def epsilon_(self) -> Array:
        """What is added to each column's variances."""
        total = self.summary_.as_one_class()
        return self.var_smoothing * total.scatter[0] / total.counts[0]


class MixedNaive(GaussianNaive):
    """Picks a distribution for each column: categorical for categories, Bernoulli for zeros and ones, or else normal.

    A missing value, or a level that training never saw, adds no evidence.

    Parameters
    ----------
    alpha : Laplace's smoothing, added to the count of each level in each class.
    priors, var_smoothing : as in `GaussianNB`.
    """

    kind = "naive-bayes"
    title = "Naive Bayes"

    def __init__(self, *, alpha: float = 1.0, priors: Any = None, var_smoothing: float = 1e-9) -> None:
        super().__init__(priors=priors, var_smoothing=var_smoothing)
        self.alpha = alpha

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("alpha", self.alpha, 0, 1e300)

    def _solve(self, summary: Moments, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        categories, filled, schema = [], [], training.schema
        for column, term in zip(schema.columns, schema.terms, strict=False) if schema else ():
            if isinstance(column, Category):
                categories.append((term.features, column.has_missing))
            elif isinstance(column, Numeric) and column.has_missing:
                filled.append((term.features.start, column.mean))
        rule, findings = naive.mixed_rule(
            summary, categories, filled, self.alpha, self.var_smoothing, self._priors(summary)
        )
        return {"rule_": rule}, findings


class CountingNaive(NaiveLearner):
    alpha: Any
    force_alpha: bool
    fit_prior: bool
    class_prior: Any

    def _alpha(self, width: int) -> Array | float:
        alpha = np.asarray(self.alpha, float)
        if alpha.shape not in ((), (width,)) or not (np.isfinite(alpha) & (alpha >= 0)).all():
            raise InputError(f"alpha must be a number of 0 or more, or one such for each of the {width:,} features.")
        return alpha if self.force_alpha else np.maximum(alpha, 1e-10)

    def _priors(self, summary: Counts) -> Array:
        counts = summary.counts if self.fit_prior else np.sign(summary.counts)
        return as_priors(self.class_prior, counts) * (summary.counts > 0)

    @property
    def feature_count_(self) -> Array:
        return self.summary_.sums


class MultinomialNaive(CountingNaive):
    """The columns are counts, such as of words. The parameters are scikit-learn's."""

    kind = "multinomial-nb"
    title = "Multinomial naive Bayes"
    _merges_entries = False

    # scikit-learn's checks give negative values to any model that has both this and probabilities.
    decision_function = offered_unless(lambda _: "use predict_joint_log_proba.")(NaiveLearner.decision_function)

    def __init__(
        self, *, alpha: Any = 1.0, force_alpha: bool = True, fit_prior: bool = True, class_prior: Any = None
    ) -> None:
        self._keep_parameters(locals())

    def _summarise(self, rows: Rows, training: Training) -> Counts:
        summary = class_counts(rows, len(training.classes), None)
        if summary.negative and summary.is_finite():
            for block in rows.blocks():
                found = ((block.X.to_scipy() if isinstance(block.X, Csr) else block.X) < 0).nonzero()
                if len(found[0]):
                    name = feature_name(training.schema, int(found[1][0]))
                    raise RowError(
                        block.start + int(found[0][0]), f"{name} is negative. Negative values in data are not counts."
                    )
        return summary

    def _solve(self, summary: Counts, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        return {"rule_": naive.multinomial_rule(summary, self._alpha(summary.width), self._priors(summary))}, []

    @property
    def feature_log_prob_(self) -> Array:
        return self.rule_.slopes


class BernoulliNaive(CountingNaive):
    """Each column is a yes or a no: whether it is above `binarize`. The parameters are scikit-learn's."""

    kind = "bernoulli-nb"
    title = "Bernoulli naive Bayes"
    binarize: float | None

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        self._keep_parameters(locals())

    def _summarise(self, rows: Rows, training: Training) -> Counts:
        summary = class_counts(rows, len(training.classes), self.binarize)
        if self.binarize is None and (summary.negative or (summary.sums > summary.counts[:, None] * (1 + 1e-9)).any()):
            raise InputError("With binarize=None, every value must lie from 0 to 1.")
        return summary

    def _solve(self, summary: Counts, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        return {"rule_": naive.bernoulli_rule(summary, self._alpha(summary.width), self._priors(summary))}, []

    @property
    def feature_log_prob_(self) -> Array:
        return self.rule_.slopes + self.rule_.offsets
