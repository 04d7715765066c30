"""How well a row-by-row learner's weights do, for several sets of them at once."""

import math
from typing import NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.elementary import exp, log1p
from fisherline.compiled.jit import Codes, Floats, Floats2, Out2, Variant, kernel
from fisherline.losses.margins import LOGISTIC, PIECEWISE, RIVAL, MarginLoss, piecewise_terms
from fisherline.rows.source import Block, Rows
from fisherline.rules.apply import NotFinite
from fisherline.rules.linear import LinearRule

_PART_SCORES = 2**16
_COMPILED_WORK = 2**22
_CACHED_WEIGHTS = 2**15


class Errors(NamedTuple):
    """Means over the rows. The squared error and the cross-entropy, in bits, are both upper bounds on the error."""

    error: float
    squared_error: float
    cross_entropy: float
    loss: float


@kernel
def _add_errors(
    loss: Variant, scores: Floats2, labels: Codes, weights: Floats, bounds: bool, Z: Out2, spare: Out2, sums: Out2
) -> None:
    """Each row of `sums` is for the next K columns of `scores`. Z (K, tile) and `spare` (3, tile) are scratch.

    The loops run along the rows and read before they choose, so that they vectorise.
    """
    count, height = Z.shape
    for task in range(-(-len(labels) // height) * len(sums)):
        start, s = task // len(sums) * height, task % len(sums)
        m, first = np.uint64(min(height, len(labels) - start)), np.uint64(start)
        for k in range(count):
            for i in range(m):
                Z[k, i] = scores[first + i, np.uint64(s * count + k)]
        # For each row: its own score, its strongest rival's, and whether it is wrong. A single score's rival is 0.
        for i in range(m):
            label = labels[first + i]
            spare[0, i] = Z[np.uint64(label), i] if count > 1 else Z[0, i] * (2 * label - 1)
            spare[1, i], spare[2, i] = -math.inf if count > 1 else 0.0, 0.0
        for k in range(count):
            for i in range(m):
                score, own, rival, label = Z[k, i] * (count > 1), spare[0, i], spare[1, i], labels[first + i]
                spare[1, i] = max(rival, score if label != k else -math.inf)
                spare[2, i] += (score > own) | ((score == own) & (k < label))
        error = squares = entropy = shortfall = summed = 0.0
        for i in range(m):
            error += weights[first + i] * min(spare[2, i], 1.0)
            spare[2, i] = count == 1
        sums[s, 0] += error
        if not bounds:
            continue
        for k in range(count if count > 1 else 0):
            for i in range(m):
                odds = exp(Z[k, i] - spare[1, i])
                spare[2, i] += odds if labels[first + i] != k else 0.0
        for i in range(m):
            margin, odds, weight = spare[0, i] - spare[1, i], spare[2, i], weights[first + i]
            tail = exp(-abs(margin))
            squares += weight * (margin - 1) ** 2
            shortfall += weight * max(-margin, 0.0)
            entropy += weight * log1p(odds * tail if margin > 0 else odds - 1 + tail)
        each = loss.form == PIECEWISE or (loss.form == LOGISTIC and count > 1)
        for k in range(count if each else 0):
            for i in range(m):
                Z[k, i] *= 1.0 if labels[first + i] == k + (count == 1) else -1.0
            for i in range(m if loss.form == PIECEWISE else np.uint64(0)):
                summed += weights[first + i] * piecewise_terms(loss, Z[k, i])[0]
            for i in range(m if loss.form == LOGISTIC else np.uint64(0)):
                summed += weights[first + i] * (log1p(exp(-abs(Z[k, i]))) + max(-Z[k, i], 0.0))
        sums[s, 1] += squares
        sums[s, 2] += (entropy + shortfall) / math.log(2)
        sums[s, 3] += summed if each else shortfall if loss.form == RIVAL else entropy + shortfall


def errors_of(rows: Rows, thetas: Array, loss: MarginLoss, bounds: bool = True) -> Array:
    """`Errors` as a row for each of (S, K, p + 1) parameters. Without `bounds`, only the first of each is found."""
    (n_sets, count, order), entries = thetas.shape, rows.entries or rows.shape[0] * rows.shape[1]
    rule, step = LinearRule.of_parameters(thetas.reshape(-1, order)), max(64, _PART_SCORES // (n_sets * count))
    # Few rows would not repay compiling a kernel, and BLAS is the faster once the weights outgrow the cache.
    plain = entries * n_sets * count < _COMPILED_WORK or (rows.entries is None and rule.weights.size > _CACHED_WEIGHTS)
    score = rule.scores if plain else rule.compiled(rows.entries is not None)

    def add(block: Block) -> Array:
        sums, scratch = np.zeros((n_sets, 5)), np.empty((count + 3, 256 if count < 32 else 64))
        with np.errstate(all="ignore"):
            for start in range(0, len(block), step):
                part = block.part(start, min(start + step, len(block)))
                scores, weights = np.ascontiguousarray(score(part.X)), part.row_weights()
                _add_errors(loss, scores, part.y, weights, bounds, scratch[:count], scratch[count:], sums)
                sums[:, 4] += weights.sum()
        return sums

    sums = rows.sum(add, 2**15, n_sets * count * (1 / 4 + 8 * rows.shape[0] / entries) + 1)
    if not (np.isfinite(sums).all() and np.isfinite(rule.intercept).all()):
        raise NotFinite
    return sums[:, :4] / np.maximum(sums[:, 4:], 1e-300)
