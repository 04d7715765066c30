"""What must not change a fit, on the models and in the ways that test_every_classifier.py leaves out."""

import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

import fisherline as fl
from fisherline import language
from tests.support import blobs
from tests.test_every_classifier import BATCH, LDA, MERGEABLE, QDA, STEPWISE, each, merits, positive_blobs, scores

pytestmark = pytest.mark.filterwarnings(
    "ignore::fisherline.DataWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)

FAMILIES = ("gaussian", "binomial", "poisson", "gamma", "negative-binomial")
GLMS = [fl.GLM(family, tol=1e-15) for family in FAMILIES]
PENALISED_GLMS = [fl.GLM("poisson", alpha=0.05, l1_ratio=0.5, tol=1e-15), fl.GLM("binomial", firth=True, tol=1e-15)]
TUNED = fl.LogisticRegressionCV(Cs=3, cv=2, tol=1e-15)
MIXTURES = [
    fl.GaussianMixture(2, covariance_type=form, random_state=0, max_iter=5) for form in ("full", "tied", "diag")
] + [fl.BinomialMixture(2, n_trials=99, max_iter=5, n_init=1)]
OTHERS = [*GLMS, *PENALISED_GLMS, TUNED, *MIXTURES]


def seeded(test):
    return settings(max_examples=3)(given(random=st.integers(0, 999).map(np.random.default_rng))(test))


def counts(n_rows=300, width=5, seed=0):
    """Small whole numbers, which every model takes and every type holds exactly, with many zeros."""
    X, y = positive_blobs(n_rows, width, 3, seed, zeros=0.4)
    return np.round(4 * X), y


def answers(model, X, y, query=None, **arguments):
    if isinstance(model, fl.GLM):
        y = y % 2 if model.family == "binomial" else y**3 + 1
    fitted, query = clone(model).fit(X, y, **arguments), X if query is None else query
    if isinstance(model, fl.GLM):
        return fitted.predict(query)
    return fitted.score_samples(query) if hasattr(fitted, "score_samples") else merits(fitted, query)


@each([*BATCH, *GLMS, *PENALISED_GLMS])
@seeded
def test_the_order_of_rows_and_columns(model, random):
    X, y = counts(seed=random.integers(99))
    rows, columns = random.permutation(len(X)), random.permutation(X.shape[1])
    found = answers(model, X[rows][:, columns], y[rows], X[:, columns])
    assert_allclose(found, answers(model, X, y), rtol=1e-6, atol=1e-6)


@each(BATCH)
@seeded
def test_the_names_of_classes(model, random):
    (X, y), order = positive_blobs(), random.permutation(3)
    assert_allclose(scores(model, X, np.array(["a", "b", "c"])[order[y]])[:, order], scores(model, X, y), atol=1e-6)


@each(MERGEABLE)
@seeded
def test_weighted_parts_merge_in_any_order(model, random):
    X, y = positive_blobs()
    weights, sites = random.integers(0, 4, len(y)), random.integers(5, size=len(y))
    parts = [clone(model).fit(X[sites == k], y[sites == k], weights[sites == k]) for k in range(5)]
    while len(parts) > 1:
        first, second = (parts.pop(random.integers(len(parts))) for _ in range(2))
        parts.append(first.merge(second))
    assert_allclose(merits(parts[0], X), scores(model, X, y, sample_weight=weights), atol=1e-8)


@each([*GLMS, *PENALISED_GLMS, *MIXTURES])
@seeded
def test_weights_equal_copies(model, random):
    X, y = counts()
    weights = random.integers(0, 4, len(y))
    copies = answers(model, X.repeat(weights, axis=0), y.repeat(weights), X)
    assert_allclose(answers(model, X, y, sample_weight=weights), copies, rtol=1e-6, atol=1e-6)


@each([*GLMS, PENALISED_GLMS[1], fl.LogisticRegression(C=np.inf, tol=1e-15)])
@seeded
def test_units_and_origins(model, random):
    X, y = blobs()
    moved = (X + random.choice([0, 1e6], 5)) * 10.0 ** random.integers(-8, 9, 5) * random.choice([-1, 1], 5)
    assert_allclose(answers(model, moved, y), answers(model, X, y), rtol=1e-5, atol=1e-5)


@each(OTHERS)
def test_storage(model):
    X, y = counts(2000)
    forms = [X.astype(np.float32), X.astype(np.uint8), np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2]]
    expected = answers(model, X, y)
    for form in forms if model in MIXTURES else [*forms, sp.csr_array(X), sp.coo_matrix(X)]:
        assert_allclose(answers(model, form, y), expected, rtol=1e-6, atol=1e-6)


@each([LDA(), QDA(), fl.GaussianNB(), fl.LeastSquaresClassifier(), fl.LogisticRegression(), GLMS[2], *STEPWISE])
def test_float32_is_not_copied_to_float64(model):
    X, y = blobs(100_000, 60, 2)
    X = X.astype(np.float32)
    clone(model).fit(X[:20_000], y[:20_000])
    tracemalloc.start()
    try:
        clone(model).fit(X, y).predict(X)
        assert tracemalloc.get_traced_memory()[1] < 2 * X.nbytes
    finally:
        tracemalloc.stop()


