"""A corpus read once and kept as word numbers, four bytes a token, in a temporary file once it is large."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile, gettempdir
from typing import IO, Any

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError, counted
from fisherline.language.word_reader import WordReader
from fisherline.solvers.word2vec_kernels import SENTENCE_END
from fisherline.text.vocabulary import Vocabulary

_IN_MEMORY = 1 << 25
_DROPPED = -2


@dataclass(frozen=True)
class Spool:
    """`words` are those kept, commonest first. `numbers` maps what the file holds to their positions."""

    words: Vocabulary
    counts: Array
    file: IO[bytes]
    length: int
    numbers: Array

    def stretch(self, start: int, length: int) -> Array:
        """Word numbers and sentence ends."""
        self.file.seek(4 * start)
        ids = self.numbers.take(np.frombuffer(self.file.read(4 * length), np.int32))
        return ids[ids != _DROPPED]


@contextmanager
def spooled(X: Any, reader: WordReader, min_count: int, max_words: int) -> Iterator[Spool]:
    with SpooledTemporaryFile(_IN_MEMORY) as file:
        counts = np.zeros(0, np.int64)
        for words, ids, bounds in reader.numbered(X):
            counts = np.bincount(ids, minlength=len(words)) + np.pad(counts, (0, len(words) - len(counts)))
            try:
                file.write(np.insert(ids, bounds[1:][np.diff(bounds) > 0], SENTENCE_END).data)
            except OSError as error:
                raise InputError(f"{gettempdir()} cannot hold the text ({error.strerror}). Set TMPDIR.") from error
        if not len(counts):
            raise InputError("There is nothing to learn from: the text has no words.")
        kept = np.argsort(-counts, kind="stable")[: min(max_words, np.count_nonzero(counts >= min_count))]
        if not len(kept):
            raise InputError(
                f"No word occurs {counted(min_count, 'time')}; the commonest occurs {counts.max():,}. Lower min_count."
            )
        numbers = np.full(len(counts) + 1, _DROPPED, np.int32)
        numbers[kept], numbers[SENTENCE_END] = np.arange(len(kept)), SENTENCE_END
        yield Spool(words.take(kept), counts[kept], file, file.tell() // 4, numbers)
