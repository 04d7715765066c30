import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.model_selection import cross_val_score
from sklearn.svm import LinearSVC

import fisherline
from bench import text_data
from fisherline import InputError, TextClassifier
from fisherline.arrays import Csr
from fisherline.rows.folds import stratified_folds
from fisherline.solvers.margin import BIAS, fit_margins
from fisherline.solvers.sharpness import fit_sharpness
from tests.support import shared
from tests.text.reviews import BAD, GOOD, TOPICS, chinese, english


@pytest.mark.parametrize("n_classes", [2, 3, 9, 17])
def test_the_solver_equals_liblinear(n_classes):
    random = np.random.default_rng(0)
    X = sp.csr_array((random.random((200, 40)) * (random.random((200, 40)) < 0.2)).astype(np.float32))
    codes, costs = (np.arange(200) % n_classes).astype(np.int32), random.integers(3, size=200) * 0.7
    rule, _, converged = fit_margins(Csr.of(X), codes, n_classes, costs, 1e-5)
    peer = LinearSVC(intercept_scaling=BIAS**0.5, tol=1e-10, dual=False).fit(X, codes, costs)
    assert converged
    assert np.allclose(rule.weights, peer.coef_, atol=1e-4)
    assert np.allclose(rule.intercept, peer.intercept_, atol=1e-4)


@pytest.mark.parametrize("scale", [0.01, 1, 300])
def test_sharpness_minimises_its_objective(scale):
    random = np.random.default_rng(0)
    logits = random.normal(size=(500, 4)) * 2
    codes = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)

    def objective(log):
        return -log_softmax(np.exp(log) * scale * logits, axis=1)[np.arange(500), codes].sum() + np.exp(log) / 3 - log

    best = np.exp(minimize_scalar(objective, bounds=(-10, 10), options={"xatol": 1e-8}).x)
    assert fit_sharpness(scale * logits, codes, np.ones(500), 3) == pytest.approx(best, rel=1e-4)


def test_accuracy_and_calibration_on_public_sets():
    # The better and the other of TF-IDF with LinearSVC and fastText.
    peers = {
        "r8": (0.976, 0.969),
        "trec": (0.892, 0.9),
        "thucnews_titles": (0.876, 0.808),
        "chnsenticorp": (0.896, 0.894),
    }
    accuracies = []
    for name, figures in peers.items():
        shared(name)
        train, (texts, labels) = text_data.SETS[name]()
        model = TextClassifier().fit(*train)
        accuracies.append(model.score(texts, labels))
        assert accuracies[-1] > max(figures) - 0.01
        assert model.predict_proba(texts).max(axis=1).mean() == pytest.approx(accuracies[-1], abs=0.03)
    assert np.mean(accuracies) > np.mean(list(peers.values()), axis=0).max()
    phrases = model.summary(100).phrases["phrase"].to_list()
    assert "不错" in phrases
    assert "错" not in phrases


def test_noise_gives_no_confidence():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in random.integers(3000, size=20)) for _ in range(1200)]
    model = TextClassifier().fit(texts[:1000], random.integers(2, size=1000))
    assert model.predict_proba(texts[1000:]).max(axis=1).mean() < 0.56


def test_telling_words_are_whole():
    for make, expected in [(chinese, {"bad": BAD, "good": GOOD}), (english, TOPICS)]:
        phrases = TextClassifier().fit(*make()).summary().phrases
        for label, words in expected.items():
            found = phrases.filter(pl.col("class") == label)["phrase"].to_list()
            assert sorted(found[: len(words)]) == sorted(words)


@pytest.mark.parametrize("make", [chinese, english])
@pytest.mark.parametrize("parameters", [{}, {"edges": False, "ngram_range": (2, 4), "weighting": "count"}])
def test_contributions_add_up_to_the_score(make, parameters):
    model = TextClassifier(**parameters).fit(*make())
    texts = ["", *make(20, seed=1)[0], "unheard 罕见 \ud800!", "goal", ""]
    scores = model.decision_function(texts)
    scores = np.c_[-scores, scores] if scores.ndim == 1 else scores
    for toward, expected in [(None, scores.max(axis=1)), (model.classes_[0], scores[:, 0])]:
        table = model.explain(texts, toward)
        assert np.allclose(np.bincount(table["row"], table["contribution"]), expected, atol=1e-5)
    assert "".join(table.filter(row=1)["phrase"][1:]).replace(" ", "") == texts[1].replace(" ", "").replace("，", ",")
    assert model.explain([""]).height >= 1
    assert model.explain([]).height == len(model.predict([])) == 0


def test_a_negation_is_one_phrase():
    endings = {"good": 1, "not good": 0, "bad": 0, "not bad": 1}
    texts = [f"{text} {ending}" for text in english(30)[0] for ending in endings]
    model = TextClassifier().fit(texts, list(endings.values()) * 30)
    assert model.explain("town not good").sort("contribution").row(-1)[1:3] == (0, "not good")


