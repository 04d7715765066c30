import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse as sp
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import OAS
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as Peer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fisherline import DataWarning
from fisherline import LinearDiscriminantAnalysis as LDA
from tests.support import blobs, column, khan, reference, vowel


def test_vowel_matches_the_book_and_r():
    (X, y), (X_test, y_test) = vowel()
    expected = reference("lda_vowel")
    assert round(1 - LDA().fit(X, y).score(X, y), 3) == 0.316
    assert round(1 - LDA().fit(X, y).score(X_test, y_test), 3) == 0.556
    model = LDA(unbiased=True).fit(X, y)
    signs = np.sign(model.scalings_[0] * expected["scaling"][0])
    assert_allclose(model.scalings_ * signs, expected["scaling"], atol=1e-8)
    assert_allclose(model.transform(X_test[:10]) * signs, expected["test_scores_first10"], atol=1e-8)
    assert_allclose(model.predict_proba(X_test[:10]), expected["test_posterior_first10"], atol=1e-8)
    left_out = model.leave_one_out_proba(X, y)
    assert_allclose(left_out[:10], expected["loo_posterior_first10"], atol=1e-8)
    assert (model.classes_[left_out.argmax(axis=1)] != y).sum() == expected["loo_errors"]


def test_manova_matches_r():
    (X, y), _ = vowel()
    expected, summary = reference("manova_vowel"), LDA().fit(X, y).summary()
    assert_allclose(summary.eigenvalues["eigenvalue"], expected["eigenvalues"], rtol=1e-8)
    for row, name in zip(summary.manova.rows(), ("wilks", "pillai", "hotelling_lawley", "roy"), strict=True):
        assert_allclose(row[1:], list(expected[name].values()), rtol=1e-7, atol=1e-300)


def test_iris_summary_matches_published_figures():
    from sklearn.datasets import load_iris

    X, y = load_iris(return_X_y=True)
    summary = LDA(unbiased=True).fit(X, y).summary()
    assert_allclose(summary.box_m.row(0)[:5], [146.663, 140.943, 7.045, 20, 77566.75], rtol=1e-4)
    assert_allclose(summary.wilks["chi_square"], [546.115, 36.530], rtol=1e-4)
    assert_allclose(summary.standardized_coefficients["LD1"], [-0.427, -0.521, 0.947, 0.575], atol=1e-3)
    assert_allclose(summary.structure["LD1"], [0.223, -0.119, 0.706, 0.633], atol=1e-3)
    assert_allclose(summary.univariate["F"], scipy.stats.f_oneway(*(X[y == k] for k in range(3))).statistic)
    assert summary.coefficients["term"][0] == "(Intercept)"
    assert summary.coefficients["p_value"].is_null().all()


def test_box_m_of_a_large_model_needs_the_rows_again():
    X, y = blobs(3000, 160, 3)
    model = LDA().fit(X, y)
    assert "box_m" not in model.summary().tables
    expected = [np.linalg.slogdet(np.cov(X[y == k].T))[1] for k in range(3)]
    assert_allclose(model.summary(X, y).log_determinants["log_determinant"], expected)


@pytest.mark.filterwarnings("ignore::fisherline.DataWarning")
@pytest.mark.parametrize("shrinkage", [None, "auto"])
def test_khan(shrinkage):
    assert LDA(shrinkage=shrinkage).fit(*khan("train")).score(*khan("test")) >= 19 / 20


@pytest.mark.parametrize("n_classes", [2, 4])
def test_attributes_match_scikit_learn(n_classes):
    X, y = blobs(n_classes=n_classes)
    ours, peer = LDA().fit(X, y), Peer(store_covariance=True).fit(X, y)
    for name in ("coef_", "intercept_", "means_", "priors_", "xbar_", "covariance_", "explained_variance_ratio_"):
        assert_allclose(getattr(ours, name), getattr(peer, name), atol=1e-10, err_msg=name)
    assert_allclose(abs(ours.transform(X)), abs(peer.transform(X)), atol=1e-10)


