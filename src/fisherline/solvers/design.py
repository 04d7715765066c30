"""Which unpenalised columns can be estimated at all."""

from dataclasses import dataclass

import numpy as np

from fisherline.arrays import Array
from fisherline.rows.source import Rows
from fisherline.solvers.factoring import GRAM_NOISE, ROUNDING, independent_columns, is_flat, smallest_eigenvalue
from fisherline.solvers.findings import Finding, constant_columns, redundant_columns
from fisherline.solvers.starts import column_moments, sampled
from fisherline.summaries.moments import Moments


@dataclass
class Design:
    """`factor` is the Cholesky factor of the correlations among the `kept` columns, and `scale` their 1 / sd.

    Without an intercept, both are taken about the origin.
    """

    kept: Array
    constant: Array
    redundant: Array
    centre: Array
    scale: Array
    factor: Array

    def findings(self) -> list[Finding]:
        kinds = (constant_columns, self.constant), (redundant_columns, self.redundant)
        return [finding(features) for finding, features in kinds if len(features)]

    @property
    def is_ill_conditioned(self) -> bool:
        """Whether a Gram matrix would lose over half the digits."""
        return len(self.kept) > 0 and smallest_eigenvalue(self.factor) < 1e-8


def examine_design(rows: Rows, candidates: Array, intercept: bool) -> Design:
    n_rows, width = rows.shape
    size = max(10 * width, 2000)
    if n_rows > 8 * size:
        # Columns that are independent in a sample are so in all rows.
        design = design_of(column_moments(sampled(rows, size), "pooled"), candidates, intercept)
        if len(design.kept) == len(candidates) and not design.is_ill_conditioned:
            return design
    return design_of(column_moments(rows, "pooled"), candidates, intercept)


def design_of(moments: Moments, candidates: Array, intercept: bool) -> Design:
    """From the moments of all rows as one class."""
    means = moments.means[0]
    covariance = moments.scatter[0] / max(moments.counts[0], 1e-300)
    if not intercept:
        covariance += np.outer(means, means)
    flat = is_flat(covariance.diagonal()[candidates], np.abs(means[candidates]))
    varying = candidates[~flat]
    scale = covariance.diagonal()[varying] ** -0.5
    correlation = covariance[np.ix_(varying, varying)] * scale * scale[:, None]
    kept, factor = independent_columns(correlation, GRAM_NOISE + np.square(ROUNDING * means[varying] * scale))
    return Design(varying[kept], candidates[flat], np.delete(varying, kept), means * intercept, scale[kept], factor)
