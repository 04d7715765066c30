"""Tells a row of names from a row of data, by comparing it with the rows below."""

import re
from collections.abc import Sequence
from itertools import pairwise

from fisherline.tables.files.spellings import MISSING, is_value, is_word
from fisherline.tables.files.table import column_key

_ROWS_COMPARED = 20
_COLUMNS_COMPARED = 100


class Evidence:
    """What a row's cells say when each is set against the cells under it."""

    def __init__(self, cells: Sequence[str], below: Sequence[Sequence[str]]) -> None:
        self.words_over_values = 0
        self.values: list[str] = []  # values over values
        self.recurring = 0  # words that come again in their column
        self.novel = 0  # words that do not
        indices: Sequence[int] = range(len(cells))
        if len(cells) > 2 * _COLUMNS_COMPARED:
            # The label is usually at one end.
            indices = [*indices[:_COLUMNS_COMPARED], *indices[-_COLUMNS_COMPARED:]]
        for index in indices:
            cell = cells[index]
            column = [row[index] for row in below if index < len(row)]
            nearest = [other for other in column[:_ROWS_COMPARED] if other not in MISSING]
            if _holds_values(nearest):
                # A word that recurs is a stray or a level, unless the whole header is repeated.
                self.words_over_values += is_word(cell) and (cell not in column or cells in below)
                self.values += [cell] * is_value(cell)
            elif is_word(cell):
                self.recurring += cell in column
                self.novel += cell not in column
            elif not nearest and is_value(cell):
                self.values.append(cell)

    @property
    def is_clear_header(self) -> bool:
        if self.words_over_values > len(self.values):
            return True
        # Years or wavelengths as names, beside a word or two.
        return bool(self.words_over_values or self.novel) and not self.recurring and _is_scale(self.values)


def _holds_values(cells: Sequence[str]) -> bool:
    others = [cell for cell in cells if not is_value(cell)]
    return len(cells) - len(others) > sum(map(is_word, others))


def _is_scale(cells: Sequence[str]) -> bool:
    """Whether cells are consecutive years, or a longer run that rises in even steps."""
    if not all(cell.isdecimal() and len(cell) < 20 for cell in cells):
        return False
    steps = {int(after) - int(before) for before, after in pairwise(cells)}
    is_years = steps == {1} and all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells)
    return is_years or (len(cells) >= 5 and len(steps) <= 2 and min(steps) > 0)


def counted_names(cells: Sequence[str], below: Sequence[Sequence[str]]) -> list[str] | None:
    """The column numbers, if the row counts the columns from 0 or 1. A long count may have one slip."""
    if len(cells) < 3 or cells[0] not in ("0", "1"):
        return None
    count = [str(int(cells[0]) + index) for index in range(len(cells))]
    if sum(cell != number for cell, number in zip(cells, count, strict=True)) > (len(cells) >= 10):
        return None
    # A short count is likely enough as data, unless the data below has fractions.
    has_fractions = bool(below) and all(any("." in cell for cell in row) for row in below[:_ROWS_COMPARED])
    return count if len(cells) >= 6 or has_fractions else None


def names_expected(cells: Sequence[str], expected: Sequence[str] | None) -> bool:
    """Whether a row is mostly names that the training file had."""
    if not expected:
        return False
    shared = {column_key(cell) for cell in cells} & {column_key(name) for name in expected}
    if len(shared) == len(cells) > 2:
        return True
    return 2 * sum(not is_value(key) for key in shared) >= min(len(cells), len(expected))
