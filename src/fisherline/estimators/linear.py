"""Least squares, the perceptron, the pocket and SGD for scikit-learn."""

from fisherline.estimators.base import ClassifierEstimator
from fisherline.models.least_squares import LeastSquaresModel
from fisherline.models.perceptron import PerceptronModel, PocketModel
from fisherline.models.sgd import GradientModel


class LeastSquaresClassifier(LeastSquaresModel, ClassifierEstimator):
    __doc__ = LeastSquaresModel.__doc__


class Perceptron(PerceptronModel, ClassifierEstimator):
    __doc__ = PerceptronModel.__doc__


class PocketClassifier(PocketModel, ClassifierEstimator):
    __doc__ = PocketModel.__doc__


class SGDClassifier(GradientModel, ClassifierEstimator):
    __doc__ = GradientModel.__doc__
