"""Gradient steps one row at a time, with all classes updated in one visit.

The steps are on z = scale * (x - shift), whose last entry, from x = 0 and a shift of -1, is the intercept's.
W is (K, p + 1) for dense rows. For sparse ones it is (p + 1, K + 1), so that one cache line has a column's
weights and then its scale. Its rows are padded to whole lines, except those of two entries.
"""

import math
from typing import Annotated, Any, NamedTuple, TypeAlias

import numpy as np
from numba import types

from fisherline.arrays import Array
from fisherline.compiled.doubles import LINE, entries, fma, load, multiply, put_dots, spread, store, subtract, total
from fisherline.compiled.elementary import exp
from fisherline.compiled.jit import (
    Codes,
    Data,
    Floats,
    Floats2,
    Out,
    Out2,
    OutPositions,
    Positions,
    Variant,
    inline,
    kernel,
)
from fisherline.compiled.lanes import WIDTH
from fisherline.compiled.products import by_storage
from fisherline.compiled.simd import address_of, borrowed, first_column, prefetch
from fisherline.losses.margins import LOGISTIC, PIECEWISE, SOFTMAX, MarginLoss, piecewise_terms

# Positions in the array of running totals.
STEPS, UPDATES, PENDING_ROWS, PENDING_RATE, AVERAGED, SNAPSHOTS = range(6)
# In place of a row, this brings the penalty and the average up to date, and takes a snapshot of the result.
END_OF_EPOCH = -1
# Up to this many columns and the intercept, sparse rows get the same sweeps as dense ones.
SHORT_SWEEP = 257
_AHEAD = 8

_Loss: TypeAlias = Annotated[
    MarginLoss, types.NamedTuple([types.int64, *[types.float64] * 3, types.boolean, types.float64], MarginLoss)
]


class Steps(NamedTuple):
    """At step t the rate is `rate` / (t + `delay`)^`power`, times (1 - t / `horizon`)^2 if there is a horizon.

    A row's rate is then held under 1 / (`damping` |z|^2), so that no row overshoots. `aggressive` is 1 or 2
    for the passive-aggressive rules. The penalty and the average are brought up to date every `period` rows, or
    sooner once the rates add up to `most_pending`; the average begins at step `average_from`.
    The weights are copied out after every `snapshot_every` updates, unless that is 0.
    With `until_clean`, an epoch without an update is the last. Of several `shards`, each row stands for that many.
    """

    rate: float
    period: int
    l1: float
    l2: float
    most_pending: float
    average_from: float
    delay: float = 1.0
    power: float = 0.0
    horizon: float = 0.0
    damping: float = 0.0
    aggressive: int = 0
    snapshot_every: int = 0
    until_clean: bool = False
    shards: int = 1


@inline
def _dense_read(
    X: Any, rows: Any, lag: float, limit: float, shifted: Array, standard: Array, W: Array, work: Array
) -> float:
    i, ahead = rows[0], address_of(X) + rows[2] * X.strides[0]
    for line in range(0, min(X.shape[1] * X.itemsize, 2048) + LINE - 1, LINE):
        prefetch(ahead + line)
    (count, _), size, shift = W.shape, W.strides[0], address_of(standard)
    z, squares = address_of(work) + 2 * work.strides[0], spread(0.0)
    for j in range(0, size - LINE, LINE):
        part = multiply(subtract(entries(X, i, j >> 3, True), load(shift + j)), load(shift + size + j))
        squares = fma(part, part, squares)
        store(z + j, part)
    j = size - LINE
    part = multiply(subtract(entries(X, i, j >> 3, False), load(shift + j)), load(shift + size + j))
    store(z + j, part)
    put_dots(z, address_of(W), size, size, count, address_of(work), False)
    return total(fma(part, part, squares))


@inline
def _first_score(X: Any, i: int, soon: int, flat: Array, length: Any, lag: float) -> tuple[float, float]:
    """Over the stored entries, with their |z|^2. The weights of row `soon` are fetched meanwhile."""
    values, columns, starts, _ = X
    near = min(starts[soon], np.uint64(len(columns)) - (starts[i + 1] - starts[i])) - starts[i]
    score = due = norm = 0.0
    for entry in range(starts[i], starts[i + 1]):
        prefetch(address_of(flat) + 8 * length * np.int64(columns[entry + near]))
        at = columns[entry] * np.uint64(length)
        scale = flat[at + np.uint64(length - 1)]
        z = values[entry] * scale
        score, due, norm = score + z * flat[at], due + z * flat[at] * (scale * scale), norm + z * z
    return score - lag * due if lag else score, norm


