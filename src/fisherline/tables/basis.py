"""Fixed basis functions of the numeric columns, added beside them.

All work on standardised columns z, so a column's unit and origin do not matter.
"""

import itertools
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.limits import MAX_MATRIX_ORDER

DEFAULT_SIZES = {"poly": 2, "spline": 5, "rbf": 100}
_MOST_CLUSTERED = 20_000


@dataclass(frozen=True)
class Basis:
    """`table` depends on the kind.

    poly: one row for each monomial of degree two or more, listing its factors, padded with -1.
    spline: (column, knot, last knot but one, last knot) for each natural cubic spline.
    rbf: the centre c of each exp(-|z - c|^2 / bandwidth).
    """

    kind: str
    columns: tuple[str, ...]
    centre: Array
    scale: Array
    table: Array
    bandwidth: float = 1.0

    @property
    def width(self) -> int:
        return len(self.table)

    def sources(self) -> list[tuple[str, ...]]:
        """The columns that each feature is made from, with repeats."""
        if self.kind == "poly":
            return [tuple(self.columns[j] for j in factors if j >= 0) for factors in self.table]
        if self.kind == "spline":
            return [(self.columns[int(j)],) for j in self.table[:, 0]]
        return [self.columns] * self.width

    def feature_names(self) -> list[str]:
        if self.kind == "poly":
            powers = (Counter(factors).items() for factors in self.sources())
            return ["*".join(name + (f"^{power}" if power > 1 else "") for name, power in each) for each in powers]
        if self.kind == "spline":
            groups = itertools.groupby(self.sources())
            return [f"{name} (spline {k})" for (name,), group in groups for k, _ in enumerate(group, 1)]
        return [f"rbf {k}" for k in range(1, self.width + 1)]

    def expand(self, values: Array) -> Array:
        """(n, columns) to (n, width), column-major."""
        z = ((values - self.centre) / self.scale).T
        if self.kind == "rbf":
            out = 2 * self.table @ z
            out -= np.square(z).sum(axis=0)
            out -= np.square(self.table).sum(axis=1)[:, None]
            return np.exp(out / self.bandwidth, out=out).T
        out = np.empty((self.width, len(values)))
        for feature, entry in zip(out, self.table, strict=True):
            feature[:] = (
                z[entry[entry >= 0]].prod(axis=0) if self.kind == "poly" else _spline(z[int(entry[0])], *entry[1:])
            )
        return out.T


def _spline(z: Array, knot: float, before_last: float, last: float) -> Array:
    """Equation 5.4 of The Elements of Statistical Learning, with the straight part past the last knot written out."""
    inside = np.minimum(z, last)
    first, second = np.maximum(inside - knot, 0), np.maximum(inside - before_last, 0)
    curve = first * first * first / (last - knot) - second * second * second / (last - before_last)
    return curve + 3 * (before_last - knot) * (z - inside)


def fit_basis(spec: str, names: list[str], values: Array, weights: Array) -> Basis:
    """`spec` is poly, spline or rbf, with an optional ":degree", ":knots" or ":centres"."""
    kind, _, size_text = spec.partition(":")
    least = {"poly": 2, "spline": 3, "rbf": 1}.get(kind)
    if least is None or (size_text and not (size_text.isdecimal() and len(size_text) < 10 and int(size_text) >= least)):
        raise InputError(
            f"The basis {spec!r} is not poly[:DEGREE from 2], spline[:KNOTS from 3] or rbf[:CENTRES from 1]."
        )
    size = int(size_text or DEFAULT_SIZES[kind])
    values, weights = values[weights > 0], weights[weights > 0]
    low, high = values.min(axis=0), values.max(axis=0)
    two_valued = ((values == low) | (values == high)).all(axis=0)
    usable = ~two_valued if kind == "spline" else low < high
    if not usable.any():
        raise InputError("A basis needs a numeric column that varies, and a spline one with three or more values.")
    values, width = values[:, usable], int(usable.sum())
    count = (
        size if kind == "rbf" else width * (size - 2) if kind == "spline" else math.comb(width + min(size, 99), width)
    )
    if count > MAX_MATRIX_ORDER or (kind == "poly" and size > 20):
        raise InputError(
            f"The basis {spec!r} on {width:,} columns is past the limit of {MAX_MATRIX_ORDER:,} features and degree 20."
        )
    centre = np.average(values, axis=0, weights=weights)
    scale = np.sqrt(np.average(np.square(values - centre), axis=0, weights=weights))
    z = (values - centre) / scale
    columns = tuple(itertools.compress(names, usable))
    if kind == "poly":
        return Basis(kind, columns, centre, scale, _monomials(two_valued[usable], size))
    if kind == "spline":
        return Basis(kind, columns, centre, scale, _knots(z, weights, size))
    # Standardised rows lie at a mean squared distance of twice the width from each other.
    return Basis(kind, columns, centre, scale, _centres(z, weights, size), float(width))


def _monomials(two_valued: Array, degree: int) -> Array:
    """The square of a two-valued column adds nothing, so it is not made."""
    table = [
        factors + (-1,) * (degree - order)
        for order in range(2, degree + 1)
        for factors in itertools.combinations_with_replacement(range(len(two_valued)), order)
        if not any(a == b and two_valued[a] for a, b in itertools.pairwise(factors))
    ]
    return np.array(table, np.int64).reshape(-1, degree)


def _knots(z: Array, weights: Array, count: int) -> Array:
    table = []
    levels = np.linspace(0.05, 0.95, count)
    for j, column in enumerate(z.T):
        knots = np.unique(np.quantile(column, levels, weights=weights, method="inverted_cdf"))
        if len(knots) < 3:
            # Most rows share one value, so place the knots among the distinct values.
            knots = np.unique(np.quantile(np.unique(column), levels, method="inverted_cdf"))
        table += [(j, knot, *knots[-2:]) for knot in knots[:-2]]
    return np.array(table).reshape(-1, 4)


def _centres(z: Array, weights: Array, count: int) -> Array:
    from sklearn.cluster import KMeans

    # Distinct rows in sorted order make the centres independent of row order, and weights equal to repeats.
    points, inverse = np.unique(z, axis=0, return_inverse=True)
    weights = np.bincount(inverse.ravel(), weights)
    chosen = np.sort(np.random.default_rng(0).permutation(len(points))[:_MOST_CLUSTERED])
    # Well under one centre a row, or the model file would hold the rows.
    clusters = KMeans(max(1, min(count, len(chosen) // 5)), n_init=1, max_iter=20, random_state=0)
    return clusters.fit(points[chosen], sample_weight=weights[chosen]).cluster_centers_
