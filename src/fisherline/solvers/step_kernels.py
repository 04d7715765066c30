"""Gradient steps one row at a time, with all classes updated in one visit.

The score is W (x - shift) + b, and a step moves W by -rate * slope * precision * (x - shift), which is the plain
step on standardised columns. W is (K, p) for dense rows. For sparse ones it is (p, K + 1), so that one
cache line has a column's weights and then its precision, which is negated if the column is shifted.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Codes, Data, Floats, Floats2, Out, Out2, Positions, Variant, device, inline, kernel
from fisherline.compiled.products import by_storage, load_rows, row_address
from fisherline.compiled.simd import address_of, borrowed, first_column, prefetch
from fisherline.losses.margins import LOG, SOFTMAX, row_terms, strongest_rival

# Positions in the array of running totals.
STEPS, UPDATES, PENDING_ROWS, PENDING_RATE, AVERAGED, SNAPSHOTS = range(6)


class Steps(NamedTuple):
    """At step t the rate is `rate` / (t + `delay`)^`power`, times (1 - t / `horizon`)^2 if there is a horizon.

    A row's rate is then divided by 1 + `damping` * rate * |row|^2, so that no row overshoots. `aggressive` is 1 or 2
    for the passive-aggressive rules. The penalty and the average are brought up to date every `period` rows, the
    latter from step `average_from`. The weights are copied out after every `snapshot_every` updates, unless that is 0.
    """

    loss: int
    epsilon: float
    rate: float
    delay: float
    power: float
    horizon: float
    damping: float
    aggressive: int
    intercept: float
    period: int
    penalised: bool
    average_from: float
    snapshot_every: int


@inline
def _dense_read(
    X: Any, order: Array, at: int, shift: Array, shifted: Array, W: Array, row: Array, scores: Array
) -> None:
    if X.strides[1] == X.itemsize:
        ahead = row_address(X, order[min(at + 4, len(order) - 1)])
        for line in range(0, min(X.shape[1] * X.itemsize, 4096) + 63, 64):
            prefetch(ahead + line)
    load_rows(X, order[at], order[at] + 1, row)
    for j in range(len(shift)):
        row[0, j] -= shift[j]
    last = len(scores) - 1
    for k in range(0, len(scores), 2):
        first, second, other = 0.0, 0.0, min(k + 1, last)
        for j in range(len(shift)):
            first += W[k, j] * row[0, j]
            second += W[other, j] * row[0, j]
        scores[k], scores[other] = first, second


@inline
def _sparse_read(
    X: Any, order: Array, at: int, shift: Array, shifted: Array, W: Array, row: Array, scores: Array
) -> None:
    values, columns, starts, _ = X
    prefetch(address_of(starts) + 8 * order[min(at + 8, len(order) - 1)])
    later = order[min(at + 4, len(order) - 1)]
    for entry in range(np.int64(starts[later]), np.int64(starts[later + 1]) + 7, 8):
        prefetch(address_of(values) + entry * values.itemsize)
        prefetch(address_of(columns) + entry * 4)
    i = order[at]
    if len(scores) == 1:
        flat, total = first_column(W), 0.0
        for entry in range(starts[i], starts[i + 1]):
            total += values[entry] * flat[np.uint64(2) * columns[entry]]
        for j in shifted:
            total -= shift[np.uint64(j)] * flat[np.uint64(2 * j)]
        scores[0] = total
        return
    for k in range(len(scores)):
        scores[k] = 0.0
    for entry in range(starts[i], starts[i + 1]):
        for k in range(len(scores)):
            scores[k] += values[entry] * W[columns[entry], k]
    for j in shifted:
        for k in range(len(scores)):
            scores[k] -= shift[j] * W[j, k]


@inline
def _dense_norm(X: Any, i: int, shift: Array, precision: Array, W: Array, row: Array, shift_norm: float) -> float:
    norm = 0.0
    for j in range(len(shift)):
        norm += row[0, j] * row[0, j] * precision[j]
    return norm


@inline
def _sparse_norm(X: Any, i: int, shift: Array, precision: Array, W: Array, row: Array, shift_norm: float) -> float:
    values, columns, starts, _ = X
    norm, last = shift_norm, np.uint64(W.shape[1] - 1)
    for entry in range(starts[i], starts[i + 1]):
        value, own = values[entry], W[columns[entry], last]
        # Reading a cached shift of the first column for the others avoids a branch that cannot be predicted.
        norm += value * abs(own) * (value - 2 * (own < 0) * shift[columns[entry] * np.uint32(own < 0)])
    return max(norm, 0.0)


@inline
def _dense_move(
    X: Any, i: int, shift: Array, shifted: Array, precision: Array, W: Array, row: Array, moves: Array
) -> None:
    for j in range(len(shift)):
        row[0, j] *= precision[j]
    for k in range(len(moves)):
        move = moves[k]
        for j in range(len(shift) if move != 0 else 0):
            W[k, j] += move * row[0, j]


@inline
def _sparse_move(
    X: Any, i: int, shift: Array, shifted: Array, precision: Array, W: Array, row: Array, moves: Array
) -> None:
    values, columns, starts, _ = X
    last = np.uint64(len(moves))
    for k in range(last):
        move = moves[k]
        if move != 0:
            for entry in range(starts[i], starts[i + 1]):
                j = columns[entry]
                W[j, k] += move * values[entry] * abs(W[j, last])
            for j in shifted:
                at = np.uint64(j)
                W[at, k] -= move * shift[at] * precision[at]


_read = by_storage(_dense_read, _sparse_read)
_norm = by_storage(_dense_norm, _sparse_norm)
_move = by_storage(_dense_move, _sparse_move)


@device
def _catch_up(steps: Steps, parameters: Array, rates: Array, average: Array, totals: Array) -> None:
    """Apply the penalty for the rows since the last time, and add the parameters to their average."""
    rate, rows = totals[PENDING_RATE], totals[PENDING_ROWS]
    for j in range(rates.shape[1] if steps.penalised else 0):
        size = max(abs(parameters[j]) - rate * rates[0, j], 0.0) / (1 + rate * rates[1, j])
        parameters[j] = math.copysign(size, parameters[j])
    if totals[STEPS] >= steps.average_from and rows > 0:
        totals[AVERAGED] += rows
        share = rows / totals[AVERAGED]
        for j in range(len(parameters)):
            average[j] += share * (parameters[j] - average[j])
    totals[PENDING_RATE] = totals[PENDING_ROWS] = 0


@kernel
def take_steps(
    X: Data,
    steps: Variant,
    order: Positions,
    labels: Codes,
    weights: Floats,
    shift: Floats,
    shifted: Positions,
    precision: Floats,
    rates: Floats2,
    parameters: Out,
    W: Out2,
    average: Out,
    snapshots: Out2,
    totals: Out,
    row: Out2,
    work: Out2,
) -> int:
    """Visit the rows in `order`, and return how many were visited: all, unless `snapshots` filled up.

    `parameters` is W, flattened, followed by b. `rates` has each weight's L1 and L2 penalty times its precision.
    `shifted` lists the columns whose shift is not 0.
    """
    X, order, shift, shifted, precision, rates = borrowed((X, order, shift, shifted, precision, rates))
    parameters, W, average, totals, row, work = borrowed((parameters, W, average, totals, row, work))
    scores, slopes = work[0], work[1]
    b, shift_norm, visited = parameters[W.size :], 0.0, 0
    for j in shifted:
        shift_norm += shift[j] * shift[j] * precision[j]
    while visited < len(order) and (steps.snapshot_every == 0 or totals[SNAPSHOTS] < len(snapshots)):
        at, i = visited, order[visited]
        visited += 1
        prefetch(address_of(labels) + 4 * order[min(at + 4, len(order) - 1)])
        weight = weights[i] if len(weights) else 1.0
        if weight == 0:
            continue
        _read(X, order, at, shift, shifted, W, row, scores)
        for k in range(len(scores)):
            scores[k] += b[k]
        row_terms(steps.loss, labels[i], scores, steps.epsilon, slopes)
        rate, clock = steps.rate, totals[STEPS] + steps.delay
        if steps.power:
            rate /= clock if steps.power == 1 else clock**steps.power
        if steps.horizon:
            rate *= (1 - totals[STEPS] / steps.horizon) ** 2
        totals[STEPS] += 1
        totals[PENDING_ROWS] += 1
        totals[PENDING_RATE] += rate
        moving = False
        for k in range(len(scores)):
            moving |= slopes[k] != 0
        if moving:
            norm = _norm(X, i, shift, precision, W, row, shift_norm) if steps.damping or steps.aggressive else 0.0
            rate *= weight / (1 + steps.damping * rate * weight * norm)
            for k in range(len(scores)):
                own = rate
                if steps.aggressive:
                    short = abs(slopes[k]) + slopes[k] * scores[k]
                    own = min(rate, short / max(norm, 1e-300)) if steps.aggressive == 1 else short / (norm + 0.5 / rate)
                slopes[k] *= -own
                b[k] += steps.intercept * slopes[k]
            _move(X, i, shift, shifted, precision, W, row, slopes)
            totals[UPDATES] += 1
            if steps.snapshot_every and int(totals[UPDATES]) % steps.snapshot_every == 0:
                for j in range(len(parameters)):
                    snapshots[int(totals[SNAPSHOTS]), j] = parameters[j]
                totals[SNAPSHOTS] += 1
        if totals[PENDING_ROWS] >= steps.period:
            _catch_up(steps, parameters, rates, average, totals)
    return visited


@kernel
def finish_steps(steps: Variant, parameters: Out, rates: Floats2, average: Out, totals: Out) -> None:
    _catch_up(steps, parameters, rates, average, totals)


@kernel
def add_errors(
    scores: Floats2, count: int, labels: Codes, weights: Floats, loss: int, epsilon: float, slopes: Out, sums: Out
) -> None:
    """Add the weighted 0/1 error, (margin - 1)^2, cross-entropy and loss to `sums`. The middle two bound the first."""
    scores, slopes = borrowed((scores, slopes))
    for i in range(len(labels)):
        row, label, weight = scores[i, :count], labels[i], weights[i] if len(weights) else 1.0
        if count == 1:
            margin, wrong = row[0] if label else -row[0], (row[0] > 0) != (label == 1)
        else:
            rival = strongest_rival(row, label)
            margin = row[label] - row[rival]
            wrong = margin < 0 or (margin == 0 and rival < label)
        entropy = LOG if count == 1 else SOFTMAX
        cross_entropy = row_terms(entropy, label, row, epsilon, slopes)
        sums[0] += weight * wrong
        sums[1] += weight * (margin - 1) ** 2
        sums[2] += weight * cross_entropy
        sums[3] += weight * (cross_entropy if loss == entropy else row_terms(loss, label, row, epsilon, slopes))
