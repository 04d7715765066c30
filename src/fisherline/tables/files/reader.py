"""Tells a file's format by its content, and hands it to that format's reader."""

import re
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

import polars as pl

from fisherline.rows.forks import check_polars
from fisherline.tables.files.arff import read_arff
from fisherline.tables.files.content import Content, load
from fisherline.tables.files.delimited import read_delimited
from fisherline.tables.files.excel import read_excel
from fisherline.tables.files.libsvm import looks_like_libsvm, read_libsvm
from fisherline.tables.files.table import AUTOMATIC, Reading, ReadOptions, Table, column_key, source_name
from fisherline.tables.files.typed_formats import first_line, read_json_lines, read_parquet

_HEAD_BYTES = 1 << 16
_PARQUET_MAGIC = b"PAR1\x15"
_WORKBOOK_MAGICS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_ARFF = re.compile(r"(?:\s*+%[^\r\n]*+)*+\s*+(?:@relation\b|@attribute\b)", re.IGNORECASE)
_JSON_OBJECT = re.compile(r'(?:\s*+(?:#|//|```)[^\r\n]*+)*+\s*+\{\s*["}]')
_DOCUMENT = re.compile(r"\s*(?:\[\s*[\[{]|<\?xml|<!doctype|<html|%PDF)", re.IGNORECASE)


def read_table(
    path: str | Path,
    options: ReadOptions = AUTOMATIC,
    *,
    as_text: Collection[str] = (),
    expected: Sequence[str] | None = None,
) -> Table:
    """Read a file, or standard input for "-", into typed columns; raise `InputError` rather than misread it.

    `as_text` names columns that stay text however they look. `expected` is the training file's list of
    columns, and settles whether the first row of a file to score is a header.
    """
    source = source_name(path)
    return read_content(load(path, Reading(source)), source, options, as_text, expected)


def read_content(
    content: Content, source: str, options: ReadOptions, as_text: Collection[str], expected: Sequence[str] | None
) -> Table:
    """The same for bytes that are at hand, such as one part of a large file."""
    check_polars()
    reading = Reading(source, options, frozenset(map(column_key, as_text)), expected)
    try:
        return _reader_for(content.read(_HEAD_BYTES), reading)(content, reading)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise reading.error(f"it is cut short or damaged ({first_line(error)}).") from error


def _reader_for(head: bytes, reading: Reading) -> Callable[[Content, Reading], Table]:
    if head.startswith(_PARQUET_MAGIC):
        return read_parquet
    if head.startswith(_WORKBOOK_MAGICS):
        return read_excel
    if reading.options.separator:
        return read_delimited
    # The formats' signs are all ASCII, which this leaves readable in any encoding.
    signs = head.replace(b"\0", b"").decode("ascii", errors="ignore")
    if _ARFF.match(signs) or reading.source.lower().endswith((".arff", ".arff.gz")):
        return read_arff
    if _JSON_OBJECT.match(signs):
        return read_json_lines
    if _DOCUMENT.match(signs):
        raise reading.error("it is a JSON, XML, HTML or PDF document, not a table. Save it as CSV or JSON Lines.")
    return read_libsvm if looks_like_libsvm(signs) else read_delimited
