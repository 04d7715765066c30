"""A program as one SELECT statement for SQLite and DuckDB."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError, listing
from fisherline.store.export import sql_inputs
from fisherline.store.export.levels import Levels
from fisherline.store.export.program import Operation, Program, Results, Value, unused_name
from fisherline.store.export.query import Expression, Query, Term, check_columns, identifier, literal, quoted
from fisherline.tables.spelling import level_text, positional_name

_TEMPLATES = {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    "multiply": "({0} * {1})",
    "divide": "({0} / {1})",
    "square": "POWER({0}, 2)",
    "exp": "EXP({0})",
    "log": "LN({0})",
    "abs": "ABS({0})",
    "max": "CASE WHEN {0} < {1} THEN {1} ELSE {0} END",
    "min": "CASE WHEN {0} > {1} THEN {1} ELSE {0} END",
    "above": "CASE WHEN {0} > {1} THEN 1e0 ELSE 0e0 END",
    "where": "CASE WHEN {0} > 0 THEN {1} ELSE {2} END",
    "missing": "CASE WHEN {0} IS NULL THEN 1e0 ELSE 0e0 END",
    "fill": "COALESCE({0}, {1})",
}
# A sum is as deep as it is long, and both databases stop at a depth of 1,000.
_LONGEST_SUM = 32


class Sql(Program):
    """A handle is a list with an expression or a float for each position."""

    title = "SQL"
    most_numbers = 500_000

    def __init__(self, table: str, keep: Sequence[str]) -> None:
        self._table, self._keep = ".".join(map(identifier, table.split("."))), list(dict.fromkeys(keep))
        self._query = Query()
        self._names: dict[str, None] = {}
        self._faults: list[Term] = []
        self._size = 0

    def _value(self, terms: Sequence[Term]) -> Value:
        return Value(self, list(terms), len(terms))

    def _spend(self, count: int) -> None:
        self._size += count
        self.check_size(self._size)

    def matrix(self, width: int) -> Value:
        check_columns(width)
        values = self.join([self.number(positional_name(j)) for j in range(width)])
        self._faults += values.then("missing").handle
        return values

    def number(self, name: str, is_date: bool = False) -> Value:
        self._names[name] = None
        check_columns(len(self._names))
        value, fault = (sql_inputs.date if is_date else sql_inputs.number)(self._query, name)
        self._faults.append(fault)
        return self._value([value])

    def code(self, name: str, levels: Levels) -> Value:
        self._names[name] = None
        return self._value([sql_inputs.code(self._query, name, levels)])

    def constant(self, values: Array) -> Value:
        return self._value(values.astype(float).tolist())

    def elementwise(self, operation: Operation, handles: list[Any], width: int) -> list[Term]:
        columns = (terms * width if len(terms) == 1 else terms for terms in handles)
        return [self._applied(operation, *terms) for terms in zip(*columns, strict=True)]

    def _applied(self, operation: Operation, *terms: Term) -> Term:
        match operation, terms:
            case ("multiply", (0.0, _) | (_, 0.0)) | ("square", (0.0,)):
                return 0.0
            case ("add" | "subtract", (_, 0.0)) | ("multiply" | "divide", (_, 1.0)):
                return terms[0]
            case ("add", (0.0, _)) | ("multiply", (1.0, _)) | ("where", (0.0, _, _)):
                return terms[-1]
        return self._query(_TEMPLATES[operation], *terms, cheap=operation in ("fill", "missing"))

    def _sum(self, terms: Sequence[Term]) -> Term:
        terms = [term for term in terms if term != 0.0]
        if len(terms) > _LONGEST_SUM:
            return self._sum([self._sum(terms[at : at + _LONGEST_SUM]) for at in range(0, len(terms), _LONGEST_SUM)])
        if len(terms) < 2:
            return terms[0] if terms else 0.0
        parts: list[str | Term] = [part for term in terms for part in (" + ", term)]
        return self._query.joined("(", *parts[1:], ")")

    def total(self, values: Sequence[Value]) -> Value:
        return self._value([self._sum(terms) for terms in zip(*(value.handle for value in values), strict=True)])

    def take(self, value: Value, positions: Array) -> Value:
        return self._value([value.handle[at] for at in positions])

    def join(self, values: Sequence[Value]) -> Value:
        return self._value([term for value in values for term in value.handle])

    def product(self, value: Value, weights: Array) -> Value:
        self._spend(int(np.count_nonzero(weights)))
        return self._value(
            [
                self._sum([self._applied("multiply", float(row[j]), value.handle[j]) for j in np.flatnonzero(row)])
                for row in weights
            ]
        )

    def look_up(self, code: Value, table: Array) -> Value:
        self._spend(int(np.count_nonzero(table)))
        terms: list[Term] = []
        for entries in table.T:
            branches = " ".join(f"WHEN {at} THEN {literal(entries[at])}" for at in np.flatnonzero(entries))
            terms.append(self._query("CASE {0} {1} ELSE 0e0 END", code.handle[0], branches) if branches else 0.0)
        return self._value(terms)

    def largest(self, value: Value) -> Value:
        # SQLite calls it MAX and DuckDB GREATEST.
        if value.width == 1:
            return value
        half = value.width // 2
        return self.largest(value[:half]).then("max", self.largest(value[half:]))

    def best(self, value: Value) -> Value:
        branches = [part for at, term in enumerate(value.handle) for part in (" WHEN ", term, f" THEN {at}")]
        return self._value([self._query.joined("CASE ", self.largest(value).handle[0], *branches, " END")])

    def _outputs(self, results: Results) -> list[tuple[str, Term]]:
        outputs = [("prediction", results.prediction.handle[0])]
        if results.classes is not None:
            labels = results.classes.tolist()
            branches = " ".join(f"WHEN {at} THEN {_label(label)}" for at, label in enumerate(labels))
            outputs = [("prediction", self._query("CASE {0} {1} END", outputs[0][1], branches))]
            if results.probabilities is not None:
                names = (f"proba_{level_text(label)}" for label in labels)
                outputs += zip(names, results.probabilities.handle, strict=True)
        if results.rate is not None:
            outputs.append(("rate", results.rate.handle[0]))
        if results.unseen is not None:
            outputs.append(("unseen", self._query("CAST({0} AS INTEGER)", results.unseen.handle[0])))
        return outputs

    def finish(self, results: Results) -> str:
        folded = Counter(map(_folded, self._names))
        if twins := [repr(name) for name in self._names if folded[_folded(name)] > 1]:
            raise InputError(f"These columns cannot be exported to SQL, where case is ignored: {listing(twins)}.")
        faults = self._sum(list(dict.fromkeys(self._faults)))
        outputs: list[tuple[str, Expression]] = [(name, self._query.column(name)) for name in self._keep]
        taken = set(map(_folded, self._keep))
        for name, term in self._outputs(results):
            free = unused_name(_folded(name), taken)
            taken.add(free)
            guarded = self._query("CASE WHEN {0} = 0 THEN {1} END", faults, term)
            outputs.append((name + free[len(name) :], guarded))
        return self._query.text(outputs, self._table)


def _folded(name: str) -> str:
    """Both databases ignore the case of ASCII letters in names."""
    return name.encode().lower().decode()


def _label(label: Any) -> str:
    if isinstance(label, int):
        return str(label).upper()
    return literal(label) if isinstance(label, float) else quoted(str(label))
