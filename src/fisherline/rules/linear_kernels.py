"""Linear scores for many rows."""

import numpy as np

from fisherline.arrays import Array, Matrix
from fisherline.compiled.jit import Data, Floats, Floats2, Out2, kernel
from fisherline.compiled.products import add_scores, padded_transpose, tile_height
from fisherline.compiled.simd import SPARE_ROWS, borrowed
from fisherline.rules.rule import Scorer


@kernel
def _linear_scores(X: Data, W: Floats2, intercept: Floats, n_rows: int, height: int, out: Out2) -> None:
    for start in range(0, n_rows, height):
        stop = min(start + height, n_rows)
        for i in range(start, min(stop + SPARE_ROWS, len(out))):
            for k in range(len(intercept)):
                out[i, k] = intercept[k]
        add_scores(borrowed(X), start, stop, borrowed(W), borrowed(out)[start:], 1.0)


def linear_scorer(weights: Array, intercept: Array, sparse: bool) -> Scorer:
    W = padded_transpose(weights, sparse)
    offsets = np.zeros(W.shape[1])
    offsets[: len(intercept)] = intercept

    def score(X: Matrix) -> Array:
        n_rows = X.shape[0]
        out = np.empty((n_rows + SPARE_ROWS, W.shape[1]))
        _linear_scores(X, W, offsets, n_rows, tile_height(X, len(weights)), out)
        return out[:n_rows]

    return score
