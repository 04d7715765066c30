"""Least squares on 1-of-K targets, from class moments: weights_k = n_k (T + ridge)^-1 (mean_k - centre).

T is the scatter of all rows about their mean.
"""

import numpy as np

from fisherline.arrays import Array
from fisherline.rows.source import Block
from fisherline.rules.linear import IMPOSSIBLE, LinearRule, log_priors
from fisherline.solvers.factoring import is_flat
from fisherline.solvers.findings import Finding
from fisherline.solvers.shrinkage import Shrunk
from fisherline.solvers.whitening import spanning, whiten
from fisherline.summaries.kept_rows import KeptRows
from fisherline.summaries.moments import Moments, centre_and_gaps

_MASKED_MARGIN = 0.05
_DISTINCT_LOG_ODDS = 0.5
_MOST_MASKING_CLASSES = 500


def ridge_scales(total: Moments | KeptRows, standardize: bool) -> Array:
    """What the penalty multiplies each squared weight by."""
    variances = total.squares()[0] / total.counts[0]
    return np.where(is_flat(variances, np.abs(total.means[0])), 1, variances) if standardize else np.ones(total.width)


def indicator_rule(
    summary: Moments | KeptRows, total: Moments | KeptRows, ridge: Array, references: Array | None
) -> tuple[LinearRule, list[Finding]]:
    counts, weight = summary.counts, summary.counts.sum()
    centre, gaps = centre_and_gaps(counts, summary.means)
    method = Shrunk(np.nan, 1.0, ridge / weight) if ridge.any() else None
    whitening = whiten(total, np.zeros((1, summary.width)), method, references, wanted=spanning(gaps, counts))
    coordinates, shares = whitening.whitener.forward(gaps), counts / weight
    weights = whitening.whitener.backward(coordinates * shares[:, None])
    intercept = np.where(counts > 0, shares - weights @ centre, IMPOSSIBLE)
    findings = whitening.findings
    if 2 < len(counts) <= _MOST_MASKING_CLASSES and len(masked := _masked(coordinates @ coordinates.T, shares)):
        text = "Least squares masks these classes, which lie between others: {classes}. LDA does not."
        findings.append(Finding(text, classes=masked))
    return LinearRule.of_classes(weights, intercept), findings


def _masked(products: Array, shares: Array) -> Array:
    """Classes that barely win at their own mean, though LDA is clear there. `products` are gaps T^-1 gaps' times n."""

    def own_margin(scores: Array) -> Array:
        return scores.diagonal() - np.where(np.eye(len(scores), dtype=bool), -np.inf, scores).max(axis=1)

    # Woodbury's identity turns the total scatter's inverse into the within-class one's.
    within = np.linalg.solve((1 + 1e-9) * np.eye(len(shares)) - products * shares, products)
    log_odds = own_margin(within - within.diagonal() / 2 + log_priors(shares))
    return np.flatnonzero((own_margin((1 + products) * shares) < _MASKED_MARGIN) & (log_odds > _DISTINCT_LOG_ODDS))


def best_ridge(summary: Moments | KeptRows, total: Moments | KeptRows, scales: Array, judged: Block) -> float:
    """The strength with the least leave-one-out squared error on the `judged` rows, a part of all."""
    counts, roots = summary.counts, scales**-0.5
    centre, gaps = centre_and_gaps(counts, summary.means)
    gram = total.gram(roots) if isinstance(total, KeptRows) else total.within() * roots * roots[:, None]
    spectrum, vectors = np.linalg.eigh(gram)
    used = spectrum > 1e-14 * spectrum[-1]
    if not used.any():
        return 0.0
    spectrum, vectors = spectrum[used], vectors[:, used]
    basis = (
        total.transposed_times(vectors / np.sqrt(spectrum)) * roots[:, None] if isinstance(total, KeptRows) else vectors
    )
    basis *= roots[:, None]
    Z = (
        (judged.X - centre) @ basis
        if isinstance(judged.X, np.ndarray)
        else judged.X.to_scipy() @ basis - centre @ basis
    )
    pulls, weights = (counts[:, None] * gaps @ basis).T, judged.row_weights()
    targets, squares = np.eye(len(counts))[judged.y] - counts / counts.sum(), np.square(Z)

    low, high = np.log10(spectrum[[0, -1]])
    strengths = 10 ** np.arange(high + 2, low - 4, -0.25)
    inverses = 1 / (spectrum[:, None] + strengths)
    leverages = np.minimum(weights, 1)[:, None] * (1 / counts.sum() + squares @ inverses)
    errors = sum(
        np.square(target[:, None] - Z @ (pull[:, None] * inverses))
        for target, pull in zip(targets.T, pulls.T, strict=True)
    )
    return float(strengths[(weights @ (errors / np.maximum(1 - leverages, 1e-12) ** 2)).argmin()])
