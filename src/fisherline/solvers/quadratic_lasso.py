"""The least of a dense quadratic model plus the L1 penalty.

Coordinate descent finds the signs, and a linear solve then does what descent is slow at on correlated columns.
"""

import math

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Floats, Floats2, Out, Out2, OutPositions, device, inline, kernel
from fisherline.compiled.lapack import solve_positive

_MOST_ROUNDS = 30


@inline
def coordinate_least(value: float, slope: float, curvature: float, l1: float) -> float:
    free = value - slope / curvature
    return math.copysign(max(abs(free) - l1 / curvature, 0.0), free)


@device
def least_of_model(matrix: Array, l1: Array, slopes: Array, values: Array, scratch: Array, support: Array) -> float:
    """Move `values` to the least, and keep `slopes` at the model's. `scratch` has three rows more than `matrix`.

    Returns the least share of a diagonal entry that the last solve's other columns left unexplained; 0 on failure.
    """
    order, total, pivot, solved, sweeps = len(values), 0.0, 1.0, False, 0
    step, change, pushed = scratch[order], scratch[order + 1], scratch[order + 2]
    for a in range(order):
        sweeps = 10 if l1[a] > 0 else sweeps
    for _ in range(_MOST_ROUNDS):
        swept = 0.0
        for _ in range(sweeps):
            gain = 0.0
            for a in range(order):
                new = coordinate_least(values[a], slopes[a], matrix[a, a], l1[a])
                moved, values[a] = new - values[a], new
                gain += 0.5 * matrix[a, a] * moved * moved
                for j in range(order if moved != 0 else 0):
                    slopes[j] += moved * matrix[a, j]
            swept += gain
            if gain <= 1e-3 * swept:
                break
        total, size = total + swept, 0
        for a in range(order):
            support[size] = a
            size += values[a] != 0 or l1[a] == 0
        if size == 0 or (solved and swept <= 1e-8 * total):
            return pivot
        damping, factored = 1e-14, False
        while not factored:
            if damping > 1e6:
                return 0.0
            for a in range(size):
                own = np.uint64(support[a])
                for b in range(np.uint64(a), np.uint64(size)):
                    scratch[a, b] = matrix[own, np.uint64(support[b])]
                scratch[a, a] *= 1 + damping
                step[a] = -slopes[own] - math.copysign(l1[own], values[own])
            factored, damping = solve_positive(scratch, size, step), damping * 100
        pivot, first, promised = 1.0, 1.0, 0.0
        for a in range(size):
            j = support[a]
            pivot = min(pivot, scratch[a, a] ** 2 / matrix[j, j])
            promised -= 0.5 * step[a] * (slopes[j] + math.copysign(l1[j], values[j]))
            if l1[j] > 0 and values[j] * (values[j] + step[a]) < 0:
                first = min(first, -values[j] / step[a])
        solved, length = first == 1, 1.0
        if not solved and promised <= 1e-3 * total:
            return pivot
        # Stop every crossing coefficient at zero if that pays, or else go only as far as the first.
        while True:
            gain = 0.0
            for j in range(order):
                pushed[j] = 0.0
            for a in range(size):
                j, moved = support[a], length * step[a]
                change[a] = moved = -values[j] if l1[j] > 0 and moved / values[j] <= 1e-12 - 1 else moved
                gain -= moved * (slopes[j] + math.copysign(l1[j], values[j]))
                for other in range(order):
                    pushed[other] += moved * matrix[np.uint64(j), other]
            for a in range(size):
                gain -= 0.5 * change[a] * pushed[support[a]]
            if gain > 0 or length == first:
                break
            length = max(0.3 * length, first) if length > 0.1 else first
        total += gain
        for a in range(size):
            values[support[a]] += change[a]
        for j in range(order):
            slopes[j] += pushed[j]
    return 0.0


@kernel
def _least(matrix: Floats2, l1: Floats, slopes: Out, values: Out, scratch: Out2, support: OutPositions) -> None:
    least_of_model(matrix, l1, slopes, values, scratch, support)


def least_values(matrix: Array, slopes: Array, l1: Array, start: Array) -> Array:
    """`slopes` are those at `start`. The matrix's diagonal is made safe in place."""
    order, values = len(start), start.copy()
    matrix.flat[:: order + 1] = np.abs(matrix.diagonal()) * (1 + 1e-12) + 1e-300
    _least(matrix, l1, slopes.copy(), values, np.empty((order + 3, order)), np.empty(order, np.int64))
    return values