@inline
def _sparse_read(
    X: Any, rows: Any, lag: float, limit: float, shifted: Array, standard: Array, W: Array, work: Array
) -> float:
    values, columns, starts, _ = X
    (i, soon, later, last), size = rows, W.strides[0]
    prefetch(address_of(starts) + 8 * last)
    for ahead in range(np.int64(starts[later]), np.int64(starts[later + 1]) + 15, 16):
        prefetch(address_of(values) + ahead * values.itemsize)
        prefetch(address_of(values) + (ahead + 8) * values.itemsize)
        prefetch(address_of(columns) + ahead * 4)
    flat, length, one = first_column(W), np.uint64(W.shape[1]), np.uint64(1)
    # Each call is compiled with its own constants, and without the sums that it does not use.
    if size >= LINE:
        score, norm = 0.0, _first_score(X, i, soon, flat, W.shape[1], 0.0)[1]
    elif lag or limit < math.inf:
        score, norm = _first_score(X, i, soon, flat, np.int64(2), lag)
    else:
        score, norm = _first_score(X, i, soon, flat, np.int64(2), 0.0)[0], 0.0
    for j in shifted:
        z = -standard[0, j] * standard[1, j]
        score += z * (1 - lag * standard[1, j] ** 2 * (j < len(W) - 1)) * W[j, 0]
        norm += z * z
    # The terms that join an entry with its shift can at most double the norm.
    for entry in range(starts[i], starts[i + 1] if len(shifted) > 1 and 2 * norm > limit else starts[i]):
        norm -= 2 * values[entry] * standard[0, columns[entry]] * standard[1, columns[entry]] ** 2
    work[0, 0] = score
    for k in range(0, size - LINE + 1, LINE):
        first, scores = address_of(W) + k, spread(0.0)
        for entry in range(starts[i], starts[i + 1]):
            scale = flat[columns[entry] * length + length - one]
            z = values[entry] * scale * (1 - lag * scale * scale)
            scores = fma(spread(z), load(first + np.int64(columns[entry]) * size), scores)
        for j in shifted:
            z = -standard[0, j] * standard[1, j] * (1 - lag * standard[1, j] ** 2 * (j < len(W) - 1))
            scores = fma(spread(z), load(first + j * size), scores)
        store(address_of(work) + k, scores)
    return max(norm, 0.0)


@inline
def _dense_move(X: Any, i: int, shifted: Array, standard: Array, W: Array, work: Array, moving: Array) -> None:
    size, z = W.strides[0], address_of(work) + 2 * work.strides[0]
    for k in moving:
        first, move = address_of(W) + k * size, spread(work[1, k])
        for j in range(0, size, LINE):
            store(first + j, fma(move, load(z + j), load(first + j)))


@inline
def _sparse_move(X: Any, i: int, shifted: Array, standard: Array, W: Array, work: Array, moving: Array) -> None:
    values, columns, starts, _ = X
    flat, length, one, size = first_column(W), np.uint64(W.shape[1]), np.uint64(1), W.strides[0]
    if size < LINE:
        move = work[1, 0]
        for entry in range(starts[i], starts[i + 1]):
            at = columns[entry] * np.uint64(2)
            flat[at] += move * values[entry] * flat[at + one]
        for j in shifted:
            W[j, 0] -= move * standard[0, j] * standard[1, j]
        return
    done = -1
    for k in moving:
        if k // WIDTH > done:
            done = k // WIDTH
            first, moves = address_of(W) + done * LINE, load(address_of(work) + work.strides[0] + done * LINE)
            for entry in range(starts[i], starts[i + 1]):
                z = values[entry] * flat[columns[entry] * length + length - one]
                line = first + np.int64(columns[entry]) * size
                store(line, fma(spread(z), moves, load(line)))
            for j in shifted:
                line = first + j * size
                store(line, fma(spread(-standard[0, j] * standard[1, j]), moves, load(line)))


# Puts the scores of the first of `rows` in work[0], while those further on are fetched.
# It returns |z|^2, or if that is under `limit`, any number that is.
# Sparse weights wait long for their L2 penalty, so the scores allow for the part of it that is due, `lag`.
_read = by_storage(_dense_read, _sparse_read)
# Adds z, times work[1, k], to the weights of each class k that is `moving`.
_move = by_storage(_dense_move, _sparse_move)


@inline
def _find_slopes(loss: MarginLoss, label: int, count: int, work: Array) -> None:
    """From the scores in work[0], into work[1]. A single score stands for class 1."""
    own = label - (count == 1)
    if loss.form == PIECEWISE:
        for k in range(count):
            target = 1.0 if k == own else -1.0
            work[1, k] = target * piecewise_terms(loss, target * work[0, k])[1]
        return
    if loss.form == LOGISTIC:
        for k in range(count):
            work[1, k] = 1 / (1 + exp(-work[0, k])) - (k == own)
        return
    rival = 1 if own == 0 else 0
    for k in range(count):
        rival = k if k != own and work[0, k] > work[0, rival] else rival
        work[1, k] = 0.0
    if loss.form == SOFTMAX:
        top, summed = max(work[0, own], work[0, rival]), 0.0
        for k in range(count):
            work[1, k] = exp(work[0, k] - top)
            summed += work[1, k]
        for k in range(count):
            work[1, k] = work[1, k] / summed - (k == own)
    elif work[0, rival] >= work[0, own]:
        work[1, rival], work[1, own] = 1.0, -1.0


