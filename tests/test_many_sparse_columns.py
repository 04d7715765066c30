"""Tall sparse data with many columns is solved by iteration, and must give what a factorisation gives."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeClassifier

import fisherline as fl
from fisherline.solvers import iterative
from fisherline.summaries import kept_rows

MODELS = [
    fl.LinearDiscriminantAnalysis(),
    fl.LinearDiscriminantAnalysis(shrinkage=0.2),
    fl.LeastSquaresClassifier(),
    fl.LeastSquaresClassifier(3.0),
]


@pytest.fixture
def solved(monkeypatch):
    """Makes 60 columns count as many, and lists whether each iteration succeeded."""
    outcomes, solve = [], iterative._conjugate_gradients

    def recorded(*arguments):
        outcomes.append((result := solve(*arguments)) is not None)
        return result

    for module in (iterative, kept_rows):
        monkeypatch.setattr(module, "ITERATED_ORDER", 60)
    monkeypatch.setattr(iterative, "_DENSE_ADVANTAGE", 1e-3)
    monkeypatch.setattr(iterative, "_conjugate_gradients", recorded)
    return outcomes


def levels_and_numbers(n_rows=600, n_levels=150):
    random = np.random.default_rng(0)
    y, level = random.integers(3, size=n_rows), np.arange(n_rows) % n_levels
    numbers = random.normal(size=(n_rows, 2)) * [1, 1e3] + np.c_[y, np.full(n_rows, 1e7)]
    return np.c_[numbers, np.eye(n_levels)[level, 1:]], y, random.integers(1, 4, n_rows)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_equals_the_dense_fit(model, solved):
    X, y, weights = levels_and_numbers()
    sparse, dense = (model.fresh().fit(form, y, weights) for form in (sp.csr_array(X), X))
    assert solved == [True]
    assert_allclose(sparse.decision_function(X), dense.decision_function(X), atol=1e-6)
    if hasattr(model, "transform"):
        assert_allclose(sparse.transform(X), dense.transform(X), atol=1e-6)
        assert_allclose(sparse.covariance_, dense.covariance_, atol=1e-6)


def test_a_repeated_column_is_still_named(solved):
    X, y, _ = levels_and_numbers()
    with pytest.warns(fl.DataWarning, match="Determined by earlier columns, so left out: column 152"):
        fl.LinearDiscriminantAnalysis().fit(sp.csr_array(np.c_[X, X[:, 5]]), y)
    assert solved == [False]


def test_a_loaded_model_merges(solved, tmp_path):
    X, y, _ = levels_and_numbers()
    fl.save(fl.LeastSquaresClassifier(1.0).fit(sp.csr_array(X[:300]), y[:300]), tmp_path / "model")
    merged = fl.load(tmp_path / "model").merge(fl.LeastSquaresClassifier(1.0).fit(sp.csr_array(X[300:]), y[300:]))
    assert solved == [True, True]
    assert_allclose(merged.coef_, fl.LeastSquaresClassifier(1.0).fit(X, y).coef_, atol=1e-9)


def test_more_levels_than_a_matrix_may_have():
    random = np.random.default_rng(0)
    level, x = np.arange(50_000) % 25_000, random.normal(size=50_000)
    y = x + level % 2 + random.normal(size=50_000) > 0
    frame = pd.DataFrame({"x": x, "level": pd.Categorical(level)})
    X = sp.hstack([x[:, None], sp.csr_array((np.ones(50_000), (np.arange(50_000), level)))], "csr")
    peer = RidgeClassifier(2.0, solver="lsqr", tol=1e-12).fit(X, y)
    assert_allclose(
        fl.LeastSquaresClassifier(2.0).fit(frame, y).decision_function(frame), peer.decision_function(X), atol=1e-7
    )
