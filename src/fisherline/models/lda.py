"""Fisher's linear discriminant analysis."""

from typing import TYPE_CHECKING, Any

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.limits import MAX_MATRIX_ORDER
from fisherline.models.held_out import leave_one_out_proba
from fisherline.models.inputs import as_priors, check_choice, check_number
from fisherline.models.learner import LinearAttributes
from fisherline.models.summary_learner import SummaryLearner
from fisherline.models.training import Training
from fisherline.rows.source import Rows
from fisherline.rules.linear import LinearRule, log_priors
from fisherline.solvers.discriminant import Discriminants, discriminants, gaussian_rule
from fisherline.solvers.factoring import noise_level
from fisherline.solvers.findings import Finding
from fisherline.solvers.leave_one_out import shared_covariance_scores
from fisherline.solvers.shrinkage import one_class_at_a_time
from fisherline.solvers.whitening import Whitening, shrunk_covariance, whiten
from fisherline.store.persistent import Deferred
from fisherline.summaries.kept_rows import KeptRows, should_keep
from fisherline.summaries.moments import Moments, centre_and_gaps, class_moments

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

# One scatter matrix for each class costs nothing extra while they fit in cache, and gives Box's M.
_CACHED_ENTRIES = 2**16
_LEDOIT_WOLF_ENTRIES = 2**23


def check_covariance_choice(model: Any, methods: tuple[str, ...]) -> None:
    if isinstance(model.shrinkage, str):
        check_choice("shrinkage", model.shrinkage, methods)
    elif model.shrinkage is not None:
        check_number("shrinkage", model.shrinkage, 0, 1)
    if model.tol is not None:
        check_number("tol", model.tol, 0, 0.5)
    if model.covariance_estimator is not None and (model.shrinkage or not hasattr(model.covariance_estimator, "fit")):
        raise InputError("covariance_estimator must have a fit method, and cannot be set together with shrinkage.")


