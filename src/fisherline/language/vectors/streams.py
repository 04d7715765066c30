"""Files of text or vectors, read a piece at a time."""

import io
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from fisherline.errors import DataWarning
from fisherline.tables.files.content import decode_pieces, opened
from fisherline.tables.files.table import Reading, ReadOptions

PIECE = 1 << 20


@contextmanager
def reading_from(path: str | os.PathLike[str], encoding: str | None) -> Iterator[tuple[BinaryIO, Reading]]:
    reading = Reading("standard input" if str(path) == "-" else str(path), ReadOptions(encoding=encoding))
    try:
        with opened(Path(path), reading) as stream:
            yield stream, reading
    except OSError as error:
        raise reading.error(f"it cannot be read ({error.strerror or error}).") from error
    for note in reading.notes:
        warnings.warn(f"{reading.source}: {note}", DataWarning, stacklevel=2)


def pieces(stream: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: stream.read(PIECE) + stream.readline(PIECE), b"")


def line_batches(data: Iterable[bytes], reading: Reading) -> Iterator[list[str]]:
    """A line of over a million characters is broken at a space, since some corpora are one line."""
    newlines, rest = io.IncrementalNewlineDecoder(None, translate=True), ""
    for text in decode_pieces(data, reading, "it is a binary file, not text."):
        *lines, rest = (rest + newlines.decode(text)).split("\n")
        if len(rest) > PIECE:
            cut = rest.rfind(" ") + 1 or len(rest)
            lines, rest = [*lines, rest[:cut]], rest[cut:]
        yield lines
    yield [rest]


def corpus_lines(path: str | os.PathLike[str], encoding: str | None) -> Iterator[str]:
    with reading_from(path, encoding) as (stream, reading):
        for lines in line_batches(pieces(stream), reading):
            yield from lines
