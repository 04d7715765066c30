"""What scikit-learn's protocol adds to a model."""

from typing import Any

from sklearn.base import BaseEstimator, ClassifierMixin


class Estimator(BaseEstimator):
    def __sklearn_is_fitted__(self) -> bool:
        return "rule_" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class ClassifierEstimator(ClassifierMixin, Estimator):
    pass
