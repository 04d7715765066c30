"""word2vec with negative sampling.

An input h (skip-gram: each context word's vector; CBOW: their mean) should score high against the centre word's output
vector and low against those of random words: loss = -log s(h . centre) - sum of log s(-h . noise), s the logistic
function. The inputs of one window share their noise words, which turns the step into three small matrix products.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.draws import first_count
from fisherline.compiled.jit import Out, OutPositions, Positions, kernel
from fisherline.compiled.lanes import (
    padded_rows,
)
from fisherline.errors import InputError
from fisherline.rows.progress import tracked
from fisherline.rows.threads import ordered_map
from fisherline.solvers.word2vec_kernels import learn_from, scratch_for, thin

NOISE_POWER = 0.75
_START = 2
# The rate holds for this share of the training, and then falls in a straight line to the next share of itself.
_HELD, _LAST_RATE = 0.5, 0.004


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
        text = text[: thin(words, kept, count, text)]
        shape = settings.skip_gram, settings.window, settings.negative
        steps: Any = *rates[step : step + 2], count + len(words)
        return learn_from(text, inputs, outputs, noise, *shape, *steps, *scratch_for(settings.window, width))

    results = tracked((ordered_map if settings.racy else map)(learn, tasks()), "Training vectors", n_steps)
    losses, predictions = np.array(list(results)).reshape(settings.epochs, n_chunks, 2).sum(axis=1).T
    if not (np.isfinite(losses).all() and np.isfinite(np.einsum("ij,ij->i", inputs, inputs)).all()):
        raise InputError(f"Training diverged at a learning_rate of {settings.learning_rate:g}. Lower it.")
    return inputs[:, :width], outputs[:, :width], losses / np.where(predictions > 0, predictions, np.nan)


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
