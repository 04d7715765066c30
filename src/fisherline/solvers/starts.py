"""Where to start Newton's method: from no features, from the discriminant rule, or from a fit on a sample."""

from dataclasses import dataclass, replace

import numpy as np

from fisherline.arrays import Array, as_dense
from fisherline.errors import InputError
from fisherline.losses.families import Family
from fisherline.losses.kinds import Loss
from fisherline.rows.source import LIGHT, NOTHING, ArrayRows, Block, MappedRows, Rows, in_memory, row_draws
from fisherline.rules.apply import NotFinite
from fisherline.solvers.curvature import Plan
from fisherline.solvers.factoring import is_flat, solve_factored
from fisherline.solvers.metric import damped_cholesky
from fisherline.solvers.newton import Minimiser
from fisherline.solvers.objective import Objective
from fisherline.solvers.penalty import Penalty
from fisherline.summaries.moments import Moments, centre_and_gaps, class_moments

_PROBED_ROWS, _MOST_PROBED_COLUMNS = 64, 20_000
_MOST_DISCRIMINANT_COLUMNS = 1000
_MOST_STREAMED_SAMPLE = 100_000


def as_one_class(rows: Rows) -> Rows:
    return MappedRows(rows, lambda block: replace(block, y=np.zeros(len(block), np.int32)))


def column_moments(rows: Rows, spread: str = "diagonal") -> Moments:
    """Of all rows as one class."""
    moments = class_moments(as_one_class(rows), 1, "diagonal" if spread == "diagonal" else "pooled")
    if not moments.is_finite():
        raise NotFinite
    return moments


@dataclass
class Null:
    """The fit without features. `totals` has each class's weight, or for a quantity the weight and the weighted sum."""

    theta: Array
    loss: float
    totals: Array
    weight: float


def null_fit(rows: Rows, loss: Loss, n_classes: int, family: Family | None, intercept: bool) -> Null:
    count = n_classes if n_classes > 2 else 1
    theta = np.zeros((count, rows.shape[1] + 1))
    if family is None:
        totals = (
            rows.sum(lambda b: np.bincount(b.y, b.weights if len(b.weights) else None, n_classes), effort=LIGHT) * 1.0
        )
        shares = np.maximum(totals / totals.sum(), 1e-300) if intercept else np.full(n_classes, 1 / n_classes)
        logs = np.log(shares)
        theta[:, -1] = logs - logs.mean() if count > 1 else logs[1] - logs[0]
        return Null(theta, float(-totals @ logs), totals, float(totals.sum()))
    weight, target, offset = rows.sum(_weighted_sums, effort=LIGHT)
    start = np.array([[family.score_near(target / weight) - offset / weight if intercept else 0.0]])
    bare = Objective(_WithoutColumns(rows), loss, 1, np.zeros((2, 0)))
    scale = bare.evaluate(start).value
    if not np.isfinite(scale):
        raise InputError(f"With this offset or without an intercept, the {family.link} link has no valid start.")
    solution = Minimiser(bare, [start], scale, [Plan("diagonal")]).run(Penalty.of(0, NOTHING, 1, intercept), 1e-14)
    theta[:, -1] = solution.theta[0]
    return Null(theta, solution.loss, np.array([weight, target]), float(weight))


def _weighted_sums(block: Block) -> Array:
    weights = block.row_weights()
    return np.array([weights.sum(), weights @ block.y, weights @ block.offset if len(block.offset) else 0])


class _WithoutColumns(MappedRows):
    def __init__(self, rows: Rows) -> None:
        super().__init__(rows, lambda block: replace(block, X=np.empty((len(block), 0))))
        self.shape, self.entries = (rows.shape[0], 0), None


def sampled(rows: Rows, size: float, class_totals: Array | None = None) -> Rows:
    """About `size` rows, weighted to stand for all. Small classes get more than their share."""
    chances = np.array([size / rows.shape[0]])
    if class_totals is not None:
        shares = np.maximum(class_totals / class_totals.sum(), 1e-300)
        chances = np.minimum(1, chances * np.maximum(1, 1 / (4 * len(shares) * shares)))

    def draw(block: Block) -> Block:
        chance = chances[block.y] if len(chances) > 1 else np.broadcast_to(chances, len(block))
        chosen = np.flatnonzero(1 - row_draws(block) < chance)
        part = block.take(chosen)
        return replace(part, weights=part.row_weights() / chance[chosen])

    return rows.thinned(draw)


def rough_standard(rows: Rows, penalty: Penalty, weight: float) -> Array:
    """Means and precisions for `Objective`. A column that is constant here gets a huge precision."""
    moments = column_moments(rows)
    variances = moments.scatter[0] / max(moments.counts[0], 1e-300) + penalty.l2[:-1] / (0.05 * weight)
    return np.array([moments.means[0], 1 / np.maximum(variances, 1e-100)])


