import re
import warnings

import numpy as np
import polars as pl
import pytest
import scipy.optimize
import scipy.stats
from numpy.testing import assert_allclose
from scipy.linalg import solve_triangular
from sklearn.linear_model import ElasticNet, TweedieRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import fisherline as fl
from fisherline import GLM, DataWarning, InputError, Recipe
from fisherline.losses.families import FAMILIES, Family
from fisherline.losses.kernels import terms_of_scores
from tests.support import blobs, column, reference, saheart, shared


def assert_matches_r(summary, expected):
    table = summary.coefficients
    assert [term.replace("=", "") for term in table["term"]] == expected["terms"]
    assert_allclose(table["estimate"], expected["coefficients"], rtol=1e-6, atol=1e-8)
    assert_allclose(table["std_error"], expected["std_errors"], rtol=1e-6)
    assert_allclose(np.log(table["p_value"]), np.log(expected["p"]), rtol=1e-5, atol=1e-6)
    for ours, theirs in (("deviance",) * 2, ("null_deviance",) * 2, ("residual_df", "df_residual"), ("aic",) * 2):
        assert summary.facts.get(ours) == (expected[theirs] and pytest.approx(expected[theirs], rel=1e-8))


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_binomial_matches_r(link):
    X, y = saheart()
    model, expected = GLM("binomial", link).fit(X, y), reference("glm_binomial_saheart")[link]
    assert_matches_r(model.summary(), expected)
    assert_allclose(model.predict(X[:10]), expected["fitted_first10"], rtol=1e-6)


def test_logistic_regression_matches_r():
    assert_matches_r(
        fl.LogisticRegression(C=np.inf).fit(*saheart()).summary(), reference("glm_binomial_saheart")["logit"]
    )


@pytest.mark.parametrize("family", ["poisson", "quasipoisson"])
def test_poisson_matches_r(family):
    table, expected = pl.read_csv(shared("insurance/Insurance.csv")), reference("glm_poisson_insurance")
    X, y, exposure = table["District", "Group", "Age"], table["Claims"], table["Holders"]
    recipe = Recipe(categorical=["District"], reference={"Group": "<1l", "Age": "<25"})
    model = GLM(family).fit(X, y, exposure=exposure, schema=recipe)
    summary = model.summary(X, y, exposure=exposure)
    assert_matches_r(summary, expected[family])
    assert_allclose(model.predict(X, exposure=exposure)[:10], expected[family]["fitted_first10"], rtol=1e-7)
    assert_allclose(summary.terms["deviance"], expected["drop1"]["lrt"], rtol=1e-7)
    if family == "poisson":
        assert_allclose(summary.terms["p_value"], expected["drop1"]["p"], rtol=1e-6)
        assert "No sign of overdispersion" in summary.notes[-1]
        smaller = GLM(family).fit(X.drop("District"), y, exposure=exposure)
        assert model.likelihood_ratio_test(smaller).row(0) == pytest.approx(summary.terms.row(0)[1:])
        with pytest.raises(InputError, match="not nested"):
            smaller.likelihood_ratio_test(model)


def test_gamma_matches_r():
    expected = reference("glm_gamma_trees")
    X = pl.DataFrame({f"log({name})": np.log(expected["data"][name]) for name in ("Girth", "Height")})
    assert_matches_r(GLM("gamma").fit(X, expected["data"]["Volume"]).summary(), expected)


def test_negative_binomial_matches_r():
    expected = reference("glm_negbin_quine")
    X, y = pl.DataFrame(expected["data"]).drop("Days"), expected["data"]["Days"]
    summary = GLM("negative-binomial").fit(X, y).summary()
    assert_matches_r(summary, expected)
    assert summary.facts["theta"] == pytest.approx(expected["theta"], rel=1e-7)
    assert summary.facts["theta_std_error"] == pytest.approx(expected["theta_std_error"], rel=1e-4)
    assert "Overdispersed" in GLM("poisson").fit(X, y).summary().notes[-1]


def test_elastic_net_matches_glmnet():
    X, y = saheart()
    X = X.with_columns(pl.col("famhist") == "Present")
    for fit in reference("glmnet_saheart")["fits"]:
        for strength, expected in zip(fit["lambda"], fit["coefficients"], strict=True):
            shared_parameters = {"l1_ratio": fit["alpha"], "standardize": fit["standardize"]}
            for model in (
                GLM("binomial", alpha=strength, **shared_parameters),
                fl.LogisticRegression(C=1 / (462 * strength), **shared_parameters),
            ):
                found = model.fit(X, y).summary().coefficients["estimate"].to_numpy()
                assert_allclose(found, expected, atol=1e-5)
                assert ((found == 0) == (np.array(expected) == 0)).all()


