"""Ways through a lattice of words. Each gives a flag for every joint: whether the path cuts there."""

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Bytes, Codes, Floats, Out, OutBytes, OutCodes, OutPositions, kernel, nestable
from fisherline.compiled.key_table import Table, slot_of
from fisherline.text.joints import EDGE
from fisherline.text.trie import Lattice

DIRECTIONS = ("forward", "backward", "bidirectional")
UNREACHED = -(1 << 63)

# No piece of a word is longer than this allows, since longer texts are divided first.
_LENGTH_BITS = 18
_LENGTH_MASK = (1 << _LENGTH_BITS) - 1


def longest_matches(lattice: Lattice, length: int, direction: str) -> Array:
    """Maximum matching: take the longest word again and again, from the start or from the end."""
    if direction == "bidirectional":
        forward, backward = (longest_matches(lattice, length, each) for each in DIRECTIONS[:2])
        _reconcile(forward.view(np.uint8), backward.view(np.uint8))
        return backward
    flipped = direction == "backward"
    spans = (length - lattice.stops, length - lattice.starts) if flipped else lattice[:2]
    cuts = np.zeros(length + 1, np.uint8)
    _greedy(*spans, np.zeros(length, np.int32), cuts)
    return (cuts[::-1].copy() if flipped else cuts).view(bool)


def word_scores(logs: Array) -> Array:
    """Log probabilities as whole numbers, whose sums are exact, so that ties fall the same way in any batch."""
    return np.round(logs * 2**14).astype(np.int32)


def likeliest_words(lattice: Lattice, length: int, scores: Array) -> Array:
    """The path with the largest sum of `word_scores`. Of equals, that with the longer last word."""
    cuts = np.zeros(length + 1, np.uint8)
    cut_by_words(*lattice, scores, np.full(length + 1, UNREACHED), cuts)
    return cuts.view(bool)


def likeliest_pairs(
    lattice: Lattice, joints: Array, logs: Array, table: Array, pair_logs: Array, backoffs: Array
) -> Array:
    """The same for log p(word | previous word): pair_logs[i] if `table` maps the pair's key to i + 1, and otherwise
    backoffs[previous] + logs[word]. The last of `backoffs` is for the start of a text.
    """
    cuts, n_edges = np.zeros(len(joints), np.uint8), len(lattice.words)
    came_from, sibling = np.empty((2, n_edges), np.int32)
    scratch = np.empty(n_edges), came_from, sibling, np.full(len(joints), -1, np.int32)
    _by_pairs(*lattice, joints, logs, table, pair_logs, backoffs, *scratch, cuts)
    return cuts.view(bool)


def pair_keys(previous: Array, words: Array) -> Array:
    return (previous.astype(np.int64) + 1) << 32 | words


@kernel
def _greedy(starts: Codes, stops: Codes, farthest: OutCodes, cuts: OutBytes) -> None:
    for edge in range(len(starts)):
        farthest[starts[edge]] = max(farthest[starts[edge]], stops[edge])
    at = 0
    while at < len(farthest):
        cuts[at], at = 1, farthest[at]
    cuts[at] = 1


@kernel
def _reconcile(forward: Bytes, backward: OutBytes) -> None:
    """Where the two differ, `backward` takes the forward cuts if they give fewer words, or fewer lone characters."""
    agreed = words = singles = 0
    for at in range(1, len(forward)):
        ahead, behind = np.int64(forward[at]), np.int64(backward[at])
        words += ahead - behind  # type: ignore[assignment]
        singles += ahead * forward[at - 1] - behind * backward[at - 1]
        if ahead and behind:
            if words < 0 or (words == 0 and singles < 0):
                for joint in range(agreed, at):
                    backward[joint] = forward[joint]
            agreed, words, singles = at, 0, 0


@nestable
@kernel
def cut_by_words(starts: Codes, stops: Codes, words: Codes, scores: Codes, best: OutPositions, cuts: OutBytes) -> None:
    """An entry of `best` is a total above the length of the last word, so one maximum chooses both."""
    best[0] = 0
    for edge in range(len(starts)):
        start, stop = np.uint32(starts[edge]), np.uint32(stops[edge])
        step = (np.int64(scores[np.uint32(words[edge])]) << _LENGTH_BITS) + (stops[edge] - starts[edge])
        best[stop] = max(best[stop], (best[start] & ~_LENGTH_MASK) + step)
    at = len(cuts) - 1
    while at > 0:
        cuts[np.uint64(at)], at = 1, at - (best[np.uint64(at)] & _LENGTH_MASK)
    cuts[0] = 1


@kernel
def _by_pairs(
    starts: Codes,
    stops: Codes,
    words: Codes,
    joints: Bytes,
    logs: Floats,
    table: Table,
    pair_logs: Floats,
    backoffs: Floats,
    best: Out,
    came_from: OutCodes,
    sibling: OutCodes,
    arriving: OutCodes,
    cuts: OutBytes,
) -> None:
    """The edges that stop at a joint are a list, which begins at arriving[joint] and goes on through `sibling`."""
    for edge in range(len(starts)):
        word, opening = words[edge], joints[starts[edge]] == EDGE
        before, best[edge] = -1 if opening else arriving[starts[edge]], -np.inf
        while before >= 0 or opening:
            previous = len(backoffs) - 1 if opening else words[before]
            pair = table[slot_of(table, (previous + 1) << 32 | word), 1]
            total = (pair_logs[pair - 1] if pair else backoffs[previous] + logs[word]) + (
                0 if opening else best[before]
            )
            if total >= best[edge]:
                best[edge], came_from[edge] = total, before
            before, opening = -1 if opening else sibling[before], False
        sibling[edge], arriving[stops[edge]] = arriving[stops[edge]], edge
    at = len(cuts) - 1
    cuts[at] = 1
    while at > 0:
        edge = other = arriving[at]
        while other >= 0:
            edge, other = other if best[other] >= best[edge] else edge, sibling[other]
        while edge >= 0:
            at, edge = starts[edge], came_from[edge]
            cuts[at] = 1
