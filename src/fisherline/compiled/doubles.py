"""Eight float64 values, a cache line, as one value inside a kernel. `lanes` is the same in single precision."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from fisherline.compiled.jit import inline
from fisherline.compiled.lanes import WIDTH, instruction, keep_rolled, shuffled

LINE = 8 * WIDTH  # in bytes

_INT, _LONG = ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _Doubles(types.Type):
    def __init__(self) -> None:
        super().__init__("float64x8")


@register_model(_Doubles)
class _DoublesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_DOUBLES = _Doubles()


def padded(width: int) -> int:
    return -(-width // WIDTH) * WIDTH


@instruction(_DOUBLES(types.int64))
def load(builder: Any, address: Any) -> Any:
    keep_rolled(builder)
    return builder.load(builder.inttoptr(address, _VECTOR.as_pointer()), align=8)


@instruction(types.void(types.int64, _DOUBLES))
def store(builder: Any, address: Any, value: Any) -> None:
    builder.store(value, builder.inttoptr(address, _VECTOR.as_pointer()), align=8)


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, WIDTH)(None), value, _INT(0))
    return shuffled(builder, first, first, [0] * WIDTH)


spread = instruction(_DOUBLES(types.float64))(_repeated)
multiply = instruction(_DOUBLES(_DOUBLES, _DOUBLES))(lambda builder, a, b: builder.fmul(a, b))
subtract = instruction(_DOUBLES(_DOUBLES, _DOUBLES))(lambda builder, a, b: builder.fsub(a, b))


@instruction(_DOUBLES(_DOUBLES, _DOUBLES, _DOUBLES))
def fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c."""
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{WIDTH}f64"), [a, b, c])


@instruction(types.float64(_DOUBLES))
def total(builder: Any, a: Any) -> Any:
    for half in (4, 2, 1):
        a = builder.fadd(shuffled(builder, a, a, range(half)), shuffled(builder, a, a, range(half, 2 * half)))
    return builder.extract_element(a, _INT(0))


@intrinsic
def _put_totals(_: Any, address: Any, vectors: Any, add: Any) -> Any:
    """The sums of one or four vectors, side by side."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def folded(a: Any, b: Any, left: Any, distance: int) -> Any:
            return builder.fadd(shuffled(builder, a, b, left), shuffled(builder, a, b, [i + distance for i in left]))

        parts = [folded(a, a, range(4), 4) for a in cgutils.unpack_tuple(builder, args[1])]
        pairs = [
            folded(parts[at], parts[min(at + 1, len(parts) - 1)], (0, 4, 2, 6), 1) for at in range(0, len(parts), 2)
        ]
        sums = folded(pairs[0], pairs[-1], (0, 1, 4, 5)[: len(parts)], 2)
        pointer = builder.inttoptr(args[0], sums.type.as_pointer())
        builder.store(builder.select(args[2], builder.fadd(builder.load(pointer, align=8), sums), sums), pointer, 8)
        return context.get_dummy_value()

    return types.void(types.int64, vectors, types.boolean), emit


@intrinsic
def entries(_: Any, X: Any, row: Any, first: Any, whole: Any) -> Any:
    """X[row, first : first + 8] of contiguous rows in either precision.

    Past the row's end, zeros stand unread; `whole` promises that the end is not among them.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(X)(context, builder, args[0])
        stored = ir.VectorType(context.get_value_type(X.dtype), WIDTH)
        offset = builder.add(
            builder.mul(args[1], builder.extract_value(array.strides, 0)),
            builder.mul(args[2], _LONG(X.dtype.bitwidth // 8)),
        )
        pointer = builder.inttoptr(builder.add(builder.ptrtoint(array.data, _LONG), offset), stored.as_pointer())
        left = _repeated(builder, builder.sub(builder.extract_value(array.shape, 1), args[2]))
        inside = builder.or_(builder.icmp_signed("<", left.type(list(range(WIDTH))), left), _repeated(builder, args[3]))
        kind = ir.FunctionType(stored, [pointer.type, _INT, inside.type, stored])
        name = f"llvm.masked.load.v{WIDTH}f{X.dtype.bitwidth}.p0"
        values = builder.call(
            cgutils.get_or_insert_function(builder.module, kind, name), [pointer, _INT(1), inside, stored(None)]
        )
        return values if stored == _VECTOR else builder.fpext(values, _VECTOR)

    return _DOUBLES(X, types.int64, types.int64, types.boolean), emit


@inline
def put_dots(vector: int, first: int, stride: int, size: int, count: int, target: int, add: bool) -> None:
    """Number k at `target` gets, or gains, the product of `size` bytes at `vector` and at `first + k * stride`."""
    for k in range(0, count - 3, 4):
        row, a = first + k * stride, spread(0.0)
        b = c = d = a
        for j in range(0, size, LINE):
            part = load(vector + j)
            a, b = fma(part, load(row + j), a), fma(part, load(row + stride + j), b)
            c, d = fma(part, load(row + 2 * stride + j), c), fma(part, load(row + 3 * stride + j), d)
        _put_totals(target + 8 * k, (a, b, c, d), add)
    for k in range(count & -4, count):
        a = spread(0.0)
        for j in range(0, size, LINE):
            a = fma(load(vector + j), load(first + k * stride + j), a)
        _put_totals(target + 8 * k, (a,), add)
