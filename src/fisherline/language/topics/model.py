"""`TopicModel`."""

import functools
import os
from collections.abc import Set
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError, counted
from fisherline.language.sklearn_protocol import SklearnTransformer
from fisherline.language.topics.documents import Words, read_training, read_unseen
from fisherline.language.topics.measures import by_word, coherence, completion_perplexity
from fisherline.language.topics.methods import fit_lda, fit_lsa, fit_plsa, tf_idf
from fisherline.language.word_reader import WordReader, rereadable
from fisherline.models.inputs import check_choice, check_number
from fisherline.models.seeds import seeded
from fisherline.solvers.topic_rounds import fold_in
from fisherline.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

METHODS = ("lda", "plsa", "lsa")
MAX_TOPICS = 5_000
MAX_TABLE = 1_000_000_000


class TopicModel(SklearnTransformer):
    """Finds topics in raw texts, lists of tokens, or a matrix of counts with a row for each document.

    method: "lda" (latent Dirichlet allocation), "plsa" (by EM) or "lsa" (truncated SVD of TF-IDF).
    topic_prior: the Dirichlet prior on a document's topics, one number or one for each. LDA learns it if None.
    word_prior: the same on a topic's words. PLSA uses both only for unseen documents.
    max_iter: LDA's sweeps (50 and one for every two topics, up to 200), or the most rounds of PLSA (1,000).
    tol: PLSA stops at a relative gain under this.
    stop_words: "auto" (English and Chinese function words; in raw text also numbers), None, or your own list.
    min_df: the least number of documents that have a word. None is 2 from 100 documents on, and else 1.
    max_df: the largest share of documents that have a word.
    max_words: of more words than this, those in most documents are kept.
    tokenized: split strings at white space only.
    """

    kind = "topics"
    title = "Topic model"
    _saved = (
        *("components_", "method_", "vocabulary_", "word_counts_", "chinese_", "n_documents_", "shares_", "coherence_"),
        *("topic_prior_", "word_prior_", "history_", "n_iter_", "converged_", "singular_values_", "idf_"),
    )

    random_state: int | None
    components_: Array
    method_: str
    vocabulary_: Vocabulary
    word_counts_: Array
    chinese_: tuple[Vocabulary, Array] | None
    n_documents_: int
    shares_: Array
    coherence_: Array
    topic_prior_: Array
    idf_: Array

    def __init__(
        self,
        n_topics: int = 10,
        *,
        method: str = "lda",
        topic_prior: Any = None,
        word_prior: float | None = None,
        max_iter: int | None = None,
        tol: float = 1e-5,
        stop_words: Any = "auto",
        min_df: int | None = None,
        max_df: float = 1.0,
        max_words: int = 100_000,
        tokenized: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self._keep_parameters(locals())

    def parameters(self) -> dict[str, Any]:
        """With a set of stop words as a list, which a model file can hold."""
        given = super().parameters()
        return given | {name: sorted(value, key=str) for name, value in given.items() if isinstance(value, Set)}

    def fit(self, X: Any, y: Any = None) -> Self:
        """Topics are numbered from 0, largest first."""
        settings, generator = self.parameters(), seeded(self.random_state)
        prior = _checked(settings)
        words = read_training(X, settings)
        matrix, n_topics = words.matrix, settings["n_topics"]
        if (size := sum(matrix.shape) * n_topics) > MAX_TABLE:
            raise InputError(f"(documents + words) x topics is {size:,}, and the limit is {MAX_TABLE:,}.")
        if settings["method"] == "lsa":
            fitted = fit_lsa(matrix, n_topics, generator)
        else:
            fitted = (fit_lda if settings["method"] == "lda" else fit_plsa)(matrix, settings, prior, generator)
        self._take_on(fitted | _about(words) | {"method_": settings["method"]})
        self.coherence_ = coherence(matrix, self._ranked(10))
        return self

    @functools.cached_property
    def _by_word(self) -> Array:
        return by_word(self.components_)

    @functools.cached_property
    def _reader(self) -> WordReader | None:
        return self.chinese_ and WordReader(self.parameters()["tokenized"], self.chinese_)

    def _read(self, X: Any) -> Words:
        self._check_fitted()
        return read_unseen(X, self.vocabulary_, self._reader)

    def transform(self, X: Any) -> Array:
        """Each document's shares of the topics, or its coordinates for LSA. Unknown words are left out."""
        return self._placed(self._read(X).matrix)

    def _placed(self, matrix: Any) -> Array:
        if self.method_ == "lsa":
            return tf_idf(matrix, self.idf_) @ self.components_.T
        return fold_in(matrix, self._by_word, self.topic_prior_)

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """`fit`, and then `transform` of the same documents."""
        X = rereadable(X)
        return self.fit(X).transform(X)

    def perplexity(self, X: Any) -> float:
        """Per known word, on the half of each document that is not used to find its topics. Lower is better."""
        words = self._read(X)
        if self.method_ == "lsa":
            raise InputError("LSA gives no probabilities, so it has no perplexity. Use coherence, or another method.")
        return completion_perplexity(*words.tokens(), self._by_word, self.topic_prior_)

    def score(self, X: Any, y: Any = None) -> float:
        """The held-out log-likelihood per word, which is -ln `perplexity`."""
        return -float(np.log(self.perplexity(X)))

    def coherence(self, X: Any, n_words: int = 10) -> Array:
        """How often each topic's top words share a document of X, from -1 to 1. `coherence_` is for training's."""
        check_number("n_words", n_words, 2, 1000, whole=True)
        return coherence(self._read(X).matrix, self._ranked(n_words))

    def _ranked(self, n_words: int, relevance: float = 1.0) -> Array:
        self._check_fitted()
        check_number("n_words", n_words, 1, whole=True)
        check_number("relevance", relevance, 0, 1)
        weights = self.components_
        if relevance < 1 and self.method_ != "lsa":
            weights = weights / (self.shares_ @ weights) ** (1 - relevance)
        n_words = min(n_words, weights.shape[1])
        best = np.sort(np.argpartition(weights, -n_words, axis=1)[:, -n_words:], axis=1)
        return np.take_along_axis(best, np.argsort(-np.take_along_axis(weights, best, 1), axis=1, kind="stable"), 1)

    def top_words(self, n_words: int = 10, *, relevance: float = 1.0) -> list[list[str]]:
        """Each topic's likeliest words. A `relevance` under 1, such as 0.6, favours those that are rare elsewhere."""
        return [self.vocabulary_.decode(row) for row in self._ranked(n_words, relevance)]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The columns of `transform`: topic_0, topic_1 and so on."""
        self._check_fitted()
        return np.array([f"topic_{k}" for k in range(len(self.components_))], object)

    def summary(self, n_words: int = 10, X: Any = None) -> "Summary":
        """The topics. With documents, their coherence and perplexity are measured on those."""
        from fisherline.analysis.summary import Summary

        words = [" ".join(row) for row in self.top_words(n_words)]
        X = rereadable(X)
        scores = self.coherence_ if X is None else self.coherence(X)
        facts = {
            "method": self.method_,
            "documents": self.n_documents_,
            "words": len(self.vocabulary_),
            "coherence": float(scores.mean()),
            "perplexity": None if X is None or self.method_ == "lsa" else self.perplexity(X),
        }
        summary = Summary(self.title, facts)
        table = {"topic": range(len(words)), "share": self.shares_, "coherence": scores, "words": words}
        summary.add("topics", "Topics", table)
        return summary

    def page(self, path: str | os.PathLike[str] | None = None, documents: Any = None) -> str:
        """One self-contained HTML page, also written to `path` if given. It quotes the most typical of `documents`."""
        from fisherline.language.topics.page import topics_page

        return topics_page(self, path, documents)

    def state(self) -> dict[str, Any]:
        chinese = super().state()["chinese_"]
        packed = {
            "vocabulary_": self.vocabulary_.to_arrays(),
            "chinese_": chinese and (chinese[0].to_arrays(), chinese[1]),
        }
        return super().state() | packed

    def restore(self, state: dict[str, Any]) -> None:
        words, chinese = Vocabulary.from_arrays(state["vocabulary_"]), state["chinese_"]
        check_choice("method", state["method_"], METHODS)
        topics, is_lsa = state["components_"], state["method_"] == "lsa"
        per_topic, per_word = (len(topics),), (len(words),)
        shapes = {"components_": per_topic + per_word, "word_counts_": per_word, "shares_": per_topic}
        shapes |= {"coherence_": per_topic} | ({"idf_": per_word} if is_lsa else {"topic_prior_": per_topic})
        if not topics.size or any(state[n].shape != shapes[n] or not np.isfinite(state[n]).all() for n in shapes):
            raise ValueError("the topics do not fit the words")
        if not is_lsa and not (topics.min() >= 0 and state["topic_prior_"].min() > 0 and state["n_documents_"] > 0):
            raise ValueError("the topics are not probabilities")
        if chinese:
            chinese = Vocabulary.from_arrays(chinese[0]), chinese[1].reshape(len(chinese[0][1]))
        self._take_on(state | {"vocabulary_": words, "chinese_": chinese})


def _checked(settings: dict[str, Any]) -> Array | None:
    """Checks the parameters, and gives the topic prior as an array."""
    check_choice("method", settings["method"], METHODS)
    check_choice("tokenized", settings["tokenized"], (True, False))
    check_number("n_topics", n_topics := settings["n_topics"], 1, MAX_TOPICS, whole=True)
    check_number("tol", settings["tol"], 0)
    check_number("max_df", settings["max_df"], 0, 1)
    check_number("max_words", settings["max_words"], 1, whole=True)
    for name in ("max_iter", "min_df"):
        if settings[name] is not None:
            check_number(name, settings[name], 1, whole=True)
    if settings["word_prior"] is not None:
        check_number("word_prior", settings["word_prior"], 1e-6, 1e6)
    if settings["topic_prior"] is None:
        return None
    prior = np.ravel(settings["topic_prior"])
    for value in prior.tolist():
        check_number("topic_prior", value, 1e-6, 1e6)
    if len(prior) not in (1, n_topics):
        raise InputError(f"topic_prior has {counted(len(prior), 'value')} for {counted(n_topics, 'topic')}.")
    return np.zeros(n_topics) + prior


def _about(words: Words) -> dict[str, Any]:
    counts = {"word_counts_": words.matrix.sum(axis=0), "n_documents_": words.matrix.shape[0]}
    return counts | {"vocabulary_": words.vocabulary, "chinese_": words.chinese}
