"""LDA, and ridge logistic regression, for every pair of classes at once.

A few hundred small fits would spend their time in Python. Here each class's rows meet all its rivals in one
product, and Newton's steps for all pairs are one batched solve.
"""

import math
from dataclasses import replace
from itertools import chain

import numpy as np

from fisherline.arrays import Array, as_dense
from fisherline.compiled.emitting import LANES, Code, Value, View, emitted
from fisherline.compiled.gram import add_gram, gram_width
from fisherline.compiled.jit import Floats, Floats2, Out, Out2, Out3, OutPositions, kernel
from fisherline.compiled.products import aligned_zeros
from fisherline.compiled.simd import address_of, borrowed
from fisherline.losses.terms import logit_terms
from fisherline.rows.source import ArrayRows, Block
from fisherline.rows.threads import ordered_map
from fisherline.solvers.factoring import ROUNDING
from fisherline.summaries.moments import Moments, class_moments

MOST_COLUMNS = 48
_TOLERANCE = 1e-9
_CHUNK_ROWS = 2048
_GROUP = 7
# Far from the optimum a rough Hessian will do, and next to it the last one.
_ROUGH_CUT, _FINE_CUT = 0.2, 1e-3
_NEAR, _VERY_NEAR = 1e-2, 1e-4
# Of the LDA rule, which is often too sure of itself.
_START_SHARE = 0.4
_LEAST_EIGENVALUE = 1e-9


def discriminant_pairs(summary: Moments, unbiased: bool) -> Array | None:
    """The parameters as in `logistic_pairs`, from a scatter for each class; None if some pair is nearly singular."""
    counts, means, parts = summary.counts, summary.means, []
    magnitudes = np.abs(means).max(axis=0)
    for i in range(len(counts) - 1):
        scatter, sizes = summary.scatter[i] + summary.scatter[i + 1 :], counts[i] + counts[i + 1 :, None]
        scale = scatter.diagonal(axis1=1, axis2=2) ** -0.5
        try:
            inverse = np.linalg.inv(scatter * scale[:, None] * scale[:, :, None])
        except np.linalg.LinAlgError:
            return None
        floors = _LEAST_EIGENVALUE + 1e4 * (sizes * np.square(ROUNDING * magnitudes * scale)).max(axis=1)
        if not ((np.abs(inverse).sum(axis=2).max(axis=1) * floors < 1).all() and (sizes > 2).all()):
            return None
        gaps = means[i + 1 :] - means[i]
        weights = np.vecdot(inverse, (gaps * scale)[:, None]) * scale * (sizes - 2 * unbiased)
        intercept = np.log(counts[i + 1 :] / counts[i]) - np.vecdot(weights, means[i] + gaps / 2)
        parts.append(np.column_stack([weights, intercept]))
    return np.vstack(parts)


@kernel
def _terms_of_margins(weights: Floats, margins: Floats2, losses: Out, slopes: Out2, curvatures: Out2) -> None:
    margins, slopes, curvatures = borrowed((margins, slopes, curvatures))
    for pair in range(len(margins)):
        total, own, own_slopes, own_curvatures = 0.0, margins[pair], slopes[pair], curvatures[pair]
        for i in range(len(weights)):
            value, slope, curvature = logit_terms(own[i], 1.0)
            total += weights[i] * value
            own_slopes[i], own_curvatures[i] = weights[i] * slope, weights[i] * curvature
        losses[pair] = total


@emitted
def _copy_scaled(code: Code, Z: View, i: Value, factor: Value, tile: View, slot: Value) -> None:
    with code.loop(0, Z.shape[1], LANES) as j:
        tile[slot, j] = Z[i, j] * factor.spread()


@kernel
def _add_hessians(Z: Floats2, curvatures: Floats2, cuts: Floats, chosen: OutPositions, tile: Out2, out: Out3) -> None:
    """Upper triangles, from the rows whose curvature is over `cuts` times the mean. Most rows hardly count."""
    curvatures, tile, out = borrowed((curvatures, tile, out))
    for pair in range(len(out)):
        own, total, count = curvatures[pair], 0.0, 0
        for i in range(len(own)):
            total += own[i]
        least = cuts[pair] * total / len(own)
        for i in range(len(own)):
            chosen[np.uint64(count)] = i
            count += own[i] > least
        for first in range(0, count, len(tile)):
            depth = min(len(tile), count - first)
            for slot in range(depth):
                i = chosen[first + slot]
                _copy_scaled(Z, i, math.sqrt(own[i]), tile, slot)
            add_gram(tile[:depth], out[pair], address_of(tile), depth)


