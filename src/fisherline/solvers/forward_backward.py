"""The forward-backward algorithm: each state's and each transition's posterior in a hidden Markov chain.

    forward[t] = (forward[t - 1] @ A) * likelihood[t] / c[t]     log p(observations) = sum log c[t]
    backward[t] = A @ (likelihood[t + 1] * backward[t + 1]) / c[t + 1]     posterior = forward * backward

Scaling by c is quick, but loses a state that falls 1e-308 behind. That matters only if nothing else leads
to its successors, so a sequence in which some state becomes all but unreachable is redone with logarithms.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.elementary import exp
from fisherline.compiled.jit import Codes, Floats, Floats2, Out, Out2, OutCodes, Positions, device, kernel
from fisherline.compiled.simd import block_1_by_8, block_4_by_8
from fisherline.errors import InputError
from fisherline.solvers.chains import checked_chain, log_links

_WIDTH = 8
_TILE = 64
_SAFE = 1e-130


class Posterior(NamedTuple):
    """`states[t, k]` is p(state k at step t); `transitions` and `first` are expected counts."""

    log_likelihood: float
    states: Array
    transitions: Array
    first: Array


class Evidence(NamedTuple):
    """Rows of log-likelihoods, and the same as padded ratios to each row's `peak`. Steps may share a row."""

    logs: Array
    peaks: Array
    ratios: Array

    @classmethod
    def of(cls, logs: Array) -> "Evidence":
        peaks, ratios = np.empty(len(logs)), np.empty((len(logs), _padded(logs.shape[1])))
        logs = np.ascontiguousarray(logs)
        _to_ratios(logs, peaks, ratios, ratios.reshape(-1))
        return cls(logs, peaks, ratios)


def forward_backward(start: Any, transitions: Any, log_likelihoods: Any) -> Posterior:
    """The posterior of one sequence. The arguments are those of `viterbi`."""
    start, transitions, table = checked_chain(start, transitions, log_likelihoods)
    steps = np.arange(len(table), dtype=np.int32)
    posterior = expected_counts(start, transitions, Evidence.of(table), steps, np.array([0, len(table)]))
    if posterior.log_likelihood == -np.inf:
        raise InputError("The observations have probability zero, so the states have no posterior.")
    return posterior


def expected_counts(
    start: Array,
    transitions: Array,
    evidence: Evidence,
    rows: Array,
    bounds: Array,
    backward: bool = True,
    by_step: bool = False,
) -> Posterior:
    """Sums over the sequences rows[bounds[i] : bounds[i + 1]], with one row of `states` for each row of evidence.

    With `by_step` it has one for each step. Without `backward`, only the log-likelihood is found.
    """
    n_states, width = len(start), evidence.ratios.shape[1]
    longest = int((bounds[1:] - bounds[:-1]).max(initial=0))
    onward, reverse, pairs = np.zeros((3, width, width))
    onward[:n_states, :n_states], reverse[:n_states, :n_states] = transitions, transitions.T
    places = np.arange(len(rows), dtype=np.int32) if by_step else rows
    states, first = np.zeros((len(rows if by_step else evidence.logs), n_states)), np.zeros(n_states)
    forward, unsafe = np.empty((longest, width)), np.zeros(len(bounds) - 1, np.int32)
    chain = (start, onward, reverse, evidence.ratios, evidence.peaks, rows, places, bounds, backward)
    total = _scaled(*chain, forward, np.empty(longest), np.zeros((_TILE + 1, width)), states, pairs, first, unsafe)
    counts = pairs[:n_states, :n_states] * transitions
    if unsafe.any():
        chain_in_logs = (
            log_links(start, transitions),
            evidence.logs,
            rows,
            places,
            bounds,
            np.flatnonzero(unsafe),
            backward,
        )
        total += _in_logs(*chain_in_logs, forward, np.empty((2, n_states)), states, counts, first)
    return Posterior(total, states, counts, first)


