"""A training file split into features, target and the other roles of its columns."""

import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fisherline.arrays import Array
from fisherline.errors import InputError, RowError, counted, listing
from fisherline.tables.files import ReadOptions, Table, read_table
from fisherline.tables.frames import PolarsFrame
from fisherline.tables.origin import Origin
from fisherline.tables.recipe import Recipe, column_at
from fisherline.tables.schema import Schema
from fisherline.tables.screening import identifier_reason, respelled
from fisherline.tables.text_column import is_free_text
from fisherline.workflows.text_corpus import LABEL, TEXT, is_corpus, read_corpus


@dataclass(frozen=True)
class Selection:
    """Which columns play which part. A column is given by name, by position from 1, or as "last".

    `labels` is a second file that holds the target. `roles` maps weight, exposure, offset, trials,
    group or time to a column.
    """

    target: str | None = None
    labels: Path | None = None
    features: Sequence[str] = ()
    drop: Sequence[str] = ()
    roles: Mapping[str, str] = field(default_factory=dict)
    recipe: Recipe = field(default_factory=Recipe)


@dataclass
class Dataset:
    """`rows` says where each row is in the table, if some were left out."""

    table: Table
    X: Any
    y: Any
    roles: dict[str, pl.Series] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)
    recipe: Recipe | None = None
    rows: Array | None = None
    schema: Schema | None = None
    is_part: bool = False

    def origin(self) -> Origin:
        table, roles = self.table, {role: column.name for role, column in self.roles.items()}
        if self.is_text() and self.recipe is not None:
            roles["text"] = self.X.columns[0]
        first_index = None if table.sparse is None else table.first_index
        return Origin(tuple(table.frame.columns), table.has_header, roles, first_index, self.fingerprint())

    def is_text(self) -> bool:
        """Whether the only feature is free text."""
        if self.table.sparse is not None or self.X.width != 1 or self.X.dtypes[0] != pl.String:
            return False
        name = self.X.columns[0]
        return self.recipe is None or (
            name not in self.recipe.categorical and is_free_text(PolarsFrame(self.X).factor(name))
        )

    def fingerprint(self) -> str:
        """The same for the same rows, however they are ordered or saved. It gives none of them away."""
        if self.y is None:
            return ""
        data = self.with_target_only()
        facts: list[Any] = sorted(data.y.unique_counts())
        if data.table.sparse is not None:
            facts.append(f"{data.X.sum():.6g}")
        else:
            frame, schema = PolarsFrame(data.X), self.schema
            columns = (
                zip(schema.matched(frame), (column.kind for column in schema.columns), strict=True) if schema else ()
            )
            for name, kind in list(columns)[:8] or [(frame.names[0], "text")]:
                if kind in ("number", "date"):
                    facts.append(
                        f"{np.nansum(frame.numbers(name, 'date' if kind == 'date' else 'number').astype(float)):.6g}"
                    )
                else:
                    cells = data.X[name].cast(pl.String)
                    facts.append(cells.str.len_chars().sum() if kind == "text" else sorted(cells.unique_counts()))
        return f"{zlib.crc32(repr(facts).encode()):08x}"

    def locate(self, row: int) -> str:
        return self.table.locate(row if self.rows is None else int(self.rows[row]))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Restate errors about the data with the file's name, and a row's line."""
        try:
            yield
        except RowError as error:
            raise InputError(f"{self.table.source}, {self.locate(error.row)}: {error.problem}") from error
        except InputError as error:
            raise InputError(f"{self.table.source}: {error}") from error

    def with_target_only(self) -> "Dataset":
        """Without the rows that have no target, which a note counts."""
        missing = (self.y.fill_nan(None) if self.y.dtype.is_float() else self.y).is_null()
        if not missing.any():
            return self
        if missing.all():
            raise InputError(f"{self.table.source}: the target column {self.y.name!r} is empty.")
        rows = np.flatnonzero(~missing.to_numpy())
        first = self.table.locate(missing.arg_true()[0])
        note = f"Left out for lack of a target: {counted(len(missing) - len(rows), 'row')}, the first at {first}."
        roles = {role: column[rows] for role, column in self.roles.items()}
        return replace(self, X=self.X[rows], y=self.y[rows], roles=roles, notes=[*self.notes, note], rows=rows)


def columns_at(names: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """Each item is one column, or several separated by commas."""
    return [
        column_at(names, part.strip()) for item in wanted for part in ([item] if item in names else item.split(","))
    ]


def read_labels(path: Path, table: Table, target: str | None = None) -> pl.Series:
    """The target from a file of its own, which has one row for each of the table's."""
    labels = read_table(path)
    # A lone column of words gives no sign of whether its first line is a name, but the count does.
    if len(labels.frame) == len(table.frame) + (-1 if labels.has_header else 1):
        retried = read_table(path, ReadOptions(header=not labels.has_header))
        first = retried.frame[0, -1] if labels.has_header else labels.frame[0, -1]
        recurs = (retried if labels.has_header else labels).frame[1:, -1].eq(first).any()
        labels = retried if recurs == labels.has_header else labels
    names = labels.frame.columns
    if len(labels.frame) != len(table.frame):
        raise InputError(
            f"{path} has {counted(len(labels.frame), 'label')}, but {table.source} has {len(table.frame):,} rows."
        )
    if target is None and len(names) > 1:
        raise InputError(f"{path} has several columns ({listing(map(repr, names))}). Name one with --target.")
    with Dataset(labels, None, None).blamed():
        return labels.frame[names[0] if len(names) == 1 else column_at(names, target or "")]


