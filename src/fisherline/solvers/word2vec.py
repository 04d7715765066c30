"""word2vec with negative sampling.

An input h (skip-gram: each context word's vector; CBOW: their mean) should score high against the centre word's output
vector and low against those of random words: loss = -log s(h . centre) - sum of log s(-h . noise), s the logistic
function. The inputs of one window share their noise words, which turns the step into three small matrix products.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.draws import first_count, random_bits, random_share
from fisherline.compiled.jit import Codes, Out, OutCodes, OutPositions, Positions, inline, kernel
from fisherline.compiled.lanes import (
    STEP,
    WIDTH,
    OutSingles2,
    Singles,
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
from fisherline.compiled.simd import address_of, prefetch
from fisherline.errors import InputError
from fisherline.rows.progress import tracked
from fisherline.rows.threads import ordered_map

# In a stream of word numbers.
SENTENCE_END = -1

NOISE_POWER = 0.75
_START = 2
# The rate holds for this share of the training, and then falls in a straight line to the next share of itself.
_HELD, _LAST_RATE = 0.5, 0.004
# A step takes this many outputs, which fill the processor's registers, and at most this many inputs.
_OUTPUTS, _INPUTS = 6, 10
_WAITING = 8


class Settings(NamedTuple):
    skip_gram: bool
    dimensions: int
    window: int
    negative: int
    sample: float
    epochs: int
    learning_rate: float
    racy: bool


def train_word2vec(
    chunk: Callable[[int], Array], n_chunks: int, counts: Array, settings: Settings, generator: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Input vectors, output vectors, and each epoch's mean loss. `chunk(i)` is a stretch of the text's word numbers."""
    width = settings.dimensions
    inputs, outputs = padded_rows(len(counts), width), padded_rows(len(counts), width)
    inputs[:, :width] = (2 * generator.random((len(counts), width), np.float32) - 1) * (_START / width)
    noise, kept = noise_table(counts**NOISE_POWER), keep_chances(counts, settings.sample)
    n_steps = settings.epochs * n_chunks
    rates = settings.learning_rate * np.interp(np.arange(n_steps + 1) / n_steps, (_HELD, 1), (1, _LAST_RATE))

    def tasks() -> Iterable[tuple[int, Array, int]]:
        for epoch in range(settings.epochs):
            for step, index in enumerate(generator.permutation(n_chunks).tolist(), epoch * n_chunks):
                yield step, chunk(index), first_count(generator)

    def learn(task: tuple[int, Array, int]) -> tuple[float, int]:
        step, words, count = task
        text = np.empty(len(words) + 2, np.int32)
        text = text[: _thin(words, kept, count, text)]
        shape = settings.skip_gram, settings.window, settings.negative
        steps: Any = *rates[step : step + 2], count + len(words)
        return _learn(text, inputs, outputs, noise, *shape, *steps, *_scratch(settings.window, width))

    results = tracked((ordered_map if settings.racy else map)(learn, tasks()), "Training vectors", n_steps)
    losses, predictions = np.array(list(results)).reshape(settings.epochs, n_chunks, 2).sum(axis=1).T
    if not (np.isfinite(losses).all() and np.isfinite(np.einsum("ij,ij->i", inputs, inputs)).all()):
        raise InputError(f"Training diverged at a learning_rate of {settings.learning_rate:g}. Lower it.")
    return inputs[:, :width], outputs[:, :width], losses / np.where(predictions > 0, predictions, np.nan)


def _scratch(window: int, width: int) -> tuple[Array, ...]:
    addresses = (np.empty(length, np.int64) for length in (2 * window + 1, _OUTPUTS, _WAITING))
    return *addresses, padded_rows(2, width), padded_rows(_INPUTS + 1, WIDTH)


def keep_chances(counts: Array, sample: float) -> Array:
    """The chance that a token is used. It is under 1 for words whose share of the text is over 2.6 `sample`."""
    ratios = sample * counts.sum() / counts
    return (np.sqrt(ratios) + ratios if sample else np.ones(len(counts))).astype(np.float32)


