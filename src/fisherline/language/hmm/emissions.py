"""What the states of a hidden Markov model emit: symbols, or Gaussian vectors.

Each kind gives `logs` and `evidence` for some steps, turns their posteriors into `statistics` that add up, and is
`refitted` from the sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.rows.source import NOTHING, Block
from fisherline.rules.rule import Scorer
from fisherline.solvers.forward_backward import Evidence
from fisherline.solvers.gaussian_mixture import Gaussians, soft_moments
from fisherline.solvers.kmeans import KMeans
from fisherline.summaries.moments import Moments

# Whatever training never saw stays possible, so that every sequence has a most probable path.
_LEAST_PROBABILITY = 1e-30
_LEAST_VARIANCE = 1e-6
_LEAST_WEIGHT = 1e-10


def reestimated(counts: Array, old: Array, smoothing: float) -> Array:
    """Rows of counts as probabilities. A zero in `old` stays zero, and a row without counts stays as it was."""
    allowed = old > 0
    counts = (counts + smoothing) * allowed
    totals = counts.sum(axis=-1, keepdims=True)
    shares = np.divide(counts, totals, out=old.copy(), where=totals > 0)
    return np.maximum(shares, _LEAST_PROBABILITY * allowed)


def numbered(sequences: Sequence[Any], what: str) -> tuple[Array, Array]:
    """The distinct items of all the sequences, sorted, and each item's number."""
    if all(isinstance(each, np.ndarray) and each.dtype.kind in "biu" for each in sequences):
        flat = np.concatenate([each[:, 0] if each.shape[1:] == (1,) else each for each in sequences] or [[]])
        if flat.ndim == 1:
            if flat.dtype.kind == "i" and len(flat) and flat.min() >= 0 and flat.max() < len(flat) + 1000:
                present = np.bincount(flat) > 0
                return present.nonzero()[0].astype(flat.dtype), (present.cumsum(dtype=np.int32) - 1).take(flat)
            distinct = np.unique(flat)
            return distinct, np.searchsorted(distinct, flat).astype(np.int32)
    items = list(chain.from_iterable(each.tolist() if isinstance(each, np.ndarray) else each for each in sequences))
    try:
        ordered = sorted(set(items))
        if not all(isinstance(item, str) or item == int(item) for item in ordered):
            raise TypeError
    except (TypeError, ValueError, OverflowError):
        hint = " For measurements, use emissions='gaussian'." * (what == "symbols")
        raise InputError(f"The {what} must be all strings or all whole numbers.{hint}") from None
    numbers = {item: number for number, item in enumerate(ordered)}
    return labels_array(ordered), np.fromiter(map(numbers.__getitem__, items), np.int32, len(items))


def labels_array(items: Any) -> Array:
    """Strings stay Python objects, since NumPy would pad each to the longest."""
    items = items.tolist() if isinstance(items, np.ndarray) else list(items)
    return np.array(items, object if any(isinstance(item, str) for item in items) else None)


def as_points(sequences: Sequence[Any], width: int | None = None) -> Array:
    """Sequences of numbers or vectors as the rows of one matrix."""
    try:
        parts = [np.asarray(each, np.float64) for each in sequences if len(each)]
        points = np.concatenate([part[:, None] if part.ndim == 1 else part for part in parts] or [np.empty((0, 1))])
    except (TypeError, ValueError):
        raise InputError("Gaussian emissions need sequences of numbers, or of vectors of one length.") from None
    if points.ndim != 2 or not points.shape[1] or (len(points) and width not in (None, points.shape[1])):
        raise InputError(f"Each step must be a vector of {width or 'some'} numbers, not of shape {points.shape[1:]}.")
    if not (np.abs(points) < 1e150).all():
        raise InputError("The sequences hold NaN, infinity or a value too large to square.")
    return np.ascontiguousarray(points).reshape(-1, width or points.shape[1])


