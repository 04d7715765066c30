from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import fisherline
from fisherline import InputError, TextVectorizer
from fisherline.text.features import Featurizer
from tests.text.reviews import english


def by_name(vectorizer, matrix):
    names = vectorizer.get_feature_names_out()
    return [{names[j]: row[j] for j in np.flatnonzero(row)} for row in matrix.toarray()]


@given(st.lists(st.text("ab c", max_size=20), max_size=5), st.integers(1, 3), st.integers(0, 2))
def test_counts_equal_enumeration(texts, shortest, more):
    texts = [*texts, "a bb ccc abc"]
    lengths = range(shortest, shortest + more + 1)
    vectorizer = TextVectorizer(ngram_range=(lengths[0], lengths[-1]), char_range=(3, 4), weighting="count", min_df=1)

    def enumerated(words):
        grams = [" ".join(words[i : i + n]) for n in lengths for i in range(len(words) - n + 1)]
        pieces = [f"<{word}>"[i : i + n] for word in words for n in (3, 4) for i in range(len(word) + 3 - n)]
        return Counter(grams + [f"[-{piece}-]".replace("-<", "").replace(">-", "") for piece in pieces])

    expected = [enumerated(text.split()) for text in texts]
    assert by_name(vectorizer, vectorizer.fit_transform(texts)) == expected
    assert by_name(vectorizer, vectorizer.transform(texts)) == expected


def test_tfidf_equals_scikit_learn_over_many_batches():
    (texts, _), (new, _) = english(6000), english(5000, seed=1)
    ours = TextVectorizer(min_df=3).fit(texts)
    peer = TfidfVectorizer(ngram_range=(1, 2), min_df=3, sublinear_tf=True, token_pattern=r"\w+").fit(texts)
    assert sorted(ours.get_feature_names_out()) == peer.get_feature_names_out().tolist()
    columns = [peer.vocabulary_[name] for name in ours.get_feature_names_out()]
    new.append("goal " * 1000 + "unheard of")
    assert abs(ours.transform(new) - peer.transform(new)[:, columns]).max() < 1e-6


def test_naive_bayes_weighting_follows_its_formula():
    texts, labels = english(60)
    present = TextVectorizer(weighting="presence", min_df=1).fit_transform(texts).toarray()
    by_class = np.array([present[labels == label].sum(axis=0) for label in np.unique(labels)])
    shares = by_class.sum(axis=1, keepdims=True) / by_class.sum()
    posterior = (by_class + 2 * shares) / (by_class.sum(axis=0) + 2)
    expected = TextVectorizer(min_df=1).fit_transform(texts).toarray()
    expected *= 0.5 + 2 * np.sqrt((posterior * np.log(posterior / shares)).sum(axis=0))
    found = TextVectorizer(weighting="nb", min_df=1).fit_transform(texts, labels).toarray()
    assert np.allclose(found, expected / np.linalg.norm(expected, axis=1, keepdims=True), atol=1e-5)


def test_mixed_scripts_have_readable_names():
    vectorizer = TextVectorizer(weighting="presence", edges=True, min_df=1).fit(["ＷiFi不错"])
    names = {"wifi", "不", "错", "<s> wifi", "wifi不", "不错", "错</s>"}
    assert by_name(vectorizer, vectorizer.transform(["wifi不错不错", "?"])) == [dict.fromkeys(names, 1), {}]


def test_weights_are_copies_and_order_leaves_no_trace():
    texts, labels = english(40)
    weights = np.arange(40) % 3
    rows = np.repeat(np.arange(40), weights)[::-1]
    weighted = TextVectorizer(weighting="nb", char_range=(4, 4)).fit(texts, labels, weights)
    copied = clone(weighted).fit([texts[row] for row in rows], labels[rows])
    assert weighted.get_feature_names_out().tolist() == copied.get_feature_names_out().tolist()
    assert abs(weighted.transform(texts) - copied.transform(texts)).max() < 1e-6


def test_the_commonest_features_are_kept():
    vectorizer = TextVectorizer(max_features=3).fit(["a b x", "a b y", "a b y"])
    assert vectorizer.get_feature_names_out().tolist() == ["a", "b", "a b"]


@pytest.mark.parametrize(
    "wrap",
    [
        tuple,
        iter,
        pl.Series,
        pd.Series,
        lambda texts: pd.Series(texts, dtype="string"),
        lambda texts: pd.DataFrame({"t": texts}),
        lambda texts: pl.DataFrame({"t": texts}),
        lambda texts: np.array(texts, object)[:, None],
    ],
)
def test_any_container_with_missing_texts(wrap):
    vectorizer = TextVectorizer(weighting="count")
    assert vectorizer.fit_transform(wrap(["b a b", None, "a"])).toarray().tolist() == [[1, 2], [0, 0], [1, 0]]


@pytest.mark.parametrize(
    ("texts", "parameters", "message"),
    [
        ("one string", {}, "Put it in a list"),
        (["a", b"b"], {}, "row 2: expected a string"),
        ([["a", "b"]], {}, "row 1: expected a string"),
        (pl.DataFrame({"a": ["x"], "b": ["y"]}), {}, "one column"),
        (["", " "], {}, "every text is empty"),
        (["a", "b"], {"min_df": 2}, "Lower min_df"),
        (["a"], {"ngram_range": (2, 1)}, "ngram_range"),
        (["a"], {"weighting": "nb"}, "requires y"),
    ],
)
def test_mistakes_are_named(texts, parameters, message):
    with pytest.raises(InputError, match=message):
        TextVectorizer(**parameters).fit(texts)


def test_saved_and_in_a_pipeline(tmp_path):
    texts, labels = english()
    pipeline = make_pipeline(TextVectorizer(weighting="nb", char_range=(3, 5)), LinearSVC()).fit(texts, labels)
    assert pipeline.score(*english(seed=1)) == 1
    fisherline.save(pipeline[0], tmp_path / "v.model")
    loaded = fisherline.load(tmp_path / "v.model")
    assert loaded.get_params() == pipeline[0].get_params()
    assert (loaded.transform(texts) != pipeline[0].transform(texts)).nnz == 0


def test_parts_that_do_not_fit_are_refused():
    settings, words, (keys, levels), pieces, nodes, scales = TextVectorizer().fit(english()[0]).featurizer_.state()
    for grams, rest in [
        ((keys + 1000, levels), (nodes, scales)),
        ((keys[::-1].copy(), levels), (nodes, scales)),
        ((keys, levels), (nodes + 1, scales)),
        ((keys, levels), (nodes, scales[1:])),
    ]:
        with pytest.raises(ValueError, match="not"):
            Featurizer.restored((settings, words, grams, pieces, *rest))
