"""Each equivalence, once, on every classifier that promises it."""

import pickle

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.utils.estimator_checks import parametrize_with_checks

import fisherline as fl
from fisherline.rows.folds import stratified_folds
from tests.support import blobs, mixed_frame

pytestmark = pytest.mark.filterwarnings(
    "ignore::fisherline.DataWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)

LDA, QDA = fl.LinearDiscriminantAnalysis, fl.QuadraticDiscriminantAnalysis
UNPENALISED = [LDA(), QDA(), fl.LeastSquaresClassifier()]
UNIT_FREE = [*UNPENALISED, LDA(shrinkage="oas"), QDA(pooling=0.3, diagonal=0.2), fl.GaussianNB(), fl.NaiveBayes()]
MERGEABLE = [
    *UNIT_FREE,
    LDA(shrinkage=0.2),
    fl.LeastSquaresClassifier(2.0),
    fl.BernoulliNB(binarize=0.5),
    fl.MultinomialNB(),
]
NEWTON = [fl.LogisticRegression(tol=1e-15), fl.LogisticRegression(l1_ratio=0.5, standardize=True, tol=1e-15)]
REDUCTIONS = [
    fl.OneVsRestClassifier(LDA()),
    fl.OneVsOneClassifier(fl.GaussianNB()),
    fl.OneVsOneClassifier(fl.LogisticRegression()),
]
BATCH = [*MERGEABLE, LDA(shrinkage="auto"), fl.LeastSquaresClassifier("auto"), *NEWTON, *REDUCTIONS]
STEPWISE = [
    fl.Perceptron(max_iter=3, average=True),
    fl.PocketClassifier(max_iter=3),
    fl.SGDClassifier("log_loss", max_iter=3),
]
EVERY = BATCH + STEPWISE
DEFAULTS = [
    fl.LogisticRegression(),
    fl.LogisticRegressionCV(Cs=3),
    fl.Perceptron(),
    fl.PocketClassifier(),
    fl.SGDClassifier(),
]


def order_dependent_checks(model):
    names = (f"check_sample_weight_equivalence_on_{form}_data" for form in ("dense", "sparse"))
    stepwise = isinstance(model, fl.Perceptron | fl.PocketClassifier | fl.SGDClassifier)
    return dict.fromkeys(names if stepwise else (), "one step of weight k is not k steps")


def each(models):
    return pytest.mark.parametrize("model", models, ids=repr)


def merits(fitted, X):
    """Scores that do not depend on any constant in a row."""
    return fitted.predict_log_proba(X) if hasattr(fitted, "predict_log_proba") else fitted.decision_function(X)


def scores(model, X, y, query=None, **arguments):
    return merits(clone(model).fit(X, y, **arguments), X if query is None else query)


def positive_blobs(*shape, zeros=0.0):
    X, y = blobs(*shape)
    return np.maximum(X - np.quantile(X, zeros), 0), y


@parametrize_with_checks(EVERY + DEFAULTS, expected_failed_checks=order_dependent_checks)
def test_scikit_learn_protocol(estimator, check):
    check(estimator)


@each(EVERY)
@pytest.mark.parametrize("zeros", [0.3, 0.9])
@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_matrix])
def test_sparse_equals_dense(model, zeros, form):
    X, y = positive_blobs(900, 20, zeros=zeros)
    assert_allclose(scores(model, form(X), y), scores(model, X, y), atol=1e-7)


@each(EVERY)
def test_repeated_sparse_entries_add_up(model):
    X, y = positive_blobs(300, 6, zeros=0.85)
    clean = sp.csr_array(X)
    split = sp.csr_array((np.repeat(clean.data / 2, 2), np.repeat(clean.indices, 2), clean.indptr * 2), shape=X.shape)
    assert_allclose(scores(model, split, y), scores(model, clean, y), atol=1e-7)


@each(EVERY)
def test_storage_changes_nothing(model, tmp_path):
    X, y = positive_blobs(3000, 13)
    X = np.round(X * 8)
    np.save(tmp_path / "X.npy", X)
    forms = [X.astype(np.float32), X.astype(np.uint8), X.astype(">i4"), np.asfortranarray(X), X.tolist()]
    forms += [np.repeat(X, 2, axis=1)[:, ::2], X[::-1].copy()[::-1], np.load(tmp_path / "X.npy", "r"), pl.DataFrame(X)]
    expected = scores(model, X, y)
    for form in forms:
        assert_allclose(scores(model, form, y), expected, atol=1e-7)


@each(BATCH)
@pytest.mark.parametrize("shape", [(300, 5), (24, 600)])
def test_weights_equal_repeats(model, shape):
    X, y = positive_blobs(*shape)
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    repeated = scores(model, X.repeat(weights, axis=0), y.repeat(weights), X)
    assert_allclose(scores(model, X, y, sample_weight=weights), repeated, rtol=1e-6, atol=1e-7)


@each(BATCH)
def test_weights_equal_repeats_in_a_frame(model):
    X, y = mixed_frame()
    weights = np.random.default_rng(0).integers(0, 4, len(y))
    rows = np.arange(len(y)).repeat(weights)
    assert_allclose(
        scores(model, X, y, sample_weight=weights), scores(model, X[rows], y[rows], X), rtol=1e-6, atol=1e-6
    )


@each(MERGEABLE)
@given(
    cuts=st.sets(st.integers(1, 299), min_size=1, max_size=4), by_label=st.booleans(), width=st.sampled_from([5, 40])
)
def test_any_split_equals_one_fit(model, cuts, by_label, width):
    X, y = positive_blobs(300, width)
    streamed = clone(model)
    for rows in np.split(np.argsort(y) if by_label else np.arange(300), sorted(cuts)):
        streamed.partial_fit(X[rows], y[rows])
    assert_allclose(merits(streamed, X), scores(model, X, y), atol=1e-8)


