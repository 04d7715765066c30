"""Raw texts or lists of tokens as numbered words, a batch at a time, for topics and word vectors.

Raw text is normalised and case-folded, and loses its punctuation. Runs of Chinese are cut into words.
"""

import functools
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from operator import length_hint
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import OutCodes, OutPositions, kernel
from fisherline.errors import DataWarning, InputError, RowError
from fisherline.language.segmenter import Segmenter
from fisherline.language.segmenter.dictionary import LONGEST_WORD
from fisherline.models.text_vectorizer import as_texts
from fisherline.rows.progress import tracked
from fisherline.rows.threads import ordered_map
from fisherline.text.characters import UNSPACED, kinds_for
from fisherline.text.strings import Documents, Strings, bounds_of
from fisherline.text.tokens import split, tokenize
from fisherline.text.vocabulary import UNKNOWN, Vocabulary

_BATCH_SIZE = 1 << 17
_HAN = 0x3400, 0x9FFF
_making_segmenter = threading.Lock()


@functools.cache
def _general_segmenter() -> Segmenter:
    return Segmenter.from_dictionary()


def _is_han(chars: Array) -> Array:
    return (chars >= _HAN[0]) & (chars <= _HAN[1])


def chinese_words(words: Vocabulary) -> Array:
    """The numbers of the words that could be in a dictionary of Chinese."""
    strings = words.strings
    return np.flatnonzero(_is_han(strings.chars[strings.starts]) & (strings.lengths <= LONGEST_WORD))


class WordReader:
    """How strings become words. `tokenized` splits them at white space and changes nothing else.

    Chinese is cut on jieba's dictionary, or on `known` words and their counts: a fitted model gives its own, and so
    reads alike on every machine.
    """

    def __init__(self, tokenized: bool, known: tuple[Vocabulary, Array] | None = None) -> None:
        self.tokenized, self.known = tokenized, known
        self.met_raw_text = False

    @functools.cached_property
    def _segmenter(self) -> Segmenter | None:
        if self.known is not None:
            words, counts = self.known
            chosen = chinese_words(words)
            entries = dict(zip(words.take(chosen).words, counts[chosen].tolist(), strict=True))
            return Segmenter.from_dictionary(entries) if entries else None
        try:
            return _general_segmenter()
        except InputError:
            message = "Chinese is read character by character. For words, pip install 'fisherline[zh]'."
            warnings.warn(message, DataWarning, stacklevel=2)
            return None

    def documents(self, batch: list[Any]) -> Documents:
        first = next((item for item in batch if item is not None and not isinstance(item, float)), "")
        if not isinstance(first, str):
            return Documents.of([() if item is None else item for item in batch])
        if self.tokenized:
            return split(as_texts(batch))
        if any(batch):
            self.met_raw_text = True
        documents = tokenize(as_texts(batch), symbols=False)
        tokens = documents.tokens
        if tokens.chars.max(initial=0) < _HAN[0] or not _is_han(tokens.chars).any():
            return documents
        with _making_segmenter:
            segmenter = self._segmenter
        if segmenter is None:
            return documents
        # Each unspaced character is a token so far. It joins the one before it unless the segmenter cuts there.
        opens = np.zeros(len(tokens.chars) + 1, bool)
        opens[segmenter.cut_places(tokens.chars, np.array([0, len(tokens.chars)]))] = True
        spaced = kinds_for(tokens.chars)[tokens.chars[tokens.starts]] != UNSPACED
        opens = opens[tokens.starts] | spaced | np.roll(spaced, 1) | (tokens.starts != np.roll(tokens.stops, 1))
        words = Strings(tokens.chars, tokens.starts[opens], tokens.stops[np.roll(opens, -1)])
        return Documents(words, bounds_of(opens)[documents.bounds])

    def _read(self, X: Any, finish: Callable[[Documents], Any]) -> Iterable[Any]:
        def read(task: tuple[int, list[Any]]) -> Any:
            try:
                return finish(self.documents(task[1]))
            except RowError as error:
                raise RowError(task[0] + error.row, error.problem) from None

        if type(X) is list and len(X) < 1000 and sum(map(length_hint, X)) < _BATCH_SIZE // 4:
            return [read((0, X))]
        return tracked(ordered_map(read, _batches(items_of(X))), "Reading texts", None)

    def numbered(self, X: Any) -> Iterator[tuple[Vocabulary, Array, Array]]:
        """For each batch, the words so far in order of first appearance, its tokens' numbers, and its bounds."""
        words = Vocabulary.of([])
        for own, ids, bounds in self._read(X, lambda batch: (*Vocabulary.fit(batch.tokens), batch.bounds)):
            words, numbers = words.extended(own.strings)
            yield words, numbers.take(ids), bounds

    def looked_up(self, X: Any, words: Vocabulary, retry: Any = None) -> tuple[Array, Array]:
        """The numbers of the tokens that are among `words` or that `retry(tokens)` finds, and the documents' bounds."""

        def known(batch: Documents) -> tuple[Array, Array]:
            ids = words.lookup(batch.tokens)
            if retry and len(missing := (ids == UNKNOWN).nonzero()[0]):
                ids[missing] = retry(batch.tokens.take(missing))
            return ids[: _drop_unknown(ids, batch.bounds)], batch.bounds

        return end_to_end(self._read(X, known))


def end_to_end(parts: Iterable[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Batches of (ids, bounds) as one."""
    ids, bounds = zip(*parts, strict=True)
    if len(ids) == 1:
        return ids[0], bounds[0]
    return np.concatenate(ids), bounds_of(np.concatenate(list(map(np.diff, bounds))))


def count_matrix(ids: Array, bounds: Array, n_words: int) -> Any:
    """Documents by words, as a SciPy `csr_array`."""
    from scipy.sparse import csr_array

    matrix = csr_array((np.ones(len(ids)), ids.copy(), bounds.copy()), shape=(len(bounds) - 1, n_words))
    # By way of columns, which sorts in linear time but visits every word.
    matrix = matrix.tocsc() if len(ids) > n_words else matrix
    matrix.sum_duplicates()
    return matrix.tocsr()


def rereadable(X: Any) -> Any:
    return list(X) if hasattr(X, "__next__") else X


def items_of(X: Any) -> Iterator[Any]:
    if isinstance(X, str | bytes) or hasattr(X, "columns") or getattr(X, "shape", ())[1:] == (1,):
        return iter(as_texts(X))
    if hasattr(X, "isna"):
        X = X.to_numpy(object, na_value=None)
    try:
        return iter(X.to_list() if hasattr(X, "to_list") else X)
    except TypeError:
        raise InputError(f"Expected texts or lists of tokens, and got a {type(X).__name__}.") from None


def _batches(items: Iterator[Any]) -> Iterator[tuple[int, list[Any]]]:
    """Lists with their first item's position, each as long as suits the size of the last. There is at least one."""
    done, count = 0, 1
    while (batch := list(islice(items, count))) or not done:
        yield done, batch
        sample = [item for item in batch[:: 1 + count // 64] if hasattr(item, "__len__")]
        size = sum(len(item) / (4 if isinstance(item, str) else 1) + 1 for item in sample) / max(len(sample), 1)
        done, count = done + count, min(16 * count, 1 + int(_BATCH_SIZE / (size + 1)))


@kernel
def _drop_unknown(ids: OutCodes, bounds: OutPositions) -> int:
    size = start = 0
    for document in range(1, len(bounds)):
        for at in range(start, bounds[document]):
            ids[size] = ids[at]
            size += ids[at] != UNKNOWN
        start, bounds[document] = bounds[document], size
    return size
