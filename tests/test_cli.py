import io
import json
import subprocess
import sys
from pathlib import Path
from statistics import NormalDist

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from sklearn import metrics

import fisherline as fl
from fisherline.tables import screening
from fisherline.tables.frames import PolarsFrame
from tests.support import mixed_frame, shared


@pytest.fixture
def table(cli):
    X, y = mixed_frame()
    frame = X.with_columns(y)
    frame.write_csv("train.csv")
    cli("fit", "train.csv", "--target", "kind", "-o", "model.fl")
    return frame


def read(text):
    return pl.read_csv(io.StringIO(text))


def test_the_main_job(cli):
    cli("example", "wine", "-o", "wine.csv")
    printed = cli("fit", "wine.csv", "--target", "cultivar", "-o", "wine.fl").out
    for part in ("proline", "95% interval", "majority baseline  0.3989", "Confusion matrix"):
        assert part in printed
    assert json.loads(cli("evaluate", "wine.fl", "wine.csv", "--json").out)["accuracy"] == 1
    assert read(cli("transform", "wine.fl", "wine.csv").out).columns == ["LD1", "LD2", "cultivar"]
    assert "Box's M" in cli("show", "wine.fl").out
    assert json.loads(cli("show", "wine.fl", "--json").out)["eigenvalues"][0]["eigenvalue"] == pytest.approx(
        9.0817, abs=1e-4
    )


def test_predictions_equal_pythons_whatever_the_file(cli, table):
    expected = fl.LinearDiscriminantAnalysis().fit(table.drop("kind"), table["kind"]).predict_proba(table)
    table.select(table.columns[::-1]).write_parquet("other.parquet")
    table.drop("kind").write_csv("bare.csv", include_header=False)
    for name in ("train.csv", "other.parquet", "bare.csv"):
        found = read(cli("predict", "model.fl", name, "--proba").out)
        assert found.columns == ["prediction", "proba_ant", "proba_bee", "proba_cat"]
        assert_allclose(found[:, 1:], expected, atol=1e-9)


def test_metrics_equal_scikit_learns(cli, table):
    table = table.filter(pl.col("kind") != "cat")
    table.write_csv("two.csv")
    cli("fit", "two.csv", "-t", "kind", "-o", "two.fl")
    found, model, y = json.loads(cli("evaluate", "two.fl", "two.csv", "--json").out), fl.load("two.fl"), table["kind"]
    predicted, proba = model.predict(table), model.predict_proba(table)
    assert found["confusion"] == metrics.confusion_matrix(y, predicted).tolist()
    assert found["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(y, predicted))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, proba))
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, proba[:, 1]))
    for bound in found["accuracy_interval"]:
        z = abs(bound - found["accuracy"]) / np.sqrt(bound * (1 - bound) / len(y))
        assert NormalDist().cdf(z) == pytest.approx(0.975)


@pytest.mark.parametrize("model", ["lda", "naive-bayes", "perceptron"])
def test_slices_give_the_results_of_the_whole(cli, table, monkeypatch, model):
    cli("fit", "train.csv", "-t", "kind", "-m", model, "-o", "model.fl")
    table[300, "shop"], table[399, "shop"], table[399, "size"], table[5, "kind"] = "Lima", "Rome", None, "dog"
    table.write_csv("new.csv")

    def results():
        figures = json.loads(cli("evaluate", "model.fl", "new.csv", "--json").out)
        return figures, read(cli("predict", "model.fl", "new.csv", "--proba", "--keep", "kind").out)

    figures, predicted = results()
    monkeypatch.setattr("fisherline.analysis.metrics._SLICE_SCORES", 1)
    monkeypatch.setattr("fisherline.workflows.scoring._MOST_PROBABILITIES", 3 * 128)
    assert results()[0] == figures | {"log_loss": pytest.approx(figures["log_loss"])}
    assert_frame_equal(results()[1], predicted)
    assert predicted["unseen"].drop_nulls().to_list() == ["shop", "size; shop"]
    known = predicted.filter(pl.col("kind") != "dog")
    assert figures["log_loss"] == pytest.approx(metrics.log_loss(known["kind"], known[:, 2:5]))
    table[350, "size"] = np.inf
    table.write_csv("new.csv")
    for command in (["evaluate"], ["predict", "--proba"]):
        assert "line 352: column 'size'" in cli(*command, "model.fl", "new.csv", status=2).err


