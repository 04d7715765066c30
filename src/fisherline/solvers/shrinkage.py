"""Shrunk estimates of the shared covariance.

Each is sum_k kept[k] S_k / n + diag(added), for S_k the scatter of class k and n the total weight.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fisherline.arrays import Array, as_dense
from fisherline.rows.source import ArrayRows, Block, MappedRows, Rows, in_memory
from fisherline.rows.threads import ordered_map
from fisherline.solvers.factoring import is_flat
from fisherline.summaries.kept_rows import KeptRows
from fisherline.summaries.moments import Moments, class_moments


@dataclass(frozen=True)
class Shrunk:
    """`scatter` is sum_k kept[k] S_k, where it is already known. `gram` is that of R scaled by added^-1/2."""

    intensity: float
    kept: Any
    added: Array
    scatter: Array | None = None
    gram: Array | None = None
    added_by_class: Array | None = None


def fixed(variances: Array, intensity: float) -> Shrunk:
    """Towards the mean variance times the identity, as scikit-learn does."""
    return Shrunk(intensity, 1 - intensity, np.full(len(variances), intensity and intensity * variances.mean()))


def oracle_approximating(summary: Moments | KeptRows, variances: Array, varying: Array) -> Shrunk:
    """Chen, Wiesel, Eldar and Hero's intensity, on the correlations, so that units do not matter."""
    total, order = summary.counts.sum(), max(int(varying.sum()), 1)
    scale = np.zeros(len(variances))
    scale[varying] = variances[varying] ** -0.5
    gram = summary.gram(scale) if isinstance(summary, KeptRows) else None
    standardised = summary.within() * scale * scale[:, None] if gram is None else gram
    mean_square = np.vdot(standardised, standardised) / (total * order) ** 2
    freedom = max(total - np.count_nonzero(summary.counts), 0)
    spread = (freedom + 1) * (mean_square - 1 / order)
    intensity = min(1.0, (mean_square + 1) / spread) if spread > 0 else 1.0
    added = intensity * variances * varying
    return Shrunk(intensity, 1 - intensity, added, gram=None if gram is None else gram / intensity)


def ledoit_wolf(summary: Moments | KeptRows, rows: Rows) -> Shrunk:
    """Ledoit and Wolf's intensity for each class on its standardised columns, as scikit-learn's "auto"."""
    from fisherline.summaries.moment_sums import fourth_powers

    counts, width = summary.counts, summary.means.shape[1]
    if isinstance(summary, KeptRows) or summary.spread == "class":
        squares = summary.squares()
    else:
        squares = class_moments(rows, len(counts), "diagonal").scatter
    variances = squares / np.where(counts > 0, counts, 1)[:, None]
    varying = ~is_flat(variances, np.abs(summary.means))
    variances = np.where(varying, variances, 1.0)
    precisions = varying / variances
    fourth = rows.sum(functools.partial(fourth_powers, means=summary.means, precisions=precisions))

    intensities = np.zeros(len(counts))
    scatter = None if isinstance(summary, KeptRows) else np.zeros((width, width))
    for k, class_scatter in _class_scatters(summary, rows):
        if isinstance(summary, KeptRows):
            norm = np.square(summary.of_class(k).gram(np.sqrt(precisions[k])) / counts[k]).sum()
        else:
            scale = np.sqrt(precisions[k] / counts[k])
            norm = np.square(class_scatter * scale * scale[:, None]).sum()
        error = (fourth[k] / counts[k] - norm) / counts[k]
        distance = norm - varying[k].sum() ** 2 / width
        # The error is a difference of near equals, and exactly 0 for a class of two.
        if width > 1 and distance > 0 and error > 1e-12 * norm / counts[k]:
            intensities[k] = min(error / distance, 1)
        if scatter is not None:
            scatter += (1 - intensities[k]) * class_scatter
    shares = counts / counts.sum()
    added = (intensities * varying.mean(axis=1))[:, None] * variances
    return Shrunk(float(shares @ intensities), 1 - intensities, shares @ added, scatter, added_by_class=added)


def estimated_by(estimator: Any, summary: Moments | KeptRows, rows: Rows) -> Shrunk:
    """The mean over the classes of a scikit-learn covariance estimator's result."""
    scatter = sum(
        summary.counts[k] * covariance for k, covariance in _estimator_results(estimator, summary.counts, rows)
    )
    return Shrunk(float("nan"), 1.0, np.zeros(summary.width), np.asarray(scatter))


def _estimator_results(estimator: Any, counts: Array, rows: Rows) -> Iterator[tuple[int, Array]]:
    from sklearn.base import clone

    whole = rows.collect()
    for k in np.flatnonzero(counts).tolist():
        part = whole.take(np.flatnonzero((whole.y == k) & (whole.row_weights() > 0)))
        yield k, clone(estimator).fit(as_dense(part.X)).covariance_


def class_estimates(summary: Moments, method: Any, rows: Rows) -> Array:
    """Each class's own shrunk covariance, for a fixed intensity, "auto" or a covariance estimator."""
    covariances = summary.scatter / np.where(summary.counts > 0, summary.counts, 1)[:, None, None]
    if hasattr(method, "fit"):
        for k, covariance in _estimator_results(method, summary.counts, rows):
            covariances[k] = covariance
        return covariances
    shrunk: Any = ledoit_wolf(summary, rows) if method == "auto" else None
    for k, covariance in enumerate(covariances):
        own = (
            Shrunk(np.nan, shrunk.kept[k], shrunk.added_by_class[k]) if shrunk else fixed(covariance.diagonal(), method)
        )
        covariances[k] = own.kept * covariance + np.diag(own.added)
    return covariances


def _class_scatters(summary: Moments | KeptRows, rows: Rows) -> Iterator[tuple[int, Any]]:
    present = np.flatnonzero(summary.counts).tolist()
    if isinstance(summary, KeptRows):
        return ((k, None) for k in present)
    if summary.spread == "class":
        return ((k, summary.scatter[k]) for k in present)
    return zip(present, one_class_at_a_time(rows, present), strict=True)


def one_class_at_a_time(rows: Rows, classes: list[int]) -> Iterator[Array]:
    """Each class's scatter matrix in turn, for when they would not all fit in memory."""
    if not in_memory(rows):
        only = (MappedRows(rows, functools.partial(_only_class, k)) for k in classes)
        return (class_moments(each, 1, "pooled").scatter[0] for each in only)
    whole = rows.collect()

    def scatter(k: int) -> Array:
        part = whole.take(np.flatnonzero(whole.y == k))
        return class_moments(ArrayRows(replace(part, y=np.zeros_like(part.y))), 1, "pooled").scatter[0]

    return ordered_map(scatter, classes)


def _only_class(k: int, block: Block) -> Block:
    return replace(block, y=np.where(block.y == k, 0, -1).astype(np.int32))
