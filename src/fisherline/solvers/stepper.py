"""The state of a row-by-row learner: its columns' scales, its weights, and an epoch at a time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fisherline.arrays import Array, Csr, is_readable
from fisherline.rows.source import NOTHING, ArrayRows, Block, Rows
from fisherline.rules.apply import NotFinite
from fisherline.rules.linear import LinearRule
from fisherline.solvers import step_kernels as kernels
from fisherline.solvers.factoring import is_flat
from fisherline.solvers.information import block_scores
from fisherline.solvers.starts import column_moments, sampled
from fisherline.solvers.step_kernels import Steps
from fisherline.summaries.moments import Moments

_SCALE_ROWS = 30_000
_RUN_ROWS = 16
_WINDOW_ROWS = 2**14
_SCORED_ROWS = 2**13


@dataclass(frozen=True)
class ColumnStatistics:
    """Of a sample of the rows. `present` is the weight of those in which each column is not 0."""

    moments: Moments
    present: Array

    @classmethod
    def of(cls, rows: Rows) -> "ColumnStatistics":
        whole = (sampled(rows, _SCALE_ROWS) if rows.shape[0] > 2 * _SCALE_ROWS else rows).collect()
        nonzero = (whole.X.to_scipy() if isinstance(whole.X, Csr) else whole.X) != 0
        return cls(column_moments(ArrayRows(whole)), (whole.row_weights().astype(np.float32) @ nonzero).astype(float))

    def __add__(self, other: "ColumnStatistics") -> "ColumnStatistics":
        return ColumnStatistics(self.moments + other.moments, self.present + other.present)

    def standard(self, centred: bool, ridge: float, largest: float) -> tuple[Array, Array, float, float]:
        """(shift, precision) that standardise the columns; a row's mean squared length; a typical entry's precision.

        Only a mean that exceeds the spread is taken off, so sparse rows stay sparse. A rare column is scaled so
        that its entries are about `largest`, and `ridge` tempers columns that the penalty outweighs.
        """
        total, means = max(self.moments.counts[0], 1e-300), self.moments.means[0]
        variances = self.moments.scatter[0] / total
        shift = np.where(np.square(means) > variances, means, 0) * centred
        squares = variances + np.square(means - shift)
        spreads = squares * np.maximum(1, total / np.maximum(self.present, 1e-12 * total) / largest**2)
        flat = is_flat(spreads, np.abs(means))
        spreads[flat] = np.median(spreads[~flat]) if not flat.all() else 1
        precision = 1 / (np.where(flat & (shift != 0), np.square(shift), spreads) + ridge)
        length = float(squares @ precision) + 1
        return shift, precision, length, float(squares @ np.square(precision)) / length


class Errors(NamedTuple):
    """Means over the rows. The squared error and the cross-entropy, in bits, are both upper bounds on the error."""

    error: float
    squared_error: float
    cross_entropy: float
    loss: float


def errors_of(rows: Rows, theta: Array, loss: int, epsilon: float) -> Errors:
    def add(block: Block) -> Array:
        sums, slopes = np.zeros(5), np.empty(len(theta))
        score = LinearRule.of_parameters(theta).compiled(isinstance(block.X, Csr))
        for start in range(0, len(block), step := max(_SCORED_ROWS, theta.shape[1] // 4)):
            part = block.part(start, min(start + step, len(block)))
            kernels.add_errors(score(part.X), len(theta), part.y, part.weights, loss, epsilon, slopes, sums)
        sums[4] = block.weights.sum() if len(block.weights) else len(block)
        return sums

    sums = rows.sum(add, theta.size + 2**15, max(1, len(theta) / 4))
    if not np.isfinite(sums[2]):
        raise NotFinite
    return Errors(*(sums[:4] / sums[4] / [1, 1, math.log(2), 1]).tolist())


def error_counts(rows: Rows, thetas: Array) -> Array:
    """The weight of the wrong rows under each of (S, K, p + 1) parameters, from one product."""
    count = thetas.shape[1]

    def add(block: Block) -> Array:
        totals = np.zeros(len(thetas))
        for start in range(0, len(block), step := max(64, 2**17 // (len(thetas) * count))):
            part = block.part(start, min(start + step, len(block)))
            scores = block_scores(part, thetas.reshape(-1, thetas.shape[2])).reshape(len(part), -1, count)
            totals += part.row_weights() @ (
                (scores[:, :, 0] > 0 if count == 1 else scores.argmax(axis=2)) != part.y[:, None]
            )
        return totals

    return rows.sum(add, 2**15, len(thetas) * count / 4)


def visiting_order(n_rows: int, random: np.random.Generator | None) -> Iterator[Array]:
    """Windows of rows. Each holds short runs from all over the data, shuffled, which memory serves far faster."""
    if random is None or n_rows <= _WINDOW_ROWS:
        order = np.arange(n_rows) if random is None else random.permutation(n_rows)
        yield from (order[start : start + _WINDOW_ROWS] for start in range(0, n_rows, _WINDOW_ROWS))
        return
    starts, within = random.permutation(np.arange(0, n_rows, _RUN_ROWS)), np.empty(0, int)
    for window in np.array_split(starts, -(-n_rows // _WINDOW_ROWS)):
        if len(within) != len(window) * _RUN_ROWS:
            within = random.permutation(len(window) * _RUN_ROWS)
        rows = (window[:, None] + np.arange(_RUN_ROWS)).ravel()[within]
        yield rows[rows < n_rows]


class Stepper:
    def __init__(self, rows: Rows, theta: Array, shift: Array, precision: Array, l1: float, l2: float) -> None:
        self.rows, self.shift, self.precision = rows, shift, precision
        self.shifted, self.shape, self.sparse = np.flatnonzero(shift), theta[:, :-1].shape, rows.entries is not None
        self.parameters = self.packed(theta)
        self.W = self.parameters[: -len(theta)].reshape((self.shape[1], -1) if self.sparse else self.shape)
        self.average, self.totals = self.parameters.copy(), np.zeros(6)
        precisions = self._laid_out(np.broadcast_to(precision, self.shape), 0) if l1 or l2 else NOTHING
        self.rates = np.outer([l1, l2], precisions)

    def _laid_out(self, weights: Array, beside: Array | float) -> Array:
        if not self.sparse:
            return weights.ravel()
        return np.column_stack((weights.T, np.broadcast_to(beside, self.shape[1]))).ravel()

    def packed(self, theta: Array) -> Array:
        weights = self._laid_out(theta[:, :-1], np.where(self.shift != 0, -self.precision, self.precision))
        return np.concatenate((weights, theta[:, -1] + theta[:, :-1] @ self.shift))

    def unpacked(self, parameters: Array) -> Array:
        """Flat parameters, or a stack of them, as (..., K, p + 1) on the original columns."""
        count, stack = self.shape[0], parameters.shape[:-1]
        weights, theta = (
            parameters[..., :-count].reshape(*stack, *self.W.shape),
            np.empty((*stack, count, self.shape[1] + 1)),
        )
        theta[..., :-1] = weights[..., :-1].swapaxes(-1, -2) if self.sparse else weights
        theta[..., -1] = parameters[..., -count:] - theta[..., self.shifted] @ self.shift[self.shifted]
        return theta

    def period(self, least: int) -> int:
        """Rows between sweeps over all weights, such that the sweeps cost less than the rows."""
        n_rows, width = self.rows.shape
        return max(
            least, int(min(4 * width * n_rows / (self.rows.entries or width * n_rows), n_rows / 20) * (width > 256))
        )

    def epoch(self, steps: Steps, random: np.random.Generator | None, n_snapshots: int = 0) -> Iterator[Array]:
        """One pass over the rows, which yields the stacks of snapshots that `steps` asks for."""
        snapshots = np.empty((n_snapshots, len(self.parameters)))
        scratch = np.zeros((1, self.shape[1])), np.empty((2, self.shape[0]))
        columns = self.shift, self.shifted, self.precision, self.rates
        state = self.parameters, self.W, self.average, snapshots, self.totals

        def taken() -> Array:
            count, self.totals[kernels.SNAPSHOTS] = int(self.totals[kernels.SNAPSHOTS]), 0
            return self.unpacked(snapshots[:count])

        for whole in self.rows.mixed_blocks(random):
            for order in visiting_order(len(whole), random):
                block = whole
                if not is_readable(whole.X):
                    block, order = whole.take(order).part(0, len(order)), np.arange(len(order))
                while len(
                    order := order[
                        kernels.take_steps(block.X, steps, order, block.y, block.weights, *columns, *state, *scratch) :
                    ]
                ):
                    yield taken()
        lag = self._penalty_lag(steps)
        self.totals[kernels.PENDING_RATE] -= lag
        kernels.finish_steps(steps, self.parameters, self.rates, self.average, self.totals)
        self.totals[kernels.PENDING_RATE] = lag
        if self.totals[kernels.SNAPSHOTS]:
            yield taken()

    def _penalty_lag(self, steps: Steps) -> float:
        """The steps meet weights that are half a long period behind on their L2 penalty, so the result must be too."""
        rate = self.totals[kernels.PENDING_RATE]
        if not (steps.penalised and steps.period > 1000 and steps.power) or self.rates[0].any():
            return 0.0
        each = steps.rate * (self.totals[kernels.STEPS] + steps.delay) ** -steps.power
        return min(each * steps.period / 2, rate + 0.1 / self.rates[1].max())

    def theta(self) -> Array:
        """The average, once there is one."""
        return self.unpacked(self.average if self.totals[kernels.AVERAGED] else self.parameters)
