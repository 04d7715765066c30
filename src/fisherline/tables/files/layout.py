"""Finds where a table starts among the first rows of a file or sheet, and names its columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fisherline.errors import InputError, counted
from fisherline.tables.files.header import Evidence, counted_names, names_expected
from fisherline.tables.files.records import Record, is_empty, is_remark, usual_width
from fisherline.tables.files.spellings import UNIT, is_value, is_word
from fisherline.tables.files.table import Reading, column_key, distinct_names, positional_name, shown

SAMPLE_ROWS = 120
_MOST_TITLE_ROWS = 40
_UNIT_CELL = re.compile(rf"{UNIT}|\[.*\]|\(.*\)")


@dataclass(frozen=True)
class Layout:
    names: list[str]
    header: Record | None
    first_line: int  # of the data
    lacks_name: bool = False  # the header is one name short; the names assume that the first is missing

    def is_unnamed(self, index: int) -> bool:
        return self.names[index] == positional_name(index)


def find_layout(sample: Sequence[Record], reading: Reading, unit: str) -> Layout:
    """`unit` is what the file's rows are called in messages: "line" or "row"."""
    rows = [Record(line, [cell.strip() for cell in cells]) for line, cells in sample if not is_empty(cells)]
    if not rows:
        raise reading.error("it has no rows of data.")
    width = usual_width(rows)
    reading.check_width(width)
    start = _first_table_row(rows, width, reading)
    if start:
        reading.notes.append(
            f"Skipped {counted(start, unit)} above the table, starting with {shown(_filled(rows[0])[0])}."
        )
    first, below = rows[start], rows[start + 1 :]
    cells = _header_cells(first, _cells_of(below, width), reading, unit)
    if cells is None:
        return Layout([positional_name(index) for index in range(width)], None, first.line)

    if below and _is_units_row(below[0], _cells_of(below[1:], width)):
        reading.notes.append(f"Skipped {unit} {below[0].line}, which gives units.")
        first_line, below = below[0].line + 1, below[1:]
    else:
        first_line = first.line + 1
    if not below:
        raise reading.error("it has a header but no rows of data.")
    width = usual_width(below) if len(below) > 2 or len(cells) != width else width
    # Separators at the ends of rows add no column, whether the header has them or the data.
    needed = max(_used_width(row) for row in _cells_of(below, width) or [[]])
    if needed <= len(cells) and _used_width(cells) <= width:
        cells = [*cells, *[""] * width][:width]
    expected = list(reading.expected or ())
    if (
        len(expected) == width == len(cells) + 1
        and list(map(column_key, cells)) == list(map(column_key, expected[:-1]))
        and needed == width
        and not _opens_with_row_names(below)
    ):
        reading.notes.append(
            f"The header is one name short. It is the training file's but for its last name, {expected[-1]!r}, "
            "so the last column was given that name."
        )
        cells = [*cells, expected[-1]]
        first = Record(first.line, cells)
    lacks_name = len(cells) == width - 1
    if len(cells) != width and not lacks_name:
        raise header_misfit(first, width, reading)
    names = distinct_names(["row name", *cells] if lacks_name else cells, reading)
    return Layout(names, first, max(first_line, below[0].line), lacks_name)


def _opens_with_row_names(rows: Sequence[Record]) -> bool:
    """R writes a distinct name before each row, and none in the header."""
    return len({row.cells[0] for row in rows}) == len(rows)


def header_misfit(header: Record, width: int, reading: Reading) -> InputError:
    return reading.error(
        f"the header has {counted(len(header.cells), 'name')}, but the rows below it have "
        f"{counted(width, 'value')}. Give every column one name.",
        f"line {header.line}",
    )


def _filled(row: Record) -> list[str]:
    return [cell for cell in row.cells if cell]


def _used_width(cells: Sequence[str]) -> int:
    return next((index for index in range(len(cells), 0, -1) if cells[index - 1]), 0)


def _cells_of(rows: Sequence[Record], width: int) -> list[list[str]]:
    return [row.cells for row in rows if len(row.cells) == width]


