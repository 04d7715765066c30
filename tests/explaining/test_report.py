import base64
import json
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.model_selection import cross_val_predict

import fisherline as fl
from fisherline import report
from fisherline.rows.folds import stratified_folds
from fisherline.workflows.decisions import decide
from tests.support import blobs, mixed_frame

pytestmark = pytest.mark.filterwarnings("ignore::fisherline.DataWarning")

HOSTILE = ["<script>alert(1)</script>", "'); --", "[red]", "$x^$", "=1+1", "_{{7*7}}", "北京\x1b[31m"]


def section(made, name):
    return next(each for each in made.sections if each.name == name)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    def plot_texts(self):
        pictures = (base64.b64decode(link.partition("base64,")[2]) for link in self.links if "svg" in link[:20])
        return {text.strip() for picture in pictures for text in ElementTree.fromstring(picture).itertext()}


def test_training_rows_are_cross_validated_and_others_scored_as_they_are():
    X, y = blobs(240, 30, 3)
    model = fl.LinearDiscriminantAnalysis().fit(X[:140], y[:140])
    before, made = model.coef_.copy(), report(model, X[:140], y[:140])
    splits = [(np.setdiff1d(np.arange(140), fold), fold) for fold in stratified_folds(y[:140], 10)]
    predicted = cross_val_predict(fl.LinearDiscriminantAnalysis(), X[:140], y[:140], cv=splits)
    assert (made.basis, made.metrics.accuracy) == ("held-out", pytest.approx(np.mean(predicted == y[:140])))
    assert (section(made, "projection").basis, section(made, "roc").basis) == ("training", "held-out")
    assert (model.coef_ == before).all()
    made = report(model, X[140:], y[140:])
    assert made.metrics.accuracy == pytest.approx(model.score(X[140:], y[140:]))
    assert section(made, "projection").basis == "held-out"
    made = report(model, X[:140], y[:140], folds=0)
    assert (section(made, "roc").basis, made.metrics.accuracy) == ("training", model.score(X[:140], y[:140]))


def test_an_edited_training_table_is_not_taken_for_new_rows():
    X, y = mixed_frame(800)
    model = fl.LinearDiscriminantAnalysis().fit(X[:400], y[:400])
    assert "cross-validation" in report(model, X[3:402].reverse(), y[3:402].reverse()).method
    assert "as it is" in report(model, X[400:], y[400:]).method


@pytest.mark.parametrize(
    ("model", "left_out"),
    [
        (fl.QuadraticDiscriminantAnalysis(), {"Coefficients"}),
        (fl.LogisticRegression(), set()),
        (fl.NaiveBayes(), {"Coefficients"}),
        (fl.BernoulliNB(), set()),
        (fl.Perceptron(), {"Calibration"}),
        (fl.OneVsOneClassifier(fl.LinearDiscriminantAnalysis()), set()),
    ],
    ids=lambda value: type(value).__name__,
)
@pytest.mark.parametrize("two", [False, True])
def test_every_classifier_gets_a_report(model, left_out, two):
    X, y = mixed_frame(150)
    y = y == "ant" if two else y
    made = report(model.fresh().fit(X, y), X.to_pandas(), y, folds=3)
    assert set(made.left_out) == left_out
    assert {"projection", "confusion", "roc", "learning", "columns"} <= set(made.plots)
    assert "cross-validation" in made.method


def test_a_flipped_label_heads_the_wrong_rows():
    X, y = blobs(200, 3, 2)
    row = int(fl.LinearDiscriminantAnalysis().fit(X, y).decision_function(X).argmax())
    X[row] *= 3
    y[row] = 0
    made = report(fl.LinearDiscriminantAnalysis().fit(X, y), X, y)
    assert section(made, "wrong").table.rows[0][:3] == [f"row {row}", "0", "1"]


def test_jackknife_intervals_match_the_spread_of_refits_on_new_samples():
    X, y = blobs(40_000, 3, 2)
    refits = [fl.LinearDiscriminantAnalysis().fit(X[at::100], y[at::100]).coef_[0] for at in range(100)]
    made = report(fl.LinearDiscriminantAnalysis().fit(X[:400], y[:400]), X[:400], y[:400], folds=50)
    halves = {term: (upper - lower) / 2 for term, _, lower, upper in section(made, "estimates").table.rows}
    assert_allclose([halves[f"column {j}"] for j in (1, 2, 3)], 2 * np.std(refits, axis=0), rtol=0.35)


def test_the_decision_is_shown_and_followed():
    X, y = blobs(600, 3, 2)
    model = decide(fl.LogisticRegression(), X[:400], y[:400], costs={0: 5}, positive=0)
    made = report(model, X[400:], y[400:])
    drawn = section(made, "scores").plot
    assert ((drawn.args[0] > drawn.keywords["threshold"]) == (model.predict(X[400:]) == 0)).all()
    cost = np.mean((model.predict(X[400:]) != y[400:]) * np.where(y[400:] == 0, 5, 1))
    assert ("cost a row", f"{cost:.3g}") in [figure[:2] for figure in made.figures]


