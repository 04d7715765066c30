"""The weights of a row-by-row learner, and its passes over the rows.

Many shuffled rows are dealt to two shards. Each steps from the same weights at twice the rate, and their mean is
taken several times an epoch; to first order, that is the sum of all the steps. The shape of the data decides this,
so the number of threads changes only the time.
"""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.doubles import padded
from fisherline.compiled.products import aligned_zeros
from fisherline.losses.margins import MarginLoss
from fisherline.rows.source import NOTHING, ArrayRows, Block, Rows, over_ranges
from fisherline.solvers.column_scales import Standard
from fisherline.solvers.step_kernels import (
    END_OF_EPOCH,
    SHORT_SWEEP,
    SNAPSHOTS,
    UPDATES,
    Steps,
    take_steps,
)
from fisherline.solvers.visiting import WINDOW_ROWS, is_row_major, row_major_pieces, shares

_SHARDS = 2
_LEAST_SHARDED_ROWS = 2**14
_ROUND_ROWS = 2**16
_MOST_ROUNDS = 16
_BATCH_WORK, _BATCH_SIZE = 2**28, 2**19
_END = np.array([END_OF_EPOCH])


class _Shard:
    """All that the steps change. `state` is W, its average if one is kept, and the totals."""

    def __init__(self, shape: tuple[int, int], count: int, averaged: bool) -> None:
        size = shape[0] * shape[1]
        self.state = aligned_zeros(size * (1 + averaged) + 6)
        self.W, self.average, self.totals = self.state[:size].reshape(shape), self.state[size:-6], self.state[-6:]
        # The spare entries keep two shards' scratch off each other's cache lines.
        self.scratch = aligned_zeros(4, padded(max(shape[1], count)) + 16), np.zeros(count + 32, np.int64)


