"""Decides what each column of text holds, and converts it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import polars as pl

from fisherline.errors import listing
from fisherline.tables.files import spellings
from fisherline.tables.files.dates import read_dates
from fisherline.tables.files.numbers import DECIMAL_COMMA_REMARK, NumberReadings, narrowed, read_numbers
from fisherline.tables.files.table import AUTOMATIC, BadCell, Reading, ReadOptions, shown

Kind = Literal["number", "date"]

_OUTER_SPACE = " \t\r\n\0\u00a0\u2009\u202f\u3000\u200b\ufeff"
_FEW_LEVELS = 20


def typed_like(cells: pl.Series, kind: Kind, options: ReadOptions = AUTOMATIC) -> pl.Series:
    """Convert a String column that must hold numbers or dates, or raise `BadCell` for the first misfit."""
    reading = Reading("", options)
    cells = _without_marks(tidied(cells.cast(pl.String), reading), reading)
    if kind == "number":
        values = _numbers(cells, read_numbers(cells), reading, file_mark=None, separator=None)
    else:
        values = read_dates(cells, reading)
    strays = (values.is_null() & cells.is_not_null()).arg_true()
    if len(strays):
        value = cells[strays[0]]
        raise BadCell(f"{shown(value)} in column {cells.name!r} is not a {kind}.", strays[0], value)
    return values


def typed_columns(
    columns: Sequence[pl.Series], reading: Reading, locate: Callable[[int], str], separator: str | None = None
) -> list[pl.Series]:
    """Every String column tidied and, where it holds numbers, dates or booleans, converted."""
    typed = list(columns)
    numbers: dict[int, tuple[pl.Series, NumberReadings]] = {}
    try:
        for index, column in enumerate(columns):
            if column.dtype != pl.String:
                continue
            typed[index] = text = tidied(column, reading)
            if reading.stays_text(text.name) or not _matching(text, spellings.VALUE_LIKE):
                continue
            cells = _without_marks(text, Reading(""))
            if _matching(cells, spellings.BOOLEAN) == cells.count():
                typed[index] = _without_marks(text, reading).str.to_lowercase() == "true"
            elif 2 * _matching(cells, spellings.DATE_LIKE) > cells.count():
                typed[index] = _unless_text(read_dates(cells, reading), cells, text, "date", reading)
            elif 2 * _matching(cells, spellings.NUMBER_LIKE) > cells.count():
                numbers[index] = cells, read_numbers(cells)
        # Numbers come last, because one column's decimal mark settles the doubts of another.
        file_mark = _file_mark(columns, numbers.values()) if separator else None
        while numbers:
            index = next(iter(numbers))
            cells, readings = numbers.pop(index)
            values = _numbers(cells, readings, reading, file_mark, separator)
            typed[index] = _unless_text(values, cells, typed[index], "number", reading)
    except BadCell as error:
        raise reading.error(str(error), locate(error.row)) from error
    return typed


def tidied(cells: pl.Series, reading: Reading) -> pl.Series:
    """Text without outer spaces, in one Unicode form, with null for the marks that always mean missing."""
    cells = cells.str.strip_chars(_OUTER_SPACE)
    if cells.str.contains(r"[^\x00-\x7f]").any():
        cells = cells.str.normalize("NFC").str.replace_all("[\u00a0\u2009\u202f]", " ")
    is_missing = cells.is_in(spellings.MISSING)
    if not is_missing.any():
        return cells
    if cells.is_in(spellings.SPREADSHEET_ERRORS).any():
        reading.remark("spreadsheet errors such as #N/A were read as missing.", cells.name)
    return cells.set(is_missing.fill_null(False), None)


def _matching(cells: pl.Series, pattern: str) -> int:
    return int(cells.str.contains(f"^(?:{pattern})$").sum())


def _without_marks(cells: pl.Series, reading: Reading) -> pl.Series:
    is_mark = cells.str.to_lowercase().is_in(spellings.MISSING_AMONG_VALUES).fill_null(False)
    if not is_mark.any():
        return cells
    marks = cells.filter(is_mark).unique(maintain_order=True)
    reading.remark(f"{listing(map(repr, marks))} stands for a missing value.", cells.name)
    return cells.set(is_mark, None)


def _file_mark(columns: Sequence[pl.Series], numbers: Iterable[tuple[pl.Series, NumberReadings]]) -> str | None:
    """The decimal mark on which the columns that are wholly numbers agree."""
    marks = {"."} if any(column.dtype.is_float() for column in columns) else set()
    for cells, readings in numbers:
        mark = readings.evident_mark()
        if mark and readings.by_mark[mark].count() == cells.count():
            marks.add(mark)
    return marks.pop() if len(marks) == 1 else None


def _numbers(
    cells: pl.Series, readings: NumberReadings, reading: Reading, file_mark: str | None, separator: str | None
) -> pl.Series:
    mark = reading.options.decimal or readings.evident_mark() or file_mark
    row = readings.first_doubt()
    # Spreadsheets separate with semicolons where the comma is the decimal mark, and with commas elsewhere.
    if row is not None and mark is None and separator != "," and (separator == ";" or "," in cells[row]):
        raise BadCell(
            f"{shown(cells[row])} in column {cells.name!r} could have a decimal mark or a thousands "
            "separator. Name the decimal mark: --decimal '.' or --decimal ','.",
            row,
            cells[row],
        )
    values = readings.by_mark[mark or "."]
    if row is not None and mark == ",":
        reading.remark(DECIMAL_COMMA_REMARK, cells.name)
    elif row is not None and (cells.str.contains(",", literal=True) & values.is_not_null()).any():
        reading.remark("commas were read as thousands separators.", cells.name)
    if readings.unit == "%":
        reading.remark("percentages were read as fractions (50% is 0.5).", cells.name)
    elif readings.unit:
        reading.remark(f"the unit {readings.unit} was left off the numbers.", cells.name)
    return narrowed(values)


def _unless_text(values: pl.Series, cells: pl.Series, text: pl.Series, kind: Kind, reading: Reading) -> pl.Series:
    """The values if every cell gave one. A few misfits are mistakes; many make the column text."""
    good, misfits = values.count(), cells.count() - values.count()
    if not misfits:
        if cells.count() < text.count():
            _without_marks(text, reading)
        return values
    if not good:
        return text
    row = (values.is_null() & cells.is_not_null()).arg_true()[0]
    # Among a few levels, as in 0, 1, 2, 3+, a misfit that recurs is one more level.
    share = 0.02 if values.n_unique() <= _FEW_LEVELS else 0.1
    if good > misfits and misfits <= max(2, share * cells.count()):
        raise BadCell(
            f"{shown(cells[row])} in column {cells.name!r} is not a {kind}, though {good:,} of its "
            f"{cells.count():,} values are. Correct or empty the cell, or name the column in --categorical.",
            row,
            cells[row],
        )
    reading.remark(f"read as text, because it mixes {kind}s with values such as {shown(cells[row])}.", cells.name)
    return text
