"""The Gaussian rule with a covariance for each class."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from fisherline.arrays import Array
from fisherline.rules.linear import log_priors
from fisherline.rules.quadratic import QuadraticRule
from fisherline.solvers.factoring import ROUNDING, cholesky, is_flat, smallest_eigenvalue
from fisherline.solvers.findings import Finding
from fisherline.solvers.metric import damped_cholesky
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
        counts, means, order = self.summary.counts, self.summary.means, len(self.features)
        factors, intercept = np.zeros(self.summary.scatter.shape), log_priors(priors * (counts > 0))
        block, pooled_classes = np.ix_(self.features, self.features), []
        for k in np.flatnonzero(counts) if order else ():
            covariance = (
                (1 - blend.pooling) * self.own[k] + blend.pooling * self.pooled if blend.pooling else self.own[k]
            )
            if blend.diagonal or blend.identity:
                added = (1 - blend.identity) * blend.diagonal * covariance.diagonal() + blend.identity
                covariance = (1 - blend.identity) * (1 - blend.diagonal) * covariance + np.diag(added)
            factor = self._sound_factor(covariance, np.abs(means[k, self.features]))
            if factor is None:
                # As if the class had just enough further rows, spread like the pooled ones, to span every direction.
                share = (order + 1) / (counts[k] + order + 1)
                factor = damped_cholesky((1 - share) * covariance + share * self.pooled)
                pooled_classes.append(k)
            factors[k][block] = lapack.dtrtri(factor, lower=1)[0].T
            intercept[k] -= np.log(factor.diagonal()).sum()
        findings = list(self.findings)
        if pooled_classes:
            text = "Flat in some direction, so shrunk towards the pooled covariance: class {classes}."
            findings.append(Finding(text, classes=pooled_classes))
        return QuadraticRule(means, factors, intercept), findings

    def _sound_factor(self, covariance: Array, magnitudes: Array) -> Array | None:
        variances = covariance.diagonal()
        if is_flat(variances, magnitudes).any() or (factor := cholesky(covariance)) is None:
            return None
        floor = self.noise + (np.square(ROUNDING * magnitudes) / variances).max()
        return factor if smallest_eigenvalue(factor / np.sqrt(variances)[:, None]) > floor else None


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