class Stepper:
    def __init__(
        self, rows: Rows, loss: MarginLoss, theta: Array, standard: Standard, intercept: bool, averaged: bool
    ) -> None:
        self.rows, self.loss, self.sparse = rows, loss, rows.entries is not None
        self.may_shard = False
        self.count, self.order = count, order = theta.shape
        self.standard = np.zeros((2, padded(order)))
        self.standard[:, : order - 1], self.standard[:, order - 1] = standard[:2], (-1, intercept)
        self.shifted = np.flatnonzero(self.standard[0])
        shape = (order, 2 if count == 1 else padded(count + 1)) if self.sparse else (count, padded(order))
        self._new_shard = functools.partial(_Shard, shape, count, averaged)
        self._shards = [self._new_shard()]
        self.totals = self._shards[0].totals
        self.place(theta, theta)

    def _weights(self, W: Array) -> Array:
        """A (..., K, p + 1) view."""
        return W[..., : self.count].swapaxes(-1, -2) if self.sparse else W[..., : self.order]

    def place(self, current: Array, average: Array) -> None:
        """Go on from these parameters."""
        first, (shift, scale) = self._shards[0], self.standard[:, : self.order]
        for theta, flat in ((current, first.W), (average, first.average))[: 1 + bool(len(first.average))]:
            W = flat.reshape(first.W.shape)
            if self.sparse:
                W[:, -1] = scale
            if theta.any():
                self._weights(W)[:, :-1] = theta[:, :-1] / scale[:-1]
                self._weights(W)[:, -1] = theta[:, -1] + theta[:, :-1] @ shift[:-1]

    def _unpacked(self, stack: Array) -> Array:
        """Flattened W's as (S, K, p + 1) parameters on the original columns."""
        W, shifted = stack.reshape(-1, *self._shards[0].W.shape), self.shifted[:-1]
        with np.errstate(all="ignore"):
            thetas = np.multiply(self._weights(W), self.standard[1, : self.order], order="C")
            thetas[..., -1] -= thetas[..., shifted] @ self.standard[0, shifted]
        return thetas

    def current(self) -> Array:
        return self._unpacked(self._shards[0].W)[0]

    @functools.cached_property
    def _penalised(self) -> Array:
        scales = np.zeros_like(self._shards[0].W)
        self._weights(scales)[:, :-1] = self.standard[1, : self.order - 1]
        return scales.ravel()

    @property
    def row_entries(self) -> float:
        return self.rows.entries / self.rows.shape[0] + 1 if self.rows.entries is not None else self.order

    def period(self, exact: bool) -> int:
        """Rows between sweeps over all weights, such that the sweeps cost less than the rows."""
        n_rows = self.rows.shape[0]
        affordable = min(4 * self.order / self.row_entries, n_rows / 20) * (self.order > SHORT_SWEEP)
        return int(max(affordable, 1 if exact else min(max(16, n_rows // 1000), 128)))

    def _steps(self, shard: _Shard, steps: Steps, block: Block, order: Array, snapshots: Array) -> int:
        rows = order, block.y, block.weights, self.count
        columns = self.shifted, self.standard, self._penalised if steps.l1 or steps.l2 else NOTHING
        state = shard.W, shard.average, shard.totals, snapshots
        return take_steps(block.X, steps, self.loss, *rows, *columns, *state, *shard.scratch)

    def _taken(self, snapshots: Array) -> Array:
        count, self.totals[SNAPSHOTS] = int(self.totals[SNAPSHOTS]), 0
        return self._unpacked(snapshots[:count])

    def epochs(self, steps: Steps, random: np.random.Generator | None, most: int) -> tuple[Array, bool]:
        """One pass, or over few rows up to `most`. Returns the result of each, and whether the last had no update."""
        n_rows, size, before = self.rows.shape[0], self._shards[0].W.size, self.totals[UPDATES]
        most = min(most, int(_BATCH_WORK / (n_rows * self.row_entries * self.count)), _BATCH_SIZE // (size + n_rows))
        at_hand = isinstance(self.rows, ArrayRows) and is_row_major(self.rows.collect().X)
        if most < 2 or n_rows > WINDOW_ROWS or not at_hand:
            return next(self.epoch(steps, random, 1)), self.totals[UPDATES] == before
        orders, snapshots = np.empty((most, n_rows + 1), np.int64), np.empty((most + 1, size))
        orders[:], orders[:, -1] = np.arange(n_rows + 1), END_OF_EPOCH
        if random is not None:
            random.permuted(orders[:, :-1], axis=1, out=orders[:, :-1])
        # A second end tells a clean last epoch, at which the steps stop, from one that is merely the last.
        order = np.concatenate((orders.ravel(), _END))
        visited = self._steps(self._shards[0], steps, self.rows.collect(), order, snapshots)
        return self._taken(snapshots)[:most], visited < len(order)

    def epoch(self, steps: Steps, random: np.random.Generator | None, n_snapshots: int) -> Iterator[Array]:
        """One pass, which yields stacks of the snapshots that `steps` asks for. The last of all is its result."""
        first, snapshots = self._shards[0], np.empty((n_snapshots, self._shards[0].W.size))
        may_shard = self.may_shard and not (steps.snapshot_every or steps.aggressive)
        for whole in self.rows.mixed_blocks(random):
            rounds = min(-(-len(whole) // _ROUND_ROWS), _MOST_ROUNDS)
            work = len(whole) / rounds * self.row_entries * self.count
            if may_shard and len(whole) >= _LEAST_SHARDED_ROWS and work > first.state.size:
                parts = shares(len(whole), random, rounds * _SHARDS)
                for at in range(0, len(parts), _SHARDS):
                    self._round(steps._replace(shards=_SHARDS), whole, parts[at : at + _SHARDS], snapshots)
                continue
            for part in shares(len(whole), random, rounds):
                for block, order in row_major_pieces(whole, part()):
                    while len(order):
                        order = order[self._steps(first, steps, block, order, snapshots) :]
                        if self.totals[SNAPSHOTS] == n_snapshots:
                            yield self._taken(snapshots)
        self._steps(first, steps, next(row_major_pieces(whole, np.zeros(1, np.int64)))[0], _END, snapshots)
        yield self._taken(snapshots)

    def _round(self, steps: Steps, whole: Block, parts: list[Callable[[], Array]], snapshots: Array) -> None:
        def work(span: tuple[int, int]) -> None:
            for block, order in row_major_pieces(whole, parts[span[0]]()):
                self._steps(self._shards[span[0]], steps, block, order, snapshots)

        self._shards += [self._new_shard() for _ in range(len(parts) - len(self._shards))]
        first, *others = (shard.state for shard in self._shards)
        for other in others:
            other[:] = first
        over_ranges(work, [(at, at + 1) for at in range(len(parts))], "Taking steps")
        with np.errstate(all="ignore"):
            for other in others:
                first += other
        first *= 1 / len(parts)
