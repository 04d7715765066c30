"""QDA, naive Bayes, least squares, the row-by-row learners and one against one."""

from functools import partial

import numpy as np
from sklearn import discriminant_analysis, linear_model, multiclass, naive_bayes

import fisherline
from bench import data
from bench.contests import fit_contest, predict_contest
from bench.harness import Contest, workload


def dense():
    return data.dense(1_000_000, 100, 10)


@workload("QDA fit, dense 1M x 100 x 10", target=20)
def qda_fit():
    peers = {
        f"scikit-learn {s}": discriminant_analysis.QuadraticDiscriminantAnalysis(solver=s) for s in ("eigen", "svd")
    }
    return fit_contest(*dense(), fisherline.QuadraticDiscriminantAnalysis(), peers)


@workload("QDA predict, dense 1M x 100 x 10", target=5)
def qda_predict():
    peer = discriminant_analysis.QuadraticDiscriminantAnalysis(solver="eigen")
    return predict_contest(*dense(), fisherline.QuadraticDiscriminantAnalysis(), {"scikit-learn": peer})


@workload("Gaussian NB fit, dense 1M x 100 x 10", target=10)
def gaussian_fit():
    return fit_contest(*dense(), fisherline.GaussianNB(), {"scikit-learn": naive_bayes.GaussianNB()})


@workload("Gaussian NB predict, dense 1M x 100 x 10", target=25)
def gaussian_predict():
    return predict_contest(*dense(), fisherline.GaussianNB(), {"scikit-learn": naive_bayes.GaussianNB()})


@workload("least squares fit, dense 1M x 100 x 10", target=5)
def least_squares():
    peer = linear_model.RidgeClassifier(solver="cholesky")
    return fit_contest(*dense(), fisherline.LeastSquaresClassifier(1.0), {"scikit-learn": peer})


@workload("multinomial NB fit, sparse", target=3)
def multinomial():
    return fit_contest(*data.sparse(), fisherline.MultinomialNB(), {"scikit-learn": naive_bayes.MultinomialNB()})


def sgd_contest(X, y, epochs):
    signs = np.where(y[:, None] == np.unique(y)[len(np.unique(y)) == 2 :], 1, -1)

    def objective(model):
        losses = np.maximum(0, 1 - signs * (X @ model.coef_.T + model.intercept_))
        return losses.sum() / len(y) + 1e-4 / 2 * np.square(model.coef_).sum()

    peer = linear_model.SGDClassifier(max_iter=epochs, tol=None, n_jobs=2, random_state=0)
    ours = partial(fisherline.SGDClassifier(max_iter=epochs).fit, X, y)
    return Contest(ours, {"scikit-learn": partial(peer.fit, X, y)}, objective, "objective", tolerance=0)


def perceptron_contest(X, y, epochs):
    peer = linear_model.Perceptron(max_iter=epochs, tol=None, n_jobs=2)
    return fit_contest(X, y, fisherline.Perceptron(max_iter=epochs), {"scikit-learn": peer}, tolerance=0)


@workload("SGD, 2 epochs, dense 1M x 100 x 10", target=5)
def dense_sgd():
    return sgd_contest(*dense(), 2)


@workload("perceptron, 2 epochs, dense 1M x 100 x 10", target=5)
def dense_perceptron():
    return perceptron_contest(*dense(), 2)


@workload("SGD, 5 epochs, sparse", target=2)
def sparse_sgd():
    return sgd_contest(*data.sparse(), 5)


@workload("perceptron, 5 epochs, sparse", target=2)
def sparse_perceptron():
    return perceptron_contest(*data.sparse(), 5)


def pairwise_contest(ours, peers, tolerance):
    wrapped = {
        f"scikit-learn {name}, {jobs} jobs": multiclass.OneVsOneClassifier(peer, n_jobs=jobs)
        for name, peer in peers.items()
        for jobs in (1, 2)
    }
    return fit_contest(*data.letter(), fisherline.OneVsOneClassifier(ours), wrapped, tolerance)


@workload("one-vs-one LDA, letter", target=10)
def pairwise_lda():
    peers = {solver: discriminant_analysis.LinearDiscriminantAnalysis(solver) for solver in ("lsqr", "svd")}
    return pairwise_contest(fisherline.LinearDiscriminantAnalysis(), peers, 1e-4)


@workload("one-vs-one logistic, letter", target=10)
def pairwise_logistic():
    peers = {"newton-cholesky": linear_model.LogisticRegression(solver="newton-cholesky")}
    return pairwise_contest(fisherline.LogisticRegression(), peers, 5e-4)
