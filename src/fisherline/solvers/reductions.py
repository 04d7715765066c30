"""Smaller problems with the same optimum: without empty columns, or in the span of the rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fisherline.arrays import Array, Csr
from fisherline.rows.source import NOTHING, ArrayRows, Block, Rows, in_memory
from fisherline.rules.apply import NotFinite
from fisherline.solvers.penalty import Penalty
from fisherline.summaries.kept_rows import KeptRows

_MOST_DUAL_ROWS = 1500


class Reduced(NamedTuple):
    """`expand` takes the smaller problem's parameters to the original's."""

    rows: Rows
    penalty: Penalty
    expand: Callable[[Array], Array]


def reduced(rows: Rows, penalty: Penalty) -> Reduced | None:
    n_rows, width = rows.shape
    if not in_memory(rows):
        return None
    if rows.entries is not None and 0 < rows.entries < width:
        return _without_empty_columns(rows.collect(), penalty)
    ridge_only = penalty.has_intercept and not penalty.has_l1 and penalty.l2[:-1].all()
    if rows.entries is None and ridge_only and 1.5 * n_rows < width and n_rows <= _MOST_DUAL_ROWS:
        return _in_row_span(rows.collect(), penalty)
    return None


def _without_empty_columns(whole: Block, penalty: Penalty) -> Reduced:
    assert isinstance(whole.X, Csr)
    X = Csr.of(whole.X.to_scipy())
    used, columns = np.unique(X.columns, return_inverse=True)

    def expand(theta: Array) -> Array:
        full = np.zeros((len(theta), X.width + 1))
        full[:, used], full[:, -1] = theta[:, :-1], theta[:, -1]
        return full

    narrow = Csr(X.values, columns.astype(np.uint32), X.starts, len(used))
    return Reduced(ArrayRows(replace(whole, X=narrow)), penalty.on_features(used.astype(np.int64)), expand)


def _in_row_span(whole: Block, penalty: Penalty) -> Reduced | None:
    """The dual: under an L2 penalty the weights are a combination of the centred rows."""
    kept = KeptRows.of(Block(whole.X, np.zeros(len(whole), np.int32), NOTHING, NOTHING), 1)
    if not kept.is_finite():
        raise NotFinite
    scale = penalty.l2[:-1] ** -0.5
    spectrum, vectors = np.linalg.eigh(kept.gram(scale))
    lengths = kept.squares()[0] * scale**2
    # A few huge columns would leave the others under the rounding of the Gram matrix.
    if not lengths.any() or lengths.max() > 1e8 * np.median(lengths[lengths > 0]):
        return None
    used = spectrum > 1e-14 * spectrum[-1]
    roots, vectors = np.sqrt(spectrum[used]), vectors[:, used]

    def expand(theta: Array) -> Array:
        weights = kept.transposed_times(vectors @ (theta[:, :-1] / roots).T).T * scale**2
        return np.c_[weights, theta[:, -1] - weights @ kept.means[0]]

    rows = ArrayRows(replace(whole, X=np.ascontiguousarray(vectors * roots)))
    return Reduced(rows, Penalty.of(0, np.ones(len(roots)), 1, intercept=True), expand)
