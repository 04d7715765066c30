import tracemalloc

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from sklearn import linear_model
from sklearn.datasets import load_svmlight_file
from sklearn.exceptions import ConvergenceWarning

from fisherline import DataWarning, LogisticRegression, LogisticRegressionCV
from fisherline.solvers import path
from tests.support import blobs, column, khan, mixed_frame, reference, shared, vowel

# scikit-learn 1.10 deprecates parameters that 1.9 needs.
pytestmark = pytest.mark.filterwarnings("error", "ignore::FutureWarning:sklearn")


def objective(model, X, y):
    """Written without any of the library's code."""
    W, ratio = model.coef_, model.l1_ratio
    scores = X @ W.T + model.intercept_
    scores = np.c_[np.zeros(len(y)), scores] if len(W) == 1 else scores
    loss = (logsumexp(scores, axis=1) - scores[np.arange(len(y)), np.searchsorted(model.classes_, y)]).sum()
    return loss + (ratio * np.abs(W).sum() + (1 - ratio) / 2 * np.square(W).sum()) / model.C


def lower_bound(model, X, y):
    """The dual objective at a point made from the model's probabilities. No fit can end below it."""
    truth, proba = np.eye(len(model.classes_))[np.searchsorted(model.classes_, y)], model.predict_proba(X)
    if isinstance(X, np.ndarray) and model.coef_.size < 200 and model.l1_ratio < 1:
        # A column of huge values magnifies the last of the gradient, so take one more Newton step.
        W, Z, ridge = np.c_[model.coef_, model.intercept_], np.c_[X, np.ones(len(y))], (1 - model.l1_ratio) / model.C
        own, is_weight = proba[:, -len(W) :], np.tile(np.r_[np.ones(X.shape[1]), 0], len(W))
        bends = own[:, :, None] * (np.eye(len(W)) - own[:, None, :])
        hessian = np.block([[Z.T @ (Z * bends[:, k, m, None]) for m in range(len(W))] for k in range(len(W))])
        slope = ((own - truth[:, -len(W) :]).T @ Z).ravel()
        slope += is_weight * (ridge * W + model.l1_ratio * np.sign(W) / model.C).ravel()
        used, step = np.flatnonzero(W.ravel() != 0), np.zeros(W.size)
        step[used] = np.linalg.solve((hessian + np.diag(ridge * is_weight + 1e-9))[np.ix_(used, used)], slope[used])
        change = -np.einsum("nkm,nm->nk", bends, Z @ step.reshape(W.shape).T)
        proba = np.maximum(proba + (change if len(W) > 1 else change * [-1, 1]), 0)
    proba, counts = np.asfortranarray(proba), truth.sum(axis=0)
    for _ in range(200):
        proba *= counts / proba.sum(axis=0)
        proba /= proba.sum(axis=1, keepdims=True)
    pulls, ratio = np.abs(X.T @ (truth - proba))[:, len(model.coef_) == 1 :] * model.C, model.l1_ratio
    if ratio == 1:
        proba = truth + (proba - truth) / max(1, pulls.max())
    conjugate = 0 if ratio == 1 else np.square(np.maximum(pulls - ratio, 0)).sum() / (2 * (1 - ratio) * model.C)
    return scipy.special.entr(proba).sum() - conjugate


def assert_optimal(X, y, **parameters):
    model = LogisticRegression(**parameters).fit(X, y)
    tight = LogisticRegression(**parameters, warm_start=True)
    tight.__dict__.update(model.__dict__, tol=1e-15, warm_start=True)
    bound = lower_bound(tight.fit(X, y), X, y)
    assert model.converged_
    assert bound * (1 - 1e-10) <= objective(model, X, y) <= bound * (1 + 1e-6)
    return model


def real(name):
    if name == "adult":
        from bench.data import adult

        return shared(name) and adult()
    if name == "khan":
        return khan("train")
    if name == "a9a":
        return load_svmlight_file(shared("a9a/a9a.gz"))
    if name == "usps":
        table = np.load(shared("usps/zip.npy.npz"))["arr_0"][:7291]
        return table[:, 1:-1], table[:, 0]
    if name == "letter":
        cells = np.loadtxt(shared("letter/letter-recognition.data.gz"), str, delimiter=",")
        return cells[:, 1:].astype(float), cells[:, 0]
    if name == "spambase":
        table = np.loadtxt(shared("spambase/spambase.data.gz"), delimiter=",")
    else:
        table = np.loadtxt(shared("satimage/sat.trn.gz"), skiprows=1)
    return table[:, :-1], table[:, -1]


