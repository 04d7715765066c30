"""Which words get an embedding of their own, and where it starts."""

from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.language.sentence_model import MARKERS, UNKNOWN
from fisherline.language.vectors import WordVectors
from fisherline.models.inputs import check_number
from fisherline.text.corpus import Corpus
from fisherline.text.vocabulary import Vocabulary


def check_limits(min_count: int, max_words: int) -> None:
    check_number("min_count", min_count, 1, whole=True)
    check_number("max_words", max_words, 1, whole=True)


def commonest(counts: Array, min_count: int, max_words: int) -> tuple[Array, Array]:
    """The words to keep, markers first, and every word's new number: that of <unk> if it is not kept."""
    ranked = len(MARKERS) + np.argsort(-counts[len(MARKERS) :], kind="stable")[:max_words]
    kept = np.append(np.arange(len(MARKERS)), ranked[counts[ranked] >= min_count])
    numbers = np.full(len(counts), UNKNOWN, np.int32)
    numbers[kept] = np.arange(len(kept))
    return kept, numbers


def starting_vectors(source: Any, width: int, max_words: int) -> tuple[Vocabulary, Array]:
    """The first `max_words` that are one token each, and their vectors, centred and of length 1 in `width` dimensions.

    Longer vectors keep their principal components. Shorter ones are spread over all dimensions, at the same angles.
    """
    if not isinstance(source, WordVectors):
        raise InputError(f"vectors must be WordVectors, not a {type(source).__name__}.")
    source._check_fitted()
    spellings = Corpus.of(source.vocabulary_.words.tolist())
    single = np.flatnonzero(np.diff(spellings.bounds) == 1)
    # Of "The" and "the", the one that is listed first is the commoner.
    chosen = single[np.sort(np.unique(spellings.ids[spellings.bounds[single]], return_index=True)[1])][:max_words]
    vectors = source.vectors_[chosen].astype(float)
    vectors -= vectors.sum(axis=0) / max(len(chosen), 1)
    vectors = vectors @ np.linalg.eigh(vectors.T @ vectors)[1][:, ::-1][:, :width]
    vectors = vectors @ np.linalg.qr(np.random.default_rng(0).normal(size=(width, vectors.shape[1])))[0].T
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-30)
    return spellings.words.take(spellings.ids[spellings.bounds[chosen]]), vectors
