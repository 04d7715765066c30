"""L-BFGS: the last steps and their changes in the gradient, as corrections to a metric."""

from collections import deque

import numpy as np
from scipy.linalg import blas

from fisherline.arrays import Array
from fisherline.solvers.lasso import proximal_step
from fisherline.solvers.metric import Metric

_MOST_PAIRS = 12


class Memory:
    """Each of `pairs` is a step, the change in the gradient of the loss and ridge, and their product."""

    def __init__(self) -> None:
        self.pairs: deque[tuple[Array, Array, float]] = deque(maxlen=_MOST_PAIRS)
        self._ridge: Array | float = 0.0

    def clear(self) -> None:
        self.pairs.clear()

    def set_ridge(self, l2: Array) -> None:
        earlier = [(step, change - self._ridge * step) for step, change, _ in self.pairs]
        self.clear()
        self._ridge = l2
        for pair in earlier:
            self.add(*pair)

    def add(self, step: Array, change: Array) -> None:
        """`change` is that of the loss alone."""
        change = change + self._ridge * step
        if (product := float(np.vdot(step, change))) > 0:
            self.pairs.append((step, change, product))

    def direction(self, metric: Metric, theta: Array, gradient: Array) -> Array:
        """The step that is best under the corrected metric and its penalty."""
        scale = 1.0 if metric.is_whole or not self.pairs else self._scale(metric)
        if metric.penalty.has_l1:
            return proximal_step(metric, theta, gradient, [pair[:2] for pair in self.pairs], scale)
        direction, shares = -gradient.ravel(), []
        for step, change, product in reversed(self.pairs):
            shares.append(np.vdot(step, direction) / product)
            direction = blas.daxpy(change.ravel(), direction, a=-shares[-1])
        direction = metric.solve(direction.reshape(gradient.shape)).ravel() / scale
        for step, change, product in self.pairs:
            direction = blas.daxpy(step.ravel(), direction, a=shares.pop() - np.vdot(change, direction) / product)
        return direction.reshape(gradient.shape)

    def _scale(self, metric: Metric) -> float:
        """The factor by which the metric understates the curvature along the last step."""
        step, change, product = self.pairs[-1]
        if metric.penalty.has_l1:
            centred = metric.moved_origin(step, 1)
            return product / float(np.vdot(centred, metric.times(centred)))
        return float(np.vdot(change, metric.solve(change))) / product
