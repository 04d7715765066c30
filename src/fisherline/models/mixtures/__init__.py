"""Mixtures of Gaussians and of binomials, fitted by EM."""

from fisherline.models.mixtures.binomial import BinomialMixtureModel
from fisherline.models.mixtures.gaussian import GaussianMixtureModel

__all__ = ["BinomialMixtureModel", "GaussianMixtureModel"]