def test_planted_wrong_labels_are_found():
    texts, labels = chinese()
    labels[[4, 77]] = labels[[77, 4]]
    found = TextClassifier().likely_wrong_labels(texts, labels)
    assert sorted(found.select("row", "suggested", "text").rows()) == [(4, "bad", texts[4]), (77, "good", texts[77])]


def test_out_of_fold_scores_equal_fits_without_the_fold():
    texts, labels = english(90)
    model = TextClassifier(fisherline.LinearDiscriminantAnalysis(shrinkage=0.5), char_range=None)
    folds = stratified_folds(np.unique(labels, return_inverse=True)[1], 3)
    scores = model.out_of_fold_scores(model.prepare(texts, labels), folds)[folds[0]]
    rest = np.setdiff1d(np.arange(90), folds[0])
    refit = model.fit([texts[row] for row in rest], labels[rest]).decision_function([texts[row] for row in folds[0]])
    scores, refit = (each - each.mean(axis=1, keepdims=True) for each in (scores, refit))
    assert np.allclose(scores / abs(scores).max(), refit / abs(refit).max(), atol=0.02)


def test_tiny_and_lopsided_training_sets():
    assert TextClassifier().fit(["好", "差"], [1, 0]).predict(["很好", "太差"]).tolist() == [1, 0]
    texts, labels = english(60)
    model = TextClassifier().fit([*texts, "", "violin concerto"], [*labels, "food", "music"])
    assert model.predict(["violin concerto"]) == ["music"]
    assert np.allclose(model.predict_proba(["", None, "zzz"]).sum(axis=1), 1)


def test_weight_zero_is_deletion():
    texts, labels = english()
    weighted = TextClassifier().fit([*texts, "secret words"], [*labels, "other"], [1] * 300 + [0])
    plain = TextClassifier().fit(texts, labels)
    assert weighted.feature_names() == plain.feature_names()
    assert np.allclose(weighted.predict_proba(texts), plain.predict_proba(texts), atol=1e-6)


def test_threads_do_not_change_the_result(monkeypatch):
    texts, labels = english(8000)
    weights = []
    for count in "13":
        monkeypatch.setenv("FISHERLINE_NUM_THREADS", count)
        weights.append(TextClassifier().fit(texts, labels).coef_)
    assert np.array_equal(*weights)


def test_one_very_long_text():
    texts, labels = english()
    long = "the referee 看见 goal " * 50_000 + "x" * 500_000
    model = TextClassifier().fit([*texts, long], [*labels, "sport"])
    assert model.predict([long, "soup"]).tolist() == ["sport", "food"]


def test_a_saved_model_scores_without_scikit_learn_and_holds_no_text(tmp_path):
    texts, labels = chinese()
    model = TextClassifier().fit([*texts, "my pin is zero nine"], [*labels, "good"])
    assert b"pin is zero" not in pickle.dumps(model)
    assert "pin is" not in model.feature_names()
    fisherline.save(model, tmp_path / "t.model")
    for loaded in (fisherline.load(tmp_path / "t.model"), pickle.loads(pickle.dumps(model))):
        assert np.array_equal(loaded.predict_proba(texts), model.predict_proba(texts))
        assert loaded.summary().text() == model.summary().text()
        assert loaded.explain(texts[:5]).equals(model.explain(texts[:5]))
    script = (
        "import sys; from fisherline.persistence import load_model; model = load_model(sys.argv[1]);"
        "print(*model.predict(['\\u4e0d\\u9519']), 'sklearn' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "t.model"], text=True) == "good False\n"


@pytest.mark.filterwarnings("ignore::fisherline.DataWarning")
@pytest.mark.parametrize(
    "name",
    ["LogisticRegression", "LinearDiscriminantAnalysis", "LeastSquaresClassifier", "SGDClassifier", "MultinomialNB"],
)
def test_on_other_classifiers(name, tmp_path):
    model = TextClassifier(getattr(fisherline, name)(), max_features=100).fresh().fit(*english())
    fisherline.save(model, tmp_path / "t.model")
    loaded, (texts, labels) = fisherline.load(tmp_path / "t.model"), english(seed=1)
    assert loaded.score(texts, labels) > 0.98
    assert np.array_equal(loaded.predict_proba(texts), model.predict_proba(texts))
    assert loaded.summary().facts["classifier"] == model.classifier.title
    assert loaded.explain(texts[0])["contribution"].sum() == pytest.approx(model.decision_function(texts)[0].max())


def test_scikit_learn_can_cross_validate_it():
    assert cross_val_score(TextClassifier(), *english(), cv=3, scoring="neg_log_loss").min() > -0.1


@pytest.mark.parametrize(
    ("parameters", "labels", "message"),
    [
        ({}, [1, 1], "one class only"),
        ({}, [1], "inconsistent numbers"),
        ({"C": 0}, [0, 1], "C must be"),
        ({"classifier": LinearSVC()}, [0, 1], "one of fisherline's"),
    ],
)
def test_mistakes_are_named(parameters, labels, message):
    with pytest.raises(InputError, match=message):
        TextClassifier(**parameters).fit(["a", "b"], labels)
