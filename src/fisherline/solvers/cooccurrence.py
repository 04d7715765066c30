"""Word vectors from counts: the truncated SVD of positive pointwise mutual information.

PPMI[w, c] = max(0, ln(n[w, c] / (n[w] q[c]))), where q is proportional to the context's total to the power 0.75,
which keeps rare contexts from dominating. With PPMI = U S V', the vectors are U sqrt(S).
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.solvers.truncated_svd import truncated_svd
from fisherline.solvers.word2vec import NOISE_POWER
from fisherline.solvers.word2vec_kernels import SENTENCE_END


def cooccurrences(chunks: Iterable[Array], n_words: int, window: int) -> Any:
    """A pair at distance d within a sentence counts (window + 1 - d) / window, as it does on average in word2vec."""
    from scipy.sparse import csr_array

    shape = n_words, n_words
    parts = [csr_array(shape)]
    for ids in chunks:
        sentences, words = np.cumsum(ids == SENTENCE_END)[ids != SENTENCE_END], ids[ids != SENTENCE_END]
        lefts = [np.flatnonzero(sentences[d:] == sentences[:-d]) for d in range(1, window + 1)]
        distances = np.repeat(np.arange(1, window + 1), list(map(len, lefts)))
        left = np.concatenate(lefts)
        parts.append(csr_array(((window + 1 - distances) / window, (words[left], words[left + distances])), shape))
        # Adding only parts of like size keeps the total work near linear.
        while len(parts) > 1 and 2 * parts[-1].nnz >= parts[-2].nnz:
            parts.append(parts.pop() + parts.pop())
    forward = sum(parts[1:], parts[0])
    return (forward + forward.T).tocsr()


def positive_pmi(counts: Any) -> Any:
    totals, result = counts.sum(axis=1), counts.copy()
    contexts = totals**NOISE_POWER / ((totals**NOISE_POWER).sum() or 1)
    expected = np.repeat(totals, np.diff(counts.indptr)) * contexts[counts.indices]
    result.data = np.maximum(np.log(counts.data / expected), 0)
    result.eliminate_zeros()
    return result


def count_vectors(counts: Any, dimensions: int, generator: np.random.Generator) -> Array:
    values, vectors = truncated_svd(positive_pmi(counts).T, dimensions, generator)
    return vectors.T * np.sqrt(values)
