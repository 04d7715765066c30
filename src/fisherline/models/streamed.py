"""Training data that comes in parts: a survey finds its classes and levels, and then it is rows like any others."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from fisherline.arrays import Array, Csr
from fisherline.errors import InputError
from fisherline.limits import MAX_CLASSES, MAX_LEVELS
from fisherline.models.inputs import as_matrix, as_weights
from fisherline.models.training import Training, target_name, unite_classes
from fisherline.rows.source import LIGHT, NOTHING, Block, MappedRows, Rows
from fisherline.sources.parts import Both, Part, Source
from fisherline.tables.column import Category, Numeric
from fisherline.tables.encoding import encode, stored_entries
from fisherline.tables.frames import as_frame
from fisherline.tables.labels import encode_labels
from fisherline.tables.recipe import Recipe, find_column
from fisherline.tables.schema import Schema
from fisherline.tables.text_column import Text

T = TypeVar("T")


class HasGaps(Exception):
    """A number is missing in a column that the survey took to be complete."""


def is_collection(X: Any) -> bool:
    return hasattr(X, "__dask_graph__")


def as_source(X: Any, y: Any, **vectors: Any) -> Source | None:
    """None for data in memory."""
    if is_collection(X):
        from fisherline.sources.cluster import collection_source

        return collection_source(X, y=y, **vectors)
    if not hasattr(X, "survey"):
        return None
    if y is not None or any(value is not None for value in vectors.values()):
        raise InputError("With a scan, the target, weights and the like are its columns. Name them in `scan`.")
    return X


@dataclass
class Survey:
    """`labels` is empty for a quantity. `entries` counts stored values, if the parts are sparse matrices."""

    n_rows: int
    width: int
    entries: int | None
    labels: Array
    schema: Schema | None
    name: str
    target: str | None

    def __add__(self, other: "Survey") -> "Survey":
        with Part(None, None, other.name, str).blamed():
            if self.entries is None and self.schema is None and self.width != other.width:
                raise InputError(f"it has {other.width:,} columns, and {self.name} has {self.width:,}.")
            labels = (
                unite_classes(self.labels, other.labels)[0]
                if len(self.labels) and len(other.labels)
                else max(self.labels, other.labels, key=len)
            )
            schema = self.schema.united(other.schema) if self.schema and other.schema else None
            if len(labels) > MAX_CLASSES or (
                schema and any(c.width > MAX_LEVELS for c in schema.columns if isinstance(c, Category))
            ):
                raise InputError(
                    f"with its rows, the limit of {MAX_CLASSES:,} classes or {MAX_LEVELS:,} levels is passed."
                )
        entries = None if self.entries is None else self.entries + (other.entries or 0)
        return Survey(
            self.n_rows + other.n_rows, max(self.width, other.width), entries, labels, schema, self.name, self.target
        )


def _look(like: Schema | None, recipe: Recipe, of_classes: bool, part: Part) -> Survey:
    with part.blamed():
        weights, y = as_weights(part.roles.get("weight"), len(part.y)), part.y
        labels, schema = NOTHING, None
        if of_classes or np.asarray(y[:1]).dtype.kind in "OUS":
            labels, codes = encode_labels(y)
            labels = labels[np.bincount(codes, weights) > 0] if len(weights) else labels
        if like is not None and like.columns:
            frame = as_frame(part.X)
            assert frame is not None
            schema = Recipe(text_features=recipe.text_features).fit(frame, weights, like)
        entries = part.X.nnz if hasattr(part.X, "nnz") else None
        return Survey(len(y), part.X.shape[1], entries, labels, schema, part.name, target_name(y))


def _head_schema(recipe: Recipe, part: Part) -> Schema | None:
    with part.blamed():
        frame = as_frame(part.X)
        if frame is None and recipe != Recipe(text_features=recipe.text_features):
            raise InputError("A recipe needs named columns.")
        return None if frame is None else recipe.fit(frame, as_weights(part.roles.get("weight"), frame.n_rows))


def _encode(
    model: Any, schema: Schema | None, labels: Array, width: int, sparse: bool, lean: bool, part: Part
) -> Block:
    with part.blamed():
        weights, frame = as_weights(part.roles.get("weight"), len(part.y)), as_frame(part.X)
        if schema is None or frame is None:
            X = as_matrix(part.X, merge_entries=True)
            X = X._replace(width=width) if isinstance(X, Csr) else X
        else:
            X = frame.matrix(schema.matched(frame)) if schema.is_plain else encode(schema, frame, sparse=sparse).X
            if (
                lean
                and not schema.is_plain
                and any(np.isnan(frame.numbers(c.name, c.kind)).any() for c in schema.columns if isinstance(c, Numeric))
            ):
                raise HasGaps
            if not lean and len(weights) and not weights.all():
                X = encode(schema, frame, sparse=sparse).X
        return model._block(X, part.y, weights, labels, {role: v for role, v in part.roles.items() if role != "weight"})


class _MeanTaking(MappedRows):
    """Adds up the columns during the first pass that reads them, in place of the survey."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(rows, lambda block: block)
        self._sums: Array | None = None

    def sum(self, visit: Callable[[Block], T], result_size: int = 0, effort: float = 1) -> T:
        if self._sums is not None or effort <= LIGHT:
            return self._rows.sum(visit, result_size, effort)
        both = self._rows.sum(lambda block: Both(_column_sums(block), visit(block)), result_size, effort)
        self._sums = both.first
        return both.second

    def thinned(self, choose: Callable[[Block], Block]) -> Rows:
        self.means()
        return self._rows.thinned(choose)

    def mixed_blocks(self, random: Any) -> Any:
        self.means()
        return self._rows.mixed_blocks(random)

    def collect(self) -> Block:
        self.means()
        return self._rows.collect()

    def means(self) -> tuple[Array, float]:
        if self._sums is None:
            self._sums = self._rows.sum(_column_sums)
        assert self._sums is not None
        return self._sums[:-1] / self._sums[-1], float(self._sums[-1])


