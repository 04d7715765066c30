"""Discriminant analysis, least squares, naive Bayes and their reductions to two classes."""

import numpy as np
from sklearn import discriminant_analysis, linear_model, multiclass, naive_bayes

import fisherline
from bench import data
from bench.wide.classifiers import Pairing
from bench.wide.shapes import SHAPES

Lda = discriminant_analysis.LinearDiscriminantAnalysis
Qda = discriminant_analysis.QuadraticDiscriminantAnalysis


def counts(n_rows, width, n_classes):
    X, y = data.dense(n_rows, width, n_classes)
    return np.floor(np.maximum(X + 1, 0)), y


def discriminant_cells(shape):
    # The other solvers have an unknown for each column, and "eigen" cannot factor the covariance of indicators.
    solvers = ["svd"] if shape.width > 1_000 else ["svd", "lsqr"] if shape.levels else ["eigen", "svd", "lsqr"]
    peers = {} if needs_sparse_peer(shape) else {solver: Lda(solver) for solver in solvers}
    lda = Pairing("LDA", shape, fisherline.LinearDiscriminantAnalysis(), peers)
    yield from lda.cells("fit", "predict", "predict_proba", "transform", "summary")
    if needs_sparse_peer(shape):
        return
    yield from lda.cells("save", "load")
    for name, title in [("OneVsRestClassifier", "one-vs-rest LDA"), ("OneVsOneClassifier", "one-vs-one LDA")]:
        ours = getattr(fisherline, name)(fisherline.LinearDiscriminantAnalysis())
        peers = {solvers[0]: getattr(multiclass, name)(Lda(solvers[0]))}
        yield from Pairing(title, shape, ours, peers).cells("fit", "predict")
    if shape.width < 1_000:
        peers = {solver: Qda(solver=solver) for solver in ("eigen", "svd")}
        if shape.levels:
            # Indicators add up to one, which the peer refuses unless it shrinks.
            peers = {"eigen": Qda(solver="eigen", shrinkage=1e-3), "svd": Qda(reg_param=1e-3)}
        yield from Pairing("QDA", shape, fisherline.QuadraticDiscriminantAnalysis(), peers).cells(
            "fit", "predict_proba"
        )


def needs_sparse_peer(shape):
    """A peer that takes only dense input would need gigabytes, and minutes in one call that no cap can interrupt."""
    return sum(shape.levels) > 1_000


def cells():
    for shape in SHAPES:
        yield from discriminant_cells(shape)
        peers = {"ridge": linear_model.RidgeClassifier()}
        yield from Pairing("least squares", shape, fisherline.LeastSquaresClassifier(1.0), peers).cells("fit")
        peers = {} if needs_sparse_peer(shape) else {"scikit-learn": naive_bayes.GaussianNB()}
        yield from Pairing("Gaussian NB", shape, fisherline.GaussianNB(), peers).cells("fit", "predict_proba")
        for name in ("Bernoulli", "Multinomial"):
            ours, peer = (getattr(module, f"{name}NB")() for module in (fisherline, naive_bayes))
            yield from Pairing(f"{name} NB", shape, ours, {"scikit-learn": peer}, counts).cells("fit", "predict")
