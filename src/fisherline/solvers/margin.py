"""Linear support vector machines, each class against the rest, by dual coordinate descent on sparse rows.

    minimise  (|w|^2 + b^2 / BIAS) / 2 + sum_i C_i max(0, 1 - y_i (w.x_i + b))^2,   y_i = +1 or -1

A step solves exactly for one row's dual variable a_i >= 0, and keeps w = sum_i a_i y_i x_i. A feature's weights for
sixteen classes share a cache line, so one visit to a row steps for all of them.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from fisherline.arrays import Array, Csr
from fisherline.compiled.jit import Codes, Data, Floats, Out, Out2, OutSingles, Positions, kernel
from fisherline.compiled.products import aligned_zeros
from fisherline.rows.threads import ordered_map
from fisherline.rules.linear import LinearRule

# The intercept is the weight of a constant feature with this square, which suits rows of unit length.
BIAS = 0.1
MOST_PASSES = 1000
_LANES = 8
_GROUP = 2 * _LANES


class Margins(NamedTuple):
    rule: LinearRule
    passes: int
    converged: bool


def fit_margins(X: Csr, codes: Array, n_classes: int, costs: Array, tolerance: float) -> Margins:
    """`costs` are the C_i. The fit ends when no row's margin is further than `tolerance` from what its a_i implies."""
    rows = np.flatnonzero(costs)
    ridges = np.divide(0.5, costs, out=np.zeros(len(costs)), where=costs > 0)
    curvatures = ridges + BIAS
    _add_squares(X, curvatures)

    def fit_group(classes: range) -> tuple[Array, Array, int, bool]:
        count = len(classes)
        lanes = 1 if count == 1 else _LANES if count <= _LANES else _GROUP
        weights = aligned_zeros(X.width * lanes // 2 + 1).view(np.float32)[: X.width * lanes]
        intercept, duals, slack = np.zeros(count), np.zeros((len(codes), count)), np.zeros(len(codes))
        state = weights, intercept, duals, slack, np.zeros(lanes, np.float32)
        random, active, passes, converged = np.random.default_rng(0), rows, 0, False
        while not converged and passes < MOST_PASSES:
            worst = _sweep(X, random.permutation(active), codes, classes.start, ridges, curvatures, *state)
            passes += 1
            converged = worst <= tolerance and len(active) == len(rows)
            # Rows well beyond every margin rest until the others are nearly settled.
            active = rows if worst <= 1.5 * tolerance else active[slack[active] < worst / 4]
        return weights.reshape(-1, lanes)[:, :count], intercept, passes, converged

    classes = range(1, 2) if n_classes == 2 else range(n_classes)
    groups = [classes[first : first + _GROUP] for first in range(0, len(classes), _GROUP)]
    weights, intercepts, passes, converged = zip(*(ordered_map if groups[1:] else map)(fit_group, groups), strict=True)
    rule = LinearRule(np.concatenate(weights, axis=1).T, np.concatenate(intercepts))
    return Margins(rule, max(passes), all(converged))


def _lane_loop(gather: bool) -> Any:
    """Over one row's entries: lanes[:8] = sum of value * weights[column], or weights[column] += value * lanes[:8].

    Numba does not vectorise a loop of eight, so this is in LLVM's portable vector instructions.
    """

    @intrinsic
    def loop(_: Any, values: Any, columns: Any, start: Any, stop: Any, weights: Any, lanes: Any, first: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value, column, weight, lane = (
                context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 1, 4, 5)
            )
            vector, index = ir.VectorType(ir.FloatType(), _LANES), ir.IntType(32)

            def vector_at(array: Any, offset: Any) -> Any:
                return builder.bitcast(builder.gep(array.data, [builder.add(offset, args[6])]), vector.as_pointer())

            own = vector_at(lane, args[6].type(0))
            held = cgutils.alloca_once_value(builder, vector(None) if gather else builder.load(own, align=4))
            with cgutils.for_range(builder, args[3], start=args[2]) as entry:
                x = context.cast(
                    builder, builder.load(builder.gep(value.data, [entry.index])), values.dtype, types.float32
                )
                x = builder.insert_element(vector(None), x, index(0))
                x = builder.shuffle_vector(x, x, ir.VectorType(index, _LANES)(None))
                j = builder.zext(builder.load(builder.gep(column.data, [entry.index])), args[6].type)
                row = vector_at(weight, builder.mul(j, lane.nitems))
                source, target = (row, held) if gather else (held, row)
                total = builder.fadd(builder.load(target, align=4), builder.fmul(x, builder.load(source, align=4)))
                builder.store(total, target, 4)
            builder.store(builder.load(held), own, 4)
            return context.get_dummy_value()

        return types.void(values, columns, types.int64, types.int64, weights, lanes, types.int64), emit

    return loop


_gather, _scatter = _lane_loop(gather=True), _lane_loop(gather=False)


@kernel
def _add_squares(X: Data, totals: Out) -> None:
    values, _, starts, _ = X
    for i in range(len(totals)):
        square = 0.0
        for entry in range(starts[i], starts[i + 1]):
            square += values[entry] * values[entry]
        totals[i] += square


@kernel
def _sweep(
    X: Data,
    order: Positions,
    codes: Codes,
    first_class: int,
    ridges: Floats,
    curvatures: Floats,
    weights: OutSingles,
    intercept: Out,
    duals: Out2,
    slack: Out,
    lanes: OutSingles,
) -> float:
    """One step for each row in `order`. Returns the largest projected gradient, and notes each row's least gradient."""
    values, columns, starts, _ = X
    worst = 0.0
    for i in order:
        start, stop = starts[i], starts[i + 1]
        if len(lanes) == 1:
            score = np.float32(0)
            for entry in range(start, stop):
                score += np.float32(values[entry]) * weights[columns[entry]]
            lanes[0] = score
        for first in range(0, len(lanes) - 1, _LANES):
            _gather(values, columns, start, stop, weights, lanes, first)
        least, moved = np.inf, 0
        for k in range(len(intercept)):
            sign = 1.0 if codes[i] == first_class + k else -1.0
            gradient = sign * (lanes[k] + intercept[k]) - 1 + ridges[i] * duals[i, k]
            step = max(-gradient / curvatures[i], -duals[i, k])
            worst = max(worst, abs(step) * curvatures[i])
            duals[i, k] += step
            least = min(least, 0.0 if duals[i, k] > 0 else gradient)
            lanes[k] = sign * step
            intercept[k] += sign * step * BIAS
            moved |= (step != 0) << (k // _LANES)
        slack[i] = least
        if len(lanes) == 1:
            change = lanes[0]
            for entry in range(start, stop if moved else start):
                weights[columns[entry]] += np.float32(values[entry]) * change
        for first in range(0, len(lanes) - 1, _LANES):
            if moved >> (first // _LANES) & 1:
                _scatter(values, columns, start, stop, weights, lanes, first)
    return worst
