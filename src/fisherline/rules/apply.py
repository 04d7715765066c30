"""A rule's scores, classes or probabilities for any number of rows."""

import functools
from collections.abc import Callable

import numpy as np

from fisherline.arrays import Array, Csr, Matrix, as_floats, row_range
from fisherline.compiled import is_loaded
from fisherline.rows.source import block_ranges, over_ranges
from fisherline.rules.rule import Output as Output
from fisherline.rules.rule import Rule

_CHUNK_SCORES = 2**17
_CHUNK_ENTRIES = 2**18
# Kernels win from a few thousand entries on, but loading Numba takes as long as NumPy needs for the second figure.
_WORTH_KERNELS = 2**13
_WORTH_LOADING = 2**26
# NumPy is slow to reduce along many short rows.
_SHORT_ROW, _MANY_ROWS = 32, 1000


class NotFinite(ArithmeticError):
    """Some result is NaN or infinite. The caller, who knows the columns' names, finds the cause."""


def log_proba(scores: Array) -> Array:
    """One column of scores is a log-odds."""
    if scores.shape[1] == 1:
        return -np.logaddexp(0, scores * [1, -1])
    if scores.shape[1] < _SHORT_ROW and len(scores) > _MANY_ROWS:
        scores = np.asfortranarray(scores)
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
        return _apply_in_chunks(rule, X, output, labels, is_loaded() or work >= _WORTH_LOADING)
    with np.errstate(all="ignore"):
        result = finish(rule.scores(X), output)
    return result if labels is None else labels[result]


def _apply_in_chunks(rule: Rule, X: Matrix, output: Output, labels: Array | None, compiled: bool) -> Array:
    n_rows, count = X.shape[0], rule.shape[0]
    if output == "codes":
        out = np.empty(n_rows, np.int64 if labels is None else labels.dtype)
    else:
        out = np.empty((n_rows, count if output == "scores" else max(count, 2)))
    fill: Callable[[Matrix, Output, Array | None, Array], bool] = functools.partial(_fill_plainly, rule.scores)
    height = max(64, min(_CHUNK_SCORES // max(count, 4, round(rule.effort)), _CHUNK_ENTRIES * n_rows // X.size))
    if compiled and output == "log_proba":
        fill = functools.partial(_fill_plainly, rule.compiled(isinstance(X, Csr)))
    elif compiled:
        from fisherline.rules.output_kernels import as_tile_scorer

        scorer = as_tile_scorer(rule.compiled(isinstance(X, Csr)), count)
        fill, height = scorer.fill, height if scorer.before else n_rows

    def fill_range(span: tuple[int, int]) -> None:
        for start in range(*span, height):
            stop = min(start + height, span[1])
            with np.errstate(all="ignore"):
                if not fill(as_floats(row_range(X, start, stop)), output, labels, out[start:stop]):
                    raise NotFinite

    # Scoring only reads, at about twice the speed of a pass that adds up a summary.
    list(over_ranges(fill_range, block_ranges(X, effort=rule.effort / 2), "Scoring rows"))
    return out


def _fill_plainly(
    score: Callable[[Matrix], Array], X: Matrix, output: Output, labels: Array | None, out: Array
) -> bool:
    result = finish(score(X), output)
    out[:] = result if labels is None else labels.take(result)
    return True
