"""Mixtures for scikit-learn."""

from typing import Any

from sklearn.base import DensityMixin

from fisherline.estimators.base import Estimator
from fisherline.models.mixtures import BinomialMixtureModel, GaussianMixtureModel


class _Density(DensityMixin, Estimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


class GaussianMixture(GaussianMixtureModel, _Density):
    __doc__ = GaussianMixtureModel.__doc__


class BinomialMixture(BinomialMixtureModel, _Density):
    __doc__ = BinomialMixtureModel.__doc__
