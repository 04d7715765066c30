"""Scans and Dask collections give the model that the same rows give in memory."""

import errno
import io
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import dump_svmlight_file

import fisherline as fl
from fisherline.solvers.objective import Objective
from fisherline.sources import cache, cluster, shards
from tests.support import blobs, mixed_frame
from tests.test_every_classifier import merits
from tests.test_logistic import objective

pytestmark = pytest.mark.filterwarnings("ignore::fisherline.DataWarning")

LDA = fl.LinearDiscriminantAnalysis
SUMMARIES = [
    LDA(),
    LDA(shrinkage="auto"),
    fl.QuadraticDiscriminantAnalysis(),
    fl.NaiveBayes(),
    fl.LeastSquaresClassifier(1.0),
]
NEWTON = [
    fl.LogisticRegression(),
    fl.LogisticRegression(l1_ratio=1, C=0.1),
    fl.OneVsOneClassifier(fl.LogisticRegression()),
]


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(shards, "CHUNK_BYTES", 20_000)
    monkeypatch.setattr(shards, "BATCH_CELLS", 6000)
    monkeypatch.setattr(cache, "_WINDOW_BYTES", 50_000)


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as local,
        Client(local) as client,
    ):
        yield client


def sorted_table():
    """Each class, one level and the first missing number all come late."""
    X, y = mixed_frame(4000)
    table = X.with_columns(y).sort("kind", pl.col("colour") == "grey")
    return table.with_columns(pl.when(pl.col("kind") == "cat").then("mass").otherwise(pl.col("mass").fill_null(990)))


def write_shards(table, folder, suffix):
    for at, part in enumerate(table.iter_slices(1500)):
        (part.write_csv if suffix == "csv" else part.write_parquet)(Path(folder, f"part-{at}.{suffix}"))
    return f"{folder}/part-*.{suffix}"


def assert_same_model(found, model, X, y):
    expected = clone(model).fit(X, y)
    assert_array_equal(found.classes_, expected.classes_)
    if isinstance(model, fl.LogisticRegression):
        features = expected._encode(X).X
        assert objective(found, features, np.asarray(y)) == pytest.approx(
            objective(expected, features, np.asarray(y)), rel=1e-6
        )
    else:
        assert_allclose(merits(found, X), merits(expected, X), rtol=1e-9, atol=1e-3 if model in NEWTON else 1e-9)


@pytest.mark.parametrize("model", SUMMARIES + NEWTON, ids=repr)
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_scan_equals_memory(model, suffix, tmp_path):
    table = sorted_table()
    files = fl.scan(write_shards(table, tmp_path, suffix), target="kind")
    fitted = clone(model).fit(files)
    assert_same_model(fitted, model, table.drop("kind"), table["kind"])
    assert_array_equal(fitted.predict(files), fitted.predict(table))


def test_complete_parquet_is_read_once_and_its_means_are_kept(tmp_path, monkeypatch):
    X, y = blobs(5000)
    table, widths, read = pl.DataFrame(X).with_columns(y=y, w=np.arange(5000) % 3), [], shards._parquet_tables
    monkeypatch.setattr(
        shards, "_parquet_tables", lambda *given: (widths.append(t.frame.shape) or t for t in read(*given))
    )
    model = LDA().fit(fl.scan(write_shards(table, tmp_path, "parquet"), "y", weight="w"))
    assert sum(rows for rows, width in widths if width == 7) == 5000 + widths[0][0]
    assert_allclose([column.mean for column in model.schema_.columns], np.average(X, axis=0, weights=table["w"]))
    assert_allclose(model.coef_, LDA().fit(X, y, table["w"]).coef_, rtol=1e-9)


@pytest.mark.parametrize("model", [LDA(), fl.MultinomialNB(), fl.LogisticRegression()], ids=repr)
def test_libsvm_whose_last_columns_come_late(model, tmp_path):
    X, y = blobs(2000, 12)
    X = sp.csr_matrix(np.round(np.maximum(X, 0), 3) * (np.arange(12) < np.linspace(4, 12, 2000)[:, None]))
    dump_svmlight_file(X, y, str(tmp_path / "rows"), zero_based=False)
    found = clone(model).fit(fl.scan(tmp_path / "rows"))
    assert_allclose(found.predict_proba(fl.scan(tmp_path / "rows")), clone(model).fit(X, y).predict_proba(X), atol=1e-4)


