"""The perceptron, the pocket and SGD."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import huber
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

import fisherline as fl
from fisherline import Perceptron, PocketClassifier, SGDClassifier
from fisherline.losses.margins import named_losses
from fisherline.models import online
from fisherline.solvers import visiting
from tests.support import blobs, column
from tests.test_logistic import real, words

TEXTBOOK = {"standardize": False, "shuffle": False}
quiet = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def parameters_of(model):
    return np.c_[model.coef_, model.intercept_]


@quiet
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_the_textbook_perceptron_equals_scikit_learns(n_classes, form):
    X, y = blobs(n_classes=n_classes)
    peer = linear_model.Perceptron(shuffle=False, max_iter=4, tol=None).fit(X, y)
    assert_allclose(parameters_of(Perceptron(max_iter=4, **TEXTBOOK).fit(form(X), y)), parameters_of(peer), atol=1e-10)


@quiet
def test_multiclass_average_and_pocket_step_for_step():
    X, y = blobs(60)
    Z, W, states = np.c_[X, np.ones(60)], np.zeros((3, 6)), []
    for z, label in [*zip(Z, y, strict=True)] * 3:
        rival = np.where(np.arange(3) == label, -np.inf, W @ z).argmax()
        if W[rival] @ z >= W[label] @ z:
            W = W + np.outer(np.eye(3)[label] - np.eye(3)[rival], z)
        states.append(W)
    settings = {"max_iter": 3, "multiclass": True} | TEXTBOOK
    assert_allclose(parameters_of(Perceptron(**settings).fit(X, y)), W)
    assert_allclose(parameters_of(Perceptron(average=True, **settings).fit(X, y)), np.mean(states, axis=0))
    best = min(states, key=lambda state: ((Z @ state.T).argmax(axis=1) != y).sum())
    assert_allclose(parameters_of(PocketClassifier(**settings).fit(X, y)), best)


@quiet
@pytest.mark.parametrize("loss", list(named_losses(0))[:-1])
@pytest.mark.parametrize("schedule", ["constant", "invscaling"])
def test_textbook_sgd_equals_scikit_learns(loss, schedule):
    X, y = blobs()
    settings = {"loss": loss, "penalty": None, "learning_rate": schedule, "max_iter": 2, "shuffle": False}
    peer = linear_model.SGDClassifier(**settings, tol=None).fit(X, y)
    assert_allclose(
        parameters_of(SGDClassifier(**settings, standardize=False).fit(X, y)), parameters_of(peer), atol=1e-9
    )


@quiet
@pytest.mark.parametrize("schedule", ["pa1", "pa2"])
def test_passive_aggressive_steps_equal_scikit_learns(schedule):
    X, y = blobs()
    settings = {"penalty": None, "learning_rate": schedule, "eta0": 0.3, "max_iter": 2, "shuffle": False}
    peer = linear_model.SGDClassifier(**settings, tol=None).fit(X, y)
    assert_allclose(
        parameters_of(SGDClassifier(**settings, standardize=False).fit(X, y)), parameters_of(peer), atol=1e-9
    )


@given(st.integers(0, 1000), st.floats(0.05, 0.5))
def test_mistakes_stay_within_the_margin_bound(seed, margin):
    random = np.random.default_rng(seed)
    X, direction = random.normal(size=(200, 4)), np.linalg.qr(random.normal(size=(4, 1)))[0][:, 0]
    X = X[np.abs(X @ direction) >= margin]
    model = Perceptron(fit_intercept=False, standardize=False, max_iter=10**5).fit(X, X @ direction > 0)
    assert model.converged_
    assert model.n_updates_ <= np.square(X).sum(axis=1).max() / margin**2


@pytest.mark.parametrize("first", [10, 100])
def test_close_points_far_from_the_origin(first):
    assert_array_equal(Perceptron().fit(X := column(first, first + 1), [0, 1]).predict(X), [0, 1])


def test_overlapping_classes_warn():
    with pytest.warns(ConvergenceWarning, match="still wrong"):
        assert not Perceptron().fit(*blobs()).converged_


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("init", ["zeros", "least-squares"])
def test_the_pockets_error_never_rises(n_classes, init):
    X, y = blobs(2000, 5, n_classes)
    model = PocketClassifier(init=init).fit(X, y)
    errors = model.history_["error"].to_numpy()
    assert (np.diff(errors) <= 0).all()
    assert errors[-1] == pytest.approx(1 - model.score(X, y))
    assert model.score(X, y) >= fl.LeastSquaresClassifier().fit(X, y).score(X, y) - 0.01 * (init == "zeros")


@quiet
@pytest.mark.parametrize("model", [Perceptron(max_iter=3), SGDClassifier("softmax", max_iter=3)], ids=repr)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_history_has_the_error_under_both_bounds(model, n_classes):
    X, y = blobs(n_classes=n_classes)
    history = model.fit(X, y).history_
    assert history["epoch"].to_list() == [1, 2, 3]
    assert (history["error"] <= history["squared_error"]).all()
    assert (history["error"] <= history["cross_entropy"]).all()
    if hasattr(model, "predict_proba"):
        assert history["cross_entropy"][-1] == pytest.approx(log_loss(y, model.predict_proba(X)) / np.log(2))


def objective(model, X, y, alpha, l1_ratio=0.0):
    penalty = l1_ratio * np.abs(model.coef_).sum() + (1 - l1_ratio) / 2 * np.square(model.coef_).sum()
    return log_loss(y, model.predict_proba(X)) + alpha * penalty


@pytest.mark.parametrize("name", ["a9a", "spambase"])
def test_averaged_sgd_ends_near_newton(name):
    X, y = real(name)
    X = scale(X.toarray() if sp.issparse(X) else X)
    least = objective(fl.LogisticRegression(C=1 / (0.01 * len(y))).fit(X, y), X, y, 0.01)
    assert objective(SGDClassifier("log_loss", alpha=0.01, average=True).fit(X, y), X, y, 0.01) <= 1.005 * least


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_raw_adult(form):
    X, y = real("adult")
    least = log_loss(y, fl.LogisticRegression().fit(X, y).predict_proba(X))
    assert log_loss(y, SGDClassifier("log_loss").fit(form(X), y).predict_proba(X)) <= 1.02 * least


@pytest.mark.parametrize(
    "settings", [{}, {"learning_rate": "adaptive"}, {"init": "least-squares"}, {"penalty": "l1"}], ids=str
)
def test_softmax_reaches_the_same_objective_on_unscaled_columns(settings):
    X, y = blobs(5000, 8)
    X, ratio = X * 10.0 ** np.arange(-3, 5) + 50, float("penalty" in settings)
    least = objective(fl.LogisticRegression(C=1 / 50, l1_ratio=ratio).fit(X, y), X, y, 0.01, ratio)
    model = SGDClassifier("softmax", alpha=0.01, **settings).fit(X, y)
    assert objective(model, X, y, 0.01, ratio) <= 1.005 * least
    assert not ratio or not model.coef_[:, 0].any()


def test_a_stream_goes_on_where_it_stopped(tmp_path):
    X, y = blobs()
    settings = {"learning_rate": "invscaling", "average": True} | TEXTBOOK
    fl.save(SGDClassifier(**settings).partial_fit(X[:100], y[:100]), tmp_path / "model")
    resumed = fl.load(tmp_path / "model").partial_fit(X[100:], y[100:])
    assert_allclose(parameters_of(resumed), parameters_of(SGDClassifier(**settings).partial_fit(X, y)))


def test_a_stream_of_unscaled_rows_with_late_classes():
    X, y = blobs(20_000)
    X, model = X * [1, 1e3, 1e-3, 1, 1] + 1e4, SGDClassifier("softmax", alpha=1e-9)
    for rows in [np.flatnonzero(y == 2)[:1], np.flatnonzero(y == 0)[:5], *np.split(np.arange(20_000), 100)]:
        model.partial_fit(X[rows], y[rows])
    assert model.score(X, y) >= fl.LinearDiscriminantAnalysis().fit(X, y).score(X, y) - 0.015


def test_early_stopping_and_overflow():
    X, y = blobs(3000)
    assert SGDClassifier(early_stopping=True).fit(X, y).n_iter_ < 50
    with pytest.raises(fl.InputError, match="NaN"):
        Perceptron(early_stopping=True, standardize=False).fit(np.r_[X, X[:1] * np.nan], np.r_[y, 0])
    with pytest.raises(fl.InputError, match="overflowed"):
        SGDClassifier("squared_error", learning_rate="constant", standardize=False).fit(X * 1e3, y)


@quiet
@pytest.mark.parametrize("n_classes", [2, 11])
def test_shards_give_one_result_on_any_threads_and_from_any_layout(n_classes, monkeypatch):
    X, y = blobs(17_000, 9, n_classes)
    X = X[np.argsort(y)] * (X < 1) + np.eye(9)[0] * 30
    y, model = np.sort(y), SGDClassifier("log_loss", alpha=0, max_iter=2)
    expected = parameters_of(model.fit(X, y))
    monkeypatch.setenv("FISHERLINE_NUM_THREADS", "1")
    monkeypatch.setattr(visiting, "_COPIED_ENTRIES", 2**14)
    assert_array_equal(parameters_of(model.fit(X, y)), expected)
    assert model.t_ == 2 * len(y) + 1
    monkeypatch.setattr(online, "sample_if_large", lambda rows: None)
    for form in (np.asfortranarray, sp.csr_array):
        assert_allclose(parameters_of(model.fit(form(X), y)), expected, atol=1e-8)


@quiet
def test_many_sparse_rows_reach_newtons_objective_and_end_with_exact_errors():
    X, y = words(130_000, 20_000, 2)
    least = objective(fl.LogisticRegression(C=1 / (1e-3 * len(y))).fit(X, y), X, y, 1e-3)
    model = SGDClassifier("log_loss", alpha=1e-3, max_iter=3).fit(X, y)
    assert objective(model, X, y, 1e-3) <= 1.001 * least
    errors = model.history_["error"].to_numpy()
    assert errors[-1] == pytest.approx(1 - model.score(X, y), abs=1e-12)
    assert_allclose(errors, errors[-1], atol=0.03)


@quiet
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    ("loss", "formula"),
    [
        ("hinge", lambda m: np.maximum(0, 1 - m)),
        ("log_loss", lambda m: np.logaddexp(0, -m)),
        ("modified_huber", lambda m: np.where(m < -1, -4 * m, np.maximum(0, 1 - m) ** 2)),
        ("huber", lambda m: huber(0.1, 1 - m)),
        ("squared_epsilon_insensitive", lambda m: np.maximum(0, abs(1 - m) - 0.1) ** 2),
    ],
)
def test_the_history_has_the_mean_loss(loss, formula, n_classes):
    X, y = blobs(n_classes=n_classes)
    model = SGDClassifier(loss, max_iter=2).fit(X, y)
    scores = model.decision_function(X).reshape(len(y), -1)
    margins = np.where(y[:, None] == model.classes_[-scores.shape[1] :], scores, -scores)
    assert model.history_["loss"][-1] == pytest.approx(formula(margins).sum() / len(y))
