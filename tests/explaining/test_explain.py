import io
import itertools
import math

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import fisherline as fl
from fisherline import explain
from fisherline.workflows.decisions import decide
from tests.support import blobs, mixed_frame

pytestmark = pytest.mark.filterwarnings("ignore::fisherline.DataWarning")

MODELS = {
    "lda": fl.LinearDiscriminantAnalysis,
    "qda": fl.QuadraticDiscriminantAnalysis,
    "logistic": fl.LogisticRegression,
    "least-squares": fl.LeastSquaresClassifier,
    "naive-bayes": fl.NaiveBayes,
    "gaussian-nb": fl.GaussianNB,
    "bernoulli-nb": fl.BernoulliNB,
    "one-vs-rest": lambda: fl.OneVsRestClassifier(fl.GaussianNB()),
}


def parts_of(table):
    return table[:, table.columns.index("baseline") + 1 :]


def leads(model, X, table):
    scores = model.decision_function(X)
    scores = np.c_[0 * scores, scores] if scores.ndim == 1 else scores
    first, second = ([model.classes_.tolist().index(label) for label in table[name]] for name in ("class", "versus"))
    return scores[np.arange(len(scores)), first] - scores[np.arange(len(scores)), second]


def shapley(score, row, start):
    """By the definition, over all coalitions."""
    width = len(row)
    masks = np.array(list(itertools.product([False, True], repeat=width)))
    worth = dict(zip(map(tuple, masks), score(np.where(masks, row, start)), strict=True))
    return [
        sum(
            (worth[(*mask[:j], True, *mask[j + 1 :])] - value) / (width * math.comb(width - 1, sum(mask)))
            for mask, value in worth.items()
            if not mask[j]
        )
        for j in range(width)
    ]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("two", [False, True])
def test_contributions_add_up_to_the_models_own_score(name, two):
    X, y = mixed_frame()
    model = MODELS[name]().fit(X, y == "ant" if two else y)
    new = X.with_columns(X["shop"].scatter([0, 5], "Lima"), X["size"].clone().scatter([5, 7], None))
    table = explain(model, new)
    assert parts_of(table).columns == X.columns
    assert table["class"].to_list() == model.predict(new).tolist()
    assert_allclose(table["baseline"] + parts_of(table).sum_horizontal(), leads(model, new, table), 1e-6, 1e-6)
    assert_allclose(table["score"], leads(model, new, table), 1e-6, 1e-6)


@pytest.mark.parametrize("basis", [None, "poly:3", "spline", "rbf:8"])
@pytest.mark.parametrize("name", ["lda", "gaussian-nb", "bernoulli-nb"])
def test_derived_features_go_to_the_original_columns(name, basis):
    X, y = mixed_frame()
    model = MODELS[name]().fit(X, y, schema=fl.Recipe((), {}, ["size:colour", "colour:shop:mass"], basis))
    table = explain(model, X)
    assert parts_of(table).columns == X.columns
    assert_allclose(table["score"], leads(model, X, table), 1e-6, 1e-6)


@pytest.mark.parametrize(
    ("name", "recipe"),
    [("qda", fl.Recipe()), ("lda", fl.Recipe((), {}, ["a:b:c", "a:d"])), ("lda", fl.Recipe((), {}, (), "poly"))],
)
def test_contributions_are_shapley_values(name, recipe):
    X, y = blobs(200, 4, 2)
    frame = pl.DataFrame(X + 2, list("abcd"))
    model = MODELS[name]().fit(frame, y, schema=recipe)
    table = explain(model, frame[:3], toward=1)
    for row, parts in zip(X + 2, parts_of(table).rows(), strict=False):
        expected = shapley(lambda rows: model.decision_function(pl.DataFrame(rows, list("abcd"))), row, X.mean(0) + 2)
        assert_allclose(parts, expected, atol=1e-8)


def test_the_default_baseline_is_the_training_average_and_can_be_replaced():
    X, y = mixed_frame()
    model = fl.LogisticRegression().fit(X, y == "ant")
    table = explain(model, X, toward=True)
    assert set(table["against"]) == {"the training average"}
    assert_allclose(parts_of(table).mean().row(0), 0, atol=1e-9)
    table = explain(model, X, toward=True, baseline=X[3:4])
    assert_allclose(parts_of(table).row(3), 0, atol=1e-12)
    assert_allclose(table["baseline"], model.decision_function(X[3:4])[0])