def nist(name):
    """(X, y, certified coefficients, whether there is an intercept)."""
    text = shared(f"nist_strd/{name}.dat").read_text()
    first, last = map(int, re.search(r"Data +\(lines (\d+) to (\d+)\)", text).groups())
    table = np.loadtxt(text.splitlines()[first - 1 : last])
    certified = {int(k): float(value) for k, value in re.findall(r"^ +B(\d+) +(\S+)", text, re.MULTILINE)}
    X = table[:, 1:] if table.shape[1] > 2 else table[:, 1:] ** np.arange(1, max(certified) + 1)
    return X, table[:, 0], np.array(list(certified.values())), 0 in certified


def correct_digits(found, certified):
    return -np.log10(max(np.abs(found / certified - 1).max(), 1e-15))


@pytest.mark.parametrize(
    "name", ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]
)
def test_nist_digits(name):
    X, y, certified, intercept = nist(name)
    model = GLM(fit_intercept=intercept).fit(X, y)
    Q, R = np.linalg.qr(np.c_[np.ones(len(y)), X] if intercept else X)
    found = np.r_[model.intercept_, model.coef_] if intercept else model.coef_
    assert model.diagnostics_ == ()
    assert correct_digits(found, certified) >= correct_digits(solve_triangular(R, Q.T @ y), certified) - 1


@pytest.mark.parametrize(("name", "link"), [(name, link) for name in FAMILIES for link in FAMILIES[name][1]])
def test_slopes_and_curvatures_equal_finite_differences(name, link):
    family = Family.named(name, link, theta=2.5 if name == "negative-binomial" else None)
    loss = family.loss()._replace(observed=True)
    scores = [-40, -3, 0.4, 6] if family.power is None else [0.3, 0.7]
    for z in scores:
        y = np.array([0.3 if family.power is None else family.mean(np.array(z)) * 1.1])
        below, at, above = (terms_of_scores(loss, y, np.array([2.0]), np.array([[z + h]])) for h in (-1e-5, 0, 1e-5))
        assert at[1][0, 0] == pytest.approx((above[0] - below[0]) / 2e-5, rel=1e-5, abs=1e-7)
        assert at[2][0, 0] == pytest.approx((above[1] - below[1])[0, 0] / 2e-5, rel=1e-4, abs=1e-7)


def counts(n_rows=400, width=4, seed=0):
    X = blobs(n_rows, width, seed=seed)[0]
    return X, np.random.default_rng(seed).poisson(np.exp(1 + X[:, :3] @ [0.3, -0.2, 0.1])).astype(float)


@pytest.mark.parametrize("power", [1, 1.5, 2, 3])
@pytest.mark.parametrize("alpha", [0, 0.1])
def test_tweedie_matches_scikit_learn(power, alpha):
    X, y = counts()
    y = y + 0.5 * (power >= 2)
    peer = TweedieRegressor(power=power, alpha=alpha, solver="newton-cholesky", tol=1e-12).fit(X, y)
    model = GLM("tweedie", power=power, alpha=alpha, tol=1e-14).fit(X, y)
    assert_allclose(model.coef_, peer.coef_, atol=1e-6)
    assert model.score(X, y) == pytest.approx(peer.score(X, y))


def test_gaussian_elastic_net_matches_scikit_learn():
    X, y = counts(width=30)
    peer = ElasticNet(alpha=0.1, l1_ratio=0.7, tol=1e-12).fit(X, y)
    assert_allclose(GLM(alpha=0.1, l1_ratio=0.7).fit(X, y).coef_, peer.coef_, atol=1e-8)


