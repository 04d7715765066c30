"""Sums behind the Hessian that class moments do not give."""

import math

import numpy as np

from fisherline.compiled.gram import add_gram
from fisherline.compiled.jit import Data, Floats, Floats2, Out2, Out3, OutPositions, kernel
from fisherline.compiled.products import load_rows
from fisherline.compiled.simd import borrowed


@kernel
def add_pair_grams(
    X: Data,
    probabilities: Floats2,
    weights: Floats,
    rates: Floats,
    draws: Floats,
    centre: Floats,
    grams: Out3,
    tiles: Out3,
    filled: OutPositions,
    likely: OutPositions,
    row: Out2,
) -> None:
    """For each pair of classes k < l, add w p_k p_l z z' to its Gram matrix, where z = (x - centre, 1).

    A term is kept if its chance, min(1, rate p_k p_l), is above the row's draw, and is then divided by that chance.
    """
    n_classes, width, depth = probabilities.shape[1], len(centre), tiles.shape[1]
    X, row, tiles, grams = borrowed((X, row, tiles, grams))
    no_prefetch = min(depth, 0)
    for i in range(len(weights)):
        if weights[i] == 0:
            continue
        least, count = draws[i] / rates[i], 0
        for k in range(n_classes):
            likely[count] = k
            count += probabilities[i, k] > least
        loaded = False
        for a in range(count):
            k = likely[a]
            for b in range(a + 1, count):
                product = probabilities[i, k] * probabilities[i, likely[b]]
                if product <= least:
                    continue
                if not loaded:
                    load_rows(X, i, i + 1, row)
                    loaded = True
                pair = np.uint64(k * (2 * n_classes - k - 3) // 2 + likely[b] - 1)
                slot, root = np.uint64(filled[pair]), math.sqrt(weights[i] * max(product, 1 / rates[i]))
                for j in range(width):
                    tiles[pair, slot, j] = root * (row[0, j] - centre[j])
                tiles[pair, slot, width] = root
                filled[pair] += 1
                if filled[pair] == depth:
                    add_gram(tiles[pair, :depth], grams[pair], no_prefetch, no_prefetch)
                    filled[pair] = 0
    for each in range(len(grams)):
        add_gram(tiles[each, : filled[each]], grams[each], no_prefetch, no_prefetch)


@kernel
def add_sparse_squares(X: Data, curvatures: Floats2, sums: Out3) -> None:
    """sums[j, k] += (h x, h x^2), side by side so that one cache line serves both."""
    values, columns, starts, _ = X
    flat = sums.reshape(-1)
    count = np.uint64(curvatures.shape[1])
    for i in range(len(curvatures)):
        for k in range(count):
            curvature = curvatures[i, k]
            for entry in range(starts[i], starts[i + 1] if curvature != 0 else starts[i]):
                at = (columns[entry] * count + k) * np.uint64(2)
                weighted = curvature * values[entry]
                flat[at] += weighted
                flat[at + np.uint64(1)] += weighted * values[entry]
