"""The sum of scattered rows of a narrow matrix, in one vector register. LLVM leaves so short a loop scalar."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

COLUMNS = 4

_SINGLES = ir.VectorType(ir.FloatType(), COLUMNS)
_DOUBLES = ir.VectorType(ir.DoubleType(), COLUMNS)


@intrinsic
def sum_rows(_: Any, matrix: Any, offsets: Any, first: Any, stride: Any, count: Any, column: Any, target: Any) -> Any:
    """Store at the address `target`, as float64, the sum of `COLUMNS` entries from `column` on, over `count` rows.

    `matrix` is contiguous float32, and row i begins offsets[first + i * stride] entries into it.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = builder.gep(context.make_array(matrix)(context, builder, args[0]).data, [args[5]])
        places = builder.gep(context.make_array(offsets)(context, builder, args[1]).data, [args[2]])
        total = cgutils.alloca_once_value(builder, _SINGLES(None))
        with cgutils.for_range(builder, args[4]) as loop:
            offset = builder.load(builder.gep(places, [builder.mul(loop.index, args[3])]))
            row = builder.bitcast(builder.gep(values, [offset]), _SINGLES.as_pointer())
            builder.store(builder.fadd(builder.load(total), builder.load(row, align=4)), total)
        builder.store(builder.fpext(builder.load(total), _DOUBLES), builder.inttoptr(args[6], _DOUBLES.as_pointer()), 8)
        return context.get_dummy_value()

    return types.void(matrix, offsets, *[types.int64] * 5), emit
