"""The operations that an export target must offer. Each works on all rows at once."""

from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.store.export.levels import Levels

# above(a, b) is 1 where a > b and else 0; where(c, a, b) is a where c > 0 and else b;
# fill(a, b) is b where a is missing and else a.
Operation: TypeAlias = Literal[
    "add", "subtract", "multiply", "divide", "square", "exp", "log", "abs", "max", "min",
    "above", "where", "missing", "fill"
]  # fmt: skip
Operand: TypeAlias = "Value | Array | float"


@dataclass(frozen=True, eq=False)
class Value:
    """`width` doubles for each row. A width of 1 broadcasts, and an array stands for the same in every row."""

    program: "Program"
    handle: Any
    width: int

    def __add__(self, other: Operand) -> "Value":
        return self.program.apply("add", self, other)

    def __sub__(self, other: Operand) -> "Value":
        return self.program.apply("subtract", self, other)

    def __mul__(self, other: Operand) -> "Value":
        return self.program.apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> "Value":
        return self.program.apply("divide", self, other)

    def __rsub__(self, other: float) -> "Value":
        return self.program.apply("subtract", other, self)

    def __rtruediv__(self, other: float) -> "Value":
        return self.program.apply("divide", other, self)

    def __getitem__(self, positions: Any) -> "Value":
        chosen = np.atleast_1d(np.arange(self.width)[positions])
        return self if np.array_equal(chosen, np.arange(self.width)) else self.program.take(self, chosen)

    def then(self, operation: Operation, *others: Operand) -> "Value":
        return self.program.apply(operation, self, *others)

    def times(self, weights: Array) -> "Value":
        """The matrix product with weights', which has a row for each result."""
        return self.program.product(self, weights)

    def sum(self) -> "Value":
        return self.times(np.ones((1, self.width)))


@dataclass(frozen=True)
class Results:
    """With `classes`, `prediction` is a position among them. `unseen` counts a row's surprising columns."""

    prediction: Value
    classes: Array | None = None
    probabilities: Value | None = None
    rate: Value | None = None
    unseen: Value | None = None


class Program(ABC):
    title: str
    most_numbers: int

    def check_size(self, count: int) -> None:
        if count > self.most_numbers:
            raise InputError(
                f"This model cannot be exported to {self.title}: it has {count:,} coefficients, "
                f"and the limit is {self.most_numbers:,}."
            )

    def apply(self, operation: Operation, *operands: Operand) -> Value:
        values = [each if isinstance(each, Value) else self.constant(np.atleast_1d(each)) for each in operands]
        width = max(value.width for value in values)
        return Value(self, self.elementwise(operation, [value.handle for value in values], width), width)

    def total(self, values: Sequence[Value]) -> Value:
        """The elementwise sum of values of one width."""
        return sum(values[1:], values[0])

    @abstractmethod
    def matrix(self, width: int) -> Value:
        """The input of a model that knows its columns only by position."""

    @abstractmethod
    def number(self, name: str, is_date: bool = False) -> Value:
        """An input that may be missing. Dates are days since 1970."""

    @abstractmethod
    def code(self, name: str, levels: Levels) -> Value:
        """An input of text, as a number from 0 to `levels.unseen`."""

    @abstractmethod
    def constant(self, values: Array) -> Value: ...

    @abstractmethod
    def elementwise(self, operation: Operation, handles: list[Any], width: int) -> Any: ...

    @abstractmethod
    def take(self, value: Value, positions: Array) -> Value: ...

    @abstractmethod
    def join(self, values: Sequence[Value]) -> Value:
        """Side by side."""

    @abstractmethod
    def product(self, value: Value, weights: Array) -> Value: ...

    @abstractmethod
    def look_up(self, code: Value, table: Array) -> Value:
        """The table's row for each code."""

    @abstractmethod
    def largest(self, value: Value) -> Value: ...

    @abstractmethod
    def best(self, value: Value) -> Value:
        """The position of the first largest."""

    @abstractmethod
    def finish(self, results: Results) -> str | bytes: ...


def unused_name(name: str, taken: Container[str]) -> str:
    while name in taken:
        name += "_"
    return name
