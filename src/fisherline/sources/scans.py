"""`scan`: files as training data that is never in memory all at once."""

import functools
import glob
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from fisherline.arrays import Csr
from fisherline.errors import InputError, listing
from fisherline.rows.progress import tracked
from fisherline.rows.source import NOTHING, Block, Rows
from fisherline.sources.cache import BlockCache, Spool
from fisherline.sources.parts import Part
from fisherline.sources.shards import is_parquet, tables_of
from fisherline.sources.stream import StreamRows
from fisherline.tables.files import ReadOptions, Table
from fisherline.tables.recipe import column_at
from fisherline.tables.spelling import natural_order, positions_in

T = TypeVar("T")


def shard_paths(pattern: str | os.PathLike[str] | Iterable[str | os.PathLike[str]]) -> list[Path]:
    """A file, a pattern or a list of files. In a folder, all files but hidden ones and markers such as _SUCCESS."""
    if not isinstance(pattern, str | os.PathLike):
        return [path for each in pattern for path in shard_paths(each)]
    path = Path(pattern)
    if path.is_file():
        return [path]
    found = glob.glob(os.path.join(glob.escape(str(path)), "[!_]*") if path.is_dir() else str(path), recursive=True)
    if not (files := [Path(name) for name in natural_order(found) if os.path.isfile(name)]):
        raise InputError(f"{pattern}: there is no such file.")
    return files


def scan(
    path: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    target: str | None = None,
    *,
    features: Sequence[str] | None = None,
    drop: Sequence[str] = (),
    options: ReadOptions | None = None,
    **roles: str,
) -> "Scan":
    """Parquet, CSV or LIBSVM files, to pass as X to `fit`, which then needs no y, or to `predict`.

    `path` may be a pattern or a folder. The keywords `weight`, `exposure`, `offset` and `trials` name those columns.
    """
    if unknown := roles.keys() - {"weight", "exposure", "offset", "trials"}:
        raise TypeError(f"scan() got an unexpected keyword argument {unknown.pop()!r}")
    return Scan(shard_paths(path), target, features, drop, roles, options or ReadOptions())


