"""Excel and OpenDocument workbooks. A sheet is read as text, so that it follows the same rules as CSV."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from fisherline.errors import listing
from fisherline.tables.files.content import Content
from fisherline.tables.files.grid import Grid, grid_table
from fisherline.tables.files.layout import SAMPLE_ROWS, find_layout
from fisherline.tables.files.records import Record
from fisherline.tables.files.table import Reading, Table, column_key

if TYPE_CHECKING:
    from fastexcel import ExcelReader


def read_excel(content: Content, reading: Reading) -> Table:
    import fastexcel

    try:
        cells = _chosen_sheet(fastexcel.read_excel(content.read()), reading)
    except fastexcel.FastExcelError as error:
        raise reading.error(
            "it is not a readable workbook: it is cut short, has a password, or is another kind of archive."
        ) from error
    is_filled = cells.select(pl.any_horizontal(pl.all().str.strip_chars() != "").fill_null(False)).to_series()
    numbers = pl.int_range(1, cells.height + 1, eager=True).alias("row")
    top = zip(numbers.filter(is_filled), cells.filter(is_filled).head(SAMPLE_ROWS).rows(), strict=False)
    layout = find_layout([Record(number, [cell or "" for cell in row]) for number, row in top], reading, "row")
    cells.columns = layout.names
    grid = Grid(cells, numbers, is_filled.cast(pl.UInt32) * cells.width)
    return grid_table(grid.keep(numbers >= layout.first_line), layout, reading)


def _chosen_sheet(book: ExcelReader, reading: Reading) -> pl.DataFrame:
    names, wanted = book.sheet_names, reading.options.sheet
    sheets = listing(map(repr, names))
    if wanted is not None:
        by_key = {str(number): name for number, name in enumerate(names, 1)} | {column_key(n): n for n in names}
        if column_key(str(wanted)) not in by_key:
            raise reading.error(f"it has no sheet {wanted!r}. Its sheets are {sheets}.")
        names = [by_key[column_key(str(wanted))]]
    loaded = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names]
    # The first sheet is often a cover page, so the largest is the better choice.
    sheet = max(loaded, key=lambda sheet: (sheet.visible == "visible", sheet.height * sheet.width))
    if not sheet.height * sheet.width:
        raise reading.error("it has no rows of data.")
    if len(names) > 1:
        reading.notes.append(f"Read the largest sheet, {sheet.name!r}; --sheet chooses among {sheets}.")
    numbers = book.load_sheet(sheet.name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    return pl.DataFrame(list(map(_with_all_digits, sheet.to_polars(), numbers)))


def _with_all_digits(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """fastexcel rounds a number when it gives it as text."""
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    return numbers.cast(pl.String).zip_with(is_rounded, text)