def test_a_glm_with_exposure(tmp_path):
    X, random = mixed_frame(4000)[0], np.random.default_rng(0)
    table = X.with_columns(years=random.random(4000) + 0.5, claims=random.poisson(3, 4000))
    found = fl.GLM("poisson").fit(fl.scan(write_shards(table, tmp_path, "csv"), "claims", exposure="years"))
    expected = fl.GLM("poisson").fit(X, table["claims"], exposure=table["years"])
    assert_allclose(found.summary().coefficients[:, 1:3], expected.summary().coefficients[:, 1:3], rtol=1e-6)


def test_sgd_shuffles_across_shards_sorted_by_label(tmp_path):
    X, y = blobs(9000)
    files = fl.scan(write_shards(pl.DataFrame(X).with_columns(y=y).sort("y"), tmp_path, "parquet"), "y")
    model = fl.SGDClassifier("softmax", max_iter=3, tol=1).fit(files)
    assert model.score(X, y) > fl.LogisticRegression().fit(X, y).score(X, y) - 0.01


def test_quoted_lines_and_a_bad_cell_far_down(tmp_path):
    rows = [f'{i % 7},"two\nlines {i % 2}",{i % 2}' for i in range(4000)]
    (tmp_path / "t.csv").write_text("Export\n\na,b,y\n" + "\n".join(rows) + "\n")
    assert LDA().fit(fl.scan(tmp_path / "t.csv", "y")).summary_.counts.tolist() == [2000, 2000]
    rows[3000] = rows[3000].replace("4,", "oops,", 1)
    (tmp_path / "t.csv").write_text("Export\n\na,b,y\n" + "\n".join(rows) + "\n")
    with pytest.raises(fl.InputError, match=r"t\.csv, line 6004: 'oops'"):
        LDA().fit(fl.scan(tmp_path / "t.csv", "y"))


@pytest.mark.parametrize("model", ["lda", "logistic"])
def test_the_commands_stream(cli, model):
    table = sorted_table()
    pattern = write_shards(table, ".", "csv")
    table.write_parquet("whole.parquet")
    arguments = "-t", "kind", "-m", model, "--json", *(["--C", 1] if model == "logistic" else [])
    streamed = json.loads(cli("fit", pattern, *arguments, "-o", "streamed.fl").out)
    whole = json.loads(cli("fit", "whole.parquet", *arguments, "-o", "whole.fl").out)
    assert streamed["accuracy_interval"][0] - 0.02 < whole["accuracy"] < streamed["accuracy_interval"][1] + 0.02
    cli("predict", "streamed.fl", pattern, "--proba", "-o", "out.parquet")
    expected = pl.read_csv(io.StringIO(cli("predict", "whole.fl", "whole.parquet", "--proba").out))
    assert_allclose(pl.read_parquet("out.parquet")[:, 1:4], expected[:, 1:], atol=1e-4)
    in_parts, at_once = (
        json.loads(cli("evaluate", "whole.fl", data, "--json").out) for data in (pattern, "whole.parquet")
    )
    for name in ("confusion", "classes"):
        assert in_parts.pop(name) == at_once.pop(name)
    assert in_parts.pop("accuracy_interval") == pytest.approx(at_once.pop("accuracy_interval"))
    assert in_parts == pytest.approx(at_once)


@pytest.mark.parametrize("fault", ["truncated", "other columns", "more columns", "full disk"])
def test_a_bad_shard_is_named_and_the_old_model_kept(cli, fault, monkeypatch):
    table = sorted_table()
    pattern = write_shards(table, ".", "parquet")
    Path("model.fl").write_text("old")
    shard = Path("part-1.parquet")
    if fault == "truncated":
        shard.write_bytes(shard.read_bytes()[:5000])
    elif fault == "full disk":
        shard = Path("part-0.parquet")

        class Full(io.BytesIO):
            def write(self, data):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        monkeypatch.setattr(cache.tempfile, "TemporaryFile", lambda **_: Full())
    else:
        (table.rename({"size": "length"}) if fault == "other columns" else table.with_columns(more=1)).write_parquet(
            shard
        )
    error = cli("fit", pattern, "-t", "kind", "-m", "logistic", "-o", "model.fl", status=2).err
    assert error.splitlines()[-1].startswith(f"error: {shard}: ")
    assert Path("model.fl").read_text() == "old"


