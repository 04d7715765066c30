"""Each rule of `fisherline.rules` inside a program."""

from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.rules import derived
from fisherline.rules.linear import LinearRule
from fisherline.rules.naive import NaiveRule
from fisherline.rules.quadratic import QuadraticRule
from fisherline.store.export.features import Cells, Features
from fisherline.store.export.program import Operand, Value


def scores(rule: Any, features: Features) -> Value:
    program = features.program
    match rule:
        case LinearRule():
            program.check_size(rule.weights.size)
            return _linear(rule.weights, rule.intercept, features)
        case QuadraticRule():
            program.check_size(rule.means.size * rule.shape[1])
            return _quadratic(rule, features)
        case NaiveRule():
            program.check_size(rule.shape[0] * rule.shape[1])
            return _naive(rule, features)
        case derived.SideBySide():
            return program.join([_margin(scores(member, features)) for member in rule.members])
        case derived.Sigmoids():
            return _sigmoids(scores(rule.base, features), rule.clipped)
        case derived.Calibrated():
            base = scores(rule.base, features)
            return (_margin(base) if len(rule.offsets) == 1 else base) * rule.slope + rule.offsets
        case derived.LeastCost():
            return probabilities(scores(rule.base, features)).times(-rule.costs.T)
        case derived.Votes():
            return _votes(scores(rule.base, features), rule.n_classes)
        case derived.Coupled():
            return _coupled(scores(rule.base, features), rule.n_classes)
    if (foreign := getattr(rule, "estimator", None)) is not None:
        raise InputError(f"This model cannot be exported: its members ({type(foreign).__name__}) are not fisherline's.")
    raise InputError(f"A rule of type {type(rule).__name__} cannot be exported.")


def decision(scores: Value) -> Value:
    return scores.then("above", 0.0) if scores.width == 1 else scores.program.best(scores)


def probabilities(scores: Value) -> Value:
    """One score is a log-odds. No exponent is positive, so none overflows."""
    scores = scores * np.array([0.0, 1.0]) if scores.width == 1 else scores
    odds = (scores - scores.program.largest(scores)).then("exp")
    return odds / odds.sum()


def log_sigmoid(scores: Value) -> Value:
    return scores.then("min", 0.0) - ((scores.then("abs") * -1.0).then("exp") + 1.0).then("log")


def _margin(scores: Value) -> Value:
    return scores if scores.width == 1 else scores[1] - scores[0]


def _linear(weights: Array, intercept: Array, features: Features) -> Value:
    program = features.program
    parts = [block.values.times(weights[:, block.positions]) for block in features.numbers]
    for cells in features.cells:
        picked = program.look_up(cells.code, cells.table(weights[:, cells.positions], average_unseen=True))
        parts.append(picked if cells.scale is None else picked * cells.scale)
    return program.total(parts) + intercept


def _quadratic(rule: QuadraticRule, features: Features) -> Value:
    distances = []
    for mean, factor in zip(rule.means, rule.factors, strict=True):
        factor = np.diag(factor) if factor.ndim == 1 else factor
        distances.append(_linear(factor.T, -mean @ factor, features).then("square").sum())
    return features.program.join(distances) * -0.5 + rule.intercept


def _naive(rule: NaiveRule, features: Features) -> Value:
    """The features made from a surprising value are left out."""
    program = features.program
    parts = np.array(
        [
            np.zeros(rule.shape) if part is None else part
            for part in (rule.offsets, rule.slopes, rule.means, rule.factors)
        ]
    )
    sums = []
    for block in features.numbers:
        x = block.values if rule.threshold is None else block.values.then("above", rule.threshold)
        terms = [_evidence(x, *of_class) for of_class in parts[:, :, block.positions].swapaxes(0, 1)]
        if block.surprised is not None:
            terms = [block.surprised.then("where", 0.0, each) for each in terms]
        sums.append(program.join([each.sum() for each in terms]))
    sums += [_naive_cells(cells, parts[:, :, cells.positions], rule.threshold) for cells in features.cells]
    return program.total(sums) + rule.log_priors


def _evidence(x: Value, offsets: Operand, slopes: Operand, means: Operand, factors: Operand) -> Value:
    return x * slopes + offsets - ((x - means) * factors).then("square") * 0.5


def _naive_cells(cells: Cells, parts: Array, threshold: float | None) -> Value:
    offsets, slopes, means, factors = parts

    def evidence_at(x: float) -> Array:
        x = x if threshold is None else float(x > threshold)
        return offsets + slopes * x - np.square((x - means) * factors) / 2

    def picked(entries: Array) -> Value:
        return cells.code.program.look_up(cells.code, cells.table(entries, average_unseen=False))

    # The other features of the term are 0. Subtracting a feature's own part from the total would cancel digits.
    padded = np.pad(evidence_at(0), ((0, 0), (1, 1)))
    others = padded.cumsum(axis=1)[:, :-2] + padded[:, ::-1].cumsum(axis=1)[:, ::-1][:, 2:]
    if cells.scale is None:
        return picked(others + evidence_at(1))
    x = cells.scale if threshold is None else cells.scale.then("above", threshold)
    return cells.surprised.then("where", 0.0, _evidence(x, *map(picked, (others + offsets, slopes, means, factors))))


def _clip(chances: Value, least: float) -> Value:
    return chances.then("max", least).then("min", 1 - least)


def _sigmoids(scores: Value, clipped: bool) -> Value:
    if not clipped:
        return scores if scores.width == 1 else log_sigmoid(scores)
    chances = _clip((scores + 1.0) / 2.0, 1e-15)
    return (chances / (1.0 - chances) if scores.width == 1 else chances).then("log")


def _votes(margins: Value, count: int) -> Value:
    margins.program.check_size(count * margins.width)
    first, second = np.triu_indices(count, 1)
    classes = np.arange(count)[:, None]
    signs = (classes == second).astype(float) - (classes == first)
    # Each class starts with the votes of the pairs in which it is first, and gives up those that it loses.
    votes, sums = margins.then("above", 0.0).times(signs) + (signs < 0).sum(axis=1), margins.times(signs)
    return votes + sums / ((sums.then("abs") + 1.0) * 3.0)


def _coupled(margins: Value, count: int) -> Value:
    program, (first, second) = margins.program, np.triu_indices(count, 1)
    program.check_size(count**3)
    wins = _clip(log_sigmoid(margins).then("exp"), derived.LEAST_PAIR_CHANCE)
    losses, classes = 1.0 - wins, np.arange(count)[:, None]
    beaten = program.join([wins, losses]).then("square")
    diagonal = beaten.times(1.0 * (classes == np.r_[first, second]))
    entries = program.join([1.0 - wins * losses, diagonal + 1.0, wins[0] * 0.0 + 1.0])
    places = np.full((count, count + 1), entries.width - 1)
    places[first, second] = places[second, first] = np.arange(len(first))
    places[np.arange(count), np.arange(count)] = len(first) + np.arange(count)
    system = entries[places.ravel()]
    # Gauss-Jordan elimination, which needs no pivoting on a positive definite system. Each step drops the first
    # column and moves the first row to the end.
    for width in range(count + 1, 1, -1):
        at = np.arange(count * width).reshape(count, width)
        pivot = system[at[0, 1:]] / system[0]
        multiples = system[at[1:, 0].repeat(width - 1)] * pivot[np.tile(np.arange(width - 1), count - 1)]
        system = program.join([system[at[1:, 1:].ravel()] - multiples, pivot])
    return system.then("max", 1e-300).then("log")
