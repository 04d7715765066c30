"""Newton's method in one compiled call, for data so small that the interpreter's overhead would be most of a fit.

It gives an answer only if that is beyond doubt: the last step gained nothing and moved no row's score. Separation,
outliers and redundant columns all fail that or the test of the Hessian's pivots, and are left to `Minimiser`.
"""

import math

import numpy as np

from fisherline.arrays import Array, as_dense
from fisherline.compiled.doubles import padded
from fisherline.compiled.jit import Floats, Floats2, Out, Out2, Out3, OutPositions, Variant, device, kernel
from fisherline.compiled.simd import borrowed
from fisherline.losses.kinds import Loss
from fisherline.losses.tiles import SPARE_ROWS, add_tile_grams, add_tile_loss, put_scores
from fisherline.rows.source import Rows, in_memory
from fisherline.solvers.newton import EXACT_TOLERANCE, Solution
from fisherline.solvers.penalty import Penalty
from fisherline.solvers.plans import pair_count
from fisherline.solvers.quadratic_lasso import least_of_model

_MOST_ROWS = 5000
_MOST_WORK = 1e7
_MOST_ITERATIONS = 30
_SETTLED_SCORE = 0.01
_INDEPENDENT_PIVOT = 1e-9


@device
def _assemble(grams: Array, count: int, l2: Array, free: Array, hessian: Array) -> None:
    order, pair = grams.shape[1], 0
    for a in range(len(hessian)):
        for b in range(len(hessian)):
            hessian[a, b] = 0.0
    for k in range(count):
        for other in range(k + (count > 1), count):
            first, second = k * order, other * order
            for a in range(order):
                for b in range(order):
                    entry = grams[pair, min(a, b), max(a, b)] * free[a] * free[b]
                    hessian[first + a, first + b] += entry
                    if count > 1:
                        hessian[second + a, second + b] += entry
                        hessian[first + a, second + b] = hessian[second + a, first + b] = -entry
            pair += 1
    for a in range(order):
        # The softmax has neither slope nor curvature along shifts of a column, so any curvature will do there.
        size = math.inf if count > 1 else 0.0
        for k in range(a, len(hessian), order):
            size = min(size, hessian[k, k] / count)
        for k in range(a, len(hessian), order):
            for other in range(a, len(hessian), order):
                hessian[k, other] += size
            hessian[k, k] += l2[a] + 1e-300 if free[a] else 1.0


@kernel
def _minimise(
    loss: Variant,
    T: Floats2,
    y: Floats,
    w: Floats,
    offset: Floats,
    l1: Floats,
    l2: Floats,
    free: Floats,
    tolerance: float,
    rounding: float,
    least_pivot: float,
    history: Out,
    theta: Out2,
    by_class: Out3,
    spare: Out2,
    grams: Out3,
    states: Out3,
    hessian: Out2,
    scratch: Out2,
    support: OutPositions,
) -> tuple[int, float]:
    """The length of `history`, or 0 if it gave up, and the loss. `l1`, `l2` and `free` repeat for each score."""
    T, theta, by_class, spare, grams, hessian = borrowed((T, theta, by_class, spare, grams, hessian))
    flat, sums, vectors = theta.reshape(-1), grams.reshape(-1), states.reshape(len(states), -1)
    gradient, step, base, slopes = vectors[0], vectors[1], vectors[2], vectors[3]
    count, value, promised, length = 0, math.inf, 0.0, 1.0
    while count < len(history) and length > 1e-4:
        new = 0.0
        for j in range(len(flat)):
            gradient[j] = 0.0
            new += l1[j] * abs(flat[j]) + 0.5 * l2[j] * flat[j] * flat[j]
        summed = add_tile_loss(loss, T, y, w, offset, theta, by_class, spare, states[0])
        new += summed
        if new < math.inf and new <= value - 1e-4 * length * promised:
            history[count], value, count, length = new, new, count + 1, 1.0
            for j in range(len(sums)):
                sums[j] = 0.0
            add_tile_grams(T, w, by_class[2], spare, grams)
            _assemble(grams, len(theta), l2, free, hessian)
            for j in range(len(flat)):
                base[j], slopes[j] = flat[j], (gradient[j] + l2[j] * flat[j]) * free[j]
            if not least_of_model(hessian, l1, slopes, flat, scratch, support) > least_pivot:
                break
            promised = 0.0
            for j in range(len(flat)):
                step[j] = flat[j] - base[j]
                promised += l1[j] * (abs(base[j]) - abs(flat[j])) - (gradient[j] + l2[j] * base[j]) * step[j]
                summed += gradient[j] * step[j]
            if promised / 2 <= tolerance * abs(value) + rounding:
                put_scores(T, len(y), states[1], by_class[0])
                settled = True
                for k in range(len(theta)):
                    for i in range(len(y)):
                        settled &= abs(by_class[0, k, i]) < _SETTLED_SCORE or w[i] == 0
                if settled:
                    return count, summed
        else:
            length *= 0.3 if count else 0.0
            for j in range(len(flat)):
                flat[j] = base[j] + length * step[j]
    return 0, 0.0