@pytest.mark.parametrize("name", ["adult", "spambase", "letter", "satimage", "usps", "a9a", "khan"])
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_defaults_reach_the_optimum_on_raw_data(name, l1_ratio):
    assert_optimal(*real(name), l1_ratio=l1_ratio)


def awkward(kind, n_classes):
    X, y = blobs(150_000, 20, n_classes)
    random = np.random.default_rng(1)
    if kind == "sorted":
        return X[np.argsort(y)], np.sort(y)
    if kind == "rare class":
        return X, np.where((y == 0) & (random.random(len(y)) > 0.001 * n_classes), 1, y)
    if kind == "rare columns":
        X[:, :8] *= np.array([random.permutation(len(y)) < 5 for _ in range(8)]).T * 100
    elif kind == "rare reference":
        X[:, :3] = np.eye(4)[np.where(np.arange(len(y)) % 30_000 == 7, 3, random.integers(3, size=len(y)))][:, :3] * 100
    else:
        X[:, :8] = random.standard_cauchy((len(y), 8))
        X[:, 8:12] = np.exp(3 * X[:, 8:12])
    return X, y


@pytest.mark.parametrize("kind", ["sorted", "rare class", "rare columns", "rare reference", "heavy tails"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_data_that_defeats_a_naive_sample(kind, n_classes):
    assert_optimal(*awkward(kind, n_classes))


@pytest.mark.parametrize("n_rows", [200, 20_000])
@pytest.mark.parametrize("size", [1e5, 1e8, 1e14])
@pytest.mark.parametrize("settings", [{}, {"l1_ratio": 1}, {"C": np.inf}], ids=str)
def test_one_huge_value_on_its_own_side_changes_nothing(n_rows, size, settings):
    X, y = blobs(n_rows, 30, 2)
    X[:, 0] += y
    expected = objective(LogisticRegression(**settings).fit(X, y), X, y)
    model = LogisticRegression(**settings).fit(np.r_[X, size * np.eye(30)[:1]], np.r_[y, 1])
    assert objective(model, X, y) == pytest.approx(expected, rel=1e-6)


def words(n_rows, width, n_classes, seed=0):
    random = np.random.default_rng(seed)
    X = sp.csr_array(
        (random.random(n_rows * 10), (np.arange(n_rows).repeat(10), random.zipf(1.1, n_rows * 10) % width)),
        (n_rows, width),
    )
    return X, (X @ random.normal(size=(width, n_classes)) + random.gumbel(size=(n_rows, n_classes))).argmax(axis=1)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("shape", ["sparse", "wide", "tall"])
def test_every_shape_and_penalty(shape, l1_ratio, n_classes):
    X, y = (
        words(4000, 5000, n_classes)
        if shape == "sparse"
        else blobs(*{"wide": (60, 1200), "tall": (500, 12)}[shape], n_classes)
    )
    model = assert_optimal(X, y, C=0.3, l1_ratio=l1_ratio)
    assert l1_ratio < 1 or (model.coef_ == 0).any()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "parameters", [{}, {"fit_intercept": False}, {"class_weight": "balanced"}, {"class_weight": {0: 3}}, {"C": np.inf}]
)
def test_coefficients_match_scikit_learn(n_classes, parameters):
    X, y = blobs(200, 4, 4)
    X, y = X + 1, y % n_classes
    peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-11, **parameters).fit(X, y)
    ours = LogisticRegression(**parameters).fit(X, y)
    assert_allclose(np.c_[ours.coef_, ours.intercept_], np.c_[peer.coef_, peer.intercept_], atol=1e-7)


