"""QDA, naive Bayes and least squares."""

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import discriminant_analysis, linear_model, naive_bayes
from sklearn.covariance import OAS

import fisherline as fl
from fisherline import DataWarning, InputError, LeastSquaresClassifier
from fisherline import QuadraticDiscriminantAnalysis as QDA
from fisherline.tables.files import read_table
from tests.support import blobs, column, mixed_frame, reference, shared, vowel


@pytest.mark.filterwarnings("ignore::fisherline.DataWarning")
@pytest.mark.parametrize(("model", "errors"), [(QDA(), (0.01, 0.53)), (LeastSquaresClassifier(), (0.48, 0.67))])
def test_vowel_matches_the_book(model, errors):
    train, test = vowel()
    assert tuple(round(1 - model.fit(*train).score(*part), 2) for part in (train, test)) == errors


def test_qda_matches_r():
    (X, y), (X_test, _) = vowel()
    model, expected = QDA(unbiased=True).fit(X, y), reference("qda_vowel")
    assert_allclose(model.predict_proba(X_test[:10]), expected["test_posterior_first10"], rtol=1e-8, atol=1e-300)
    assert_allclose([np.log(variances).sum() for variances in model.scalings_], expected["log_det"])
    left_out = model.leave_one_out_proba(X, y)
    assert_allclose(left_out[:10], expected["loo_posterior_first10"], rtol=1e-7, atol=1e-300)
    assert (model.classes_[left_out.argmax(axis=1)] != y).sum() == expected["loo_errors"]


@pytest.mark.parametrize(
    "parameters",
    [{}, {"reg_param": 0.2}, {"priors": [0.2, 0.3, 0.5]}]
    + [
        {"solver": "eigen"} | each
        for each in ({"shrinkage": 0.3}, {"shrinkage": "auto"}, {"covariance_estimator": OAS()})
    ],
)
@pytest.mark.parametrize("width", [5, 30])
def test_qda_matches_scikit_learn(parameters, width):
    X, y = blobs(900, width)
    ours = QDA(**parameters).fit(X, y)
    peer = discriminant_analysis.QuadraticDiscriminantAnalysis(**parameters, store_covariance=True).fit(X, y)
    assert_allclose(ours.covariance_, peer.covariance_, atol=1e-10)
    assert_allclose(ours.decision_function(X), peer.decision_function(X), atol=1e-8)


def test_qda_spans_lda_and_naive_bayes():
    X, y = blobs()
    assert_allclose(
        QDA(pooling=1).fit(X, y).predict_proba(X), fl.LinearDiscriminantAnalysis().fit(X, y).predict_proba(X)
    )
    assert_allclose(QDA(diagonal=1).fit(X, y).predict_proba(X), fl.GaussianNB().fit(X, y).predict_proba(X), atol=1e-7)


def test_cross_validated_shrinkage_follows_the_data():
    X, y = blobs(150, 20)
    assert QDA(pooling="auto").fit(X, y).pooling_ >= 0.9
    X, y = blobs(3000, 4)
    chosen = QDA(pooling="auto", diagonal="auto").fit(X * (1 + 2 * y[:, None]), y)
    assert max(chosen.pooling_, chosen.diagonal_) <= 0.1


@pytest.mark.parametrize("parameters", [{}, {"unbiased": True}, {"pooling": 0.3}])
def test_qda_leave_one_out_equals_refitting(parameters):
    X, y = blobs(30, 3)
    weights = np.arange(30) % 2 + 1
    priors = np.bincount(y, weights) / weights.sum()
    refits = (QDA(priors=priors, **parameters).fit(X, y, weights - (np.arange(30) == i)) for i in range(30))
    expected = [model.predict_proba(X[[i]])[0] for i, model in enumerate(refits)]
    assert_allclose(QDA(**parameters).leave_one_out_proba(X, y, weights), expected, atol=1e-9)


def test_units():
    X, y = column(0, 1, 2, 5, 6, 8), [0, 0, 0, 1, 1, 1]
    assert_allclose(QDA().fit(X / 1000, y).predict_proba(X / 1000), QDA().fit(X, y).predict_proba(X))
    for unit in (1, 1e6):
        X = np.array([[0, -1], [0.01, 1], [1, -1], [1.01, 1]]) * [1, unit]
        assert fl.GaussianNB().fit(X, [0, 0, 1, 1]).predict_proba([[0, 0]])[0, 0] == 1


@pytest.mark.parametrize(
    ("X", "y", "named"),
    [
        ([[0, 0], [1, 1], [2, 2], [5, 0], [6, 2], [7, 1]], [0, 0, 0, 1, 1, 1], "0"),
        (column(0, 1, 2, 9), [0, 0, 0, 1], "1"),
    ],
)
def test_a_flat_class_is_pooled(X, y, named):
    with pytest.warns(DataWarning, match=f"pooled covariance: class '{named}'"):
        assert_array_equal(QDA().fit(X, y).predict(X), y)


@pytest.mark.parametrize("name", ["GaussianNB", "BernoulliNB", "MultinomialNB"])
@pytest.mark.parametrize("n_rows", [100, 20_000])
def test_naive_bayes_matches_scikit_learn(name, n_rows):
    X, y = blobs(n_rows, 7)
    X, weights = np.maximum(X, 0), np.arange(n_rows) % 3 + 0.5
    ours, peer = (getattr(module, name)().fit(X, y, weights) for module in (fl, naive_bayes))
    assert_allclose(ours.predict_joint_log_proba(X), peer.predict_joint_log_proba(X), rtol=1e-6)
    fitted = ["theta_", "var_", "class_prior_"] if name == "GaussianNB" else ["feature_log_prob_", "feature_count_"]
    for attribute in (*fitted, "class_count_"):
        assert_allclose(getattr(ours, attribute), getattr(peer, attribute), rtol=1e-7)


