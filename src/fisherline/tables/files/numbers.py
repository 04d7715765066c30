"""Text to numbers: decimal marks, thousands separators, signs, percentages and currencies."""

import math
from dataclasses import dataclass

import polars as pl

from fisherline.tables.files.spellings import UNIT

DECIMAL_COMMA_REMARK = "numbers were read with a decimal comma, as in 1.234,5."
_LARGEST_EXACT_WHOLE = 2**53
_GROUPING = {".": "[,'’ ]", ",": "[.'’ ]"}


@dataclass(frozen=True)
class NumberReadings:
    """A column read with each decimal mark. A cell that is no number with that mark is null."""

    by_mark: dict[str, pl.Series]
    unit: str | None = None

    def evident_mark(self) -> str | None:
        """The mark that makes numbers of more cells than the other does."""
        point, comma = self.by_mark["."].count(), self.by_mark[","].count()
        return None if point == comma else "." if point > comma else ","

    def first_doubt(self) -> int | None:
        """The first row whose value depends on the mark, as 1,234 does."""
        differs = self.by_mark["."].ne_missing(self.by_mark[","])
        return differs.arg_max() if differs.any() else None


def read_numbers(cells: pl.Series) -> NumberReadings:
    whole = cells.cast(pl.Int64, strict=False)
    if whole.count() == cells.count():
        return NumberReadings({".": whole, ",": whole})
    unit = None
    if not cells.str.contains("^[-+]?[0-9.,]+$").all():
        cells, unit = _undecorated(cells)
    by_mark = {mark: _with_mark(cells, mark) for mark in _GROUPING}
    return NumberReadings(by_mark, unit)


def _undecorated(cells: pl.Series) -> tuple[pl.Series, str | None]:
    """Cells with a leading minus for every negative form, and without the column's commonest unit."""
    cells = cells.str.normalize("NFKC").str.replace_all("−", "-", literal=True)
    units = cells.str.extract(rf"^[-+(]?({UNIT}) ?[-+(]?[.,]?\d").fill_null(
        cells.str.extract(rf"^[-+(]?[\d.,'’ ]*\d ?({UNIT})[-)]?$")
    )
    # Only one unit is removed, so that dollars among euros are reported and not added up.
    unit = units.drop_nulls().mode().sort().first()
    if isinstance(unit, str):
        bare = cells.str.replace(f" ?{pl.escape_regex(unit)} ?", "")
        cells = bare.zip_with(units.eq_missing(unit), cells)
    cells = cells.str.replace(r"^\((.+)\)$|^([^-]+)-$", "-${1}${2}")
    if unit == "%":
        # An exponent gives the double nearest to the fraction; dividing by 100 does not always.
        cells = (cells + "e-2").zip_with(units.eq_missing(unit), cells)
    return cells, unit if isinstance(unit, str) else None


def _with_mark(cells: pl.Series, mark: str) -> pl.Series:
    group = _GROUPING[mark]
    # Groups of two before the last three digits are the Indian style: 12,34,567.
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"
    pattern = rf"^[-+]?(?:(?:\d*|{grouped})(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?|(?i:inf|infinity))$"
    cell = pl.first()
    plain = cell.str.replace_all(group, "").str.replace(",", ".", literal=True)
    number = pl.when(cell.str.contains(pattern)).then(plain.cast(pl.Float64, strict=False))
    return cells.to_frame().select(number).to_series()


def without_nan(numbers: pl.Series) -> pl.Series:
    # The sum finds a NaN without a copy of the column.
    return numbers.fill_nan(None) if math.isnan(numbers.sum()) else numbers


def narrowed(numbers: pl.Series) -> pl.Series:
    """Integers if every number is whole, so that the labels 1 and 1.0 are the same."""
    # The first few settle most columns at far less cost than a query, which counts in wide files.
    if not numbers.dtype.is_float() or any(number and number % 1 for number in numbers.head(64).to_list()):
        return numbers
    is_whole = (numbers == numbers.floor()) & (numbers.abs() <= _LARGEST_EXACT_WHOLE)
    return numbers.cast(pl.Int64) if is_whole.all() else numbers
