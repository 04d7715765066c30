"""A user's text file, or standard input for "-", as text or lines: whole, or streamed in batches.

Gzip, encodings and byte-order marks are handled as for tables. A line ends at LF, CRLF or CR and nowhere else,
and comes without its ending. Blank lines are kept, so that line numbers hold; an empty file has no lines.
Problems raise `InputError` naming the file. A guessed encoding other than UTF-8 gives a `DataWarning`.
"""

import io
import math
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from fisherline.errors import DataWarning
from fisherline.tables.files.content import decode_pieces, opened
from fisherline.tables.files.table import Reading, ReadOptions
from fisherline.tables.files.table import source_name as source_name

BATCH_BYTES = 1 << 22
_WHOLE = -1


def read_text(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    """The whole file, with "\\n" for every line ending."""
    return "".join(stream_text(path, encoding, _WHOLE))


def read_lines(path: str | Path, encoding: str | None = None) -> list[str]:
    return _lines(read_text(path, encoding))


def stream_lines(path: str | Path, encoding: str | None = None, batch_bytes: int = BATCH_BYTES) -> Iterator[list[str]]:
    """Lists of consecutive lines, each from about `batch_bytes` of the file; from a terminal, line by line."""
    return map(_lines, stream_text(path, encoding, batch_bytes))


def stream_text(
    path: str | os.PathLike[str], encoding: str | None = None, batch_bytes: int = BATCH_BYTES
) -> Iterator[str]:
    """The batches of `stream_lines`, each as one string of whole lines, for `text.tokens.lines_of`."""
    with reading_from(path, encoding) as (stream, reading):
        yield from _whole_lines(pieces(stream, batch_bytes), reading)


def line_batches(data: Iterable[bytes], reading: Reading, longest: float = math.inf) -> Iterator[list[str]]:
    """From a file's consecutive pieces. A line that grows past `longest` characters is broken at a space."""
    return map(_lines, _whole_lines(data, reading, longest))


def _whole_lines(data: Iterable[bytes], reading: Reading, longest: float = math.inf) -> Iterator[str]:
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    unfinished: list[str] = []
    for piece in chain(decode_pieces(data, reading), [None]):
        _warn_of_notes(reading)
        text = newlines.decode(piece or "", final=piece is None)
        cut = text.rfind("\n") + 1
        if not cut and len(text) + sum(map(len, unfinished)) > longest:
            cut = text.rfind(" ") + 1 or len(text)
        if cut:
            yield "".join([*unfinished, text[:cut]])
            unfinished = []
        unfinished.append(text[cut:])
    if last := "".join(unfinished):
        yield last


@contextmanager
def reading_from(path: str | os.PathLike[str], encoding: str | None) -> Iterator[tuple[BinaryIO, Reading]]:
    """The file's bytes, with gzip undone."""
    reading = Reading(source_name(path), ReadOptions(encoding=encoding))
    with opened(path, reading) as stream:
        yield stream, reading
    _warn_of_notes(reading)


def _warn_of_notes(reading: Reading) -> None:
    while reading.notes:
        warnings.warn(f"{reading.source}: {reading.notes.pop()}", DataWarning, stacklevel=3)


def pieces(stream: BinaryIO, size: int) -> Iterator[bytes]:
    if stream.isatty():
        return iter(stream.readline, b"")
    # Ending on a line keeps half a character from misleading the choice of encoding.
    return iter(lambda: stream.read(size) + stream.readline(size), b"")


def _lines(text: str) -> list[str]:
    lines = text.split("\n")
    if not lines[-1]:
        lines.pop()
    return lines
