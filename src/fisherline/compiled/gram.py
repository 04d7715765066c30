"""The Gram matrix of a tile of rows, for use inside kernels."""

from typing import Any

import llvmlite.binding
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic

from fisherline.arrays import Array
from fisherline.compiled.jit import device
from fisherline.compiled.simd import address_of, block_4_by_8, block_4_by_12

# A named symbol, unlike a function pointer, lets the kernels that call it be cached.
_DSYRK = "fisherline_dsyrk"
llvmlite.binding.add_symbol(_DSYRK, get_cython_function_address("scipy.linalg.cython_blas", "dsyrk"))

_BLAS_WIDTH = 256


def gram_width(columns: int) -> int:
    """The padded width of a tile and of its Gram matrix."""
    width = max(8, -(-columns // 4) * 4)
    # Rows a multiple of 256 bytes apart would compete for the same few cache sets.
    return width + 4 if width % 32 == 0 else width


def gram_depth(width: int) -> int:
    """Rows to collect in a tile before `add_gram`."""
    return 512 if width > _BLAS_WIDTH else 96


@intrinsic
def _blas_gram(_: Any, tile: Any, depth: Any, width: Any, G: Any) -> Any:
    """dsyrk on two addresses. Fortran's lower triangle is our upper one."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        byte = ir.IntType(8)

        def reference(value: Any) -> Any:
            return builder.bitcast(cgutils.alloca_once_value(builder, value), byte.as_pointer())

        rows, result = (builder.inttoptr(address, byte.as_pointer()) for address in (args[0], args[3]))
        k, n = (reference(builder.trunc(size, ir.IntType(32))) for size in args[1:3])
        one = reference(ir.DoubleType()(1))
        kind = ir.FunctionType(ir.VoidType(), [byte.as_pointer()] * 10)
        dsyrk = cgutils.get_or_insert_function(builder.module, kind, _DSYRK)
        builder.call(dsyrk, [reference(byte(ord("L"))), reference(byte(ord("N"))), n, k, one, rows, n, one, result, n])
        return context.get_dummy_value()

    return types.void(*[types.int64] * 4), emit


@device
def add_gram(tile: Array, G: Array, ahead: int, n_bytes: int) -> None:
    """Add tile' tile to the upper triangle of G, while `n_bytes` at `ahead` are fetched.

    What lies under the diagonal is left undefined.
    """
    depth, width = tile.shape
    if width > _BLAS_WIDTH:
        _blas_gram(address_of(tile), depth, width, address_of(G))
        return
    step = n_bytes // max(1, depth * (width * (width + 12) // 96)) + 1
    columns = tile.T
    j = 0
    while j < width:
        span = 12 if (width - j) % 12 == 0 else 8
        for i in range(0, j + span, 4):
            if span == 12:
                block_4_by_12(columns, tile, G, i, j, ahead, step)
            else:
                block_4_by_8(columns, tile, G, i, j, ahead, step)
            ahead += depth * step
        j += span
