"""Each runtime gives what the model gives."""

import functools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fisherline as fl
from fisherline.rules.derived import Calibrated, LeastCost
from fisherline.tables.files import read_table
from fisherline.tables.origin import Origin
from tests.export.runtimes import RUNTIMES, check, run
from tests.support import blobs, mixed_frame, shared

pytestmark = [
    pytest.mark.filterwarnings("ignore::fisherline.DataWarning", "ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.parametrize("runtime", RUNTIMES),
]

LDA, QDA = fl.LinearDiscriminantAnalysis, fl.QuadraticDiscriminantAnalysis
MODELS = [
    LDA(),
    QDA(pooling=0.3),
    QDA(diagonal=1.0),
    fl.NaiveBayes(),
    fl.BernoulliNB(binarize=0.5),
    fl.LeastSquaresClassifier(),
    fl.Perceptron(max_iter=3),
    fl.SGDClassifier("modified_huber", max_iter=3),
    fl.OneVsRestClassifier(fl.NaiveBayes()),
    fl.OneVsOneClassifier(LDA()),
]
INTERACTIONS = ["colour:shop", "size:colour", "size:mass", "shop:mass:colour"]


def surprising():
    """New rows with unseen levels, and with gaps in columns that had none."""
    frame, random = mixed_frame(120, seed=1)[0], np.random.default_rng(0)
    changes = [("colour", "pink"), ("shop", "Lima"), ("shop", None), ("size", None), ("day", None)]
    for name, value in changes:
        changed = pl.Series(random.random(len(frame)) < 0.15)
        frame = frame.with_columns(pl.when(changed).then(pl.lit(value)).otherwise(pl.col(name)).alias(name))
    return frame


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_classifiers_on_a_mixed_table(runtime, model, n_classes):
    X, y = mixed_frame()
    model, new = clone(model).fit(X, y if n_classes == 3 else y == "ant"), surprising()
    surprises = np.concatenate([each.rows for each in model._encode(new).surprises])
    assert_array_equal(check(runtime, model, new)["unseen"], np.bincount(surprises, minlength=len(new)))


@pytest.mark.parametrize(
    ("model", "basis"),
    [
        (LDA(shrinkage=0.1), "poly:3"),
        (LDA(shrinkage=0.1), "rbf:8"),
        (fl.GaussianNB(), "spline"),
        (fl.BernoulliNB(binarize=-0.5), "poly"),
        (QDA(pooling=0.5, diagonal=0.5), None),
    ],
    ids=repr,
)
def test_interactions_and_bases(runtime, model, basis):
    check(runtime, model.fit(*mixed_frame(), schema=fl.Recipe(interactions=INTERACTIONS, basis=basis)), surprising())


@pytest.mark.parametrize("model", [LDA(), QDA(), fl.MultinomialNB(), fl.OneVsOneClassifier(fl.GaussianNB())], ids=repr)
def test_bare_arrays_even_far_from_the_training_rows(runtime, model):
    X, y = blobs(400, 4, 6)
    check(runtime, model.fit(np.abs(X), y * 10), np.abs(np.r_[X[:50], X[:20] * 1e4]))


def test_a_sum_longer_than_an_expression_may_be_deep(runtime):
    X, y = blobs(30, 1100, 2)
    check(runtime, LDA(shrinkage=0.5).fit(X, y), X[:5] / 50)


def test_an_unseen_level_among_many_and_a_class_with_prior_zero(runtime):
    random = np.random.default_rng(0)
    X = pl.DataFrame({"town": [f"t{k}" for k in random.integers(150, size=2000)]})
    model = LDA(priors=[0.5, 0, 0.5]).fit(X, random.integers(3, size=2000))
    check(runtime, model, pl.DataFrame({"town": ["t3", "elsewhere", None, "t149"]}))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", [LDA(), fl.NaiveBayes()], ids=repr)
def test_calibration_and_costs(runtime, model, n_classes):
    X, y = mixed_frame()
    model = clone(model).fit(X, y if n_classes == 3 else y == "ant")
    likeliest = model.predict(surprising())
    model.proba_rule_ = Calibrated(model.rule_, 0.7, np.array([0.3, -0.2, 0.1][: 1 if n_classes == 2 else 3]))
    model.decision_rule_ = LeastCost(model.proba_rule_, (1 - np.eye(n_classes)) * np.c_[[1, 6, 2][:n_classes]])
    assert (check(runtime, model, surprising())["prediction"] != likeliest).any()


@pytest.mark.parametrize(
    ("family", "link"),
    [("binomial", link) for link in ("logit", "probit", "cloglog")]
    + [("gamma", link) for link in ("identity", "log", "inverse", "sqrt")],
)
def test_links(runtime, family, link):
    X, y = mixed_frame()
    target = (y == "ant").to_numpy() + (family == "gamma") * 3.0
    model = fl.GLM(family, link).fit(X, target)
    new = pl.concat([surprising(), X[:60].with_columns(size=np.r_[np.linspace(-20, 40, 58), -3e3, 3e3])])
    assert_allclose(run(runtime, model, new)["prediction"], model.predict(new), rtol=1e-8, atol=1e-12)


def test_a_binomial_model_of_two_labels_predicts_labels(runtime):
    X, y = mixed_frame()
    model = fl.GLM("binomial", "cloglog").fit(X, np.where(y == "ant", "yes", "no"))
    results, chance = run(runtime, model, X), model.predict(X)
    assert_allclose(results["probabilities"], np.c_[1 - chance, chance], atol=1e-12)
    assert_array_equal(results["prediction"], np.where(chance > 0.5, "yes", "no"))


def test_exposure_and_offset(runtime):
    X, random = mixed_frame()[0], np.random.default_rng(0)
    exposure, offset = random.integers(1, 5, len(X)), random.normal(size=len(X)) / 4
    model = fl.GLM("poisson").fit(X, random.poisson(exposure), offset=offset, exposure=exposure)
    results = run(runtime, model, X.with_columns(exposure=exposure, offset=offset))
    assert_allclose(results["prediction"], model.predict(X, offset, exposure))
    assert_allclose(results["rate"], model.predict_rate(X, offset))


def test_trials_under_their_name_in_the_training_file(runtime):
    X, random = mixed_frame()[0], np.random.default_rng(0)
    trials = random.integers(1, 9, len(X))
    model = fl.GLM("binomial").fit(X, random.binomial(trials, 0.3), trials=trials)
    model.origin_ = Origin((*X.columns, "sown"), True, {"trials": "sown"})
    assert_allclose(run(runtime, model, X.with_columns(sown=trials))["prediction"], model.predict(X) * trials)


@functools.cache
def adult():
    train = read_table(shared("adult/adult.data.gz")).frame
    X, y = train[:, :-1], train[:, -1]
    new = pl.read_csv(shared("adult/adult.test.gz"), has_header=False, skip_rows=1, infer_schema=False)[:, :-1]
    new = pl.DataFrame([cells.alias(name) for name, cells in zip(X.columns, new, strict=True)]).drop_nulls()
    row = pl.int_range(pl.len())
    # The cells stay as the file has them, with their spaces and question marks.
    raw = new.with_columns(
        pl.when(row % 37 == at)
        .then(None if at % 2 else pl.lit("?" if X[name].dtype.is_numeric() else "Atlantis"))
        .otherwise(name)
        .alias(name)
        for at, name in enumerate(X.columns)
    )
    clean = raw.select(pl.all().str.strip_chars().replace("?", None)).cast(dict(X.schema))
    return [model.fit(X, y) for model in (LDA(), fl.LogisticRegression(), fl.NaiveBayes())], clean, raw


def test_adult_with_missing_and_unseen_values(runtime):
    models, clean, raw = adult()
    assert len(clean) == 16_281
    for model, given in zip(models, (None if runtime == "onnx" else raw, None, None), strict=True):
        assert np.count_nonzero(check(runtime, model, clean, given)["unseen"]) > 4000
