"""Where to start Newton's method: from no features, from the discriminant rule, or from a fit on a sample."""

from dataclasses import dataclass, replace

import numpy as np

from fisherline.arrays import Array, as_dense
from fisherline.errors import InputError
from fisherline.losses.families import Family
from fisherline.losses.kinds import Loss
from fisherline.rows.source import LIGHT, NOTHING, ArrayRows, Block, MappedRows, Rows, in_memory, row_draws
from fisherline.rules.apply import NotFinite
from fisherline.solvers.factoring import is_flat, solve_factored
from fisherline.solvers.metric import damped_cholesky
from fisherline.solvers.newton import Minimiser
from fisherline.solvers.objective import Objective
from fisherline.solvers.penalty import Penalty
from fisherline.solvers.plans import Plan
from fisherline.summaries.moments import Moments, centre_and_gaps, class_moments

_PROBED_ROWS, _MOST_PROBED_COLUMNS = 64, 20_000
_MOST_DISCRIMINANT_COLUMNS = 1000
_MOST_STREAMED_SAMPLE = 100_000
_STANDARD_ROWS = 2000
_MOST_EXACT_ROWS = 20_000


def as_one_class(rows: Rows) -> Rows:
    return MappedRows(rows, lambda block: replace(block, y=np.zeros(len(block), np.int32)))


def column_moments(rows: Rows, spread: str = "diagonal") -> Moments:
    """Of all rows as one class."""
    return _checked(class_moments(as_one_class(rows), 1, "diagonal" if spread == "diagonal" else "pooled"))


def _checked(moments: Moments) -> Moments:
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
    # What a negligible gain is measured against.
    scale: float


def _scale(loss: float, terms: float) -> float:
    """The loss, unless that is only the rounding of its `terms`, as when all rates are equal."""
    return loss if loss > 1e-12 * terms else terms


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
        return Null(theta, value := float(-totals @ logs), totals, float(totals.sum()), value)
    weight, target, offset, offset_rows = rows.sum(_weighted_sums, effort=LIGHT)
    start = np.array([[family.score_near(target / weight) - offset / weight if intercept else 0.0]])
    bare = Objective(_WithoutColumns(rows), loss, 1, np.zeros((2, 0)))
    scale = bare.evaluate(start).value
    if not np.isfinite(scale):
        raise InputError(f"With this offset or without an intercept, the {family.link} link has no valid start.")
    terms = 0.0 if family.power == 0 else weight * float(target / weight or 1) ** (2 - (family.power or 1))
    if intercept and (offset_rows or abs(family.mean(start)[0, 0] * weight - target) > 1e-13 * abs(target)):
        solution = Minimiser(bare, [start], _scale(scale, terms)).run(Penalty.of(0, NOTHING, 1, intercept), 1e-14)
        start, scale = solution.theta, solution.loss
    theta[:, -1] = start[0]
    return Null(theta, scale, np.array([weight, target]), float(weight), _scale(scale, terms))


def _weighted_sums(block: Block) -> Array:
    """Of the weights, the targets and the offsets; and the number of offsets."""
    weights, vectors = block.weights, (block.y, block.offset)
    sums = [weights @ each if len(weights) and len(each) else each.sum() for each in vectors]
    return np.array([weights.sum() if len(weights) else len(block), *sums, len(block.offset)])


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

    if in_memory(rows) and chances.max() == chances.min() < 1:
        # One row from each of equal stretches, which spares a pass.
        count = int(size)
        places = (np.arange(count) + np.random.default_rng(0).random(count)) * (rows.shape[0] / count)
        part = rows.collect().take(np.minimum(places.astype(np.int64), rows.shape[0] - 1))
        return ArrayRows(replace(part, weights=part.row_weights() * (rows.shape[0] / count)))

    def draw(block: Block) -> Block:
        chance = chances[block.y] if len(chances) > 1 else np.broadcast_to(chances, len(block))
        chosen = np.flatnonzero(1 - row_draws(block) < chance)
        part = block.take(chosen)
        return replace(part, weights=part.row_weights() / chance[chosen])

    return rows.thinned(draw)


def _centre_and_variances(moments: Moments) -> tuple[Array, Array, Array]:
    """Of all classes together, and between them each class's mean less the centre."""
    centre, gaps = centre_and_gaps(np.maximum(moments.counts, 1e-300 * (not moments.counts.any())), moments.means)
    squares = moments.squares()[0] + moments.counts @ np.square(gaps)
    return centre, gaps, squares / max(moments.counts.sum(), 1e-300)


def _rough_standard(moments: Moments, penalty: Penalty, weight: float) -> Array:
    """Means and precisions for `Objective`. A column that is constant here gets a huge precision."""
    centre, _, variances = _centre_and_variances(moments)
    return np.array([centre, 1 / np.maximum(variances + penalty.l2[:-1] / (0.05 * weight), 1e-100)])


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


def _discriminant_start(moments: Moments, penalty: Penalty, null: Null) -> Array:
    """The rule of LDA, which is the optimum for Gaussian classes, shrunk as the penalty would shrink it."""
    (centre, gaps, variances), shares = _centre_and_variances(moments), moments.counts / null.weight
    covariance = moments.within() / null.weight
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
    return null.theta + (theta[1:] - theta[:1] if len(null.theta) == 1 else theta - theta.mean(axis=0))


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
    if n_rows > 8 * size and (n_rows * (width + 16 * count) > 2**20 if in_memory(rows) else n_rows * width > 2**28):
        sample = sampled(rows, size, null.totals if of_classes else None)
    by_class = None
    plain = of_classes and penalty.has_intercept and not penalty.has_l1
    if plain and given is None and sample is None and _discriminant_pays(rows, plans):
        by_class = _checked(class_moments(rows, len(null.totals), "pooled"))
    if rows.entries is None or any(plan.form == "pairs" or plan.terms < np.inf for plan in plans):
        few = rows.entries is None and in_memory(rows) and n_rows > 4 * _STANDARD_ROWS
        moments = by_class or column_moments(sample or (sampled(rows, _STANDARD_ROWS) if few else rows))
        objective = replace(objective, standard=_rough_standard(moments, penalty, null.weight))

    starts = [null.theta]
    if given is not None:
        starts.insert(0, given * ~penalty.fixed)
    elif sample is not None:
        # One row's worth of ridge keeps a sample that happens to be separable from running away.
        ridge = np.r_[n_rows / size * null.weight / n_rows * 0.05 / objective.standard[1], 0]
        eased = replace(penalty, l2=penalty.l2 + np.where(ridge > 1e-90, ridge, 1) * np.r_[np.ones(width), 0])
        theta = started(sample, loss, null, eased, of_classes).run(eased, 0.05 * null.theta.size / size, 30).theta
        starts = [theta, 0.9 * null.theta + 0.1 * theta, null.theta]
    elif by_class is not None:
        starts.insert(0, _discriminant_start(by_class, penalty, null))
    typical, many = typical_squares(sample or rows), n_rows > _MOST_EXACT_ROWS
    return Minimiser(objective, starts, null.scale, plans, typical, thrifty=many, sparse=rows.entries is not None)


def _discriminant_pays(rows: Rows, plans: list[Plan]) -> bool:
    """It saves a few iterations, and costs about one Hessian."""
    n_rows, width = rows.shape
    affordable = rows.entries is None or any(plan.form != "diagonal" and plan.cost <= 30 for plan in plans)
    return affordable and width <= min(_MOST_DISCRIMINANT_COLUMNS, n_rows / 2)