@pytest.mark.parametrize("shape", [(300, 5), (40, 60), (30, 700), (1000, 300)])
@pytest.mark.parametrize("shrinkage", [0.3, 1.0, "auto"])
@pytest.mark.parametrize("sparse", [False, True])
def test_shrinkage_matches_scikit_learn(shape, shrinkage, sparse):
    X, y = blobs(*shape)
    X = np.where(X > 1.3, X, 0) + (np.arange(shape[1]) == 1) * 50 if sparse else X
    ours = LDA(shrinkage=shrinkage).fit(sp.csr_array(X) if sparse else X, y)
    peer = Peer("lsqr", shrinkage).fit(X, y)
    assert_allclose(ours.covariance_, peer.covariance_, atol=1e-10)
    assert_allclose(ours.coef_, peer.coef_ - peer.priors_ @ peer.coef_, atol=1e-7)
    assert_allclose(ours.scalings_.T @ ours.covariance_ @ ours.scalings_, np.eye(2), atol=1e-9)


def test_ledoit_wolf_one_class_at_a_time(monkeypatch):
    X, y = blobs()
    monkeypatch.setattr("fisherline.models.lda._LEDOIT_WOLF_ENTRIES", 1)
    assert_allclose(LDA(shrinkage="auto").fit(X, y).covariance_, Peer("lsqr", "auto").fit(X, y).covariance_)


@pytest.mark.parametrize("shape", [(60, 8), (30, 700)])
def test_oas_is_that_of_the_standardised_residuals(shape):
    X, y = blobs(*shape)
    model = LDA(shrinkage="oas").fit(X, y)
    residuals = X - model.means_[y]
    correlation, (n, p) = np.corrcoef(residuals.T), shape
    mean_square = np.mean(correlation**2)
    intensity = min(1, (mean_square + 1) / ((n - 3 + 1) * (mean_square - 1 / p)))
    covariance = ((1 - intensity) * correlation + intensity * np.eye(p)) * np.outer(*[residuals.std(axis=0)] * 2)
    assert_allclose(model.coef_, np.linalg.solve(covariance, (model.means_ - X.mean(axis=0)).T).T, atol=1e-9)


def test_covariance_estimator():
    X, y = blobs()
    ours, peer = (cls("lsqr", covariance_estimator=OAS()).fit(X, y) for cls in (LDA, Peer))
    assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-10)


def test_fishers_criterion_and_scatter():
    X, y = blobs()
    model = LDA().fit(X, y)
    assert_allclose(model.within_scatter_ + model.between_scatter_, np.cov(X.T) * (len(X) - 1))
    expected = scipy.linalg.eigvalsh(model.between_scatter_, model.within_scatter_)[::-1][:2]
    assert_allclose(model.eigenvalues_, expected)
    assert_allclose([model.fisher_criterion(w) for w in model.scalings_.T], expected)


def test_posterior_is_gaussian():
    X, y = blobs()
    model = LDA(priors=[0.2, 0.3, 0.5]).fit(X, y)
    joint = (
        np.array([scipy.stats.multivariate_normal(m, model.covariance_).pdf(X) for m in model.means_]).T * model.priors_
    )
    assert_allclose(model.predict_proba(X), joint / joint.sum(axis=1, keepdims=True))


def test_threshold_is_the_midpoint_moved_by_the_priors():
    X, y = blobs(n_classes=2)
    even, uneven = LDA(priors=[0.5, 0.5]).fit(X, y), LDA(priors=[0.9, 0.1]).fit(X, y)
    assert even.threshold_ == pytest.approx(even.transform(even.means_).mean())
    assert uneven.threshold_ > even.threshold_
    assert_array_equal(uneven.transform(X)[:, 0] > uneven.threshold_, uneven.predict(X))


def test_reduced_rank_is_the_nearest_centroid_in_the_subspace():
    (X, y), (X_test, y_test) = vowel()
    model = LDA(rank=2, n_components=2).fit(X, y)
    distances = np.square(model.transform(X_test)[:, None] - model.transform(model.means_)).sum(axis=2)
    assert_array_equal(model.predict(X_test), model.classes_[distances.argmin(axis=1)])
    assert model.score(X_test, y_test) > LDA().fit(X, y).score(X_test, y_test)


