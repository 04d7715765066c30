"""Logistic regression and generalised linear models for scikit-learn."""

from typing import Any

from sklearn.base import RegressorMixin

from fisherline.estimators.base import ClassifierEstimator, Estimator
from fisherline.losses.families import FAMILIES
from fisherline.models.glm import GeneralizedLinearModel
from fisherline.models.logistic import LogisticModel
from fisherline.models.logistic_cv import TunedLogisticModel


class LogisticRegression(LogisticModel, ClassifierEstimator):
    __doc__ = LogisticModel.__doc__


class LogisticRegressionCV(TunedLogisticModel, ClassifierEstimator):
    __doc__ = TunedLogisticModel.__doc__


class GLM(GeneralizedLinearModel, RegressorMixin, Estimator):
    __doc__ = GeneralizedLinearModel.__doc__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = isinstance(self.family, str) and FAMILIES.get(self.family, [0])[0] != 0
        return tags
