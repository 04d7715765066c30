"""One file as a series of tables of bounded size, each read as the whole file would be."""

import gzip
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO

import polars as pl

from fisherline.errors import InputError
from fisherline.tables.files import ReadOptions, Table, read_table
from fisherline.tables.files.content import Content
from fisherline.tables.files.reader import read_content
from fisherline.tables.files.table import Reading, column_key
from fisherline.tables.files.typed_formats import typed_table

BATCH_CELLS = 2**22
CHUNK_BYTES = 2**24
# A quoted value that runs on for this many chunks is a stray quote.
_MOST_JOINED_CHUNKS = 4
_WHOLE_FORMATS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\xff\xfe", b"\xfe\xff")


def _opened(path: Path) -> IO[bytes] | gzip.GzipFile:
    with path.open("rb") as file:
        zipped = file.read(2) == b"\x1f\x8b"
    return gzip.open(path) if zipped else path.open("rb")


def is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def estimated_cells(path: Path) -> float:
    """Roughly how many values a file holds; 0 if it cannot be read in parts, or at all."""
    try:
        if is_parquet(path):
            frame = pl.scan_parquet(path, glob=False)
            return frame.select(pl.len()).collect().item() * len(frame.collect_schema())
        with _opened(path) as file:
            head = file.read(2**20)
            raw = file.fileobj.tell() if isinstance(file, gzip.GzipFile) and file.fileobj else len(head)  # type: ignore[union-attr]
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError):
        return 0
    if not head or head.startswith(_WHOLE_FORMATS) or b"\n" not in head:
        return 0
    marks = head.count(b"\n") + max(head.count(mark) for mark in (b",", b";", b"\t", b"|", b" "))
    # The file's own bytes are in memory too while it is parsed.
    return max(marks, len(head) / 15) * path.stat().st_size / raw


def tables_of(
    path: Path,
    options: ReadOptions,
    as_text: Sequence[str] = (),
    expected: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    span: tuple[int, int] | None = None,
) -> Iterator[Table]:
    """`columns`, and the `span` (first row, rows), apply to Parquet alone."""
    try:
        if is_parquet(path):
            yield from _parquet_tables(path, as_text, columns, span)
        else:
            yield from _text_tables(path, options, as_text, expected)
    except (EOFError, zlib.error, gzip.BadGzipFile, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path}: it is cut short or damaged ({str(error).splitlines()[0]}).") from error
    except OSError as error:
        raise InputError(f"{path}: it cannot be read ({error.strerror or error}).") from error


def _parquet_tables(
    path: Path, as_text: Sequence[str], columns: Sequence[str] | None, span: tuple[int, int] | None
) -> Iterator[Table]:
    frame = pl.scan_parquet(path, glob=False)
    names = frame.collect_schema().names()
    start, count = span or (0, frame.select(pl.len()).collect().item())
    frame = frame if columns is None else frame.select(pl.nth([at for at, name in enumerate(names) if name in columns]))
    size = max(1000, BATCH_CELLS // (len(names) if columns is None else 4 * len(columns) + 4))
    for batch in frame.slice(start, count).collect_batches(chunk_size=size):
        places = pl.int_range(start + 1, start + 1 + len(batch), eager=True).alias("row")
        reading = Reading(str(path), text_keys=frozenset(map(column_key, as_text)), keeps_nan=True)
        if len(batch):
            yield replace(typed_table(batch, reading), places=places)
        start += len(batch)


def _chunks(file: IO[bytes] | gzip.GzipFile) -> Iterator[bytes]:
    """Whole lines, never cut inside quotes."""
    while chunk := file.read(CHUNK_BYTES) + file.readline():
        lines, quotes, size = [chunk], chunk.count(b'"'), 0
        while quotes % 2 and size < _MOST_JOINED_CHUNKS * CHUNK_BYTES and (line := file.readline()):
            lines.append(line)
            quotes, size = quotes + line.count(b'"'), size + len(line)
        yield b"".join(lines)


def _text_tables(
    path: Path, options: ReadOptions, as_text: Sequence[str], expected: Sequence[str] | None
) -> Iterator[Table]:
    with _opened(path) as file:
        if file.peek(4).startswith(_WHOLE_FORMATS):  # type: ignore[union-attr]
            yield read_table(path, options, as_text=as_text, expected=expected)
            return
        # Every chunk is read under the lines that stand above the file's first row.
        heading, lines_before, first = b"", 0, None
        for chunk in _chunks(file):
            skipped = lines_before - heading.count(b"\n")
            lines_before += chunk.count(b"\n")
            if first is not None and chunk.isspace():
                continue
            try:
                table = read_content(Content(heading + chunk), str(path), options, as_text, expected)
            except InputError as error:
                raise InputError(_lines_moved(str(error), skipped)) from error
            places = table.places if table.places is not None else pl.Series("row", range(1, len(table.frame) + 1))
            if first is None:
                first, above = table, places[0] - 1 if places.name == "line" else 0
                heading = b"".join(line + b"\n" for line in chunk.split(b"\n", above)[:above])
                options, expected = replace(options, header=table.has_header), table.frame.columns
            yield replace(table, places=places + skipped)
        if first is None:
            raise InputError(f"{path}: it is empty.")


def _lines_moved(message: str, by: int) -> str:
    return re.sub(r"(?<=, line )\d+(?=:)", lambda found: str(int(found[0]) + by), message, count=1)
