"""The sums behind each of the `plans` for a Hessian, and the matrices that they make.

Matrices are summed over a sample of terms. A term's chance grows with its curvature and its row's
standardised length, so rare columns, rare classes and outliers are kept for certain.
"""

import math
from dataclasses import dataclass

import numpy as np

from fisherline.arrays import Array, Csr, as_dense, row_range, take_rows
from fisherline.compiled.gram import gram_depth, gram_width
from fisherline.compiled.products import aligned_zeros
from fisherline.rows.source import NOTHING, Block, row_draws
from fisherline.rows.threads import ordered_map
from fisherline.solvers.curvature_kernels import add_pair_grams, add_sparse_squares
from fisherline.solvers.plans import Plan, is_batched, pair_count
from fisherline.summaries.moments import Moments, block_moments

_CHUNK_ENTRIES = 2**16


@dataclass
class Diagonal:
    """Sums of h, of h (x - shift) and of h (x - shift)^2, for each score."""

    totals: Array
    sums: Array
    shift: Array

    def __add__(self, other: "Diagonal") -> "Diagonal":
        self.sums += other.sums
        return Diagonal(self.totals + other.totals, self.sums, self.shift)


@dataclass
class PairGrams:
    grams: Array
    centre: Array

    def __add__(self, other: "PairGrams") -> "PairGrams":
        return PairGrams(self.grams + other.grams, self.centre)


Curvature = Diagonal | Moments | PairGrams


def block_curvature(block: Block, plan: Plan, H: Array, norms: Array, centre: Array) -> Curvature:
    """`H` is what the loss wrote: weighted curvatures, or for several scores the probabilities."""
    count, width = H.shape[1], block.X.shape[1]
    if plan.form == "blocks" and count > 1 and is_batched(width, count):
        return _batched_blocks(block, H)
    curvatures = H if count == 1 else block.row_weights()[:, None] * H * (1 - H)
    if plan.form == "diagonal":
        return _diagonal(block, curvatures, centre)
    rates, draws = np.full(len(block), math.inf), np.zeros(len(block))
    if plan.terms < math.inf:
        lengths = np.minimum(norms, 1e6 * width) + width / 4
        row_sums = curvatures.sum(axis=1) / (2 if plan.form == "pairs" else 1)
        rates, draws = _rates(lengths, row_sums, plan.terms * len(block), count), row_draws(block)
    if plan.form == "pairs":
        return _pairs(block, H, rates * block.weights.clip(1e-300) if len(block.weights) else rates, draws, centre)

    def moments(k: int) -> Moments:
        weights = np.ascontiguousarray(curvatures[:, k])
        if plan.terms < math.inf:
            weights = np.where(weights * rates > draws, np.maximum(weights, 1 / rates), 0)
        return block_moments(Block(block.X, np.zeros(len(block), np.int32), weights, NOTHING), 1, "pooled")

    if count == 1:
        return moments(0)
    whole = Moments(np.empty(count), np.empty((count, width)), np.empty((count, width, width)), "class")
    for k, part in enumerate(ordered_map(moments, range(count))):
        whole.counts[k], whole.means[k], whole.scatter[k] = part.counts[0], part.means[0], part.scatter[0]
    return whole


def moments_of_grams(grams: Array, centre: Array) -> Moments:
    """From the upper triangles of sums of h z z', for z = (x - centre, 1)."""
    counts, sums, upper = grams[:, -1, -1], grams[:, :-1, -1], grams[:, :-1, :-1]
    rest = sums / np.maximum(counts, 1e-300)[:, None]
    scatter = upper + upper.swapaxes(1, 2) - rest[:, :, None] * sums[:, None]
    diagonal, squares = np.einsum("kii->ki", scatter), np.einsum("kii->ki", upper)
    diagonal[:] = np.maximum(squares - rest * sums, 1e-15 * squares)
    return Moments(counts, centre + rest, scatter, "class" if len(grams) > 1 else "pooled")


