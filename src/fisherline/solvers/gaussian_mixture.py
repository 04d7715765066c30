"""The two steps of EM for a mixture of Gaussians.

E: a quadratic rule scores each row, and the softmax of its scores is how much of it each component has.
M: a component's weight, mean and covariance are the class moments of all rows under those soft weights.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fisherline.arrays import Array, Csr
from fisherline.compiled.elementary import exp, log
from fisherline.compiled.jit import Floats, Floats2, Out, Out2, kernel
from fisherline.rows.source import Block, Rows
from fisherline.rules.apply import NotFinite
from fisherline.rules.linear import log_priors
from fisherline.rules.quadratic import QuadraticRule
from fisherline.solvers.findings import Finding
from fisherline.summaries.moments import Moments, block_moments

FORMS = ("full", "tied", "diag", "spherical")

_FLOOR = 1e-6
_WORTH_KERNELS = 1 << 13
_CHUNK_SCORES = 1 << 17
# A share this small changes no sum in double precision, and the moments skip a row of weight 0.
_NEGLIGIBLE = 1e-17


class Gaussians(NamedTuple):
    """`covariances` and `factors` (F F' is the precision) have scikit-learn's shapes for the form."""

    form: str
    weights: Array
    means: Array
    covariances: Array
    factors: Array

    def rule(self) -> QuadraticRule:
        """Score k is ln(weight k) + the log density of component k."""
        (count, width), has_matrices = self.means.shape, self.form in ("full", "tied")
        factors = self.factors[:, None] if self.form == "spherical" else self.factors
        factors = np.array(np.broadcast_to(factors, (count, width, width)[: 2 + has_matrices]), order="C")
        volumes = np.log(factors.diagonal(axis1=1, axis2=2) if has_matrices else factors).sum(axis=1)
        return QuadraticRule(
            self.means, factors, log_priors(self.weights) + volumes - width / 2 * math.log(2 * math.pi)
        )

    def variances(self) -> Array:
        if self.form in ("full", "tied"):
            return np.broadcast_to(self.covariances.diagonal(axis1=-2, axis2=-1), self.means.shape)
        return np.broadcast_to(self.covariances.reshape(len(self.means), -1), self.means.shape)


def covariance_shape(form: str, count: int, width: int) -> tuple[int, ...]:
    return {"full": (count, width, width), "tied": (width, width), "diag": (count, width), "spherical": (count,)}[form]


def default_floor(variances: Array) -> Array:
    """scikit-learn's 1e-6, but less in a column whose unit is so small that this would swamp it."""
    return np.where(variances > 1e-280, np.minimum(_FLOOR, 1e-4 * variances), _FLOOR)


def soft_moments(block: Block, memberships: Array, form: str) -> Moments:
    """Row k of `memberships` holds the rows' weights in component k."""
    if form not in ("full", "tied") and not isinstance(block.X, Csr):
        # Measuring from one row keeps a constant column exact.
        anchor = block.X[0].astype(np.float64)
        counts, (means, scatter) = memberships.sum(axis=1), np.zeros((2, len(memberships), len(anchor)))
        _diagonal_moments(np.subtract(block.X.T, anchor[:, None], order="C"), memberships, counts, means, scatter)
        return Moments(counts, (means + anchor) * (counts > 0)[:, None], scatter, "diagonal")
    spread = "class" if form in ("full", "tied") else "diagonal"
    parts = [block_moments(replace(block, weights=weights), 1, spread) for weights in memberships]  # type: ignore[arg-type]
    counts, means, scatter = (
        np.concatenate([getattr(m, name) for m in parts]) for name in ("counts", "means", "scatter")
    )
    return Moments(counts, means, scatter, parts[0].spread)


@kernel
def _diagonal_moments(columns: Floats2, memberships: Floats2, counts: Floats, means: Out2, scatter: Out2) -> None:
    for j in range(len(columns)):
        for k in range(len(counts)):
            total = squares = 0.0
            for i in range(columns.shape[1]):
                total += memberships[k, i] * columns[j, i]
            means[k, j] = mean = total / counts[k] if counts[k] > 0 else 0.0
            for i in range(columns.shape[1]):
                gap = columns[j, i] - mean
                squares += memberships[k, i] * gap * gap
            scatter[k, j] = squares


@dataclass(frozen=True)
class _Expected:
    log_likelihood: float
    moments: Moments

    def __add__(self, other: "_Expected") -> "_Expected":
        return _Expected(self.log_likelihood + other.log_likelihood, self.moments + other.moments)


def expect(rows: Rows, gaussians: Gaussians) -> tuple[float, Moments]:
    """The mean log-likelihood of a row, and the soft moments. The blocks' class codes must all be 0."""
    rule, (count, width) = gaussians.rule(), gaussians.means.shape
    X = rows.collect().X
    few = not isinstance(X, Csr) and X.size * rule.effort < _WORTH_KERNELS
    # At a power of two, the rows of `memberships` would all fall in the same sets of the cache.
    score, height = rule.scores if few else rule.compiled(isinstance(X, Csr)), max(4096, _CHUNK_SCORES // count) + 8

    def visit_chunk(chunk: Block) -> _Expected:
        memberships, spare = np.empty((count, len(chunk))), np.empty((2, len(chunk)))
        with np.errstate(all="ignore"):
            scores = np.ascontiguousarray(score(chunk.X))
        total = _share_out(scores, chunk.row_weights(), memberships, *spare)
        return _Expected(total, soft_moments(chunk, memberships, gaussians.form))

    def visit(block: Block) -> _Expected:
        parts = (visit_chunk(block.part(at, min(at + height, len(block)))) for at in range(0, len(block), height))
        return sum(parts, next(parts))

    # A block costs a call for each component, which counts here as a larger result.
    found = rows.sum(visit, count * ((width * width if rule.factors.ndim == 3 else width) + 16384), count)
    if not (math.isfinite(found.log_likelihood) and found.moments.is_finite()):
        raise NotFinite
    return found.log_likelihood / found.moments.counts.sum(), found.moments


@kernel
def _share_out(scores: Floats2, weights: Floats, memberships: Out2, tops: Out, sums: Out) -> float:
    """Fills `memberships` (K, n) with each row's weight times its softmax, and returns the weighted log-likelihood."""
    count, n_rows = memberships.shape
    for i in range(n_rows):
        top = scores[i, 0]
        for k in range(count):
            memberships[k, i] = scores[i, k]
            top = scores[i, k] if scores[i, k] > top else top
        tops[i], sums[i] = top, 0.0
    for k in range(count):
        for i in range(n_rows):
            share = exp(memberships[k, i] - tops[i])
            sums[i] += share
            memberships[k, i] = share if share > _NEGLIGIBLE else 0.0
    total = 0.0
    for i in range(n_rows):
        total += weights[i] * (tops[i] + log(sums[i]))
        sums[i] = weights[i] / sums[i]
    for k in range(count):
        for i in range(n_rows):
            memberships[k, i] *= sums[i]
    return total


def maximise(moments: Moments, form: str, floor: Array) -> Gaussians:
    """`floor` is added to each column's variance. A component without rows gets weight 0 and the overall mean."""
    counts, total = moments.counts, moments.counts.sum()
    means = np.where(counts[:, None] > 0, moments.means, counts @ moments.means / total)
    sizes = np.where(counts > 0, counts, 1)[:, None]
    if form in ("full", "tied"):
        covariances = (moments.scatter / sizes[:, None] if form == "full" else moments.within() / total) + np.diag(
            floor
        )
        covariances, factors = _factored(covariances)
    else:
        covariances = moments.scatter / sizes + floor
        covariances = covariances.mean(axis=1) if form == "spherical" else covariances
        covariances = np.where(covariances > 0, covariances, _FLOOR)
        factors = 1 / np.sqrt(covariances)
    return Gaussians(form, counts / total, means, covariances, factors)


def _factored(covariances: Array) -> tuple[Array, Array]:
    """The covariances and upper triangular F with F F' their inverse.

    Beside a large variance the floor is lost in rounding, so a matrix that is singular for that reason gets more.
    """
    from scipy.linalg.lapack import dpotrf, dtrtri

    factors, shape = np.empty_like(covariances), (-1, *covariances.shape[-2:])
    for matrix, factor in zip(covariances.reshape(shape), factors.reshape(shape), strict=True):
        upper, failed = dpotrf(matrix)
        variances = matrix.diagonal()
        if failed or (upper.diagonal() ** 2 < 1e-12 * variances).any():
            matrix += np.diag(np.where(variances > 0, 1e-10 * variances, _FLOOR))
            upper, failed = dpotrf(matrix)
        if failed:
            raise NotFinite
        factor[:] = dtrtri(upper)[0]
    return covariances, factors


def from_precisions(precisions: Array, form: str) -> tuple[Array, Array]:
    """Covariances and factors. Raises `LinAlgError` unless the precisions are positive definite."""
    if form in ("diag", "spherical"):
        if precisions.min() <= 0:
            raise np.linalg.LinAlgError
        return 1 / precisions, np.sqrt(precisions)
    factors = np.linalg.cholesky(precisions[..., ::-1, ::-1])[..., ::-1, ::-1]
    return np.linalg.inv(precisions), np.ascontiguousarray(factors)


def degeneracies(gaussians: Gaussians, floor: Array, variances: Array) -> list[Finding]:
    """`variances` are those of the whole data."""
    findings, used = [], gaussians.weights > 0
    if not used.all():
        findings.append(Finding("No row belongs to component {classes}. Ask for fewer.", (), np.flatnonzero(~used)))
    if (variances == 0).any():
        findings.append(
            Finding("Constant, so of no use in telling components apart: {features}.", np.flatnonzero(variances == 0))
        )
    factors = gaussians.rule().factors
    # What is left of a column's variance, given the columns before it.
    rests = (factors.diagonal(axis1=1, axis2=2) if factors.ndim == 3 else factors) ** -2.0
    least = np.maximum(
        np.where(floor > 0, np.minimum(floor, _FLOOR), _FLOOR * (rests == _FLOOR)), 1e-10 * gaussians.variances()
    )
    if (flat := (rests <= 4 * least) & used[:, None] & (variances > 0)).any():
        text = (
            "Component {classes} has no spread of its own in {features}, so the likelihood and BIC depend on reg_covar."
        )
        findings.append(Finding(text, np.flatnonzero(flat.any(axis=0)), np.flatnonzero(flat.any(axis=1))))
    return findings
