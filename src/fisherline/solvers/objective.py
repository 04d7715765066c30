"""A loss summed over rows, as a function of parameters (K, p + 1) whose last column is the intercept."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from fisherline.arrays import Array, Csr, as_dense
from fisherline.compiled.doubles import padded
from fisherline.compiled.products import aligned_zeros, padded_transpose, row_chunk, tile_height
from fisherline.compiled.simd import SPARE_ROWS
from fisherline.losses import tiles
from fisherline.losses.kernels import add_loss
from fisherline.losses.kinds import Loss
from fisherline.rows.source import NOTHING, Block, Rows
from fisherline.rules.apply import NotFinite
from fisherline.solvers.curvature import Curvature, PairGrams, block_curvature, moments_of_grams, pilot_row
from fisherline.solvers.plans import Plan, is_narrow, pair_count, plans
from fisherline.summaries.moments import Moments

_NO_MATRIX = np.empty((0, 0))


@dataclass
class Evaluation:
    """`pearson` is the sum of squared slopes over curvatures, which comes with the curvature of a single score.

    `residuals` are the rows' moments under their squared slopes.
    """

    value: float
    gradient: Array
    curvature: Curvature | None = None
    pearson: float = 0.0
    residuals: Moments | None = None

    def __add__(self, other: "Evaluation") -> "Evaluation":
        curvature = self.curvature and other.curvature and self.curvature + other.curvature  # type: ignore[operator]
        residuals = self.residuals and other.residuals and self.residuals + other.residuals
        with np.errstate(all="ignore"):
            gradient = self.gradient + other.gradient
        return Evaluation(self.value + other.value, gradient, curvature, self.pearson + other.pearson, residuals)

    def is_finite(self) -> bool:
        return math.isfinite(self.value) and bool(np.isfinite(self.gradient).all())


@dataclass(frozen=True)
class Objective:
    """`count` is the number of scores: 1, or K for the softmax.

    `standard` (2, p) holds rough column means and precisions, which steer sampling but never the optimum.
    """

    rows: Rows
    loss: Loss
    count: int
    standard: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.count, self.rows.shape[1] + 1

    @property
    def has_true_curvature(self) -> bool:
        return self.loss.observed

    def plans(self) -> list[Plan]:
        return plans(*self.rows.shape, self.rows.entries, self.count)

    def evaluate(self, theta: Array, plan: Plan | None = None) -> Evaluation:
        """One pass over the rows. With a plan, it also sums the curvature."""
        width, size = self.rows.shape[1], theta.size
        # Two Gram matrices from one visit make up for a width at which a single one would be slower.
        both = plan is not None and plan.residuals and self.count == 1 and self.rows.entries is None and width <= 64
        if both or is_narrow(width, self.rows.entries, self.count):
            visit = functools.partial(_evaluate_narrow, self.loss, np.ascontiguousarray(theta), plan, self.standard[0])
            effort = (width + 16 * self.count) / (width + 4) * (1 + (plan is not None) * size / 24)
            return self.rows.sum(visit, 2**16, effort)
        effort = max(1, self.count / 8) * (1 + 16 / max(width, 1) if self.rows.entries is None else 3)
        if plan is not None and plan.form != "diagonal":
            size = width**2 * (self.count if plan.form == "blocks" else self.count**2)
            effort *= 1 + plan.cost if self.count == 1 or plan.form == "pairs" else 1
        W = padded_transpose(theta[:, :-1], sparse=False)
        visit = functools.partial(_evaluate_block, self.loss, W, theta[:, -1].copy(), plan, self.standard)
        # Passes are many, so each is cut into fewer tasks than a single pass would be.
        return self.rows.sum(visit, size + (2**15 if plan is None else 2**16), effort)

    def expected(self) -> "Objective":
        """With Fisher's information for curvature."""
        return replace(self, loss=self.loss._replace(observed=False))


def _evaluate_block(
    loss: Loss, W: Array, intercept: Array, plan: Plan | None, standard: Array, block: Block
) -> Evaluation:
    X, count, (width, lanes) = block.X, len(intercept), W.shape
    height = min(len(block), tile_height(X, count))
    sums, slope_sums = aligned_zeros(width + SPARE_ROWS, lanes), np.zeros(count + 1)
    scratch = aligned_zeros(height + SPARE_ROWS, lanes), np.empty((3, count, height)), np.empty((6, height))
    H = _NO_MATRIX if plan is None else np.empty((len(block), count))
    sampled = plan is not None and plan.terms < math.inf
    norms, chunk = (np.empty(len(block)), row_chunk(X)) if sampled else (NOTHING, np.empty((1, 0)))
    y = block.y.astype(float, copy=False)
    value = add_loss(
        X, loss, y, block.weights, block.offset, W, intercept, sums, slope_sums, *scratch, H, standard, norms, chunk
    )
    gradient = np.empty((count, width + 1))
    gradient[:, :-1], gradient[:, -1] = sums[:width, :count].T, slope_sums[:-1]
    if plan is None or not math.isfinite(value):
        return Evaluation(value, gradient)
    with np.errstate(all="ignore"):
        return Evaluation(value, gradient, block_curvature(block, plan, H, norms, standard[0]), slope_sums[-1])


def _evaluate_narrow(loss: Loss, theta: Array, plan: Plan | None, centre: Array, block: Block) -> Evaluation:
    (count, order), X = theta.shape, as_dense(block.X) if isinstance(block.X, Csr) else block.X
    # An odd number of cache lines keeps a tile's rows in different sets of the cache.
    height = min(padded(len(block)), 264 if order <= 12 else 136 if order <= 24 else 72)
    scratch = aligned_zeros(order + 1 + 3 * count + tiles.SPARE_ROWS, height)
    scratch[: order + 1] = 1
    by_class, spare = scratch[order + 1 : -tiles.SPARE_ROWS].reshape(3, count, -1), scratch[-tiles.SPARE_ROWS :]
    gradient, grams = np.zeros(theta.shape), np.zeros((0 if plan is None else pair_count(count), order, order))
    residuals = np.zeros((int(plan is not None and plan.residuals and count == 1), order, order))
    centre = pilot_row(block) if plan is not None and count == 1 else centre
    rows = block.y.astype(float, copy=False), block.weights, block.offset, block.trials
    value, pearson = tiles.add_narrow_loss(
        X, loss, *rows, theta, centre, scratch[:order], scratch[order], by_class, spare, gradient, grams, residuals
    )
    if plan is None or not math.isfinite(value):
        return Evaluation(value, gradient)
    if count > 1:
        return Evaluation(value, gradient, PairGrams(grams, centre))
    with np.errstate(all="ignore"):
        curvature = moments_of_grams(grams, centre)
        return Evaluation(
            value, gradient, curvature, pearson, moments_of_grams(residuals, centre) if len(residuals) else None
        )


def checked(evaluation: Evaluation) -> Evaluation:
    if not evaluation.is_finite():
        raise NotFinite
    return evaluation
