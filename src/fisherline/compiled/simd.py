"""The innermost block of a matrix product, in LLVM's portable vector instructions.

BLAS copies both operands into panels before it multiplies, which halves its speed when one of them
has only a few columns, and it cannot fetch the next rows from memory while it computes. This block
reads the data where it lies, in either precision and any order, and does both.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

LANES = 4

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_BYTES = ir.IntType(8).as_pointer()
_INT = ir.IntType(32)
_LONG = ir.IntType(64)


def _emit_prefetch(builder: Any, address: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [_BYTES, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [builder.inttoptr(address, _BYTES), _INT(0), _INT(2), _INT(1)])


@intrinsic
def prefetch(_: Any, address: Any) -> Any:
    """Ask for the cache line at an address. An invalid address is ignored by the processor."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        _emit_prefetch(builder, args[0])
        return context.get_dummy_value()

    return types.void(types.int64), emit


@intrinsic
def address_of(_: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, args[0]).data, _LONG)

    return types.int64(array), emit


@intrinsic
def known_contiguous(_: Any, array: Any) -> Any:
    """Retype an array that the caller has found to be contiguous, so that loops over it vectorise."""
    retyped = array.copy(layout="C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        context.nrt.incref(builder, retyped, args[0])
        return args[0]

    return retyped(array), emit


@intrinsic
def borrowed(_: Any, value: Any) -> Any:
    """An array, or a tuple with arrays, without its reference counts, for use while the caller keeps it alive.

    Numba otherwise counts references, atomically, each time a loop passes an array on or takes a slice.
    """

    def strip(context: Any, builder: Any, kind: Any, item: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            members = zip(kind, cgutils.unpack_tuple(builder, item), strict=True)
            return context.make_tuple(builder, kind, [strip(context, builder, *member) for member in members])
        if not isinstance(kind, types.Array):
            return item
        array = context.make_array(kind)(context, builder, item)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()

    return value(value), lambda context, builder, signature, args: strip(context, builder, value, args[0])


@intrinsic
def first_column(_: Any, matrix: Any) -> Any:
    """A contiguous matrix of one column as a vector. It borrows the memory, and so costs nothing."""
    vector = matrix.copy(ndim=1, layout="C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        source, result = (
            context.make_array(matrix)(context, builder, args[0]),
            context.make_array(vector)(context, builder),
        )
        shape = [builder.extract_value(source.shape, 0)]
        populate_array(result, source.data, shape, [source.itemsize], source.itemsize, meminfo=None)
        return result._getvalue()

    return vector(matrix), emit


def _block_product(height: int, vectors: int) -> Any:
    """C[i : i + height, j : j + vectors * LANES] += A[i : i + height] @ B[:, the same columns].

    B and C are float64 with contiguous rows. Rows past the end of A repeat its last one, so C needs
    spare rows. Each step along the inner dimension prefetches `ahead`, which then moves by `step`.
    """

    @intrinsic
    def block(_: Any, A: Any, B: Any, C: Any, i: Any, j: Any, ahead: Any, step: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            a, b, c = (
                context.make_array(kind)(context, builder, arg) for kind, arg in zip((A, B, C), args, strict=False)
            )
            row, column, first_address, address_step = args[3:]
            n_rows, depth = cgutils.unpack_tuple(builder, a.shape)
            a_row, a_column = cgutils.unpack_tuple(builder, a.strides)
            b_row, c_row = (builder.extract_value(matrix.strides, 0) for matrix in (b, c))
            multiply_add = cgutils.get_or_insert_function(
                builder.module, ir.FunctionType(_VECTOR, [_VECTOR] * 3), f"llvm.fmuladd.v{LANES}f64"
            )

            def moved(pointer: Any, count: Any, stride: Any) -> Any:
                return builder.gep(builder.bitcast(pointer, _BYTES), [builder.mul(count, stride)])

            def vectors_at(pointer: Any) -> list[Any]:
                first = builder.bitcast(moved(pointer, column, _LONG(8)), _VECTOR.as_pointer())
                return [builder.gep(first, [_LONG(v)]) for v in range(vectors)]

            last = builder.sub(n_rows, _LONG(1))
            rows = [builder.add(row, _LONG(r)) for r in range(height)]
            sources = [moved(a.data, builder.select(builder.icmp_signed("<", r, last), r, last), a_row) for r in rows]
            sums = [[cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in range(vectors)] for _ in rows]

            with cgutils.for_range(builder, depth) as loop:
                _emit_prefetch(builder, builder.add(first_address, builder.mul(loop.index, address_step)))
                right = [builder.load(p, align=8) for p in vectors_at(moved(b.data, loop.index, b_row))]
                for source, row_sums in zip(sources, sums, strict=True):
                    value = builder.load(builder.bitcast(moved(source, loop.index, a_column), a.data.type))
                    value = context.cast(builder, value, A.dtype, types.float64)
                    left = builder.insert_element(_VECTOR(None), value, _INT(0))
                    left = builder.shuffle_vector(left, left, ir.VectorType(_INT, LANES)(None))
                    for factor, total in zip(right, row_sums, strict=True):
                        builder.store(builder.call(multiply_add, [left, factor, builder.load(total)]), total)

            for r, row_sums in zip(rows, sums, strict=True):
                for target, total in zip(vectors_at(moved(c.data, r, c_row)), row_sums, strict=True):
                    builder.store(builder.fadd(builder.load(target, align=8), builder.load(total)), target, 8)
            return context.get_dummy_value()

        return types.void(A, B, C, *[types.int64] * 4), emit

    return block


# Each shape keeps eight to twelve sums in registers, enough to hide the latency of a multiply-add.
block_4_by_12 = _block_product(4, 3)
block_4_by_8 = _block_product(4, 2)
block_8_by_4 = _block_product(8, 1)
block_1_by_8 = _block_product(1, 2)
SPARE_ROWS = 8
