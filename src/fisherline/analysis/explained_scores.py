"""One class's lead over another as a quadratic in the features, and its parts by original column."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from fisherline.arrays import Array, Csr, Matrix, as_dense
from fisherline.errors import InputError
from fisherline.rules.derived import SideBySide, Votes
from fisherline.rules.linear import LinearRule
from fisherline.rules.naive import NaiveRule
from fisherline.rules.quadratic import QuadraticRule
from fisherline.tables.basis import Basis
from fisherline.tables.column import Numeric
from fisherline.tables.schema import Schema


@dataclass(frozen=True)
class Score:
    """weights . x + intercept - the sum over `squares` (sign, mean, F) of sign |(x - mean) F|^2 / 2."""

    weights: Array
    intercept: float
    squares: tuple[tuple[int, Array, Array], ...] = ()

    def __neg__(self) -> "Score":
        return Score(-self.weights, -self.intercept, tuple((-sign, *rest) for sign, *rest in self.squares))  # type: ignore[misc]

    def __sub__(self, other: "Score") -> "Score":
        return Score(self.weights - other.weights, self.intercept - other.intercept, self.squares + (-other).squares)

    def at(self, row: Array) -> float:
        squares = (sign * np.square(_times(row - mean, factor)).sum() for sign, mean, factor in self.squares)
        return float(row @ self.weights + self.intercept - sum(squares) / 2)

    def slopes(self, X: Matrix, baseline: Array) -> Array:
        """The gradient halfway from the baseline. Times the step, it gives a quadratic's Shapley values."""
        if not self.squares:
            return self.weights[None]
        middle = (as_dense(X) + baseline) / 2
        return self.weights - sum(sign * _times(_times(middle - mean, F), F.T) for sign, mean, F in self.squares)


def _times(rows: Array, factor: Array) -> Array:
    return rows @ factor if factor.ndim == 2 else rows * factor


