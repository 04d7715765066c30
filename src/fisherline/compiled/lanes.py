"""Eight float32 values as one value inside a kernel, in LLVM's portable vector instructions.

A loop that the compiler vectorises spends most of its time on entry tests and remainders when a row has a hundred
entries. Rows padded by `padded_rows` need neither. `+`, `-`, `*` and `/` work lane by lane.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from fisherline.arrays import Array
from fisherline.compiled.jit import inline
from fisherline.compiled.products import aligned_zeros

WIDTH = 8
STEP = 4 * WIDTH  # in bytes

_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INTS = ir.VectorType(_INT, WIDTH)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("float32x8")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _Lanes()


def padded_rows(n_rows: int, width: int) -> Array:
    """float32 zeros whose rows are whole, aligned vectors."""
    return aligned_zeros(n_rows, -(-width // WIDTH) * WIDTH // 2).view(np.float32)


def instruction(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """A device function from one that takes an IR builder and the arguments' values."""

    def define(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, _: Any, args: Any) -> Any:
            result = emit(builder, *args)
            return context.get_dummy_value() if result is None else result

        typed = signature, generate
        by_arity = (lambda _, a: typed, lambda _, a, b: typed, lambda _, a, b, c: typed)
        return intrinsic(by_arity[len(signature.args) - 1])

    return define


def shuffled(builder: Any, a: Any, b: Any, order: Any) -> Any:
    places = list(order)
    return builder.shuffle_vector(a, b, ir.VectorType(_INT, len(places))(places))


def keep_rolled(builder: Any) -> None:
    """An empty instruction keeps LLVM from unrolling the loop around it, which does not pay on short rows."""
    builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)


@instruction(types.void(types.int64))
def _claim_line(builder: Any, address: Any) -> None:
    keep_rolled(builder)
    pointer = builder.inttoptr(address, ir.IntType(8).as_pointer())
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
    builder.call(
        cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), [pointer, _INT(1), _INT(3), _INT(1)]
    )


@inline
def claim(row: int, size: int) -> None:
    """Fetch `size` bytes that will soon be written, from memory or from another core."""
    for j in range(0, size, 2 * STEP):
        _claim_line(row + j)


@instruction(_LANES(types.int64))
def load(builder: Any, address: Any) -> Any:
    keep_rolled(builder)
    return builder.load(builder.inttoptr(address, _VECTOR.as_pointer()), align=4)


@instruction(types.void(types.int64, _LANES))
def store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, _VECTOR.as_pointer()), align=4)


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), value, _INT(0))
    return shuffled(builder, first, first, [0] * WIDTH)


spread = instruction(_LANES(types.float32))(_repeated)


@instruction(_LANES(types.int64))
def spread_from(builder: Any, address: Any) -> Any:
    """The one value at an address, in every lane."""
    return _repeated(builder, builder.load(builder.inttoptr(address, ir.FloatType().as_pointer())))


@instruction(types.int64(types.int64))
def whole_at(builder: Any, address: Any) -> Any:
    """The int64 at an address, such as an entry in a list of rows."""
    return builder.load(builder.inttoptr(address, address.type.as_pointer()))


@instruction(types.float32(_LANES, types.int64))
def lane(builder: Any, a: Any, index: Any) -> Any:
    return builder.extract_element(a, index)


@instruction(_LANES(_LANES, _LANES, _LANES))
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c."""
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{WIDTH}f32"), [a, b, c])


@instruction(_LANES(_LANES, _LANES))
def larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@instruction(_LANES(_LANES, _LANES, _LANES))
def where_positive(builder: Any, test: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", test, _VECTOR(None)), a, b)


@instruction(_LANES(_LANES))
def total(builder: Any, a: Any) -> Any:
    """The sum of the lanes, in every lane."""
    for distance in (4, 2, 1):
        a = builder.fadd(a, shuffled(builder, a, a, (i ^ distance for i in range(WIDTH))))
    return a


@instruction(_LANES(_LANES))
def preceding(builder: Any, a: Any) -> Any:
    """In each lane, the sum of the lanes before it."""

    def moved(a: Any, distance: int) -> Any:
        return shuffled(builder, _VECTOR(None), a, range(WIDTH - distance, 2 * WIDTH - distance))

    a = moved(a, 1)
    for distance in (1, 2, 4):
        a = builder.fadd(a, moved(a, distance))
    return a


@instruction(_LANES(types.UniTuple(_LANES, WIDTH)))
def totals(builder: Any, vectors: Any) -> Any:
    """Lane i is the sum of the lanes of vector i."""

    def folded(a: Any, b: Any, left: tuple[int, ...], distance: int) -> Any:
        return builder.fadd(shuffled(builder, a, b, left), shuffled(builder, a, b, (i + distance for i in left)))

    parts = cgutils.unpack_tuple(builder, vectors)
    while len(parts) > 2:
        parts = [folded(a, b, (0, 2, 8, 10, 4, 6, 12, 14), 1) for a, b in zip(parts[::2], parts[1::2], strict=True)]
    return folded(parts[0], parts[1], (0, 1, 2, 3, 8, 9, 10, 11), 4)


@instruction(_LANES(_LANES))
def _power_of_two(builder: Any, rounded: Any) -> Any:
    """2^n, for the whole number n in the low bits of `rounded`."""
    exponent = builder.add(builder.bitcast(rounded, _INTS), _INTS([127] * WIDTH))
    return builder.bitcast(builder.shl(exponent, _INTS([23] * WIDTH)), _VECTOR)


def _define_operator(symbol: Any, name: str) -> None:
    apply = instruction(_LANES(_LANES, _LANES))(lambda builder, a, b: getattr(builder, name)(a, b))

    @overload(symbol, jit_options={"forceinline": True, "no_cfunc_wrapper": True})
    def choose(a, b):  # type: ignore[no-untyped-def]
        return (lambda a, b: apply(a, b)) if a == b == _LANES else None


for _symbol, _name in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _symbol), _name)


@inline
def exp_negative(x: Any) -> Any:
    """e^x for x <= 0, to five digits, and no less than e^-30 so that products of it stay normal numbers."""
    rounder = spread(1.5 * 2.0**23)
    x = larger(spread(-30.0), x)
    rounded = fma(x, spread(1.442695041), rounder)
    rest = fma(rounder - rounded, spread(0.6931471806), x)
    series = fma(fma(rest, spread(1 / 120), spread(1 / 24)), rest, spread(1 / 6))
    square = rest * rest
    return fma(fma(series, rest, spread(0.5)), square, rest + spread(1.0)) * _power_of_two(rounded)
