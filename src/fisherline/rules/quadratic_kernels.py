"""Quadratic scores for many rows. Rows are centred once, on the classes' common mean."""

import numpy as np

from fisherline.arrays import Array, Matrix
from fisherline.compiled.gram import gram_width
from fisherline.compiled.jit import Data, Floats, Floats2, Floats3, Out2, device, kernel
from fisherline.compiled.products import aligned_zeros, load_rows, row_address
from fisherline.compiled.simd import block_4_by_8, block_4_by_12, borrowed, prefetch
from fisherline.rules.rule import Scorer

_TILE_ROWS = 48


@device
def _load_centred(X: Data, start: int, stop: int, centre: Array, tile: Array) -> None:
    load_rows(X, start, stop, tile)
    for i in range(stop - start):
        for j in range(len(centre)):
            tile[i, j] -= centre[j]


@kernel
def _triangular(X: Data, centre: Floats, factors: Floats3, offsets: Floats2, tile: Out2, Z: Out2, out: Out2) -> None:
    """out[i, k] = -|(x_i - centre) factors[k] - offsets[k]|^2 / 2."""
    width = offsets.shape[1]
    for start in range(0, len(out), len(tile)):
        m = min(len(tile), len(out) - start)
        _load_centred(borrowed(X), start, start + m, centre, tile)
        for k in range(len(factors)):
            for i in range(len(Z)):
                for j in range(width):
                    Z[i, j] = -offsets[k, j]
            j, ahead, factor = 0, row_address(X, start + m), factors[k]
            while j < width:
                span = 12 if (width - j) % 12 == 0 else 8
                # A triangular factor has nothing under these columns' diagonal.
                rows = tile[:, : j + span]
                for i in range(0, m, 4):
                    if span == 12:
                        block_4_by_12(rows, factor, Z, i, j, ahead, 0)
                    else:
                        block_4_by_8(rows, factor, Z, i, j, ahead, 0)
                j += span
            for i in range(m):
                distance = 0.0
                for j in range(width):
                    distance += Z[i, j] * Z[i, j]
                out[start + i, k] = -0.5 * distance


@kernel
def _diagonal(X: Data, centre: Floats, factors: Floats2, offsets: Floats2, tile: Out2, n_rows: int, out: Out2) -> None:
    """Four rows at a time, so `out` needs three spare rows."""
    for start in range(0, n_rows, len(tile)):
        m = min(len(tile), n_rows - start)
        _load_centred(borrowed(X), start, start + m, centre, tile)
        ahead, last = row_address(X, start + m), row_address(X, start + 2 * m)
        share = (last - ahead) // (len(factors) * ((m + 3) // 4))
        for i in range(0, m, 4):
            for k in range(len(factors)):
                for line in range(0, share, 64):
                    prefetch(ahead + line)
                ahead += share
                first = second = third = fourth = 0.0
                for j in range(factors.shape[1]):
                    factor, offset = factors[k, j], offsets[k, j]
                    a, b = tile[i, j] * factor - offset, tile[i + 1, j] * factor - offset
                    c, d = tile[i + 2, j] * factor - offset, tile[i + 3, j] * factor - offset
                    first, second, third, fourth = first + a * a, second + b * b, third + c * c, fourth + d * d
                at = start + i
                out[at, k], out[at + 1, k], out[at + 2, k], out[at + 3, k] = (
                    -first / 2,
                    -second / 2,
                    -third / 2,
                    -fourth / 2,
                )


def quadratic_scorer(means: Array, factors: Array, intercept: Array) -> Scorer:
    (count, width), full = means.shape, factors.ndim == 3
    padded, centre = gram_width(width) if full else width, np.median(means, axis=0)
    wide_factors, offsets = aligned_zeros(count, *[padded] * (factors.ndim - 1)), aligned_zeros(count, padded)
    wide_factors[(slice(None), *[slice(width)] * (factors.ndim - 1))] = factors
    offsets[:, :width] = ((means - centre)[:, None] @ factors)[:, 0] if full else (means - centre) * factors

    def score(X: Matrix) -> Array:
        n_rows, tile = X.shape[0], aligned_zeros(_TILE_ROWS if full else 32, padded)
        out = np.empty((n_rows + 3, count))
        if full:
            _triangular(X, centre, wide_factors, offsets, tile, aligned_zeros(*tile.shape), out[:n_rows])
        else:
            _diagonal(X, centre, wide_factors, offsets, tile, n_rows, out)
        return np.add(out[:n_rows], intercept, out=out[:n_rows])

    return score
