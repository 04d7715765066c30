"""`Schema`: the fitted map from named columns to features.

Features come in this order: each column's, each interaction's, then the basis functions.
"""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError, listing
from fisherline.tables.basis import Basis
from fisherline.tables.column import Category, Column, Numeric
from fisherline.tables.frames import Frame
from fisherline.tables.spelling import positions_in


class Term(NamedTuple):
    """Features that belong together, and the columns that they are made from."""

    name: str
    features: range
    columns: tuple[str, ...]


class Refill(NamedTuple):
    feature: int
    indicator: int
    old: float
    new: float


@dataclass(frozen=True)
class Schema:
    """`inputs` names every column that training was given; `left_out` pairs some of them with a reason."""

    columns: tuple[Column, ...]
    inputs: tuple[str, ...]
    left_out: tuple[tuple[str, str], ...] = ()
    interactions: tuple[tuple[str, ...], ...] = ()
    basis: Basis | None = None

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def categories(self) -> list[str]:
        return [column.name for column in self.columns if isinstance(column, Category)]

    @cached_property
    def text_features(self) -> Array:
        """The positions of the features that come from free text."""
        texts = {column.name for column in self.columns if column.kind == "text"}
        return np.array([j for term in self.terms if term.name in texts for j in term.features] if texts else [], int)

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return dict(zip(self.names, self.columns, strict=True))

    @cached_property
    def is_plain(self) -> bool:
        """Whether complete columns are the features as they stand."""
        return self.n_features == len(self.columns) and all(column.kind == "number" for column in self.columns)

    @cached_property
    def n_features(self) -> int:
        crossed = sum(
            int(np.prod([len(names) for names in self._factors(each)], dtype=float)) for each in self.interactions
        )
        return sum(column.width for column in self.columns) + crossed + (self.basis.width if self.basis else 0)

    def _factors(self, interaction: tuple[str, ...]) -> list[list[str]]:
        columns = [self.by_name[name] for name in interaction]
        return [column.feature_names() if isinstance(column, Category) else [column.name] for column in columns]

    @cached_property
    def feature_names(self) -> list[str]:
        names = [name for column in self.columns for name in column.feature_names()]
        for interaction in self.interactions:
            names += map(":".join, itertools.product(*self._factors(interaction)))
        return names + (self.basis.feature_names() if self.basis else [])

    @cached_property
    def terms(self) -> list[Term]:
        sizes: list[tuple[str, int, tuple[str, ...]]] = [(c.name, c.width, (c.name,)) for c in self.columns]
        for interaction in self.interactions:
            sizes.append((":".join(interaction), int(np.prod(list(map(len, self._factors(interaction))))), interaction))
        if self.basis:
            for sources, group in itertools.groupby(self.basis.sources(), lambda names: tuple(dict.fromkeys(names))):
                name = "rbf" if self.basis.kind == "rbf" else f"{self.basis.kind}({', '.join(sources)})"
                sizes.append((name, len(list(group)), sources))
        stops = itertools.accumulate(size for _, size, _ in sizes)
        return [
            Term(name, range(stop - size, stop), columns)
            for (name, size, columns), stop in zip(sizes, stops, strict=True)
        ]

    @cached_property
    def references(self) -> Array:
        """Marks the features of first levels, which the other features and an intercept determine."""
        marks = np.zeros(self.n_features, bool)
        for term in self.terms[: len(self.columns) + len(self.interactions)] if not self.is_plain else ():
            others = np.ones(1, bool)
            for column in map(self.by_name.__getitem__, term.columns):
                if isinstance(column, Category):
                    others = np.outer(others, np.arange(column.width) > 0).ravel()
            marks[term.features.start : term.features.start + len(others)] = ~others
        return marks

    def matched(self, frame: Frame) -> list[str]:
        """The frame's name for each column: the same, or the same but for case and spacing."""
        if frame.names == self.names:
            return self.names
        positions = positions_in(frame.names, self.names)
        if absent := [repr(name) for name, at in zip(self.names, positions, strict=True) if at < 0]:
            raise InputError(
                f"The model needs columns that are not here: {listing(absent)}. "
                f"The columns here are {listing(map(repr, frame.names))}."
            )
        return [frame.names[at] for at in positions]

    def united(self, other: "Schema") -> "Schema":
        """The schema that one fit on both sets of rows would have."""
        if unshared := sorted(set(self.names) ^ set(other.names)):
            raise InputError(f"Only one of the two models has these columns: {listing(map(repr, unshared))}.")
        if self.interactions or self.basis or other.interactions or other.basis:
            if not _same(self, other):
                raise InputError("Models with interactions or a basis merge only if they were fitted with one schema.")
            return self
        columns = []
        for column in self.columns:
            twin: Any = other.by_name[column.name]
            if column.kind != twin.kind:
                raise InputError(
                    f"Column {column.name!r} is a {column.kind} in one model and a {twin.kind} in the other."
                )
            columns.append(column.united(twin))
        return replace(self, columns=tuple(columns))

    def places_in(self, united: "Schema") -> tuple[Array, list[Refill]]:
        """Where each feature is in a united schema, and which fill values have moved."""
        if united.interactions or united.basis:
            return np.arange(self.n_features), []
        starts = {term.name: term.features.start for term in united.terms}
        places, refills = [], []
        for column in self.columns:
            start = starts[column.name]
            twin: Any = united.by_name[column.name]
            places += [start + place for place in column.places_in(twin)]
            if isinstance(column, Numeric) and column.has_missing and column.mean != twin.mean:
                refills.append(Refill(start, start + 1, column.mean, twin.mean))
        return np.array(places), refills


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, Schema | Basis | Column):
        return type(first) is type(second) and all(
            _same(getattr(first, name), getattr(second, name)) for name in first.__dataclass_fields__
        )
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    return bool(np.array_equal(first, second))
