import itertools
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.special import gammaln
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import fisherline as fl
from fisherline.language import TopicModel
from fisherline.solvers import topic_sampling
from fisherline.solvers.topic_rounds import NO_PRIOR, climb_topics
from tests.support import shared

PETS = ["The cat chased a dog.", "A dog and the cat slept; the cat purred!", "My dog barked at 3 cats"] * 8
MONEY = ["Banks raised the interest rate.", "The rate of interest at banks fell by 2.5", "Interest on loans"] * 8


def planted(n_documents=600, n_topics=6, n_words=120, length=80, seed=0):
    random = np.random.default_rng(seed)
    topics = random.dirichlet(np.full(n_words, 0.05), n_topics)
    shares = random.dirichlet(np.full(n_topics, 0.2), n_documents)
    return random.multinomial(length, shares @ topics), topics, shares


def matched(found, topics):
    distances = np.abs(topics[:, None] - found).sum(axis=2) / 2
    order = linear_sum_assignment(distances)[1]
    return order, distances[np.arange(len(order)), order]


@pytest.mark.parametrize("seed", range(3))
def test_lda_recovers_planted_topics_and_priors(seed):
    counts, topics, shares = planted(seed=seed)
    model = TopicModel(6, random_state=seed).fit(counts)
    order, distances = matched(model.components_, topics)
    assert distances.max() < 0.05
    assert np.abs(model.transform(counts)[:, order] - shares).mean() < 0.03
    assert model.topic_prior_.mean() == pytest.approx(0.2, rel=0.15)
    assert model.word_prior_ == pytest.approx(0.05, rel=0.35)


@pytest.mark.parametrize("n_topics", [3, 9])
def test_the_sampler_visits_states_as_often_as_the_posterior_says(n_topics):
    matrix, alpha, beta = csr_array([[2.0, 1], [0, 1]]), np.linspace(0.2, 1.5, n_topics), 0.3
    generator = np.random.default_rng(0)
    chain = topic_sampling._Chain(matrix, n_topics, generator)
    chain.start(climb_topics(matrix, n_topics, (0.1, 0.1), generator, max_iter=1, tol=0).parameters)
    states = np.array(list(itertools.product(range(n_topics), repeat=4)))
    members = states[:, :, None] == np.arange(n_topics)
    by_document, by_word = (np.einsum("sik,ij->sjk", members, np.eye(2)[ids]) for ids in (chain.documents, chain.words))
    logs = gammaln(by_document + alpha).sum((1, 2)) + gammaln(by_word + beta).sum((1, 2))
    chances = np.exp(logs - gammaln(by_word.sum(1) + 2 * beta).sum(1))
    visited = np.array([chain.sweep(alpha, beta) or chain.topics.copy() for _ in range(8000)])

    def facts(topics):
        return np.c_[topics[:, :1] == np.arange(n_topics), topics[:, 1:] == topics[:, :-1]]

    assert facts(visited).mean(axis=0) == pytest.approx(chances @ facts(states) / chances.sum(), abs=0.025)


def test_plsa_takes_the_steps_of_em_and_never_loses_likelihood():
    counts = planted(50, 3, 30)[0].astype(float)
    first, second = (
        climb_topics(csr_array(counts), 11, (NO_PRIOR, NO_PRIOR), np.random.default_rng(0), max_iter=n, tol=0)
        for n in (3, 4)
    )
    shares, topics = first.parameters.shares[:, :11], (first.parameters.counts[:, :11] / first.parameters.totals[:11]).T
    assert second.history[-1] == pytest.approx((counts * np.log(shares @ topics)).sum() / counts.sum(), rel=1e-6)
    shares = shares * (counts / (shares @ topics) @ topics.T) / counts.sum(axis=1, keepdims=True)
    expected = topics * (shares.T @ (counts / (shares @ topics)))
    assert pytest.approx(expected, rel=1e-4, abs=1e-6) == second.parameters.counts[:, :11].T
    model = TopicModel(5, method="plsa").fit(counts)
    assert model.converged_
    assert np.diff(model.history_).min() > 0


@pytest.mark.parametrize("shape", [(40, 30), (900, 400)])
def test_lsa_is_the_svd_of_tf_idf(shape):
    counts = planted(shape[0], 4, shape[1])[0]
    weighted = np.log1p(counts) * (1 + np.log((1 + len(counts)) / (1 + (counts > 0).sum(axis=0))))
    left, values, _ = np.linalg.svd(weighted / np.linalg.norm(weighted, axis=1, keepdims=True), full_matrices=False)
    model = TopicModel(4, method="lsa").fit(counts)
    assert model.singular_values_ == pytest.approx(values[:4])
    assert np.abs(model.transform(counts)) == pytest.approx(np.abs(left[:, :4] * values[:4]), abs=1e-5)
    with pytest.raises(fl.InputError, match="no perplexity"):
        model.perplexity(counts)