def test_kept_columns_are_copied_as_written(cli, table):
    keys = [f"{row:05}" for row in range(len(table))]
    table.with_columns(key=pl.Series(keys), prediction=1).write_csv("keyed.csv")
    for command, first in (("predict", "prediction"), ("transform", "LD1")):
        found = pl.read_csv(
            cli(command, "model.fl", "keyed.csv", "--keep", "KEY,shop").out.encode(), infer_schema=False
        )
        assert found.columns[:3] == ["key", "shop", first]
        assert found["key"].to_list() == keys
    assert "same name" in cli("predict", "model.fl", "keyed.csv", "--keep", "prediction", status=2).err
    assert "no column 'absent'" in cli("predict", "model.fl", "keyed.csv", "--keep", "absent", status=2).err


def test_evaluate_says_when_the_rows_are_the_training_rows(cli, table):
    table.reverse().write_csv("reversed.csv")
    table.head(390).write_csv("other.csv")
    assert "training rows" in cli("evaluate", "model.fl", "reversed.csv").err
    assert "training rows" not in cli("evaluate", "model.fl", "other.csv").err


def test_noise_is_not_reported_as_signal(cli):
    random = np.random.default_rng(0)
    pl.DataFrame(random.normal(size=(100, 700))).with_columns(y=np.arange(100) % 2).write_csv("noise.csv")
    low, high = json.loads(cli("fit", "noise.csv", "-t", "y", "--json").out)["accuracy_interval"]
    assert low < 0.5 < high


def test_row_numbers_and_give_aways_are_named(cli, table):
    table.sort("kind").with_row_index("n").with_columns(code=pl.col("kind").str.head(1)).write_csv("leaky.csv")
    found = json.loads(cli("fit", "leaky.csv", "-t", "kind", "--json").out)
    assert found["columns"]["n"] == "left out: it numbers the rows"
    assert any("alone: 'code'." in warning for warning in found["warnings"])
    assert (
        "code" not in json.loads(cli("fit", "leaky.csv", "-t", "kind", "--drop", "code,mass", "--json").out)["columns"]
    )


def test_the_quick_screen_misses_no_give_away():
    random = np.random.default_rng(0)
    codes = random.integers(3, size=600)
    columns = {"noise": random.normal(size=600)}
    for wrong in range(8):
        spoilt = np.r_[(codes[:wrong] + 1) % 3, codes[wrong:]]
        columns[f"interval {wrong}"] = spoilt + random.random(600)
        columns[f"level {wrong}"] = spoilt + 3 * random.integers(30, size=600)
        columns[f"gap {wrong}"] = np.where(spoilt == 2, np.nan, spoilt + 2 * random.integers(9, size=600))
    frame, counts = PolarsFrame(pl.DataFrame(columns)), np.bincount(codes)
    allowed = 0.01 * (600 - counts.max())
    expected = [name for name in columns if screening._errors_alone(frame, name, codes, counts) <= allowed]
    assert {"interval 0", "level 3", "gap 3"} <= set(expected) < set(columns)
    assert screening.give_aways(frame, codes) == expected


def test_rare_spellings_join_the_usual_one(cli, table):
    expected = json.loads(cli("fit", "train.csv", "-t", "kind", "--json").out)["log_loss"]
    first = pl.int_range(pl.len()) < 3
    table.with_columns(
        pl.when(first).then(pl.col(c).str.to_uppercase() + ".").otherwise(c) for c in ("kind", "colour")
    ).write_csv("typed.csv")
    outcome = cli("fit", "typed.csv", "-t", "kind", "--json")
    assert json.loads(outcome.out)["log_loss"] == pytest.approx(expected)
    assert "was read as" in outcome.err


def test_unseen_levels_and_labels_are_counted_and_flagged(cli, table):
    table[2, "shop"], table[3, "kind"] = "Lima", "dog"
    table.write_csv("new.csv")
    outcome = cli("predict", "model.fl", "new.csv")
    assert read(outcome.out)["unseen"].to_list()[:4] == [None, None, "shop", None]
    assert "1 row: 'Lima'" in outcome.err
    assert "'dog' (1 row)" in cli("evaluate", "model.fl", "new.csv").err


