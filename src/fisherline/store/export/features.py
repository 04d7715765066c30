"""A schema's features inside a program. Indicators are never made: a category picks its coefficients from a table."""

import functools
import math
import operator
from dataclasses import dataclass

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError, listing
from fisherline.store.export.levels import levels_of
from fisherline.store.export.program import Program, Value
from fisherline.tables.basis import Basis
from fisherline.tables.column import Category, Numeric
from fisherline.tables.schema import Schema


@dataclass(frozen=True)
class Numbers:
    """The features at `positions`. `surprised` is positive where one comes from a value that training never saw."""

    positions: Array
    values: Value
    surprised: Value | None = None


@dataclass(frozen=True)
class Cells:
    """A feature for each combination of the categories' levels: 0 but for the row's own, which is `scale` or else 1.

    `code` numbers the combinations, with one more level in each category for those unseen.
    """

    positions: Array
    categories: list[Category]
    code: Value
    scale: Value | None
    surprised: Value

    def table(self, entries: Array, average_unseen: bool) -> Array:
        """From (m, features) to (codes, m). Unseen levels get the average of the others, or else 0."""
        table = entries.T.reshape(*(column.width for column in self.categories), -1)
        for axis, column in enumerate(self.categories):
            commonest, shares = column.average()
            unseen = np.tensordot(shares * average_unseen, table.take(commonest, axis), (0, axis))
            table = np.concatenate([table, np.expand_dims(unseen, axis)], axis)
        return table.reshape(-1, len(entries))


@dataclass(frozen=True)
class Features:
    program: Program
    numbers: list[Numbers]
    cells: list[Cells]
    unseen: Value | None


def features_of(program: Program, schema: Schema | None, width: int) -> Features:
    if schema is None:
        return Features(program, [Numbers(np.arange(width), program.matrix(width))], [], None)
    if others := [column for column in schema.columns if not isinstance(column, Numeric | Category)]:
        raise InputError(
            f"Columns of free text cannot be exported: {listing(repr(column.name) for column in others)}. "
            "Fit again without them (--drop), or with them as categories (--categorical)."
        )
    values, surprised = {}, {}
    plain: list[tuple[int, Value, Value]] = []
    for column, term in zip(schema.columns, schema.terms, strict=False):
        name = column.name
        if isinstance(column, Category):
            values[name] = program.code(name, levels_of(column))
            surprised[name] = values[name].then("above", column.width - 1.0)
        elif isinstance(column, Numeric):
            given = program.number(name, column.kind == "date")
            values[name], missing = given.then("fill", column.mean), given.then("missing")
            # Times 0, so that a constant does not stand where there must be a value for each row.
            surprised[name] = missing * 0.0 if column.has_missing else missing
            plain.append((term.features.start, values[name], surprised[name]))
            if column.has_missing:
                plain.append((term.features.start + 1, missing, surprised[name]))

    cells = []
    for at, term in enumerate(schema.terms[: len(schema.columns) + len(schema.interactions)]):
        columns = [schema.by_name[name] for name in term.columns]
        categories = [column for column in columns if isinstance(column, Category)]
        factors = [values[column.name] for column in columns if not isinstance(column, Category)]
        scale = functools.reduce(operator.mul, factors) if factors else None
        flag = program.total([surprised[name] for name in term.columns])
        if categories:
            program.check_size(math.prod(column.width + 1 for column in categories))
            code = values[categories[0].name]
            for category in categories[1:]:
                code = code * (category.width + 1.0) + values[category.name]
            cells.append(Cells(np.array(term.features), categories, code, scale, flag))
        elif scale is not None and at >= len(schema.columns):
            plain.append((term.features.start, scale, flag))

    numbers = []
    if plain:
        positions, parts, flags = zip(*plain, strict=True)
        numbers.append(Numbers(np.array(positions), program.join(parts), program.join(flags)))
    if (basis := schema.basis) and basis.width:
        sources = np.array([[name in used for name in basis.columns] for used in map(set, basis.sources())], float)
        expanded = _expanded(basis, program.join([values[name] for name in basis.columns]))
        flag = program.join([surprised[name] for name in basis.columns]).times(sources)
        numbers.append(Numbers(np.arange(width - basis.width, width), expanded, flag))
    return Features(program, numbers, cells, program.join(list(surprised.values())).sum())


def _expanded(basis: Basis, values: Value) -> Value:
    """As `Basis.expand`."""
    z, table = (values - basis.centre) / basis.scale, basis.table
    if basis.kind == "rbf":
        closeness = z.times(2 * table) - z.then("square").sum() - np.square(table).sum(axis=1)
        return (closeness / basis.bandwidth).then("exp")
    if basis.kind == "poly":
        degrees = (table >= 0).sum(axis=1)
        # The table lists monomials by degree, so these groups keep its order.
        groups = (table[degrees == degree, :degree] for degree in np.unique(degrees))
        return z.program.join([functools.reduce(operator.mul, (z[each] for each in group.T)) for group in groups])
    z, (knot, before_last, last) = z[table[:, 0].astype(int)], table[:, 1:].T
    inside = z.then("min", last)
    first, second = ((inside - start).then("max", 0.0) for start in (knot, before_last))
    curve = first * first * first / (last - knot) - second * second * second / (last - before_last)
    return curve + (z - inside) * (3 * (before_last - knot))
