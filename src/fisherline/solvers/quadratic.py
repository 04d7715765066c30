"""The Gaussian rule with a covariance for each class."""

from dataclasses import dataclass

import numpy as np

from fisherline.arrays import Array
from fisherline.rules.linear import log_priors
from fisherline.rules.quadratic import QuadraticRule
from fisherline.solvers.factoring import ROUNDING, cholesky, is_flat, linalg
from fisherline.solvers.findings import Finding
from fisherline.solvers.whitening import Triangular, whiten
from fisherline.summaries.moments import Moments, centre_and_gaps


@dataclass(frozen=True)
class Blend:
    """How far each class's covariance moves, in turn, to the pooled one, to its own diagonal and to the identity."""

    pooling: float = 0.0
    diagonal: float = 0.0
    identity: float = 0.0


@dataclass
class ClassCovariances:
    """`own` (K, q, q) and `pooled` (q, q) cover the `features` that are in use. `pooled` is never singular."""

    summary: Moments
    features: Array
    own: Array
    pooled: Array
    noise: float
    findings: list[Finding]

    @classmethod
    def of(
        cls, summary: Moments, unbiased: bool, references: Array | None, noise: float, estimates: Array | None = None
    ) -> "ClassCovariances":
        """`estimates` (K, p, p) replace the classes' sample covariances."""
        counts = summary.counts
        pooled_summary = (
            summary if estimates is None else Moments(counts, summary.means, estimates * counts[:, None, None], "class")
        )
        whitening = whiten(pooled_summary, centre_and_gaps(counts, summary.means)[1], None, references, noise)
        whitener = whitening.whitener
        assert isinstance(whitener, Triangular)
        features, root = whitener.features, whitener.factor / whitener.scale[:, None]
        freedom = np.maximum(counts - unbiased, 0)
        own = (
            pooled_summary.scatter
            if len(features) == summary.width
            else pooled_summary.scatter[:, features][:, :, features]
        )
        own = own / np.where(freedom > 0, freedom, np.inf)[:, None, None]
        return cls(
            summary,
            features,
            own,
            root @ root.T * (counts.sum() / (freedom.sum() or counts.sum())),
            noise,
            whitening.findings,
        )

    def rule(self, blend: Blend, priors: Array) -> tuple[QuadraticRule, list[Finding]]:
        factors, flat = self._factors(blend)
        if len(flat) == 0:
            return self._rule_of(factors, priors), list(self.findings)
        from fisherline.solvers.metric import damped_cholesky

        for k in flat.tolist():
            # As if the class had just enough further rows, spread like the pooled ones, to span every direction.
            share = (len(self.features) + 1) / (self.summary.counts[k] + len(self.features) + 1)
            factors[k] = _inverse_transposed(
                damped_cholesky((1 - share) * self._blended(k, blend) + share * self.pooled)
            )
        text = "Flat in some direction, so shrunk towards the pooled covariance: class {classes}."
        return self._rule_of(factors, priors), [*self.findings, Finding(text, classes=flat.tolist())]

    def _factors(self, blend: Blend) -> tuple[Array, Array]:
        """Each class's factor of its precision, and the classes for which it is unusable."""
        count, order = self.own.shape[:2]
        present = np.flatnonzero(self.summary.counts if order else [])
        factors, variances = np.zeros((count, order, order)), np.ones((count, order))
        for k in present.tolist():
            covariance = self._blended(k, blend)
            factor, variances[k] = cholesky(covariance), covariance.diagonal()
            factors[k] = np.nan if factor is None else _inverse_transposed(factor)
        return factors, present[~self._are_sound(factors, variances)[present]]

    def _rule_of(self, factors: Array, priors: Array) -> QuadraticRule:
        present, width = self.summary.counts > 0, self.summary.width
        intercept = log_priors(priors * present)
        intercept[present] += np.log(factors.diagonal(axis1=1, axis2=2)[present]).sum(axis=1)
        if len(self.features) < width:
            among_used, factors = factors, np.zeros((len(factors), width, width))
            factors[:, self.features[:, None], self.features] = among_used
        return QuadraticRule(self.summary.means, factors, intercept)

    def _blended(self, k: int, blend: Blend) -> Array:
        covariance = (1 - blend.pooling) * self.own[k] + blend.pooling * self.pooled if blend.pooling else self.own[k]
        if not (blend.diagonal or blend.identity):
            return covariance
        added = (1 - blend.identity) * blend.diagonal * covariance.diagonal() + blend.identity
        return (1 - blend.identity) * (1 - blend.diagonal) * covariance + np.diag(added)

    def _are_sound(self, factors: Array, variances: Array) -> Array:
        """The trace of the inverse correlations bounds their smallest eigenvalue, which must be clear of rounding."""
        magnitudes = np.abs(self.summary.means[:, self.features])
        with np.errstate(all="ignore"):
            floors = self.noise + (np.square(ROUNDING * magnitudes) / variances).max(axis=1, initial=0)
            traces = np.vecdot(np.vecdot(factors, factors), variances)
            return (traces * floors < 1) & ~is_flat(variances, magnitudes).any(axis=1)


def textbook_rule(summary: Moments, unbiased: bool, noise: float, priors: Array) -> QuadraticRule | None:
    """The rule if every class spreads in every direction, which needs no look at the pooled covariance."""
    if summary.counts.min() <= summary.width:
        return None
    own = summary.scatter / (summary.counts - unbiased)[:, None, None]
    covariances = ClassCovariances(summary, np.arange(summary.width), own, np.empty((0, 0)), noise, [])
    factors, flat = covariances._factors(Blend())
    return None if len(flat) else covariances._rule_of(factors, priors)


def _inverse_transposed(factor: Array) -> Array:
    return linalg().lapack.dtrtri(factor, lower=1, overwrite_c=1)[0].T


def left_out_scores(
    rule: QuadraticRule, scores: Array, codes: Array, weights: Array, counts: Array, unbiased: bool
) -> Array:
    """Each row's own class's score without that row, by Sherman and Morrison; NaN where the class would be singular."""
    own, count, removed = (np.arange(len(codes)), codes), counts[codes], np.minimum(weights, 1)
    order = np.count_nonzero(rule.factors[counts.argmax()].diagonal())
    with np.errstate(all="ignore"):
        before, after, growth = count - unbiased, count - removed - unbiased, count / (count - removed)
        leverage = 2 * (rule.intercept[codes] - scores[own]) / before
        support = 1 - removed * growth * leverage
        change = order * np.log(before / after) + np.log(support) + after * growth**2 * leverage / support
        scores[own] = np.where((support > 1e-6) & (after > 0), rule.intercept[codes] - change / 2, np.nan)
    return scores
