"""A text classifier's scores. Its own rule keeps float32 weights, with those of one feature side by side."""

from typing import Any

import numpy as np

from fisherline.arrays import Array, Csr
from fisherline.compiled.jit import Data, Floats, Out2, Singles2, kernel
from fisherline.rules.apply import apply_rule
from fisherline.rules.derived import Calibrated, LeastCost
from fisherline.rules.linear import LinearRule
from fisherline.rules.rule import Rule


def scores_of(rule: Rule, X: Any) -> Array:
    """A batch is too small to repay the copy of the weights that `apply_rule` makes for a linear rule."""
    if not isinstance(rule, LinearRule):
        return apply_rule(rule, X, "scores")
    if rule.weights.dtype != np.float32 or not rule.weights.flags.f_contiguous or not isinstance(X, Csr):
        return rule.scores(X)
    scores = np.empty((len(X.starts) - 1, len(rule.intercept)))
    _multiply(X, rule.weights.T, rule.intercept, scores)
    return scores


def centred(rule: LinearRule, sharpness: float) -> LinearRule:
    """What a feature adds to every class alike says nothing."""
    weights, intercept = np.multiply(rule.weights, sharpness, order="F"), rule.intercept * sharpness
    if len(weights) > 1:
        weights -= weights.T @ np.full(len(weights), 1 / len(weights), weights.dtype)
        intercept -= np.median(intercept)
    return LinearRule(weights, intercept)


def derived_from(rule: Any, scores: Array) -> Array:
    """A calibration's or a decision's scores, from those of the model's own rule."""
    return rule.derive(derived_from(rule.base, scores)) if isinstance(rule, (Calibrated, LeastCost)) else scores


@kernel
def _multiply(X: Data, weights: Singles2, intercept: Floats, scores: Out2) -> None:
    """Four features at a time, so that their weights arrive together. Past a row's end the last repeats, times 0."""
    values, columns, starts, _ = X
    for row in range(len(scores)):
        last: Any = np.int64(starts[row + 1]) - 1
        for k in range(len(intercept)):
            scores[row, k] = intercept[k]
        for at in range(np.int64(starts[row]), last + 1, 4):
            places = (
                np.uint64(at),
                np.uint64(min(at + 1, last)),
                np.uint64(min(at + 2, last)),
                np.uint64(min(at + 3, last)),
            )
            a, b, c, d = columns[places[0]], columns[places[1]], columns[places[2]], columns[places[3]]
            p, q = np.float64(values[places[0]]), np.float64(values[places[1]]) * (at + 1 <= last)
            r, s = np.float64(values[places[2]]) * (at + 2 <= last), np.float64(values[places[3]]) * (at + 3 <= last)
            for k in range(len(intercept)):
                scores[row, k] += p * weights[a, k] + q * weights[b, k] + r * weights[c, k] + s * weights[d, k]
