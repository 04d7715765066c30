"""A factor F of the shared precision, F F' = Sigma^-1, made usable whatever the data.

A column that is constant, or determined by earlier ones, is left out. Where the classes differ along a
direction in which none of them varies, the textbook rule is undefined. If that direction is a single
column it gets a small variance; otherwise the correlations are shrunk.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fisherline.arrays import Array
from fisherline.rows.source import Rows
from fisherline.solvers import shrinkage
from fisherline.solvers.factoring import (
    GRAM_NOISE,
    ROUNDING,
    cholesky,
    independent_columns,
    is_flat,
    solve_factored,
    solve_lower,
)
from fisherline.solvers.findings import Finding, constant_columns, redundant_columns
from fisherline.summaries.kept_rows import KeptRows
from fisherline.summaries.moments import Moments

# Up to this many columns, kept rows are solved as a square matrix, which can name redundant columns.
_SQUARE_ORDER = 512


class Whitener(Protocol):
    features: Array

    def forward(self, rows: Array) -> Array:
        """(r, p) differences of rows to (r, q) coordinates with unit covariance: rows F."""
        ...

    def backward(self, directions: Array) -> Array:
        """(r, q) directions in those coordinates to (r, p) coefficients: directions F'."""
        ...


@dataclass
class Triangular:
    features: Array
    scale: Array
    factor: Array
    width: int

    def forward(self, rows: Array) -> Array:
        return solve_lower(self.factor, (rows[:, self.features] * self.scale).T).T

    def backward(self, directions: Array) -> Array:
        coefficients = np.zeros((len(directions), self.width))
        coefficients[:, self.features] = solve_lower(self.factor, directions.T, transposed=True).T * self.scale
        return coefficients


@dataclass
class OnSpan:
    """F itself, with as few columns as the rows that it will be given span."""

    features: Array
    factor: Array

    def forward(self, rows: Array) -> Array:
        return rows @ self.factor

    def backward(self, directions: Array) -> Array:
        return directions @ self.factor.T


class LowRank:
    """For Sigma = D + R' A^2 R, with U = A R D^-1/2 and L L' = I + U U': F = D^-1/2 (I - U' L'^-1 (L + I)^-1 U)."""

    def __init__(self, rows: KeptRows, shrunk: shrinkage.Shrunk, diagonal: Array, features: Array) -> None:
        self.rows, self.features = rows, features
        self.scale = np.zeros((len(diagonal), 1))
        self.scale[features, 0] = diagonal[features] ** -0.5
        kept = np.broadcast_to(shrunk.kept, rows.counts.shape)
        self.row_scale = np.sqrt(kept[rows.codes, None] / rows.counts.sum())
        gram = rows.gram(self.scale[:, 0]) if shrunk.gram is None else shrunk.gram
        system = gram * self.row_scale
        system *= self.row_scale.T
        system.flat[:: len(system) + 1] += 1
        self.factor = cholesky(system)

    @cached_property
    def _raised(self) -> Array:
        """L + I."""
        raised = np.array(self.factor, order="F")
        raised[np.diag_indices(len(raised))] += 1
        return raised

    def _less_correction(self, columns: Array, transposed: bool) -> Array:
        assert self.factor is not None
        first, second = self._raised, self.factor
        if transposed:
            first, second = second, first
        reduced = self.row_scale * self.rows.times(self.scale * columns)
        reduced = solve_lower(second, solve_lower(first, reduced), transposed=True)
        return columns - self.scale * self.rows.transposed_times(self.row_scale * reduced)

    def forward(self, rows: Array) -> Array:
        return self._less_correction(self.scale * rows.T, transposed=True).T

    def backward(self, directions: Array) -> Array:
        return (self.scale * self._less_correction(directions.T, transposed=False)).T


@dataclass
class Whitening:
    """`textbook` says that the covariance is the sample's own, on `whitener.features`."""

    whitener: Whitener
    shrunk: shrinkage.Shrunk
    variances: Array
    textbook: bool
    findings: list[Finding] = field(default_factory=list)


