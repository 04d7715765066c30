"""From counts of features to their values.

    count      c                          presence   1 if c > 0
    tfidf      (1 + ln c) idf             idf = 1 + ln((1 + n) / (1 + df)), of n texts df of which have the feature
    nb         (1 + ln c) idf (1/2 + 2 sqrt(KL))

KL is the divergence from the classes' shares to naive Bayes's posterior given the feature alone. It does for any
number of classes what the log-count ratio does for two. The last two weightings scale each row to unit length.
"""

import math

import numpy as np

from fisherline.arrays import Array, Csr
from fisherline.compiled.jit import Codes, Data, Floats, Out, OutPositions, OutSingles, Positions, kernel, nestable
from fisherline.text.strings import OutChars, bounds_of

WEIGHTINGS = ("count", "presence", "tfidf", "nb")

# The posterior is smoothed as if this many texts had the feature, in the classes' usual shares.
_PRIOR_TEXTS = 2.0
LOG_COUNTS = 1 + np.log(np.maximum(np.arange(256), 1))
_IN_PLACE = np.empty(0, np.int32)


def text_frequencies(counts: Csr, weights: Array) -> Array:
    """The weight of the texts that have each feature."""
    frequencies = np.zeros(counts.width)
    _add_frequencies(counts, weights, frequencies)
    return frequencies


def inverse_frequencies(frequencies: Array, total: float) -> Array:
    return 1 + np.log((1 + total) / (1 + frequencies))


def naive_bayes_factors(counts: Csr, weights: Array, codes: Array, features: Array, frequencies: Array) -> Array:
    """For the listed features, which have these `frequencies`. Memory does not grow with the number of classes."""
    totals = np.bincount(codes, weights * np.diff(counts.starts))
    shares = totals / (totals.sum() or 1)
    sums, in_class = np.zeros(counts.width), np.zeros(counts.width)
    order, bounds = np.argsort(codes.astype(np.int16), kind="stable"), bounds_of(np.bincount(codes))
    _add_class_terms(counts, weights, order, bounds, shares, features, in_class, sums)
    smoothed = frequencies + _PRIOR_TEXTS
    divergences = (sums[features] + _PRIOR_TEXTS * math.log(_PRIOR_TEXTS)) / smoothed - np.log(smoothed)
    return 0.5 + 2 * np.sqrt(np.maximum(divergences, 0))


def form_of(weighting: str) -> tuple[bool, bool]:
    """The arguments `sublinear` and `presence` of `weigh`."""
    return weighting in ("tfidf", "nb"), weighting == "presence"


def weighted(counts: Csr, weighting: str, scales: Array, columns: Array | None = None) -> Csr:
    """The values, in float32. Feature j goes to columns[j], or nowhere if that is negative; `scales` is by column."""
    values, places = np.empty(counts.size, np.float32), np.empty(counts.size, np.uint32)
    starts = np.zeros(len(counts.starts), np.int64)
    form = form_of(weighting)
    weigh(counts, _IN_PLACE if columns is None else columns, scales, LOG_COUNTS, *form, values, places, starts)
    return Csr(values[: starts[-1]], places[: starts[-1]], starts.view(np.uint64), len(scales))


@kernel
def _add_frequencies(counts: Data, weights: Floats, frequencies: Out) -> None:
    _, features, starts, _ = counts
    for text in range(len(weights)):
        weight = weights[text]
        for entry in range(starts[text], starts[text + 1]):
            frequencies[features[entry]] += weight


@kernel
def _add_class_terms(
    counts: Data,
    weights: Floats,
    order: Positions,
    bounds: Positions,
    shares: Floats,
    wanted: Positions,
    in_class: Out,
    sums: Out,
) -> None:
    """Each class's term of the divergence, less what it would be if the class never had the feature."""
    _, features, starts, _ = counts
    for k in range(len(shares)):
        for place in range(bounds[k], bounds[k + 1]):
            text = order[place]
            weight = weights[text]
            for entry in range(starts[text], starts[text + 1]):
                in_class[features[entry]] += weight
        prior = _PRIOR_TEXTS * shares[k]
        for j in wanted:
            if in_class[j] > 0:
                smoothed = in_class[j] + prior
                sums[j] += smoothed * math.log(smoothed / shares[k]) - prior * math.log(_PRIOR_TEXTS)
                in_class[j] = 0


@nestable
@kernel
def weigh(
    counts: Data,
    columns: Codes,
    scales: Floats,
    logs: Floats,
    sublinear: bool,
    presence: bool,
    values: OutSingles,
    places: OutChars,
    bounds: OutPositions,
) -> None:
    numbers, features, starts, _ = counts
    size = np.uint64(0)
    for text in range(len(bounds) - 1):
        first = size
        for entry in range(starts[text], starts[text + 1]):
            column = np.int64(columns[features[entry]]) if len(columns) else np.int64(features[entry])
            values[size], places[size] = 1 if presence else numbers[entry], column
            size += np.uint64(column >= 0)
        if sublinear:
            square = 0.0
            for entry in range(first, size):
                count = values[entry]
                value = (logs[np.uint32(count)] if count < len(logs) else 1 + math.log(count)) * scales[places[entry]]
                values[entry] = value
                square += value * value
            factor = np.float32(1 / math.sqrt(square))
            for entry in range(first, size):
                values[entry] *= factor
        bounds[text + 1] = size
