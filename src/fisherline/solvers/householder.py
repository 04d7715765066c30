"""Least squares by blockwise Householder QR, for where a Gram matrix would square a large condition number."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from fisherline.arrays import Array, as_dense
from fisherline.rows.source import Block, Rows, in_memory
from fisherline.solvers.design import Design
from fisherline.solvers.factoring import ROUNDING
from fisherline.solvers.information import Information, centred_chunks

_RANK_TOLERANCE = 1e-11
_MOST_REFINED_ENTRIES = 2**18


def _triangle(matrix: Array) -> Array:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


@dataclass
class Triangle:
    """R of the rows so far. Two of them merge as the R of one under the other."""

    R: Array

    def __add__(self, other: "Triangle") -> "Triangle":
        return Triangle(_triangle(np.vstack([self.R, other.R])))


def _targets(block: Block) -> Array:
    return block.y - block.offset if len(block.offset) else block.y


def least_squares(rows: Rows, design: Design, intercept: bool) -> tuple[Array, float, Design, Information]:
    """(parameters, half the sum of squares, the design with its rank judged anew, information)."""
    width = rows.shape[1]
    varying = np.union1d(design.kept, design.redundant)
    # The intercept comes first, so that no column displaces it.
    columns = np.r_[width, varying] if intercept else varying

    def factor(block: Block) -> Triangle:
        total, roots, targets = (
            Triangle(np.zeros((len(columns) + 1,) * 2)),
            np.sqrt(block.row_weights()),
            _targets(block),
        )
        for span, centred in centred_chunks(block, design.centre, 1):
            total += Triangle(np.c_[centred()[:, columns], targets[span]] * roots[span, None])
        return total

    R = rows.sum(factor, len(columns) ** 2, max(1, width / 16)).R
    origins = np.r_[np.abs(design.centre), 0][columns] * abs(R[0, 0])
    floors = _RANK_TOLERANCE * np.linalg.norm(R[:, :-1], axis=0) + ROUNDING * origins
    while len(weak := np.flatnonzero(np.abs(R.diagonal()[:-1]) <= floors)):
        columns, floors = np.delete(columns, weak[0]), np.delete(floors, weak[0])
        R = _triangle(np.delete(R, weak[0], axis=1))

    centred_theta = np.zeros(width + 1)
    centred_theta[columns] = solve_triangular(R[:-1, :-1], R[:-1, -1]) if len(columns) else 0
    theta = centred_theta.astype(np.longdouble)
    theta[-1] -= design.centre @ theta[:-1]
    if len(columns) and in_memory(rows) and rows.shape[0] * width <= _MOST_REFINED_ENTRIES:
        theta = _refined(rows.collect(), theta, design.centre, columns, R[:-1, :-1])
    kept = columns[columns < width]
    information = Information.from_factor(design.centre, R[:-1, :-1].T, columns, width + 1)
    information.pearson = R[-1, -1] ** 2
    return (
        theta.astype(float)[None],
        R[-1, -1] ** 2 / 2,
        replace(design, kept=kept, redundant=np.setdiff1d(varying, kept)),
        information,
    )


def _refined(whole: Block, theta: Array, centre: Array, columns: Array, R: Array) -> Array:
    """One correction from residuals in extended precision wins back the digits that centring and rounding took."""
    X = as_dense(whole.X).astype(np.longdouble)
    residuals = whole.row_weights() * (_targets(whole) - (X @ theta[:-1] + theta[-1]))
    slopes = np.r_[residuals @ (X - centre), residuals.sum()][columns].astype(float)
    step = np.zeros_like(theta)
    step[columns] = solve_triangular(R, solve_triangular(R, slopes, trans="T"))
    step[-1] -= centre @ step[:-1]
    return theta + step
