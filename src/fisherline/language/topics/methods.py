"""The three ways to find topics, each from a matrix of counts to the fitted attributes."""

from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.language.topics.documents import check_whole
from fisherline.solvers.topic_rounds import NO_PRIOR, climb_topics
from fisherline.solvers.topic_sampling import MOST_COUNTED, sample_topics
from fisherline.solvers.truncated_svd import truncated_svd

_ROUNDS = 1000
_PLSA_WORD_PRIOR = 0.01


def tf_idf(matrix: Any, idf: Array) -> Any:
    """ln(1 + count) times idf, in rows of unit length."""
    weighted = matrix.log1p()
    weighted.data *= idf[weighted.indices]
    weighted.data /= np.repeat(np.sqrt(weighted.power(2).sum(axis=1)), np.diff(weighted.indptr))
    return weighted


def fit_lsa(matrix: Any, n_topics: int, generator: np.random.Generator) -> dict[str, Any]:
    n_documents = np.count_nonzero(np.diff(matrix.indptr))
    idf = 1 + np.log((1 + n_documents) / (1 + np.bincount(matrix.indices, minlength=matrix.shape[1])))
    values, vectors = truncated_svd(tf_idf(matrix, idf), n_topics, generator)
    return {"components_": vectors, "singular_values_": values, "shares_": values**2 / n_documents, "idf_": idf}


def _largest_first(counts: Array, topic_prior: Array, word_prior: float) -> dict[str, Any]:
    sizes = counts.sum(axis=0, dtype=np.float64)
    order = np.argsort(-sizes, kind="stable")
    topics = np.add(counts.T[order], word_prior, dtype=np.float64, order="C")
    topics /= topics.sum(axis=1, keepdims=True)
    priors = {"topic_prior_": topic_prior[order], "word_prior_": word_prior}
    return priors | {"components_": topics, "shares_": sizes[order] / sizes.sum()}


def fit_plsa(matrix: Any, settings: dict[str, Any], prior: Any, generator: np.random.Generator) -> dict[str, Any]:
    n_topics, stopping = settings["n_topics"], {"max_iter": settings["max_iter"] or _ROUNDS, "tol": settings["tol"]}
    climb = climb_topics(matrix, n_topics, (NO_PRIOR, NO_PRIOR), generator, relative=True, **stopping)
    if settings["tol"]:
        climb.warn_if_unfinished("PLSA")
    if prior is None:
        # An unseen document starts with one word's worth of the topics' overall shares.
        prior = np.maximum(climb.parameters.totals[:n_topics] / climb.parameters.totals.sum(), 1e-6)
    fitted = _largest_first(climb.parameters.counts[:, :n_topics], prior, settings["word_prior"] or _PLSA_WORD_PRIOR)
    return fitted | {"history_": climb.history, "n_iter_": climb.n_iter, "converged_": climb.converged}


def fit_lda(matrix: Any, settings: dict[str, Any], prior: Any, generator: np.random.Generator) -> dict[str, Any]:
    check_whole(matrix, "LDA")
    if max(matrix.sum(axis=0).max(), matrix.sum(axis=1).max()) > MOST_COUNTED:
        raise InputError(f"LDA takes up to {MOST_COUNTED:,} tokens of one word, or in one document.")
    sweeps = settings["max_iter"] or min(200, 50 + settings["n_topics"] // 2)
    found = sample_topics(matrix, settings["n_topics"], prior, settings["word_prior"], sweeps, generator)
    return _largest_first(*found) | {"n_iter_": sweeps}
