"""One visit to each row for its score, its loss and its share of the gradient."""

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Data, Floats, Floats2, Out, Out2, Out3, Variant, kernel
from fisherline.compiled.products import add_scores, add_transposed, load_rows
from fisherline.compiled.simd import borrowed
from fisherline.losses.kinds import Loss
from fisherline.losses.terms import loss_terms


@kernel
def add_loss(
    X: Data,
    loss: Variant,
    y: Floats,
    weights: Floats,
    offset: Floats,
    W: Floats2,
    intercept: Floats,
    gradient: Out2,
    slope_sums: Out,
    padded: Out2,
    by_class: Out3,
    spare: Out2,
    curvatures: Out2,
    standard: Floats2,
    norms: Out,
    chunk: Out2,
) -> float:
    """Add X'R to `gradient` and R's sums, then that of R^2 / H, to `slope_sums`. Returns the loss.

    `padded` (tile, K), `by_class` (3, K, tile), `spare` (6, tile) and `chunk` are scratch. Unless they are empty,
    `curvatures` (n, K) gets each row's H, and `norms` its squared length under `standard`: centres and precisions.
    """
    X, W, gradient, padded, chunk = borrowed((X, W, gradient, padded, chunk))
    Z, R, H, w = by_class[0], by_class[1], by_class[2], spare[5]
    count, height = Z.shape
    flat = padded.reshape(-1)
    total = 0.0
    for start in range(0, len(y), height):
        m = min(height, len(y) - start)
        for position in range(len(flat)):
            flat[position] = 0.0
        add_scores(X, start, start + m, W, padded, 0.5)
        first = np.uint64(start)
        for k in range(count):
            for i in range(np.uint64(m)):
                Z[k, i] = padded[i, k] + intercept[k] + (offset[first + i] if len(offset) else 0.0)
        for i in range(np.uint64(m)):
            w[i] = weights[first + i] if len(weights) else 1.0
        total += loss_terms(loss, m, y[start:], w, Z, R, H, spare)
        for k in range(count):
            slope_sum = 0.0
            for i in range(np.uint64(m)):
                padded[i, k] = R[k, i]
                slope_sum += R[k, i]
            slope_sums[k] += slope_sum
            for i in range(np.uint64(m if len(curvatures) else 0)):
                curvatures[first + i, k] = H[k, i]
        pearson = 0.0
        for i in range(m if len(curvatures) and count == 1 else 0):
            pearson += R[0, i] * (R[0, i] / max(H[0, i], 1e-300))
        slope_sums[count] += pearson
        add_transposed(X, start, start + m, padded, gradient)
        for low in range(start, start + m if len(norms) else 0, len(chunk)):
            high = min(low + len(chunk), start + m)
            load_rows(X, low, high, chunk)
            for r in range(high - low):
                norm = 0.0
                for j in range(chunk.shape[1]):
                    deviation = chunk[r, j] - standard[0, j]
                    norm += deviation * deviation * standard[1, j]
                norms[low + r] = norm
    return total


@kernel
def _terms(loss: Variant, y: Floats, weights: Floats, by_class: Out3, spare: Out2) -> float:
    return loss_terms(loss, len(y), y, weights, by_class[0], by_class[1], by_class[2], spare)


def terms_of_scores(loss: Loss, y: Array, weights: Array, scores: Array) -> tuple[float, Array, Array]:
    """The loss, and R and H with a row for each row of `scores` (n, K)."""
    by_class = np.empty((3, *scores.T.shape))
    by_class[0] = scores.T
    total = _terms(loss, np.ascontiguousarray(y, float), weights, by_class, np.empty((5, len(y))))
    return total, by_class[1].T, by_class[2].T
