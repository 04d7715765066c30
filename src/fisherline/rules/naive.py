"""A score that is a sum of one term for each feature, so that any feature can be left out of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fisherline.arrays import Array, Csr, Matrix
from fisherline.errors import InputError
from fisherline.rules.linear import LinearRule
from fisherline.rules.quadratic import QuadraticRule
from fisherline.rules.rule import Scorer


@dataclass(frozen=True)
class NaiveRule:
    """score_k = log_priors_k + sum_j (offsets_kj + slopes_kj x_j - ((x_j - means_kj) factors_kj)^2 / 2).

    Any of the (K, p) parts may be absent. With a `threshold`, x is first turned into whether it is above that.
    """

    log_priors: Array
    slopes: Array | None = None
    offsets: Array | None = None
    means: Array | None = None
    factors: Array | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        if len({part.shape for part in self._parts}) != 1:
            raise ValueError("the parts of a naive rule must have one shape")
        if self.threshold is not None and self.means is not None:
            raise ValueError("a naive rule with a threshold has no normal terms")

    @cached_property
    def _parts(self) -> list[LinearRule | QuadraticRule]:
        intercept = self.log_priors + (0 if self.offsets is None else self.offsets.sum(axis=1))
        parts: list[LinearRule | QuadraticRule] = []
        if self.slopes is not None:
            parts.append(LinearRule(self.slopes, intercept))
        if self.means is not None and self.factors is not None:
            parts.append(QuadraticRule(self.means, self.factors, 0 * intercept if parts else intercept))
        return parts

    @property
    def shape(self) -> tuple[int, int]:
        return self._parts[0].shape

    @property
    def effort(self) -> float:
        return self._parts[-1].effort

    def without(self, features: Array) -> "NaiveRule":
        kept = np.ones(self.shape[1], bool)
        kept[features] = False
        slopes, offsets, factors = (
            None if part is None else part * kept for part in (self.slopes, self.offsets, self.factors)
        )
        return replace(self, slopes=slopes, offsets=offsets, factors=factors)

    def scores(self, X: Matrix) -> Array:
        X = X if self.threshold is None else binarized(X, self.threshold)
        first, *rest = (part.scores(X) for part in self._parts)
        return sum(rest, first)

    def compiled(self, sparse: bool) -> Scorer:
        from fisherline.rules.linear_kernels import RowScorer, above
        from fisherline.rules.term_kernels import TermScorer

        if self.threshold is None:
            first, *rest = (part.compiled(sparse) for part in self._parts)
            return (lambda X: first(X) + rest[0](X)) if rest else first
        linear: Any = self._parts[0]
        if sparse:
            return RowScorer(
                linear.intercept, linear.weights, partial(binarized, threshold=self.threshold, above=above)
            )
        return TermScorer(linear.intercept, linear.weights, threshold=self.threshold)


def _above(values: Array, threshold: float) -> Array:
    """1 above the threshold and 0 elsewhere, except that NaN and infinity give NaN."""
    with np.errstate(invalid="ignore"):
        return (threshold < values) + values * 0.0


def binarized(X: Matrix, threshold: float, above: Callable[[Array, float], Array] = _above) -> Matrix:
    if not isinstance(X, Csr):
        return above(X, threshold)
    if threshold < 0:
        raise InputError("A sparse matrix cannot be binarised at a negative threshold.")
    first, last = X.starts[0], X.starts[-1]
    return Csr(above(X.values[first:last], threshold), X.columns[first:last], X.starts - first, X.width)