@dataclass
class Scan:
    """The survey keeps the text that it parsed in a temporary file. Rows without a target are skipped."""

    paths: list[Path]
    target: str | None
    features: Sequence[str] | None
    drop: Sequence[str]
    roles: Mapping[str, str]
    options: ReadOptions
    as_text: Sequence[str] = ()
    opened: Path | None = None
    _parsed: list[Callable[[], Table]] | None = field(default=None, repr=False)

    @property
    def is_columnar(self) -> bool:
        return all(map(is_parquet, self.paths))

    @functools.cached_property
    def first_table(self) -> Table:
        tables = (table for path in self.paths for table in tables_of(path, self.options, [*self.as_text, *self.drop]))
        if (table := next(tables, None)) is None:
            raise InputError(f"{self.paths[0]}: it has no rows of data.")
        return table

    @functools.cached_property
    def _names(self) -> tuple[str, dict[str, str], list[str]]:
        """The columns of the target, of each role and of the features."""
        names = self.first_table.frame.columns
        if self.first_table.sparse is not None:
            return "label", {}, []
        with Part(None, None, self.first_table.source, str).blamed():
            if self.target is None:
                raise InputError(
                    f"name the column to predict as the target. The columns are {listing(map(repr, names), 20)}."
                )
            target, roles = (
                column_at(names, self.target),
                {role: column_at(names, name) for role, name in self.roles.items()},
            )
            unused = {target, *roles.values(), *(column_at(names, name) for name in self.drop)}
            wanted = names if self.features is None else [column_at(names, name) for name in self.features]
        return target, roles, [name for name in wanted if name not in unused]

    def from_head(self, look: Callable[[Part], T]) -> T:
        parts = (part for path in self.paths for part in self.shard_parts(path))
        head = self.part(self.first_table, None)
        return look(head if len(head.y) else next(parts, head))

    def shard_parts(
        self, path: Path, columns: Sequence[str] | None = None, span: tuple[int, int] | None = None
    ) -> Iterator[Part]:
        parts = (self.part(table, columns) for table in self._tables(path, columns, span))
        return (part for part in parts if len(part.y))

    def _tables(
        self, path: Path, columns: Sequence[str] | None, span: tuple[int, int] | None = None
    ) -> Iterator[Table]:
        (target, roles, _), self.opened = self._names, path
        first = self.first_table.frame
        as_text = [*self.as_text, *self.drop, *([target] if first[target].dtype == pl.String else [])]
        read = None if columns is None else [target, *roles.values(), *columns]
        return tables_of(path, self.options, as_text, first.columns, read, span)

    def part(self, table: Table, columns: Sequence[str] | None) -> Part:
        (target, roles, features), frame = self._names, table.frame
        if (table.sparse is None) != (self.first_table.sparse is None):
            raise InputError(f"{table.source}: it is in another format than {self.first_table.source}.")
        features = features if columns is None else list(columns)
        wanted = [target, *roles.values(), *features]
        positions = positions_in(frame.columns, wanted)
        if absent := [repr(name) for name, at in zip(wanted, positions, strict=True) if at < 0]:
            raise InputError(f"{table.source}: it lacks columns that {self.first_table.source} has: {listing(absent)}.")
        if columns is None and self.features is None and frame.width > self.first_table.frame.width:
            extra = [repr(name) for name in frame.columns if name not in self.first_table.frame.columns]
            raise InputError(f"{table.source}: it has columns that {self.first_table.source} lacks: {listing(extra)}.")
        series = frame.get_columns()
        found = {name: series[at].alias(name) for name, at in zip(wanted, positions, strict=True)}
        X: Any = pl.DataFrame([found[name] for name in features]) if table.sparse is None else _from_zero(table)
        part = Part(X, found[target], table.source, table.locate, {role: found[name] for role, name in roles.items()})
        missing = part.y.fill_nan(None).is_null() if part.y.dtype.is_float() else part.y.is_null()
        if not missing.any():
            return part
        rows = np.flatnonzero(~missing.to_numpy())
        kept = {role: column[rows] for role, column in part.roles.items()}
        return Part(
            X[rows] if X.shape[1] else X, part.y[rows], part.name, lambda row: table.locate(int(rows[row])), kept
        )

    def survey(self, look: Callable[[Part], T], as_text: Sequence[str], columns: Sequence[str] | None = None) -> T:
        self.as_text, self._parsed = as_text, None
        spool, parsed = None if self.is_columnar else Spool(), []

        def results() -> Iterator[T]:
            for path in tracked(self.paths, "Finding classes and levels", len(self.paths)):
                for table in self._tables(path, columns):
                    with Part(None, None, table.source, str).blamed():
                        parsed.extend([_kept(table, spool)] if spool else [])
                    if len((part := self.part(table, columns)).y):
                        yield look(part)

        found = results()
        if (first := next(found, None)) is None:
            raise InputError(f"{self.paths[0]}: no row has a target.")
        total = functools.reduce(operator.add, found, first)
        self._parsed = parsed or None
        return total

    def rows(self, encode: Callable[[Part], Block], shape: tuple[int, int], entries: int | None, reread: bool) -> Rows:
        # The rows alone hold the parsed text from here on, so that it goes when they do.
        parsed, self._parsed = self._parsed, None

        def parts() -> Iterator[Part]:
            if parsed is None:
                return (part for path in self.paths for part in self.shard_parts(path))
            return (part for load in parsed if len((part := self.part(load(), None)).y))

        return StreamRows(parts, encode, shape, entries, reread)

    def inputs(self, as_text: Sequence[str] = ()) -> Iterator[Part]:
        """Every row and column, for scoring."""
        for path in self.paths:
            for table in tables_of(path, self.options, as_text):
                yield Part(table.frame if table.sparse is None else _from_zero(table), None, table.source, table.locate)


def _from_zero(table: Table) -> Any:
    """LIBSVM rows with index 1 in column 0, in every part alike."""
    if table.first_index != 1:
        raise InputError(f"{table.source}: a LIBSVM file that is read in parts must count its indices from 1.")
    return table.sparse


def _kept(table: Table, spool: Spool) -> Callable[[], Table]:
    assert table.places is not None
    unit, bare = table.places.name, replace(table, frame=pl.DataFrame(), places=None, sparse=None)
    frame, places, matrices = spool.put_frame(table.frame), spool.put_frame(table.places.to_frame()), BlockCache(spool)
    if table.sparse is not None:
        matrices.add(Block(Csr.of(table.sparse), NOTHING, NOTHING, NOTHING))

    def load() -> Table:
        sparse = matrices[0].X.to_scipy() if len(matrices) else None  # type: ignore[union-attr]
        return replace(bare, frame=spool.get_frame(frame), places=spool.get_frame(places)[unit], sparse=sparse)

    return load
