"""Approximations of a loss's Hessian, from cheap to exact, and what each one costs.

diagonal  one number for each parameter
blocks    one matrix for each score; with a single score that is the whole Hessian
pairs     the softmax's whole Hessian, sum over k < l of (e_k - e_l)(e_k - e_l)' (x) sum w p_k p_l z z'

Matrices are summed over a sample of terms. A term's chance grows with its curvature and its row's
standardised length, so rare columns, rare classes and outliers are kept for certain.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from fisherline.arrays import Array, Csr, as_dense, row_range, take_rows
from fisherline.compiled.gram import gram_depth, gram_width
from fisherline.compiled.products import aligned_zeros
from fisherline.rows.source import NOTHING, Block, row_draws
from fisherline.rows.threads import ordered_map
from fisherline.solvers.curvature_kernels import add_pair_grams, add_sparse_squares
from fisherline.summaries.moments import Moments, block_moments

MOST_PAIRED_CLASSES = 128
CHEAP_COST = 2.5
_MOST_MATRIX_ENTRIES = 2**27
_CHUNK_ENTRIES = 2**16
_MOST_NARROW_WIDTH, _MOST_NARROW_PRODUCTS = 20, 1000
_MOST_BATCHED_WIDTH = 32


class Plan(NamedTuple):
    """`terms` is the sample's size for each row of data, or infinite. `cost` is in passes over the data.

    `residuals` asks for the Gram matrix under squared slopes as well, if it can be had in the same pass.
    """

    form: Literal["diagonal", "blocks", "pairs"]
    terms: float = math.inf
    cost: float = 0
    residuals: bool = False


def exact_plan(count: int) -> Plan:
    return Plan("blocks" if count == 1 else "pairs")


def pair_count(count: int) -> int:
    """Of Gram matrices in the whole Hessian."""
    return max(1, count * (count - 1) // 2)


def is_narrow(width: int, entries: int | None, count: int) -> bool:
    """Whether the whole Hessian is best summed in the visit that finds the loss, along tiles of columns."""
    products = pair_count(count) * (width + 1) * (width + 2) / 2
    return entries is None and width <= _MOST_NARROW_WIDTH and products <= _MOST_NARROW_PRODUCTS


def _is_batched(width: int, count: int) -> bool:
    """Whether the blocks are so many and small that one matrix product should sum them all."""
    return width <= min(_MOST_BATCHED_WIDTH, count)


def plans(n_rows: int, width: int, entries: int | None, count: int) -> list[Plan]:
    """Ever better plans for `count` scores. Costs are estimated in nanoseconds, from the shape alone."""
    if is_narrow(width, entries, count):
        products = pair_count(count) * (width + 1) * (width + 6) / 2
        return [exact_plan(count)._replace(cost=0.06 * products / (width * (0.5 + count / 6) + 8 * count))]
    stored = width if entries is None else entries / n_rows
    lanes = -(-count // 4) * 4
    row_cost = max(0.8 * width, width * lanes / 9) if entries is None else stored * (2 + count)
    pass_cost = n_rows * (row_cost + 8 * count) + 20 * width * count + 300_000
    dense_term = width * (width + 12) / 38 + 2 * width + 30
    order = (width + 1) * count
    found = [Plan("diagonal", cost=1.5)]

    def add(form: Literal["blocks", "pairs"], groups: int, term_cost: float, fixed: float, sampled: bool) -> None:
        terms = max(10 * order, 0.2 * pass_cost / term_cost, min(200 * order, 2 * pass_cost / term_cost))
        # Drawing a sample takes time of its own, which few columns do not repay.
        most = min(n_rows * groups / 2, n_rows * (groups / 1.5 - (width + 40) / term_cost))
        while sampled and terms < most:
            cost = (fixed + terms * term_cost + n_rows * (width / 4 + 3 * count)) / pass_cost
            found.append(Plan(form, terms / n_rows, cost))
            terms *= 4
        found.append(Plan(form, math.inf, (fixed + n_rows * groups * term_cost) / pass_cost))

    if _is_batched(width, count):
        add("blocks", count, (width + 1) * (width + 2) / 30 * (1 + 30 / count) + 5, 10 * count * width**2, False)
    elif count * width**2 <= _MOST_MATRIX_ENTRIES:
        entry_by_entry = stored < 0.2 * width
        term_cost = stored * (stored / 2 + 8) if entry_by_entry else dense_term
        add("blocks", count, term_cost, count * (width**3 / 90 + 25 * width**2 + 100_000), not entry_by_entry)
    if 1 < count <= MOST_PAIRED_CLASSES and order**2 <= _MOST_MATRIX_ENTRIES / 2:
        add("pairs", pair_count(count), dense_term, order**3 / 90 + 15 * order**2, True)
    # A plan is not worth having if a later one is about as cheap.
    if found[-1].cost <= CHEAP_COST:
        return found[-1:]
    return [plan for at, plan in enumerate(found) if all(later.cost > 1.5 * plan.cost for later in found[at + 1 :])]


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
    if plan.form == "blocks" and count > 1 and _is_batched(width, count):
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
