"""The steps of k-means on weighted points, from which mixtures and hidden Markov models start."""

import math
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Floats, Floats2, Out, Out2, kernel
from fisherline.rules.apply import NotFinite

_CHUNK_PRODUCTS = 1 << 15


def at_shares(weights: Array, shares: Array) -> Array:
    """The positions at which the running total passes these shares of the whole."""
    running = weights.cumsum()
    return np.minimum(running.searchsorted(shares * running[-1], "right"), len(weights) - 1)


class KMeans:
    """Points and centres are measured from `origin`, so that |x|^2 - 2 x.c + |c|^2 loses no digits."""

    def __init__(self, points: Array, weights: Array) -> None:
        self.origin, self.weights = weights @ points / weights.sum(), weights
        self.points = np.subtract(points, self.origin, order="C")
        self.columns, self.norms = np.ascontiguousarray(self.points.T), np.einsum("ij,ij->i", self.points, self.points)
        if not np.isfinite(self.norms @ weights):
            raise NotFinite

    def seeds(self, count: int, random: Any, far_apart: bool = True) -> Array:
        """Random points. `far_apart` is k-means++, which keeps the best of a few draws for each."""
        chances, nearest, chosen = self.weights.copy(), np.full(len(self.norms), np.inf), list[int]()
        for _ in range(count):
            draws = at_shares(chances, random.random(2 + int(math.log(count)) if far_apart and chosen else 1))
            products = self.points[draws] @ self.columns
            chosen.append(draws[_keep_best(products, self.norms[draws], self.norms, self.weights, nearest)])
            if far_apart:
                np.multiply(self.weights, nearest, out=chances)
            else:
                chances[chosen[-1]] = 0
        return self.points[chosen]

    def assign(self, centres: Array) -> tuple[float, Array]:
        """Minus the weighted sum of squares, and each point's nearest centre (as a float)."""
        sizes, height = np.einsum("ij,ij->i", centres, centres), max(256, _CHUNK_PRODUCTS // len(centres))
        least, labels = np.empty((2, len(self.norms)))
        for start in range(0, len(labels), height):
            _find_nearest(centres @ self.columns[:, start : start + height], sizes, least[start:], labels[start:])
        return -float(np.maximum(least + self.norms, 0) @ self.weights), labels

    def centres(self, labels: Array, old: Array) -> Array:
        centres = old.copy()
        _move_centres(self.points, self.weights, labels, np.zeros((len(old), old.shape[1] + 1)), centres)
        return centres


@kernel
def _keep_best(products: Floats2, sizes: Floats, norms: Floats, weights: Floats, nearest: Out) -> int:
    """The candidate that leaves the least sum of squares. `nearest` takes it in."""
    best, least = 0, np.inf
    for k in range(len(sizes)):
        total = 0.0
        for i in range(len(norms)):
            square = norms[i] - 2 * products[k, i] + sizes[k]
            total += weights[i] * (square if square < nearest[i] else nearest[i])
        best, least = (k, total) if total < least else (best, least)
    for i in range(len(norms)):
        nearest[i] = min(nearest[i], max(norms[i] - 2 * products[best, i] + sizes[best], 0.0))
    return best


@kernel
def _find_nearest(products: Floats2, sizes: Floats, least: Out, labels: Out) -> None:
    for i in range(products.shape[1]):
        least[i], labels[i] = np.inf, 0.0
    for k in range(len(sizes)):
        size, label = sizes[k], float(k)
        for i in range(products.shape[1]):
            square, so_far = size - 2 * products[k, i], least[i]
            mark = label if square < so_far else 0.0
            least[i], labels[i] = square if square < so_far else so_far, mark if mark > labels[i] else labels[i]


@kernel
def _move_centres(points: Floats2, weights: Floats, labels: Floats, sums: Out2, centres: Out2) -> None:
    """The last column of `sums` is for the weights. A centre without points stays."""
    width = points.shape[1]
    for i in range(len(points)):
        k = np.uint32(labels[i])
        sums[k, width] += weights[i]
        for j in range(width):
            sums[k, j] += weights[i] * points[i, j]
    for row in range(len(centres)):
        for j in range(width if sums[row, width] > 0 else 0):
            centres[row, j] = sums[row, j] / sums[row, width]