def typical_squares(rows: Rows) -> Array | None:
    """Each column's squared spread, from quantiles of a few rows, which no outlier moves."""
    if rows.shape[1] > _MOST_PROBED_COLUMNS:
        return None

    # A few rows are enough, and of a source elsewhere only their quantiles come back.
    def spread(block: Block) -> Array:
        probe = np.sort(as_dense(block.take(np.arange(0, len(block), max(1, len(block) // _PROBED_ROWS))).X), axis=0)
        return np.r_[np.square(probe[len(probe) * 7 // 8 - 1] - probe[len(probe) // 8]) / 5, 1]

    sums = spread(rows.collect()) if isinstance(rows, ArrayRows) else rows.sum(spread, effort=LIGHT)
    return sums[:-1] / sums[-1]


def discriminant_start(objective: Objective, penalty: Penalty, null: Null) -> Array:
    """The rule of LDA, which is the optimum for Gaussian classes, shrunk as the penalty would shrink it."""
    moments = class_moments(objective.rows, len(null.totals), "pooled")
    if not moments.is_finite():
        raise NotFinite
    centre, gaps = centre_and_gaps(moments.counts, moments.means)
    shares = moments.counts / null.weight
    covariance = moments.within() / null.weight
    variances = covariance.diagonal() + shares @ np.square(gaps)
    used = np.flatnonzero(~penalty.fixed[:-1] & ~is_flat(variances, np.abs(centre)))
    ridge = 1e-3 * variances + penalty.l2[:-1] * len(shares) / null.weight
    weights = np.zeros_like(gaps)
    weights[:, used] = solve_factored(
        damped_cholesky((covariance + np.diag(ridge))[np.ix_(used, used)]), gaps[:, used].T
    ).T
    distances = np.vecdot(weights, gaps)
    # Far-apart classes would start so sure of themselves that few rows had any curvature.
    weights *= min(1, 1.5 / max(shares @ distances, 1e-300))
    theta = np.c_[weights, -0.5 * np.vecdot(weights, gaps) - weights @ centre]
    return null.theta + (theta[1:] - theta[:1] if objective.count == 1 else theta - theta.mean(axis=0))


def started(
    rows: Rows, loss: Loss, null: Null, penalty: Penalty, of_classes: bool, given: Array | None = None
) -> Minimiser:
    """A minimiser at the best start that pays for itself."""
    (n_rows, width), count = rows.shape, len(null.theta)
    objective = Objective(rows, loss, count, np.zeros((2, width)))
    plans = objective.plans()
    share = n_rows / 30 if in_memory(rows) else min(n_rows / 30, _MOST_STREAMED_SAMPLE)
    size = max(40 * (width + 1) * count, share, 2000)
    sample = None
    # On a cluster, each pass over a sample costs a round of messages, which only much more data repays.
    if n_rows > 8 * size and n_rows * width > (2**22 if in_memory(rows) else 2**28):
        sample = sampled(rows, size, null.totals if of_classes else None)
    if rows.entries is None or any(plan.form == "pairs" or plan.terms < np.inf for plan in plans):
        objective = replace(objective, standard=rough_standard(sample or rows, penalty, null.weight))

    starts = [null.theta]
    if given is not None:
        starts.insert(0, given * ~penalty.fixed)
    elif sample is not None:
        # One row's worth of ridge keeps a sample that happens to be separable from running away.
        ridge = np.r_[n_rows / size * null.weight / n_rows * 0.05 / objective.standard[1], 0]
        eased = replace(penalty, l2=penalty.l2 + np.where(ridge > 1e-90, ridge, 1) * np.r_[np.ones(width), 0])
        theta = started(sample, loss, null, eased, of_classes).run(eased, 0.05 * null.theta.size / size, 30).theta
        starts = [theta, 0.9 * null.theta + 0.1 * theta, null.theta]
    elif of_classes and penalty.has_intercept and not penalty.has_l1 and _discriminant_pays(rows, plans):
        starts.insert(0, discriminant_start(objective, penalty, null))
    return Minimiser(objective, starts, null.loss, plans, typical_squares(sample or rows))


def _discriminant_pays(rows: Rows, plans: list[Plan]) -> bool:
    """It saves a few iterations, and costs about one Hessian."""
    n_rows, width = rows.shape
    affordable = rows.entries is None or any(plan.form != "diagonal" and plan.cost <= 30 for plan in plans)
    return affordable and width <= min(_MOST_DISCRIMINANT_COLUMNS, n_rows / 2)
