"""A corpus, read a piece at a time."""

import os
from collections.abc import Iterator

from fisherline.tables.text_files import line_batches, pieces, reading_from

PIECE = 1 << 20


def corpus_lines(path: str | os.PathLike[str], encoding: str | None) -> Iterator[str]:
    """A very long line comes in parts, since some corpora are one line."""
    with reading_from(path, encoding) as (stream, reading):
        for lines in line_batches(pieces(stream, PIECE), reading, PIECE):
            yield from lines
