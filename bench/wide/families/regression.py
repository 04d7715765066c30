"""Logistic regression, generalised linear models, SGD, the perceptron and the pocket."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import logsumexp, xlogy
from sklearn import linear_model

import fisherline
from bench import data
from bench.harness import Contest
from bench.wide.classifiers import for_shape
from bench.wide.race import Cell
from bench.wide.shapes import SHAPES, sample

_CAP = 3
_TOLERANCES = [10.0**-power for power in range(3, 10)]
_EPOCHS = 5
_BY_NAME = {shape.name: shape for shape in SHAPES}
_OF_QUANTITIES = [name for name in _BY_NAME if name not in ("2 classes", "1,000 classes", "string labels", "Polars")]
_FEW = ["plain", "50 rows", "3 columns", "sparse"]


def _ladders(shape, rows, makers):
    def fit(make, tol):
        return for_shape(make(tol), shape).fit(rows.X, rows.y)

    return {name: [partial(fit, make, tol) for tol in _TOLERANCES] for name, make in makers.items()}


def _final(model):
    return model[-1] if hasattr(model, "steps") else model


def _weights(model):
    return np.asarray(_final(model).coef_, float)


def _scores(model, X):
    """In double precision, whatever that of the fit."""
    if hasattr(X, "columns"):
        return model.decision_function(X).reshape(len(X), -1)
    return X @ np.atleast_2d(_weights(model)).T + np.ravel(_final(model).intercept_)


def _log_loss(model, rows):
    scores, codes = _scores(model, rows.X), np.unique(rows.y, return_inverse=True)[1]
    scores = np.c_[np.zeros(len(codes)), scores] if scores.shape[1] == 1 else scores
    return (logsumexp(scores, axis=1) - scores[np.arange(len(codes)), codes]).sum()


def _scikit_learn(solver, **parameters):
    return lambda tol: linear_model.LogisticRegression(solver=solver, tol=tol, max_iter=10_000, **parameters)


def _intelex(tol):
    from sklearnex.linear_model import LogisticRegression

    # It judges its gradient on another scale than scikit-learn does.
    return LogisticRegression(tol=1000 * tol, max_iter=10_000)


def _skglm(alpha, tol):
    from skglm import SparseLogisticRegression

    class TakesSparse(SparseLogisticRegression):
        """It does, though its tags do not say so."""

        def __sklearn_tags__(self):
            tags = super().__sklearn_tags__()
            tags.input_tags.sparse = True
            return tags

    return TakesSparse(alpha, tol=tol)


def _logistic(shape, C=1.0, l1_ratio=0.0):
    rows = sample(shape)

    def objective(model):
        W = _weights(model)
        return _log_loss(model, rows) + (l1_ratio * np.abs(W).sum() + (1 - l1_ratio) / 2 * np.square(W).sum()) / C

    def fit(**extra):
        return fisherline.LogisticRegression(C=C, l1_ratio=l1_ratio, **extra).fit(rows.X, rows.y)

    def peers():
        if l1_ratio:
            skglm = partial(_skglm, 1 / (C * shape.rows))
            for_shape(skglm(1e-2), shape).fit(rows.X[:2000], rows.y[:2000])
            liblinear = _scikit_learn("liblinear", C=C, l1_ratio=1, intercept_scaling=1000)
            return _ladders(shape, rows, {"skglm": skglm, "liblinear": liblinear})
        small = (shape.width + sum(shape.levels)) * shape.classes <= 2000
        makers = {solver: _scikit_learn(solver) for solver in ["newton-cholesky"] * small + ["lbfgs", "newton-cg"]}
        # The cap cannot interrupt intelex, so it is left out where there are thousands of coefficients.
        if not shape.levels and shape.name != "sparse" and small:
            makers["intelex"] = _intelex
        return _ladders(shape, rows, makers)

    return Contest(fit, peers, objective, "objective", optimum=lambda: objective(fit(tol=1e-8)), cap=_CAP)


def _tuned_logistic(shape):
    rows = sample(shape)
    settings = {"scoring": "neg_log_loss", "l1_ratios": [0.0], "use_legacy_attributes": False}
    solvers = ["lbfgs", "newton-cholesky"][: 1 + (shape.width * shape.classes <= 2000)]
    peers = {
        f"{solver}, {jobs} jobs": partial(
            linear_model.LogisticRegressionCV(solver=solver, n_jobs=jobs, max_iter=1000, **settings).fit, *rows[:2]
        )
        for solver in solvers
        for jobs in (1, 2)
    }
    ours = partial(fisherline.LogisticRegressionCV(**settings).fit, *rows[:2])
    return Contest(ours, peers, lambda model: -model.scores_.mean(axis=0).max(), "held-out loss", 1e-3, cap=_CAP)


def _means(n_rows, width):
    X, random = data.dense(n_rows, width, 2)[0], np.random.default_rng(1)
    return X, np.exp(0.5 + X @ random.normal(size=width) * 0.3 / np.sqrt(width)), random


def _counts(n_rows, width, _):
    X, means, random = _means(n_rows, width)
    return X, random.poisson(means).astype(float)


def _amounts(n_rows, width, _):
    X, means, random = _means(n_rows, width)
    return X, random.gamma(2, means / 2)


def _poisson(shape):
    """Penalised where the estimate would otherwise not be finite or not unique."""
    rows, alpha = sample(shape, _counts), 1 / shape.rows * (shape.width > shape.rows or bool(shape.levels))
    X = rows.X.astype(dict.fromkeys(rows.X.columns[shape.width :], "category")) if shape.levels else rows.X

    def objective(model):
        if hasattr(X, "columns"):
            means = model.predict(X if type(model).__module__.startswith("glum") else rows.X)
        else:
            means = np.exp(_scores(model, X)[:, 0])
        penalty = alpha / 2 * np.square(_weights(model)).sum()
        return np.mean(xlogy(rows.y, rows.y / means) - rows.y + means) + penalty

    def fit(**extra):
        return fisherline.GLM("poisson", alpha=alpha, **extra).fit(rows.X, rows.y)

    def peers():
        from glum import GeneralizedLinearRegressor

        def glum(tol):
            return GeneralizedLinearRegressor(family="poisson", alpha=alpha, l1_ratio=0, gradient_tol=tol).fit(
                X, rows.y
            )

        def scikit_learn(solver, tol):
            return linear_model.PoissonRegressor(alpha=alpha, solver=solver, tol=tol, max_iter=10_000)

        small = shape.width + sum(shape.levels) <= 2000
        makers = {solver: partial(scikit_learn, solver) for solver in ["newton-cholesky"] * small + ["lbfgs"]}
        return _ladders(shape, rows, makers) | ({"glum": [partial(glum, tol) for tol in _TOLERANCES]} if small else {})

    return Contest(fit, peers, objective, "objective", optimum=lambda: objective(fit(tol=1e-9)), cap=_CAP)


def _summary(shape, family):
    """From the rows to a printed table with standard errors."""
    import statsmodels.api as sm

    two_classes = family in ("logistic", "probit")
    X, y, *_ = sample(
        replace(shape, classes=2) if two_classes else shape,
        {"Poisson": _counts, "gamma": _amounts}.get(family, data.dense),
    )
    ours, peer = {
        "logistic": (fisherline.LogisticRegression(C=np.inf), sm.Logit),
        "softmax": (fisherline.LogisticRegression(C=np.inf), sm.MNLogit),
        "probit": (fisherline.GLM("binomial", "probit"), sm.Probit),
        "Poisson": (fisherline.GLM("poisson"), sm.Poisson),
        "gamma": (fisherline.GLM("gamma"), partial(sm.GLM, family=sm.families.Gamma(sm.families.links.Log()))),
    }[family]

    def printed(fitted):
        str(fitted.summary())
        return fitted

    def loss(fitted):
        if family == "gamma":
            return getattr(fitted, "statistics_", fitted).deviance
        return -fitted.llf if hasattr(fitted, "llf") else -fitted.statistics_.log_likelihood

    def fit():
        return printed(ours.fit(X, y))

    peers = {"statsmodels": lambda: printed(peer(y, sm.add_constant(X)).fit(disp=False))}
    return Contest(fit, peers, loss, "loss", optimum=lambda: loss(fit()), cap=_CAP)


def _stepped(shape, ours, peer, loss, measure, tolerance):
    rows = sample(shape)
    peers = {
        f"{jobs} jobs": partial(for_shape(peer(n_jobs=jobs), shape).fit, *rows[:2])
        for jobs in ((2, 1) if shape.classes > 2 else (1,))
    }
    return Contest(partial(ours.fit, *rows[:2]), peers, partial(loss, rows), measure, tolerance, cap=_CAP)


def _hinge_objective(rows, model):
    scores, codes = _scores(model, rows.X), np.unique(rows.y, return_inverse=True)[1]
    own = codes[:, None] == np.arange(scores.shape[1]) + (scores.shape[1] == 1)
    losses = np.maximum(0, 1 - np.where(own, scores, -scores))
    return losses.sum() / len(codes) + 1e-4 / 2 * np.square(_weights(model)).sum()


def _error(rows, model):
    return np.mean(model.predict(rows.X[:50_000]) != rows.y[:50_000])


def _sgd(shape, epochs=_EPOCHS):
    """Without a number of epochs, each side stops by its own rule."""
    limits = {"max_iter": epochs, "tol": None} if epochs else {}
    peer = partial(linear_model.SGDClassifier, random_state=0, **limits)
    return _stepped(shape, fisherline.SGDClassifier(max_iter=epochs), peer, _hinge_objective, "objective", 0)


def _perceptron(shape):
    """The last weights on overlapping classes are a matter of chance, hence the tolerance."""
    peer = partial(linear_model.Perceptron, max_iter=_EPOCHS, tol=None)
    return _stepped(shape, fisherline.Perceptron(max_iter=_EPOCHS), peer, _error, "error", 0.05)


class _PocketByEpoch(linear_model.Perceptron):
    """No peer has a pocket. This is the loop that a user would write."""

    def fit(self, X, y):
        best, classes = (-1,), np.unique(y)
        self.__dict__.pop("coef_", None)
        for _ in range(_EPOCHS):
            if (accuracy := self.partial_fit(X, y, classes).score(X, y)) > best[0]:
                best = accuracy, self.coef_.copy(), self.intercept_.copy()
        _, self.coef_, self.intercept_ = best
        return self


def _pocket(shape):
    return _stepped(shape, fisherline.PocketClassifier(max_iter=_EPOCHS), _PocketByEpoch, _error, "error", 0)


def _binary_lasso(shape):
    return _logistic(replace(shape, classes=2), C=0.1, l1_ratio=1)


_ROWS = {
    "logistic": (_logistic, _BY_NAME),
    "logistic, L1": (_binary_lasso, [*_FEW, "5,000 columns", "10,000 levels"]),
    "logistic, tuned": (_tuned_logistic, ["2 classes", "50 rows", "5,000 columns"]),
    "Poisson": (_poisson, _OF_QUANTITIES),
    "logistic summary": (partial(_summary, family="logistic"), _FEW[:3]),
    "softmax summary": (partial(_summary, family="softmax"), _FEW[:2]),
    "probit summary": (partial(_summary, family="probit"), _FEW[:3]),
    "Poisson summary": (partial(_summary, family="Poisson"), _FEW[:3]),
    "gamma summary": (partial(_summary, family="gamma"), _FEW[:3]),
    "SGD, 5 epochs": (_sgd, _BY_NAME),
    "SGD": (partial(_sgd, epochs=None), [*_FEW[1:], "2 classes", "5,000 columns"]),
    "perceptron, 5 epochs": (_perceptron, [*_FEW, "5M rows", "5,000 columns", "2 classes", "1,000 classes"]),
    "pocket, 5 epochs": (_pocket, [*_FEW, "2 classes", "5,000 columns"]),
}
# Sizes at which some peer finishes in time.
_RESIZED = {"5M rows": {"classes": 2, "width": 3}, "1,000 classes": {"rows": 3_000}}


def cells():
    for name, shape in _BY_NAME.items():
        for row, (build, names) in _ROWS.items():
            if name in names:
                yield Cell(row, name, partial(build, replace(shape, **_RESIZED.get(name, {}))))
