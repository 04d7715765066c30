"""Files of text or vectors, read a piece at a time."""

import io
import os
from collections.abc import Iterable, Iterator

from fisherline.tables.files.table import Reading
from fisherline.tables.text_files import pieces, reading_from, texts_of

PIECE = 1 << 20


def line_batches(data: Iterable[bytes], reading: Reading) -> Iterator[list[str]]:
    """A line of over a million characters is broken at a space, since some corpora are one line."""
    newlines, rest = io.IncrementalNewlineDecoder(None, translate=True), ""
    for text in texts_of(data, reading):
        *lines, rest = (rest + newlines.decode(text)).split("\n")
        if len(rest) > PIECE:
            cut = rest.rfind(" ") + 1 or len(rest)
            lines, rest = [*lines, rest[:cut]], rest[cut:]
        yield lines
    yield [rest]


def corpus_lines(path: str | os.PathLike[str], encoding: str | None) -> Iterator[str]:
    with reading_from(path, encoding) as (stream, reading):
        for lines in line_batches(pieces(stream, PIECE), reading):
            yield from lines