def logistic_pairs(whole: Block, n_classes: int, strength: float) -> Array | None:
    """(pairs, p + 1) parameters, each for class j against class i < j; None if some pair did not converge."""
    summary, order = class_moments(ArrayRows(whole), n_classes, "class"), whole.X.shape[1] + 1
    if not summary.is_finite():
        return None
    centre, padded = summary.as_one_class().means[0], gram_width(order)
    first, second = np.triu_indices(n_classes, 1)
    chunks = []
    for k in range(n_classes):
        rows = np.flatnonzero((whole.y == k) & (whole.row_weights() > 0))
        pairs = np.flatnonzero((first == k) | (second == k))
        for start in range(0, len(rows), _CHUNK_ROWS):
            part = whole.take(rows[start : start + _CHUNK_ROWS])
            Z = aligned_zeros(len(part), padded)
            Z[:, : order - 1], Z[:, order - 1] = as_dense(part.X) - centre, 1
            chunks.append((Z, part.row_weights(), pairs, np.where(second[pairs] == k, 1.0, -1.0)))
    ridge = np.r_[np.full(order - 1, strength), 0]

    def evaluate(theta: Array, active: Array, cuts: Array) -> tuple[Array, Array, Array]:
        def add(chunk: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
            Z, weights, pairs, signs = chunk
            pairs, signs = pairs[active[pairs]], signs[active[pairs], None]
            losses, (slopes, curvatures) = np.empty(len(pairs)), np.empty((2, len(pairs), len(Z)))
            triangles = np.zeros((len(pairs), padded, padded))
            with np.errstate(all="ignore"):
                _terms_of_margins(weights, signs * theta[pairs] @ Z[:, :order].T, losses, slopes, curvatures)
                _add_hessians(Z, curvatures, cuts[pairs], np.empty(len(Z), np.int64), np.empty((96, padded)), triangles)
                return pairs, losses, signs * (slopes @ Z[:, :order]), triangles

        values, gradients = np.square(theta) @ ridge / 2, theta * ridge
        triangles = np.zeros((len(theta), padded, padded))
        busy = [chunk for chunk in chunks if active[chunk[2]].any()]
        groups = (busy[start : start + _GROUP] for start in range(0, len(busy), _GROUP))
        for pairs, *parts in chain.from_iterable(ordered_map(lambda group: list(map(add, group)), groups)):
            for total, part in zip((values, gradients, triangles), parts, strict=True):
                total[pairs] += part
        return values, gradients, triangles[:, :order, :order]

    start_from = discriminant_pairs(replace(summary, means=summary.means - centre), unbiased=False)
    theta = np.zeros((len(first), order)) if start_from is None else _START_SHARE * start_from
    step, promised = np.zeros_like(theta), np.zeros(len(first))
    active, values, upper = np.ones(len(first), bool), np.full(len(first), np.inf), np.tri(order, dtype=bool).T
    hessians, cuts = np.zeros((len(first), order, order)), np.full(len(first), _ROUGH_CUT)
    for _ in range(100):
        trial, gradients, triangles = evaluate(theta + step, active, cuts)
        better, before = active & (trial <= values - 1e-4 * promised), promised.copy()
        theta[better], values[better] = (theta + step)[better], trial[better]
        step[active & ~better] /= 4
        promised[active & ~better] /= 4
        triangles = triangles[renewed := better & (cuts < np.inf)]
        hessians[renewed] = np.where(upper, triangles, triangles.transpose(0, 2, 1)) + np.diag(ridge + 1e-300)
        if not np.isfinite(hessians).all():
            return None
        try:
            step[better] = -np.linalg.solve(hessians[better], gradients[better, :, None])[:, :, 0]
        except np.linalg.LinAlgError:
            return None
        promised[better] = -np.vecdot(gradients[better], step[better])
        if (promised < -_TOLERANCE * values).any():
            return None
        settled = (cuts != _ROUGH_CUT) & (promised < np.minimum(_VERY_NEAR * values, before / 20))
        cuts = np.where(settled, np.inf, np.where(better & (promised > _NEAR * values), _ROUGH_CUT, _FINE_CUT))
        active &= ~(better & (promised <= _TOLERANCE * values))
        if not active.any():
            theta += step
            theta[:, -1] -= theta[:, :-1] @ centre
            return theta
    return None
