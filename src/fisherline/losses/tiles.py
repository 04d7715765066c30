"""A loss and its derivatives on a tile T that holds each column as a row, and then a row of ones.

With few columns, only loops along the data's rows are long enough to vectorise. T's rows are whole cache lines, and
hold finite numbers past the m that count.
"""

from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.doubles import LINE, fma, load, multiply, put_dots, spread, store
from fisherline.compiled.jit import Data, Floats, Floats2, Out, Out2, Out3, Variant, device, kernel
from fisherline.compiled.simd import address_of, borrowed, prefetch
from fisherline.losses.terms import loss_terms

# Of scratch beside a tile. The loss takes five.
SPARE_ROWS = 7


@device
def put_scores(T: Array, m: int, theta: Array, Z: Array) -> None:
    for k in range(len(Z)):
        for i in range(0, 8 * m, LINE):
            scores = spread(0.0)
            for j in range(len(T)):
                scores = fma(spread(theta[k, j]), load(address_of(T) + j * T.strides[0] + i), scores)
            store(address_of(Z) + k * Z.strides[0] + i, scores)


@device
def add_tile_loss(
    loss: Any, T: Array, y: Array, w: Array, offset: Array, theta: Array, by_class: Array, spare: Array, gradient: Array
) -> float:
    """`by_class` gets Z, R and H as in `terms`."""
    m, Z, R, H = len(y), by_class[0], by_class[1], by_class[2]
    put_scores(T, m, theta, Z)
    for i in range(len(offset)):
        Z[0, i] += offset[i]
    value = loss_terms(loss, m, y, w, Z, R, H, spare)
    for k in range(len(R)):
        for i in range(m, (m + 7) & -8):
            R[k, i] = 0.0
        slopes = address_of(R) + k * R.strides[0]
        put_dots(slopes, address_of(T), T.strides[0], 8 * m, len(T), address_of(gradient) + 8 * k * len(T), True)
    return value


@device
def add_tile_grams(T: Array, w: Array, H: Array, spare: Array, grams: Array) -> None:
    """Add z z' times H to the upper triangle of grams[0]; or for several scores, times w p_k p_l for each k < l."""
    m, order, count, stride = len(w), len(T), len(H), T.strides[0]
    factors, weighted, pair = address_of(spare) + 5 * stride, address_of(spare) + 6 * stride, 0
    for k in range(count):
        for other in range(k + (count > 1), count):
            for i in range(m):
                spare[5, i] = H[k, i] * (w[i] * H[other, i] if count > 1 else 1.0)
            for i in range(m, (m + 7) & -8):
                spare[5, i] = 0.0
            for a in range(order):
                column, at = address_of(T) + a * stride, (pair * order + a) * order + a
                for i in range(0, 8 * m, LINE):
                    store(weighted + i, multiply(load(factors + i), load(column + i)))
                put_dots(weighted, column, stride, 8 * m, order - a, address_of(grams) + 8 * at, True)
            pair += 1


@kernel
def add_narrow_loss(
    X: Data,
    loss: Variant,
    y: Floats,
    weights: Floats,
    offset: Floats,
    trials: Floats,
    theta: Floats2,
    centre: Floats,
    T: Out2,
    w: Out,
    by_class: Out3,
    spare: Out2,
    gradient: Out2,
    grams: Out3,
    residual_gram: Out3,
) -> tuple[float, float]:
    """Returns the loss, and with the grams of a single score also the sum of R^2 / H. T and w start as ones.

    The Gram matrices, unless they are empty, are about `centre`. `residual_gram` has a row's squared slope for its H.
    """
    y, offset, theta, T, w, by_class, spare, gradient = borrowed((y, offset, theta, T, w, by_class, spare, gradient))
    value = pearson = 0.0
    R, H = by_class[1], by_class[2]
    for start in range(0, len(y), len(w)):
        stop, first = min(start + len(w), len(y)), np.uint64(start)
        m = np.uint64(stop - start)
        run = (stop - start) * X.itemsize
        for j in range(len(centre)):
            ahead = address_of(X) + stop * X.strides[0] + j * (run if X.strides[1] == X.itemsize else X.strides[1])
            for line in range(0, run, LINE):
                prefetch(ahead + line)
            for i in range(m):
                T[j, i] = X[first + i, j]
        for i in range(stop - start if len(weights) else 0):
            w[i] = weights[first + np.uint64(i)]
        own = w[: stop - start]
        value += add_tile_loss(loss, T, y[start:stop], own, offset[start:stop], theta, by_class, spare, gradient)
        if len(grams) == 0:
            continue
        for j in range(len(centre)):
            origin = centre[j]
            for i in range(m):
                T[j, i] -= origin
        add_tile_grams(T, own, H, spare, grams)
        for i in range(stop - start if len(H) == 1 else 0):
            pearson += R[0, i] * (R[0, i] / max(H[0, i], 1e-300))
        for i in range(stop - start if len(residual_gram) else 0):
            H[0, i] = R[0, i] * (R[0, i] / max(w[i], 1e-300)) * (trials[first + np.uint64(i)] if len(trials) else 1.0)
        if len(residual_gram):
            add_tile_grams(T, own, H, spare, residual_gram)
    return value, pearson