def test_adult_names_both_differences_of_its_test_file(cli):
    cli("fit", shared("adult/adult.data.gz"), "-t", "salary", "-o", "adult.fl", "--folds", 0)
    outcome = cli("evaluate", "adult.fl", shared("adult/adult.test.gz"), "--json")
    assert json.loads(outcome.out)["accuracy"] > 0.84
    assert "one name short" in outcome.err
    assert "'>50K.' as '>50K'" in outcome.err


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("a,y\n1,x\n2,z\n", ["-t", "class"], "bad.csv: There is no column 'class'"),
        ("a,y\n1,x\n2,z\n", [], "--target"),
        ("a,y\n1,x\n2,x\n", ["-t", "y"], "one class"),
        ("a,y\n1,x\n\n2,\ninf,z\n4,z\n", ["-t", "y"], "bad.csv, line 5: column 'a' holds infinity"),
        ("a,y\n1,0.5\n2,1.5\n", ["-t", "y", "-m", "lda"], "line 2: the label is 0.5"),
        ("a,y\n1,0.5\n2,1.5\n", ["-t", "y"], "'y' is a quantity, not a class. To predict a number, pass --model"),
        ("a,y\n1,x\n2,z\n", ["-t", "y", "--set", "depth=3"], "depth does not apply to --model lda. Its"),
        ("a,y\n1,x\n2,z\n", ["-t", "y", "--balanced"], "--balanced does not apply"),
        ("", ["-t", "y"], "bad.csv: it is empty"),
        ("a,y\n1,x\n2,z\n", ["-t", "y", "--shrinkage", "2"], "shrinkage must be"),
        ("a,y\n1,x\n2,z\n", ["-t", "y", "--model", "forest"], "no model 'forest'"),
    ],
)
def test_mistakes_get_one_message_and_no_output(cli, content, arguments, message):
    Path("bad.csv").write_text(content)
    outcome = cli("fit", "bad.csv", "-o", "model.fl", *arguments, status=2)
    assert message in outcome.err.splitlines()[-1]
    assert [path.name for path in Path().iterdir()] == ["bad.csv"]


def test_mistakes_when_scoring(cli, table):
    table.drop("mass").write_csv("short.csv")
    assert (
        "short.csv: The model needs columns that are not here: 'mass'"
        in cli("predict", "model.fl", "short.csv", status=2).err
    )
    assert "train.csv: this is not a fisherline model" in cli("predict", "train.csv", "train.csv", status=2).err
    assert "also an input" in cli("predict", "model.fl", "train.csv", "-o", "train.csv", status=2).err
    table.with_columns(pl.col("kind") + "s").write_csv("plural.csv")
    assert "most labels are not" in cli("evaluate", "model.fl", "plural.csv", status=2).err
    cli("fit", "train.csv", "-t", "size", "-m", "gaussian", "--folds", 0, "-o", "size.fl")
    assert "--proba does not apply" in cli("predict", "size.fl", "train.csv", "--proba", status=2).err


@pytest.mark.parametrize("model", [fl.GLM("binomial"), fl.LogisticRegression, "lda"])
def test_decide_names_what_it_takes(model):
    with pytest.raises(fl.InputError, match="one of fisherline's classifiers"):
        fl.decide(model, [[0], [1]], [0, 1], recall=0.9)


def test_names_stay_text(cli):
    labels = ["=1+1", "[red]\x1b[2J", "-1"]
    pl.DataFrame({"<script>": np.arange(30) % 3 + np.arange(30) / 100, "y": labels * 10}).write_csv("odd.csv")
    printed = cli("fit", "odd.csv", "-t", "y", "-o", "odd.fl").out + cli("show", "odd.fl").out
    assert "[red]\\x1b" in printed
    assert "\x1b" not in printed
    assert cli("predict", "odd.fl", "odd.csv").out.splitlines()[1:4:2] == ["'=1+1", "-1"]
    assert "<script>" not in fl.load("odd.fl").summary()._repr_html_()


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        (["--help"], ["numpy", "polars"]),
        (["predict", "model.fl", "train.csv"], ["sklearn", "numba", "scipy"]),
        (["transform", "model.fl", "train.csv"], ["sklearn", "numba", "scipy"]),
        (["fit", "train.csv", "-t", "kind"], ["sklearn", "numba"]),
    ],
)
def test_commands_import_only_what_they_need(table, arguments, absent):
    log = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fisherline", *arguments], capture_output=True, text=True, check=True
    ).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert imported.isdisjoint(absent)
