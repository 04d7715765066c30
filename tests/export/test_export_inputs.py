"""Cells as databases hold them, awkward names, refusals and the command."""

import sqlite3
import sys
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import RidgeClassifier

import fisherline as fl
from fisherline.workflows.exporting import export
from tests.export.runtimes import DATABASES, RUNTIMES, check, run, run_onnx, run_sql
from tests.support import blobs, mixed_frame

pytestmark = pytest.mark.filterwarnings("ignore::fisherline.DataWarning")

LDA = fl.LinearDiscriminantAnalysis
AWKWARD = ["<script>", "'); --", "[red]", "$x$", "=1+1", 'a"b', "{0}", "back\\", "/* ?\n", "北京", "v1", "t1", "source"]


@pytest.fixture(scope="module")
def model():
    return LDA().fit(*mixed_frame())


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_names_levels_and_labels_stay_text(runtime):
    random = np.random.default_rng(0)
    X = pl.DataFrame(
        {name: random.choice(AWKWARD, 300) if at % 2 else random.normal(size=300) for at, name in enumerate(AWKWARD)}
    )
    model = LDA(shrinkage=0.1).fit(X, random.choice(AWKWARD, 300))
    assert set(check(runtime, model, X)["prediction"]) == set(AWKWARD)
    if runtime != "onnx":
        table = 'x"; DROP TABLE x; --'
        result = run_sql(runtime, export(model, "sql", table=table, keep=AWKWARD), X, table)
        assert result.columns == [*AWKWARD, "prediction", *(f"proba_{label}" for label in model.classes_), "unseen"]
        assert result[AWKWARD].equals(X)


def test_outputs_give_way_to_columns_of_the_same_name():
    pytest.importorskip("onnx")
    X, y = blobs(60, 2, 2)
    X = pl.DataFrame(X, ["prediction", "unseen"])
    model = LDA().fit(X, np.array(["Yes", "yes"])[y])
    assert list(run_onnx(export(model, "onnx"), X)) == ["prediction_", "probabilities", "unseen_"]
    result = run_sql("sqlite", export(model, "sql", keep="prediction"), X)
    assert result.columns == ["prediction", "prediction_", "proba_Yes", "proba_yes_", "unseen"]


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_other_spellings_of_levels(runtime):
    random = np.random.default_rng(0)
    X = pl.DataFrame(
        {"a": random.choice(["École", "Na", "x", "X", None], 200).tolist(), "b": random.integers(3, size=200)}
    )
    model = LDA().fit(X, random.integers(2, size=200), schema=fl.Recipe(categorical=["b"]))
    given = pl.DataFrame({"a": ["ÉCOLE", " école", "Na ", "NA", "", "x", "X"], "b": [0.0, 1, 2, 1, 7, None, 2]})
    check(runtime, model, given.with_columns(a=pl.Series(["École", "École", "Na", None, None, "x", "X"])), given)


@pytest.mark.parametrize("runtime", DATABASES)
def test_integers_booleans_nan_and_numbers_as_text(runtime):
    random = np.random.default_rng(0)
    X = pl.DataFrame({"a": random.integers(2**40, size=99), "b": random.random(99) > 0.5, "c": random.normal(size=99)})
    model = LDA().fit(X, random.integers(2, size=99), schema=fl.Recipe(interactions=["a:a"], basis="spline"))
    new = X[:4].with_columns(c=pl.Series([np.nan, None, 1.5, -2]))
    check(runtime, model, new)
    check(runtime, model, new, new.cast(pl.String).with_columns(c=pl.Series(["", "N/A", " 1.5 ", "-2e0"])))


def test_yes_and_no_loaded_as_booleans():
    X = pl.DataFrame({"member": ["yes", "no", "no", "yes", "no", "yes"]})
    check("duckdb", fl.NaiveBayes().fit(X, [1, 0, 0, 1, 1, 1]), X, X.select(pl.all() == "yes"))