@pytest.mark.parametrize("as_numbers", [False, True])
def test_mixed_naive_bayes_matches_r(as_numbers):
    table, expected = read_table(shared("arff/vote.arff")).frame, reference("naive_bayes_vote")
    X, y = table.drop("Class"), table["Class"]
    X = X.select(pl.all() == "y") if as_numbers else X
    model = fl.NaiveBayes().fit(X, y)
    assert_allclose(model.predict_proba(X[:10]), expected["posterior_first10"], rtol=1e-9)
    assert (model.predict(X) != y.to_numpy()).sum() == expected["train_errors"]
    table = model.summary().probabilities
    assert_allclose(
        table[:, 1:] if as_numbers else table.filter(pl.col("term").str.ends_with("=y"))[:, 1:], expected["p_yes"]
    )


def test_missing_numbers_are_skipped():
    X, y = mixed_frame()
    mass = X["mass"].to_numpy()
    model = fl.NaiveBayes().fit(X[["mass"]], y)
    own = [mass[(y == label).to_numpy()] for label in model.classes_]
    joint = np.array(
        [np.nan_to_num(scipy.stats.norm(np.nanmean(v), np.nanstd(v)).pdf(mass), nan=1) * len(v) for v in own]
    ).T
    assert_allclose(model.predict_proba(X), joint / joint.sum(axis=1, keepdims=True), atol=1e-7)


@pytest.mark.parametrize("model", [fl.NaiveBayes(), fl.GaussianNB(), fl.BernoulliNB(binarize=0.5)], ids=repr)
def test_what_is_unseen_adds_no_evidence(model):
    X, y = mixed_frame()
    expected = model.fresh().fit(X.drop("shop", "day"), y).predict_proba(X)
    with pytest.warns(DataWarning, match="never saw"):
        found = model.fresh().fit(X, y).predict_proba(X.with_columns(shop=pl.lit("Lima"), day=None))
    assert_allclose(found, expected, atol=1e-9)


@pytest.mark.filterwarnings("ignore::fisherline.DataWarning")
@pytest.mark.parametrize(
    "model",
    [fl.GaussianNB(var_smoothing=0), fl.NaiveBayes(alpha=0), fl.BernoulliNB(alpha=0), fl.MultinomialNB(alpha=0)],
    ids=repr,
)
def test_zero_counts(model):
    assert_allclose(model.fit(np.zeros((4, 2)), [0, 0, 0, 1]).predict_proba([[0, 0], [3, 1]]), [[0.75, 0.25]] * 2)
    proba = model.fit([[1, 0, 0], [1, 0, 0], [0, 1, 0]], [0, 0, 1]).predict_proba([[1, 0, 0], [1, 0, 5], [1, 1, 0]])
    assert_allclose(proba[:2], [[1, 0]] * 2, atol=1e-12)
    assert_allclose(proba.sum(axis=1), 1)


def test_a_negative_count_is_located():
    with pytest.raises(InputError, match="row 2: column 1 is negative"):
        fl.MultinomialNB().fit(sp.csr_array([[1, 0], [-1, 2]]), [0, 1])


@pytest.mark.parametrize("shape", [(300, 5), (30, 700)])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_ridge_and_its_choice_match_scikit_learn(shape, n_classes):
    X, y = blobs(*shape, n_classes)
    targets = np.eye(n_classes)[y]
    ours = LeastSquaresClassifier("auto").fit(X, y)
    fitted = linear_model.Ridge(ours.alpha_).fit(X, targets).predict(X)
    assert_allclose(ours.decision_function(X), fitted if n_classes > 2 else fitted @ [-1, 1], atol=1e-9)
    grid = linear_model.RidgeCV(ours.alpha_ * 10.0 ** np.arange(-2, 2.1, 0.25), store_cv_results=True).fit(X, targets)
    errors = grid.cv_results_.mean(axis=(0, 1))
    assert errors[8] <= errors.min() * (1 + 1e-3)


def test_two_class_least_squares_gives_fishers_direction():
    X, y = blobs(300, 5, 3)
    weights = LeastSquaresClassifier().fit(X, y > 0).coef_[0]
    direction = fl.LinearDiscriminantAnalysis().fit(X, y > 0).scalings_[:, 0]
    assert_allclose(weights / np.linalg.norm(weights), direction / np.linalg.norm(direction))


def test_the_shared_covariance_posterior_is_logistic():
    X, y = blobs(n_classes=2)
    model = fl.LinearDiscriminantAnalysis().fit(X, y)
    densities = [
        scipy.stats.multivariate_normal(mean, model.covariance_).pdf(X) for mean in model.means_
    ] * model.priors_[:, None]
    assert_allclose(densities[1] / densities.sum(axis=0), scipy.special.expit(X @ model.coef_[0] + model.intercept_))


def test_a_masked_middle_class_is_named():
    X, y = blobs()
    assert LeastSquaresClassifier().fit(X + 4 * np.eye(5)[y], y).diagnostics_ == ()
    with pytest.warns(DataWarning, match="masks these classes, which lie between others: '1'"):
        LeastSquaresClassifier().fit(np.random.default_rng(0).normal(size=(300, 2)) + 6 * y[:, None], y)
