"""Finds coefficients that have no finite estimate.

Where rows can be fitted perfectly, their curvature dies away. Newton's steps then stay large although they gain
nothing, and the variance of each coefficient that those rows alone inform grows without bound.
"""

import numpy as np
from scipy.linalg import lapack

from fisherline.arrays import Array
from fisherline.solvers.design import Design
from fisherline.solvers.findings import Finding
from fisherline.solvers.information import Information

_LARGE_STEP = 0.01
_CERTAIN_INFLATION = 1e9
_DIVERGING_INFLATION = 1e5


def diverging(
    information: Information,
    gradient: Array,
    design: Design,
    weight: float,
    unit_curvature: float,
    typical: Array | None,
) -> tuple[bool, Array]:
    """Whether the fit is still on the move, and marks for the parameters (scores, p + 1) that run off to infinity.

    `weight` is that of all rows, and `unit_curvature` the curvature of an ordinary one. `typical` has the
    columns' squared spreads without their outliers, or 0.
    """
    step = information.newton_step(gradient)
    score_changes = (
        np.square((step[:, design.kept] / design.scale) @ design.factor).sum() + np.square(step[:, -1]).sum()
    )
    variances = information.at_origin(information.inverse).diagonal().reshape(step.shape)
    # The variances that the same columns would give if every row had the ordinary curvature.
    whitened = np.tril(lapack.dtrtri(design.factor, lower=1)[0]) * design.scale if len(design.kept) else design.factor
    ordinary = np.full(step.shape[1], np.inf)
    ordinary[design.kept] = np.square(whitened).sum(axis=0)
    ordinary[-1] = 1 + np.square(whitened @ design.centre[design.kept]).sum()
    if typical is not None:
        ordinary[:-1] = np.maximum(ordinary[:-1], np.divide(1, typical, np.zeros(len(typical)), where=typical > 0))
    inflation = variances / ordinary * weight * unit_curvature
    if score_changes * min(weight, 1e8) < _LARGE_STEP and inflation.max() < _CERTAIN_INFLATION:
        return False, np.zeros(step.shape, bool)
    return True, inflation > _DIVERGING_INFLATION


def separation_finding(marks: Array, theta: Array, design: Design) -> Finding:
    """The columns with the largest pull come first."""
    pull = np.abs(theta[:, design.kept]).max(axis=0) / design.scale
    features = [j for j in design.kept[np.argsort(-pull, kind="stable")] if marks[:, j].any()]
    cause = "{features}" if features else "the intercept"
    return Finding(
        f"No finite estimate exists for {cause}: some rows are predicted perfectly (separation). "
        "A penalty or Firth's correction gives finite estimates.",
        features,
    )