@each(MERGEABLE)
@pytest.mark.parametrize("joined_by", ["merge", "partial_fit"])
def test_classes_levels_and_fills_are_united(model, joined_by):
    X, y = mixed_frame()
    first = ((y != "cat") & (X["colour"] != "blue").fill_null(False) & (X["size"] < 9.5)).to_numpy()
    joined = clone(model).fit(X.filter(first), y.filter(first))
    rest = X.filter(~first).select(X.columns[::-1]), y.filter(~first)
    joined = joined.merge(clone(model).fit(*rest)) if joined_by == "merge" else joined.partial_fit(*rest)
    assert_array_equal(joined.classes_, ["ant", "bee", "cat"])
    assert_allclose(merits(joined, X), scores(model, X, y), rtol=1e-7, atol=1e-7)


@each([model for model in BATCH if getattr(model, "alpha", 0) != "auto"])
def test_out_of_fold_scores_equal_refits(model):
    X, y = positive_blobs()
    folds = stratified_folds(y, 5)
    found = model.out_of_fold_scores(model.prepare(X, y), folds)
    for fold in folds:
        refit = clone(model).fit(np.delete(X, fold, 0), np.delete(y, fold))
        assert_allclose(found[fold], refit.rule_.scores(X[fold]), atol=1e-5)


@each(EVERY)
def test_a_class_missing_from_a_fold(model):
    X, y = positive_blobs(60)
    y[0] = 3
    found = model.out_of_fold_scores(model.prepare(X, y), stratified_folds(y, 3))
    assert found.shape == (60, 4)
    assert np.isfinite(found).all()
    assert found[0].argmax() != 3


@each(EVERY)
@pytest.mark.parametrize(
    "data", [mixed_frame(), positive_blobs(), positive_blobs(20, 600)], ids=["frame", "tall", "wide"]
)
def test_loaded_equals_saved(model, data, tmp_path):
    fitted = clone(model).fit(*data)
    fl.save(fitted, tmp_path / "model")
    for copy in (fl.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert type(copy) is type(model)
        assert_allclose(merits(copy, data[0]), merits(fitted, data[0]), rtol=1e-12, atol=1e-12)
        assert_array_equal(copy.predict(data[0]), fitted.predict(data[0]))
        assert str(copy.summary()) == str(fitted.summary())


@each(EVERY)
def test_one_thread_equals_two(model, monkeypatch):
    X, y = positive_blobs(30_000, 40)
    results = []
    for count in "12":
        monkeypatch.setenv("FISHERLINE_NUM_THREADS", count)
        results.append(scores(model, X, y))
    assert_array_equal(*results)


@each(UNIT_FREE)
@given(seed=st.integers(0, 100))
def test_units_and_origins_change_no_prediction(model, seed):
    X, y = blobs()
    random = np.random.default_rng(seed)
    units = 10.0 ** random.integers(-8, 9, 5) * random.choice([-1, 1], 5)
    moved = (X + random.choice([0, 1e6], 5)) * units
    assert_allclose(scores(model, moved, y), scores(model, X, y), atol=1e-5)


@each(UNPENALISED)
@pytest.mark.parametrize("extra", ["zeros", "constant", "repeat", "sum"])
def test_a_useless_column_is_named_and_changes_nothing(model, extra):
    X, y = blobs()
    added = {"zeros": 0 * y, "constant": 0 * y + 0.1, "repeat": X[:, 1], "sum": X[:, 0] / 3 + X[:, 2] + 7}[extra]
    with pytest.warns(fl.DataWarning, match="left out: column 6"):
        found = scores(model, np.c_[X, added], y)
    assert_allclose(found, scores(model, X, y), atol=1e-7)


@each(EVERY)
@pytest.mark.parametrize("n_rows", [50, 30_000])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_bad_value_is_located(model, n_rows, value, word):
    X, y = positive_blobs(n_rows)
    X[:, 3] = 0
    fitted = clone(model).fit(X, y)
    X[41, 3] = value
    for call in (lambda: clone(model).fit(X, y), lambda: fitted.predict(X), lambda: fitted.predict(sp.csr_array(X))):
        with pytest.raises(ValueError, match=f"row 42: column 4 is {word}"):
            call()


@each(EVERY)
@pytest.mark.parametrize("size", [1e100, 1e200])
def test_huge_values_give_a_finite_answer_or_a_clear_error(model, size):
    X, y = positive_blobs()
    X[5, 2] = size
    try:
        found = scores(model, X, y)
    except fl.InputError as error:
        found = str(error)
    assert "row 6: column 3" in found if isinstance(found, str) else np.isfinite(found).all()


@each([model for model in EVERY if hasattr(model, "predict_proba")])
@pytest.mark.parametrize("n_classes", [2, 5])
@pytest.mark.parametrize("n_rows", [10, 20_000])
def test_probabilities_survive_extreme_scores(model, n_classes, n_rows):
    X, y = positive_blobs(20_000, 5, n_classes)
    fitted = clone(model).fit(X, y)
    query = X[:n_rows] * np.resize([1, 1e4], n_rows)[:, None]
    proba, logs = fitted.predict_proba(query), fitted.predict_log_proba(query)
    assert_allclose(proba.sum(axis=1), 1)
    assert np.isfinite(logs).all()
    assert_allclose(proba, np.exp(logs), rtol=1e-10, atol=1e-300)
