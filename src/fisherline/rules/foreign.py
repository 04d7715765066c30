"""Another library's fitted classifier as a rule."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fisherline.arrays import Array, Csr, Matrix
from fisherline.rules.rule import Scorer


def native(X: Matrix) -> Any:
    return X.to_scipy() if isinstance(X, Csr) else X


@dataclass(frozen=True)
class ForeignRule:
    """One score: the estimator's margin, or else its log-odds."""

    estimator: Any
    shape: tuple[int, int]
    by_proba: bool

    effort = 1.0

    def scores(self, X: Matrix) -> Array:
        if not self.by_proba:
            return np.reshape(self.estimator.decision_function(native(X)), (-1, 1))
        logs = np.log(np.maximum(self.estimator.predict_proba(native(X)), 1e-15))
        return logs[:, 1:] - logs[:, :1]

    def compiled(self, sparse: bool) -> Scorer:
        return self.scores