def _first_table_row(rows: Sequence[Record], width: int, reading: Reading) -> int:
    """The index of the header or, if there is none, of the first row of data."""
    full = max(len(_filled(row)) for row in rows if len(row.cells) == width)
    plain_titles = next((index for index in range(len(rows)) if not _is_title(rows, index, width, full)), 0)
    if reading.options.header is False:
        return plain_titles
    # Export details and group names look like data with gaps, so they are skipped only above a header.
    for index in range(plain_titles, min(len(rows) - 1, _MOST_TITLE_ROWS)):
        if names_expected(rows[index].cells, reading.expected):
            return index
        if not _may_be_preamble(rows[index], rows[index + 1], full):
            return index if index > plain_titles and _is_late_header(rows, index, width) else plain_titles
    return plain_titles


def _may_be_preamble(row: Record, after: Record, full: int) -> bool:
    size = len(_filled(row))
    is_sparse = size < len(_filled(after)) and 2 * size <= full + 1
    is_key_and_value = size <= 2 and (size < full or row.cells[0].endswith(":"))
    return is_sparse or is_key_and_value or is_remark(row.cells)


def _is_late_header(rows: Sequence[Record], index: int, width: int) -> bool:
    row, above = rows[index], rows[index - 1]
    evidence = Evidence(row.cells, _cells_of(rows[index + 1 :], width))
    if evidence.is_clear_header:
        return True
    # A row above that starts with a blank is itself the header, with no name for the row names.
    is_set_apart = row.line > above.line + 1 or bool(above.cells[0])
    return is_set_apart and not evidence.values and not evidence.recurring


def _is_title(rows: Sequence[Record], index: int, width: int, full: int) -> bool:
    row, after = rows[index], rows[index + 1 :]
    filled = _filled(row)
    is_set_apart = bool(after) and after[0].line > row.line + 1
    if is_remark(row.cells) and width > 1:
        return len(row.cells) != width or len(filled) == 1
    if width == 1:
        is_above_header = is_set_apart and len(after) > 1 and is_word(after[0].cells[0]) and " " in filled[0]
        return is_above_header or filled[0].startswith(("# ", "```"))
    if len(filled) > 1 or is_value(filled[0]):
        return False
    return len(row.cells) < width or (is_set_apart and full > 1)


def _header_cells(row: Record, below: list[list[str]], reading: Reading, unit: str) -> list[str] | None:
    """The names that the table's first row gives, or None if it is data."""
    if reading.options.header is False:
        return None
    where = f"{unit} {row.line}"
    # NumPy writes its header as a comment.
    cells = [row.cells[0].removeprefix("# "), *row.cells[1:]]
    if count := counted_names(cells, below):
        slips = [f" It has {a} where {b} belongs." for a, b in zip(cells, count, strict=True) if a != b]
        reading.notes.append(
            f"{where.capitalize()} numbers the columns, so it was read as the header; "
            f"if it is data, pass --no-header.{''.join(slips)}"
        )
        return count
    if reading.options.header or names_expected(cells, reading.expected):
        return cells
    evidence = Evidence(cells, below)
    if evidence.is_clear_header:
        return cells
    if evidence.words_over_values and not reading.expected:
        raise reading.error(
            "this row mixes names and numbers, so it could be the header or data. Pass --header or --no-header.",
            where,
        )
    if not evidence.values and evidence.novel > evidence.recurring and not reading.expected:
        if below:
            reading.notes.append(f"{where.capitalize()} was read as the header; if it is data, pass --no-header.")
        return cells
    reading.notes.append(
        f"{where.capitalize()} looks like data, so the columns are named by position; "
        "if it is the header, pass --header."
    )
    return None


def _is_units_row(row: Record, below: list[list[str]]) -> bool:
    if set(row.cells) == {"-", ""}:
        return True
    words = [cell for cell in row.cells if is_word(cell)]
    if not words or 2 * sum(bool(_UNIT_CELL.fullmatch(word)) for word in words) <= len(words):
        return False
    evidence = Evidence(row.cells, below)
    return evidence.words_over_values > 0 and not evidence.values and not evidence.recurring