def test_vowel_matches_the_book_and_r():
    (X, y), (X_test, y_test) = vowel()
    model, expected = LogisticRegression(C=np.inf).fit(X, y), reference("multinom_vowel")
    summary = model.summary()
    assert (round(1 - model.score(X, y), 2), round(1 - model.score(X_test, y_test), 2)) == (0.22, 0.51)
    assert_allclose(summary.coefficients["estimate"], np.ravel(expected["coefficients"]), atol=1e-5)
    assert_allclose(summary.coefficients["std_error"], np.ravel(expected["std_errors"]), rtol=1e-6)
    assert (summary.facts["deviance"], summary.facts["aic"]) == pytest.approx(
        (expected["deviance"], expected["aic"]), 1e-10
    )
    assert_allclose(model.predict_proba(X_test[:10]), expected["test_posterior_first10"], atol=1e-6)


def test_softmax_robust_errors_and_firth():
    X, y = blobs(40, 2, 3)
    design = np.c_[np.ones(40), X]

    def parts(theta):
        proba = softmax(np.c_[np.zeros(40), design @ theta.reshape(2, 3).T], axis=1)
        information = sum(
            np.kron(np.diag(p) - np.outer(p, p), np.outer(z, z)) for p, z in zip(proba[:, 1:], design, strict=True)
        )
        return proba, information

    table = LogisticRegression(C=np.inf).fit(X, y).summary(robust=True).coefficients
    proba, information = parts(table["estimate"].to_numpy())
    scores = np.linalg.solve(information, ((proba - np.eye(3)[y])[:, 1:, None] * design[:, None]).reshape(40, 6).T)
    assert_allclose(table["std_error"], np.linalg.norm(scores, axis=1), rtol=1e-6)

    def penalised(theta):
        proba, information = parts(theta)
        return -np.log(proba[np.arange(40), y]).sum() - np.linalg.slogdet(information)[1] / 2

    found = LogisticRegression(firth=True).fit(X, y).summary().coefficients["estimate"]
    assert_allclose(found, scipy.optimize.minimize(penalised, np.zeros(6), tol=1e-9).x, atol=1e-5)


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (1e-6, 0), (1, 1e6)])
def test_units_and_origin(unit, origin):
    model = LogisticRegression(C=np.inf).fit(column(*range(6)) * unit + origin, [0, 0, 1, 0, 1, 1])
    assert model.coef_[0, 0] * unit == pytest.approx(1.21403, abs=1e-5)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_intercept_is_never_penalised(l1_ratio):
    X = column(*range(10))
    assert_allclose(LogisticRegression(C=1e-12, l1_ratio=l1_ratio).fit(X, [1] * 9 + [0]).predict_proba(X)[:, 1], 0.9)


@pytest.mark.parametrize("n_rows", [200, 200_000])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("flipped", [False, True])
def test_separation_names_only_the_column_at_fault(n_rows, n_classes, flipped):
    X, y = blobs(n_rows, 12, n_classes)
    X[:, 4] = np.isin(np.arange(n_rows), np.flatnonzero(y == 1)[:3]) != flipped
    with pytest.warns(DataWarning, match="No finite estimate exists for column 5: "):
        table = LogisticRegression(C=np.inf).fit(X, y).summary().coefficients
    assert set(table.filter(table["p_value"].is_null())["term"]) == (
        {"column 5", "(Intercept)"} if flipped else {"column 5"}
    )


def test_complete_separation_puts_its_cause_first():
    X, y = blobs(n_classes=2)
    X[:, 2] += 20 * y
    with pytest.warns(DataWarning, match="No finite estimate exists for column 3"):
        assert LogisticRegression(C=np.inf).fit(X, y).score(X, y) == 1


def test_huge_and_sparse():
    random = np.random.default_rng(0)
    X = sp.csr_array(
        (np.ones(1000), np.sort(random.integers(10**6, size=(100, 10))).ravel(), np.arange(0, 1001, 10)), (100, 10**6)
    )
    y = np.arange(100) % 2
    LogisticRegression(l1_ratio=1, C=10).fit(X, y)
    tracemalloc.start()
    model = LogisticRegression(l1_ratio=1, C=10).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert X.indices.dtype == np.int64
    assert peak < 10 * model.coef_.nbytes
    assert model.score(X, y) == 1


