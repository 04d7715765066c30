"""What the readers are asked for and what they give back."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import polars as pl

from fisherline import limits
from fisherline.errors import InputError, listing
from fisherline.tables.spelling import positional_name

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MOST_ABSENT_CELLS = 200_000_000
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}


@dataclass(frozen=True)
class ReadOptions:
    """The user's word on how a file is written. None leaves the point to the reader."""

    separator: str | None = None
    encoding: str | None = None
    header: bool | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator, self.separator)
            if len(separator) != 1 or separator in '"\r\n':
                raise InputError(f"--separator must be one character, 'tab' or 'space', not {self.separator!r}.")
            object.__setattr__(self, "separator", separator)
        try:
            "".encode(self.encoding or "utf-8")  # also refuses codecs that are not for text
        except (LookupError, ValueError):
            raise InputError(f"--encoding {shown(str(self.encoding))} is not a known encoding.") from None
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"--date-order must be dmy or mdy, not {self.date_order!r}.")


AUTOMATIC = ReadOptions()


@dataclass(frozen=True)
class Table:
    """A file's typed columns, with null for a missing value."""

    frame: pl.DataFrame
    source: str
    has_header: bool
    notes: tuple[str, ...] = ()
    sparse: csr_array | None = None
    first_index: int = 1  # the LIBSVM index that column 0 of `sparse` stands for
    places: pl.Series | None = field(default=None, repr=False)  # each row's number, named "line" or "row"

    def locate(self, row: int) -> str:
        """Where the frame's row, counted from 0, stands in the file: 'line 17' or 'row 16'."""
        return f"row {row + 1}" if self.places is None else place(self.places, row)


class BadCell(InputError):
    """A cell that cannot be read as what its column holds. `row` counts from 0."""

    def __init__(self, message: str, row: int, value: str) -> None:
        super().__init__(message)
        self.row = row
        self.value = value


@dataclass
class Reading:
    """One call of `read_table`: the request, and the notes gathered on the way."""

    source: str
    options: ReadOptions = AUTOMATIC
    text_keys: frozenset[str] = frozenset()
    expected: Sequence[str] | None = None
    keeps_nan: bool = False  # spares a pass over typed numbers, where the caller takes NaN for missing too
    notes: list[str] = field(default_factory=list)
    _columns_by_remark: dict[str, list[str]] = field(default_factory=dict)

    def stays_text(self, name: str) -> bool:
        return bool(self.text_keys) and column_key(name) in self.text_keys

    def remark(self, remark: str, column: str) -> None:
        """Note something about a column. Columns with the same remark share one sentence."""
        self._columns_by_remark.setdefault(remark, []).append(column)

    def error(self, problem: str, where: str | None = None) -> InputError:
        return InputError(f"{self.source}, {where}: {problem}" if where else f"{self.source}: {problem}")

    def check_width(self, width: int) -> None:
        if width > limits.MAX_COLUMNS:
            raise self.error(f"it has {width:,} columns, and the limit is {limits.MAX_COLUMNS:,}.")

    def check_spread(self, n_rows: int, width: int, size: int) -> None:
        """For formats that leave cells out, in which a small file of `size` characters can stand for a vast table."""
        self.check_width(width)
        if n_rows * width > max(_MOST_ABSENT_CELLS, size):
            raise self.error(
                f"its {n_rows:,} rows leave most of {width:,} columns out, and the limit for such a table is "
                f"{_MOST_ABSENT_CELLS:,} cells. Save it in LIBSVM's format, which stays sparse."
            )

    def table(self, columns: Sequence[pl.Series], has_header: bool, places: pl.Series | None) -> Table:
        if not columns or columns[0].is_empty():
            raise self.error("it has no rows of data.")
        remarks = [
            f"Column{'s' * (len(names) > 1)} {listing(map(repr, names))}: {remark}"
            for remark, names in self._columns_by_remark.items()
        ]
        return Table(pl.DataFrame(columns), self.source, has_header, (*self.notes, *remarks), places=places)


def source_name(path: str | os.PathLike[str]) -> str:
    """What to call the file in a message."""
    return "standard input" if str(path) == "-" else str(path)


def place(places: pl.Series, row: int) -> str:
    return f"{places.name} {places[row]}"


def shown(value: str) -> str:
    """A cell quoted for a message, cut short if it is long."""
    return repr(value if len(value) <= 60 else value[:57] + "...")


def column_key(name: str) -> str:
    """The form in which column names are compared: case, outer spaces and repeated spaces are folded."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def distinct_names(cells: Sequence[str], reading: Reading) -> list[str]:
    """Header cells as names: a blank one is named by its position, and a repeat is numbered."""
    given = [" ".join(cell.split()) or positional_name(index) for index, cell in enumerate(cells)]
    taken = {column_key(name) for name in given}
    last_copy: dict[str, int] = {}
    names = []
    for name in given:
        key = column_key(name)
        last_copy[key] = last_copy.get(key, 0) + 1
        if last_copy[key] > 1:
            while f"{key} ({last_copy[key]})" in taken:
                last_copy[key] += 1
            name = f"{name} ({last_copy[key]})"
            reading.remark("numbered, because an earlier column has the same name.", name)
        names.append(name)
    return names
