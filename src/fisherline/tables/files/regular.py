"""The fast path for delimited text: Polars parses the file in place, numbers included.

It applies to UTF-8 with one record a line, and declines whatever it could misread.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import compress, islice

import polars as pl

from fisherline.tables.files import records
from fisherline.tables.files.content import Content
from fisherline.tables.files.grid import Grid
from fisherline.tables.files.layout import Layout
from fisherline.tables.files.numbers import narrowed, without_nan
from fisherline.tables.files.records import Record
from fisherline.tables.files.spellings import MISSING, SPREADSHEET_ERRORS
from fisherline.tables.files.table import Reading

_HEAD_BYTES = 1 << 18
_LEAST_HEAD_LINES = 8
_MARKS = frozenset(MISSING) - {"", *SPREADSHEET_ERRORS}
# These match a column's cells, each followed by a line end. Longer integers would lose digits as floats.
_WHOLE_NUMBERS = re.compile(r"(?:[-+]?[0-9]{1,15}\n)+")
_NUMBERS = re.compile(r"(?:[-+]?+(?:[0-9]{1,15}+(?:\.[0-9]*+)?+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?+\n)++")
_DECIMAL_COMMA = re.compile(r"^[-+]?[\d.]+,\d+$", re.MULTILINE)
_DECIMAL_POINT = re.compile(r"^[-+]?(?:0?\.\d+|\d+\.(?:\d\d?|\d{4,}))$", re.MULTILINE)

Schema = dict[str, type[pl.DataType]]


def utf8_head(content: Content, reading: Reading) -> list[str] | None:
    """The first lines, if they are in the encoding and have the line ends that Polars reads."""
    with content.open() as stream:
        lines = stream.readlines(_HEAD_BYTES)
        lines += islice(stream, max(0, _LEAST_HEAD_LINES - len(lines)))
    if reading.options.encoding or re.search(rb"\x00|\r[^\n]", b"".join(lines)):
        return None
    try:
        return [lines[0].decode("utf-8-sig"), *map(bytes.decode, lines[1:])]
    except UnicodeDecodeError:
        return None


def regular_grid(
    content: Content, separator: str, sample: Sequence[Record], layout: Layout, reading: Reading
) -> Grid | None:
    rows = [cells for line, cells in sample if line >= layout.first_line and len(cells) == len(layout.names)]
    if not rows or not separator.isascii():
        return None
    for schema, marks in _attempts(rows, separator, layout, reading):
        try:
            frame = pl.read_csv(
                content.origin,
                has_header=False,
                separator=separator,
                skip_lines=layout.first_line - 1,
                schema=schema,
                null_values=[padding + mark for mark in marks for padding in ("", " ")] or None,
                glob=False,
            )
        except pl.exceptions.PolarsError:
            continue
        return _checked(frame.get_columns(), content, separator, layout)
    return None


def _attempts(
    rows: Sequence[list[str]], separator: str, layout: Layout, reading: Reading
) -> Iterator[tuple[Schema, frozenset[str]]]:
    """Column types and missing marks: first those of the sample, then ones that more files fit."""
    texts = [
        "".join([f"{cell}\n" for cell in column if cell and cell not in _MARKS])
        for column in zip(*rows, strict=True)
    ]
    if _has_decimal_points("".join(texts), separator, reading):
        schema = {
            name: pl.String if reading.stays_text(name) else _sampled_type(text)
            for name, text in zip(layout.names, texts, strict=True)
        }
        if any(dtype != pl.String for dtype in schema.values()):
            yield schema, _MARKS.intersection(cell for cells in rows for cell in cells)
            yield {name: pl.Float64 if dtype == pl.Int64 else dtype for name, dtype in schema.items()}, _MARKS
    yield dict.fromkeys(layout.names, pl.String), frozenset()


def _has_decimal_points(cells: str, separator: str, reading: Reading) -> bool:
    """Whether 1.234 may be taken at face value."""
    if reading.options.decimal:
        return reading.options.decimal == "."
    if "," in cells and _DECIMAL_COMMA.search(cells):
        return False
    return separator != ";" or bool(_DECIMAL_POINT.search(cells))


def _sampled_type(cells: str) -> type[pl.DataType]:
    return (
        pl.Int64
        if _WHOLE_NUMBERS.fullmatch(cells)
        else pl.Float64
        if _NUMBERS.fullmatch(cells)
        else pl.String
    )


def _checked(columns: list[pl.Series], content: Content, separator: str, layout: Layout) -> Grid | None:
    for index, column in enumerate(columns):
        # Polars does not see a quote that follows a space, and a line end in a cell upsets the line numbers.
        if column.dtype == pl.String and column.str.contains(r'^ +"|[\r\n]').any():
            return None
        # With spaces as the separator, an empty cell is a run of them.
        if separator == " " and column.has_nulls():
            return None
        if column.dtype == pl.Float64:
            columns[index] = narrowed(without_nan(column))
    frame = pl.DataFrame(columns)
    lines = pl.int_range(layout.first_line, layout.first_line + frame.height, dtype=pl.UInt32, eager=True)
    return Grid(frame, lines.alias("line"), _widths(columns[-1], len(columns), content, separator, layout))


def _widths(last: pl.Series, width: int, content: Content, separator: str, layout: Layout) -> pl.Series:
    """Polars pads short and empty lines with nulls, so the lines that end in a null are counted again."""
    widths = pl.repeat(width, len(last), dtype=pl.UInt32, eager=True)
    in_doubt = last.is_null()
    if last.dtype == pl.String:
        in_doubt |= last.str.strip_chars() == ""
    if not in_doubt.any():
        return widths
    with content.open() as stream:
        lines = compress(islice(stream, layout.first_line - 1, None), in_doubt.to_list())
        found = [_width(line.decode(), separator) for line in lines]
    return widths.scatter(in_doubt.arg_true(), found)


def _width(line: str, separator: str) -> int:
    if '"' in line:
        cells = next(records.split([line], separator, checked=False)).cells
        return 0 if records.is_empty(cells) else len(cells)
    return line.count(separator) + 1 if line.strip(f" \t\r\n{separator}") else 0
