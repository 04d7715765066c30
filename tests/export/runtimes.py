"""An exported model run on a Polars frame by each runtime, with the results in one form."""

import sqlite3
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from fisherline.workflows.exporting import export

DATABASES = ["sqlite", "duckdb"]
RUNTIMES = ["onnx", *DATABASES]


def fetched(cursor):
    names = [each[0] for each in cursor.description]
    return pl.DataFrame(cursor.fetchall(), names, orient="row", infer_schema_length=None)


def run_sql(runtime, query, frame, table="data"):
    name = '"' + table.replace('"', '""') + '"'
    if runtime == "duckdb":
        with pytest.importorskip("duckdb").connect() as database:
            database.register("given", frame.to_arrow())
            database.execute(f"CREATE TABLE {name} AS FROM given")
            return fetched(database.execute(query))
    with closing(sqlite3.connect(":memory:")) as database:
        columns = ", ".join('"' + column.replace('"', '""') + '"' for column in frame.columns)
        database.execute(f"CREATE TABLE {name} ({columns})")
        rows = pl.DataFrame([each.cast(pl.String) if each.dtype.is_temporal() else each for each in frame]).rows()
        database.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * frame.width)})", rows)
        return fetched(database.execute(query))


def run_onnx(graph, data):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    onnx.checker.check_model(graph, full_check=True)
    session = runtime.InferenceSession(graph)

    def fed(wanted):
        if isinstance(data, np.ndarray):
            return data
        column = data[wanted.name]
        if wanted.type == "tensor(string)":
            return column.cast(pl.String).fill_null("").to_numpy()
        return (column.dt.epoch("us") / 86400e6 if column.dtype.is_temporal() else column.cast(pl.Float64)).to_numpy()

    results = session.run(None, {each.name: fed(each) for each in session.get_inputs()})
    return dict(zip((each.name for each in session.get_outputs()), results, strict=True))


def run(runtime, model, data):
    if runtime == "onnx":
        pytest.importorskip("onnx")
        return run_onnx(export(model, "onnx"), data)
    if isinstance(data, np.ndarray):
        data = pl.DataFrame(data, [f"column {j + 1}" for j in range(data.shape[1])], orient="row")
    table = run_sql(runtime, export(model, "sql"), data)
    results = {each.name: each.to_numpy() for each in table if not each.name.startswith("proba_")}
    if chances := [each.to_numpy() for each in table if each.name.startswith("proba_")]:
        results["probabilities"] = np.column_stack(chances)
    return results


def check(runtime, model, data, given=None, tolerance=1e-8):
    """The runtime, on `given` if that is another spelling of the data, agrees with the classifier."""
    results = run(runtime, model, data if given is None else given)
    # Rounding settles an exact tie, which a perceptron's whole steps can give. Nothing else may differ.
    for row in np.flatnonzero(results["prediction"] != model.predict(data)):
        assert getattr(model, "decision_rule_", None) is None
        scores = model.decision_function(data)[row]
        scores = scores if scores.ndim else np.array([0, scores])
        assert scores.max() - scores[model.classes_.tolist().index(results["prediction"][row])] < 1e-11
    assert ("probabilities" in results) == hasattr(model, "predict_proba")
    if "probabilities" in results:
        assert_allclose(results["probabilities"], model.predict_proba(data), rtol=0, atol=tolerance)
    return results