def test_an_interrupt_leaves_nothing_behind(tmp_path):
    pattern, spare = write_shards(sorted_table(), tmp_path, "csv"), tmp_path / "spare"
    spare.mkdir()
    (tmp_path / "model.fl").write_text("old")
    (tmp_path / "part-0.csv").write_text("Title\n\n" + (tmp_path / "part-0.csv").read_text())
    command = [sys.executable, "-m", "fisherline", "fit", pattern, "-t", "kind", "-m", "sgd", "--epochs", "1000000"]
    with subprocess.Popen(
        [*command, "-o", tmp_path / "model.fl"],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(spare)},
    ) as process:
        assert process.stderr.readline().startswith("note: Skipped")
        time.sleep(2)
        process.send_signal(signal.SIGINT)
        assert (
            process.stderr.read()
            .splitlines()[-1]
            .startswith(f"error: Interrupted. No result was written. The last shard opened was {tmp_path}")
        )
    assert (tmp_path / "model.fl").read_text() == "old"
    assert list(spare.iterdir()) == []


def test_merge_joins_sites_or_says_why_not(cli):
    table = sorted_table()
    for name, part in {"a": table[:2000], "b": table[2000:], "all": table, "c": table.drop("shop")}.items():
        part.write_csv(f"{name}.csv")
        cli("fit", f"{name}.csv", "-t", "kind", "--folds", 0, "-o", name)
    cli("merge", "a", "b", "-o", "joined")
    assert_allclose(fl.load("joined").predict_proba(table), fl.load("all").predict_proba(table), atol=1e-10)
    assert (
        "c does not match a. Only one of the two models has these columns: 'shop'"
        in cli("merge", "a", "c", "-o", "x", status=2).err
    )
    cli("fit", "b.csv", "-t", "kind", "-m", "logistic", "--C", 1, "--folds", 0, "-o", "b")
    assert "keeps no summary" in cli("merge", "a", "b", "-o", "x", status=2).err


@pytest.mark.parametrize("model", SUMMARIES + NEWTON, ids=repr)
def test_dask_equals_memory(client, model):
    table = sorted_table()
    frame = dd.from_pandas(table.to_pandas(), npartitions=5)
    fitted = clone(model).fit(frame, "kind")
    assert_same_model(fitted, model, table.drop("kind"), table["kind"])
    assert_array_equal(fitted.predict(frame).compute(), fitted.predict(table))


def test_dask_parquet_whose_columns_are_partitioned_differently(client, tmp_path):
    X, y = blobs()
    table = pl.DataFrame(X).with_columns(kind=y)
    for at, part in enumerate(table.iter_slices(100)):
        part.write_parquet(tmp_path / f"{at}.parquet")
    frame, expected = dd.read_parquet(tmp_path), LDA().fit(X, y).coef_
    assert_allclose(LDA().fit(frame, "kind").coef_, expected)
    assert_allclose(LDA().fit(frame.drop(columns="kind"), frame["kind"]).coef_, expected)


@pytest.mark.parametrize(
    "model", [LDA(), fl.LogisticRegression(), fl.GLM("poisson"), fl.LogisticRegressionCV(Cs=[0.01, 1], cv=2)], ids=repr
)
def test_no_rows_leave_the_workers(client, model, monkeypatch):
    X, y = blobs(200_000, 12, 2)
    monkeypatch.setattr(cluster.DaskRows, "blocks", None)
    lazy = da.from_array(X, (30_000, 5))
    fitted = clone(model).fit(lazy, da.from_array(y, 50_000))
    assert_allclose(fitted.coef_, clone(model).fit(X, y).coef_, atol=5e-3)
    predicted = fitted.predict(lazy)
    assert isinstance(predicted, da.Array)
    assert_allclose(predicted.compute(), fitted.predict(X))


def test_the_command_uses_a_running_cluster(client, cli):
    table = sorted_table()
    cli(
        "fit",
        write_shards(table, ".", "parquet"),
        "-t",
        "kind",
        "-o",
        "model.fl",
        "--scheduler",
        client.scheduler.address,
    )
    assert_same_model(fl.load("model.fl"), LDA(), table.drop("kind"), table["kind"])


def test_killing_a_worker_changes_nothing(client, monkeypatch):
    X, y = blobs(40_000, 8, 3)
    data = da.from_array(X, (5000, 8)), da.from_array(y, 5000)
    expected, evaluate, calls = fl.LogisticRegression().fit(*data), Objective.evaluate, []
    victim = next(iter(client.run(os.getpid).values()))

    def evaluate_and_kill(self, *arguments):
        calls.append(1)
        if len(calls) == 2:
            threading.Timer(0.005, os.kill, (victim, signal.SIGKILL)).start()
        return evaluate(self, *arguments)

    monkeypatch.setattr(Objective, "evaluate", evaluate_and_kill)
    assert_array_equal(fl.LogisticRegression().fit(*data).coef_, expected.coef_)
    assert victim not in client.run(os.getpid).values()
