"""From the rows under a header to a table: sets aside what is not data, and refuses ragged rows."""

import math
import re
from dataclasses import dataclass

import polars as pl

from fisherline.errors import counted, listing
from fisherline.tables.files.columns import typed_columns, typed_like
from fisherline.tables.files.layout import Layout
from fisherline.tables.files.spellings import is_value, is_word
from fisherline.tables.files.table import BadCell, Reading, Table, place, shown

_MOST_FOOTER_ROWS = 20
_SUMMARY = re.compile(
    r"(?i)((grand |sub)?totals?|totale|totaal|sum|summe|suma|gesamt|mean|average|итого|合计|总计|合計):?"
)
_FOOTNOTE = re.compile(
    r"(?i)(sources?|notes?|generated|exported|printed|total|end of|copyright)\b"
    r"|[©*]|\(?\d+ (rows?|records?)\b"
)


@dataclass(frozen=True)
class Grid:
    """Rows padded or cut to the table's width. Columns are text, or numbers that are already parsed."""

    frame: pl.DataFrame
    places: pl.Series  # each row's number in the file, named "line" or "row"
    widths: pl.Series  # how many cells each row really has; 0 for an empty row

    def keep(self, wanted: pl.Series) -> "Grid":
        count = int(wanted.sum())
        if wanted.head(count).all():
            return self.head(count)  # shares memory
        return Grid(self.frame.filter(wanted), self.places.filter(wanted), self.widths.filter(wanted))

    def head(self, count: int) -> "Grid":
        return Grid(self.frame.head(count), self.places.head(count), self.widths.head(count))


def grid_table(grid: Grid, layout: Layout, reading: Reading, separator: str | None = None) -> Table:
    grid = _without_footer(_without_comments(_without_empty_rows(grid, reading), reading), reading)
    _refuse_ragged_rows(grid, reading)
    _refuse_values_past_header(grid, layout, reading)
    columns = typed_columns(grid.frame.get_columns(), reading, lambda row: place(grid.places, row), separator)
    return reading.table(_without_padding(columns, layout, reading), layout.header is not None, grid.places)


def _without_empty_rows(grid: Grid, reading: Reading) -> Grid:
    is_filled = grid.widths > 0
    if is_filled.all():
        return grid
    filled = grid.keep(is_filled)
    if filled.frame.height:
        among_data = grid.places.filter(~is_filled & (grid.places < filled.places[-1]))
        _note_skipped(among_data, "empty", reading)
    return filled


def _without_comments(grid: Grid, reading: Reading) -> Grid:
    first = grid.frame.to_series(0)
    if first.dtype != pl.String:
        return grid
    is_comment = first.str.contains("^ *(#|```)").fill_null(False)
    if not is_comment.any():
        return grid
    # A full row may start with #: colours and ticket numbers do.
    if grid.frame.width == 1:
        is_comment &= first.str.contains("^ *(# |```)").fill_null(False)
    else:
        is_alone = grid.frame.select(pl.all_horizontal(pl.nth(range(1, grid.frame.width)).is_null())).to_series()
        is_comment &= is_alone | ((grid.widths != grid.frame.width) & first.str.contains("^ *#[ #]"))
    _note_skipped(grid.places.filter(is_comment), "comment", reading)
    return grid.keep(~is_comment)


def _note_skipped(places: pl.Series, kind: str, reading: Reading) -> None:
    if len(places):
        reading.notes.append(f"Skipped {counted(len(places), f'{kind} {places.name}')}: {listing(places)}.")


def _without_footer(grid: Grid, reading: Reading) -> Grid:
    end = grid.frame.height
    start = end
    for row in range(end - 1, max(0, end - _MOST_FOOTER_ROWS), -1):
        filled = [(index, str(cell).strip()) for index, cell in enumerate(grid.frame.row(row)) if cell]
        if not filled:
            break
        index, label = filled[0]
        if _SUMMARY.fullmatch(label) and _is_summary(grid, row, index):
            start = row
        elif _is_lone_text(grid, row):
            # Lone text could be a row that was cut short, unless its wording or a gap above sets it apart.
            is_proven = bool(_FOOTNOTE.match(label)) or grid.places[row] > grid.places[row - 1] + 1
            start = row if is_proven else start
        else:
            break
    if start == end:
        return grid
    label = next(str(cell) for cell in grid.frame.row(start) if cell)
    reading.notes.append(
        f"Skipped {counted(end - start, grid.places.name)} below the table, "
        f"starting with {shown(label)} on {place(grid.places, start)}."
    )
    return grid.head(start)


def _is_lone_text(grid: Grid, row: int) -> bool:
    first, *rest = grid.frame.row(row)
    if not rest or not isinstance(first, str) or not is_word(first):
        return False
    return all(cell is None for cell in rest) and (len(rest) > 1 or grid.widths[row] == 1)


def _is_summary(grid: Grid, row: int, label_index: int) -> bool:
    """Whether a row labelled "Total" or the like sums up the rows above, rather than being a category."""
    above, cells = grid.frame.head(row), grid.frame.row(row)
    labels = above.to_series(label_index)
    if (labels == cells[label_index]).any():
        return False
    if is_value(labels[0] or ""):
        return True
    for column, cell in zip(above.get_columns(), cells, strict=True):
        if cell is None:
            if not column.has_nulls():
                return True
        elif is_value(str(cell)) and _sums_up(column, str(cell)):
            return True
    return False


def _sums_up(column: pl.Series, cell: str) -> bool:
    try:
        numbers = typed_like(pl.concat([column.cast(pl.String), pl.Series([cell])]), "number")
    except BadCell:
        return False
    return math.isclose(numbers.head(-1).sum(), numbers[-1] or math.nan, rel_tol=1e-6)


def _refuse_ragged_rows(grid: Grid, reading: Reading) -> None:
    width = grid.frame.width
    is_ragged = grid.widths != width
    if not is_ragged.any():
        return
    rows = is_ragged.arg_true()
    found = grid.widths[rows[0]]
    if found > width:
        hint = "A value that holds the separator needs quotes around it."
    elif rows[0] == grid.frame.height - 1:
        hint = "The file may be cut short."
    else:
        hint = "A missing value still needs its separator."
    others = f" In all, {len(rows):,} rows are ragged." if len(rows) > 1 else ""
    problem = f"this row has {counted(found, 'value')}, but the table has {counted(width, 'column')}."
    raise reading.error(f"{problem} {hint}{others}", place(grid.places, rows[0]))


def _refuse_values_past_header(grid: Grid, layout: Layout, reading: Reading) -> None:
    """Where rows end in a separator that the header lacks, a value after it marks a shifted row."""
    if layout.header is None or layout.lacks_name:
        return
    for column in grid.frame.get_columns()[len(layout.header.cells) :]:
        for row in (column.str.strip_chars() != "").arg_true().head(1):
            problem = f"{shown(column[row])} stands beyond the last column that the header names."
            raise reading.error(problem, place(grid.places, row))


def _without_padding(columns: list[pl.Series], layout: Layout, reading: Reading) -> list[pl.Series]:
    """Without the columns that have neither a name nor a value."""
    unused = [i for i, column in enumerate(columns) if not column.count() and layout.is_unnamed(i)]
    if layout.header is None:
        # Positions are all that identifies these columns, so only the last ones can go.
        last_used = max(set(range(len(columns))) - set(unused), default=0)
        unused = [index for index in unused if index > last_used and index >= len(reading.expected or ())]
    dropped = set(unused)
    return [column for index, column in enumerate(columns) if index not in dropped]