@pytest.mark.parametrize("runtime", DATABASES)
def test_times_and_zones(runtime):
    random = np.random.default_rng(0)
    times = [datetime(1890, 1, 1) + timedelta(seconds=each) for each in random.uniform(0, 7e9, 200)]
    X = pl.DataFrame({"at": [*times, datetime(2000, 2, 29), datetime(2100, 3, 1, 6, 30)]})
    days = X["at"].dt.epoch("us").to_numpy() / 86400e6
    model = fl.GLM().fit(X, days)
    assert_allclose(run(runtime, model, X)["prediction"], days, rtol=0, atol=1e-6)
    texts = ["1970-01-02T06:00", "1970-01-02T06:00:00Z", "1970-01-02 11:30:00.0+05:30", "1970-01-01 22:00:00-08"]
    assert_allclose(run(runtime, model, pl.DataFrame({"at": texts}))["prediction"], 1.25, atol=1e-6)


@pytest.mark.parametrize(
    ("runtime", "name", "cell"),
    [("sqlite", "size", "1,5"), ("sqlite", "size", "big")]
    + [
        (each, *bad)
        for each in DATABASES
        for bad in [("size", np.inf), ("day", "3/1/2020"), ("day", "2020-01-03 01:00 PM")]
    ],
)
def test_an_unreadable_cell_gives_no_answer(runtime, model, name, cell):
    row = mixed_frame()[0][:1].with_columns(pl.lit(cell).alias(name))
    assert set(run_sql(runtime, export(model, "sql"), row).row(0)) == {None}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_gap_in_a_bare_array_gives_no_probabilities(runtime):
    X, y = blobs(60, 2, 2)
    chances = run(runtime, fl.BernoulliNB().fit(X, y), np.array([[1, np.nan], [1, 2]]))["probabilities"]
    assert np.isnan(chances).tolist() == [[True, True], [False, False]]


def test_an_absent_column_is_an_error_and_not_a_string(model):
    with pytest.raises(sqlite3.OperationalError, match=r"no such column: source\.shop"):
        run_sql("sqlite", export(model, "sql"), mixed_frame()[0].drop("shop"))


def test_refusals_name_their_cause(model, tmp_path):
    X, y = blobs(40, 2, 2)
    texts = [f"{'good fine' if label else 'bad poor'} thing that came on day w{at}" for at, label in enumerate(y)]
    cases = [
        (fl.TextClassifier().fit(texts, y), "kind 'text'"),
        (LDA().fit(pl.DataFrame({"a": X[:, 0], "review": texts}), y), "free text cannot be exported: 'review'"),
        (fl.OneVsRestClassifier(RidgeClassifier()).fit(X, y), r"members \(RidgeClassifier\)"),
        (object(), "this is a object"),
        (LDA().fit(pl.DataFrame(X, ["a", "A"]), y), "case is ignored: 'a', 'A'"),
        (LDA().fit(pl.DataFrame(X, ["a", "b\0"]), y), "NUL"),
        (LDA().fit(*blobs(10, 2001, 2)), "2,001 columns"),
    ]
    for refused, cause in cases:
        with pytest.raises(fl.InputError, match=cause):
            export(refused, "sql", tmp_path / "model.sql")
    assert not list(tmp_path.iterdir())
    with pytest.raises(fl.InputError, match="'onnx', 'sql'"):
        export(model, "pmml")
    with pytest.raises(ValueError, match="not fitted"):
        export(LDA(), "sql")


def test_without_onnx(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "fisherline.store.export.graph", raising=False)
    with pytest.raises(fl.InputError, match=r"pip install 'fisherline\[onnx\]'"):
        export(model, "onnx")


def test_the_command(model, tmp_path, cli):
    pytest.importorskip("onnx")
    fl.save(model, "model.fl")

    def call(line, status=0):
        return cli("export", "model.fl", *line.split(), status=status)

    X = mixed_frame()[0].with_row_index("id")
    result = run_sql("sqlite", call("--to sql --table main.rows --keep id").out, X, "rows")
    assert result["id", "prediction"].rows() == list(enumerate(model.predict(X)))
    call("-o model.onnx")
    assert_allclose(run_onnx((tmp_path / "model.onnx").read_bytes(), X)["probabilities"], model.predict_proba(X))
    mistakes = {
        "": "--to onnx or",
        "--to onnx": "--output",
        "--to sql -o model.fl": "also an input",
        "--to sql -o model.onnx": "the name says onnx",
        "-o model.onnx --keep id": "apply to SQL",
    }
    for line, message in mistakes.items():
        assert message in call(line, status=2).err