@pytest.mark.parametrize("link", ["identity", "sqrt", "inverse"])
def test_other_links_maximise_the_likelihood(link):
    X = np.random.default_rng(0).random((300, 2))
    y = np.random.default_rng(1).poisson(5 + X @ [3, -2])
    model = GLM("poisson", link).fit(X, y)
    mean = {"identity": np.positive, "sqrt": np.square, "inverse": np.reciprocal}[link]

    def loss(theta):
        return -scipy.stats.poisson.logpmf(y, mean(X @ theta[1:] + theta[0])).sum()

    theta = np.r_[model.intercept_, model.coef_]
    assert_allclose(scipy.optimize.minimize(loss, theta * 1.05, method="Nelder-Mead", tol=1e-10).x, theta, atol=1e-5)
    assert model.summary().facts["log_likelihood"] == pytest.approx(-loss(theta))


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("n_rows", [400, 300_000])
def test_errors_equal_the_textbook_formulas(family, n_rows):
    X, y = counts(n_rows, 30)
    model, design = GLM(family).fit(X, y), np.c_[np.ones(n_rows), X]
    mean = model.predict(X)
    bread = np.linalg.inv(design.T @ (design * (mean[:, None] if family == "poisson" else 1)))
    scale = 1 if family == "poisson" else np.square(y - mean).sum() / (n_rows - 31)
    assert np.abs(bread @ design.T @ (y - mean)).max() < 1e-9
    assert_allclose(model.summary().coefficients["std_error"], np.sqrt(bread.diagonal() * scale), rtol=1e-6)
    if n_rows > 1000:
        with pytest.raises(InputError, match=r"summary\(X, y, robust=True\)"):
            model.summary(robust=True)
    robust = bread @ design.T @ (design * np.square(y - mean)[:, None]) @ bread
    found = model.summary(*([X, y] if n_rows > 1000 else []), robust=True)
    assert_allclose(found.coefficients["std_error"], np.sqrt(robust.diagonal()), rtol=1e-6)


@pytest.mark.parametrize("family", ["gaussian", "poisson", "gamma", "negative-binomial"])
def test_weights_equal_repeats_in_the_summary_too(family):
    X, y = counts()
    y, weights = y**2 + 1, np.random.default_rng(0).integers(0, 4, len(y))
    weighted = GLM(family).fit(X, y, weights).summary(robust=True)
    repeated = GLM(family).fit(X.repeat(weights, axis=0), y.repeat(weights)).summary(robust=True)
    assert_allclose(weighted.coefficients[:, 1:4], repeated.coefficients[:, 1:4], rtol=1e-6)
    assert weighted.facts["aic"] == pytest.approx(repeated.facts["aic"])


def test_trials_equal_single_outcomes():
    x, successes, trials = np.arange(6.0), np.array([1, 2, 0, 5, 9, 0]), np.array([8, 9, 3, 9, 10, 0])
    grouped = GLM("binomial").fit(x[:, None], successes, trials=trials)
    single = GLM("binomial").fit(np.r_[x.repeat(successes), x.repeat(trials - successes)][:, None], np.arange(39) < 17)
    assert_allclose(grouped.summary().coefficients[:, 1:3], single.summary().coefficients[:, 1:3])
    logs = scipy.stats.binom.logpmf(successes, trials, grouped.predict(x[:, None]))
    saturated = scipy.stats.binom.logpmf(successes, trials, successes / np.maximum(trials, 1))
    facts = grouped.summary().facts
    assert (facts["log_likelihood"], facts["deviance"], facts["residual_df"]) == pytest.approx(
        (logs.sum(), 2 * (saturated - logs).sum(), 3)
    )


@pytest.mark.parametrize(
    ("family", "x", "y"),
    [("binomial", [0, 0, 0, 1, 1, 1], [0, 1, 0, 1, 1, 1]), ("poisson", [0, 0, 1, 1], [0, 0, 2, 3])],
)
def test_separation_is_named(family, x, y):
    with pytest.warns(DataWarning, match="No finite estimate exists for column 'x'"):
        model = GLM(family).fit(pl.DataFrame({"x": x}), y)
    assert not model.converged_
    assert model.summary().coefficients["p_value"][1] is None


def test_firth():
    X = column(0, 0, 0, 1, 1, 1)
    for model in (GLM("binomial", firth=True), fl.LogisticRegression(firth=True)):
        estimates = model.fit(X, [0, 1, 0, 1, 1, 1]).summary().coefficients["estimate"]
        assert_allclose(estimates, [np.log(1.5 / 2.5), np.log(3.5 / 0.5 * 2.5 / 1.5)], atol=1e-6)
    assert_allclose(
        GLM("poisson", firth=True).fit(column(0, 0, 1, 1), [0, 0, 2, 3]).predict(column(0, 1)), [0.25, 2.75], 1e-6
    )


@pytest.mark.parametrize("largest", [1e6, 1e9])
def test_a_huge_count(largest):
    X, y = column(0, 1, 2, 3), np.array([1, 2, 3, largest])
    model = GLM("poisson").fit(X, y)
    assert model.converged_
    assert_allclose((y - model.predict(X)) @ np.c_[np.ones(4), X - 3], 0, atol=1e-9 * largest)