def read_dataset(
    path: str | Path,
    selection: Selection,
    options: ReadOptions | None = None,
    as_text: Sequence[str] = (),
    texts: bool = False,
) -> Dataset:
    """Without a target, a file of labelled texts is recognised as such; `texts` says so of standard input."""
    if selection.target is None and selection.labels is None and ((texts and str(path) == "-") or is_corpus(path)):
        corpus = read_corpus(path, options.encoding if options else None)
        if selection != Selection():
            raise InputError(
                f"{corpus.source}: labelled texts have no columns to choose. For a table, name its --target."
            )
        return Dataset(corpus, corpus.frame[[TEXT]], corpus.frame[LABEL], notes=list(corpus.notes)).with_target_only()
    data = dataset_of(
        read_table(path, options or ReadOptions(), as_text=[*text_columns(selection), *as_text]), selection
    )
    if data.table.sparse is None and not data.is_text():
        found = [respelled(column) for column in (data.y, *(each for each in data.X if each.dtype == pl.String))]
        data.y, data.X = found[0][0], data.X.with_columns(column for column, note in found[1:] if note)
        data.notes += [note for _, note in found if note]
    return data


def spelled_out(items: Iterable[str]) -> list[str]:
    """Every name that these items might stand for, before the file's columns are known."""
    names = [part for item in items for part in (item, *item.split(","))]
    return names + [f"column {name}" for name in names if name.isdecimal()]


def text_columns(selection: Selection) -> list[str]:
    """Those to read as text: categories, and dropped columns, so that a stray cell in one is no error."""
    return spelled_out((*selection.recipe.categorical, *selection.recipe.reference, *selection.drop))


def dataset_of(table: Table, selection: Selection) -> Dataset:
    recipe = selection.recipe
    labels = read_labels(selection.labels, table, selection.target) if selection.labels else None
    data = Dataset(table, table.sparse, labels, notes=list(table.notes))
    with data.blamed():
        if table.sparse is None:
            _split_columns(data, selection)
        elif selection.features or selection.drop or selection.roles or recipe != Recipe():
            raise InputError("a LIBSVM file has no named columns to choose, combine or expand.")
        elif labels is None:
            data.y = table.frame["label"]
    return data.with_target_only()


def _split_columns(data: Dataset, selection: Selection) -> None:
    frame, recipe = data.table.frame, selection.recipe
    names = frame.columns
    data.roles = {role: frame[column_at(names, name)] for role, name in selection.roles.items()}
    taken = {column.name for column in data.roles.values()}
    if data.y is None:
        if selection.target is None:
            raise InputError(
                f"name the column to predict with --target. The columns are {listing(map(repr, names), 20)}."
            )
        data.y = frame[column_at(names, selection.target)]
        taken.add(data.y.name)
    chosen = set(columns_at(names, selection.features))
    if clash := chosen & taken:
        raise InputError(
            f"{listing(map(repr, sorted(clash)))} cannot be a feature and the target, weight or the like at once."
        )
    dropped = set(columns_at(names, selection.drop))
    features = [name for name in names if name not in taken and name not in dropped and (not chosen or name in chosen)]
    if not features:
        raise InputError("no column is left to learn from.")
    if not chosen and len(features) > 1:
        reasons = ((name, identifier_reason(frame[name], name == names[0])) for name in features)
        data.left_out = {name: reason for name, reason in reasons if reason}
    data.X = frame[[name for name in features if name not in data.left_out]]
    data.recipe = replace(
        recipe,
        categorical=[name for name in columns_at(names, recipe.categorical) if name not in taken],
        reference={column_at(names, name): level for name, level in recipe.reference.items()},
        keep_identifiers=bool(chosen),
    )
