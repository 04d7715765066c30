"""Firth's correction: the loss less half the log determinant of Fisher's information. Its optimum is always finite."""

import functools
import math

import numpy as np

from fisherline.arrays import Array
from fisherline.losses.kinds import Loss
from fisherline.rows.source import Block
from fisherline.solvers.information import Information, block_scores, block_terms, centred_chunks
from fisherline.solvers.objective import Evaluation, Objective
from fisherline.solvers.penalty import Penalty
from fisherline.solvers.plans import Plan, exact_plan

_STEP = 1e-5


class FirthObjective:
    has_true_curvature = False

    def __init__(self, objective: Objective, fixed: Penalty) -> None:
        self.objective, self.fixed = objective.expected(), fixed

    def plans(self) -> list[Plan]:
        return [exact_plan(self.objective.count)]

    def evaluate(self, theta: Array, plan: Plan | None = None) -> Evaluation:
        plain = self.objective.evaluate(theta, self.plans()[0])
        if plain.curvature is None or not plain.is_finite():
            return Evaluation(math.inf, plain.gradient)
        information = Information.of(plain.curvature, len(theta), self.fixed)
        slopes = self.objective.rows.sum(
            functools.partial(_determinant_slopes, self.objective.loss, theta, information)
        )
        slopes[:, :-1] += slopes[:, -1:] * information.centre
        return Evaluation(plain.value - information.log_determinant / 2, plain.gradient - slopes / 2, plain.curvature)


def _determinant_slopes(loss: Loss, theta: Array, information: Information, block: Block) -> Array:
    """Each row adds the derivative of tr(Q H) along its scores, for H its curvature and Q their covariance."""
    (count, order), scores = theta.shape, block_scores(block, theta)
    if count == 1:
        change = (block_terms(block, loss, scores + _STEP)[2] - block_terms(block, loss, scores - _STEP)[2]) / (
            2 * _STEP
        )
    else:
        probabilities, weights = block_terms(block, loss, scores)[2], block.row_weights()
    total, others = np.zeros_like(theta), max(count - 1, 1)
    inverse = information.inverse.reshape(others, order, others, order)
    for span, centred in centred_chunks(block, information.centre, count**2):
        z = centred()
        Q = np.einsum("nklj,nj->nkl", np.tensordot(z, inverse, (1, 1)), z)
        if count == 1:
            total += (change[span] * Q[:, 0]).T @ z
            continue
        p, Q = probabilities[span], np.pad(Q, ((0, 0), (1, 0), (1, 0)))
        pull = Q.diagonal(axis1=1, axis2=2) - 2 * np.einsum("nkl,nl->nk", Q, p)
        total += (weights[span, None] * p * (pull - np.vecdot(p, pull)[:, None])).T @ z
    return total
