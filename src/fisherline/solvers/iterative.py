"""Sigma^-1 times a few vectors by conjugate gradients, for sparse rows with too many columns to factor Sigma.

Sigma = kept R'R / n + diag(added), for R as in `KeptRows`. The iteration is on its correlations.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from fisherline.arrays import Array, Csr, as_dense
from fisherline.compiled.jit import Codes, Data, Floats, Floats2, Out2, kernel
from fisherline.compiled.products import add_scores, add_transposed, aligned_zeros, in_lanes
from fisherline.compiled.simd import borrowed
from fisherline.compiled.tiles import clear
from fisherline.limits import MAX_MATRIX_ORDER
from fisherline.rows.source import NOTHING, ArrayRows, Block
from fisherline.summaries.kept_rows import ITERATED_ORDER, KeptRows

Operator: TypeAlias = Callable[[Array], Array]

_MOST_FULL_COLUMNS = 256
_TOLERANCE = 1e-10
# A direction with less variance than this, among the correlations, is left for a factorisation to judge.
_LEAST_CURVATURE = 1e-9
_LEAST_STEPS, _MOST_STEPS = 40, 5000
# The steps may take about a quarter of the time of a factorisation, which does this many products for each of theirs.
_DENSE_ADVANTAGE = 100


@kernel
def _add_scatter_times(
    X: Data, codes: Codes, weights: Floats, V: Floats2, offsets: Floats2, tile: Out2, out: Out2
) -> None:
    """out += X' weights (X V - offsets[codes])."""
    X, V, tile, out = borrowed((X, V, tile, out))
    for start in range(0, len(codes), len(tile)):
        stop = min(start + len(tile), len(codes))
        clear(tile)
        add_scores(X, start, stop, V, tile, 1.0)
        for k in range(tile.shape[1]):
            for i in range(start, stop):
                tile[i - start, k] = weights[i] * (tile[i - start, k] - offsets[codes[i], k])
        add_transposed(X, start, stop, tile, out)


def factor_on_span(
    summary: KeptRows, kept: float, added: Array, features: Array, wanted: Array, noise: float
) -> Array | None:
    """F (p, r) with F F' w = Sigma^-1 w for the rows w of `wanted`, over `features`.

    None if Sigma is nearly singular, or factoring it would be quicker.
    """
    order, definite = min(len(summary.codes), len(features)), added[features].all()
    if order < ITERATED_ORDER or len(wanted) == 0 or not (definite or len(summary.codes) > len(features)):
        return None
    count = len(wanted) + (not definite)
    affordable = order**3 / 3 / (_DENSE_ADVANTAGE * in_lanes(count) * (summary.shifted.nnz + 4 * summary.width))
    steps = _MOST_STEPS if order > MAX_MATRIX_ORDER else int(min(affordable, _MOST_STEPS))
    if steps < _LEAST_STEPS:
        return None

    share, scale = kept / summary.counts.sum(), np.zeros(summary.width)
    scale[features] = (share * summary.squares().sum(axis=0) + added)[features] ** -0.5
    targets = aligned_zeros(summary.width, in_lanes(count) if count > 1 else 1)
    targets[:, : len(wanted)] = (wanted * scale).T
    if not definite:
        # A random vector has a part in any empty direction, so it converges only if there is none.
        targets[features, -1] = np.random.default_rng(0).normal(size=len(features))
    product = _correlations_times(summary, share, added * scale**2, scale)
    precondition = _among_full_columns(summary, share, added * scale**2, scale)
    solved = _conjugate_gradients(product, precondition, targets, steps, max(_LEAST_CURVATURE, 100 * noise))
    if solved is None:
        return None
    directions = solved[:, : len(wanted)] * scale[:, None]
    products = wanted @ directions
    spectrum, vectors = np.linalg.eigh((products + products.T) / 2)
    used = spectrum > 1e-14 * spectrum[-1]
    return directions @ (vectors[:, used] / np.sqrt(spectrum[used]))


def _correlations_times(summary: KeptRows, share: float, ridge: Array, scale: Array) -> Operator:
    X = Csr.of(summary.shifted)
    rest = (summary.means - as_dense(Csr.of(summary.shift))) * scale
    scaled = X._replace(values=X.values * scale[X.columns])
    rows = ArrayRows(Block(scaled, summary.codes, summary.weights * share, NOTHING))

    def product(V: Array) -> Array:
        offsets = rest @ V

        def visit(block: Block) -> Array:
            out = aligned_zeros(*V.shape)
            _add_scatter_times(block.X, block.y, block.weights, V, offsets, aligned_zeros(128, V.shape[1]), out)
            return out

        result = rows.sum(visit, V.size // 8, V.shape[1] / 4)
        result += ridge[:, None] * V
        return result

    return product


def _among_full_columns(summary: KeptRows, share: float, ridge: Array, scale: Array) -> Operator:
    """Solves exactly among the few columns that most rows have, such as the numbers beside a large category."""
    stored = np.bincount(summary.shifted.indices, minlength=summary.width)
    full = np.flatnonzero((stored > len(summary.codes) / 4) & (scale > 0))[:_MOST_FULL_COLUMNS]
    columns = summary.residuals(full) * scale[full]
    inverse = np.linalg.inv(share * (columns.T @ columns) + np.diag(ridge[full] + 1e-6))

    def precondition(V: Array) -> Array:
        result = V.copy()
        result[full] = inverse @ V[full]
        return result

    return precondition


def _conjugate_gradients(
    product: Operator, precondition: Operator, targets: Array, steps: int, least: float
) -> Array | None:
    """Solves for each column. None if that takes too many steps, or meets a curvature under `least`."""

    def dots(first: Array, second: Array) -> Array:
        return np.einsum("jk,jk->k", first, second)

    solved, residuals, directions = np.zeros_like(targets), targets.copy(), precondition(targets)
    sizes = dots(residuals, directions)
    goals = _TOLERANCE**2 * sizes
    for _ in range(steps):
        if not (active := sizes > goals).any():
            return solved
        images = product(directions)
        curvatures = dots(directions, images)
        if not (curvatures > least * dots(directions, directions))[active].all():
            return None
        lengths = np.divide(sizes, curvatures, out=np.zeros_like(sizes), where=active)
        solved += directions * lengths
        residuals -= images * lengths
        guided = precondition(residuals)
        before, sizes = sizes, dots(residuals, guided)
        directions = guided + directions * np.divide(sizes, before, out=np.zeros_like(sizes), where=active)
    return None
