"""Fisher's information at a fit, its inverse, and the sums over residuals that go with it."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from fisherline.arrays import Array, Csr, as_dense, row_range
from fisherline.losses.kernels import terms_of_scores
from fisherline.losses.kinds import Loss
from fisherline.rows.source import NOTHING, Block, Rows
from fisherline.rules.linear import LinearRule
from fisherline.solvers.curvature import Curvature, centred_blocks
from fisherline.solvers.metric import damped_cholesky
from fisherline.solvers.penalty import Penalty
from fisherline.summaries.moments import Moments, block_moments

_CHUNK_ENTRIES = 2**18


@dataclass
class Information:
    """Over the flattened (scores, p + 1) parameters, with the intercept taken at `centre`.

    For the softmax, the parameters are the other classes' differences from the first.
    `inverse` has zero rows for parameters that are fixed. `pearson` and `residuals` are as in `Evaluation`.
    """

    centre: Array
    inverse: Array
    log_determinant: float
    pearson: float = 0.0
    residuals: Moments | None = None

    @classmethod
    def of(cls, curvature: Curvature, count: int, penalty: Penalty) -> "Information":
        centres, blocks = centred_blocks(curvature, count, penalty.has_intercept)
        skipped = len(penalty.fixed) if count > 1 else 0
        matrix = blocks[0, skipped:, skipped:]
        free = np.flatnonzero(~np.concatenate([penalty.fixed] * max(count - 1, 1)))
        among = matrix[free[:, None], free]
        among.flat[:: len(free) + 1] += 1e-200
        return cls.from_factor(centres[0], damped_cholesky(among) if len(free) else among, free, len(matrix))

    @classmethod
    def from_factor(cls, centre: Array, factor: Array, free: Array, order: int) -> "Information":
        inverse = np.zeros((order, order))
        if len(free):
            whitening = lapack.dtrtri(factor, lower=1)[0]
            inverse[free[:, None], free] = whitening.T @ whitening
        return cls(centre, inverse, 2 * float(np.log(np.abs(factor.diagonal())).sum()))

    def newton_step(self, gradient: Array) -> Array:
        """In these coordinates, for a gradient in the original ones."""
        slopes = gradient[len(gradient) > 1 :].copy()
        slopes[:, :-1] -= self.centre * slopes[:, -1:]
        return -(self.inverse @ slopes.ravel()).reshape(slopes.shape)

    def at_origin(self, covariance: Array) -> Array:
        """A covariance in these coordinates, for the ordinary intercept."""
        order = len(self.centre) + 1
        moved = covariance.reshape(-1, order, len(covariance) // order, order).copy()
        moved[..., -1] -= moved[..., :-1] @ self.centre
        rows = moved.reshape(-1, order, len(covariance))
        rows[:, -1] -= self.centre @ rows[:, :-1]
        return moved.reshape(covariance.shape)


def block_scores(block: Block, theta: Array) -> Array:
    rule = LinearRule.of_parameters(theta)
    large = block.X.size > 2**13
    scores = rule.compiled(isinstance(block.X, Csr))(block.X)[:, : len(theta)] if large else rule.scores(block.X)
    return scores + block.offset[:, None] if len(block.offset) else scores


def block_terms(block: Block, loss: Loss, scores: Array) -> tuple[float, Array, Array]:
    """The loss, and each row's slope and expected curvature."""
    return terms_of_scores(loss._replace(observed=False), block.y, block.row_weights(), scores)


def centred_chunks(block: Block, centre: Array, count: int) -> list[tuple[slice, "functools.partial[Array]"]]:
    """Ranges of rows, each with a call that gives its dense (x - centre, 1)."""

    def rows(start: int, stop: int) -> Array:
        return np.c_[as_dense(row_range(block.X, start, stop)) - centre, np.ones(stop - start)]

    step = max(16, _CHUNK_ENTRIES // ((len(centre) + 1) * count))
    spans = [(start, min(start + step, len(block))) for start in range(0, len(block), step)]
    return [(slice(*span), functools.partial(rows, *span)) for span in spans]


def sandwich(rows: Rows, loss: Loss, theta: Array, information: Information) -> Array:
    """White's covariance (HC0), in which a row of weight k is k independent rows."""
    centre = information.centre

    def of_moments(moments: Moments) -> Array:
        mean = np.append(moments.means[0] - centre, 1)
        total = moments.counts[0] * mean * mean[:, None]
        total[:-1, :-1] += moments.scatter[0]
        return total

    def of_block(block: Block) -> Array:
        slopes = block_terms(block, loss, block_scores(block, theta))[1][:, len(theta) > 1 :]
        slopes = slopes / np.sqrt(np.maximum(block.copies(), 1e-300))[:, None]
        if len(theta) == 1:
            squared = Block(block.X, np.zeros(len(block), np.int32), slopes[:, 0] ** 2, NOTHING)
            return of_moments(block_moments(squared, 1, "pooled"))
        total = np.zeros_like(information.inverse)
        for span, centred in centred_chunks(block, centre, len(theta)):
            scores = (slopes[span, :, None] * centred()[:, None]).reshape(-1, len(total))
            total += scores.T @ scores
        return total

    known = information.residuals
    meat = of_moments(known) if known else rows.sum(of_block, information.inverse.size)
    return information.at_origin(information.inverse @ meat @ information.inverse)
