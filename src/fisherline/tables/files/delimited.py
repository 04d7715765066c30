"""CSV and its relatives. Polars reads a regular file; an irregular one is split line by line."""

import io
import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import islice

import polars as pl

from fisherline.tables.files import records
from fisherline.tables.files.content import Content, decode
from fisherline.tables.files.grid import Grid, grid_table
from fisherline.tables.files.layout import SAMPLE_ROWS, Layout, find_layout, header_misfit
from fisherline.tables.files.records import BrokenQuote, Record
from fisherline.tables.files.regular import regular_grid, utf8_head
from fisherline.tables.files.table import Reading, Table

_SAMPLE_CHARACTERS = 200_000
_CELLS_IN_BATCH = 500_000
_WORTH_COUNTING, _MOST_PADDING = 100, 5_000_000


def read_delimited(content: Content, reading: Reading) -> Table:
    head = utf8_head(content, reading)
    if head and (table := _read_regular(content, head, reading)):
        return table
    lines = io.StringIO(decode(content.read(), reading), newline=None).readlines()
    return _read_regular(Content("".join(lines).encode()), lines, reading) or _read_irregular(lines, reading)


def _read_regular(content: Content, head: Sequence[str], reading: Reading) -> Table | None:
    attempt = deepcopy(reading)  # its notes count only if it succeeds
    separator, sample, layout = _survey(head, attempt)
    _refuse_stray_lines(content, len(layout.names), reading)
    grid = regular_grid(content, separator, sample, layout, attempt)
    return _table(grid, layout, head, separator, attempt) if grid else None


def _refuse_stray_lines(content: Content, width: int, reading: Reading) -> None:
    """Short lines are padded before they are judged, so many of them under a wide header would fill memory."""
    if width < _WORTH_COUNTING:
        return
    with content.open() as stream:
        count = sum(piece.count(b"\n") for piece in iter(lambda: stream.read(1 << 20), b""))
        if count * width > _MOST_PADDING + 8 * stream.tell():
            raise reading.error(f"it has {width:,} columns, but most of its {count:,} lines are empty or short.")


def _read_irregular(lines: Sequence[str], reading: Reading) -> Table:
    separator, _, layout = _survey(lines, reading)
    try:
        grid = _split_grid(records.split(lines, separator), layout)
    except BrokenQuote as error:
        if separator != "\t":
            raise reading.error(
                "a quote opens here and is not closed at the end of its value. "
                'A quote inside a value is written twice ("").',
                f"line {error.line}",
            ) from error
        # Tab-separated files are often written with no quoting at all.
        reading.notes.append(f"Quotes were read as part of the text: the one on line {error.line} has no partner.")
        grid = _split_grid(records.split(lines, separator, quoted=False), layout)
    return _table(grid, layout, lines, separator, reading)


def _survey(lines: Sequence[str], reading: Reading) -> tuple[str, list[Record], Layout]:
    """The separator, the first records and the layout, from the first lines."""
    head: list[str] = []
    filled = size = 0
    for line in lines:
        head.append(line)
        filled += not line.startswith("#") and not line.isspace()
        size += len(line)
        if filled >= SAMPLE_ROWS or (size > _SAMPLE_CHARACTERS and filled >= 8):
            break
    declared = records.declared_separator(head[0]) if head else None
    if declared:
        head[0] = "\n"
    separator = reading.options.separator or declared or records.find_separator(head)
    if separator == " " and not reading.options.separator:
        reading.notes.append("Spaces were read as the separator; if they are not, pass --separator.")
    sample = records.split_head(head, separator)
    return separator, sample, find_layout(sample, reading, "line")


def _split_grid(rows: Iterator[Record], layout: Layout) -> Grid:
    width = len(layout.names)
    body = (record for record in rows if record.line >= layout.first_line)
    lines: list[int] = []
    frames, widths, trailing = [], [], []
    # Batches bound the number of Python strings alive at once.
    while batch := list(islice(body, max(100, _CELLS_IN_BATCH // width))):
        for line, cells in batch:
            found = 0 if records.is_empty(cells) else len(cells)
            if found > width and records.is_empty(cells[width:]):
                trailing.append(len(lines))
            lines.append(line)
            widths.append(found)
            if len(cells) != width:
                cells[:] = [*cells, *[""] * width][:width]
        columns = zip(layout.names, zip(*(record.cells for record in batch), strict=True), strict=True)
        frames.append(pl.DataFrame([pl.Series(name, cells, pl.String).replace("", None) for name, cells in columns]))
    frame = pl.concat(frames) if frames else pl.DataFrame(schema=dict.fromkeys(layout.names, pl.String))
    found_widths = pl.Series(widths, dtype=pl.UInt32)
    # Where the last column may be empty, one more separator could also be a row shifted to the right.
    if trailing and not frame.to_series(-1).filter(found_widths >= width).has_nulls():
        found_widths.scatter(trailing, width)
    return Grid(frame, pl.Series("line", lines, pl.UInt32), found_widths)


def _table(grid: Grid, layout: Layout, lines: Sequence[str], separator: str, reading: Reading) -> Table:
    if layout.header and layout.lacks_name:
        if not _has_row_names(grid, lines[layout.header.line - 1], lines[layout.first_line - 1]):
            raise header_misfit(layout.header, len(layout.names), reading)
        reading.notes.append(
            f"The header has no name for the row names that start each row; they are in {layout.names[0]!r}."
        )
    return grid_table(grid, layout, reading, separator)


def _has_row_names(grid: Grid, header_line: str, data_line: str) -> bool:
    """Whether the file has the marks of R's write.table: quoted, unique row names, and numbers unquoted."""
    is_quoted = header_line.startswith('"') and data_line.startswith('"')
    has_bare_cell = len(re.findall(r'"(?:[^"]|"")*"', data_line)) < grid.frame.width
    names = grid.frame.to_series(0).filter(grid.widths > 0)
    return is_quoted and has_bare_cell and names.n_unique() == len(names)