@pytest.mark.parametrize("method", ["lda", "plsa"])
def test_perplexity_is_per_word(method):
    model, text = TopicModel(2, method=method).fit(PETS + MONEY), "a cat and a dog at the banks, says Zed"
    assert model.perplexity([text] * 100) == pytest.approx(model.perplexity([text]), rel=1e-12)
    scored = [model.vocabulary_.index(word) for word in ("cat", "banks")]
    chances = (model.transform(["dog"]) @ model.components_)[0, scored]
    assert model.perplexity([text]) == pytest.approx(1 / np.sqrt(chances.prod()), rel=1e-5)


def test_coherence_is_normalised_pmi():
    model = TopicModel(1, stop_words=None).fit([["a", "a", "b"]])
    texts = [["a", "b"], ["a"], ["a", "b"], ["b"], ["a"]]
    assert model.coherence(texts) == pytest.approx([np.log(0.4 / (0.8 * 0.6)) / -np.log(0.4)])
    assert model.coherence([["a"], ["b"]]) == [-1]


@pytest.mark.parametrize("method", ["lda", "plsa", "lsa"])
def test_raw_text_in_any_container_and_the_model_file(method, tmp_path):
    texts = [*PETS, *MONEY, None, ""]
    model = TopicModel(2, method=method).fit(texts)
    assert {"cat", "dog", "interest"} <= set(model.vocabulary_.words)
    assert not {"the", "3", "2.5", "."} & set(model.vocabulary_.words)
    for given in (pd.Series(texts), pl.DataFrame({"text": texts}), iter(texts), np.array(texts, object)):
        assert (TopicModel(2, method=method).fit_transform(given) == model.transform(texts)).all()
    fl.save(model, tmp_path / "m")
    loaded = fl.load(tmp_path / "m")
    assert (loaded.transform(texts) == model.transform(texts)).all()
    assert loaded.page() == model.page()


@pytest.mark.parametrize("method", ["lda", "plsa", "lsa"])
def test_more_topics_than_words(method):
    assert np.isfinite(TopicModel(20, method=method).fit_transform(["cat", "", "dog cat"])).all()


def test_the_seed_fixes_the_topics_whatever_the_threads(monkeypatch):
    counts, found = planted(1200)[0], []
    for threads in "13":
        monkeypatch.setenv("FISHERLINE_NUM_THREADS", threads)
        found.append(TopicModel(6, max_iter=8).fit(counts).components_)
    assert (found[0] == found[1]).all()


def test_raw_chinese_is_cut_into_words():
    pytest.importorskip("jieba")
    texts = ["我们的酒店房间很干净，早餐不错。", "银行提高了贷款利率，GDP下降"] * 10
    model = TopicModel(2).fit(texts)
    assert {frozenset(words) for words in model.top_words(5)} >= {frozenset(["酒店", "房间", "干净", "早餐", "不错"])}
    assert "gdp" in model.vocabulary_
    assert model.transform(["酒店早餐"]).argmax() != model.transform(["银行利率"]).argmax()


def test_blank_lines_change_nothing_and_own_stop_words_are_saved(tmp_path):
    model = TopicModel(2, stop_words={"The", "cat"}).fit(PETS + MONEY)
    assert (clone(model).fit(["", *PETS, " ", *MONEY]).components_ == model.components_).all()
    fl.save(model, tmp_path / "m")
    assert [word in fl.load(tmp_path / "m").vocabulary_ for word in ("the", "cat", "a")] == [False, False, True]


def test_a_pipeline_and_a_search():
    pipeline = make_pipeline(TopicModel(2), fl.LogisticRegression())
    search = GridSearchCV(pipeline, {"topicmodel__method": ["lda", "lsa"]}, cv=2).fit(PETS + MONEY, [0] * 24 + [1] * 24)
    assert search.predict(["my cat", "interest rate"]).tolist() == [0, 1]
    assert repr(clone(pipeline)[0]) == "TopicModel(n_topics=2)"


def test_the_page_keeps_text_as_text():
    documents = [["<script>alert(1)</script>", "{{7*7}}", "a&b"]] * 3
    page = TopicModel(1).fit(documents).page(documents=documents)
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)&lt;/script&gt; {{7*7}} a&amp;b" in page


@pytest.mark.parametrize(
    ("X", "parameters", "message"),
    [
        ("one text", {}, "one string"),
        ([], {}, "no words"),
        (["the of"], {}, "No word is left"),
        (["cat", "dog", 3], {}, "row 3"),
        (np.array([[1, -1]]), {}, "row 1: a count is -1"),
        (np.array([[0.5, 1]]), {}, "whole counts"),
        (["cat"], {"topic_prior": [1, 2]}, "2 values for 10 topics"),
        (["cat"], {"stop_words": "english"}, "stop_words must be"),
    ],
)
def test_bad_input(X, parameters, message):
    with pytest.raises(fl.InputError, match=message):
        TopicModel(**parameters).fit(X)


def test_held_out_likelihood_on_r8_matches_tomotopy():
    shared("r8")
    pytest.importorskip("tomotopy")
    from bench.workloads.hidden_structure import log_perplexity, r8_words, tomotopy_topics

    train, test = r8_words()
    with warnings.catch_warnings(action="ignore"):
        theirs = log_perplexity(tomotopy_topics(train[:1500], 20), test)
    assert log_perplexity(TopicModel(20, min_df=1).fit(train[:1500]), test) < theirs
