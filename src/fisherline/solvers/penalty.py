"""sum_j l1_j |w_j| + l2_j w_j^2 / 2, on parameters of shape (K, p + 1) whose last column is the intercept."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fisherline.arrays import Array


@dataclass(frozen=True)
class Penalty:
    """Each field has p + 1 entries. A `fixed` parameter stays at 0."""

    l1: Array
    l2: Array
    fixed: Array

    @classmethod
    def of(cls, l1_ratio: float, factors: Array, scales: Array | float, intercept: bool) -> "Penalty":
        """The elastic net on coefficients times `scales`, with a factor for each column."""
        l1, l2, fixed = np.zeros(len(factors) + 1), np.zeros(len(factors) + 1), np.zeros(len(factors) + 1, bool)
        l1[:-1] = l1_ratio * factors * scales
        l2[:-1] = (1 - l1_ratio) * factors * np.square(scales)
        fixed[-1] = not intercept
        return cls(l1, l2, fixed)

    @cached_property
    def has_l1(self) -> bool:
        return bool(self.l1.any())

    @cached_property
    def is_zero(self) -> bool:
        return not (self.has_l1 or self.l2.any())

    @property
    def has_intercept(self) -> bool:
        return not self.fixed[-1]

    def times(self, strength: float) -> "Penalty":
        return Penalty(self.l1 * strength, self.l2 * strength, self.fixed)

    def fixing(self, features: Array) -> "Penalty":
        fixed = self.fixed.copy()
        fixed[:-1][features] = True
        return Penalty(self.l1, self.l2, fixed)

    def on_features(self, features: Array) -> "Penalty":
        kept = np.r_[features, -1]
        return Penalty(self.l1[kept], self.l2[kept], self.fixed[kept])

    def l1_value(self, theta: Array) -> float:
        return float((np.abs(theta) @ self.l1).sum()) if self.has_l1 else 0.0

    def value(self, theta: Array) -> float:
        return 0.5 * float(np.vdot(theta * self.l2, theta)) + self.l1_value(theta)

    def least_of_shifts(self, theta: Array) -> Array:
        """A softmax is unchanged by adding one number to a column; this adds the one with the least penalty."""
        mean = theta.mean(axis=0)
        if not self.has_l1:
            return theta - mean
        # The minimum is the median of the kinks and of the stationary points between them (Li and Osher).
        count = len(theta)
        sides = np.arange(count, -count - 1, -2.0)[:, None]
        with np.errstate(all="ignore"):
            stationary = mean + np.where(sides * self.l1 == 0, 0, sides * self.l1 / (count * self.l2))
        stationary[:, (self.l2 == 0) & (self.l1 > 0)] = np.where(sides == 0, 0, np.copysign(np.inf, sides))
        return theta - np.sort(np.vstack([theta, stationary]), axis=0)[count]
