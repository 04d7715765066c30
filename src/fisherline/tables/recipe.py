"""`Recipe`: the user's choices about columns, and how a schema is fitted from them."""

import difflib
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError, RowError, listing
from fisherline.limits import MAX_COLUMNS, MAX_LEVELS, MAX_SPARSE_COLUMNS
from fisherline.rows.source import block_ranges, over_ranges
from fisherline.rows.threads import ordered_map
from fisherline.tables.basis import fit_basis
from fisherline.tables.column import Category, Column, Numeric
from fisherline.tables.frames import Factor, Frame
from fisherline.tables.schema import Schema
from fisherline.tables.spelling import natural_order, positions_in
from fisherline.tables.text_column import MOST_FEATURES, Text, is_free_text

_IDENTIFIER_SHARE = 0.9
_IDENTIFIER_ROWS = 10
_THREADED_ROWS = 200_000


@dataclass(frozen=True)
class Recipe:
    """Pass one as `fit(X, y, schema=Recipe(...))`.

    categorical: columns to treat as categories whatever they hold.
    reference: the first level of some categories, by column.
    interactions: products of columns, as "a:b".
    basis: "poly", "spline" or "rbf", with an optional size such as "poly:3".
    keep_identifiers: keep text columns in which nearly every row differs.
    text_features: the most features for a column of free text; by default, as many as suit the model.
    """

    categorical: Sequence[str] = ()
    reference: Mapping[str, str] = field(default_factory=dict)
    interactions: Sequence[str] = ()
    basis: str | None = None
    keep_identifiers: bool = False
    text_features: int | None = None

    def __post_init__(self) -> None:
        for name in ("categorical", "interactions"):
            if isinstance(value := getattr(self, name), str):
                object.__setattr__(self, name, (value,))

    def fit(self, frame: Frame, weights: Array, like: Schema | None = None) -> Schema:
        """`weights` may be empty. With `like`, the columns and their kinds are that schema's."""
        if len(frame.names) > MAX_COLUMNS:
            raise InputError(f"There are {len(frame.names):,} columns, and the limit is {MAX_COLUMNS:,}.")
        forced = {find_column(frame.names, name) for name in (*self.categorical, *self.reference)}
        plan: list[tuple[str, str, Any]]
        if like is None:
            plan = [(name, name, "category" if name in forced else frame.kind(name)) for name in frame.names]
        else:
            plan = [(c.name, name, c.kind) for c, name in zip(like.columns, like.matched(frame), strict=True)]

        totals = _column_totals(frame) if not (len(weights) or forced or self.interactions or self.basis) else {}

        def fit_column(step: tuple[str, str, Any]) -> Column | str:
            name, source, kind = step
            if kind == "text" and like is not None:
                return like.by_name[name]
            if kind == "number" and source in totals:
                return Numeric(name, kind, totals[source] / frame.n_rows, float(frame.n_rows), False)
            if kind != "category":
                return _fit_numeric(name, kind, frame.numbers(source, kind), weights)
            factor, settled = frame.factor(source), like is not None or name in forced
            if not settled and not factor.declared and (factor.codes < 0).all():
                # An empty column has no type of its own. As a number it fails loudly if later rows hold text.
                return Numeric(name, "number", 0.0, 0.0, True)
            if not settled and is_free_text(factor):
                text = Text.fit(name, factor, weights, self.text_features or MOST_FEATURES)
                return text if text.width else "no word is in more than one row"
            return _fit_category(name, factor, weights, settled or self.keep_identifiers)

        fitted = list((ordered_map if frame.n_rows > _THREADED_ROWS and not totals else map)(fit_column, plan))
        columns = {column.name: column for column in fitted if not isinstance(column, str)}
        left_out = tuple(
            (name, reason) for (name, _, _), reason in zip(plan, fitted, strict=True) if isinstance(reason, str)
        )
        if not columns:
            raise InputError("No column is left to learn from. " + " ".join(f"{n!r}: {r}." for n, r in left_out[:8]))
        for name, level in self.reference.items():
            category = columns[find_column(frame.names, name)]
            assert isinstance(category, Category)
            columns[category.name] = category.with_reference(str(level))
        interactions = tuple(dict.fromkeys(_interaction(list(columns), text) for text in self.interactions))
        if any(isinstance(columns[name], Text) for interaction in interactions for name in interaction):
            raise InputError("A column of free text cannot be part of an interaction.")
        schema = Schema(tuple(columns.values()), tuple(frame.names), left_out, interactions)
        if schema.n_features > MAX_SPARSE_COLUMNS:
            raise InputError(f"That makes {schema.n_features:,} features, and the limit is {MAX_SPARSE_COLUMNS:,}.")
        if self.basis is None:
            return schema
        numeric = [column for column in schema.columns if isinstance(column, Numeric)]
        values = np.array([c.filled(frame.numbers(c.name, c.kind)) for c in numeric], float).reshape(-1, frame.n_rows).T
        row_weights = weights if len(weights) else np.ones(frame.n_rows)
        return replace(schema, basis=fit_basis(self.basis, [c.name for c in numeric], values, row_weights))


