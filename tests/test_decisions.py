"""Costs, thresholds, calibration, `compare`, and every model through the commands."""

import io
import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.calibration import calibration_curve
from sklearn.model_selection import cross_validate

import fisherline as fl
from fisherline.rows.folds import grouped_splits, stratified_splits, time_splits
from fisherline.workflows.catalog import NAMES, takes_texts
from tests.support import blobs, mixed_frame, shared

pytestmark = pytest.mark.filterwarnings(
    "ignore::fisherline.DataWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)


def halves(n_classes=2):
    X, y = blobs(16_000, 5, n_classes)
    return (X[:8000], y[:8000]), (X[8000:], y[8000:])


def miscalibration(truth, proba):
    observed, predicted = calibration_curve(truth, proba, n_bins=8, strategy="quantile")
    return np.abs(observed - predicted).mean()


@pytest.mark.parametrize("goal", ["precision", "recall"])
@pytest.mark.parametrize("positive", [0, 1])
def test_a_target_is_reached_on_new_rows(goal, positive, tmp_path):
    train, (X, y) = halves()
    fl.save(fl.decide(fl.LinearDiscriminantAnalysis(), *train, positive=positive, **{goal: 0.7}), tmp_path / "model")
    model = fl.load(tmp_path / "model")
    assert getattr(metrics, f"{goal}_score")(y, model.predict(X), pos_label=positive) == pytest.approx(0.7, abs=0.025)
    assert_array_equal(model.predict(X) == positive, model.predict_proba(X)[:, positive] > model.decision_.threshold)
    assert "decision_" not in vars(model.fit(*train))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_costs_give_the_bayes_decision(n_classes):
    train, (X, _) = halves(n_classes)
    model = fl.decide(fl.LogisticRegression(), *train, costs={1: 5})
    assert np.mean(model.predict(X) == (model.predict_proba(X) * [1, 5, 1, 1][:n_classes]).argmax(axis=1)) > 0.97
    assert model.decision_.held_out["cost"] < model.decision_.held_out["cost_if_ignored"]


@pytest.mark.parametrize("model", [fl.SGDClassifier(), fl.LeastSquaresClassifier(), fl.GaussianNB()], ids=repr)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_calibration(model, n_classes):
    (X, y), (X_new, y_new) = halves(n_classes)
    proba = fl.decide(model.fresh(), np.c_[X, X], y, calibrate=True, folds=3).predict_proba(np.c_[X_new, X_new])
    assert miscalibration(y_new == 1, proba[:, 1]) < 0.035


def test_impossible_goals_are_refused():
    X, y = blobs(2000, 1, 2)
    for goal, message in [
        ({"recall": 0.5, "precision": 0.5}, "one goal"),
        ({"costs": {7: 2}}, "no class 7"),
        ({"recall": 2}, "recall must"),
    ]:
        with pytest.raises(fl.InputError, match=message):
            fl.decide(fl.GaussianNB(), X, y, **goal)
    with pytest.raises(fl.InputError, match="No threshold reaches"):
        fl.decide(fl.GaussianNB(), X > 0, y, precision=0.999)


def test_german_credit(cli):
    path = shared("arff/credit-g.arff")
    arguments = "-t", "class", "-m", "logistic", "--cost", "bad=5", "--json", "-o", "credit.fl"
    found = json.loads(cli("fit", path, *arguments).out)
    assert found["cost"] < 0.58 < 0.85 < found["cost_if_ignored"]
    proba = pl.read_csv(io.StringIO(cli("predict", "credit.fl", path, "--proba").out))["proba_bad"]
    assert proba.mean() == pytest.approx(0.3, abs=1e-3)


def test_compare_equals_cross_validating_each_model():
    X, y = mixed_frame()
    models = {"lda": fl.LinearDiscriminantAnalysis(), "nb": fl.NaiveBayes()}
    found = fl.compare(X, y, models=models, schema=None)
    splits = stratified_splits(np.unique(y, return_inverse=True)[1], 5, 0, np.ones(len(y)))
    for row in found.table.to_dicts():
        scoring = {
            "accuracy": "accuracy",
            "balanced_accuracy": "balanced_accuracy",
            "auc": "roc_auc_ovr",
            "log_loss": "neg_log_loss",
        }
        expected = cross_validate(models[row["model"]], X, y, cv=splits, scoring=scoring)
        assert_allclose(
            [row[name] for name in scoring], [abs(expected[f"test_{name}"].mean()) for name in scoring], rtol=1e-4
        )
    assert type(found.best) is type(models[found.table["model"][0]])


def test_grouped_and_time_ordered_folds():
    values, weights = np.random.default_rng(0).integers(40, size=500), np.ones(500)
    grouped = grouped_splits(values, 5, 0, weights)
    assert sorted(np.concatenate([held for _, held in grouped])) == list(range(500))
    assert all(set(values[kept]).isdisjoint(values[held]) for kept, held in grouped)
    ordered = time_splits(values, 5, weights)
    assert len(ordered) == 5
    assert all(values[kept].max() < values[held].min() for kept, held in ordered)


def test_groups_stop_a_leak(cli):
    random = np.random.default_rng(0)
    people = np.arange(40).repeat(10)
    X = random.normal(size=(40, 60))[people] + random.normal(size=(400, 60)) * 0.1
    pl.DataFrame(X).with_columns(y=people % 2, person=people).write_csv("visits.csv")
    leaky, honest = (
        json.loads(cli("compare", "visits.csv", "-t", "y", "-m", "lda", "--json", *extra, "person").out)["models"][0]
        for extra in (["--drop"], ["--group"])
    )
    assert honest["accuracy"] < 0.75 < 0.95 < leaky["accuracy"]


def test_compare_saves_a_winner_with_probabilities(cli):
    X, y = mixed_frame()
    X.with_columns(y).write_csv("t.csv")
    assert "qda" in cli("compare", "t.csv", "-t", "kind", "--time", "size", "--folds", 2).out
    cli("compare", "t.csv", "-t", "kind", "-m", "sgd,least-squares", "-o", "best.fl")
    assert_allclose(fl.load("best.fl").predict_proba(X).sum(axis=1), 1)


@pytest.mark.parametrize("name", [name for name in NAMES if not takes_texts(name)] + ["ovo:lda"])
def test_every_model_through_the_commands(cli, name):
    X, y = mixed_frame()
    binary, amount = (y == "ant").cast(int), X["size"].rank() // 40 + 1
    target = (
        binary if "binomial" in name and "negative" not in name else y if name in NAMES[:13] or ":" in name else amount
    )
    X.with_columns(y=binary if name == "probit" else target).write_csv("t.csv")
    held_out = json.loads(cli("fit", "t.csv", "-t", "y", "-m", name, "--folds", 3, "-o", "m.fl", "--json").out)
    trained = json.loads(cli("evaluate", "m.fl", "t.csv", "--json").out)
    key = "accuracy" if "accuracy" in trained else "deviance_explained"
    assert trained[key] == pytest.approx(held_out[key], abs=0.12)
    assert len(cli("predict", "m.fl", "t.csv", *["--proba"] * (key == "accuracy")).out.splitlines()) == 401
    assert "rows" in cli("show", "m.fl").out


def test_logistic_penalties_and_the_positive_class(cli):
    X, y = mixed_frame()
    X.drop("colour").with_columns(y=y.replace("cat", "bee"), noise=np.sin(np.arange(400.0) ** 2)).write_csv("t.csv")

    def coefficients(*arguments):
        cli("fit", "t.csv", "-t", "y", "-m", "logistic", "--folds", 0, "-o", "m.fl", *arguments)
        return pl.DataFrame(json.loads(cli("show", "m.fl", "--json").out)["coefficients"])

    plain = coefficients("--penalty", "none", "--interact", "size:shop")
    assert plain["p_value"].null_count() == 0
    assert plain["term"][-1] == "size:shop=北京"
    assert_allclose(
        coefficients("--penalty", "none", "--interact", "size:shop", "--positive", "ant")["estimate"],
        -plain["estimate"],
    )
    assert coefficients()["p_value"].is_null().all()
    assert (coefficients("--l1", "--C", 0.05)["estimate"] == 0).any()
    assert "does not apply" in cli("fit", "t.csv", "-t", "y", "--l1", status=2).err


def test_a_glm_chooses_its_lasso_penalty():
    X = blobs(500, 30)[0]
    model = fl.GLM("poisson", alpha="auto", l1_ratio=1).fit(
        X, np.random.default_rng(0).poisson(np.exp(1 + 0.5 * X[:, 0]))
    )
    assert model.coef_[0] == pytest.approx(0.5, abs=0.1)
    assert np.count_nonzero(model.coef_) < 20


def reviews(n_rows=600):
    random = np.random.default_rng(0)
    liked, stars = random.integers(2, size=n_rows), random.normal(size=n_rows)
    filler = ["the room", "our stay", "this hotel", "that view", "my bed", "a desk", "some tea", "one lift"]
    texts = [f"{' and '.join(random.choice(filler, 3))} was {['awful', 'lovely'][k]}" for k in liked]
    return pl.DataFrame({"review": texts, "stars": stars, "label": np.where(stars + 3 * liked > 1.5, "good", "bad")})


@pytest.mark.parametrize("model", ["lda", "logistic", "naive-bayes"])
def test_free_text_beside_other_columns(cli, model):
    reviews().write_csv("t.csv")
    found = json.loads(cli("fit", "t.csv", "-t", "label", "-m", model, "--folds", 3, "-o", "m.fl", "--json").out)
    assert found["columns"]["review"].startswith("text")
    assert found["accuracy"] > 0.88
    assert json.loads(cli("evaluate", "m.fl", "t.csv", "--json").out)["accuracy"] > 0.88


@pytest.mark.parametrize("form", ["tab", "fasttext", "table"])
def test_labelled_texts(cli, form, tmp_path):
    table = reviews().select(
        "review", label=pl.col("review").str.ends_with("lovely").replace_strict({True: "up", False: "down"})
    )
    lines = [f"{label}\t{text}" if form == "tab" else f"__label__{label} {text}" for text, label in table.rows()]
    (tmp_path / "t.txt").write_text(table.write_csv() if form == "table" else "\n".join(lines))
    (tmp_path / "new.txt").write_text("it was lovely\nwell, it was awful\n")
    cli("fit", "t.txt", "-o", "m.fl", "--folds", 3, "--recall", 0.99, *(["-t", "label"] if form == "table" else []))
    assert json.loads(cli("evaluate", "m.fl", "t.txt", "--json").out)["accuracy"] > 0.98
    assert len(cli("predict", "m.fl", "new.txt").out.split()) == 3
    assert "lovely" in cli("show", "m.fl").out
    assert "text:logistic" in cli("compare", "t.txt", "--folds", 2, *(["-t", "label"] if form == "table" else [])).out
