"""Cholesky factors of correlation matrices that may be singular.

A direction v counts as empty when v'Cv is under sum(noise v^2), where `noise` is what rounding alone
could put on each diagonal entry. Of columns that depend on each other, the earliest are kept, as in R.
"""

import functools
from typing import Any

import numpy as np

from fisherline.arrays import Array

GRAM_NOISE = 1e-13
ROUNDING = 16 * np.finfo(np.float64).eps


@functools.cache
def linalg() -> Any:
    """SciPy's, imported on first use, since a model that is only loaded and applied needs none of it."""
    import scipy.linalg

    return scipy.linalg


def noise_level(tol: float | None) -> float:
    """`tol` is a share of a column's standard deviation."""
    return max(GRAM_NOISE, (tol or 0) ** 2)


def is_flat(variances: Array, magnitudes: Array) -> Array:
    """Whether each spread is no more than the rounding of values of that size."""
    return np.sqrt(np.maximum(variances, 0)) <= ROUNDING * magnitudes


def cholesky(matrix: Array) -> Array | None:
    """The lower factor of a symmetric matrix, or None if it is not positive definite."""
    factor, failed = linalg().lapack.dpotrf(matrix.T, lower=1)
    return None if failed else factor


def solve_lower(factor: Array, right: Array, transposed: bool = False) -> Array:
    """L^-1 B, or L'^-1 B."""
    if right.size == 0:
        return right
    # OpenBLAS's dtrtrs wakes its threads for a system of any size, and they then spin against ours.
    return (
        linalg()
        .blas.dtrsm(1.0, factor, right.reshape(len(right), -1), lower=1, trans_a=int(transposed))
        .reshape(right.shape)
    )


def solve_factored(factor: Array, right: Array) -> Array:
    """(L L')^-1 B."""
    return solve_lower(factor, solve_lower(factor, right), transposed=True)


def independent_columns(correlation: Array, noise: Array) -> tuple[Array, Array]:
    """The positions of the columns to keep, and the lower factor of their correlation matrix."""
    order = len(correlation)
    factor = cholesky(correlation) if order else correlation
    if factor is not None and (order == 0 or smallest_eigenvalue(factor) > 100 * noise.max()):
        return np.arange(order), factor
    kept, _ = _positive_part(correlation - np.diag(noise))
    factor = cholesky(correlation[np.ix_(kept, kept)])
    assert factor is not None
    return kept, factor


def smallest_eigenvalue(factor: Array) -> float:
    """LAPACK's estimate of 1 / |C^-1|."""
    return linalg().lapack.dpocon(factor, 1.0, uplo="L")[0]


def _positive_part(matrix: Array) -> tuple[Array, Array]:
    """Cholesky in order, skipping each column whose pivot is not positive. Halving keeps the work in BLAS."""
    order = len(matrix)
    if (factor := cholesky(matrix)) is not None:
        return np.arange(order), factor
    if order == 1:
        return np.empty(0, int), np.empty((0, 0))
    half = order // 2
    first, top = _positive_part(matrix[:half, :half])
    below = solve_lower(top, matrix[first, half:])
    second, bottom = _positive_part(matrix[half:, half:] - below.T @ below)
    factor = np.block([[top, np.zeros((len(first), len(second)))], [below[:, second].T, bottom]])
    return np.r_[first, half + second], factor