def noise_table(weights: Array) -> Array:
    """Walker's alias table: slot i gives i if 31 random bits are under its high half, and else its low half."""
    table = np.empty(len(weights), np.int64)
    heights = weights * (len(weights) / weights.sum())
    _fill_aliases(heights, np.argsort(heights, kind="stable"), table)
    return table


@kernel
def _fill_aliases(heights: Out, rising: Positions, table: OutPositions) -> None:
    """The tallest word tops up the short ones until it is short itself, and is then topped up by the next."""
    low, high = 0, len(rising) - 1
    while low < high:
        if heights[rising[high]] < 1:
            short, high = rising[high], high - 1
        else:
            short, low = rising[low], low + 1
        table[short] = int(min(heights[short], 1.0) * 2.0**31) << 32 & 0x7FFFFFFF00000000 | rising[high]
        table[short] = short if heights[short] >= 1 else table[short]
        heights[rising[high]] -= 1 - heights[short]
    table[rising[high]] = rising[high]


@inline
def draw_noise(table: Array, count: int) -> Any:
    bits = random_bits(count)
    slot = (bits >> np.uint64(32)) * np.uint64(len(table)) >> np.uint64(32)
    entry = table[slot]
    return np.int64(slot) if np.int64(bits & np.uint64(0x7FFFFFFF)) < entry >> 32 else entry & 0xFFFFFFFF


@kernel
def _thin(words: Codes, kept: Singles, count: int, text: OutCodes) -> int:
    """The tokens that are used this time, between two sentence ends. Returns their number."""
    text[0], length = SENTENCE_END, 1
    for i in range(len(words)):
        text[np.uint64(length)] = words[i]
        length += (words[i] == SENTENCE_END) | (random_share(count + i) < kept[words[i]])
    text[length] = SENTENCE_END
    return length + 1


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
        for target, change in ((a, p), (b, q), (c, r), (d, s), (e, t), (f, u)):
            store(target + j, load(target + j) + change)
    return linear, product


@inline
def _fetch(row: int, size: int) -> None:
    for j in range(0, size, 2 * STEP):
        prefetch(row + j)


@inline
def _log_total(factors: Any) -> float:
    product = 1.0
    for i in range(_OUTPUTS):
        product *= lane(factors, i)
    return math.log(product)


@kernel
def _learn(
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
    """The total loss, each part taken just before its step, and the number of predictions."""
    size, zero, one = inputs.strides[0], spread(0.0), spread(1.0)
    first_input, first_output, mean = address_of(inputs), address_of(outputs), address_of(means)
    loss, predictions, linear, product, n_factors = 0.0, 0, zero, one, 0
    context[-1], rate_step = mean, (last_rate - first_rate) / len(text)
    for turn in range(_WAITING):
        count += 1
        waiting[turn] = first_output + draw_noise(noise, count) * size
    for at in range(1, len(text) - 1):
        _fetch(first_output + text[at + 1] * size, size)
        _fetch(first_input + text[min(at + window + 1, len(text) - 1)] * size, size)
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
            share = spread(np.float32(1) / np.float32(n_context))
            for j in range(0, size, STEP):
                x = zero
                for i in range(n_context):
                    x = x + load(context[i] + j)
                store(mean + j, x * share)
                store(mean + size + j, x * share)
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
                        _fetch(waiting[turn], size)
                    slopes[_INPUTS, i] = np.float32(group + i == 0) - np.float32(chosen[i] != centre)
                targets = chosen[0], chosen[1], chosen[2], chosen[3], chosen[4], chosen[5]
                signs, n_rows = load(address_of(slopes) + _INPUTS * STEP), min(_INPUTS, n_inputs - first)
                more, factors = _step(rows, n_rows, targets, signs, rate, size, address_of(slopes))
                linear, product, n_factors = linear + more, product * factors, n_factors + n_rows
                if n_factors > 100:  # each is at most 2
                    loss += lane(total(linear), 0) + _log_total(product)
                    linear, product, n_factors = zero, one, 0
        if not skip_gram:
            for j in range(0, size, STEP):
                x = load(mean + j) - load(mean + size + j)
                for i in range(n_context):
                    store(context[i] + j, load(context[i] + j) + x)
    return loss + lane(total(linear), 0) + _log_total(product), predictions
