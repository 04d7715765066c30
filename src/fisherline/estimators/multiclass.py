"""The multiclass reductions for scikit-learn."""

from sklearn.base import MetaEstimatorMixin

from fisherline.estimators.base import ClassifierEstimator
from fisherline.models.multiclass import OneVsOne, OneVsRest


class OneVsRestClassifier(OneVsRest, MetaEstimatorMixin, ClassifierEstimator):
    __doc__ = OneVsRest.__doc__


class OneVsOneClassifier(OneVsOne, MetaEstimatorMixin, ClassifierEstimator):
    __doc__ = OneVsOne.__doc__
