"""Splits lines of text into cells, and finds the separator that does so."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fisherline.tables.files.spellings import is_value

# In order of preference on a tie: cells hold commas more often than they hold any of the others.
_SEPARATORS = "\t;|,"
_LONGEST_CELL = 2**31 - 1
_ONE_NUMBER = re.compile(r"-?\d+(,\d+)?")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[\r\n]*', re.IGNORECASE)


class Record(NamedTuple):
    line: int  # where it starts, counted from 1
    cells: list[str]


class BrokenQuote(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


def split(lines: Sequence[str], separator: str, *, quoted: bool = True) -> Iterator[Record]:
    """The records of `lines`. A space as separator stands for any run of spaces and tabs."""
    csv.field_size_limit(_LONGEST_CELL)
    if separator == " ":
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(
        lines,
        delimiter=separator,
        skipinitialspace=True,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    start = 0
    for cells in reader:
        end = reader.line_num
        # A stray quote swallows the lines after it, so such a record is held to the standard.
        if quoted and (end > start + 1 or (end == len(lines) and lines[-1].count('"') % 2)):
            try:
                next(csv.reader(lines[start:end], delimiter=separator, skipinitialspace=True, strict=True))
            except csv.Error as error:
                raise BrokenQuote(start + 1) from error
        yield Record(start + 1, cells)
        start = end


def split_head(lines: Sequence[str], separator: str) -> list[Record]:
    """The records of a file's first lines. A quote may stay open, since its partner can come later."""
    found: list[Record] = []
    try:
        found.extend(split(lines, separator))
    except BrokenQuote as error:
        # What follows is either more rows or the rest of one long value; only rows have the same width.
        rest = list(split(lines[error.line - 1 :], separator, quoted=False))
        width = len(rest[0].cells)
        found += [Record(error.line - 1 + line, cells) for line, cells in rest if len(cells) == width]
    return found


def is_empty(cells: Sequence[str]) -> bool:
    return not any(map(str.strip, cells))


def is_remark(cells: Sequence[str]) -> bool:
    """Whether a record starts like a comment or a Markdown code fence."""
    return bool(cells) and cells[0].startswith(("#", "```"))


def usual_width(records: Sequence[Record]) -> int:
    """The commonest number of cells in a row. One-cell titles do not count against wider rows."""
    rows = [record.cells for record in records if not is_empty(record.cells)]
    widths = [len(cells) for cells in rows if not is_remark(cells)] or [len(cells) for cells in rows]
    wide = [width for width in widths if width > 1]
    first_wide = widths.index(wide[0]) if wide else 0
    if 2 * len(wide) <= len(widths) - first_wide or (len(wide) == 1 and first_wide > 1):
        return 1
    return Counter(wide).most_common(1)[0][0]


def declared_separator(first_line: str) -> str | None:
    """The separator that Excel's `sep=;` line names."""
    match = _SEPARATOR_LINE.fullmatch(first_line)
    return match[1] if match else None


def find_separator(lines: Sequence[str]) -> str:
    """The separator that gives most of the first lines the same number of cells."""
    filled = [line.strip(" \r\n") for line in lines if line.strip()]
    candidates = [mark for mark in _SEPARATORS if any(mark in line for line in filled)]
    if candidates == [","] and "," not in filled[0] and all(map(_ONE_NUMBER.fullmatch, filled[1:])):
        return ";"  # one column with decimal commas
    best = max(candidates, key=lambda mark: _fit(lines, mark), default=None)
    if best and _agreeing_rows(split_head(lines, best)):
        return best
    return " " if _has_spaced_columns(filled) else ","


def _has_spaced_columns(lines: Sequence[str]) -> bool:
    rows = _agreeing_rows(split_head(lines, " "))
    if not rows or 2 * sum(any(map(is_value, cells)) for cells in rows) < len(rows):
        return False  # words alone, such as "New York", are one label
    if all(map(is_value, rows[-1])):
        return True
    # So is "class 1" under a one-word header, and so is a date such as "15 Jan 2024".
    is_phrase = len(lines[0].split()) == 1 and len(rows[0]) == 2
    return not is_phrase and not is_value(lines[-1])


def _fit(lines: Sequence[str], separator: str) -> float:
    records = split_head(lines, separator)
    return len(_agreeing_rows(records)) / len(records)


def _agreeing_rows(records: Sequence[Record]) -> list[list[str]]:
    width = usual_width(records)
    return [record.cells for record in records if len(record.cells) == width > 1]
