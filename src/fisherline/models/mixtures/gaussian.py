"""A mixture of Gaussians."""

import functools
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.models.inputs import check_choice, check_number
from fisherline.models.mixtures.base import Mixture, log_sums, row_weights
from fisherline.models.training import Training
from fisherline.rows.progress import show_progress
from fisherline.rows.threads import single_blas
from fisherline.rules.apply import NotFinite
from fisherline.solvers import gaussian_mixture as steps
from fisherline.solvers.em import Climb, run_em
from fisherline.solvers.findings import Finding
from fisherline.solvers.gaussian_mixture import FORMS, Gaussians, covariance_shape
from fisherline.solvers.mixture_starts import INITS, first_memberships, start_sample
from fisherline.summaries.moments import class_moments

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

MAX_COVARIANCES = 200_000_000

_TOL, _MAX_ITER = 1e-5, 1000


class GaussianMixtureModel(Mixture):
    """A weighted sum of Gaussian densities, fitted by EM. The arguments are scikit-learn's.

    covariance_type: "full", "tied" (one matrix for all), "diag" or "spherical".
    tol, max_iter: EM stops when a round gains less than `tol` (1e-5) in mean log-likelihood, or after 1,000.
    reg_covar: added to every variance. None is 1e-6, or 1e-4 of a column's variance if that is less.
    n_init: of this many starts, the likeliest end is kept.
    init_params: "kmeans", "k-means++", "random" or "random_from_data".
    weights_init, means_init, precisions_init: parts of the start. `warm_start` starts from the last fit.
    verbose: draw a progress bar.
    """

    kind = "gaussian-mixture"
    title = "Gaussian mixture"
    _saved = (*Mixture._saved, "means_", "covariances_", "precisions_cholesky_", "covariance_type_")

    covariance_type: str
    covariance_type_: str
    reg_covar: float | None
    init_params: str
    warm_start: bool
    verbose: int
    means_: Array
    covariances_: Array
    precisions_cholesky_: Array

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | None = None,
        reg_covar: float | None = None,
        max_iter: int | None = None,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, schema: Any = None) -> Self:
        """Learn from an array or a data frame. `y` is ignored."""
        with show_progress() if self.verbose else nullcontext(), single_blas():
            return self.fit_training(self._training(X, sample_weight, schema))

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Array:
        """`fit`, and then each row's likeliest component."""
        return self.fit(X, y, sample_weight).predict(X)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("covariance_type", self.covariance_type, FORMS)
        check_choice("init_params", self.init_params, INITS)
        if self.reg_covar is not None:
            check_number("reg_covar", self.reg_covar, 0, 1e300)

    def _learn(self, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        rows, count, form = training.rows, self.n_components, self.covariance_type
        n_rows, width = rows.shape
        if n_rows < max(2, count):
            raise InputError(f"Expected n_samples >= n_components and >= 2, but got {n_rows} sample(s) for {count}.")
        if (size := count * width ** (2 if form in ("full", "tied") else 1)) > MAX_COVARIANCES:
            raise InputError(
                f'The covariances need {size:,} numbers, and the limit is {MAX_COVARIANCES:,}. Try "diag".'
            )
        overall = class_moments(rows, 1, "diagonal")
        if not overall.is_finite():
            raise NotFinite
        variances = overall.scatter[0] / overall.counts[0]
        floor = steps.default_floor(variances) if self.reg_covar is None else np.full(width, float(self.reg_covar))
        given, random = self._given_parts(width), self._random()
        is_whole, sample = len(given) == 4, functools.cache(lambda: start_sample(rows, count))

        def start(_: int) -> Gaussians:
            if is_whole:
                return Gaussians(form, **given)
            memberships = first_memberships(sample(), count, self.init_params, random) * sample().weights
            return steps.maximise(steps.soft_moments(sample(), memberships, form), form, floor)._replace(**given)

        if self.max_iter == 0:
            climb = Climb(start(0), np.zeros(0), False)
        else:
            climb = run_em(
                start,
                lambda gaussians: steps.expect(rows, gaussians),
                lambda moments, _: steps.maximise(moments, form, floor),
                max_iter=self.max_iter or _MAX_ITER,
                tol=_TOL if self.tol is None else self.tol,
                restarts=1 if is_whole else self.n_init,
                label=self.title,
            )
        found = climb.parameters
        record, findings = self._record(climb, float(overall.counts[0]), steps.degeneracies(found, floor, variances))
        names = "covariance_type_", "weights_", "means_", "covariances_", "precisions_cholesky_"
        return record | dict(zip(names, found, strict=True)) | {"rule_": found.rule()}, findings

    def _given_parts(self, width: int) -> dict[str, Any]:
        """The fields of `Gaussians` that the start need not estimate."""
        count, form = self.n_components, self.covariance_type
        if self.warm_start and "means_" in self.__dict__:
            if self.means_.shape != (count, width) or self.covariance_type_ != form:
                raise InputError("A warm start needs the same columns, n_components and covariance_type as before.")
            return {name: value for name, value in self._gaussians()._asdict().items() if name != "form"}
        parts = {"weights": self._given_weights(), "means": self._given("means_init", (count, width))}
        if (precisions := self._given("precisions_init", covariance_shape(form, count, width))) is not None:
            try:
                if form in ("full", "tied") and not np.allclose(precisions, precisions.swapaxes(-1, -2)):
                    raise np.linalg.LinAlgError
                parts["covariances"], parts["factors"] = steps.from_precisions(precisions, form)
            except np.linalg.LinAlgError:
                raise InputError("precisions_init should be symmetric and positive definite.") from None
        return {name: value for name, value in parts.items() if value is not None}

    def _gaussians(self) -> Gaussians:
        self._check_fitted()
        return Gaussians(
            self.covariance_type_, self.weights_, self.means_, self.covariances_, self.precisions_cholesky_
        )

    @property
    def precisions_(self) -> Array:
        factors = self.precisions_cholesky_
        return factors @ factors.swapaxes(-1, -2) if self.covariance_type_ in ("full", "tied") else factors**2

    def predict(self, X: Any) -> Array:
        """The likeliest component of each row."""
        self._check_fitted()
        # A rule with one score would be read as the log-odds of two classes.
        return self._apply(X, "codes") if len(self.weights_) > 1 else self._apply(X, "scores").argmax(axis=1)

    def predict_proba(self, X: Any) -> Array:
        """The probability that each row comes from each component."""
        self._check_fitted()
        return self._apply(X, "proba") if len(self.weights_) > 1 else np.ones_like(self._apply(X, "scores"))

    def score_samples(self, X: Any) -> Array:
        """The log density at each row."""
        return log_sums(self._apply(X, "scores"))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density."""
        scores = self.score_samples(X)
        return float(np.average(scores, weights=row_weights(sample_weight, len(scores))))

    def n_parameters(self) -> int:
        form, (count, width) = self.covariance_type_, self.means_.shape
        spreads = self.covariances_.size
        return (spreads * (width + 1) // (2 * width) if form in ("full", "tied") else spreads) + count * (width + 1) - 1

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """-2 ln L + ln(rows) for each parameter. Lower is better."""
        return self._criterion(self.score_samples(X), sample_weight, True)

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """-2 ln L + 2 for each parameter. Lower is better."""
        return self._criterion(self.score_samples(X), sample_weight, False)

    def sample(self, n_samples: int = 1) -> tuple[Array, Array]:
        """Random rows, and the component of each in rising order."""
        gaussians, random = self._gaussians(), self._random()
        check_number("n_samples", n_samples, 1, whole=True)
        labels = np.repeat(np.arange(len(self.weights_)), random.multinomial(n_samples, self.weights_))
        rows = random.standard_normal((n_samples, self.means_.shape[1]))
        for k, factor in enumerate(gaussians.rule().factors):
            own = rows[labels == k]
            rows[labels == k] = np.linalg.solve(factor.T, own.T).T if factor.ndim == 2 else own / factor
        return rows + self.means_[labels], labels

    def summary(self) -> "Summary":
        gaussians = self._gaussians()
        summary = self._opening(covariance=gaussians.form)
        summary.add("weights", "Components", {"component": range(len(self.weights_)), "weight": self.weights_})
        summary.add("means", "Means", self._by_component(self.means_))
        summary.add("deviations", "Standard deviations", self._by_component(np.sqrt(gaussians.variances())))
        return summary

    def restore(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        form, weights, means, covariances, factors = self._gaussians()
        shape = covariance_shape(form, *means.shape)
        if (weights.shape, covariances.shape, factors.shape) != (means.shape[:1], shape, shape) or not means.size:
            raise ValueError("the mixture's parts do not fit together")
        with np.errstate(all="ignore"):
            rule = self._gaussians().rule()
        if not all(np.isfinite(part).all() for part in (means, factors, rule.intercept)):
            raise ValueError("the mixture is not finite")
        super().restore({"rule_": rule})
