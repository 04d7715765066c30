"""The step that minimises a quadratic model plus the L1 penalty, by coordinate descent on a working set.

The model's matrix is a metric's blocks plus BFGS corrections, each a term +- u u'.
"""

from collections.abc import Sequence

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Floats, Floats2, Floats3, Out, Positions, kernel
from fisherline.solvers.factoring import solve_factored
from fisherline.solvers.metric import Metric, damped_cholesky

_DENSE_ORDER = 300


@kernel
def _descend(
    blocks: Floats3,
    scale: float,
    where: Positions,
    corrections: Floats2,
    signs: Floats,
    diagonal: Floats,
    slopes: Floats,
    l1: Floats,
    values: Out,
    pushed: Out,
    overlaps: Out,
    most_sweeps: int,
    tolerance: float,
) -> float:
    """Update `values`, at the positions `where`, until a sweep gains little. Returns the model's decrease.

    `pushed` and `overlaps` start at 0, and follow blocks @ change and signs * (corrections' change).
    """
    order, total = blocks.shape[1], 0.0
    for _ in range(most_sweeps):
        gain = 0.0
        for a in range(len(where)):
            slope = slopes[a] + scale * pushed[where[a]]
            for r in range(len(signs)):
                slope += corrections[a, r] * overlaps[r]
            free = values[a] - slope / diagonal[a]
            size = max(abs(free) - l1[a] / diagonal[a], 0.0)
            new = size if free > 0 else -size
            change = new - values[a]
            if change == 0:
                continue
            gain += 0.5 * diagonal[a] * change * change
            values[a] = new
            block, row = where[a] // order, where[a] % order
            for j in range(np.uint64(order)):
                pushed[np.uint64(block * order) + j] += change * blocks[block, row, j]
            for r in range(len(signs)):
                overlaps[r] += change * signs[r] * corrections[a, r]
        total += gain
        if gain <= tolerance * total:
            break
    return total


def proximal_step(
    metric: Metric, theta: Array, gradient: Array, pairs: Sequence[tuple[Array, Array]], scale: float
) -> Array:
    """`pairs` are past (step, change in gradient), and the metric's matrix is multiplied by `scale`."""
    slopes, l1 = metric.centred_slopes(gradient).ravel(), np.tile(metric.penalty.l1, len(theta))
    working = (theta.ravel() != 0) | (np.abs(slopes) > l1)
    for step, _ in pairs:
        working |= step.ravel() != 0
    where = np.flatnonzero(working & ~np.tile(metric.penalty.fixed, len(theta)))
    corrections, signs = _corrections(metric, pairs, where, scale)
    start = theta.ravel()[where]
    if metric.is_whole or len(where) <= _DENSE_ORDER:
        block, row = np.divmod(where, metric.blocks.shape[1])
        matrix = scale * metric.blocks[block[:, None], row[:, None], row] * (block[:, None] == block)
        values = _solve_dense(matrix + (corrections * signs) @ corrections.T, slopes[where], l1[where], start)
    else:
        own = scale * metric.diagonal.ravel()[where]
        diagonal, values = np.maximum(own + np.square(corrections) @ signs, 1e-12 * own), start.copy()
        state = values, np.zeros(theta.size), np.zeros(len(signs))
        _descend(metric.blocks, scale, where, corrections, signs, diagonal, slopes[where], l1[where], *state, 300, 1e-4)
    step = np.zeros(theta.size)
    step[where] = values - start
    return metric.moved_origin(step.reshape(theta.shape), -1)


def _corrections(
    metric: Metric, pairs: Sequence[tuple[Array, Array]], where: Array, scale: float
) -> tuple[Array, Array]:
    rows, signs, count = np.empty((2 * len(pairs), len(where))), np.tile([1.0, -1.0], len(pairs)), 0
    for step, change in pairs:
        centred = metric.moved_origin(step, 1)
        s, y = centred.ravel()[where], metric.centred_slopes(change).ravel()[where]
        pushed = scale * metric.times(centred).ravel()[where] + (signs[:count] * (rows[:count] @ s)) @ rows[:count]
        if s @ y > 0 and s @ pushed > 0:
            rows[count], rows[count + 1] = y / np.sqrt(s @ y), pushed / np.sqrt(s @ pushed)
            count += 2
    return np.ascontiguousarray(rows[:count].T), signs[:count]


def _solve_dense(matrix: Array, slopes: Array, l1: Array, start: Array) -> Array:
    """Descent finds the signs, and a linear solve then does what descent is slow at on correlated columns."""
    order, values, total = len(start), start.copy(), 0.0
    matrix.flat[:: order + 1] = diagonal = np.abs(matrix.diagonal()) * (1 + 1e-12) + 1e-300
    plain = matrix[None], 1.0, np.arange(order), np.empty((order, 0)), np.empty(0), diagonal
    solved = False
    for _ in range(30):
        gain = _descend(*plain, slopes + matrix @ (values - start), l1, values, np.zeros(order), np.empty(0), 10, 1e-3)
        total += gain
        support = np.flatnonzero((values != 0) | (l1 == 0))
        if (solved and gain <= 1e-8 * total) or len(support) == 0:
            break
        current, among = values[support], matrix[support][:, support]
        pull = (slopes + matrix @ (values - start))[support] + l1[support] * np.sign(current)
        step = -solve_factored(damped_cholesky(among), pull)
        crossing = (l1[support] > 0) & (current * (current + step) < 0)
        solved = not crossing.any()
        if solved:
            values[support], total = current + step, total - 0.5 * pull @ step
            continue
        if -0.5 * pull @ step <= 1e-3 * total:
            break
        # Stop every crossing coefficient at zero if that pays, or else go only as far as the first.
        reach = np.where(crossing, -current / np.where(crossing, step, 1), np.inf)
        for length in (*(t for t in (1, 0.3, 0.1) if t > reach.min()), reach.min()):
            change = np.where(reach <= length, -current, length * step)
            if (gain := -pull @ change - 0.5 * change @ among @ change) > 0:
                values[support], total = current + change, total + gain
                break
    return values
