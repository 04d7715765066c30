"""A user's text file, or standard input for "-", as text or lines: whole, or streamed in batches.

Gzip, encodings and byte-order marks are handled as for tables. A line ends at LF, CRLF or CR and nowhere else,
and comes without its ending. Blank lines are kept, so that line numbers hold; an empty file has no lines.
Problems raise `InputError` naming the file. A guessed encoding other than UTF-8 gives a `DataWarning`.
"""

import io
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

BATCH_BYTES = 1 << 22
_WHOLE = -1


def source_name(path: str | os.PathLike[str]) -> str:
    """What to call the file in a message."""
    return "standard input" if str(path) == "-" else str(path)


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
    """The batches of `stream_lines`, each as one string of whole lines, for `text.tokens.split_lines` or `lines_of`."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    unfinished: list[str] = []
    for piece in chain(_decoded(path, encoding, batch_bytes), [None]):
        text = newlines.decode(piece or "", final=piece is None)
        cut = text.rfind("\n") + 1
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
    try:
        with opened(Path(path), reading) as stream:
            yield stream, reading
    except FileNotFoundError as error:
        raise reading.error("there is no such file.") from error
    except OSError as error:
        raise reading.error(f"it cannot be read ({error.strerror or error}).") from error
    _warn_of_notes(reading)


def _warn_of_notes(reading: Reading) -> None:
    while reading.notes:
        warnings.warn(f"{reading.source}: {reading.notes.pop()}", DataWarning, stacklevel=3)


def pieces(stream: BinaryIO, size: int) -> Iterator[bytes]:
    if stream.isatty():
        return iter(stream.readline, b"")
    # Ending on a line keeps half a character from misleading the choice of encoding.
    return iter(lambda: stream.read(size) + stream.readline(size), b"")


def texts_of(data: Iterable[bytes], reading: Reading) -> Iterator[str]:
    for text in decode_pieces(data, reading, "it is a binary file, not text."):
        _warn_of_notes(reading)
        yield text


def _decoded(path: str | os.PathLike[str], encoding: str | None, batch_bytes: int) -> Iterator[str]:
    with reading_from(path, encoding) as (stream, reading):
        yield from texts_of(pieces(stream, batch_bytes), reading)


def _lines(text: str) -> list[str]:
    lines = text.split("\n")
    if not lines[-1]:
        lines.pop()
    return lines