def test_penalty_factors_equal_rescaled_columns():
    X, y = blobs()
    factors = np.array([1, 4, 0.25, 9, 1])
    found = LogisticRegression(C=0.01, penalty_factors=factors).fit(X, y).coef_
    assert_allclose(found, LogisticRegression(C=0.01).fit(X / factors**0.5, y).coef_ / factors**0.5, atol=1e-8)
    frame, labels = mixed_frame()
    model = LogisticRegression(C=1e-9, l1_ratio=1, penalty_factors={"colour": 0}).fit(frame, labels)
    assert {name[:6] for name, used in zip(model.feature_names(), model.coef_.any(axis=0), strict=True) if used} == {
        "colour"
    }


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_gradient_descent_agrees_or_warns(l1_ratio):
    X, y = blobs()
    slow, fast = (LogisticRegression(solver=solver, l1_ratio=l1_ratio).fit(X, y) for solver in ("gd", "lbfgs"))
    assert_allclose(slow.predict_proba(X), fast.predict_proba(X), atol=1e-4)
    assert slow.n_iter_ > 3 * fast.n_iter_
    assert (np.diff(slow.history_) <= 1e-12).all()
    with pytest.warns(ConvergenceWarning):
        assert not LogisticRegression(solver="gd", max_iter=200).fit(X * [1, 1, 1, 1, 1e4], y).converged_


def test_too_few_iterations_warn():
    with pytest.warns(ConvergenceWarning):
        assert not LogisticRegression(max_iter=1).fit(*blobs()).converged_


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss", "neg_brier_score"])
@pytest.mark.parametrize("legacy", [True, False])
def test_the_path_matches_scikit_learn(n_classes, scoring, legacy):
    X, y = blobs(150, 8, n_classes)
    parameters = {"Cs": 5, "scoring": scoring, "l1_ratios": [0.0], "use_legacy_attributes": legacy}
    ours = LogisticRegressionCV(**parameters, tol=1e-14).fit(X, y)
    peer = linear_model.LogisticRegressionCV(**parameters, solver="newton-cg", tol=1e-10).fit(X, y)
    assert_array_equal(ours.C_, peer.C_, strict=True)
    assert ours.n_iter_.shape == peer.n_iter_.shape
    for name in ("scores_", "coefs_paths_"):
        found, expected = (getattr(model, name)[1] if legacy else getattr(model, name) for model in (ours, peer))
        assert_allclose(found, expected, atol=1e-5, strict=True)
    assert_allclose(ours.coef_, peer.coef_, atol=1e-6)


def test_the_automatic_path_finds_the_best_of_a_full_grid():
    X, y = blobs(300, 60, 2)
    auto = LogisticRegressionCV(Cs="auto", scoring="neg_log_loss", l1_ratios=[0, 1], use_legacy_attributes=False).fit(
        X, y
    )
    means = auto.scores_.mean(axis=0)
    assert 0 < means.max(axis=0).argmax() < len(auto.Cs_) - 1 < 20
    assert_allclose(auto.coef_, LogisticRegression(C=auto.C_, l1_ratio=auto.l1_ratio_).fit(X, y).coef_, atol=1e-4)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "settings", [{}, {"C": np.inf}, {"l1_ratio": 0.7, "C": 0.05}, {"fit_intercept": False}], ids=str
)
def test_the_solver_for_small_data_agrees_with_the_general_one(settings, n_classes, monkeypatch):
    X, y = blobs(n_classes=n_classes)
    weights = np.arange(len(y)) % 3
    small = LogisticRegression(**settings).fit(X, y, weights)
    monkeypatch.setattr(path, "is_small", lambda *_: False)
    general = LogisticRegression(**settings).fit(X, y, weights)
    assert_allclose(np.c_[small.coef_, small.intercept_], np.c_[general.coef_, general.intercept_], atol=1e-8)
    assert small.statistics_.deviance == pytest.approx(general.statistics_.deviance, rel=1e-10)


def test_more_classes_than_columns():
    assert_optimal(*blobs(1500, 4, 140))


def test_a_lasso_whose_working_set_grows():
    assert 60 < np.count_nonzero(assert_optimal(*blobs(300, 900, 2), l1_ratio=1, C=3).coef_) < 300
