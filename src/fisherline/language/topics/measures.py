"""How good topics are: perplexity by document completion, and coherence."""

import math
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Codes, Out, OutPositions, Positions, kernel
from fisherline.compiled.key_table import Table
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
    columns, scores = matrix.tocsc(), np.zeros(len(top_words))
    n_documents, marks = int(np.count_nonzero(np.diff(matrix.indptr))) or 1, np.full(matrix.shape[0], -1, np.int64)
    held = columns.indptr.astype(np.int64), columns.indices.astype(np.int32)
    _coherence(*held, np.ascontiguousarray(top_words, np.int64), n_documents, marks, scores)
    return scores


@kernel
def _coherence(
    starts: Positions, documents: Codes, top: Table, n_documents: int, marks: OutPositions, scores: Out
) -> None:
    """Word w is in documents[starts[w] : starts[w + 1]]. A pair's first word leaves its number in their `marks`."""
    n_words = top.shape[1]
    for topic in range(len(top)):
        for first in range(n_words):
            a = top[topic, first]
            for at in range(starts[a], starts[a + 1]):
                marks[documents[at]] = a
            for b in top[topic, first + 1 :]:
                together = 0
                for at in range(starts[b], starts[b + 1]):
                    together += marks[documents[at]] == a
                both = together / n_documents
                apart = (starts[a + 1] - starts[a]) / n_documents * (starts[b + 1] - starts[b]) / n_documents
                score = -1.0 if both == 0 else 1.0 if both == 1 else math.log(both / apart) / -math.log(both)
                scores[topic] += score
        scores[topic] /= max(1, n_words * (n_words - 1) // 2)