def whiten(
    summary: Moments | KeptRows,
    gaps: Array,
    method: Any = None,
    references: Array | None = None,
    noise: float = GRAM_NOISE,
    rows: Rows | None = None,
    wanted: Array | None = None,
) -> Whitening:
    """Factor the maximum-likelihood covariance, shrunk by `method`.

    `gaps` (K, p) are the class means less their centre. `references` marks features known to be
    redundant, which an unshrunk fit leaves out silently. "auto" and covariance estimators need `rows`.
    For many sparse columns, the factor may hold only on the span of `wanted`, by default the gaps.
    """
    if isinstance(summary, KeptRows) and summary.is_tall and method == "oas":
        summary = summary.moments()
    counts = summary.counts
    total = counts.sum()
    variances = summary.squares().sum(axis=0) / total
    between = (counts / total) @ np.square(gaps)
    magnitudes = np.abs(summary.means).max(axis=0)
    varying = ~is_flat(variances, magnitudes)
    shrunk = _shrink(summary, variances, varying, method, rows)

    findings = []
    used, diagonal = np.ones(len(variances), bool), shrunk.added
    plain = shrunk.intensity == 0
    if plain and references is not None:
        used &= ~references
    if not varying.all():
        own = 0 if shrunk.scatter is None else shrunk.scatter.diagonal() / total
        flat = ~varying & is_flat(shrunk.added + own, magnitudes)
        constant = flat & is_flat(between, magnitudes)
        if (constant & used).any():
            findings.append(constant_columns(np.flatnonzero(constant & used)))
        used &= ~constant
        if (separating := flat & used).any():
            # As if one of the rows had shown the column's whole spread.
            diagonal = np.where(separating, between / max(total, 10), diagonal)
            findings.append(Finding(_SEPARATING, np.flatnonzero(separating)))
            plain = False
    features = np.flatnonzero(used)

    if isinstance(summary, KeptRows) and summary.is_sparse and shrunk.scatter is None and np.ndim(shrunk.kept) == 0:
        from fisherline.solvers.iterative import factor_on_span

        wanted = spanning(gaps, counts) if wanted is None else wanted
        on_span = factor_on_span(summary, shrunk.kept, diagonal, features, wanted, noise)
        if on_span is not None:
            return Whitening(OnSpan(features, on_span), shrunk, variances, plain, findings)
        summary = summary.moments() if summary.is_tall else summary

    if isinstance(summary, KeptRows) and len(features) > max(_SQUARE_ORDER, len(summary.codes)):
        if shrunk.scatter is None and diagonal[features].all():
            low_rank = LowRank(summary, shrunk, diagonal, features)
            if low_rank.factor is not None:
                return Whitening(low_rank, shrunk, variances, False, findings)
        if shrunk.scatter is None:
            return _regularised(summary, gaps, noise)

    covariance = _scatter_block(summary, shrunk, features) / total
    covariance.flat[:: len(features) + 1] += diagonal[features]
    scale = covariance.diagonal() ** -0.5
    covariance *= scale
    covariance *= scale[:, None]
    floors = noise + np.square(ROUNDING * magnitudes[features] * scale)
    kept, factor = independent_columns(covariance, floors)
    if len(kept) < len(features):
        dropped = np.setdiff1d(np.arange(len(features)), kept)
        combinations = solve_factored(factor, covariance[np.ix_(kept, dropped)])
        scaled_gaps = gaps[:, features] * scale
        left = (counts / total) @ np.square(scaled_gaps[:, dropped] - scaled_gaps[:, kept] @ combinations)
        floors = floors + noise * between[features] * scale**2
        if method != "oas" and (left > 100 * (floors[dropped] + floors[kept] @ np.square(combinations))).any():
            return _regularised(summary, gaps, noise, features[dropped])
        findings.append(redundant_columns(features[dropped]))
    whitener = Triangular(features[kept], scale[kept], factor, len(variances))
    return Whitening(whitener, shrunk, variances, plain, findings)


def spanning(gaps: Array, counts: Array) -> Array:
    """The gaps but for the largest class's, which the others determine."""
    return np.delete(gaps, counts.argmax(), axis=0)


_SEPARATING = (
    "No spread within any class, yet different between them: {features}. "
    "This alone tells classes apart, so check that it does not give the answer away."
)


def _regularised(summary: Moments | KeptRows, gaps: Array, noise: float, dependent: Any = ()) -> Whitening:
    result = whiten(summary, gaps, "oas", noise=noise)
    freedom = summary.counts.sum() - np.count_nonzero(summary.counts)
    if len(dependent) == 0 or freedom < gaps.shape[1]:
        cause = f"There are too few rows ({summary.counts.sum():,.6g}) for {gaps.shape[1]:,} columns"
    else:
        cause = "Within each class, earlier columns determine {features}"
    remedy = f"so the correlations were shrunk by {result.shrunk.intensity:.3g} (OAS)."
    result.findings.append(Finding(f"{cause}, {remedy}", dependent))
    return result


def _shrink(
    summary: Moments | KeptRows, variances: Array, varying: Array, method: Any, rows: Rows | None
) -> shrinkage.Shrunk:
    if isinstance(method, shrinkage.Shrunk):
        return method
    if method == "oas":
        return shrinkage.oracle_approximating(summary, variances, varying)
    if method == "auto" or hasattr(method, "fit"):
        assert rows is not None
        return (
            shrinkage.ledoit_wolf(summary, rows) if method == "auto" else shrinkage.estimated_by(method, summary, rows)
        )
    return shrinkage.fixed(variances, method or 0.0)


def _scatter_block(summary: Moments | KeptRows, shrunk: shrinkage.Shrunk, features: Array) -> Array:
    if shrunk.scatter is None and isinstance(summary, KeptRows) and not summary.is_tall:
        kept = np.broadcast_to(shrunk.kept, summary.counts.shape)
        residuals = summary.residuals(features) * np.sqrt(kept[summary.codes, None])
        return residuals.T @ residuals
    scatter = shrunk.kept * summary.within() if shrunk.scatter is None else shrunk.scatter
    return scatter if len(features) == len(scatter) else scatter[np.ix_(features, features)]


def shrunk_covariance(summary: Moments | KeptRows, kept: Any, added: Array, scatter: Array | None) -> Array:
    scatter = _scatter_block(summary, shrinkage.Shrunk(np.nan, kept, added, scatter), np.arange(len(added)))
    return scatter / summary.counts.sum() + np.diag(added)