def _padded(n_states: int) -> int:
    return -(-n_states // _WIDTH) * _WIDTH


@kernel
def _to_ratios(logs: Floats2, peaks: Out, ratios: Out2, flat: Out) -> None:
    for row in range(len(logs)):
        peak = -1e300
        for k in range(logs.shape[1]):
            peak = logs[row, k] if logs[row, k] > peak else peak
        peaks[row] = peak
        for k in range(ratios.shape[1]):
            ratios[row, k] = logs[row, k] - peak if k < logs.shape[1] else -1e300
    # The floor keeps subnormal numbers, which are slow, out of the products.
    for entry in range(len(flat)):
        flat[entry] = exp(flat[entry]) if flat[entry] > -690 else 0.0


@device
def _forward(
    start: Array, onward: Array, ratios: Array, peaks: Array, rows: Array, forward: Array, scales: Array
) -> float:
    """The log-likelihood, or NaN if scaling is not safe. Row t of `forward` is left to be times scales[t]."""
    n_states, width = len(start), onward.shape[1]
    used = forward[:, :n_states]
    total, product, scale = 0.0, 1.0, 1.0
    for t in range(len(rows)):
        for k in range(width):
            forward[t, k] = 0.0
        if t == 0:
            for k in range(n_states):
                forward[0, k] = start[k]
        else:
            for column in range(0, width, _WIDTH):
                block_1_by_8(used, onward, forward[1:], t - 1, column, 0, 0)
        row, mass, unreachable = rows[t], 0.0, 0
        for k in range(width):
            predicted = forward[t, k] * scale
            unreachable += predicted < _SAFE
            forward[t, k] = predicted * ratios[row, k]
            mass += forward[t, k]
        if mass < _SAFE or (t > 0 and unreachable > width - n_states):
            return np.nan
        scales[t] = scale = 1.0 / mass
        total += peaks[row]
        product *= mass
        if product < _SAFE:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@device
def _backward(
    reverse: Array,
    ratios: Array,
    rows: Array,
    places: Array,
    forward: Array,
    scales: Array,
    work: Array,
    states: Array,
    pairs: Array,
) -> None:
    """Add to `states` and to `pairs`, which times the transitions gives their expected counts.

    The last row of `work` is backward[t] * scales[t]. The others gather a tile of steps for one product.
    """
    n_states, width = states.shape[1], reverse.shape[1]
    used = work[:, :n_states]
    last = len(rows) - 1
    for k in range(width):
        work[_TILE, k] = 1.0
    for t in range(last, 0, -1):
        row, slot, scale, earlier = rows[t], (t - 1) % _TILE, scales[t], scales[t - 1]
        if t == last:
            for k in range(width):
                work[_TILE, k] = scale
        for k in range(n_states):
            states[places[t], k] += forward[t, k] * work[_TILE, k]
        for k in range(width):
            work[slot, k] = ratios[row, k] * work[_TILE, k] * earlier
            work[_TILE, k] = 0.0
        for column in range(0, width, _WIDTH):
            block_1_by_8(used[slot:], reverse, work[_TILE:], 0, column, 0, 0)
        if slot == 0:
            sources = forward[t - 1 : min(t - 1 + _TILE, last)].T
            for state in range(0, n_states, 4):
                for column in range(0, width, _WIDTH):
                    block_4_by_8(sources, work, pairs, state, column, 0, 0)
    for k in range(n_states):
        forward[0, k] *= work[_TILE, k] if last else scales[0]
        states[places[0], k] += forward[0, k]


@kernel
def _scaled(
    start: Floats,
    onward: Floats2,
    reverse: Floats2,
    ratios: Floats2,
    peaks: Floats,
    rows: Codes,
    places: Codes,
    bounds: Positions,
    backward: bool,
    forward: Out2,
    scales: Out,
    work: Out2,
    states: Out2,
    pairs: Out2,
    first: Out,
    unsafe: OutCodes,
) -> float:
    total = 0.0
    for sequence in range(len(bounds) - 1):
        steps = rows[bounds[sequence] : bounds[sequence + 1]]
        likelihood = _forward(start, onward, ratios, peaks, steps, forward, scales)
        if math.isnan(likelihood):
            unsafe[sequence] = 1
            continue
        total += likelihood
        if backward and len(steps):
            _backward(reverse, ratios, steps, places[bounds[sequence] :], forward, scales, work, states, pairs)
            for k in range(len(first)):
                first[k] += forward[0, k]
    return total


@device
def _log_dot(left: Array, right: Array) -> float:
    peak, total = -np.inf, 0.0
    for k in range(len(right)):
        peak = max(peak, left[k] + right[k])
    for k in range(len(right)):
        if left[k] + right[k] > peak - 40:
            total += math.exp(left[k] + right[k] - peak)
    return peak + math.log(total) if total > 1 else peak


@kernel
def _in_logs(
    links: Floats2,
    logs: Floats2,
    rows: Codes,
    places: Codes,
    bounds: Positions,
    sequences: Positions,
    backward: bool,
    forward: Out2,
    work: Out2,
    states: Out2,
    counts: Out2,
    first: Out,
) -> float:
    """Rows of `forward` are normalised, and so is each posterior, so that rounding does not grow with length."""
    n_states, total = len(first), 0.0
    behind, ahead, zeros = work[0], work[1], links[:-1, -1]
    for sequence in sequences:
        steps = rows[bounds[sequence] : bounds[sequence + 1]]
        for t in range(len(steps)):
            for k in range(n_states):
                predicted = _log_dot(forward[t - 1], links[:-1, k]) if t else links[n_states, k]
                forward[t, k] = predicted + logs[steps[t], k]
            mass = _log_dot(forward[t], zeros)
            if mass == -np.inf:
                return mass
            total += mass
            for k in range(n_states):
                forward[t, k] -= mass
        for k in range(n_states):
            ahead[k] = 0.0
        for t in range(len(steps) - 1 if backward else -1, -1, -1):
            more = t < len(steps) - 1
            for k in range(n_states):
                behind[k] = _log_dot(ahead, links[k, :-1]) if more else 0.0
            mass = _log_dot(forward[t], behind)
            for k in range(n_states):
                posterior = math.exp(forward[t, k] + behind[k] - mass)
                states[places[bounds[sequence] + t], k] += posterior
                first[k] += posterior * (t == 0)
                for after in range(n_states * more):
                    if links[k, after] > -np.inf:
                        counts[k, after] += math.exp(forward[t, k] + links[k, after] + ahead[after] - mass)
            for k in range(n_states):
                ahead[k] = behind[k] + logs[steps[t], k] - mass
    return total
