"""LAPACK's Cholesky solve, for use inside kernels."""

from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

# A named symbol, unlike a function pointer, lets the kernels that call it be cached.
_DPOSV = "fisherline_dposv"
llvmlite.binding.add_symbol(_DPOSV, get_cython_function_address("scipy.linalg.cython_lapack", "dposv"))


@intrinsic
def solve_positive(_: Any, matrix: Any, order: Any, right: Any) -> Any:
    """Solve in place with the first `order` rows and columns, whose upper triangle becomes their factor.

    False if they are not positive definite.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        byte, whole = ir.IntType(8), ir.IntType(32)
        A, b = (context.make_array(signature.args[at])(context, builder, args[at]) for at in (0, 2))
        n, stride = (builder.trunc(size, whole) for size in (args[1], builder.extract_value(A.shape, 1)))
        side, n, one, stride, failed = (
            cgutils.alloca_once_value(builder, value) for value in (byte(ord("L")), n, whole(1), stride, whole(0))
        )
        pointers = [
            builder.bitcast(each, byte.as_pointer()) for each in (side, n, one, A.data, stride, b.data, n, failed)
        ]
        kind = ir.FunctionType(ir.VoidType(), [byte.as_pointer()] * len(pointers))
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _DPOSV), pointers)
        return builder.icmp_signed("==", builder.load(failed), whole(0))

    return types.boolean(matrix, types.int64, right), emit
