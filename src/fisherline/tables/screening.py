"""Columns of a file that should not be features: row numbers, identifiers, and give-aways of the target."""

import re
from collections import defaultdict
from itertools import compress

import numpy as np
import polars as pl

from fisherline.arrays import Array
from fisherline.errors import listing
from fisherline.tables.frames import Frame
from fisherline.tables.spelling import folded

_IDENTIFIER_NAME = re.compile(
    r"(?i:^(id|uid|key|no\.?|nr\.?|index|idx|row([ ._]?(names?|number|no))?|unnamed: 0)$|[ ._-](id|no\.?)$|^id[ ._-])"
    r"|[a-z]I[Dd]$|(编号|序号|学号|工号|单号)$"
)
_LEAST_ROWS = 10
_MOST_RESPELLED = 2000
_RARE = 0.1
_LEAK_ROWS = 20
_LEAK_ERROR = 0.01
_ROWS_A_LEVEL = 5


def identifier_reason(column: pl.Series, first: bool) -> str | None:
    """Why a column of whole numbers names its rows rather than describes them, if it does."""
    named = bool(_IDENTIFIER_NAME.search(column.name))
    if not (first or named) or not column.dtype.is_integer() or column.has_nulls() or len(column) < 2:
        return None
    values = column.to_numpy()
    counts_up = values[0] in (0, 1) and values[-1] <= 1.1 * len(values) and (values[1:] > values[:-1]).all()
    # Under such a name, the count may start again, as where two files were joined.
    if (counts_up and (named or len(values) >= _LEAST_ROWS)) or (named and np.mean(np.diff(values) == 1) > 0.9):
        return "it numbers the rows"
    return "it is an identifier" if named and column.n_unique() > 0.9 * len(column) else None


def respelled(column: pl.Series) -> tuple[pl.Series, str | None]:
    """A text column with each rare spelling of a level replaced by the usual one, and a note on any such doubles.

    Spellings that are both common may be codes, as Aa and aa are, so they stay apart.
    """
    if column.dtype != pl.String or column.head(2 * _MOST_RESPELLED).n_unique() > _MOST_RESPELLED:
        return column, None
    spellings = defaultdict(list)
    for text, count in column.alias("text").drop_nulls().value_counts().sort("count", "text", descending=True).rows():
        spellings[folded(text).rstrip(".")].append((text, count))
    doubles = [
        (text, group[0][0], count <= _RARE * group[0][1]) for group in spellings.values() for text, count in group[1:]
    ]
    if not doubles:
        return column, None
    outcomes = (f"{text!r} was {'read as' if rare else 'kept apart from'} {usual!r}" for text, usual, rare in doubles)
    note = f"Column {column.name!r} has values that differ only in case, spacing or a full stop: {listing(outcomes)}."
    return column.replace({text: usual for text, usual, rare in doubles if rare}), note


def give_aways(frame: Frame, codes: Array) -> list[str]:
    """Columns that alone remove nearly all of the majority guess's errors."""
    counts = np.bincount(codes)
    baseline = len(codes) - counts.max()
    # With few rows and many columns, some column separates the classes by chance.
    if baseline < _LEAK_ROWS:
        return []
    allowed = _LEAK_ERROR * baseline
    numbers = [name for name in frame.names if frame.kind(name) == "number"]
    cleared = set(compress(numbers, _cannot_leak(frame.matrix(numbers), codes, allowed))) if numbers else set()
    names = (name for name in frame.names if name not in cleared)
    return [name for name in names if _errors_alone(frame, name, codes, counts) <= allowed]


def _cannot_leak(values: Array, codes: Array, allowed: float) -> Array:
    """A quick test of all columns at once. In sorted order, the class changes between guesses, and twice an error."""
    order = np.argsort(values.T)
    ordered, classes = np.take_along_axis(values.T, order, 1), codes[order]
    levels = 1 + np.count_nonzero((ordered[:, 1:] != ordered[:, :-1]) & ~np.isnan(ordered[:, :-1]), axis=1)
    guesses = np.where(levels * _ROWS_A_LEVEL <= len(codes), levels, codes.max() + 1)
    return np.count_nonzero(classes[:, 1:] != classes[:, :-1], axis=1) >= guesses + 2 * allowed


def _errors_alone(frame: Frame, name: str, codes: Array, counts: Array) -> int:
    """Errors of the best guess from each level, or from intervals of a number."""
    if frame.kind(name) == "category":
        groups = frame.factor(name).codes + 1
    else:
        groups = np.unique(frame.numbers(name, frame.kind(name)), return_inverse=True)[1]
    n_groups = int(groups.max()) + 1
    if n_groups * _ROWS_A_LEVEL <= len(codes):
        table = np.bincount(groups.astype(np.int64) * len(counts) + codes, minlength=n_groups * len(counts))
        return len(codes) - table.reshape(n_groups, -1).max(axis=1).sum()
    if frame.kind(name) == "category":
        return len(codes)
    class_order = np.argsort(np.bincount(codes, groups) / np.maximum(counts, 1))
    guesses = np.repeat(class_order, counts[class_order])
    # Rows with equal values must get the same guess.
    return int(np.count_nonzero(guesses[np.searchsorted(np.sort(groups), groups)] != codes))
