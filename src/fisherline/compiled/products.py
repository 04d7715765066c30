"""Xv, X'v and X'X on a tile of rows, for use inside kernels. Dense or sparse storage ends here.

A "padded" matrix has contiguous rows whose length is a multiple of `LANES`, and `SPARE_ROWS` extra rows
if it is written to.
"""

import math
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from fisherline.arrays import Array, Csr, Matrix
from fisherline.compiled.emitting import Code, Value, Variable, View, emitted
from fisherline.compiled.jit import device, inline
from fisherline.compiled.simd import (
    LANES,
    address_of,
    block_4_by_8,
    block_4_by_12,
    block_8_by_4,
    first_column,
)
from fisherline.compiled.tiles import clear, copy_rows, transpose
from fisherline.compiled.vectors import add_dots, add_multiples

# As a NumPy integer, so that Numba does not compile `add_product` again for the literal.
_IN_ONE_RUN: Any = np.int64(0)


def by_storage(dense: Any, sparse: Any) -> Any:
    """One device function from its two forms, chosen when the caller is compiled."""

    def either(X: Any, *args: Any) -> Any:
        raise NotImplementedError("a device function cannot be called from Python")

    @overload(either, jit_options={"forceinline": True, "no_cfunc_wrapper": True})
    def choose(X, *args):  # type: ignore[no-untyped-def]
        form = dense if isinstance(X, types.Array) else sparse
        return lambda X, *args: form(X, *args)

    return either


