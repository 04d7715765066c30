"""`emitted`: device functions written in LLVM's portable vector instructions, four float64 values at a time.

A loop that the compiler vectorises spends most of its time on entry tests and remainders when rows are short, and
is slow to compile. The body of an emitted function runs once, in Python, while its caller is compiled: Python's
loops unroll, and `code.loop` makes a loop in the compiled code. No index is checked or wrapped.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 4

_INT, _LONG, _DOUBLE = ir.IntType(32), ir.IntType(64), ir.DoubleType()
_VECTOR = ir.VectorType(_DOUBLE, LANES)
_BYTES = ir.IntType(8).as_pointer()


class Value:
    """A whole number, a float or a vector. The other operand is of the same kind, or a Python number."""

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder, self.raw = builder, raw

    def like(self, other: Any) -> Any:
        if isinstance(other, Value):
            return other.raw
        return _VECTOR([float(other)] * LANES) if self.raw.type == _VECTOR else self.raw.type(other)

    def _with(self, name: str, other: Any) -> "Value":
        operation = getattr(self.builder, name if self.raw.type == _LONG else f"f{name}")
        return Value(self.builder, operation(self.raw, self.like(other)))

    def __add__(self, other: Any) -> "Value":
        return self._with("add", other)

    def __sub__(self, other: Any) -> "Value":
        return self._with("sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self._with("mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self._with("div", other)

    def test(self, relation: str, other: Any) -> Any:
        compare = self.builder.icmp_signed if self.raw.type == _LONG else self.builder.fcmp_ordered
        return compare(relation, self.raw, self.like(other))

    def where(self, condition: Any, otherwise: Any) -> "Value":
        return Value(self.builder, self.builder.select(condition, self.raw, self.like(otherwise)))

    def at_most(self, other: Any) -> "Value":
        return self.where(self.test("<", other), other)

    def plus_product(self, first: "Value", second: Any) -> "Value":
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.fmuladd.v{LANES}f64")
        return Value(self.builder, self.builder.call(function, [first.raw, self.like(second), self.raw]))

    def shuffled(self, other: "Value", order: list[int]) -> "Value":
        """Lanes are numbered on from this vector's into the other's."""
        return Value(self.builder, self.builder.shuffle_vector(self.raw, other.raw, ir.VectorType(_INT, LANES)(order)))

    def spread(self) -> "Value":
        """A number in every lane."""
        number = self.builder.sitofp(self.raw, _DOUBLE) if self.raw.type == _LONG else self.raw
        first = Value(self.builder, self.builder.insert_element(_VECTOR(None), number, _INT(0)))
        return first.shuffled(first, [0] * LANES)

    def total(self) -> "Value":
        """The sum of the lanes."""
        halves = self + self.shuffled(self, [2, 3, 0, 1])
        whole = halves + halves.shuffled(halves, [1, 0, 3, 2])
        return Value(self.builder, self.builder.extract_element(whole.raw, _INT(0)))


class Variable:
    """A value that changes inside a loop."""

    def __init__(self, start: Value) -> None:
        self._builder, self._slot = start.builder, cgutils.alloca_once_value(start.builder, start.raw)

    def get(self) -> Value:
        return Value(self._builder, self._builder.load(self._slot))

    def set(self, value: Value) -> None:
        self._builder.store(value.raw, self._slot)

    def add_product(self, first: Value, second: Any) -> None:
        self.set(self.get().plus_product(first, second))


class View:
    """An array. Indexing it reads or writes a vector, for which the last axis must be contiguous."""

    def __init__(self, context: Any, builder: Any, kind: Any, raw: Any) -> None:
        array = context.make_array(kind)(context, builder, raw)
        self._context, self._builder, self._kind, self._data = context, builder, kind, array.data
        self.shape, self.strides = (
            [Value(builder, each) for each in cgutils.unpack_tuple(builder, sizes)]
            for sizes in (array.shape, array.strides)
        )
        self.itemsize = kind.dtype.bitwidth // 8
        self._element = context.get_value_type(kind.dtype)

    def _pointer(self, index: Any, kind: Any, contiguous: bool) -> Any:
        builder, pointer = self._builder, self._builder.bitcast(self._data, _BYTES)
        strides = [*self.strides[:-1], Value(builder, _LONG(self.itemsize)) if contiguous else self.strides[-1]]
        for position, stride in zip(index if isinstance(index, tuple) else [index], strides, strict=True):
            pointer = builder.gep(pointer, [(stride * position).raw])
        return builder.bitcast(pointer, kind.as_pointer())

    def address(self, *index: Any) -> Value:
        return Value(self._builder, self._builder.ptrtoint(self._pointer(index, self._element, True), _LONG))

    def item(self, *index: Any) -> Value:
        """One entry, at any strides."""
        raw = self._builder.load(self._pointer(index, self._element, self._kind.layout == "C"))
        wide = types.float64 if isinstance(self._kind.dtype, types.Float) else types.int64
        return Value(self._builder, self._context.cast(self._builder, raw, self._kind.dtype, wide))

    def set_item(self, index: Any, value: Value) -> None:
        raw = self._context.cast(self._builder, value.raw, types.float64, self._kind.dtype)
        self._builder.store(raw, self._pointer(index, self._element, True))

    def __getitem__(self, index: Any) -> Value:
        kind = ir.VectorType(self._element, LANES)
        raw = self._builder.load(self._pointer(index, kind, True), align=self.itemsize)
        return Value(self._builder, raw if kind == _VECTOR else self._builder.fpext(raw, _VECTOR))

    def __setitem__(self, index: Any, value: Value) -> None:
        kind = ir.VectorType(self._element, LANES)
        raw = value.raw if kind == _VECTOR else self._builder.fptrunc(value.raw, kind)
        self._builder.store(raw, self._pointer(index, kind, True), self.itemsize)


class Code:
    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def whole(self, number: int) -> Value:
        return Value(self.builder, _LONG(number))

    def vector(self, number: float) -> Value:
        return Value(self.builder, _VECTOR([number] * LANES))

    def variables(self, count: int, start: float = 0.0) -> list[Variable]:
        return [Variable(self.vector(start)) for _ in range(count)]

    @contextmanager
    def loop(self, start: Any, stop: Value, step: int = 1, unrolled: bool = False) -> Iterator[Value]:
        with cgutils.for_range_slice(self.builder, stop.like(start), stop.raw, _LONG(step)) as (index, _):
            if not unrolled:
                # An empty instruction keeps LLVM from unrolling, which does not pay on short rows.
                self.builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
            yield Value(self.builder, index)

    def prefetch(self, address: Value) -> None:
        """Ask for the cache line at an address. An invalid address is ignored by the processor."""
        kind = ir.FunctionType(ir.VoidType(), [_BYTES, _INT, _INT, _INT])
        function = cgutils.get_or_insert_function(self.builder.module, kind, "llvm.prefetch.p0")
        self.builder.call(function, [self.builder.inttoptr(address.raw, _BYTES), _INT(0), _INT(2), _INT(1)])


def emitted(function: Callable[..., Any]) -> Any:
    """`function` takes a `Code`, then a `View` for each array and a `Value` for each number. It may return a float."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def wrapped(kind: Any, raw: Any) -> Any:
            if isinstance(kind, types.Array):
                return View(context, builder, kind, raw)
            return None if kind == types.none else Value(builder, raw)

        result = function(Code(builder), *map(wrapped, signature.args, args))
        return context.get_dummy_value() if result is None else result.raw

    @functools.wraps(function)
    def typed(_: Any, *kinds: Any) -> Any:
        result = types.void if function.__annotations__["return"] is None else types.float64
        return result(*(types.int64 if isinstance(kind, types.Integer) else kind for kind in kinds)), generate

    return intrinsic(typed)
