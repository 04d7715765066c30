"""Discriminant analysis, least squares, naive Bayes and their reductions to two classes."""

from functools import partial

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


def cells():
    for shape in SHAPES:
        pairing = partial(Pairing, shape=shape)
        wide = shape.width + sum(shape.levels) > 1_000
        # The others would solve a system with an unknown for each column.
        solvers = ["svd"] if wide else ["eigen", "svd", "lsqr"]
        if shape.levels:
            # It cannot factor a singular covariance.
            solvers = [solver for solver in solvers if solver != "eigen"]

        lda = pairing("LDA", ours=fisherline.LinearDiscriminantAnalysis(), peers={s: Lda(s) for s in solvers})
        yield from lda.cells("fit", "predict", "predict_proba", "transform", "summary", "save", "load")

        peers = {solver: Qda(solver=solver) for solver in solvers if solver != "lsqr"}
        if shape.levels and not wide:
            # Indicators add up to one, which the peer refuses unless it shrinks.
            peers = {"eigen": Qda(solver="eigen", shrinkage=1e-3), "svd": Qda(reg_param=1e-3)}
        qda = pairing("QDA", ours=fisherline.QuadraticDiscriminantAnalysis(), peers=peers)
        yield from qda.cells("fit", "predict_proba")

        peers = {"ridge": linear_model.RidgeClassifier()}
        yield from pairing("least squares", ours=fisherline.LeastSquaresClassifier(1.0), peers=peers).cells("fit")

        gaussian = pairing("Gaussian NB", ours=fisherline.GaussianNB(), peers={"same": naive_bayes.GaussianNB()})
        yield from gaussian.cells("fit", "predict_proba")
        for name in ("Bernoulli", "Multinomial"):
            ours, peer = (getattr(module, f"{name}NB")() for module in (fisherline, naive_bayes))
            yield from pairing(f"{name} NB", ours=ours, peers={"same": peer}, make=counts).cells("fit", "predict")

        for name, title in [("OneVsRestClassifier", "one-vs-rest LDA"), ("OneVsOneClassifier", "one-vs-one LDA")]:
            ours = getattr(fisherline, name)(fisherline.LinearDiscriminantAnalysis())
            peers = {solvers[0]: getattr(multiclass, name)(Lda(solvers[0]))}
            yield from pairing(title, ours=ours, peers=peers).cells("fit", "predict")