@each([GLMS[2], PENALISED_GLMS[0], TUNED, MIXTURES[-1]])
def test_the_number_of_threads(model, monkeypatch):
    X, y = counts(20_000, 30)
    found = []
    for count in "13":
        monkeypatch.setenv("FISHERLINE_NUM_THREADS", count)
        found.append(answers(model, X, y))
    assert_array_equal(*found)


@each([LDA(), LDA(shrinkage="oas"), QDA(), QDA(pooling=0.5), fl.GaussianNB(), fl.NaiveBayes(), *MERGEABLE[-2:]])
@seeded
def test_priors_add_their_logarithms_to_the_scores(model, random):
    X, y = counts()
    name, priors = "priors" if hasattr(model, "priors") else "class_prior", random.dirichlet([1] * 3, 2)
    first, second = (scores(clone(model).set_params(**{name: each}), X, y) - np.log(each) for each in priors)
    assert_allclose(np.diff(first), np.diff(second), atol=1e-9)


@seeded
def test_discriminants_keep_their_sign(random):
    X, y = blobs(300, 5, 4, random.integers(99))
    rows = random.permutation(len(y))
    assert_allclose(LDA().fit(X[rows], y[rows]).transform(X), LDA().fit(X, y).transform(X), atol=1e-9)


@each([fl.LogisticRegression(), GLMS[2], *MIXTURES[::3], fl.Perceptron(), fl.SGDClassifier()])
def test_a_fit_that_stops_short_says_so(model):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        fitted = clone(model).set_params(max_iter=1).fit(*counts())
    said = [str(warning.message) for warning in caught if warning.category is ConvergenceWarning]
    assert not fitted.converged_
    assert np.max(fitted.n_iter_) == 1
    assert said
    assert set(said) <= set(fitted.diagnostics_)


def sentences(random, count):
    """Of Chinese words, some much commoner than others."""
    words = np.array([chr(0x4E00 + k) + chr(0x4E00 + k % 7) * (k % 2) for k in range(60)])
    return [words[random.zipf(1.4, size) % 60].tolist() for size in random.integers(2, 12, count)]


def tags_of(text):
    return [["ABC"[(ord(word[0]) + place // 4) % 3] for place, word in enumerate(words)] for words in text]


def trees_of(text):
    leaves = (
        [f"({tag} {word})" for word, tag in zip(*pair, strict=True)] for pair in zip(text, tags_of(text), strict=True)
    )
    return [f"(S (X {' '.join(each[:2])}) {' '.join(each[2:])})" for each in leaves]


# From training sentences and test sentences to a result.
COUNTING = {
    "ngram": lambda text, test: language.NgramModel().fit(text).log_probabilities(test),
    "hmm": lambda text, test: language.HiddenMarkovModel(smoothing=0.1).fit(text, tags_of(text)).score(test),
    "tagger": lambda text, test: language.Tagger("hmm").fit(text, tags_of(text)).score(test, tags_of(test)),
    "segmenter": lambda text, test: language.Segmenter("bigram").fit(text).score(test),
    "pcfg": lambda text, test: language.PCFG().fit(trees_of(text[:300])).log_probabilities(test[:50]),
}
STEPPING = {
    "perceptron tagger": lambda text, test: (
        language.Tagger(epochs=2).fit(text, tags_of(text)).score(test, tags_of(test))
    ),
    "perceptron segmenter": lambda text, test: language.Segmenter("perceptron", epochs=2).fit(text).score(test),
    "vectors": lambda text, test: language.WordVectors(8, epochs=1).fit(text).transform(test),
}


@pytest.mark.parametrize("name", COUNTING)
@seeded
def test_the_order_of_sentences(name, random):
    text = sentences(random, 200)
    shuffled = [text[at] for at in random.permutation(len(text))]
    assert_allclose(COUNTING[name](shuffled, text), COUNTING[name](text, text), rtol=1e-5)


@pytest.mark.parametrize("name", COUNTING | STEPPING)
def test_the_number_of_threads_for_sentences(name, monkeypatch):
    text, found = sentences(np.random.default_rng(0), 6000), []
    for count in "13":
        monkeypatch.setenv("FISHERLINE_NUM_THREADS", count)
        found.append((COUNTING | STEPPING)[name](text, text))
    assert_array_equal(*found)


@seeded
def test_weighted_texts_equal_copies(random):
    texts = np.array(["".join(words) for words in sentences(random, 150)])
    y, weights = random.integers(2, size=len(texts)), random.integers(0, 3, len(texts))
    weighted = fl.TextClassifier().fit(texts, y, weights).predict_proba(texts)
    copied = fl.TextClassifier().fit(texts.repeat(weights), y.repeat(weights)).predict_proba(texts)
    # The fits that calibrate the probabilities stop early.
    assert_allclose(copied, weighted, atol=0.02)
