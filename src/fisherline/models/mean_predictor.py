"""Scoring with a generalised linear model."""

import warnings
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import DataWarning, InputError, RowError
from fisherline.losses.families import Family
from fisherline.models.inputs import as_vector
from fisherline.models.predictor import Predictor


class MeanPredictor(Predictor):
    """`fitted_with_` lists which of offset, exposure and trials the fit was given.

    `outcomes_` has the two labels of a binomial target that was given as labels; the mean is the second's probability.
    """

    family_: Family
    fitted_with_: tuple[str, ...]
    outcomes_: Array | None

    _saved = (*Predictor._saved, "family_", "fitted_with_", "outcomes_")

    def linear_predictor(self, X: Any, offset: Any = None) -> Array:
        """The score on the link's scale, at an exposure of 1."""
        scores = self._apply(X, "scores")[:, 0]
        if offset is None and "offset" in self.fitted_with_:
            raise InputError("This model was fitted with an offset, so it needs one to predict. Pass 0 for none.")
        return scores if offset is None else scores + as_vector(offset, len(scores), "offset")

    def predict_rate(self, X: Any, offset: Any = None) -> Array:
        """The mean for one unit of exposure, or the probability for one trial."""
        mean = self.family_.mean(self.linear_predictor(X, offset))
        if isinstance(mean, np.ndarray) and not np.isfinite(mean).all():
            raise RowError(int(np.isfinite(mean).argmin()), "the predicted mean is too large for a number.")
        return mean

    def predict(self, X: Any, offset: Any = None, exposure: Any = None) -> Array:
        """The mean of the target. With an exposure it is a count; without, a rate for one unit."""
        self._check_fitted()
        rates = self.predict_rate(X, offset)
        if exposure is not None:
            return rates * as_exposure(exposure, len(rates), self.family_)
        if "exposure" in self.fitted_with_:
            message = "These are rates for one unit of exposure. Pass exposure= for counts, or call predict_rate."
            warnings.warn(message, DataWarning, stacklevel=2)
        return rates


def as_exposure(values: Any, n_rows: int, family: Family) -> Array:
    if family.link != "log":
        raise InputError("An exposure multiplies the mean, so it needs the log link.")
    exposure = as_vector(values, n_rows, "exposure")
    if exposure.min() < 0:
        raise RowError(int(exposure.argmin()), "the exposure is negative.")
    return exposure