class LinearDiscriminant(SummaryLearner, LinearAttributes):
    """Fisher's discriminant analysis, which is also the Gaussian classifier with one shared covariance.

    Parameters
    ----------
    solver : accepted for scikit-learn's sake; it never changes the answer.
    shrinkage : None is the textbook fit where that exists, and is regularised with a warning where
        it does not. A number from 0 to 1 shrinks towards a multiple of the identity. "auto" is
        Ledoit-Wolf within each class. "oas" shrinks the correlations, and can stream and merge.
    priors : one for each class; by default their shares of the rows. They move only the intercept.
    n_components : how many discriminants `transform` returns; by default min(classes - 1, features).
    store_covariance : accepted for scikit-learn's sake; `covariance_` is computed when asked for.
    tol : a column is redundant if earlier ones leave less than this share of its standard deviation.
    covariance_estimator : a scikit-learn estimator to fit on each class, instead of shrinkage.
    unbiased : divide the scatter by n - classes, as R and SPSS do, and not by n.
    rank : classify with only this many leading discriminants.
    """

    kind = "lda"
    _text_features = 2000
    title = "Linear discriminant analysis"
    priors_: Array

    _saved = (*SummaryLearner._saved, "priors_", "discriminants_", "_shrunk")

    def __init__(
        self,
        solver: str = "svd",
        shrinkage: float | str | None = None,
        priors: Any = None,
        n_components: int | None = None,
        store_covariance: bool = False,
        tol: float | None = None,
        covariance_estimator: Any = None,
        *,
        unbiased: bool = False,
        rank: int | None = None,
    ) -> None:
        self.solver = solver
        self.shrinkage = shrinkage
        self.priors = priors
        self.n_components = n_components
        self.store_covariance = store_covariance
        self.tol = tol
        self.covariance_estimator = covariance_estimator
        self.unbiased = unbiased
        self.rank = rank

    def _check_parameters(self) -> None:
        check_choice("solver", self.solver, ("svd", "lsqr", "eigen"))
        check_covariance_choice(self, ("auto", "oas"))
        for name in ("n_components", "rank"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 1, whole=True)

    def _needs_rows(self) -> str | None:
        if self.shrinkage == "auto" or self.covariance_estimator is not None:
            return 'its covariance estimate needs all rows at once. shrinkage="oas" does not.'
        return None

    def is_textbook(self, training: Training) -> bool:
        """Whether the fit is the plain one on all features, unless the data forbids it."""
        choices = self.shrinkage, self.priors, self.n_components, self.tol, self.covariance_estimator, self.rank
        schema = training.schema
        return all(choice is None for choice in choices) and not (
            schema and (schema.references.any() or len(schema.text_features))
        )

    def _learn(self, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        if self.n_components and self.n_components > min(len(training.classes) - 1, training.rows.shape[1]):
            raise InputError("n_components cannot be larger than min(n_features, n_classes - 1).")
        return super()._learn(training)

    def _summarise(self, rows: Rows, training: Training) -> Moments | KeptRows:
        width, n_classes = rows.shape[1], len(training.classes)
        if should_keep(rows, iterating=not self._needs_rows() and self.shrinkage != "oas"):
            return KeptRows.of(rows.collect(), n_classes)
        by_class = n_classes * width**2 <= (_LEDOIT_WOLF_ENTRIES if self.shrinkage == "auto" else _CACHED_ENTRIES)
        return class_moments(rows, n_classes, "class" if by_class else "pooled")

    def _whiten(self, summary: Moments | KeptRows, gaps: Array, training: Training) -> Whitening:
        method = self.shrinkage if self.covariance_estimator is None else self.covariance_estimator
        if method is None and training.schema is not None and len(training.schema.text_features):
            # Most words are in a handful of rows, far too few to estimate their correlations.
            method = "oas"
        return whiten(summary, gaps, method, training.references, noise_level(self.tol), training.rows)

    def _divisor(self, counts: Array) -> float:
        total = counts.sum()
        freedom = total - np.count_nonzero(counts)
        return freedom if self.unbiased and freedom > 0 else total

    def _solve(self, summary: Moments | KeptRows, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        priors = as_priors(self.priors, summary.counts)
        centre, gaps = centre_and_gaps(summary.counts, summary.means)
        whitening = self._whiten(summary, gaps, training)
        coordinates, divisor = whitening.whitener.forward(gaps), self._divisor(summary.counts)
        rule = gaussian_rule(summary.counts, centre, coordinates, whitening, priors, divisor, self.rank)
        found = Deferred(discriminants, summary, centre, coordinates, whitening, divisor)
        findings, shrunk = whitening.findings, whitening.shrunk
        if self.n_components and (rank := found.value.rank) < self.n_components:
            findings.append(Finding(f"The class means have rank {rank}, so later discriminants separate nothing."))
        fitted = {"rule_": rule, "priors_": priors, "discriminants_": found}
        return fitted | {"_shrunk": (shrunk.kept, shrunk.added, shrunk.scatter)}, findings

    def transform(self, X: Any) -> Array:
        """Coordinates on the discriminants: centred, uncorrelated and of unit variance within classes."""
        self._check_fitted()
        scalings = self.scalings_[:, : self.n_components]
        return self._apply(X, "scores", rule=LinearRule(scalings.T, -self.xbar_ @ scalings))

    def leave_one_out_proba(self, X: Any, y: Any, sample_weight: Any = None) -> Array:
        """Each row's posterior from the fit on all other rows, with the priors held fixed.

        The model itself is not changed. A row of weight above 1 stands for copies, one of which is left out.
        """
        self._check_parameters()
        training = self.prepare(X, y, sample_weight)
        summary = self._checked_summary(training)
        summary = summary.moments() if isinstance(summary, KeptRows) and summary.is_tall else summary
        priors = as_priors(self.priors, summary.counts)
        _, gaps = centre_and_gaps(summary.counts, summary.means)
        whitening = self._whiten(summary, gaps, training)
        scores = np.full((training.rows.shape[0], len(priors)), np.nan)
        fixed = (
            self.shrinkage not in (None, 0, "auto", "oas") and not whitening.findings and isinstance(summary, Moments)
        )
        if self.rank is None and not self._needs_rows() and (fixed or whitening.textbook):
            divisor = self._divisor(summary.counts)
            scores = shared_covariance_scores(training.rows.collect(), summary, gaps, whitening, divisor)
        return leave_one_out_proba(self.fresh(priors=priors), training, scores + log_priors(priors))

    def fisher_criterion(self, direction: Any) -> float:
        """w' Sb w / w' Sw w for a direction w. Unless shrunk, the first discriminant attains its maximum."""
        direction = np.asarray(direction, float).ravel()
        return float(direction @ self.between_scatter_ @ direction / (direction @ self.within_scatter_ @ direction))

    def summary(self, X: Any = None, y: Any = None, sample_weight: Any = None) -> "Summary":
        """The tables that SPSS and R print. A large model needs its training data again for Box's M."""
        from fisherline.analysis.canonical import discriminant_summary

        self._check_fitted()
        kept = self.__dict__.get("summary_")
        scatters: Any = None
        if isinstance(kept, Moments) and kept.spread == "class":
            scatters = kept.scatter
        elif X is not None and self.discriminants_.textbook:
            training = self.prepare(X, y, sample_weight, self.schema_)
            if not np.allclose(self._checked_summary(training).means, self.means_):
                raise InputError("These are not the rows that the model was fitted on.")
            scatters = one_class_at_a_time(training.rows, list(range(len(self.classes_))))
        return discriminant_summary(self, scatters)

    @property
    def discriminants_(self) -> Discriminants:
        return self._resolved("discriminants_")

    @property
    def means_(self) -> Array:
        return self.discriminants_.means

    @property
    def xbar_(self) -> Array:
        return self.discriminants_.centre

    @property
    def scalings_(self) -> Array:
        return self.discriminants_.scalings

    @property
    def eigenvalues_(self) -> Array:
        """Of Sw^-1 Sb: Fisher's criterion for each discriminant."""
        return self.discriminants_.eigenvalues

    @property
    def explained_variance_ratio_(self) -> Array:
        return (self.eigenvalues_ / (self.eigenvalues_.sum() or 1))[: self.n_components]

    @property
    def rank_(self) -> int:
        return self.discriminants_.rank

    @property
    def shrinkage_(self) -> float:
        return self.discriminants_.shrinkage

    @property
    def threshold_(self) -> float:
        """With two classes, the value of `transform` above which the second is predicted."""
        if len(self.classes_) != 2:
            raise AttributeError("threshold_ exists only with two classes.")
        first, second = self.discriminants_.centroids()[:, 0]
        with np.errstate(all="ignore"):
            return float((first + second) / 2 + np.log(self.priors_[0] / self.priors_[1]) / (second - first))

    @property
    def between_scatter_(self) -> Array:
        gaps = self.means_ - self.xbar_
        return gaps.T @ (self.discriminants_.counts[:, None] * gaps)

    @property
    def within_scatter_(self) -> Array:
        return self._square_summary().within()

    @property
    def covariance_(self) -> Array:
        """The shared covariance, after any shrinkage."""
        found = self.discriminants_
        return shrunk_covariance(self._square_summary(), *self.__dict__["_shrunk"]) * found.counts.sum() / found.divisor

    def _square_summary(self) -> Moments | KeptRows:
        if "summary_" not in self.__dict__ or self.means_.shape[1] > MAX_MATRIX_ORDER:
            raise AttributeError("No p x p matrix is kept for a model that is unfitted, very wide, or wide and loaded.")
        return self.summary_
