"""Sentences and their translations, from two aligned files or from two columns of one."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from fisherline.errors import InputError, RowError, counted
from fisherline.tables.text_files import read_lines, read_text, source_name

_TABLE_SUFFIXES = {".csv", ".xlsx", ".xls", ".ods", ".parquet", ".jsonl", ".ndjson"}
# A first row of these words is a header. Nothing else tells one from a pair of short sentences.
_COLUMN_NAMES = re.compile(
    r"(source|target|src|tgt|trg|input|output|sentence|translation|text|english|chinese|mandarin|german|deutsch|french"
    r"|spanish|japanese|en|eng|zh|zho|cmn|cn|de|deu|fr|fra|es|spa|ja|jpn|英文|英语|中文|汉语|原文|译文)([_-]\w+|\d)?",
    re.IGNORECASE,
)
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"((?:[^"]|"")*+)"(?![^\t\n])')


class Pairs(NamedTuple):
    """Line for line with the file, so that a pair's number is its line. A line that holds no pair is two blanks."""

    sources: list[str]
    targets: list[str]


def read_pairs(paths: list[Path], columns: str | None = None, encoding: str | None = None) -> Pairs:
    """`columns` is "SOURCE,TARGET", as positions from 1 or as names in the header."""
    if len(paths) == 1:
        return _columns_of(paths[0], _rows(paths[0], encoding), (columns or "1,2").split(","))
    if len(paths) != 2 or columns:
        raise InputError("Give two files that are aligned line by line, or one file with --columns to choose from.")
    sides = [read_lines(path, encoding) for path in paths]
    # Blank lines at the end are no sign of a shift.
    common = min(map(len, sides))
    if any(line.strip() for side in sides for line in side[common:]):
        first, second = (f"{source_name(p)} has {counted(len(s), 'line')}" for p, s in zip(paths, sides, strict=True))
        raise InputError(f"{first} but {second}. Each line must translate the same line of the other file.")
    return Pairs(sides[0][:common], sides[1][:common])


@contextmanager
def by_line(path: Path, lines_before: int = 0) -> Iterator[None]:
    """Restate an error about a sentence with its file and line."""
    try:
        yield
    except RowError as error:
        raise InputError(f"{source_name(path)}, line {lines_before + error.row + 1:,}: {error.problem}") from None


def _rows(path: Path, encoding: str | None) -> list[list[str]]:
    """Tab-separated lines are split here, since a table's reader would take quotation marks for its own."""
    if _TABLE_SUFFIXES.intersection(map(str.lower, path.suffixes)):
        return _table_rows(path, encoding)
    text = read_text(path, encoding).removesuffix("\n")
    if not _is_from_spreadsheet(text):
        return [line.split("\t") for line in text.split("\n")]
    rows: list[list[str]] = []
    reader = csv.reader(io.StringIO(text), delimiter="\t")
    try:
        for row in reader:
            rows += [row] + [[]] * (reader.line_num - len(rows) - 1)
    except csv.Error as error:
        raise InputError(f"{source_name(path)}, line {reader.line_num:,}: {error}.") from None
    return rows


def _is_from_spreadsheet(text: str) -> bool:
    """A spreadsheet wraps a cell that needs it, or every cell, in quotation marks. Plain text has them anywhere."""
    cells = _QUOTED_CELL.findall(text)
    if not cells or sum(cell.count('"') + 2 for cell in cells) < text.count('"'):
        return False
    return len(cells) > text.count("\n") or all(re.search('["\t\n,;]', cell) for cell in cells)


def _table_rows(path: Path, encoding: str | None) -> list[list[str]]:
    import polars as pl

    from fisherline.tables.files import ReadOptions, read_table

    # Cells of text alone cannot show whether the first row is a header, so it is taken for one and put back.
    options = ReadOptions(encoding=encoding, header=True)
    table = read_table(path, options, as_text=read_table(path, options).frame.columns)
    cells = table.frame.cast(pl.String).fill_null("").rows()
    places = range(2, len(cells) + 2) if table.places is None else table.places.to_list()
    rows: list[list[str]] = [[] for _ in range(max(places, default=1) + 1)]
    for place, row in zip(places, cells, strict=True):
        rows[max(place - 1, 1)] = list(row)
    rows[0] = table.frame.columns
    return rows[: max(2, max(places, default=1))]


def _columns_of(path: Path, rows: list[list[str]], wanted: list[str]) -> Pairs:
    name, wanted = source_name(path), [each.strip().casefold() for each in wanted]
    if len(wanted) != 2 or "0" in wanted:
        raise InputError("--columns takes two positions from 1, or two names, such as 2,1.")
    # Rows of one cell before the first pair are a title.
    first = next((at for at, row in enumerate(rows) if sum(bool(cell.strip()) for cell in row) > 1), None)
    if first is None:
        raise InputError(
            f"{name}: no line has two sentences with a tab between them. "
            "Give aligned files as two, and end the name of a table with another separator in .csv."
        )
    header = [cell.strip().casefold() for cell in rows[first]]
    if unknown := [each for each in wanted if not each.isdecimal() and each not in header]:
        raise InputError(f"{name}: there is no column {unknown[0]!r}. The first row is {rows[first]!r:.200}.")
    at = [int(each) - 1 if each.isdecimal() else header.index(each) for each in wanted]
    if max(at) >= len(header):
        raise InputError(f"{name}, line {first + 1}: there are only {counted(len(header), 'column')}.")
    first += not "".join(wanted).isdecimal() or all(_COLUMN_NAMES.fullmatch(header[k]) for k in at)
    pairs = Pairs([""] * len(rows), [""] * len(rows))
    for line, row in enumerate(rows[first:], first):
        row = row + [""] * (max(at) + 1 - len(row))
        pairs.sources[line], pairs.targets[line] = row[at[0]], row[at[1]]
    return pairs
