"""A rule's scores, classes or probabilities for any number of rows."""

import sys
from typing import Literal, TypeAlias

import numpy as np

from fisherline.arrays import Array, Csr, Matrix, as_floats, row_range
from fisherline.rows.progress import tracked
from fisherline.rows.source import block_ranges
from fisherline.rows.threads import ordered_map
from fisherline.rules.rule import Rule

Output: TypeAlias = Literal["scores", "codes", "proba", "log_proba"]

_CHUNK_SCORES = 2**16
_CHUNK_ENTRIES = 2**20
# Kernels win from a few thousand entries on, but loading Numba takes as long as NumPy needs for the second figure.
_WORTH_KERNELS = 2**13
_WORTH_LOADING = 2**26


class NotFinite(ArithmeticError):
    """Some result is NaN or infinite. The caller, who knows the columns' names, finds the cause."""


def log_proba(scores: Array) -> Array:
    """One column of scores is a log-odds."""
    if scores.shape[1] == 1:
        return -np.logaddexp(0, scores * [1, -1])
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def finish(scores: Array, output: Output) -> Array:
    if not np.isfinite(scores).all():
        raise NotFinite
    if output == "codes":
        return (scores[:, 0] > 0).view(np.int8) if scores.shape[1] == 1 else scores.argmax(axis=1)
    if output == "scores":
        return scores
    return log_proba(scores) if output == "log_proba" else np.exp(log_proba(scores))


def apply_rule(rule: Rule, X: Matrix, output: Output, labels: Array | None = None) -> Array:
    """With `labels`, class codes are replaced by them."""
    work = X.size * rule.effort
    if work >= _WORTH_KERNELS:
        return _apply_in_chunks(rule, X, output, labels, "numba" in sys.modules or work >= _WORTH_LOADING)
    with np.errstate(all="ignore"):
        result = finish(rule.scores(X), output)
    return result if labels is None else labels[result]


def _apply_in_chunks(rule: Rule, X: Matrix, output: Output, labels: Array | None, compiled: bool) -> Array:
    n_rows, count = X.shape[0], rule.shape[0]
    if output == "codes":
        out = np.empty(n_rows, np.int64 if labels is None else labels.dtype)
    else:
        out = np.empty((n_rows, count if output == "scores" else max(count, 2)))
    score = rule.compiled(isinstance(X, Csr)) if compiled else rule.scores
    height = max(64, min(_CHUNK_SCORES // max(count, 4), _CHUNK_ENTRIES * n_rows // X.size))

    def fill(span: tuple[int, int]) -> None:
        for start in range(*span, height):
            stop = min(start + height, span[1])
            with np.errstate(all="ignore"):
                scores = score(as_floats(row_range(X, start, stop)))
            if compiled and output == "proba":
                _fill_proba(scores, count, out[start:stop])
                continue
            result = _codes(scores, count) if compiled and output == "codes" else finish(scores[:, :count], output)
            out[start:stop] = result if labels is None else labels.take(result)

    ranges = block_ranges(X, effort=rule.effort)
    if len(ranges) == 1:
        fill(ranges[0])
    else:
        list(tracked(ordered_map(fill, ranges), "Scoring rows", len(ranges)))
    return out


def _codes(scores: Array, count: int) -> Array:
    from fisherline.rules.output_kernels import best_class

    codes = np.empty(len(scores), np.int64)
    if not best_class(scores, count, codes):
        raise NotFinite
    return codes


def _fill_proba(scores: Array, count: int, out: Array) -> None:
    from fisherline.rules.output_kernels import softmax

    if not softmax(scores, count, out, out.reshape(-1)):
        raise NotFinite
