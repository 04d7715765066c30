"""How good topics are: perplexity by document completion, and coherence."""

from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.lanes import padded_rows
from fisherline.errors import InputError
from fisherline.language.word_reader import count_matrix
from fisherline.solvers.topic_rounds import fold_in
from fisherline.text.strings import bounds_of

_CHUNK_NUMBERS = 1 << 18


def by_word(topics: Array) -> Array:
    """(K, V) topics in the form that `fold_in` reads."""
    rows = padded_rows(*topics.shape[::-1])
    rows[:, : len(topics)] = np.maximum(topics.T, 1e-20)
    return rows


def completion_perplexity(ids: Array, bounds: Array, topics: Array, prior: Array) -> float:
    """Every second word of a document gives its shares of the topics (`by_word`), which then predict the rest."""
    if not len(ids):
        raise InputError("None of the documents' words is known to the model.")
    seen = (np.arange(len(ids)) - np.repeat(bounds[:-1], np.diff(bounds))) % 2 == 1
    shown, hidden = (count_matrix(ids[part], bounds_of(part)[bounds], len(topics)) for part in (seen, ~seen))
    shares, entries = fold_in(shown, topics, prior), hidden.tocoo()
    total, step = 0.0, 1 + _CHUNK_NUMBERS // len(prior)
    for start in range(0, entries.nnz, step):
        rows, words, counts = (each[start : start + step] for each in (*entries.coords, entries.data))
        total += counts @ np.log(np.einsum("ik,ik->i", shares[rows], topics[words, : len(prior)]))
    return float(np.exp(-total / entries.data.sum()))


def coherence(matrix: Any, top_words: Array) -> Array:
    """For each row of word numbers, the mean over its pairs of ln(p(a, b) / (p(a) p(b))) / -ln p(a, b).

    p is the share of the documents that hold the words. A pair that is never together scores -1.
    """
    present = (matrix > 0).astype(np.float64).tocsc()
    n_documents, scores = max(1, len(np.unique(present.indices))), np.zeros(len(top_words))
    pairs = np.triu_indices(top_words.shape[1], 1)
    for topic, words in enumerate(top_words if len(pairs[0]) else ()):
        columns = present[:, words]
        shares = (columns.T @ columns).toarray() / n_documents
        both, apart = shares[pairs], shares.diagonal()[pairs[0]] * shares.diagonal()[pairs[1]]
        with np.errstate(all="ignore"):
            scores[topic] = np.select([both == 0, both == 1], [-1, 1], np.log(both / apart) / -np.log(both)).mean()
    return scores
