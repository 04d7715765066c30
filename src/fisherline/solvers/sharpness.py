"""The factor t that makes softmax(t scores) calibrated probabilities. It changes no prediction.

t minimises the log loss of held-out scores plus t / usual - ln t. That term counts for about one row: it keeps t
positive and finite when the rows are few, or all are right.
"""

import numpy as np

from fisherline.arrays import Array

_MOST_STEPS = 100


def fit_sharpness(scores: Array, codes: Array, weights: Array, usual: float) -> float:
    """`scores` has a column for each class, or one column of log-odds."""
    if scores.shape[1] == 1:
        scores = np.c_[np.zeros(len(scores)), scores]
    scores = np.ascontiguousarray(scores.T - scores.max(axis=1))
    right = scores[codes, np.arange(len(codes))]
    sharpness, low, high = usual, 0.0, np.inf
    for _ in range(_MOST_STEPS):
        shares = np.exp(sharpness * scores)
        shares /= shares.sum(axis=0)
        mean = (shares * scores).sum(axis=0)
        slope = weights @ (mean - right) + 1 / usual - 1 / sharpness
        curvature = weights @ (shares * (scores - mean) ** 2).sum(axis=0) + 1 / sharpness**2
        low, high = (sharpness, high) if slope < 0 else (low, sharpness)
        step = slope / curvature
        if abs(step) < 1e-6 * sharpness:
            break
        sharpness = sharpness - step if low < sharpness - step < high else (low + high) / 2
    return float(sharpness)
