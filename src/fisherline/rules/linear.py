"""scores = X weights' + intercept."""

from dataclasses import dataclass

import numpy as np

from fisherline.arrays import Array, Csr, Matrix
from fisherline.rules.rule import Scorer

# The score of a class that had no rows or has prior 0. It is finite so that log-probabilities are.
IMPOSSIBLE = -1e30


@dataclass(frozen=True)
class LinearRule:
    """weights (m, p) and intercept (m,). A two-class rule has one row: the second class's score less the first's."""

    weights: Array
    intercept: Array

    def __post_init__(self) -> None:
        if self.weights.ndim != 2 or self.intercept.shape != self.weights.shape[:1]:
            raise ValueError("a linear rule needs one intercept for each row of weights")

    @classmethod
    def of_classes(cls, weights: Array, intercept: Array) -> "LinearRule":
        """From one row for each class."""
        if len(weights) == 2:
            return cls(weights[1:] - weights[:1], intercept[1:] - intercept[:1])
        return cls(weights, intercept)

    @classmethod
    def of_parameters(cls, theta: Array) -> "LinearRule":
        """From a matrix whose last column is the intercept."""
        return cls(np.ascontiguousarray(theta[:, :-1]), theta[:, -1].copy())

    @property
    def shape(self) -> tuple[int, int]:
        return self.weights.shape

    @property
    def effort(self) -> float:
        return max(1, len(self.weights) / 8)

    def scores(self, X: Matrix) -> Array:
        return (X.to_scipy() if isinstance(X, Csr) else X) @ self.weights.T + self.intercept

    def compiled(self, sparse: bool) -> Scorer:
        from fisherline.rules.linear_kernels import LinearScorer

        return LinearScorer(self.intercept, self.weights)


def log_priors(priors: Array) -> Array:
    return np.log(priors, out=np.full(len(priors), IMPOSSIBLE), where=priors > 0)
