"""The averaged structured perceptron (Collins, 2002) for chains of labels.

Each step has a row of integer attributes. A template picks up to three of them at offsets from the step, and
their values hash to the 64-bit key of a feature. Training decodes a sequence, with a head start for wrong
labels, and moves the weights from the decoded labels towards the true ones. A feature gets a row of weights
only when it first takes part in a mistake, which most never do.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import (
    Codes,
    Codes2,
    Out,
    Out2,
    Out3,
    OutCodes,
    OutPositions,
    OutSingles2,
    Positions,
    Singles2,
    device,
    inline,
    kernel,
)
from fisherline.compiled.key_table import OutTable, Table, fetch_home, key_table, mixed, slot_of
from fisherline.compiled.row_sums import COLUMNS, sum_rows
from fisherline.compiled.simd import address_of, prefetch
from fisherline.rows.progress import tracked
from fisherline.solvers.chains import best_path

# A sequence gives one update, so callers divide longer ones.
LONGEST_LESSON = 200
_TILE = 32


def templates(*features: Sequence[tuple[int, int]]) -> Array:
    """Each feature is up to three (attribute, offset) pairs. Its row holds its number, their count and the pairs."""
    table = np.zeros((len(features), 8), np.int32)
    for number, terms in enumerate(features):
        table[number, : 2 + 2 * len(terms)] = number + 1, len(terms), *(part for term in terms for part in term)
    return table


@dataclass(frozen=True)
class ChainWeights:
    """Row i + 1 of `weights` belongs to keys[i], and row 0 is zeros. `links` are those of `best_path`."""

    keys: Array
    weights: Array
    links: Array

    @cached_property
    def _table(self) -> Array:
        return key_table(self.keys)

    def scores(self, attributes: Array, bounds: Array, features: Array) -> Array:
        """Steps x labels, for the sequences between `bounds`."""
        scores, keys = np.empty((len(attributes), len(self.links) - 1)), np.empty(_TILE * len(features), np.int64)
        _score_all(attributes, bounds, features, self._table, self.weights, keys, scores)
        return scores

    def to_arrays(self) -> tuple[Array, ...]:
        """With many labels nearly all weights are zero, so a file keeps a bit for each and the others' values."""
        present = self.weights != 0
        return self.keys, np.packbits(present), self.weights[present], self.links

    @classmethod
    def from_arrays(cls, arrays: Any, n_labels: int) -> "ChainWeights":
        keys, bits, values, links = arrays
        shape = len(keys) + 1, n_labels
        if keys.dtype != np.int64 or keys.ndim != 1 or len(bits) != -(-shape[0] * n_labels // 8):
            raise ValueError("the weights do not fit their keys")
        if links.shape != (n_labels + 1,) * 2 or not (links < np.inf).all() or not np.isfinite(values).all():
            raise ValueError("the weights do not fit the labels")
        weights = np.zeros(shape, np.float32)
        weights[np.unpackbits(bits, count=weights.size).view(bool).reshape(shape)] = values
        return cls(keys, weights, links.astype(np.float64))


def train_chain(
    attributes: Array,
    labels: Array,
    bounds: Array,
    features: Array,
    links: Array,
    epochs: int,
    margin: float,
    random: np.random.Generator,
) -> ChainWeights:
    """`links` starts as 0 where one label may follow another, and minus infinity where not."""
    n_labels, longest = len(links) - 1, int(np.diff(bounds).max())
    links, link_sums = links.copy(), np.zeros_like(links)
    keys, weights, sums = np.zeros(0, np.int64), np.zeros((1, n_labels), np.float32), np.zeros((1, n_labels))
    table = key_table(keys)
    scratch = np.empty((longest, n_labels)), np.zeros(n_labels + 1), np.empty(n_labels), np.empty(longest, np.int32)
    tile = np.empty(_TILE * len(features), np.int64)
    count = clock = 0
    for _ in tracked(range(epochs), "Training", epochs):
        order = random.permutation(len(bounds) - 1)
        while len(order):
            if count + longest * len(features) > len(keys):
                room = 2 * (count + longest * len(features))
                table = key_table(keys[:count], room)
                keys, weights, sums = _grown(keys, room), _grown(weights, room + 1), _grown(sums, room + 1)
            lesson = attributes, labels, bounds, order, features, margin, clock, count
            done, count = _train(*lesson, table, keys, weights, sums, links[None], link_sums, tile, *scratch)
            order, clock = order[done:], clock + done
    # `sums` holds each change times its time, so this is the mean of the weights over all times.
    sums = sums[: count + 1]
    sums /= -clock
    sums += weights[: count + 1]
    # Features that moved once and no more are two in five, and decide next to nothing.
    sizes = np.maximum(sums.max(axis=1), -sums.min(axis=1))
    kept = sizes > min(1, sizes.max() / 20)
    kept[0] = True
    return ChainWeights(keys[:count][kept[1:]], sums.astype(np.float32)[kept], links - link_sums / clock)


def _grown(array: Array, length: int) -> Array:
    grown = np.zeros((length, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown


@inline
def _keys(attributes: Array, first: int, size: int, features: Array, keys: Array) -> None:
    """keys[feature * size + i] for step first + i. Past a sequence's ends, every attribute is -1."""
    for feature in range(len(features)):
        own = feature * size
        for step in range(size):
            keys[np.uint64(own + step)] = mixed(0, features[feature, 0])
        for term in range(features[feature, 1]):
            column, start = np.uint32(features[feature, 2 * term + 2]), first + features[feature, 2 * term + 3]
            for step in range(size):
                at, entry = np.uint64(start + step), np.uint64(own + step)
                keys[entry] = mixed(keys[entry], attributes[at, column] if at < np.uint64(len(attributes)) else -1) | 1


@device
def _score(attributes: Array, features: Array, table: Array, weights: Array, tile: Array, scores: Array) -> None:
    """A tile of steps at a time, so that slots and weights arrive from memory before they are needed."""
    n_features, n_labels = len(features), scores.shape[1]
    for first in range(0, len(attributes), _TILE):
        size = min(_TILE, len(attributes) - first)
        _keys(attributes, first, size, features, tile)
        for entry in range(size * n_features):
            fetch_home(table, tile[entry])
        for entry in range(size * n_features):
            tile[entry] = offset = table[slot_of(table, tile[entry]), 1] * n_labels
            prefetch(address_of(weights) + 4 * offset)
            prefetch(address_of(weights) + 4 * (offset + n_labels - 1))
        for step in range(size):
            if n_labels >= COLUMNS:
                for block in range((n_labels + COLUMNS - 1) // COLUMNS):
                    label = min(block * COLUMNS, n_labels - COLUMNS)
                    target = address_of(scores) + 8 * ((first + step) * n_labels + label)
                    sum_rows(weights, tile, step, size, n_features, label, target)
                continue
            for label in range(n_labels):
                scores[first + step, label] = 0
                for feature in range(n_features):
                    scores[first + step, label] += weights[tile[feature * size + step] // n_labels, label]


@kernel
def _score_all(
    attributes: Codes2,
    bounds: Positions,
    features: Codes2,
    table: Table,
    weights: Singles2,
    tile: OutPositions,
    scores: Out2,
) -> None:
    for sequence in range(len(bounds) - 1):
        first, last = bounds[sequence], bounds[sequence + 1]
        _score(attributes[first:last], features, table, weights, tile, scores[first:last])


@kernel
def _train(
    attributes: Codes2,
    labels: Codes,
    bounds: Positions,
    order: Positions,
    features: Codes2,
    margin: float,
    clock: int,
    count: int,
    table: OutTable,
    keys: OutPositions,
    weights: OutSingles2,
    sums: Out2,
    stack: Out3,
    link_sums: Out2,
    tile: OutPositions,
    scores: Out2,
    ceilings: Out,
    reach: Out,
    guess: OutCodes,
) -> tuple[int, int]:
    """Learn from sequences while there is room for new features. Returns how many, and the count of features."""
    links, edge = stack[0], len(reach)
    for done in range(len(order)):
        first, last = bounds[order[done]], bounds[order[done] + 1]
        own, truth, length, time = attributes[first:last], labels[first:last], last - first, clock + done
        if count + length * len(features) > len(keys):
            return done, count
        _score(own, features, table, weights, tile, scores)
        for step in range(length):
            scores[step, truth[step]] -= margin
        best_path(scores[:length], stack, labels[:0], ceilings, reach, guess)
        was_right = was_guessed = edge
        for step in range(length + 1):
            right, guessed = (truth[step], guess[step]) if step < length else (edge, edge)
            links[was_right, right] += 1
            links[was_guessed, guessed] -= 1
            link_sums[was_right, right] += time
            link_sums[was_guessed, guessed] -= time
            ceilings[was_right] = max(ceilings[was_right], links[was_right, right])
            was_right, was_guessed = right, guessed
            if right == guessed:
                continue
            _keys(own, step, 1, features, tile)
            for feature in range(len(features)):
                key = tile[feature]
                slot = slot_of(table, key)
                if table[slot, 0] == 0:
                    keys[count] = key
                    count += 1
                    table[slot, 0], table[slot, 1] = key, count
                row = table[slot, 1]
                weights[row, right] += 1
                weights[row, guessed] -= 1
                sums[row, right] += time
                sums[row, guessed] -= time
    return len(order), count
