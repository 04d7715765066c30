"""Viterbi's algorithm: the labels z that maximise start[z_1] + sum scores[t, z_t] + sum transitions[z_t, z_t+1].

The hidden Markov model, the tagger and the segmenter all decode with `best_path`. Minus infinity forbids a choice.
"""

from typing import Any, NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Floats2, Out, Out2, OutCodes, Positions, device, kernel
from fisherline.errors import InputError

# A step costs the square of this.
MAX_STATES = 2_000


class Path(NamedTuple):
    states: Array
    log_probability: float


def viterbi(start: Any, transitions: Any, log_likelihoods: Any) -> Path:
    """The most probable states, and the log of their joint probability with the observations.

    `start` (K) and `transitions` (K x K, from row to column) are probabilities, and
    `log_likelihoods[t, k]` is log p(observation t | state k).
    """
    start, transitions, scores = checked_chain(start, transitions, log_likelihoods)
    return Path(*decode(scores.copy(), np.array([0, len(scores)]), log_links(start, transitions)))


def checked_chain(start: Any, transitions: Any, log_likelihoods: Any) -> tuple[Array, Array, Array]:
    start, transitions, table = (
        np.asarray(part, np.float64, order="C") for part in (start, transitions, log_likelihoods)
    )
    if start.ndim != 1 or transitions.shape != start.shape * 2 or table.shape[1:] != start.shape:
        raise InputError(
            "For K states and T steps, start, transitions and log_likelihoods must have shapes (K,), (K, K) and "
            f"(T, K), not {start.shape}, {transitions.shape} and {table.shape}."
        )
    check_distributions("start", start)
    check_distributions("transitions", transitions)
    if not (table < np.inf).all():
        raise InputError("log_likelihoods holds NaN or plus infinity.")
    return start, transitions, table


def check_distributions(name: str, rows: Array) -> None:
    if not ((rows >= 0).all() and (abs(rows.sum(axis=-1) - 1) < 1e-6).all()):
        raise InputError(f"{name} must hold probabilities that add up to 1{' in each row' * (rows.ndim > 1)}.")


def check_state_count(count: int, noun: str) -> None:
    if count > MAX_STATES:
        raise InputError(f"There are {count:,} different {noun}s, and the limit is {MAX_STATES:,}.")


def log_links(start: Array, transitions: Array) -> Array:
    """A Markov chain as `links`: K + 1 rows and columns of scores, the last for a sequence's start and end."""
    links = np.zeros((len(start) + 1,) * 2)
    with np.errstate(divide="ignore"):
        links[:, :-1] = np.log(np.vstack([transitions, start]))
    return links


def count_links(labels: Array, bounds: Array, n_labels: int) -> Array:
    """How often each label follows each other, laid out as `links`. Sequence i is bounds[i] : bounds[i + 1]."""
    size = n_labels + 1
    joined = np.insert(labels.astype(np.int64), np.unique(bounds), n_labels)
    return np.bincount(joined[:-1] * size + joined[1:], minlength=size * size).reshape(size, size).astype(np.float64)


def decode(scores: Array, bounds: Array, links: Array) -> tuple[Array, float]:
    """The best labels of consecutive sequences, and their total score. `scores` is overwritten."""
    labels = np.empty(len(scores), np.int32)
    return labels, _decode(scores, bounds, links, np.empty(len(links)), labels)


@kernel
def _decode(scores: Out2, bounds: Positions, links: Floats2, scratch: Out, labels: OutCodes) -> float:
    total = 0.0
    for sequence in range(len(bounds) - 1):
        first, last = bounds[sequence], bounds[sequence + 1]
        total += best_path(scores[first:last], links, scratch, labels[first:last])
    return total


@device
def best_path(scores: Array, links: Array, reach: Array, labels: Array) -> float:
    """Fill `labels` and return their score.

    Each row of `scores` becomes the best total that ends in each label. The way back finds each
    choice again from those, which costs less than keeping pointers for the labels never chosen.
    """
    length, edge = len(scores), len(links) - 1
    if length == 0:
        return 0.0
    for k in range(edge):
        scores[0, k] += links[edge, k]
    for t in range(1, length):
        for k in range(edge):
            reach[k] = -np.inf
        for before in range(edge):
            so_far = scores[t - 1, before]
            if so_far > -np.inf:
                for k in range(edge):
                    total = so_far + links[before, k]
                    reach[k] = total if total > reach[k] else reach[k]
        for k in range(edge):
            scores[t, k] += reach[k]
    after = edge
    for t in range(length - 1, -1, -1):
        best, choice = -np.inf, 0
        for k in range(edge):
            total = scores[t, k] + links[k, after]
            if total > best:
                best, choice = total, k
        labels[t] = after = choice
    return scores[length - 1, labels[length - 1]] + links[labels[length - 1], edge]