def is_small(rows: Rows, count: int, penalty: Penalty) -> bool:
    n_rows, order = rows.shape[0], rows.shape[1] + 1
    work = n_rows * order**2 * pair_count(count) + (order * count) ** 3
    # Under L1 the softmax's shifts are no longer free.
    return n_rows <= _MOST_ROWS and work <= _MOST_WORK and in_memory(rows) and not (count > 1 and penalty.has_l1)


class SmallNewton:
    """Each run starts where the last one ended."""

    def __init__(self, rows: Rows, loss: Loss, start: Array, scale: float, unit: Penalty) -> None:
        """`scale` is the loss of a model without features."""
        whole, (count, order), size = rows.collect(), start.shape, start.size
        X, weights, height = as_dense(whole.X), whole.row_weights(), padded(len(whole))
        T = np.zeros((order, height))
        with np.errstate(all="ignore"):
            self.centre = weights @ X * (unit.has_intercept / weights.sum())
            T[:-1, : len(X)], T[-1] = (X - self.centre).T, 1
            self._theta = start * ~unit.fixed
            self._theta[:, -1] += self._theta[:, :-1] @ self.centre
            unpenalised = (unit.l1 + unit.l2 == 0)[:-1] & ~unit.fixed[:-1]
            self._least_pivot = _INDEPENDENT_PIVOT if unpenalised.any() else 0.0
            # A column that varies only in its last digits may be constant or redundant but for rounding.
            if self._least_pivot and not (np.square(T[:-1]).mean(axis=1) > 1e-16 * np.square(self.centre)).all():
                self._least_pivot = math.inf
        self._problem, self._scale = (loss, T, whole.y.astype(float, copy=False), weights, whole.offset), scale
        self._scratch = (
            np.empty((3, count, height)),
            np.empty((SPARE_ROWS, height)),
            np.empty((pair_count(count), order, order)),
            np.zeros((4, count, order)),
            np.empty((size, size)),
            np.empty((size + 3, size)),
            np.empty(size, np.int64),
        )

    def run(self, penalty: Penalty, tolerance: float | None, most_iterations: int | None) -> Solution | None:
        count, history = len(self._theta), np.empty(min(most_iterations or _MOST_ITERATIONS, _MOST_ITERATIONS))
        l1, l2, free = np.array([[penalty.l1] * count, [penalty.l2] * count, [~penalty.fixed] * count]).reshape(3, -1)
        goals = EXACT_TOLERANCE if tolerance is None else tolerance, 1e-3 * EXACT_TOLERANCE * self._scale
        length, loss = _minimise(
            *self._problem, l1, l2, free, *goals, self._least_pivot, history, self._theta, *self._scratch
        )
        if not length:
            return None
        theta = self._theta.copy()
        theta[:, -1] -= theta[:, :-1] @ self.centre
        return Solution(penalty.least_of_shifts(theta) if count > 1 else theta, loss, True, history[:length].tolist())
