"""score_k = intercept_k - |(x - mean_k) F_k|^2 / 2: Gaussian classes, each with a covariance of its own."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fisherline.arrays import Array, Csr, Matrix, as_dense
from fisherline.rules.rule import Scorer

# Expanding the square of a column whose mean is further than this many deviations from 0 would cancel digits.
_FAR_FROM_ORIGIN = 100


@dataclass(frozen=True)
class QuadraticRule:
    """means (K, p); factors (K, p, p) upper triangular, or (K, p) if diagonal; intercept (K,)."""

    means: Array
    factors: Array
    intercept: Array

    def __post_init__(self) -> None:
        count, width = self.means.shape
        if self.factors.shape not in ((count, width), (count, width, width)) or self.intercept.shape != (count,):
            raise ValueError("a quadratic rule needs a mean, a factor and an intercept for each class")

    @property
    def shape(self) -> tuple[int, int]:
        return self.means.shape

    @property
    def effort(self) -> float:
        return max(1, self.factors.size / self.means.shape[1] / 8)

    def scores(self, X: Matrix) -> Array:
        if isinstance(X, Csr) and self.factors.ndim == 2:
            return self._sparse_scores(X)
        rows, distances = as_dense(X), np.empty((X.shape[0], len(self.means)))
        # All classes at once if that takes little memory, as it does for a few rows.
        step = max(1, 2**16 // max(rows.size, 1))
        for first in range(0, len(self.means), step):
            group = slice(first, first + step)
            deviations, factors = rows - self.means[group, None], self.factors[group]
            whitened = deviations @ factors if factors.ndim == 3 else deviations * factors[:, None]
            distances[:, group] = np.vecdot(whitened, whitened).T
        return self.intercept - 0.5 * distances

    def _sparse_scores(self, X: Csr) -> Array:
        matrix, far = X.to_scipy().astype(float), (np.abs(self.means * self.factors) > _FAR_FROM_ORIGIN).any(axis=0)
        precisions = np.square(self.factors) * ~far
        scores = matrix @ (self.means * precisions).T - 0.5 * (matrix.multiply(matrix) @ precisions.T)
        rest = QuadraticRule(self.means[:, far], self.factors[:, far], self.intercept)
        return scores - 0.5 * np.vecdot(np.square(self.means), precisions) + rest.scores(matrix[:, far].toarray())

    def compiled(self, sparse: bool) -> Scorer:
        from fisherline.rules.term_kernels import TermScorer

        if self.factors.ndim == 3:
            return self._triangular_scorer
        return self.scores if sparse else TermScorer(self.intercept, self.factors, self.means)

    @cached_property
    def _triangular_scorer(self) -> Scorer:
        """Kept, since packing the factors costs as much as scoring dozens of rows."""
        from fisherline.rules.triangular_kernels import TriangularScorer

        return TriangularScorer(self.means, self.factors, self.intercept)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.means, self.factors, self.intercept)
