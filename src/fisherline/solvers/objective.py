"""A loss summed over rows, as a function of parameters (K, p + 1) whose last column is the intercept."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.products import aligned_zeros, padded_transpose, row_chunk, tile_height
from fisherline.compiled.simd import SPARE_ROWS
from fisherline.losses.kernels import add_loss
from fisherline.losses.kinds import Loss
from fisherline.rows.source import NOTHING, Block, Rows
from fisherline.rules.apply import NotFinite
from fisherline.solvers.curvature import Curvature, Plan, block_curvature, plans

_NO_MATRIX = np.empty((0, 0))


@dataclass
class Evaluation:
    """`pearson` is the sum of squared slopes over curvatures, which comes with the curvature of a single score."""

    value: float
    gradient: Array
    curvature: Curvature | None = None
    pearson: float = 0.0

    def __add__(self, other: "Evaluation") -> "Evaluation":
        curvature = self.curvature and other.curvature and self.curvature + other.curvature  # type: ignore[operator]
        with np.errstate(all="ignore"):
            return Evaluation(
                self.value + other.value, self.gradient + other.gradient, curvature, self.pearson + other.pearson
            )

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
        effort = max(1, self.count / 8) * (1 + 16 / max(width, 1) if self.rows.entries is None else 3)
        if plan is not None and plan.form != "diagonal":
            size = width**2 * (self.count if plan.form == "blocks" else self.count**2)
            effort *= 1 + plan.cost if self.count == 1 or plan.form == "pairs" else 1
        W = padded_transpose(theta[:, :-1], self.rows.entries is not None)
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


def checked(evaluation: Evaluation) -> Evaluation:
    if not evaluation.is_finite():
        raise NotFinite
    return evaluation
