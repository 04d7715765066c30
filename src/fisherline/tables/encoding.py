"""A frame through a schema to a matrix of features: dense, or sparse where indicators would be mostly zeros."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fisherline.arrays import Array, Csr, Matrix
from fisherline.errors import counted, listing
from fisherline.tables.column import UNSEEN, Category, Column, Numeric, Piece
from fisherline.tables.frames import Frame
from fisherline.tables.schema import Schema
from fisherline.tables.text_column import Text

_SMALL_MATRIX = 2**17


@dataclass(frozen=True)
class Surprise:
    """Rows in which a column holds what training never saw."""

    column: str
    rows: Array
    values: list[str]

    def __str__(self) -> str:
        return (
            f"Column {self.column!r} holds values that training never saw, in {counted(len(self.rows), 'row')}: "
            f"{listing(self.values)}. They add no evidence beyond the column's average."
        )


class Encoded(NamedTuple):
    X: Matrix
    surprises: list[Surprise]


def read_columns(schema: Schema, frame: Frame) -> tuple[dict[str, Array], list[Surprise]]:
    """Each column as numbers with NaN, as indicator codes with UNSEEN, or as sparse rows of text features."""
    values, surprises = {}, []
    for column, name in zip(schema.columns, schema.matched(frame), strict=True):
        if isinstance(column, Text):
            values[column.name] = column.rows(frame.factor(name)).to_scipy()
        elif isinstance(column, Category):
            factor = frame.factor(name)
            codes = values[column.name] = column.codes(factor)
            if len(rows := np.flatnonzero(codes == UNSEEN)):
                unseen = ["(missing)" if at < 0 else repr(factor.levels[at]) for at in np.unique(factor.codes[rows])]
                surprises.append(Surprise(column.name, rows, sorted(unseen)))
        else:
            numbers = values[column.name] = frame.numbers(name, column.kind)
            if not column.has_missing and len(rows := np.flatnonzero(np.isnan(numbers))):
                surprises.append(Surprise(column.name, rows, ["(missing)"]))
    return values, surprises


def stored_entries(schema: Schema) -> int:
    """Roughly how many features of a row are not 0."""
    own = sum(1 if isinstance(column, Category) else min(column.width, 50) for column in schema.columns)
    return own + len(schema.interactions) + (schema.basis.width if schema.basis else 0)


def encode(schema: Schema, frame: Frame, average_unseen: bool = True, sparse: bool | None = None) -> Encoded:
    values, surprises = read_columns(schema, frame)
    pieces = _pieces(schema, values, average_unseen=False)
    if sparse is None:
        sparse = schema.n_features > 4 * stored_entries(schema) and frame.n_rows * schema.n_features > _SMALL_MATRIX
    assemble = _with_texts if len(schema.text_features) else _sparse if sparse else _dense
    X = assemble(pieces, frame.n_rows)
    unseen = [each.rows for each in surprises if isinstance(schema.by_name[each.column], Category)]
    if average_unseen and unseen:
        rows = functools.reduce(np.union1d, unseen)
        part = {name: column[rows] for name, column in values.items()}
        X = _with_rows(X, rows, assemble(_pieces(schema, part, average_unseen=True), len(rows)))
    return Encoded(X, surprises)


def _pieces(schema: Schema, values: dict[str, Array], average_unseen: bool) -> list[Piece]:
    def piece(column: Column) -> Piece:
        if isinstance(column, Text):
            return Piece(values[column.name], None, column.width)
        own = values[column.name]
        return column.piece(own, average_unseen) if isinstance(column, Category) else column.piece(own)

    pieces = {column.name: piece(column) for column in schema.columns}

    def factor(name: str) -> Piece:
        piece = pieces[name]
        return Piece(piece.values[:, :1], None, 1) if isinstance(schema.by_name[name], Numeric) else piece

    with np.errstate(all="ignore"):
        derived = [functools.reduce(_crossed, map(factor, interaction)) for interaction in schema.interactions]
        if schema.basis:
            numbers = np.array([factor(name).values[:, 0] for name in schema.basis.columns], float).T
            derived.append(Piece(schema.basis.expand(numbers), None, schema.basis.width))
    return [*pieces.values(), *derived]


def _positions(piece: Piece) -> Array:
    return np.arange(piece.width)[None] if piece.positions is None else piece.positions


def _crossed(first: Piece, second: Piece) -> Piece:
    values = first.values.astype(float)[:, :, None] * second.values[:, None, :]
    positions = np.broadcast_to(
        _positions(first)[:, :, None] * second.width + _positions(second)[:, None, :], values.shape
    )
    return Piece(values.reshape(len(values), -1), positions.reshape(len(values), -1), first.width * second.width)


def _dense(pieces: list[Piece], n_rows: int) -> Matrix:
    by_column = np.zeros((sum(piece.width for piece in pieces), n_rows))
    X, flat, rows, start = by_column.T, by_column.reshape(-1), np.arange(n_rows), 0
    for values, positions, width in pieces:
        if positions is None:
            X[:, start : start + width] = values
        else:
            for slot in range(values.shape[1]):
                places = (positions[:, slot].astype(np.intp) + start) * n_rows + rows
                flat[places] = flat[places] + values[:, slot] if slot else values[:, slot]
        start += width
    return X


def _sparse(pieces: list[Piece], n_rows: int) -> Csr:
    n_slots = sum(piece.values.shape[1] for piece in pieces)
    values, columns = np.empty((n_slots, n_rows)), np.empty((n_slots, n_rows), np.uint32)
    slot = start = 0
    for piece in pieces:
        slots = slice(slot, slot + piece.values.shape[1])
        values[slots], columns[slots] = piece.values.T, _positions(piece).T + start
        slot, start = slots.stop, start + piece.width
    return Csr(
        values.T.ravel(),
        columns.T.ravel(),
        np.arange(n_rows + 1, dtype=np.uint64) * np.uint64(n_slots),
        start,
    )


def _with_texts(pieces: list[Piece], n_rows: int) -> Matrix:
    """A text's piece holds a sparse matrix already."""
    from scipy.sparse import hstack

    parts = [_sparse([p], n_rows).to_scipy() if isinstance(p.values, np.ndarray) else p.values for p in pieces]
    return Csr.of(hstack(parts, "csr", np.float64))


def _with_rows(X: Matrix, rows: Array, replacement: Matrix) -> Matrix:
    if not isinstance(X, Csr):
        X[rows] = replacement
        return X
    from scipy.sparse import vstack

    assert isinstance(replacement, Csr)
    order = np.arange(X.shape[0])
    order[rows] = len(order) + np.arange(len(rows))
    joined = vstack([X.to_scipy(), replacement.to_scipy()], "csr")[order]
    joined.sum_duplicates()
    return Csr.of(joined)