def lead(rule: Any, toward: int, versus: int) -> Score:
    """One class's score less another's. Under votes, it is the margin of the member that judges that pair."""
    if isinstance(rule, Votes):
        low, high = sorted((toward, versus))
        margin = _score(rule.base, low * (2 * rule.n_classes - low - 1) // 2 + high - low - 1)
    elif rule.shape[0] == 1:
        margin = _score(rule, 0)
    else:
        return _score(rule, toward) - _score(rule, versus)
    return margin if toward > versus else -margin


def _score(rule: Any, k: int) -> Score:
    zeros = np.zeros(rule.shape[1])
    match rule:
        case LinearRule():
            return Score(rule.weights[k], rule.intercept[k])
        case QuadraticRule():
            return Score(zeros, rule.intercept[k], ((1, rule.means[k], rule.factors[k]),))
        case NaiveRule():
            intercept = rule.log_priors[k] + (0 if rule.offsets is None else rule.offsets[k].sum())
            squares = () if rule.means is None or rule.factors is None else ((1, rule.means[k], rule.factors[k]),)
            return Score(zeros if rule.slopes is None else rule.slopes[k], intercept, squares)
        case SideBySide():
            return lead(rule.members[k], 1, 0)
    name = type(getattr(rule, "estimator", rule)).__name__
    raise InputError(f"The scores of {name} are not known to be a sum over columns, so they cannot be explained.")


def yes_no_threshold(rule: Any) -> float | None:
    """The value above which Bernoulli naive Bayes takes a feature as a yes."""
    rule = rule.base if isinstance(rule, Votes) else rule
    members = rule.members if isinstance(rule, SideBySide) else [rule]
    return next((each.threshold for each in members if isinstance(each, NaiveRule)), None)


def _outer(factors: list[Array]) -> Array:
    return functools.reduce(lambda a, b: (a[:, :, None] * b[:, None, :]).reshape(len(a), -1), factors)


class Attribution:
    """Shares out a score's change from a baseline row among the columns.

    With `as_given`, derived features are not products of the others any more, and their columns share them equally.
    """

    def __init__(self, schema: Schema | None, average: Array, as_given: bool = False) -> None:
        self.schema, self.baseline = schema, average.astype(float)
        self._products = schema is not None and not as_given and bool(schema.interactions or schema.basis)
        self._owners: Any = None
        if schema is None or schema.is_plain:
            return
        self._place = {name: j for j, name in enumerate(schema.names)}
        self._terms = schema.terms[: len(schema.columns)] if self._products else schema.terms
        entries = [(f, self._place[c], 1 / len(t.columns)) for t in self._terms for c in t.columns for f in t.features]
        features, columns, shares = zip(*entries, strict=True)
        self._owners = sparse.csr_array((shares, (features, columns)), shape=(len(average), len(schema.columns)))
        if self._products:
            row = self.baseline[None]
            derived = [_outer([self._factor(row, name) for name in each]) for each in schema.interactions]
            if schema.basis:
                derived.append(schema.basis.expand(self._numbers(row, schema.basis)))
            self.baseline[self._terms[-1].features.stop :] = np.hstack(derived)[0]

    def parts(self, score: Score, X: Matrix) -> Array:
        """(rows, columns), adding up to each row's score less the baseline's."""
        slopes = score.slopes(X, self.baseline)
        if isinstance(X, Csr) and not score.squares and self._owners is not None:
            weighted = self._owners * score.weights[:, None]
            parts = (X.to_scipy() @ weighted).toarray() - self.baseline @ weighted
        else:
            parts = (as_dense(X) - self.baseline) * slopes
            parts = parts if self._owners is None else parts @ self._owners
        if self._products:
            self._add_derived(parts, X, slopes)
        return parts

    def _factor(self, X: Matrix, name: str) -> Array:
        assert self.schema is not None
        features = self._terms[self._place[name]].features
        span = slice(
            features.start, features.start + 1 if isinstance(self.schema.by_name[name], Numeric) else features.stop
        )
        return X.to_scipy()[:, span].toarray() if isinstance(X, Csr) else X[:, span].astype(float)

    def _numbers(self, X: Matrix, basis: Basis) -> Array:
        return np.hstack([self._factor(X, name) for name in basis.columns])

    def _add_derived(self, parts: Array, X: Matrix, slopes: Array) -> None:
        assert self.schema is not None
        schema, row = self.schema, self.baseline[None]
        for term in schema.terms[len(schema.columns) :][: len(schema.interactions)]:
            ends, starts = ([self._factor(M, name) for name in term.columns] for M in (X, row))
            shares = _product_parts(starts, ends, slopes[:, term.features.start : term.features.stop])
            for name, share in zip(term.columns, shares, strict=True):
                parts[:, self._place[name]] += share
        if basis := schema.basis:
            shares = _basis_parts(basis, self._numbers(row, basis), self._numbers(X, basis), slopes[:, -basis.width :])
            parts[:, [self._place[name] for name in basis.columns]] += shares


def _product_parts(starts: list[Array], ends: list[Array], slopes: Array) -> Array:
    """Each factor's Shapley value: its step times the others' product, averaged along the way. (factors, rows)."""
    steps = [end - start for start, end in zip(starts, ends, strict=True)]
    parts = np.zeros((len(steps), len(steps[0])))
    for node, weight in zip(*_nodes((len(steps) + 1) // 2), strict=True):
        there = [start + (node + 1) / 2 * step for start, step in zip(starts, steps, strict=True)]
        for at, step in enumerate(steps):
            parts[at] += weight / 2 * np.vecdot(_outer([*there[:at], step, *there[at + 1 :]]), slopes)
    return parts


_nodes = functools.cache(np.polynomial.legendre.leggauss)


def _basis_parts(basis: Basis, start: Array, end: Array, slopes: Array) -> Array:
    """(rows, the basis's columns)."""
    z0, z = (start - basis.centre) / basis.scale, (end - basis.centre) / basis.scale
    if basis.kind == "spline":
        owners = np.eye(len(basis.columns))[basis.table[:, 0].astype(int)]
        return ((basis.expand(end) - basis.expand(start)) * slopes) @ owners
    if basis.kind == "rbf":
        # The exponent is a sum over columns, so a bump's change is shared as the exponent's is.
        def exponent(points: Array) -> Array:
            squares = np.square(points).sum(axis=1)[:, None] + np.square(basis.table).sum(axis=1)
            return (2 * points @ basis.table.T - squares) / basis.bandwidth

        first, last = exponent(z0), exponent(z)
        gap = np.maximum(abs(last - first), 1e-300)
        rates = slopes * np.exp(np.maximum(first, last)) * -np.expm1(-gap) / gap / basis.bandwidth
        return (z - z0) * (2 * rates @ basis.table - (z + z0) * rates.sum(axis=1)[:, None])
    parts = np.zeros(z.shape)
    for feature, entry in enumerate(basis.table):
        factors = entry[entry >= 0]
        shares = _product_parts([z0[:, [j]] for j in factors], [z[:, [j]] for j in factors], slopes[:, [feature]])
        for j, share in zip(factors, shares, strict=True):
            parts[:, j] += share
    return parts
