"""Each row's posterior under the fit without it, by the Sherman-Morrison formula.

Leaving out weight u of row x, of class c, turns the scatter W into W - g r r', with r = x - mean_c and
g = u n_c / (n_c - u). In a basis where W is diagonal, the covariance is then a diagonal less that one term.
"""

import numpy as np

from fisherline.arrays import Array, as_dense
from fisherline.rows.source import Block
from fisherline.rows.threads import ordered_map
from fisherline.solvers.whitening import Whitening
from fisherline.summaries.kept_rows import KeptRows
from fisherline.summaries.moments import Moments

_CHUNK = 1024
# Under this, the row alone supports some direction, and the fit without it is singular.
LEAST_SUPPORT = 1e-6


def shared_covariance_scores(
    whole: Block, summary: Moments | KeptRows, gaps: Array, whitening: Whitening, divisor: float
) -> Array:
    """(n, K) log densities up to a constant in each row; NaN in rows that need a refit.

    The covariance must be the sample's own or shrunk by a fixed amount.
    """
    intensity, counts = whitening.shrunk.intensity, summary.counts
    if intensity:
        spectrum, basis = np.linalg.eigh(summary.within())
    else:
        order = len(whitening.whitener.features)
        spectrum, basis = np.full(order, counts.sum()), whitening.whitener.backward(np.eye(order)).T
    centroids = gaps @ basis

    def score(start: int) -> Array:
        part = whole.part(start, min(start + _CHUNK, len(whole)))
        own = np.arange(len(part)), part.y
        residuals = (as_dense(part.X) - summary.means[part.y]) @ basis
        removed = np.minimum(part.row_weights(), 1)[:, None]
        with np.errstate(all="ignore"):
            growth = counts[part.y, None] / (counts[part.y, None] - removed)
            loss = removed * growth
            precision = 1 / spectrum
            if intensity:
                trace = spectrum.sum() - loss * np.square(residuals).sum(axis=1, keepdims=True)
                precision = 1 / ((1 - intensity) * spectrum + intensity * trace / len(spectrum))
            points, weighted = residuals + centroids[part.y], residuals * precision
            leverage = (weighted * residuals).sum(axis=1, keepdims=True)
            distances = (points**2 * precision).sum(axis=1, keepdims=True) - 2 * (points * precision) @ centroids.T
            distances += precision @ np.square(centroids).T
            overlaps = (weighted * points).sum(axis=1, keepdims=True) - weighted @ centroids.T
            distances[own], overlaps[own] = (growth**2 * leverage)[:, 0], (growth * leverage)[:, 0]
            support = 1 - (1 - intensity) * loss * leverage
            distances += (1 - intensity) * loss * overlaps**2 / support
            sound = (support > LEAST_SUPPORT) & (growth < 1 / LEAST_SUPPORT) & (divisor > removed)
            return np.where(sound, -0.5 * (divisor - removed) * distances, np.nan)

    return np.concatenate(list(ordered_map(score, range(0, len(whole), _CHUNK))))
