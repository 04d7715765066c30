"""The steps of word2vec. Rows of vectors are passed by address, and `size` is their length in bytes."""

import math
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.draws import random_bits, random_share
from fisherline.compiled.jit import Codes, OutCodes, OutPositions, OutSingles2, Positions, Singles, inline, kernel
from fisherline.compiled.lanes import (
    STEP,
    WIDTH,
    claim,
    exp_negative,
    fma,
    lane,
    larger,
    load,
    padded_rows,
    spread,
    spread_from,
    store,
    total,
    totals,
    where_positive,
    whole_at,
)
from fisherline.compiled.simd import address_of

# In a stream of word numbers.
SENTENCE_END = -1

# A step takes this many outputs, which fill the processor's registers, and at most this many inputs.
_OUTPUTS, _INPUTS = 6, 10
_WAITING = 8


def scratch_for(window: int, width: int) -> tuple[Array, ...]:
    addresses = (np.empty(length, np.int64) for length in (2 * window + 4, _OUTPUTS, _WAITING))
    return *addresses, padded_rows(4, width), padded_rows(_INPUTS + 1, WIDTH)


@inline
def draw_noise(table: Array, count: int) -> Any:
    bits = random_bits(count)
    slot = (bits >> np.uint64(32)) * np.uint64(len(table)) >> np.uint64(32)
    entry = table[slot]
    return np.int64(slot) if np.int64(bits & np.uint64(0x7FFFFFFF)) < entry >> 32 else entry & 0xFFFFFFFF


@kernel
def thin(words: Codes, kept: Singles, count: int, text: OutCodes) -> int:
    """The tokens that are used this time, between two sentence ends. Returns their number."""
    text[0], length = SENTENCE_END, 1
    for i in range(len(words)):
        text[np.uint64(length)] = words[i]
        length += (words[i] == SENTENCE_END) | (random_share(count + i) < kept[words[i]])
    text[length] = SENTENCE_END
    return length + 1


@inline
def _add_to(address: int, change: Any) -> None:
    store(address, load(address) + change)


@inline
def _step(rows: int, n_rows: int, targets: Any, signs: Any, rate: Any, size: int, slopes: int) -> tuple[Any, Any]:
    """One step of descent for every pair of an input and one of six outputs, all given by their addresses.

    A sign is 1 for the centre word, -1 for noise and 0 for an unused place. The loss is the sum of the first result
    and of the logarithms of the second.
    """
    a, b, c, d, e, f = targets
    zero, one = spread(0.0), spread(1.0)
    linear, product = zero, one
    for i in range(n_rows):
        row = whole_at(rows + 8 * i)
        p = q = r = s = t = u = zero
        for j in range(0, size, STEP):
            x = load(row + j)
            p, q, r = fma(x, load(a + j), p), fma(x, load(b + j), q), fma(x, load(c + j), r)
            s, t, u = fma(x, load(d + j), s), fma(x, load(e + j), t), fma(x, load(f + j), u)
        store(slopes + i * STEP, totals((p, q, r, s, t, u, t, u)) * signs)
    for i in range(n_rows):
        margin = load(slopes + i * STEP)
        small = exp_negative(zero - larger(margin, zero - margin))
        store(slopes + i * STEP, where_positive(margin, small, one) / (one + small) * (signs * rate))
        linear, product = linear + larger(zero, zero - margin), product * fma(small, signs * signs, one)
    for j in range(0, size, STEP):
        old = load(a + j), load(b + j), load(c + j), load(d + j), load(e + j), load(f + j)
        p = q = r = s = t = u = zero
        for i in range(n_rows):
            row, at = whole_at(rows + 8 * i) + j, slopes + i * STEP
            x = load(row)
            p, y = fma(spread_from(at), x, p), fma(spread_from(at), old[0], x)
            q, y = fma(spread_from(at + 4), x, q), fma(spread_from(at + 4), old[1], y)
            r, y = fma(spread_from(at + 8), x, r), fma(spread_from(at + 8), old[2], y)
            s, y = fma(spread_from(at + 12), x, s), fma(spread_from(at + 12), old[3], y)
            t, y = fma(spread_from(at + 16), x, t), fma(spread_from(at + 16), old[4], y)
            u, y = fma(spread_from(at + 20), x, u), fma(spread_from(at + 20), old[5], y)
            store(row, y)
        # Read again, since two outputs may be one word.
        _add_to(a + j, p)
        _add_to(b + j, q)
        _add_to(c + j, r)
        _add_to(d + j, s)
        _add_to(e + j, t)
        _add_to(f + j, u)
    return linear, product


