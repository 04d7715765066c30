"""Viterbi's algorithm: the labels z that maximise start[z_1] + sum scores[t, z_t] + sum transitions[z_t, z_t+1].

The hidden Markov model, the tagger and the segmenter all decode with `best_path`. Minus infinity forbids a choice.
"""

from typing import Any, NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Codes, Floats, Floats3, Out, Out2, OutCodes, Positions, device, inline, kernel
from fisherline.errors import InputError

# A step costs the square of this.
MAX_STATES = 2_000

# With so few, trying every link is quicker than ruling some out.
_FEW_LABELS = 4
_NO_CONTEXTS = np.empty(0, np.int32)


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


def decode(scores: Array, bounds: Array, links: Array, contexts: Array = _NO_CONTEXTS) -> tuple[Array, float]:
    """The best labels of consecutive sequences, and their total score. `scores` is overwritten.

    With `contexts`, `links` is a stack of tables of log probabilities, and step t is left by links[contexts[t]].
    """
    labels, stack = np.empty(len(scores), np.int32), links.reshape(-1, *links.shape[-2:])
    ceilings = links.max(axis=1) if links.ndim == 2 else np.zeros(links.shape[-1])
    return labels, _decode(scores, bounds, stack, contexts, ceilings, np.empty(links.shape[-1]), labels)


@kernel
def _decode(
    scores: Out2, bounds: Positions, links: Floats3, contexts: Codes, ceilings: Floats, scratch: Out, labels: OutCodes
) -> float:
    total = 0.0
    for sequence in range(len(bounds) - 1):
        first, last = bounds[sequence], bounds[sequence + 1]
        total += best_path(scores[first:last], links, contexts[first:last], ceilings, scratch, labels[first:last])
    return total


@inline
def _larger(a: float, b: float) -> float:
    """One instruction, where `max` also looks out for NaN."""
    return a if a > b else b


@device
def best_path(scores: Array, links: Array, contexts: Array, ceilings: Array, reach: Array, labels: Array) -> float:
    """Fill `labels` and return their score. No link from label k is above ceilings[k].

    Each row of `scores` becomes the best total that ends in each label. The way back finds each
    choice again from those, which costs less than keeping pointers for the labels never chosen.
    """
    length, edge = scores.shape
    for k in range(edge if length else 0):
        scores[0, k] += links[0, edge, k]
    for t in range(length - 1):
        context = np.uint32(contexts[t] if len(contexts) else 0)
        if edge <= _FEW_LABELS:
            for k in range(edge):
                top = scores[t, 0] + links[context, 0, k]
                for before in range(1, edge):
                    top = _larger(scores[t, before] + links[context, before, k], top)
                scores[t + 1, k] += top
            continue
        top, leader = scores[t, 0], 0
        for k in range(1, edge):
            top, leader = (scores[t, k], k) if scores[t, k] > top else (top, leader)
        floor = np.inf
        for k in range(edge):
            reach[k] = top + links[context, np.uint32(leader), k]
            floor = reach[k] if reach[k] < floor else floor
        a = b = c = d = np.uint32(0)
        waiting = 0
        for before in range(edge):
            # Most labels are so far behind the leader that even their best link cannot beat its worst.
            if (scores[t, before] + ceilings[before] > floor) & (before != leader):
                a, b, c, d, waiting = np.uint32(before), a, b, c, waiting + 1
                if waiting == 4:
                    p, q, r, s, waiting = scores[t, a], scores[t, b], scores[t, c], scores[t, d], 0
                    for k in range(edge):
                        first = _larger(p + links[context, a, k], q + links[context, b, k])
                        second = _larger(r + links[context, c, k], s + links[context, d, k])
                        reach[k] = _larger(_larger(first, second), reach[k])
        for _ in range(waiting):
            p = scores[t, a]
            for k in range(edge):
                reach[k] = _larger(p + links[context, a, k], reach[k])
            a, b = b, c
        for k in range(edge):
            scores[t + 1, k] += reach[k]
    after, score = edge, 0.0
    for t in range(length - 1, -1, -1):
        context = np.uint32(contexts[t] if len(contexts) else 0)
        best, choice = -np.inf, 0
        for k in range(edge):
            total = scores[t, k] + links[context, k, np.uint32(after)]
            best, choice = (total, k) if total > best else (best, choice)
        labels[t] = after = choice
        score = best if t == length - 1 else score
    return score