def test_a_glm_with_an_exposure():
    X, _ = mixed_frame(300)
    years = np.random.default_rng(0).uniform(0.5, 3, 300)
    y = np.random.default_rng(1).poisson(years * np.exp(X["size"] / 4))
    model = fl.GLM("poisson").fit(X[:200], y[:200], exposure=years[:200])
    made = report(model, X[200:], y[200:], exposure=years[200:])
    assert made.metrics.deviance_explained == pytest.approx(model.score(X[200:], y[200:], exposure=years[200:]))
    where, observed, predicted, *_ = section(made, "wrong").table.rows[0]
    row = 200 + int(where.split()[1])
    assert (observed, predicted) == (y[row], pytest.approx(model.predict(X, exposure=years)[row]))
    assert "Residuals" in made.html()
    assert "cross-validation" in report(model, X[:200], y[:200], exposure=years[:200]).method
    with pytest.raises(fl.InputError, match="with exposure"):
        report(model, X, y)


def test_texts_and_text_columns_show_their_telling_words():
    random = np.random.default_rng(0)
    y = np.arange(120) % 2
    filler = ["film", "plot", "cast", "music", "scene", "story", "ending", "script"]
    texts = [" ".join([*random.choice(filler, 4), ["dreadful", "splendid"][k], "indeed"]) for k in y]
    table = pl.DataFrame({"review": texts, "stars": random.normal(size=120)})
    for model, X in ((fl.TextClassifier(), texts), (fl.LogisticRegression(), table)):
        made = report(model.fit(X, y), X, y, folds=3)
        words = dict(next(each for each in made.sections if each.name.startswith("words")).table.rows)
        assert ("dreadful" in words["0"], "splendid" in words["1"]) == (True, True)
        assert "cross-validation" in made.method


def test_awkward_rows_get_a_report_or_a_message():
    X, y = blobs(200, 3, 3)
    model = fl.LinearDiscriminantAnalysis().fit(X, y)
    made = report(model, X[:50], np.r_[9, y[1:50]])
    assert made.metrics.accuracy == pytest.approx(np.mean(model.predict(X[:50]) == np.r_[9, y[1:50]]))
    assert any("'9'" in finding for finding in made.findings)
    assert "only one class" in report(model, X[:1], y[:1]).html()
    wide = sparse.random_array((4000, 5000), density=1e-3, format="csr", rng=0)
    labels = np.arange(4000) % 2
    assert "Fisher projection" in report(fl.MultinomialNB().fit(wide, labels), wide, labels).left_out
    with pytest.raises(fl.InputError, match="Most labels"):
        report(model, X, y + 5)
    with pytest.raises(fl.InputError, match="inconsistent"):
        report(model, X, y[1:])


@pytest.fixture
def hostile(cli):
    X, y = blobs(280, 7, 7)
    pl.DataFrame(X, HOSTILE).with_columns(pl.Series("<b>y", np.array(HOSTILE)[y])).write_parquet("<i>.parquet")
    cli("fit", "<i>.parquet", "-t", "last", "-o", "model.fl")
    return cli("report", "model.fl", "<i>.parquet")


def test_names_stay_text_and_the_page_needs_nothing_else(hostile):
    page = Page(Path("report.html").read_text())
    assert not page.tags & {"script", "i", "iframe"}
    assert all(link.startswith("data:") for link in page.links)
    shown = [name.replace("\x1b", "\\x1b") for name in HOSTILE]
    assert all(name in page.text for name in shown)
    assert set(shown[:-1]) <= page.plot_texts()
    assert "\x1b" not in hostile.out + hostile.err + page.text


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_opens_offline_without_errors(hostile, tmp_path):
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--disable-gpu", "--dump-dom"]
    command = ["chromium", *flags, "--enable-logging=stderr", f"--user-data-dir={tmp_path / 'profile'}"]
    done = subprocess.run([*command, (tmp_path / "report.html").as_uri()], capture_output=True, text=True, timeout=90)
    assert done.returncode == 0
    assert "CONSOLE" not in done.stderr
    assert len(re.findall("<img ", done.stdout)) == 8


def test_the_command_tells_the_training_file_from_another(cli):
    X, y = mixed_frame(300)
    X.with_columns(y)[:200].write_csv("train.csv")
    X.with_columns(y)[200:].write_csv("test.csv")
    fitted = json.loads(cli("fit", "train.csv", "-t", "kind", "-o", "model.fl", "--json").out)
    scored = json.loads(cli("evaluate", "model.fl", "test.csv", "--json").out)
    assert f"gets {fitted['accuracy']:.1%} of held-out" in cli("report", "model.fl", "train.csv").out
    assert "10-fold" in Path("report.html").read_text()
    assert f"gets {scored['accuracy']:.1%} of held-out" in cli("report", "model.fl", "test.csv", "--plots", "p").out
    assert ">line " in Path("report.html").read_text()
    assert Path("p/roc.png").read_bytes().startswith(b"\x89PNG")
    assert "of training rows" in cli("report", "model.fl", "test.csv", "--training", "--folds", "0").out
    assert "also an input" in cli("report", "model.fl", "test.csv", "-o", "test.csv", status=2).err