@inline
def _gather(rows: int, n_rows: int, size: int, mean: int) -> None:
    """The rows' mean, twice over. The list is filled up to a multiple of four with a row of zeros."""
    share = spread(np.float32(1) / np.float32(n_rows))
    for at in range(rows, rows + 8 * n_rows, 32):
        a, b, c, d = whole_at(at), whole_at(at + 8), whole_at(at + 16), whole_at(at + 24)
        so_far = mean if at > rows else mean + 2 * size
        for j in range(0, size, STEP):
            x = fma(load(a + j) + load(b + j) + (load(c + j) + load(d + j)), share, load(so_far + j))
            store(mean + j, x)
            store(mean + size + j, x)


@inline
def _scatter(rows: int, n_rows: int, size: int, mean: int) -> None:
    """Add the change in the mean to each row. The list is filled up with a row that does not matter."""
    for at in range(rows, rows + 8 * n_rows, 32):
        four = whole_at(at), whole_at(at + 8), whole_at(at + 16), whole_at(at + 24)
        for j in range(0, size, STEP):
            change = load(mean + j) - load(mean + size + j)
            _add_to(four[0] + j, change)
            _add_to(four[1] + j, change)
            _add_to(four[2] + j, change)
            _add_to(four[3] + j, change)


@inline
def _log_total(factors: Any) -> float:
    product = 1.0
    for i in range(_OUTPUTS):
        product *= lane(factors, i)
    return math.log(product)


@kernel
def learn_from(
    text: Codes,
    inputs: OutSingles2,
    outputs: OutSingles2,
    noise: Positions,
    skip_gram: bool,
    window: int,
    negative: int,
    first_rate: float,
    last_rate: float,
    count: int,
    context: OutPositions,
    chosen: OutPositions,
    waiting: OutPositions,
    means: OutSingles2,
    slopes: OutSingles2,
) -> tuple[float, int]:
    """The total loss, each part taken just before its step, and the number of predictions.

    The rows of `means` are CBOW's input, the same before its step, zeros, and a spare.
    """
    size, zero, one = inputs.strides[0], spread(0.0), spread(1.0)
    first_input, first_output, mean = address_of(inputs), address_of(outputs), address_of(means)
    loss, predictions, linear, product, n_factors = 0.0, 0, zero, one, 0
    context[-1], rate_step = mean, (last_rate - first_rate) / len(text)
    for turn in range(_WAITING):
        count += 1
        waiting[turn] = first_output + draw_noise(noise, count) * size
    for at in range(1, len(text) - 1):
        claim(first_output + text[at + 1] * size, size)
        claim(first_input + text[min(at + window + 1, len(text) - 1)] * size, size)
        if text[at] == SENTENCE_END:
            continue
        count += 1
        reach, n_context = 1 + int(random_share(count) * window), 0
        for direction in (-1, 1):
            near = at + direction
            while abs(near - at) <= reach and text[np.uint64(near)] != SENTENCE_END:
                context[np.uint64(n_context)] = first_input + text[np.uint64(near)] * size
                n_context, near = n_context + 1, near + direction
        if n_context == 0:
            continue
        if not skip_gram:
            context[n_context] = context[n_context + 1] = context[n_context + 2] = mean + 2 * size
            _gather(address_of(context), n_context, size, mean)
        centre, rate = first_output + text[at] * size, spread(np.float32(first_rate + rate_step * at))
        n_inputs = n_context if skip_gram else 1
        predictions += n_inputs
        for first in range(0, n_inputs, _INPUTS):
            rows = address_of(context) + 8 * (first if skip_gram else len(context) - 1)
            for group in range(0, negative + 1, _OUTPUTS):
                for i in range(_OUTPUTS):
                    chosen[i] = centre
                    if 0 < group + i <= negative:
                        # A noise word waits a while after it is drawn, so that its vector arrives from memory.
                        count, turn = count + 1, (turn + 1) & (_WAITING - 1)
                        chosen[i], waiting[turn] = waiting[turn], first_output + draw_noise(noise, count) * size
                        claim(waiting[turn], size)
                    slopes[_INPUTS, i] = np.float32(group + i == 0) - np.float32(chosen[i] != centre)
                targets = chosen[0], chosen[1], chosen[2], chosen[3], chosen[4], chosen[5]
                signs, n_rows = load(address_of(slopes) + _INPUTS * STEP), min(_INPUTS, n_inputs - first)
                if skip_gram:
                    more, factors = _step(rows, n_rows, targets, signs, rate, size, address_of(slopes))
                else:  # compiled apart, without the loops over inputs
                    more, factors = _step(rows, 1, targets, signs, rate, size, address_of(slopes))
                linear, product, n_factors = linear + more, product * factors, n_factors + n_rows
                if n_factors > 100:  # each is at most 2
                    loss += lane(total(linear), 0) + _log_total(product)
                    linear, product, n_factors = zero, one, 0
        if not skip_gram:
            context[n_context] = context[n_context + 1] = context[n_context + 2] = mean + 3 * size
            _scatter(address_of(context), n_context, size, mean)
    return loss + lane(total(linear), 0) + _log_total(product), predictions