def _column_sums(block: Block) -> Array:
    weights = block.copies()
    with np.errstate(all="ignore"):
        sums = weights @ (block.X.to_scipy() if isinstance(block.X, Csr) else block.X)
    if not np.isfinite(sums).all():
        raise HasGaps
    return np.r_[sums, weights.sum()]


def _with_means(schema: Schema, rows: _MeanTaking) -> Schema:
    means, count = rows.means()
    columns = (
        replace(column, mean=float(means[term.features.start]), count=count) if isinstance(column, Numeric) else column
        for column, term in zip(schema.columns, schema.terms, strict=False)
    )
    return replace(schema, columns=tuple(columns))


def source_training(model: Any, source: Source, given: Schema | Recipe | None, lean: bool) -> Training:
    """If `lean`, the survey skips the numeric columns of a columnar source, and a later pass may raise `HasGaps`."""
    recipe = given if isinstance(given, Recipe) else Recipe()
    recipe = replace(recipe, text_features=recipe.text_features or model._text_features)
    shared = isinstance(given, Schema)
    head = given if isinstance(given, Schema) else source.from_head(functools.partial(_head_schema, recipe))
    numeric = [column for column in head.columns if isinstance(column, Numeric)] if head else []
    lean = (
        lean
        and source.is_columnar
        and head is not None
        and not shared
        and not head.basis
        and not any(c.has_missing for c in numeric)
    )
    surveyed = head and replace(
        head,
        interactions=(),
        basis=None,
        columns=tuple(c for c in head.columns if not shared and not (lean and isinstance(c, Numeric))),
    )
    as_text = (
        [
            column.name
            for column in head.columns
            if isinstance(column, Category | Text) and (isinstance(column, Text) or column.levels)
        ]
        if head
        else []
    )
    found = source.survey(
        functools.partial(_look, surveyed, recipe, hasattr(model, "predict_codes")),
        as_text,
        surveyed.names if lean and surveyed else None,
    )

    schema = head
    notes: tuple[str, ...] = ()
    if head is not None and not shared:
        columns = head.by_name | (found.schema.by_name if found.schema else {})
        for name, level in recipe.reference.items():
            category: Any = columns[find_column(head.names, name)]
            columns[category.name] = category.with_reference(str(level))
        schema = replace(head, columns=tuple(columns.values()))
        notes = tuple(f"Column {name!r} is left out: {reason}." for name, reason in schema.left_out)
    width, entries = found.width, found.entries
    if schema is not None:
        slots = stored_entries(schema)
        width, entries = (
            schema.n_features,
            found.n_rows * slots if schema.n_features > 4 * slots or len(schema.text_features) else None,
        )
    encoder = functools.partial(_encode, model.fresh(), schema, found.labels, width, entries is not None, lean)
    rows = source.rows(encoder, (found.n_rows, width), entries, not model._reads_once())
    training = model._source_training(Training(rows, found.labels, schema, found.target, notes), source)
    if lean and schema is not None:
        training.rows = taking = _MeanTaking(rows)
        training.final_schema = functools.partial(_with_means, schema, taking)
    return training


def with_training(model: Any, source: Source, given: Schema | Recipe | None, work: Callable[[Training], T]) -> T:
    """Numbers are first assumed to be complete, which saves reading them all twice."""
    model._check_parameters()
    try:
        return work(source_training(model, source, given, lean=True))
    except HasGaps:
        return work(source_training(model, source, given, lean=False))
