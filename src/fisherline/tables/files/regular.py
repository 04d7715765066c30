"""The fast path for delimited text: Polars parses the file in place, numbers included.

It applies to UTF-8 with one record a line, and declines whatever it could misread.
"""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, filterfalse, islice

import polars as pl

from fisherline.tables.files import records
from fisherline.tables.files.content import Content, decode, encoding_of
from fisherline.tables.files.grid import Grid
from fisherline.tables.files.layout import Layout
from fisherline.tables.files.numbers import DECIMAL_COMMA_REMARK, narrowed, without_nan
from fisherline.tables.files.records import Record
from fisherline.tables.files.spellings import MISSING, SPREADSHEET_ERRORS
from fisherline.tables.files.table import Reading, ReadOptions

_HEAD_BYTES = 1 << 18
_LEAST_HEAD_LINES = 8
_MARKS = frozenset(MISSING) - {"", *SPREADSHEET_ERRORS}
_NO_VALUE = _MARKS | {""}
# These match a column's cells, each followed by a line end. Longer integers would lose digits as floats.
_WHOLE_NUMBERS = re.compile(r"(?:[-+]?[0-9]{1,15}\n)+")
_NUMBERS = re.compile(r"(?:[-+]?+(?:[0-9]{1,15}+(?:\.[0-9]*+)?+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?+\n)++")
_COMMA_IN_NUMBER = re.compile(r"^[-+]?[\d.]+,\d+$", re.MULTILINE)
# Any number of decimals but three, which could be a group of thousands.
_SURE_DECIMALS = {
    mark: re.compile(rf"^[-+]?(?:0?[{mark}]\d+|\d+[{mark}](?:\d\d?|\d{{4,}}))$", re.MULTILINE) for mark in ".,"
}

Schema = dict[str, type[pl.DataType]]


def utf8_head(content: Content, reading: Reading) -> list[str] | None:
    """The first lines, if they are in the encoding and have the line ends that Polars reads."""
    with content.open() as stream:
        lines = stream.readlines(_HEAD_BYTES)
        lines += islice(stream, max(0, _LEAST_HEAD_LINES - len(lines)))
    head = b"".join(lines)
    if re.search(rb"\x00|\r[^\n]", head) or not (encoding := encoding_of(head, reading)).startswith("utf-8"):
        return None
    return io.StringIO(decode(head, Reading(reading.source, ReadOptions(encoding=encoding))), newline="\n").readlines()


def regular_grid(
    content: Content, separator: str, sample: Sequence[Record], layout: Layout, reading: Reading
) -> Grid | None:
    rows = [cells for line, cells in sample if line >= layout.first_line and len(cells) == len(layout.names)]
    if not rows or not separator.isascii():
        return None
    if content.tail(_HEAD_BYTES).rstrip().rpartition(b"\n")[2].count(b'"') % 2:
        return None  # Polars lets a file end inside quotes
    # One string for each column, so that one search covers all its cells.
    texts = ["\n".join([*filterfalse(_NO_VALUE.__contains__, cells), ""]) for cells in zip(*rows, strict=True)]
    decimal = _decimal_mark("".join(texts), content, separator, reading)
    sampled = {
        name: _sampled_type(text.replace(decimal, ".")) if decimal and not reading.stays_text(name) else pl.String
        for name, text in zip(layout.names, texts, strict=True)
    }
    for schema, marks in _attempts(sampled, _MARKS.intersection(chain.from_iterable(rows))):
        try:
            frame = pl.read_csv(
                content.origin,
                has_header=False,
                separator=separator,
                skip_lines=layout.first_line - 1,
                schema=schema,
                null_values=[padding + mark for mark in marks for padding in ("", " ")] or None,
                decimal_comma=decimal == ",",
                glob=False,
            )
        except pl.exceptions.PolarsError:
            continue
        except pl.exceptions.PanicException:  # on a cell that is one quote and nothing else
            return None
        if decimal == "," and pl.Float64 in schema.values():
            reading.options = replace(reading.options, decimal=decimal)
            for (name, dtype), text in zip(schema.items(), texts, strict=True):
                if dtype == pl.Float64 and "," in text:
                    reading.remark(DECIMAL_COMMA_REMARK, name)
        return _checked(frame.get_columns(), content, separator, layout)
    return None


def _attempts(sampled: Schema, marks: frozenset[str]) -> Iterator[tuple[Schema, frozenset[str]]]:
    """Column types and missing marks: first those of the sample, then ones that more files fit."""
    if any(dtype != pl.String for dtype in sampled.values()):
        yield sampled, marks
        yield {name: pl.Float64 if dtype == pl.Int64 else dtype for name, dtype in sampled.items()}, _MARKS
    yield dict.fromkeys(sampled, pl.String), frozenset()


def _decimal_mark(cells: str, content: Content, separator: str, reading: Reading) -> str | None:
    """The mark with which Polars may parse the numbers, or None if they need a closer look."""
    mark = reading.options.decimal
    if mark is None:
        has_commas = "," in cells and _COMMA_IN_NUMBER.search(cells)
        if not has_commas and separator != ";":
            return "."
        sure = [mark for mark, pattern in _SURE_DECIMALS.items() if pattern.search(cells)]
        mark = sure[0] if sure == ["," if has_commas else "."] else None
    # With decimal commas, Polars still takes the point in 1.234 as a decimal mark.
    if mark == "," and (separator == "," or re.search(rb"\.\d{3}(?!\d)", content.read())):
        return None
    return mark


def _sampled_type(cells: str) -> type[pl.DataType]:
    return pl.Int64 if _WHOLE_NUMBERS.fullmatch(cells) else pl.Float64 if _NUMBERS.fullmatch(cells) else pl.String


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
        cells = records.split_head([line], separator)[0].cells
        return 0 if records.is_empty(cells) else len(cells)
    return line.count(separator) + 1 if line.strip(f" \t\r\n{separator}") else 0