@kernel
def take_steps(
    X: Data,
    steps: Variant,
    loss: _Loss,
    order: Positions,
    labels: Codes,
    weights: Floats,
    count: int,
    shifted: Positions,
    standard: Floats2,
    penalised: Floats,
    W: Out2,
    average: Out,
    totals: Out,
    snapshots: Out2,
    work: Out2,
    moving: OutPositions,
) -> int:
    """Visit the rows in `order`, and return how many were visited: all, unless `snapshots` filled up.

    `standard` has the shifts and scales, and `shifted` lists the columns whose shift is not 0. `penalised` is laid
    out like W, with the scale of each weight that has a penalty. `work` and `moving` are scratch.
    """
    X, shifted, standard, W, work, moving = borrowed((X, shifted, standard, W, work, moving))
    flat, final, clean = first_column(W), len(order) - 1, True
    pace = 1 / steps.horizon if steps.horizon else 0.0
    for at in range(len(order)):
        i, last = order[at], order[min(at + 2 * _AHEAD, final)]
        rows = i, max(order[min(at + 2, final)], 0), max(order[min(at + _AHEAD, final)], 0), last
        prefetch(address_of(labels) + 4 * last)
        prefetch(address_of(weights) + 8 * last * (len(weights) > 0))
        wanted = ended = i == END_OF_EPOCH
        if not ended:
            weight = weights[i] if len(weights) else 1.0
            if weight == 0:
                continue
            rate, clock = steps.rate * steps.shards, totals[STEPS] + steps.delay
            if steps.power:
                rate /= clock if steps.power == 1 else math.sqrt(clock) if steps.power == 0.5 else clock**steps.power
            rate *= (1 - totals[STEPS] * pace) ** 2
            totals[STEPS] += steps.shards
            totals[PENDING_ROWS] += 1
            lag = steps.l2 * min(totals[PENDING_RATE], 2 * steps.most_pending) * (len(W) > SHORT_SWEEP)
            limit = 0.0 if steps.aggressive else 1 / (steps.damping * weight * rate) if steps.damping else math.inf
            norm = _read(X, rows, lag, limit, shifted, standard, W, work)
            _find_slopes(loss, labels[i], count, work)
            if steps.damping and norm > limit:
                rate *= limit / norm
            totals[PENDING_RATE] += rate
            rate *= weight
            n_moving = 0
            for k in range(count):
                own, slope = rate, work[1, k]
                if steps.aggressive:
                    short, length = 1 + slope * work[0, k], max(norm - standard[1, shifted[-1]], 1e-300)
                    own = min(rate, short / length) if steps.aggressive == 1 else short / (length + 0.5 / rate)
                work[1, k], moving[n_moving] = -own * slope, k
                n_moving += slope != 0
            if n_moving:
                _move(X, i, shifted, standard, W, work, moving[:n_moving])
                totals[UPDATES] += steps.shards
                clean, wanted = False, steps.snapshot_every > 0 and int(totals[UPDATES]) % steps.snapshot_every == 0
        waiting = totals[PENDING_ROWS]
        if ended or waiting * (16 if totals[PENDING_RATE] > steps.most_pending else 1) >= steps.period:
            l1, l2 = steps.l1 * totals[PENDING_RATE], steps.l2 * totals[PENDING_RATE]
            for j in range(len(penalised)):
                size = max(abs(flat[j]) - l1 * penalised[j], 0.0) / (1 + l2 * penalised[j] * penalised[j])
                flat[j] = math.copysign(size, flat[j])
            if totals[STEPS] >= steps.average_from and waiting > 0:
                totals[AVERAGED] += waiting * steps.shards
                share = waiting * steps.shards / totals[AVERAGED]
                for j in range(len(average)):
                    average[j] += share * (flat[j] - average[j])
            totals[PENDING_RATE] = totals[PENDING_ROWS] = 0
        if wanted:
            slot, averaged = int(totals[SNAPSHOTS]), ended and totals[AVERAGED] > 0
            for j in range(snapshots.shape[1]):
                snapshots[slot, j] = average[j] if averaged else flat[j]
            totals[SNAPSHOTS] += 1
            if slot + 1 == len(snapshots) or (ended and clean and steps.until_clean):
                return at + 1
            clean |= ended
    return len(order)