def find_column(names: Sequence[str], wanted: str) -> str:
    """The column with this name, or with this name but for case and spacing."""
    (position,) = positions_in(names, [str(wanted)])
    if position < 0:
        close = difflib.get_close_matches(str(wanted), names, 1)
        hint = f"Did you mean {close[0]!r}?" if close else f"The columns are {listing(map(repr, names), 20)}."
        raise InputError(f"There is no column {wanted!r}. {hint}")
    return names[position]


def column_at(names: Sequence[str], wanted: str) -> str:
    """By name, or else by position from 1, "first" or "last"."""
    if positions_in(names, [wanted]) == [-1]:
        position = {"first": 1, "last": len(names), "-1": len(names)}.get(
            wanted, int(wanted) if wanted.isdecimal() else 0
        )
        if 1 <= position <= len(names):
            return names[position - 1]
    return find_column(names, wanted)


def _interaction(names: list[str], text: str) -> tuple[str, ...]:
    columns = tuple(find_column(names, name) for name in text.split(":"))
    if len(columns) < 2:
        raise InputError(f"An interaction joins two or more columns with colons, which {text!r} does not.")
    return columns


def _column_totals(frame: Frame) -> dict[str, float]:
    """The sum of each complete column, if the frame is one matrix. Asking for single columns is slower."""
    if (block := frame.block) is None or block.size == 0:
        return {}

    def add(span: tuple[int, int]) -> Array:
        with np.errstate(all="ignore"):
            return np.einsum("ij->j", block[slice(*span)], dtype=np.float64, casting="same_kind")

    with np.errstate(all="ignore"):
        totals = np.sum(list(over_ranges(add, block_ranges(block), "Reading rows")), axis=0).tolist()
    return {name: total for name, total in zip(frame.names, totals, strict=True) if math.isfinite(total)}


def _fit_numeric(name: str, kind: Any, values: Array, weights: Array) -> Numeric:
    def weighted_sum(values: Array, weights: Array) -> tuple[float, float]:
        with np.errstate(all="ignore"):
            if len(weights):
                return float((weights * values).sum()), float(weights.sum())
            return float(np.einsum("i->", values, dtype=np.float64, casting="same_kind")), len(values)

    total, count = weighted_sum(values, weights)
    has_missing = False
    if not np.isfinite(total):
        counted = weights > 0 if len(weights) else np.True_
        if (infinite := np.isinf(values) & counted).any():
            raise RowError(int(infinite.argmax()), f"column {name!r} holds infinity.")
        present = np.isfinite(values)
        has_missing = bool((~present & counted).any())
        total, count = weighted_sum(values[present], weights[present] if len(weights) else weights)
    return Numeric(name, kind, total / count if count else 0.0, float(count), has_missing)


def _fit_category(name: str, factor: Factor, weights: Array, keep: bool) -> Category | str:
    """The category, or the reason for leaving it out."""
    codes, levels, declared = factor
    counts = np.bincount(codes.astype(np.intp) + 1, weights if len(weights) else None, len(levels) + 1).astype(float)
    missing, counts = counts[0], counts[1:]
    n_levels = np.count_nonzero(counts)
    if not (keep or declared) and n_levels >= _IDENTIFIER_ROWS:
        n_rows = np.count_nonzero((codes >= 0) & (weights > 0 if len(weights) else True))
        if n_levels > _IDENTIFIER_SHARE * max(n_rows, counts.sum()):
            return "nearly every row has its own value, as in an identifier"
    if n_levels > MAX_LEVELS:
        raise InputError(f"Column {name!r} has {n_levels:,} levels, and the limit is {MAX_LEVELS:,}.")
    count_of = dict(zip(itertools.compress(levels, counts.tolist()), counts[counts > 0].tolist(), strict=True))
    used = list(count_of) if declared else natural_order(count_of)
    return Category(name, tuple(used), np.array([*map(count_of.get, used)] + [missing] * bool(missing)), declared)
