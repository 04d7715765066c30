"""Commands on CSV files, as whole processes.

The peer is a script on pandas and scikit-learn that writes the same results, with Arrow's reader and writer where those
are quicker. The model is LDA, except beside 10,000 levels, which scikit-learn's LDA would need as a dense matrix.
"""

import functools
import json
import time
from functools import partial
from types import SimpleNamespace

import joblib
import numpy as np
import polars as pl
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression

from bench.harness import Contest
from bench.wide.classifiers import for_shape
from bench.wide.race import Cell
from bench.wide.shapes import Shape, sample
from bench.workloads.commands import Folder

_SHAPES = [
    Shape("50 rows", rows=50, width=5, classes=3),
    Shape("5M rows, 3 columns", rows=5_000_000, width=3, classes=3),
    Shape("5,000 columns", rows=500, width=5_000),
    Shape("2 classes, string labels", rows=200_000, width=20, classes=2),
    Shape("1,000 classes", rows=20_000, width=10, classes=1_000),
    Shape("10,000 levels", width=10, levels=(10_000,)),
]
_CHECKED_ROWS = 2_000
_ONE_RUN_SECONDS = 2.5

_READ = """
import sys, joblib, pandas as pd
X = pd.read_csv("rows.csv", engine=sys.argv[1])
y, model = X.pop("label"), joblib.load(sys.argv[2])
"""
_FIGURES = """
import json
from sklearn import metrics
codes, guesses = pd.Categorical(y, model.classes_).codes, proba.argmax(axis=1)
confusion = metrics.confusion_matrix(codes, guesses)
print(json.dumps({
    "accuracy": confusion.trace() / len(y),
    "balanced_accuracy": (confusion.diagonal() / confusion.sum(axis=1)).mean(),
    "log_loss": metrics.log_loss(codes, proba),
    "auc": metrics.roc_auc_score(codes, proba[:, 1]) if len(confusion) == 2 else None,
    "confusion": confusion.tolist(),
}))
"""
_WRITE = """
import pyarrow as pa, pyarrow.csv
pyarrow.csv.write_csv(pa.table(columns), "out.csv")
"""
_SCRIPTS = {
    "fit": """
from sklearn.model_selection import StratifiedKFold, cross_val_predict
proba = cross_val_predict(model, X, y, cv=StratifiedKFold(10, shuffle=True, random_state=0), method="predict_proba")
joblib.dump(model.fit(X, y), "saved.joblib")"""
    + _FIGURES,
    "evaluate": "proba = model.predict_proba(X)" + _FIGURES,
    "predict": """
proba = model.predict_proba(X)
columns = {"prediction": model.classes_[proba.argmax(axis=1)]} | dict(zip(map(str, model.classes_), proba.T))"""
    + _WRITE,
    "transform": 'columns = {f"LD{k + 1}": axis for k, axis in enumerate(model.transform(X).T)} | {"label": y}'
    + _WRITE,
}


class Files(Folder):
    """One shape's rows as CSV, and the peer's model before fitting."""

    def __init__(self, shape):
        super().__init__()
        X, y, _, _ = sample.__wrapped__(shape)
        y = np.array(["kept", "cancelled"], object)[y] if "string" in shape.name else y
        frame = pl.from_pandas(X) if shape.levels else pl.DataFrame(X, orient="row")
        frame.with_columns(label=pl.Series(y)).write_csv(self.path / "rows.csv", float_precision=6)
        self.shape, self.frame, self.y = shape, frame, y
        self.fit = ["fit", "rows.csv", "-t", "label", "-o", "model.fl", "--json"]
        if shape.levels:
            self.fit += ["--model", "logistic", "--C", "1", "--set", "standardize=false"]
        joblib.dump(self._peer("lsqr"), self.path / "blank.joblib")

    def _peer(self, solver):
        if self.shape.levels:
            return for_shape(LogisticRegression(), self.shape)
        return LinearDiscriminantAnalysis(solver if self.shape.rows > self.shape.width else "svd")

    def fit_both(self):
        if not (self.path / "model.fl").exists():
            self.ours(*self.fit, "--folds", "0")()
        if not (self.path / "fitted.joblib").exists():
            joblib.dump(self._peer("eigen").fit(self.frame.to_pandas(), self.y), self.path / "fitted.joblib")

    def peers(self, command):
        engine = "pyarrow" if self.shape.rows >= 10_000 else "c"
        model = "blank.joblib" if command == "fit" else "fitted.joblib"
        return {"script": _once_if_slow(self.script(_READ + _SCRIPTS[command], engine, model))}

    def written(self, column):
        return pl.read_csv(self.path / "out.csv", columns=[column], n_rows=_CHECKED_ROWS)[column].to_numpy()


def _once_if_slow(call):
    """A script that takes seconds is run once, to keep the whole run short."""
    runs = []

    def run():
        if not runs or runs[-1].seconds < _ONE_RUN_SECONDS:
            start = time.perf_counter()
            printed = call()
            runs.append(SimpleNamespace(printed=printed, seconds=time.perf_counter() - start))
        return runs[-1]

    return run


_files = functools.lru_cache(1)(Files)


def _contest(command, shape):
    files = _files(shape)
    labels = files.y[:_CHECKED_ROWS]

    def printed_error(result):
        return 1 - json.loads(getattr(result, "printed", result))["accuracy"]

    def written_error(_):
        return np.mean(files.written("prediction") != labels)

    def share_within(_):
        axis, codes = files.written("LD1"), np.unique(labels, return_inverse=True)[1]
        return np.var(axis - (np.bincount(codes, axis) / np.bincount(codes))[codes]) / np.var(axis)

    if command != "fit":
        files.fit_both()
    scoring = [command, "model.fl", "rows.csv"]
    arguments, loss, measure = {
        "fit": (files.fit, printed_error, "cross-validated error"),
        "evaluate": ([*scoring, "--json"], printed_error, "error"),
        "predict": ([*scoring, "--proba", "-o", "out.csv"], written_error, "error"),
        "transform": ([*scoring, "-o", "out.csv"], share_within, "first axis's variance within classes"),
    }[command]
    # The two sides draw other folds, which moves an error by about this much.
    tolerance = max(0.01, 0.5 / np.sqrt(shape.rows)) if command == "fit" else 0.01
    return Contest(files.ours(*arguments), files.peers(command), loss, measure, tolerance, cap=60, in_process=False)


def cells():
    for shape in _SHAPES:
        for command in ("fit", "predict", "evaluate", *(() if shape.levels else ("transform",))):
            row = "predict --proba" if command == "predict" else command
            yield Cell(row, shape.name, partial(_contest, command, shape))