@pytest.mark.filterwarnings("ignore::fisherline.DataWarning")
@pytest.mark.parametrize(
    "parameters", [{}, {"unbiased": True}, {"shrinkage": 0.4}, {"shrinkage": "auto"}, {"shrinkage": "oas"}, {"rank": 1}]
)
@pytest.mark.parametrize("width", [4, 40])
def test_leave_one_out_equals_refitting(parameters, width):
    X, y = blobs(30, width)
    X = np.c_[X, np.arange(30) == 7]
    weights = np.random.default_rng(0).integers(1, 3, 30)
    weights[7] = 1
    priors = np.bincount(y, weights) / weights.sum()
    expected = [
        LDA(priors=priors, **parameters).fit(X, y, weights - (np.arange(30) == i)).predict_proba(X[[i]])[0]
        for i in range(30)
    ]
    assert_allclose(LDA(**parameters).leave_one_out_proba(X, y, weights), expected, atol=1e-8)


def test_leave_one_out_with_a_class_of_one():
    proba = LDA().leave_one_out_proba(column(0, 1, 2, 5, 6, 20), [0, 0, 0, 1, 1, 2])
    assert proba[5, 2] == 0
    assert_allclose(proba.sum(axis=1), 1)


@pytest.mark.parametrize(
    ("X", "y"),
    [([[0, 1], [0, 2], [0, 3], [1, 1], [1, 2], [1, 3.5]], [0, 0, 0, 1, 1, 1]), (column(0, 1, 1), [0, 1, 1])],
)
def test_no_spread_within_a_class(X, y):
    with pytest.warns(DataWarning, match="No spread.*column 1") as caught:
        model = LDA().fit(X, y)
    assert_array_equal(model.predict(X), y)
    assert model.diagnostics_ == (str(caught[0].message),)


def test_a_separating_combination_is_kept():
    X, y = blobs(n_classes=2)
    X = np.c_[X, X[:, 0] + 3 * y]
    with pytest.warns(DataWarning, match="determine column 6"):
        assert LDA().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("shrinkage", [None, 0.5, "auto", "oas"])
def test_far_more_columns_than_rows(shrinkage):
    X, y = blobs(20, 50_000, 2)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        LDA(shrinkage=shrinkage).fit(X[:, :600], y)
        tracemalloc.start()
        model = LDA(shrinkage=shrinkage).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * X.nbytes
    assert model.score(X, y) == 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
def test_x_is_not_copied(dtype):
    X, y = blobs(10_000, 100)
    X, y = np.tile((X * 10).astype(dtype), (40, 1)), np.tile(y, 40)
    LDA().fit(X[:5000], y[:5000])
    tracemalloc.start()
    LDA().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * X.nbytes + 8 * len(y)


@pytest.mark.parametrize("priors", [(0.5, 0.5), (0.9, 0.1)])
def test_priors_move_only_the_intercept(priors):
    assert LDA(priors=priors).fit(column(-1, 1, 1, 7), [0, 0, 1, 1]).coef_[0, 0] == pytest.approx(0.8)


def test_rank_is_stated():
    noise = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
    X, y = np.vstack([noise + np.array([k, 2 * k]) for k in range(3)]), np.repeat([0, 1, 2], 4)
    with pytest.warns(DataWarning, match="rank 1"):
        model = LDA(n_components=2).fit(X, y)
    projected = model.transform(X)
    assert projected.shape == (12, 2)
    assert_allclose(np.cov((projected - model.transform(model.means_)[y]).T, bias=True), np.eye(2), atol=1e-12)


def test_auto_cannot_stream_and_says_what_can():
    with pytest.raises(AttributeError, match="oas"):
        LDA(shrinkage="auto").partial_fit(*blobs())


def test_pipeline_grid_search_and_set_output():
    X, y = blobs()
    frame = pd.DataFrame(X, columns=list("abcde"), index=np.arange(len(X)) + 7)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), LDA()), {"lineardiscriminantanalysis__shrinkage": [None, "oas"]}
    )
    assert search.fit(frame, y).best_score_ > 0.6
    projected = LDA().set_output(transform="pandas").fit_transform(frame, y)
    assert list(projected.columns) == ["lineardiscriminantanalysis0", "lineardiscriminantanalysis1"]
    assert_array_equal(projected.index, frame.index)
