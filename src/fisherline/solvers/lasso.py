"""The step that minimises a quadratic model plus the L1 penalty, by coordinate descent on a working set.

The model's matrix is a metric's blocks plus BFGS corrections, each a term +- u u'.
"""

from collections.abc import Sequence

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Floats, Floats2, Floats3, Out, Positions, kernel
from fisherline.solvers.metric import Metric
from fisherline.solvers.quadratic_lasso import coordinate_least, least_values

_DENSE_ORDER = 300
_MOST_SWEEPS = 300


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
) -> None:
    """Update `values`, at the positions `where`, until a sweep gains little.

    `pushed` and `overlaps` start at 0, and follow blocks @ change and signs * (corrections' change).
    """
    order, total = blocks.shape[1], 0.0
    for _ in range(_MOST_SWEEPS):
        gain = 0.0
        for a in range(len(where)):
            slope = slopes[a] + scale * pushed[where[a]]
            for r in range(len(signs)):
                slope += corrections[a, r] * overlaps[r]
            new = coordinate_least(values[a], slope, diagonal[a], l1[a])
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
        if gain <= 1e-4 * total:
            break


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
        values = least_values(matrix + (corrections * signs) @ corrections.T, slopes[where], l1[where], start)
    else:
        own = scale * metric.diagonal.ravel()[where]
        diagonal, values = np.maximum(own + np.square(corrections) @ signs, 1e-12 * own), start.copy()
        state = values, np.zeros(theta.size), np.zeros(len(signs))
        _descend(metric.blocks, scale, where, corrections, signs, diagonal, slopes[where], l1[where], *state)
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
