import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats
from sklearn import mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

import fisherline as fl
from fisherline import BinomialMixture, GaussianMixture
from tests.support import blobs, column

FORMS = ["full", "tied", "diag", "spherical"]


def clusters(n_rows=600):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=n_rows)
    return np.array([[0, 0], [9, 0], [0, 9]])[labels] + random.normal(size=(n_rows, 2)), labels


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("n_rows", [300, 30_000])
def test_from_the_same_start_it_equals_scikit_learn(form, n_rows):
    X, matrix = blobs(n_rows, 4)[0], np.eye(4) + 0.1
    precisions = {"full": [matrix] * 3, "tied": matrix, "diag": np.full((3, 4), 2.0), "spherical": [1.0, 2, 3]}[form]
    start = {"weights_init": [0.2, 0.3, 0.5], "means_init": X[:3], "precisions_init": np.array(precisions)}
    ours, theirs = (
        kind(3, covariance_type=form, tol=1e-3, max_iter=15, **start).fit(X)
        for kind in (GaussianMixture, mixture.GaussianMixture)
    )
    assert (ours.n_iter_, ours.converged_) == (theirs.n_iter_, theirs.converged_)
    for name in ("weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "lower_bounds_"):
        np.testing.assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-9, atol=1e-11, strict=True)
    for name in ("predict", "predict_proba", "score_samples", "score", "bic", "aic"):
        np.testing.assert_allclose(getattr(ours, name)(X), getattr(theirs, name)(X), rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("init", ["kmeans", "k-means++", "random", "random_from_data"])
def test_em_never_lowers_the_likelihood(form, init):
    X = blobs(400, 3)[0]
    with pytest.warns(ConvergenceWarning, match="round 40"):
        model = GaussianMixture(3, covariance_type=form, init_params=init, tol=0, max_iter=40, random_state=1).fit(X)
    assert np.diff([*model.lower_bounds_, model.score(X)]).min() > -1e-10


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    check_estimator(GaussianMixture())
    check_estimator(GaussianMixture(2, covariance_type="diag"))


@pytest.mark.parametrize("form", FORMS)
def test_bic_finds_the_clusters_and_samples_follow_them(form, tmp_path):
    X, labels = clusters()
    models = [GaussianMixture(k, covariance_type=form, n_init=2, random_state=0).fit(X) for k in (1, 2, 3, 4)]
    best = min(models, key=lambda model: model.bic(X))
    assert adjusted_rand_score(labels, best.predict(X)) == 1
    rows, drawn = best.sample(30_000)
    assert np.cov(rows.T) == pytest.approx(np.cov(X.T), rel=0.03)
    assert rows[drawn == 1].std(axis=0) == pytest.approx(1, abs=0.15)
    fl.save(best, tmp_path / "m")
    assert (fl.load(tmp_path / "m").score_samples(X) == best.score_samples(X)).all()
    assert (models[0].predict(X) == 0).all()


@pytest.mark.parametrize("form", FORMS)
def test_float32_far_from_the_origin(form):
    X = column(0, 1, 20001, 20002).astype(np.float32)
    model = GaussianMixture(2, covariance_type=form, reg_covar=0.1, random_state=0).fit(X)
    assert model.covariances_.ravel() == pytest.approx(0.35, rel=1e-12)


@pytest.mark.parametrize(("unit", "origin"), [(1e-6, 0), (1e9, 0), (1, 1e9)])
def test_unit_and_origin_do_not_hide_the_clusters(unit, origin):
    X, labels = clusters()
    assert adjusted_rand_score(labels, GaussianMixture(3, random_state=0).fit_predict(X * unit + origin)) == 1


def test_weights_are_copies_and_threads_change_nothing(monkeypatch):
    X, copies = blobs(60_000, 4)[0], np.arange(60_000) % 3
    model = GaussianMixture(3, tol=1e-3, random_state=0)
    weighted = model.fit(X, sample_weight=copies).means_
    assert model.fit(X.repeat(copies, axis=0)[::-1]).means_ == pytest.approx(weighted, rel=1e-8)
    monkeypatch.setenv("FISHERLINE_NUM_THREADS", "1")
    assert (model.fit(X, sample_weight=copies).means_ == weighted).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_warm_start_goes_on():
    X, settings = blobs()[0], {"tol": 0, "random_state": 0}
    twice = GaussianMixture(3, max_iter=3, warm_start=True, **settings).fit(X).fit(X)
    assert twice.means_ == pytest.approx(GaussianMixture(3, max_iter=6, **settings).fit(X).means_)


@pytest.mark.parametrize("reg_covar", [None, 0])
def test_degenerate_data_gets_a_usable_model_and_a_warning(reg_covar):
    X, labels = clusters()
    frame = pl.DataFrame({"x": X[:, 0] * 1e6, "y": X[:, 1] * 1e6, "again": X[:, 0] * 1e6, "zero": 0.0})
    with pytest.warns(fl.DataWarning):
        model = GaussianMixture(3, reg_covar=reg_covar, random_state=0).fit(frame)
    assert adjusted_rand_score(labels, model.predict(frame)) == 1
    assert "'zero'" in model.diagnostics_[0]
    assert "'again'" in model.diagnostics_[1]
    with pytest.warns(fl.DataWarning):
        model = GaussianMixture(3, reg_covar=reg_covar, random_state=0).fit(column(1, 1, 2, 2))
    assert sorted(model.weights_) == [0, 0.5, 0.5]
    assert np.isfinite(model.score(column(1.5)))


@pytest.mark.parametrize(("value", "message"), [(np.nan, "row 2: column 1 is NaN"), (1e200, "too large")])
def test_bad_values(value, message):
    with pytest.raises(fl.InputError, match=message):
        GaussianMixture(2).fit(column(0, value, 2, 3))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_two_coins():
    heads, settings = [5, 9, 8, 4, 7], {"n_trials": 10, "probabilities_init": [0.6, 0.5], "fixed_weights": True}
    assert BinomialMixture(max_iter=1, **settings).fit(heads).probabilities_[:, 0] == pytest.approx(
        [0.71, 0.58], abs=5e-3
    )
    model = BinomialMixture(**settings).fit(heads)
    best = optimize.minimize(
        lambda p: -np.log(stats.binom.pmf(column(*heads), 10, p).mean(axis=1)).sum(), [0.7, 0.5], method="Nelder-Mead"
    )
    assert model.probabilities_[:, 0] == pytest.approx(best.x, abs=1e-3)
    assert 5 * model.score(heads) == pytest.approx(-best.fun) == 5 * model.lower_bound_
    assert model.identifiable_
    assert np.diff(model.lower_bounds_).min() > 0


def test_one_toss_for_each_draw_cannot_be_identified():
    tosses = [1, 1, 0, 1, 0, 0, 1, 0, 1, 1]
    with pytest.warns(fl.DataWarning, match="cannot be identified.*3 trials"):
        model = BinomialMixture(weights_init=[0.4, 0.6], probabilities_init=[0.6, 0.7]).fit(tosses)
    assert not model.identifiable_
    assert model.weights_ @ model.probabilities_ == pytest.approx([0.6])
    with pytest.warns(fl.DataWarning, match="alike or empty"):
        BinomialMixture(n_trials=10).fit([5] * 20)


def test_planted_coins_with_trials_that_vary(tmp_path):
    random, chances = np.random.default_rng(0), np.array([[0.1, 0.3], [0.8, 0.5]])
    trials = random.integers(0, 12, 5000)
    X = random.binomial(trials[:, None], chances[(random.random(5000) < 0.7).astype(int)])
    model = BinomialMixture().fit(X, trials=trials)
    assert model.probabilities_ == pytest.approx(chances, abs=0.015)
    assert model.weights_ == pytest.approx([0.3, 0.7], abs=0.02)
    fl.save(model, tmp_path / "m")
    assert (fl.load(tmp_path / "m").predict_proba(X, trials=trials) == model.predict_proba(X, trials=trials)).all()
    with pytest.raises(
        fl.InputError, match="row 2: column 'heads' is 4, not a count from 0 to the number of trials, 3"
    ):
        BinomialMixture(n_trials=3).fit(pl.DataFrame({"heads": [1, 4]}))
