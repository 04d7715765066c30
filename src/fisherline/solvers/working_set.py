"""An L1 penalty on many dense columns: solve on the few that matter, then add those whose slopes say that they do."""

from dataclasses import replace

import numpy as np

from fisherline.arrays import Array, Csr
from fisherline.losses.kinds import Loss
from fisherline.rows.source import ArrayRows, Rows, in_memory
from fisherline.solvers.newton import DEFAULT_TOLERANCE, Solution
from fisherline.solvers.objective import Objective, checked
from fisherline.solvers.penalty import Penalty
from fisherline.solvers.starts import Null, started

_LEAST_WIDTH = 400
_LEAST_ADDED = 48
_MOST_COLUMNS = 1500
_MOST_ROUNDS = 30
_ROUGH_TOLERANCE = 1e-2


def is_wide_lasso(rows: Rows, penalty: Penalty) -> bool:
    n_rows, width = rows.shape
    return penalty.has_l1 and rows.entries is None and width >= max(_LEAST_WIDTH, n_rows / 4) and in_memory(rows)


class WorkingSet:
    """Each run starts where the last one ended, and gives up if the set grows too large to save anything."""

    def __init__(self, rows: Rows, loss: Loss, start: Array, null: Null) -> None:
        self._rows, self._loss, self._theta, self._null = rows, loss, start, null

    def run(self, penalty: Penalty, tolerance: float | None, most_iterations: int | None) -> Solution | None:
        whole, (count, order) = self._rows.collect(), self._theta.shape
        assert not isinstance(whole.X, Csr)
        objective = Objective(self._rows, self._loss, count, np.zeros((2, order - 1)))
        history: list[float] = []
        columns, finished = np.empty(0, int), None
        for _ in range(_MOST_ROUNDS if most_iterations is None else 0):
            slopes = np.abs(checked(objective.evaluate(self._theta)).gradient[:, :-1]).max(axis=0)
            urges = np.divide(slopes, penalty.l1[:-1], np.full(order - 1, np.inf), where=penalty.l1[:-1] > 0)
            urges[self._theta[:, :-1].any(axis=0)], urges[penalty.fixed[:-1]] = np.inf, 0
            missed = np.count_nonzero(urges > 1) - np.count_nonzero(urges[columns] > 1)
            if finished and not missed:
                return replace(finished, theta=self._theta, history=history)
            size = int(np.isinf(urges).sum() * 1.5) + _LEAST_ADDED
            if size * count > _MOST_COLUMNS or size > order / 2:
                break
            wanted = np.argpartition(-urges, size)[:size]
            # Once the set is nearly right it only grows, so that this cannot go round in circles.
            columns = np.union1d(wanted[urges[wanted] > 0.7], columns if finished else wanted[:1])
            rough = not finished and missed > size / 8
            few, null = (
                penalty.on_features(columns),
                replace(self._null, theta=self._null.theta[:, -len(columns) - 1 :]),
            )
            rows, kept = ArrayRows(replace(whole, X=whole.X.take(columns, axis=1))), np.r_[columns, -1]
            minimiser = started(rows, self._loss, null, few, False, self._theta[:, kept])
            solution = minimiser.run(few, _ROUGH_TOLERANCE if rough else tolerance or DEFAULT_TOLERANCE)
            self._theta = np.zeros_like(self._theta)
            self._theta[:, kept], finished = solution.theta, None if rough else solution
            history += solution.history[bool(history) :]
        return None
