"""Naive Bayes rules from summaries."""

import numpy as np

from fisherline.arrays import Array
from fisherline.rules.linear import log_priors
from fisherline.rules.naive import NaiveRule
from fisherline.solvers.factoring import is_flat
from fisherline.solvers.findings import Finding, constant_columns
from fisherline.summaries.counts import Counts
from fisherline.summaries.moments import Moments

_LEAST_CHANCE = 1e-300


def log_shares(counts: Array, totals: Array, alpha: Array | float, outcomes: Array | float) -> Array:
    """log((count + alpha) / (total + outcomes)) by class. An outcome that no class can have adds no evidence."""
    shares = (counts + alpha) / np.maximum(totals + outcomes, _LEAST_CHANCE)
    if np.all(alpha):
        return np.log(shares, out=shares)
    return np.log(np.maximum(shares, _LEAST_CHANCE)) * shares.any(axis=0)


def multinomial_rule(summary: Counts, alpha: Array | float, priors: Array) -> NaiveRule:
    outcomes = np.broadcast_to(alpha, summary.width).sum()
    return NaiveRule(
        log_priors(priors), log_shares(summary.sums, summary.sums.sum(axis=1, keepdims=True), alpha, outcomes)
    )


def _yes_and_no(ones: Array, totals: Array, alpha: Array | float) -> tuple[Array, Array]:
    """(slopes, offsets) of Bernoulli features."""
    absent = log_shares(np.maximum(totals - ones, 0), totals, alpha, 2 * alpha)
    return log_shares(ones, totals, alpha, 2 * alpha) - absent, absent


def bernoulli_rule(summary: Counts, alpha: Array | float, priors: Array) -> NaiveRule:
    return NaiveRule(
        log_priors(priors), *_yes_and_no(summary.sums, summary.counts[:, None], alpha), threshold=summary.threshold
    )


def _gaussians(
    counts: Array, means: Array, squares: Array, smoothing: float, wanted: Array
) -> tuple[Array, Array, Array, list[Finding]]:
    """(means, factors, log density offsets, findings) from counts that may differ by feature.

    The variance floor is a share of each column's own variance, so that units do not matter.
    """
    totals = np.maximum(counts.sum(axis=0), _LEAST_CHANCE)
    anchor = means[counts.argmax(axis=0), np.arange(means.shape[1])]
    centre = anchor + (counts * (means - anchor)).sum(axis=0) / totals
    overall = (squares + counts * np.square(means - centre)).sum(axis=0) / totals
    constant = is_flat(overall, np.abs(centre))
    # A class that never has the column takes the spread of all rows.
    seen = counts > 0
    means, variances = np.where(seen, means, centre), np.where(seen, squares / np.where(seen, counts, 1), overall)
    used = wanted & ~constant
    flat = (variances <= 1e-12 * overall) & used
    variances = np.where(used, np.maximum(variances + smoothing * overall, 1e-15 * overall), 1)
    findings = [constant_columns(np.flatnonzero(constant & wanted))] if (constant & wanted).any() else []
    if flat.any():
        text = "No spread within {classes} in {features}, so any other value all but rules the class out."
        findings.append(Finding(text, np.flatnonzero(flat.any(axis=0)), np.flatnonzero(flat.any(axis=1))))
    return means, used / np.sqrt(variances), -0.5 * np.log(2 * np.pi * variances) * used, findings


def gaussian_rule(summary: Moments, smoothing: float, priors: Array) -> tuple[NaiveRule, list[Finding]]:
    counts, wanted = np.broadcast_to(summary.counts[:, None], summary.means.shape), np.ones(summary.width, bool)
    means, factors, offsets, findings = _gaussians(counts, summary.means, summary.scatter, smoothing, wanted)
    return NaiveRule(log_priors(priors), None, offsets, means, factors), findings


def mixed_rule(
    summary: Moments,
    categories: list[tuple[range, bool]],
    filled: list[tuple[int, float]],
    alpha: float,
    smoothing: float,
    priors: Array,
) -> tuple[NaiveRule, list[Finding]]:
    """Categorical, Bernoulli or Gaussian terms, in which a missing value counts for nothing.

    `categories` gives each one's indicators and whether the last marks missing values. `filled` gives each
    number that has missing values, and its fill value; the next feature marks them.
    """
    counts = np.repeat(summary.counts[:, None], summary.width, axis=1)
    means, squares, sums = summary.means.copy(), summary.scatter.copy(), counts * summary.means
    numeric, slopes = np.ones(summary.width, bool), np.zeros_like(means)
    for features, has_missing in categories:
        levels = features[: len(features) - has_missing]
        slopes[:, levels] = log_shares(
            sums[:, levels], sums[:, levels].sum(axis=1, keepdims=True), alpha, alpha * len(levels)
        )
        numeric[features] = False
    for j, fill in filled:
        missing, numeric[j + 1] = sums[:, j + 1], False
        counts[:, j] = np.where(means[:, j + 1] > 1 - 1e-12, 0, counts[:, j] - missing)
        shift = missing * (means[:, j] - fill) / np.maximum(counts[:, j], _LEAST_CHANCE) * (counts[:, j] > 0)
        squares[:, j] = np.maximum(squares[:, j] - missing * (fill - means[:, j]) ** 2 - counts[:, j] * shift**2, 0)
        means[:, j] += shift

    # Only a column of zeros and ones has the variance m (1 - m) in every class.
    binary = numeric & (np.abs(squares - counts * means * (1 - means)) <= 1e-10 * counts + _LEAST_CHANCE).all(axis=0)
    binary &= ((means > 1e-9) & (counts > 0)).any(axis=0) & ((means < 1 - 1e-9) & (counts > 0)).any(axis=0)
    centres, factors, offsets, findings = _gaussians(counts, means, squares, smoothing, numeric & ~binary)
    slopes[:, binary], offsets[:, binary] = _yes_and_no(
        (counts * means.clip(0, 1))[:, binary], counts[:, binary], alpha
    )
    for j, fill in filled:
        slopes[:, j + 1] = 0.5 * ((fill - centres[:, j]) * factors[:, j]) ** 2 - offsets[:, j] - slopes[:, j] * fill
    return NaiveRule(log_priors(priors), slopes, offsets, centres, factors), findings