@dataclass(frozen=True)
class Symbols:
    """`probabilities[k, s]` is p(symbol s | state k). The number after the last symbol's stands for any other."""

    probabilities: Array

    @classmethod
    def guess(cls, steps: Array, n_states: int, random: np.random.Generator) -> "Symbols":
        weights = np.bincount(steps) * random.exponential(size=(n_states, steps.max() + 1))
        return cls(weights / weights.sum(axis=1, keepdims=True))

    @cached_property
    def _table(self) -> Evidence:
        with np.errstate(divide="ignore"):
            return Evidence.of(np.log(np.vstack([self.probabilities.T, np.ones(len(self.probabilities))])))

    def logs(self, steps: Array) -> Array:
        return self._table.logs.take(steps, axis=0)

    def evidence(self, steps: Array) -> tuple[Evidence, Array]:
        return self._table, steps

    def statistics(self, steps: Array, posteriors: Array) -> list[Array]:
        return [posteriors[:-1].T]

    def counted(self, steps: Array, states: Array) -> list[Array]:
        shape = self.probabilities.shape
        return [np.bincount(np.ravel_multi_index((states, steps), shape), minlength=np.prod(shape)).reshape(shape)]

    def refitted(self, statistics: list[Array], smoothing: float) -> "Symbols":
        return Symbols(reestimated(statistics[0], self.probabilities, smoothing))


@dataclass(frozen=True)
class Measurements:
    """`means` (K x p) and `covariances` (K x p x p). `scales` (p) are the units in which variances are floored."""

    means: Array
    covariances: Array
    scales: Array
    diagonal: bool

    @staticmethod
    def scales_of(points: Array) -> Array:
        return np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), 1.0)

    @classmethod
    def guess(cls, points: Array, n_states: int, random: np.random.Generator, diagonal: bool) -> "Measurements":
        """Means by k-means++ seeding and a few of Lloyd's rounds on a sample."""
        scales = cls.scales_of(points)
        sample = points[random.choice(len(points), min(len(points), 200 * n_states), replace=False)] / scales
        cloud = KMeans(sample, np.full(len(sample), 1 / len(sample)))
        means = cloud.seeds(n_states, random)
        for _ in range(3):
            means = cloud.centres(cloud.assign(means)[1], means)
        spread, means = max(-cloud.assign(means)[0] / len(scales), 0.01), means + cloud.origin
        return cls(means * scales, np.tile(np.diag(spread * scales**2), (n_states, 1, 1)), scales, diagonal)

    @cached_property
    def _scorer(self) -> Scorer:
        variances = self.covariances.diagonal(axis1=1, axis2=2)
        if np.count_nonzero(self.covariances) == variances.size:
            form, factors = "diag", 1 / np.sqrt(variances)
        else:
            form, factors = "full", np.triu(np.linalg.inv(np.linalg.cholesky(self.covariances)).swapaxes(1, 2))
        return Gaussians(form, np.ones(len(self.means)), self.means, self.covariances, factors).rule().compiled(False)

    def logs(self, points: Array) -> Array:
        return np.ascontiguousarray(self._scorer(points))

    def evidence(self, points: Array) -> tuple[Evidence, Array]:
        return Evidence.of(self.logs(points)), np.arange(len(points), dtype=np.int32)

    def statistics(self, points: Array, posteriors: Array) -> list[Moments]:
        block = Block(points, np.zeros(len(points), np.int32), NOTHING, NOTHING)
        memberships = np.ascontiguousarray(posteriors.T)
        return [soft_moments(block, memberships, "diag" if self.diagonal else "full")]

    def counted(self, points: Array, states: Array) -> list[Moments]:
        return self.statistics(points, np.eye(len(self.means))[states])

    def refitted(self, statistics: list[Moments], smoothing: float) -> "Measurements":
        found, means, covariances = statistics[0], self.means.copy(), self.covariances.copy()
        used, units = found.counts > _LEAST_WEIGHT, np.outer(self.scales, self.scales)
        means[used], weights = found.means[used], found.counts[used, None]
        if self.diagonal:
            variances = np.maximum(found.scatter[used] / weights, _LEAST_VARIANCE * self.scales**2)
            covariances[used] = variances[:, None] * np.eye(len(units))
        else:
            # Raising eigenvalues to the floor gives the best covariance above it, so EM still climbs.
            values, axes = np.linalg.eigh(found.scatter[used] / weights[:, None] / units)
            covariances[used] = (axes * np.maximum(values, _LEAST_VARIANCE)[:, None]) @ axes.swapaxes(1, 2) * units
        return Measurements(means, covariances, self.scales, self.diagonal)
