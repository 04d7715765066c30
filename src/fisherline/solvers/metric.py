"""A curvature plus a penalty, factored, in coordinates that take the columns' origins out of the problem."""

from functools import cached_property

import numpy as np

from fisherline.arrays import Array
from fisherline.rows.threads import ordered_map
from fisherline.solvers.curvature import Curvature, centred_blocks
from fisherline.solvers.factoring import cholesky, solve_factored
from fisherline.solvers.penalty import Penalty


class Metric:
    """`blocks` lie along the diagonal of the matrix over the flattened, centred parameters."""

    def __init__(self, curvature: Curvature, count: int, penalty: Penalty) -> None:
        self.penalty, self.count = penalty, count
        self.centres, self.blocks = centred_blocks(curvature, count, penalty.has_intercept)
        order = len(penalty.l2)
        diagonal = np.einsum("kii->ki", self.blocks)
        self.is_whole = len(self.blocks) == 1
        if count > 1 and self.is_whole:
            # The softmax has no curvature along shifts of a column. Only an L1 penalty has a slope there.
            sizes = diagonal.reshape(count, order).min(axis=0) / count * np.where(penalty.l1 == 0, 1, 1e-3)
            columns = np.arange(order)
            self.blocks.reshape(count, order, count, order)[:, columns, :, columns] += sizes[:, None, None]
        diagonal += np.tile(penalty.l2, count).reshape(diagonal.shape)
        held = np.tile(penalty.fixed, count).reshape(diagonal.shape) | (diagonal <= 1e-290)
        if held.any():
            self.blocks[held] = self.blocks.transpose(0, 2, 1)[held] = 0
            diagonal[held] = 1
        self.diagonal = diagonal

    def centred_slopes(self, gradient: Array) -> Array:
        centred = gradient.copy()
        centred[:, :-1] -= self.centres * gradient[:, -1:]
        centred[:, self.penalty.fixed] = 0
        return centred

    def moved_origin(self, step: Array, sign: int) -> Array:
        """A step into the centred coordinates (+1) or out of them (-1)."""
        moved = step.copy()
        moved[:, -1] += sign * np.vecdot(self.centres, step[:, :-1])
        return moved

    def times(self, centred_step: Array) -> Array:
        columns = centred_step.reshape(*self.diagonal.shape, 1)
        return (self.blocks * columns if self.blocks.shape[1] == 1 else self.blocks @ columns).reshape(
            centred_step.shape
        )

    @cached_property
    def factors(self) -> list[Array]:
        large = len(self.blocks) > 1 and self.blocks.shape[1] > 200
        return list((ordered_map if large else map)(damped_cholesky, self.blocks))

    @cached_property
    def _inverse_factors(self) -> Array:
        """Of many small blocks, which are then solved together."""
        damped = self.blocks.copy()
        np.einsum("kii->ki", damped)[:] *= 1 + 1e-12
        try:
            factors = np.linalg.cholesky(damped)
        except np.linalg.LinAlgError:
            factors = np.array(self.factors)
        roots = np.einsum("kii->ki", factors)[:, :, None]
        return np.linalg.inv(factors / roots) / roots.swapaxes(1, 2)

    def solve(self, gradient: Array) -> Array:
        """The inverse of the matrix times a gradient, in the original coordinates."""
        centred = self.centred_slopes(gradient).reshape(self.diagonal.shape)
        if self.blocks.shape[1] == 1:
            solved = centred / self.diagonal
        elif len(self.blocks) >= self.blocks.shape[1]:
            solved = (self._inverse_factors @ centred[:, :, None]).swapaxes(1, 2) @ self._inverse_factors
        else:
            solved = np.array(
                [solve_factored(factor, part) for factor, part in zip(self.factors, centred, strict=True)]
            )
        step = self.moved_origin(solved.reshape(gradient.shape), -1)
        return step - step.mean(axis=0) if self.count > 1 else step


def damped_cholesky(matrix: Array) -> Array:
    """The factor after the least relative addition to the diagonal that makes one exist, clear of rounding."""
    damping = 1e-14
    while True:
        damped = matrix.copy()
        damped.flat[:: len(matrix) + 1] *= 1 + damping
        if (factor := cholesky(damped)) is not None:
            return factor
        if damping > 1e6:
            raise FloatingPointError("the curvature is not finite")
        damping *= 100
