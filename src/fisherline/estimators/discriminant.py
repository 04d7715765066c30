"""Discriminant analysis for scikit-learn."""

from typing import Any

from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

# Beside scikit-learn, Numba adds little to the import, and a session that fits many times wants the kernels.
import fisherline.compiled.jit  # noqa: F401
from fisherline.arrays import Array
from fisherline.estimators.base import ClassifierEstimator
from fisherline.models.lda import LinearDiscriminant
from fisherline.models.qda import QuadraticDiscriminant


class LinearDiscriminantAnalysis(
    LinearDiscriminant, ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClassifierEstimator
):
    __doc__ = LinearDiscriminant.__doc__

    def transform(self, X: Any) -> Array:
        """Coordinates on the discriminants: centred, uncorrelated and of unit variance within classes."""
        # `set_output` wraps only the methods that an estimator defines itself.
        return super().transform(X)

    @property
    def _n_features_out(self) -> int:
        return self.scalings_[:, : self.n_components].shape[1]


class QuadraticDiscriminantAnalysis(QuadraticDiscriminant, ClassifierEstimator):
    __doc__ = QuadraticDiscriminant.__doc__
