"""Fisher's discriminants and the Gaussian rule with a shared covariance.

In coordinates where the within-class covariance is the identity, the eigenvectors of Sw^-1 Sb are the
right singular vectors of the weighted class means, and class k scores z'm_k - |m_k|^2 / 2 + log prior_k.
"""

from dataclasses import dataclass

import numpy as np

from fisherline.arrays import Array
from fisherline.rules.linear import LinearRule, log_priors
from fisherline.solvers.factoring import linalg
from fisherline.solvers.whitening import Whitening
from fisherline.summaries.kept_rows import KeptRows
from fisherline.summaries.moments import Moments

_RANK_TOLERANCE = 1e-7


@dataclass(frozen=True)
class Discriminants:
    """All that a fit knows in O(Kp) numbers. There are min(K - 1, p) discriminants, `rank` of which separate.

    `variances` are within-class, over `divisor`. `structure` holds the within-class correlation of
    each feature with each discriminant. `used` lists the features in the rule.
    """

    counts: Array
    means: Array
    centre: Array
    variances: Array
    divisor: float
    scalings: Array
    eigenvalues: Array
    structure: Array
    rank: int
    used: Array
    shrinkage: float
    textbook: bool

    def centroids(self) -> Array:
        return (self.means - self.centre) @ self.scalings * (self.counts > 0)[:, None]


def gaussian_rule(
    counts: Array,
    centre: Array,
    coordinates: Array,
    whitening: Whitening,
    priors: Array,
    divisor: float,
    rank: int | None,
) -> LinearRule:
    """`coordinates` are the whitened class means. The rule uses only the first `rank` discriminants, if given."""
    total = counts.sum()
    if rank is not None:
        axes = _principal_axes(coordinates, counts / total, min(rank, len(counts) - 1))[1]
        coordinates = coordinates @ axes.T @ axes
    stretched = coordinates * (divisor / total)
    weights = whitening.whitener.backward(stretched)
    intercept = log_priors(priors * (counts > 0)) - 0.5 * np.vecdot(stretched, coordinates) - weights @ centre
    return LinearRule.of_classes(weights, intercept)


def discriminants(
    summary: Moments | KeptRows, centre: Array, coordinates: Array, whitening: Whitening, divisor: float
) -> Discriminants:
    counts, total = summary.counts, summary.counts.sum()
    singular, axes, rank = _principal_axes(coordinates, counts / total, min(len(counts) - 1, len(centre)))
    scalings = whitening.whitener.backward(axes).T * (divisor / total) ** 0.5
    squares = whitening.variances * total
    return Discriminants(
        counts,
        summary.means,
        centre,
        squares / divisor,
        float(divisor),
        scalings,
        np.square(singular),
        _structure(summary, scalings, squares),
        rank,
        whitening.whitener.features,
        float(whitening.shrunk.intensity),
        bool(whitening.textbook),
    )


def _principal_axes(coordinates: Array, shares: Array, count: int) -> tuple[Array, Array, int]:
    """`count` singular values and axes, and how many of them are not zero."""
    singular, axes = np.zeros(count), np.zeros((count, coordinates.shape[1]))
    available = min(count, coordinates.shape[1])
    if available == 0:
        return singular, axes, 0
    vectors, values, _, _ = linalg().lapack.dgesdd((np.sqrt(shares)[:, None] * coordinates).T, full_matrices=0)
    found = int(np.count_nonzero(values[:available] > _RANK_TOLERANCE * max(values[0], _RANK_TOLERANCE)))
    singular[:found], axes[:found] = values[:found], vectors.T[:found]
    # The last class that lies off centre is on the positive side, whatever the columns' units.
    centroids = (coordinates @ axes[:found].T)[::-1]
    off_centre = (np.abs(centroids) > 1e-6 * singular[:found]).argmax(axis=0)
    axes[:found] *= np.sign(centroids[off_centre, np.arange(found)])[:, None]
    if found < available:
        # Any other directions would do, so take them from the first columns rather than from rounding.
        basis, triangle = np.linalg.qr(np.c_[axes[:found].T, np.eye(axes.shape[1], available - found)])
        axes[found:available] = (basis * np.where(triangle.diagonal() < 0, -1, 1)).T[found:]
    return singular, axes, found


def _structure(summary: Moments | KeptRows, scalings: Array, squares: Array) -> Array:
    if isinstance(summary, KeptRows):
        products = summary.transposed_times(summary.times(scalings))
    else:
        products = summary.within() @ scalings
    spread = np.sqrt(squares)[:, None] * np.sqrt(np.abs((products * scalings).sum(axis=0)))
    return products / np.where(spread > 0, spread, np.nan)
