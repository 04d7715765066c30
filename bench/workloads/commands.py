"""Whole processes: our commands against scripts on pandas and scikit-learn that do the same."""

import compileall
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import polars as pl

import fisherline
from bench import data
from bench.harness import Contest, workload

_FIT = """
import sys, joblib, json, pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import StratifiedKFold, cross_val_predict
table = pd.read_csv("rows.csv", engine=sys.argv[1])
y = table.pop("label")
model, folds = LinearDiscriminantAnalysis("lsqr"), int(sys.argv[2])
joblib.dump(model.fit(table, y), "model.joblib")
guesses = cross_val_predict(model, table, y, cv=StratifiedKFold(folds, shuffle=True, random_state=0)) if folds else y
print(json.dumps({"accuracy": (guesses == y).mean()}))
"""

_PREDICT = """
import sys, joblib, pandas as pd
table = pd.read_csv("rows.csv").drop(columns="label")
pd.DataFrame({"prediction": joblib.load("model.joblib").predict(table)}).to_csv(sys.stdout, index=False)
"""

_COMPARE = """
import sys, json, joblib, numpy as np, pandas as pd
from sklearn import compose, discriminant_analysis as da, linear_model as lm, naive_bayes as nb, preprocessing as pp
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
X = pd.read_csv(sys.argv[1], skipinitialspace=True)
y = X.pop("salary")
levels = pp.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
numbers = compose.make_column_selector(dtype_include="number")
prepare = compose.make_column_transformer((pp.StandardScaler(), numbers), remainder=levels)
qda = GridSearchCV(da.QuadraticDiscriminantAnalysis(solver="eigen"), {"shrinkage": [0.01, 0.1, 0.3, 0.6, 0.9, 1.0]})
models = [
    lm.LogisticRegressionCV(cv=3, scoring="neg_log_loss", solver="newton-cholesky"), nb.GaussianNB(), qda,
    da.LinearDiscriminantAnalysis("lsqr"), da.LinearDiscriminantAnalysis("lsqr", "auto"),
    lm.RidgeClassifierCV(np.logspace(-2, 5, 30)), lm.SGDClassifier(), lm.Perceptron(),
]
folds, found = StratifiedKFold(5, shuffle=True, random_state=0), []
for model in models:
    scoring = ["accuracy", "balanced_accuracy", "roc_auc"] + ["neg_log_loss"] * hasattr(model, "predict_proba")
    scores = cross_validate(make_pipeline(prepare, model), X, y, cv=folds, scoring=scoring, n_jobs=2)
    found.append(scores["test_accuracy"].mean())
joblib.dump(make_pipeline(prepare, models[np.argmax(found)]).fit(X, y), "model.joblib")
print(json.dumps({"models": [{"accuracy": max(found)}]}))
"""


class Folder:
    """A temporary folder to run processes in. Ours has its bytecode compiled, as an installed copy would."""

    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        self.path = Path(self._folder.name)
        compileall.compile_dir(Path(fisherline.__file__).parent, quiet=1)

    def _run(self, *arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=self.path, capture_output=True, text=True, check=True).stdout

    def ours(self, *arguments):
        return partial(self._run, "-m", "fisherline", *arguments)

    def script(self, text, *arguments):
        return partial(self._run, "-c", text, *arguments)

    def write_rows(self, n_rows, width):
        X, y = data.dense(n_rows, width, 10)
        pl.DataFrame(X).with_columns(label=y).write_csv(self.path / "rows.csv", float_precision=12)
        return y


@workload("CLI fit with 10-fold accuracy, 400 MB CSV", target=3)
def fit():
    folder = Folder()
    folder.write_rows(260_000, 100)
    peers = {"pandas with pyarrow, scikit-learn": folder.script(_FIT, "pyarrow", 10)}
    ours = folder.ours("fit", "rows.csv", "-t", "label", "-o", "model.fl", "--json")
    return Contest(ours, peers, lambda printed: 1 - json.loads(printed)["accuracy"], "error", 1e-3, in_process=False)


@workload("CLI predict, 200-row CSV", target=2)
def predict():
    folder = Folder()
    y = folder.write_rows(200, 20)
    folder.ours("fit", "rows.csv", "-t", "label", "-o", "model.fl")()
    folder.script(_FIT, "c", 0)()

    def error(printed):
        return (pl.read_csv(printed.encode())["prediction"].to_numpy() != y).mean()

    peers = {"pandas, joblib": folder.script(_PREDICT)}
    return Contest(folder.ours("predict", "model.fl", "rows.csv"), peers, error, "error", in_process=False)


@workload("CLI compare, adult", target=5)
def compare():
    folder, path = Folder(), data.shared("adult/adult.data.gz")

    def error(printed):
        return 1 - json.loads(printed)["models"][0]["accuracy"]

    ours = folder.ours("compare", path, "-t", "salary", "-o", "model.fl", "--json")
    return Contest(ours, {"scikit-learn script": folder.script(_COMPARE, path)}, error, "error", 2e-3, in_process=False)