def aligned_zeros(*shape: int) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two. A load may run past the end."""
    size = math.prod(shape)
    buffer = np.zeros(size + 8 + LANES)
    skipped = -buffer.__array_interface__["data"][0] % 64 // 8 if size > 1024 else 0
    return buffer[skipped : skipped + size].reshape(shape)


def in_lanes(count: int) -> int:
    """Rounded up to whole vectors."""
    return -(-count // LANES) * LANES


def padded_transpose(weights: Array, sparse: bool) -> Array:
    """(m, p) weights as the (p, m) right-hand side of a product, padded unless m is 1 or the data sparse."""
    count, width = weights.shape
    W = aligned_zeros(width, count if sparse or count == 1 else in_lanes(count))
    W[:, :count] = weights.T
    return W


def tile_height(X: Matrix, count: int) -> int:
    """Rows of a tile that stays in the second-level cache, with `count` scores for each, while it is used twice."""
    if isinstance(X, Csr):
        return max(32, min(256, 4096 // count))
    entries = 8192 if is_row_major(X) else 24576
    return max(32, min(256, entries // max(X.shape[1], 2 * count) // 8 * 8))


def row_chunk(X: Matrix) -> Array:
    """A buffer for `load_rows`. Column-major data needs more rows at a time to be read in long runs."""
    width = max(X.shape[1], 1)
    least = max(1, min(8, 4096 // width)) if is_row_major(X) else 32
    return aligned_zeros(max(least, min(128, 512 // width // 8 * 8)), X.shape[1])


def is_row_major(X: Matrix) -> bool:
    return isinstance(X, Csr) or X.strides[1] == X.itemsize


@device
def add_product(A: Array, B: Array, C: Array, ahead: int, n_bytes: int, stride: int) -> None:
    """C += A @ B for padded B and C, while `n_bytes` at the address `ahead` are fetched.

    With a `stride`, as many runs of that length are fetched as A has columns, that far apart.
    """
    n_rows, depth = A.shape
    width = B.shape[1]
    if n_rows == 0 or depth == 0:
        return
    height = 8 if width == LANES else 4
    advance = n_bytes // ((n_rows + height - 1) // height)
    step = stride if stride else advance // depth + 1
    j = 0
    while j < width:
        # Sixteen columns are faster as two blocks of eight than as twelve and four.
        span = 8 if width - j == 16 else min(12, width - j)
        for i in range(0, n_rows, height):
            if span == 12:
                block_4_by_12(A, B, C, i, j, ahead, step)
            elif span == 8:
                block_4_by_8(A, B, C, i, j, ahead, step)
            else:
                block_8_by_4(A, B, C, i, j, ahead, step)
            ahead += advance
        j += span
        step = advance = 0


@device
def _dense_scores(X: Array, start: int, stop: int, W: Array, out: Array, share: float) -> None:
    tile, (row_bytes, column_bytes), ahead = X[start:stop], X.strides, address_of(X) + stop * X.strides[0]
    run = int((stop - start) * row_bytes * share)
    if W.shape[1] > 1 and column_bytes == X.itemsize:
        add_product(tile, W, out, ahead, run, _IN_ONE_RUN)
    elif W.shape[1] > 1:
        add_product(tile, W, out, address_of(tile) + 32 * row_bytes, (stop - start) * row_bytes, column_bytes)
    elif column_bytes == X.itemsize:
        add_dots(tile, first_column(W), first_column(out), ahead, int(row_bytes * share), int(row_bytes * share))
    else:
        add_multiples(tile.T, first_column(W), first_column(out), ahead, column_bytes, run)


@emitted
def _gather(code: Code, values: View, columns: View, first: Value, last: Value, W: View, out: View, i: Value) -> None:
    """out[i] += the entries from `first` to `last` times their rows of a padded W."""
    with code.loop(0, W.shape[1], 2 * LANES) as k:
        # An odd last vector is worked out twice.
        places = k, (k + LANES).at_most(W.shape[1] - LANES)
        sums = [Variable(out[i, place]) for place in places]
        with code.loop(first, last) as entry:
            value, j = values.item(entry).spread(), columns.item(entry)
            for place, total in zip(places, sums, strict=True):
                total.add_product(value, W[j, place])
        for place, total in zip(places, sums, strict=True):
            out[i, place] = total.get()


@emitted
def _scatter(code: Code, values: View, columns: View, first: Value, last: Value, R: View, i: Value, out: View) -> None:
    """Add each entry times R[i] to its row of a padded `out`."""
    with code.loop(first, last) as entry:
        value, j = values.item(entry).spread(), columns.item(entry)
        with code.loop(0, R.shape[1], LANES) as k:
            out[j, k] = out[j, k].plus_product(value, R[i, k])


@device
def _sparse_scores(X: Any, start: int, stop: int, W: Array, out: Array, share: float) -> None:
    values, columns, starts, _ = X
    for i in range(start, stop):
        if W.shape[1] == 1:
            flat = first_column(W)
            total = 0.0
            for entry in range(starts[i], starts[i + 1]):
                total += values[entry] * flat[columns[entry]]
            out[i - start, 0] += total
        elif W.shape[1] % LANES == 0:
            _gather(values, columns, starts[i], starts[i + 1], W, out, i - start)
        else:
            for entry in range(starts[i], starts[i + 1]):
                value, j = values[entry], columns[entry]
                for k in range(W.shape[1]):
                    out[i - start, k] += value * W[j, k]


# out += X[start:stop] @ W, while the first `share` of the next tile is fetched. W and out are padded for dense X.
add_scores = by_storage(_dense_scores, _sparse_scores)


@device
def _dense_transposed(X: Array, start: int, stop: int, R: Array, out: Array) -> None:
    tile, (row_bytes, column_bytes), half = X[start:stop], X.strides, (stop - start) * X.strides[0] // 2
    ahead = address_of(X) + stop * row_bytes + half
    if R.shape[1] > 1:
        add_product(tile.T, R, out, ahead, half, _IN_ONE_RUN)
    elif column_bytes == X.itemsize:
        add_multiples(tile, first_column(R), first_column(out), ahead, row_bytes // 2, row_bytes // 2)
    else:
        add_dots(tile.T, first_column(R), first_column(out), ahead, column_bytes, half)


@device
def _sparse_transposed(X: Any, start: int, stop: int, R: Array, out: Array) -> None:
    values, columns, starts, _ = X
    flat = first_column(out)
    for i in range(start, stop):
        if R.shape[1] == 1:
            factor = R[i - start, 0]
            for entry in range(starts[i], starts[i + 1] if factor != 0 else starts[i]):
                flat[columns[entry]] += factor * values[entry]
        elif R.shape[1] % LANES == 0:
            _scatter(values, columns, starts[i], starts[i + 1], R, i - start, out)
        else:
            for entry in range(starts[i], starts[i + 1]):
                value, j = values[entry], columns[entry]
                for k in range(R.shape[1]):
                    out[j, k] += value * R[i - start, k]


# out += X[start:stop]' @ R, while the second half of the next tile is fetched. R and out are padded for dense X.
add_transposed = by_storage(_dense_transposed, _sparse_transposed)


@device
def _dense_rows(X: Array, start: int, stop: int, out: Array) -> None:
    if X.strides[1] == X.itemsize:
        copy_rows(X[start:stop], out, None)
    else:
        # The processor cannot follow one stream per column, so the next rows are fetched by hand.
        transpose(X[start:stop].T, out, (stop - start) * X.strides[0])


@device
def _sparse_rows(X: Any, start: int, stop: int, out: Array) -> None:
    values, columns, starts, width = X
    for i in range(start, stop):
        for j in range(width):
            out[i - start, j] = 0.0
        for entry in range(starts[i], starts[i + 1]):
            out[i - start, columns[entry]] += values[entry]


# out[: stop - start] = X[start:stop], as dense float64 rows.
load_rows = by_storage(_dense_rows, _sparse_rows)


@inline
def _dense_columns(X: Array, start: int, stop: int, out: Array, ahead: int) -> None:
    if X.strides[1] == X.itemsize:
        transpose(X[start:stop], out, ahead)
    else:
        copy_rows(X[start:stop].T, out, ahead)


@device
def _sparse_columns(X: Any, start: int, stop: int, out: Array, ahead: int) -> None:
    values, columns, starts, _ = X
    clear(out)
    for i in range(start, stop):
        for entry in range(starts[i], starts[i + 1]):
            out[columns[entry], i - start] += values[entry]


# out[:, : stop - start] = X[start:stop].T, for a contiguous `out`, while what lies `ahead` bytes later is fetched.
load_columns = by_storage(_dense_columns, _sparse_columns)


@inline
def _dense_address(X: Array, row: int) -> int:
    return address_of(X) + row * X.strides[0]


@inline
def _sparse_address(X: Any, row: int) -> int:
    return address_of(X[0])


# Where to prefetch a row from. Sparse rows are short and sequential, so the processor needs no hint.
row_address = by_storage(_dense_address, _sparse_address)
