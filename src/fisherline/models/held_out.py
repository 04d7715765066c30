"""Leave-one-out posteriors, with a refit for each row that no closed form covers."""

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.models.learner import ClassLearner
from fisherline.models.training import Training
from fisherline.rows.progress import tracked
from fisherline.rules.apply import finish, log_proba

_MOST_REFIT_WORK = 2e12


def leave_one_out_proba(model: ClassLearner, training: Training, scores: Array) -> Array:
    """`scores` (n, K) are log posteriors up to a constant, with NaN in the rows to refit for."""
    whole = training.rows.collect()
    refits = np.flatnonzero(np.isnan(scores).any(axis=1))
    n_rows, width = whole.X.shape
    if len(refits) * n_rows * width * max(min(n_rows, width), 50) > _MOST_REFIT_WORK:
        raise InputError(
            f"With these settings leave-one-out has no closed form for {len(refits):,} rows, and that many "
            "refits are past the limit. Use cross-validation, or a fixed shrinkage."
        )
    weights = whole.row_weights()
    for row in tracked(refits.tolist(), "Leaving rows out", len(refits)):
        factors = np.ones(n_rows)
        factors[row] = max(0, 1 - 1 / weights[row]) if weights[row] else 0
        rule = model.fit_training(training.reweighted(factors), warn=False).rule_
        scores[row] = log_proba(rule.scores(whole.part(row, row + 1).X))
    return finish(scores, "proba")
