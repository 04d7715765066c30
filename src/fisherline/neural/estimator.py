"""The sequence classifier for scikit-learn."""

from typing import Self

from fisherline.estimators.base import ClassifierEstimator
from fisherline.estimators.text import TakesTexts
from fisherline.neural.classifier import SequenceModel


class SequenceClassifier(SequenceModel, TakesTexts, ClassifierEstimator):
    __doc__ = SequenceModel.__doc__

    def __sklearn_clone__(self) -> Self:
        """The usual clone would also make the word vectors unfitted."""
        return self.fresh()
