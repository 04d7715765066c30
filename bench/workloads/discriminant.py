"""Linear discriminant analysis, and prediction with a linear rule."""

from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as Peer

import fisherline
from bench import data
from bench.contests import fit_contest, predict_contest
from bench.harness import workload


def lda_contest(X, y, solvers=("lsqr", "eigen"), **parameters):
    peers = {f"scikit-learn {solver}": Peer(solver, **parameters) for solver in solvers}
    return fit_contest(X, y, fisherline.LinearDiscriminantAnalysis(**parameters), peers)


@workload("LDA fit, dense 1M x 100 x 10", target=8)
def tall():
    return lda_contest(*data.dense(1_000_000, 100, 10))


@workload("LDA fit, fashion", target=2.5)
def fashion():
    return lda_contest(*data.fashion())


@workload("LDA fit, automatic shrinkage, dense 1M x 100 x 10", target=20)
def shrunk():
    return lda_contest(*data.dense(1_000_000, 100, 10), solvers=["lsqr"], shrinkage="auto")


@workload("LDA fit, 200 x 20,000 x 4", target=10)
def wide():
    return lda_contest(*data.dense(200, 20_000, 4), solvers=["svd"])


@workload("LDA fit, 150 x 4 x 3", target=2)
def tiny():
    return lda_contest(*load_iris(return_X_y=True), solvers=["svd", "lsqr", "eigen"])


@workload("linear predict, dense 1M x 100 x 10", target=3)
def predict():
    return predict_contest(
        *data.dense(1_000_000, 100, 10),
        fisherline.LinearDiscriminantAnalysis(),
        {"scikit-learn": Peer("lsqr")},
    )


@workload("predict one row", target=10)
def predict_one():
    ours = fisherline.LinearDiscriminantAnalysis()
    return predict_contest(*data.dense(10_000, 100, 10), ours, {"scikit-learn": Peer("lsqr")}, slice(1))
