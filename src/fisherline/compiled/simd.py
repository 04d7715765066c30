"""The innermost block of a matrix product, in LLVM's portable vector instructions.

BLAS copies both operands into panels before it multiplies, which halves its speed when one of them
has only a few columns, and it cannot fetch the next rows from memory while it computes. This block
reads the data where it lies, in either precision and any order, and does both.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from fisherline.compiled.emitting import LANES as LANES
from fisherline.compiled.emitting import Code, Value, View, emitted


@emitted
def prefetch(code: Code, address: Value) -> None:
    code.prefetch(address)


@intrinsic
def address_of(_: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(context.make_array(array)(context, builder, args[0]).data, cgutils.intp_t)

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

    @emitted
    def block(code: Code, A: View, B: View, C: View, i: Value, j: Value, ahead: Value, step: Value) -> None:
        sums = [code.variables(vectors) for _ in range(height)]
        rows = [(i + r).at_most(A.shape[0] - 1) for r in range(height)]
        with code.loop(0, A.shape[1], unrolled=True) as inner:
            code.prefetch(ahead + inner * step)
            right = [B[inner, j + LANES * v] for v in range(vectors)]
            for row, row_sums in zip(rows, sums, strict=True):
                left = A.item(row, inner).spread()
                for factor, total in zip(right, row_sums, strict=True):
                    total.add_product(left, factor)
        for r, row_sums in enumerate(sums):
            for v, total in enumerate(row_sums):
                C[i + r, j + LANES * v] += total.get()

    return block


# Each shape keeps eight to twelve sums in registers, enough to hide the latency of a multiply-add.
block_4_by_12 = _block_product(4, 3)
block_4_by_8 = _block_product(4, 2)
block_8_by_4 = _block_product(8, 1)
block_1_by_8 = _block_product(1, 2)
SPARE_ROWS = 8
