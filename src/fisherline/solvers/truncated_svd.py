"""The leading singular triplets of a sparse matrix."""

import itertools
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.rows.progress import tracked
from fisherline.rows.threads import single_blas

_DENSE_ENTRIES = 1 << 18
_NEGLIGIBLE = 1e-6


def truncated_svd(matrix: Any, rank: int, generator: np.random.Generator) -> tuple[Array, Array]:
    """`rank` singular values, largest first, and the right vectors as rows. Past the matrix's rank both are zero.

    The entry of largest size in each vector is positive.
    """
    from scipy.sparse.linalg import svds

    values, vectors = np.zeros(rank), np.zeros((rank, matrix.shape[1]))
    if not matrix.count_nonzero():
        return values, vectors
    matrix = matrix.astype(np.float64)
    with single_blas():
        if matrix.shape[0] * matrix.shape[1] <= _DENSE_ENTRIES or min(matrix.shape) <= rank + 1:
            _, found, right = np.linalg.svd(matrix.toarray(), full_matrices=False)
        else:
            with _counted_products(matrix) as operator:
                _, found, right = svds(operator, rank, tol=1e-4, v0=generator.normal(size=min(matrix.shape)))
    order = np.argsort(-found, kind="stable")[:rank]
    order = order[found[order] > _NEGLIGIBLE * found.max()]
    values[: len(order)], vectors[: len(order)] = found[order], right[order]
    return values, vectors * np.sign(vectors[np.arange(rank), np.abs(vectors).argmax(axis=1)])[:, None]


@contextmanager
def _counted_products(matrix: Any) -> Iterator[Any]:
    """The matrix as an operator that moves a progress bar, since ARPACK has no callback."""
    from scipy.sparse.linalg import LinearOperator

    steps: Any = (step for step in tracked(itertools.count(), "Singular vectors", None))
    transposed = matrix.T

    def times(vector: Array) -> Array:
        next(steps)
        return matrix @ vector

    with closing(steps):
        yield LinearOperator(
            matrix.shape, times, transposed.dot, matmat=matrix.dot, rmatmat=transposed.dot, dtype=matrix.dtype
        )
