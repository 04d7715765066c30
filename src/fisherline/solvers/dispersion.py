"""The negative binomial's theta by maximum likelihood, with the means held fixed."""

import functools

import numpy as np
from scipy.special import digamma, zeta

from fisherline.arrays import Array
from fisherline.losses.families import Family
from fisherline.rows.source import Block, Rows
from fisherline.solvers.information import block_scores

# Beyond this the distribution is Poisson's to within the rounding of its likelihood.
LARGEST_THETA = 1e6


def _derivatives(family: Family, coefficients: Array, theta: float, block: Block) -> Array:
    """The log-likelihood's slope and information in theta; and the two sums of a moment estimate."""
    mean, y, weights = family.mean(block_scores(block, coefficients)[:, 0]), block.y, block.row_weights()
    values, inverse = np.unique(y, return_inverse=True)
    digammas = (digamma(theta + values) - digamma(theta))[inverse]
    trigammas = (zeta(2, theta) - zeta(2, theta + values))[inverse]
    slope = digammas - np.log1p(mean / theta) + (mean - y) / (mean + theta)
    information = trigammas - mean / (theta * (mean + theta)) + (mean - y) / (mean + theta) ** 2
    return np.array([slope, information, np.square(y - mean) - y, np.square(mean)]) @ weights


def estimate_theta(rows: Rows, family: Family, coefficients: Array) -> tuple[float, float]:
    """Theta and its standard error, by Newton's method on its logarithm."""
    theta = family.theta or 1.0
    for iteration in range(100):
        slope, information, excess, squares = rows.sum(functools.partial(_derivatives, family, coefficients, theta))
        if iteration == 0 and not family.theta:
            if excess <= 0:
                return LARGEST_THETA, np.nan
            theta = float(np.clip(squares / excess, 0.01, 1000))
            continue
        curvature = theta * information - slope
        step = float(np.clip(slope / curvature, -1.5, 1.5)) if curvature > 0 else np.sign(slope)
        theta = float(np.clip(theta * np.exp(step), 1e-8, LARGEST_THETA))
        if abs(step) < 1e-5 or theta == LARGEST_THETA:
            break
    return theta, float(information**-0.5) if information > 0 and theta < LARGEST_THETA else np.nan