def test_rates_and_counts_are_told_apart():
    X = column(0, 0)
    with pytest.warns(DataWarning, match="Constant"):
        model = GLM("poisson").fit(X, [2, 4], exposure=[1, 2])
    assert_allclose(model.predict_rate(X), 2)
    assert_allclose(model.predict(X, exposure=[1, 5]), [2, 10])
    with pytest.warns(DataWarning, match="rates"):
        assert_allclose(model.predict(X), 2)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
@pytest.mark.parametrize("n_rows", [100, 100_000])
def test_useless_columns_units_and_origins_change_nothing(family, n_rows):
    X, y = counts(n_rows)
    odd = np.c_[X[:, :2] * 1e-6, np.zeros(n_rows), X[:, 2:] + 1e6, X[:, 0]]
    with pytest.warns(DataWarning, match="left out") as caught:
        model = GLM(family).fit(odd, y)
    assert [str(each.message)[-9:] for each in caught] == ["column 3.", "column 6."]
    assert_allclose(model.predict(odd), GLM(family).fit(X, y).predict(X), rtol=1e-6, atol=1e-6)
    assert model.summary().coefficients["estimate"].is_null().arg_true().to_list() == [3, 6]


def test_interactions_equal_separate_slopes():
    X, y = counts()
    frame = pl.DataFrame({"x": X[:, 0], "g": np.where(X[:, 1] > 0, "b", "a")})
    model = GLM("poisson").fit(frame, y, schema=Recipe(interactions=["x:g"]))
    first, second = (GLM("poisson").fit(X[rows, :1], y[rows]).coef_[0] for rows in (X[:, 1] <= 0, X[:, 1] > 0))
    summary = model.summary(frame, y)
    assert summary.coefficients["term"].to_list() == ["(Intercept)", "x", "g=b", "x:g=b"]
    assert_allclose(summary.coefficients["estimate"][1::2], [first, second - first])
    assert summary.terms["term"].to_list() == ["x:g"]


@pytest.mark.parametrize(("family", "value"), [("poisson", -1), ("gamma", 0), ("binomial", 2), ("gaussian", np.nan)])
def test_a_target_out_of_range_is_located(family, value):
    with pytest.raises(InputError, match="row 3: the target is"):
        GLM(family).fit(column(1, 2, 3, 4), [1, 1, value, 1])


def test_counts_without_excess_variance_have_no_theta():
    with pytest.warns(DataWarning, match="no more than Poisson"):
        model = GLM("negative-binomial").fit(column(0, 0, 1, 1), [2, 3, 5, 6])
    assert_allclose(model.predict(column(0, 1)), [2.5, 5.5])


def test_saved_and_loaded(tmp_path):
    X, y = counts()
    model = GLM("negative-binomial").fit(X, y**2, offset=X[:, 3])
    fl.save(model, tmp_path / "model")
    assert str(fl.load(tmp_path / "model").summary(robust=True)) == str(model.summary(robust=True))
    with pytest.raises(InputError, match="offset"):
        fl.load(tmp_path / "model").predict(X)


@parametrize_with_checks([GLM(), GLM("poisson"), GLM("gamma", alpha=0.01, l1_ratio=0.5)])
def test_scikit_learn_protocol(estimator, check):
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        check(estimator)


def test_the_probits_terms_hold_far_into_both_tails():
    scores = np.array([-300, -37.5, -36.5, -5, 0, 1e-3, 5, 36.5, 37.5, 300])
    ones, loss = np.ones(len(scores)), Family.named("binomial", "probit").loss()
    value, slopes, _ = terms_of_scores(loss, ones, ones, scores[:, None])
    assert value == pytest.approx(-scipy.stats.norm.logcdf(scores).sum(), rel=1e-13)
    assert_allclose(
        slopes[:, 0], -np.exp(scipy.stats.norm.logpdf(scores) - scipy.stats.norm.logcdf(scores)), rtol=1e-9, atol=1e-300
    )


@pytest.mark.parametrize("family", ["poisson", "gamma"])
@pytest.mark.parametrize("rate", [2, 3, 0.7])
def test_an_exact_fit_converges_and_a_column_of_zeros_is_named(family, rate):
    X, exposure = np.c_[np.arange(6), np.zeros(6)], np.arange(1, 7) * 10
    y, roles = (np.round(rate * exposure), {"exposure": exposure}) if family == "poisson" else (np.full(6, rate), {})
    with pytest.warns(DataWarning, match="Constant.*column 2"):
        named = GLM(family).fit(X, y, **roles)
    for model in (named, GLM(family).fit(X[:, :1], y, **roles)):
        assert model.converged_
        assert_allclose(model.intercept_, np.log(rate), atol=1e-9)
