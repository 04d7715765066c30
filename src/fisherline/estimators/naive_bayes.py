"""Naive Bayes for scikit-learn."""

from typing import Any

from fisherline.estimators.base import ClassifierEstimator
from fisherline.models.naive_bayes import BernoulliNaive, GaussianNaive, MixedNaive, MultinomialNaive


class GaussianNB(GaussianNaive, ClassifierEstimator):
    __doc__ = GaussianNaive.__doc__


class NaiveBayes(MixedNaive, ClassifierEstimator):
    __doc__ = MixedNaive.__doc__


class _CountEstimator(ClassifierEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        tags.input_tags.positive_only = isinstance(self, MultinomialNaive)
        return tags


class MultinomialNB(MultinomialNaive, _CountEstimator):
    __doc__ = MultinomialNaive.__doc__


class BernoulliNB(BernoulliNaive, _CountEstimator):
    __doc__ = BernoulliNaive.__doc__
