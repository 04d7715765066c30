"""Logistic, softmax and Poisson regression, and cross-validated paths."""

import shutil
import subprocess
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy.special import logsumexp, xlogy
from sklearn import linear_model

import fisherline
from bench import data
from bench.harness import Contest, Unavailable, workload

TOLERANCES = [10.0**-power for power in range(2, 10)]
# intelex judges its gradient on another scale than scikit-learn does.
LADDERS = {"intelex": [10.0**-power for power in range(-1, 8)]}


def ladder(make, X, y, tolerances=TOLERANCES):
    return [partial(lambda tol: make(tol).fit(X, y), tol) for tol in tolerances]


def scikit_learn(solver, **parameters):
    return lambda tol: linear_model.LogisticRegression(solver=solver, tol=tol, max_iter=10_000, **parameters)


def intelex(tol):
    from sklearnex.linear_model import LogisticRegression

    return LogisticRegression(tol=tol, max_iter=10_000)


def glum(family, alpha):
    from glum import GeneralizedLinearRegressor

    return lambda tol: GeneralizedLinearRegressor(family=family, alpha=alpha, l1_ratio=0, gradient_tol=tol)


def logistic_contest(X, y, peers, C=1.0, l1_ratio=0.0, cap=30):
    codes = np.unique(y, return_inverse=True)[1]

    def objective(model):
        W = np.atleast_2d(model.coef_)
        scores = X @ W.T + np.ravel(model.intercept_)
        scores = np.c_[np.zeros(len(y)), scores] if len(W) == 1 else scores
        loss = (logsumexp(scores, axis=1) - scores[np.arange(len(y)), codes]).sum()
        return loss + (l1_ratio * np.abs(W).sum() + (1 - l1_ratio) / 2 * np.square(W).sum()) / C

    def fit(**extra):
        return fisherline.LogisticRegression(C=C, l1_ratio=l1_ratio, **extra).fit(X, y)

    return Contest(fit, peers, objective, "gap", optimum=lambda: objective(fit(tol=1e-10)), cap=cap)


@workload("logistic, dense 1M x 100 x 2", target=6)
def dense_binary():
    X, y = data.dense(1_000_000, 100, 2)
    peers = {"intelex": intelex, "scikit-learn lbfgs": scikit_learn("lbfgs"), "glum": glum("binomial", 1 / len(y))}
    peers["scikit-learn newton-cholesky"] = scikit_learn("newton-cholesky")
    return logistic_contest(
        X, y, {name: ladder(make, X, y, LADDERS.get(name, TOLERANCES[1:])) for name, make in peers.items()}
    )


@workload("softmax, dense 500k x 50 x 10", target=5)
def dense_softmax():
    X, y = data.dense(500_000, 50, 10)
    peers = {"intelex": intelex, "scikit-learn lbfgs": scikit_learn("lbfgs")}
    return logistic_contest(
        X, y, {name: ladder(make, X, y, LADDERS.get(name, TOLERANCES[1:])) for name, make in peers.items()}
    )


@workload("softmax, letter", target=6)
def letter():
    X, y = data.letter()
    return logistic_contest(X, y, {"scikit-learn newton-cholesky": ladder(scikit_learn("newton-cholesky"), X, y)})


@workload("softmax, fashion", target=4)
def fashion():
    X, y = data.fashion()
    peers = {"scikit-learn newton-cg": ladder(scikit_learn("newton-cg"), X, y, [1e-5, 3e-6, 1e-6, 3e-7])}
    return logistic_contest(X, y, peers, cap=120)


@workload("logistic, adult, raw one-hot", target=2)
def adult():
    X, y = data.adult()
    peers = {"glum": glum("binomial", 1 / len(y)), "scikit-learn newton-cholesky": scikit_learn("newton-cholesky")}
    return logistic_contest(X, y, {name: ladder(make, X, y) for name, make in peers.items()})


@workload("logistic L2, sparse, C=10", target=8)
def sparse_ridge():
    import snapml

    X, y = data.sparse()

    def snap(tol):
        return snapml.LogisticRegression(regularizer=0.1, fit_intercept=True, tol=tol, max_iter=10_000, n_jobs=2)

    peers = {"scikit-learn newton-cg": ladder(scikit_learn("newton-cg", C=10), X, y, TOLERANCES[3:])}
    return logistic_contest(X, y, peers | {"Snap ML": ladder(snap, X, y)}, C=10)


