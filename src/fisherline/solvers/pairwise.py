"""Ridge logistic regression for every pair of classes at once.

A few hundred small fits would spend their time in Python. Here each class's rows meet all its rivals in one
product, and Newton's steps for all pairs are one batched solve.
"""

import numpy as np

from fisherline.arrays import Array, as_dense
from fisherline.compiled.jit import Floats, Floats2, Out, Out2, kernel
from fisherline.losses.terms import logit_terms
from fisherline.rows.source import Block
from fisherline.rows.threads import ordered_map

MOST_COLUMNS = 48
_TOLERANCE = 1e-9
_CHUNK_ROWS = 2048


@kernel
def _terms_of_margins(weights: Floats, margins: Floats2, losses: Out, slopes: Out2, curvatures: Out2) -> None:
    for pair in range(len(margins)):
        total = 0.0
        for i in range(len(weights)):
            value, slope, curvature = logit_terms(margins[pair, i], 1.0)
            total += weights[i] * value
            slopes[pair, i], curvatures[pair, i] = weights[i] * slope, weights[i] * curvature
        losses[pair] = total


def logistic_pairs(whole: Block, n_classes: int, strength: float) -> Array | None:
    """(pairs, p + 1) parameters, each for class j against class i < j; None if some pair did not converge."""
    centre, order = as_dense(whole.part(0, min(len(whole), 1000)).X).mean(axis=0), whole.X.shape[1] + 1
    first, second = np.triu_indices(n_classes, 1)
    upper = np.triu_indices(order)
    chunks = []
    for k in range(n_classes):
        rows, pairs = np.flatnonzero(whole.y == k), np.flatnonzero((first == k) | (second == k))
        for start in range(0, len(rows), _CHUNK_ROWS):
            part = whole.take(rows[start : start + _CHUNK_ROWS])
            Z = np.vstack([(as_dense(part.X) - centre).T, np.ones(len(part))])
            chunks.append((Z, part.row_weights(), pairs, np.where(second[pairs] == k, 1.0, -1.0)))
    ridge = np.r_[np.full(order - 1, strength), 0]

    def evaluate(theta: Array, active: Array) -> tuple[Array, Array, Array]:
        def add(chunk: tuple[Array, Array, Array, Array]) -> tuple[Array, Array, Array, Array]:
            Z, weights, pairs, signs = chunk
            pairs, signs = pairs[active[pairs]], signs[active[pairs], None]
            losses, slopes, curvatures = np.empty(len(pairs)), *np.empty((2, len(pairs), len(weights)))
            _terms_of_margins(weights, signs * theta[pairs] @ Z, losses, slopes, curvatures)
            return pairs, losses, signs * slopes @ Z.T, curvatures @ (Z[upper[0]] * Z[upper[1]]).T

        values, gradients = np.square(theta) @ ridge / 2, theta * ridge
        triangles = np.zeros((len(theta), len(upper[0])))
        for pairs, *parts in ordered_map(add, chunks):
            for total, part in zip((values, gradients, triangles), parts, strict=True):
                total[pairs] += part
        return values, gradients, triangles

    theta, step, promised = np.zeros((len(first), order)), np.zeros((len(first), order)), np.zeros(len(first))
    active, values = np.ones(len(first), bool), np.full(len(first), np.inf)
    for _ in range(100):
        trial, gradients, triangles = evaluate(theta + step, active)
        better = active & (trial <= values - 1e-4 * promised)
        theta[better], values[better] = (theta + step)[better], trial[better]
        step[active & ~better] /= 4
        promised[active & ~better] /= 4
        hessians = np.zeros((better.sum(), order, order))
        hessians[:, upper[0], upper[1]] = hessians[:, upper[1], upper[0]] = triangles[better]
        hessians += np.diag(ridge + 1e-300)
        if not np.isfinite(hessians).all():
            return None
        step[better] = -np.linalg.solve(hessians, gradients[better, :, None])[:, :, 0]
        promised[better] = -np.vecdot(gradients[better], step[better])
        active &= ~(better & (promised <= _TOLERANCE * values))
        if not active.any():
            theta += step * (promised <= _TOLERANCE * values)[:, None]
            theta[:, -1] -= theta[:, :-1] @ centre
            return theta
    return None