def pilot_row(block: Block) -> Array:
    """An origin for Gram matrices that lies among the rows, whatever outliers they hold."""
    weighty = np.flatnonzero(block.weights[:256])[:5]
    first = np.sort(as_dense(take_rows(block.X, weighty) if len(weighty) else row_range(block.X, 0, 5)), axis=0)
    return first[len(first) // 2].copy()


def _batched_blocks(block: Block, probabilities: Array) -> Moments:
    count, order, weights = probabilities.shape[1], block.X.shape[1] + 1, block.row_weights()
    (first, second), centre = np.triu_indices(order), pilot_row(block)
    triangles, step = np.zeros((len(first), count)), max(64, _CHUNK_ENTRIES // max(count, len(first)))
    for start in range(0, len(block), step):
        stop = min(start + step, len(block))
        Z = np.vstack([(as_dense(row_range(block.X, start, stop)) - centre).T, np.ones(stop - start)])
        shares = probabilities[start:stop]
        triangles += (Z[first] * (Z * weights[start:stop])[second]) @ (shares * (1 - shares))
    grams = np.zeros((count, order, order))
    grams[:, first, second] = triangles.T
    return moments_of_grams(grams, centre)


def _rates(lengths: Array, row_sums: Array, wanted: float, count: int) -> Array:
    """Each row's chance per unit of curvature, such that about `wanted` terms are kept."""
    importance = lengths * row_sums
    most = count * max(1, wanted / len(lengths))
    # Starting from a typical row, not the mean, keeps outliers from using up the sample.
    rate = wanted / max(np.minimum(lengths, 8 * lengths.min()) @ row_sums, 1e-300)
    for _ in range(2):
        rate *= min(4, wanted / max(np.minimum(rate * importance, most).sum(), 1e-300))
    return min(rate, 1e280) * lengths


def _diagonal(block: Block, curvatures: Array, centre: Array) -> Diagonal:
    X, (n_rows, count) = block.X, curvatures.shape
    sums = np.zeros((X.shape[1], count, 2))
    if isinstance(X, Csr):
        add_sparse_squares(X, curvatures, sums)
        return Diagonal(curvatures.sum(axis=0), sums, NOTHING)
    step = max(16, count, _CHUNK_ENTRIES // max(X.shape[1], 1))
    for start in range(0, n_rows, step):
        deviations, part = as_dense(X[start : start + step]) - centre, curvatures[start : start + step]
        sums[:, :, 0] += deviations.T @ part
        sums[:, :, 1] += np.square(deviations, out=deviations).T @ part
    return Diagonal(curvatures.sum(axis=0), sums, centre)


def _pairs(block: Block, probabilities: Array, rates: Array, draws: Array, centre: Array) -> PairGrams:
    count, width = probabilities.shape[1], len(centre)
    n_pairs, padded = pair_count(count), gram_width(width + 1)
    depth = min(len(block), gram_depth(padded), max(16, padded))
    grams, tiles = aligned_zeros(n_pairs, padded, padded), aligned_zeros(n_pairs, depth, padded)
    scratch = tiles, np.zeros(n_pairs, np.int64), np.empty(count + 1, np.int64), np.empty((1, width))
    add_pair_grams(block.X, probabilities, block.row_weights(), rates, draws, centre, grams, *scratch)
    return PairGrams(grams[:, : width + 1, : width + 1], centre)


def centred_blocks(curvature: Curvature, count: int, intercept: bool) -> tuple[Array, Array]:
    """(centres, diagonal blocks of the Hessian) for parameters whose intercept is the score at the centre.

    The blocks cover the flattened (K, p + 1) parameters, and have order 1, p + 1 or K (p + 1).
    Without an intercept, the centre must be the origin.
    """
    centres, blocks = _centred_blocks(curvature, count)
    if intercept:
        return centres, blocks
    order = centres.shape[1] + 1
    if blocks.shape[1] == 1:
        diagonal = blocks.reshape(count, order)
        diagonal[:, :-1] += diagonal[:, -1:] * np.square(centres)
    else:
        view = blocks.reshape(len(blocks), -1, order, blocks.shape[1] // order, order)
        view[:, :, :-1] += centres[: len(blocks), None, :, None, None] * view[:, :, -1:]
        view[..., :-1] += centres[: len(blocks), None, None, None, :] * view[..., -1:]
    return np.zeros_like(centres), blocks


def _centred_blocks(curvature: Curvature, count: int) -> tuple[Array, Array]:
    if isinstance(curvature, Diagonal):
        first, second = curvature.sums.T
        means = first / np.maximum(curvature.totals, 1e-300)[:, None]
        variances = np.maximum(second - means * first, 1e-14 * second)
        centres = means + curvature.shift if len(curvature.shift) else means
        return centres, np.c_[variances, curvature.totals].reshape(-1, 1, 1)
    if isinstance(curvature, Moments):
        order = curvature.means.shape[1] + 1
        blocks = np.zeros((count, order, order))
        blocks[:, :-1, :-1], blocks[:, -1, -1] = curvature.scatter, curvature.counts
        return curvature.means, blocks
    order = curvature.grams.shape[1]
    grams = np.where(np.tri(order, dtype=bool), curvature.grams.transpose(0, 2, 1), curvature.grams)
    first, second = np.triu_indices(count, 1)
    hessian = np.zeros((count, order, count, order))
    hessian[first, :, second] = hessian[second, :, first] = -grams
    hessian[np.arange(count), :, np.arange(count)] = -hessian.sum(axis=0).transpose(1, 0, 2)
    return np.tile(curvature.centre, (count, 1)), hessian.reshape(1, count * order, -1)