@workload("logistic L1, sparse, C=1", target=3)
def sparse_lasso():
    from skglm import SparseLogisticRegression

    X, y = data.sparse()
    columns = X.tocsc()
    SparseLogisticRegression(1e-3).fit(columns[:1000, :1000], y[:1000])
    peers = {
        "skglm": ladder(lambda tol: SparseLogisticRegression(1 / len(y), tol=tol), columns, y, TOLERANCES[3:]),
        "scikit-learn liblinear": ladder(scikit_learn("liblinear", l1_ratio=1, intercept_scaling=10), X, y),
    }
    return logistic_contest(X, y, peers, l1_ratio=1)


@workload("Poisson, dense 1M x 100", target=5)
def poisson():
    X, random = data.dense(1_000_000, 100, 2)[0], np.random.default_rng(1)
    y = random.poisson(np.exp(0.5 + X @ random.normal(size=100) * 0.03)).astype(float)

    def deviance(model):
        mean = np.exp(X @ model.coef_ + model.intercept_)
        return (xlogy(y, y / mean) - y + mean).sum()

    def peer(solver):
        return lambda tol: linear_model.PoissonRegressor(alpha=0, solver=solver, tol=tol, max_iter=10_000)

    peers = {f"scikit-learn {solver}": peer(solver) for solver in ("newton-cholesky", "lbfgs")} | {
        "glum": glum("poisson", 0)
    }
    ours = partial(fisherline.GLM("poisson").fit, X, y)
    return Contest(
        ours,
        {name: ladder(make, X, y) for name, make in peers.items()},
        deviance,
        "gap",
        optimum=lambda: deviance(ours()),
    )


@workload("cross-validated L2 path, adult, 10 values x 5 folds", target=10)
def ridge_path():
    X, y = data.adult()
    parameters = {"scoring": "neg_log_loss", "l1_ratios": [0.0], "use_legacy_attributes": False}

    def peer(tol):
        return linear_model.LogisticRegressionCV(solver="newton-cholesky", tol=tol, n_jobs=2, **parameters)

    def held_out_loss(model):
        return -model.scores_.mean(axis=0).max()

    ours = partial(fisherline.LogisticRegressionCV(**parameters).fit, X, y)
    return Contest(
        ours, {"scikit-learn newton-cholesky": partial(peer(1e-4).fit, X, y)}, held_out_loss, "held-out loss", 1e-4
    )


_CV_GLMNET = """
suppressMessages(library(glmnet)); folder <- commandArgs(TRUE)[1]
read <- function(name) readBin(file.path(folder, name), "double", 1e8)
y <- read("y"); x <- Matrix(matrix(read("X"), length(y)), sparse = TRUE)
seconds <- system.time(m <- cv.glmnet(x, y, family = "binomial", lambda = read("lambda"), foldid = read("folds")))
cat(seconds[["elapsed"]], min(m$cvm) / 2)
"""


@workload("cross-validated L1 path, adult, 50 values x 5 folds", target=2)
def lasso_path():
    import scipy.sparse as sp
    from sklearn.model_selection import PredefinedSplit

    if shutil.which("Rscript") is None:
        raise Unavailable("Debian's r-cran-glmnet")
    X, y = data.adult()
    folds, strengths = np.arange(len(y)) % 5, np.geomspace(0.2, 2e-4, 50)
    folder = tempfile.TemporaryDirectory()
    for name, values in {"X": X.T, "y": y, "folds": folds + 1, "lambda": strengths}.items():
        values.astype(float).tofile(Path(folder.name, name))

    def glmnet():
        printed = subprocess.run(["Rscript", "-e", _CV_GLMNET, folder.name], capture_output=True, check=True).stdout
        return SimpleNamespace(**dict(zip(("seconds", "loss"), map(float, printed.split()), strict=True)))

    model = fisherline.LogisticRegressionCV(
        Cs=1 / (strengths * 0.8 * len(y)),
        l1_ratios=[1.0],
        cv=PredefinedSplit(folds),
        scoring="neg_log_loss",
        standardize=True,
        use_legacy_attributes=False,
    )

    def held_out_loss(result):
        return result.loss if hasattr(result, "loss") else -result.scores_.mean(axis=0).max()

    return Contest(
        partial(model.fit, sp.csr_array(X), y),
        {"glmnet": glmnet},
        held_out_loss,
        "held-out loss",
        1e-4,
        in_process=False,
    )
