"""SQL expressions, and their layout as a chain of steps that stays inside SQLite's limits."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from fisherline.errors import InputError

MOST_COLUMNS = 2000
# SQLite's parser has a stack of 100 entries, and one nested CASE takes up to six.
_MOST_NESTING = 8
# SQLite would otherwise paste each step into the next, and compute a column once for every mention of it.
_BARRIER = "LIMIT 1000000000000000000 OFFSET 0"


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """Text between other expressions. A `cheap` one is repeated wherever it is used; a `source` names an input."""

    parts: tuple["str | Expression", ...]
    cheap: bool = False
    source: bool = False


Term: TypeAlias = Expression | float


def literal(number: float) -> str:
    """With an exponent, so that it is a double: SQLite would divide integers, and DuckDB would read a decimal."""
    if abs(number) == float("inf"):
        return "1e308" if number > 0 else "-1e308"
    digits = repr(float(number)).removesuffix(".0")
    return digits if "e" in digits else f"{digits}e0"


def quoted(text: str, mark: str = "'") -> str:
    if "\0" in text:
        raise InputError(f"{text!r} cannot be exported to SQL, which has no way to write the character NUL.")
    return mark + text.replace(mark, 2 * mark) + mark


def identifier(name: str) -> str:
    if not name:
        raise InputError("A column or table without a name cannot be exported.")
    return quoted(name, '"')


class Query:
    def __init__(self) -> None:
        # Equal expressions are one object, and each comes after its parts.
        self._known: dict[tuple[str | Expression, ...], Expression] = {}

    def joined(self, *parts: str | Term, cheap: bool = False, source: bool = False) -> Expression:
        key = tuple(literal(part) if isinstance(part, float) else part for part in parts)
        return self._known.setdefault(key, Expression(key, cheap, source))

    def __call__(self, template: str, *terms: str | Term, cheap: bool = False) -> Expression:
        """The template with {0}, {1}, ... replaced. Users' text goes in `terms`, where braces mean nothing."""
        pieces = re.split(r"\{(\d)\}", template)
        return self.joined(*(terms[int(text)] if at % 2 else text for at, text in enumerate(pieces)), cheap=cheap)

    def column(self, name: str) -> Expression:
        # Qualified, because SQLite reads a lone quoted name that is no column as a string.
        return self.joined(f"source.{identifier(name)}", cheap=True, source=True)

    def text(self, outputs: Sequence[tuple[str, Expression]], table: str) -> str:
        """An expression that is used twice or nested deeply becomes a column of the earliest step that can have it."""
        uses = Counter(expression for _, expression in outputs)
        for expression in reversed(self._known.values()):
            if count := uses[expression]:
                for part in _inner(expression):
                    uses[part] += count if expression.cheap else 1
        names: dict[Expression, str] = {}
        step: dict[Expression, int] = {}
        nesting: dict[Expression, int] = {}
        for expression in filter(uses.get, self._known.values()):
            inner = _inner(expression)
            step[expression] = max((step[part] + (part in names) for part in inner), default=0)
            nesting[expression] = 1 + max((nesting[part] for part in inner if part not in names), default=0)
            if (uses[expression] > 1 and not expression.cheap) or nesting[expression] >= _MOST_NESTING:
                names[expression] = f"v{len(names) + 1}"
        at = max(step[expression] + (expression in names) for _, expression in outputs)

        def written(expression: Expression, wanted: dict[Expression, None], define: bool = False) -> str:
            """As step `at` writes it. What that needs from the step before is added to `wanted`."""
            if expression.source and at:
                names.setdefault(expression, f"v{len(names) + 1}")
            if at and expression in names and not define:
                wanted[expression] = None
                return names[expression]
            return "".join(part if isinstance(part, str) else written(part, wanted) for part in expression.parts)

        wanted: dict[Expression, None] = {}
        selects = [_select([f"{written(e, wanted)} AS {identifier(name)}" for name, e in outputs], at, table)]
        while at:
            at, columns, wanted = at - 1, list(wanted), {}
            items = [
                f"{written(each, wanted, define=True)} AS {names[each]}" if step[each] == at else written(each, wanted)
                for each in columns
            ]
            selects.append(f"fisherline_{at + 1} AS (\n{_select(items, at, table)} {_BARRIER}\n)")
        final, *steps = selects
        return ("WITH " + ",\n".join(reversed(steps)) + "\n" if steps else "") + final + "\n"


def _inner(expression: Expression) -> list[Expression]:
    return [part for part in expression.parts if isinstance(part, Expression)]


def _select(items: list[str], step: int, table: str) -> str:
    check_columns(len(items))
    return "SELECT\n  " + ",\n  ".join(items) + (f"\nFROM fisherline_{step}" if step else f"\nFROM {table} AS source")


def check_columns(count: int) -> None:
    if count > MOST_COLUMNS:
        raise InputError(
            f"This model cannot be exported to SQL: it needs {count:,} columns at once, and SQLite's limit is "
            f"{MOST_COLUMNS:,}. ONNX has no such limit."
        )
