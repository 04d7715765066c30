"""What a topic model is given, as counts of the words that it keeps."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError, RowError
from fisherline.language.topics.stop_words import stop_word_mask
from fisherline.language.word_reader import WordReader, chinese_words, count_matrix, end_to_end
from fisherline.text.strings import bounds_of
from fisherline.text.vocabulary import Vocabulary

MAX_TOKENS = 500_000_000

_MANY_DOCUMENTS = 100


@dataclass
class Words:
    """Documents as `counts`, or as the `running` (ids, bounds) of their tokens.

    `chinese` holds the training texts' Chinese words, kept or not, with their counts. A matrix has None.
    """

    vocabulary: Vocabulary
    counts: Any = None
    running: tuple[Array, Array] | None = None
    chinese: tuple[Vocabulary, Array] | None = None

    @functools.cached_property
    def matrix(self) -> Any:
        return self.counts if self.running is None else count_matrix(*self.running, len(self.vocabulary))

    def tokens(self) -> tuple[Array, Array]:
        """(ids, bounds). A matrix has no order, so its words come column by column."""
        if self.running is not None:
            return self.running
        check_whole(self.counts, "Perplexity")
        copies = self.counts.data.astype(np.int64)
        return np.repeat(self.counts.indices, copies), bounds_of(copies)[self.counts.indptr]


def check_whole(matrix: Any, purpose: str) -> None:
    """For what handles each token by itself."""
    if (matrix.data % 1).any():
        raise InputError(f"{purpose} needs whole counts. For weights such as TF-IDF, fit PLSA or LSA.")
    if (total := matrix.data.sum()) > MAX_TOKENS:
        raise InputError(f"{purpose} takes up to {MAX_TOKENS:,} tokens, and there are {total:,.0f}.")


def _as_counts(X: Any) -> Any:
    """A matrix of numbers as a `csr_array`, or None for anything else."""
    from scipy.sparse import csr_array

    if not hasattr(X, "tocsr") and not (isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf"):
        return None
    matrix = csr_array(X, dtype=np.float64, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    for at in np.flatnonzero(~((matrix.data > 0) & (matrix.data < 1e12)))[:1]:
        row = int(np.searchsorted(matrix.indptr, at, "right")) - 1
        raise RowError(row, f"a count is {matrix.data[at]:g}, and it must be from 0 to 1e12.")
    return matrix


def read_training(X: Any, settings: dict[str, Any]) -> Words:
    """A matrix keeps all its columns, which are named by their positions from 0."""
    if (matrix := _as_counts(X)) is not None:
        if not matrix.nnz:
            raise InputError("There is nothing to learn from: every count is zero.")
        return Words(Vocabulary.of(list(map(str, range(matrix.shape[1])))), matrix)
    reader, parts = WordReader(settings["tokenized"]), []
    for words, ids, bounds in reader.numbered(X):  # noqa: B007
        parts.append((ids, bounds))
    if not len(words):
        raise InputError("There is nothing to learn from: the documents have no words.")
    matrix = count_matrix(*end_to_end(parts), len(words))
    matrix = matrix[np.diff(matrix.indptr) > 0]
    n_documents, spread = matrix.shape[0], np.bincount(matrix.indices)
    least = settings["min_df"] or (2 if n_documents >= _MANY_DOCUMENTS else 1)
    wanted = (spread >= least) & (spread <= settings["max_df"] * n_documents)
    kept = np.flatnonzero(wanted & ~stop_word_mask(words, settings["stop_words"], reader.met_raw_text))
    if not len(kept):
        raise InputError(f"No word is left after stop words, min_df={least} and max_df={settings['max_df']:g}.")
    kept = np.sort(kept[np.argsort(-spread[kept], kind="stable")[: settings["max_words"]]])
    chinese = chinese_words(words)
    return Words(words.take(kept), matrix[:, kept], chinese=(words.take(chinese), matrix.sum(axis=0)[chinese]))


def read_unseen(X: Any, vocabulary: Vocabulary, reader: WordReader | None) -> Words:
    if (matrix := _as_counts(X)) is not None:
        if matrix.shape[1] != len(vocabulary):
            raise InputError(f"X has {matrix.shape[1]:,} columns, and the model has {len(vocabulary):,} words.")
        return Words(vocabulary, matrix)
    if reader is None:
        raise InputError("This model was fitted on a matrix of counts and knows no words, so it needs a matrix.")
    return Words(vocabulary, running=reader.looked_up(X, vocabulary))