def test_a_glm_is_explained_on_its_links_scale():
    X, _ = mixed_frame()
    model = fl.GLM("poisson").fit(X, np.random.default_rng(0).poisson(X["size"]))
    assert_allclose(explain(model, X)["score"], np.log(model.predict(X)))


def test_votes_are_explained_by_the_member_for_the_pair():
    X, y = blobs(300, 3, 4)
    model = fl.OneVsOneClassifier(fl.LinearDiscriminantAnalysis()).fit(X, y)
    member = fl.LinearDiscriminantAnalysis().fit(X[y % 2 == 1], y[y % 2 == 1])
    assert_allclose(explain(model, X, toward=1, versus=3)["score"], -member.decision_function(X), atol=1e-9)


def test_the_class_follows_the_costs():
    X, y = blobs(300, 3, 2)
    model = decide(fl.LinearDiscriminantAnalysis(), X, y, costs={1: 8})
    table = explain(model, X)
    assert table["class"].to_list() == model.predict(X).tolist()
    assert table["score"].min() < 0


def test_top_lists_the_largest_with_their_values():
    X, y = mixed_frame()
    model = fl.LinearDiscriminantAnalysis().fit(X, y)
    wide, long = explain(model, X), explain(model, X, top=2)
    assert_allclose(long["contribution"].to_numpy().reshape(-1, 4).sum(axis=1), wide["score"], atol=1e-9)
    for row, part, value, amount in long.filter(pl.col("part").is_in(X.columns))[
        "row", "part", "value", "contribution"
    ].rows():
        cell = X[row, part]
        assert abs(amount) >= sorted(map(abs, parts_of(wide).row(row)))[-2]
        assert amount == wide[row, part]
        assert float(value) == cell if isinstance(cell, float) else value == str(cell or "(missing)")


def test_wide_sparse_rows_need_top():
    X = sparse.random_array((60, 200_000), density=1e-4, format="csr", rng=0)
    model = fl.MultinomialNB().fit(X, np.arange(60) % 2)
    with pytest.raises(fl.InputError, match="--top"):
        explain(model, X)
    table = explain(model, X, top=3, toward=1)
    assert table[0, "value"] == "a row of zeros"
    assert_allclose(np.bincount(table["row"], table["contribution"]), model.predict_log_proba(X) @ [-1, 1], atol=1e-9)


def test_texts_are_explained_by_phrases():
    texts = [f"a {word} film number {at}" for at in range(20) for word in ("splendid", "dreadful")]
    model = fl.TextClassifier().fit(texts, ["good", "bad"] * 20)
    table = explain(model, ["what a splendid day"], top=1)
    assert table.row(0)[:3] == (0, "good", "bad")
    assert "splendid" in table[1, "part"]
    assert table["contribution"].sum() == pytest.approx(model.decision_function(["what a splendid day"])[0], 1e-5)


def test_what_cannot_add_up_is_refused_by_name():
    from sklearn.neighbors import KNeighborsClassifier

    X, y = blobs()
    for model in (KNeighborsClassifier(), fl.OneVsRestClassifier(KNeighborsClassifier())):
        with pytest.raises(fl.InputError, match="KNeighborsClassifier"):
            explain(model.fit(X, y), X)
    with pytest.raises(fl.InputError, match="no class 7"):
        explain(fl.LinearDiscriminantAnalysis().fit(X, y), X, toward=7)


def test_the_command_keeps_names_as_text(cli):
    X, y = blobs(90, 3, 2)
    pl.DataFrame(X, ["=1+1", "score", "[red]"]).with_columns(y=np.array(["@a", "=b"])[y]).write_csv("rows.csv")
    cli("fit", "rows.csv", "-t", "y", "-o", "model.fl")
    table = pl.read_csv(io.StringIO(cli("explain", "model.fl", "rows.csv").out))
    assert table.columns == ["class", "versus", "score", "against", "baseline", "'=1+1", "score (column)", "[red]"]
    assert set(table["class"]) == {"'@a", "'=b"}
    cli("explain", "model.fl", "rows.csv", "--top", "3", "--baseline", "rows.csv", "-o", "why.csv")
    table = pl.read_csv("why.csv")
    assert (table[0, "row"], table[0, "value"]) == (1, "the average of 90 given rows")
    assert "'=1+1" in table["part"]
