"""Sums of shifted rows and of their products, by class.

For row x of class k with weight w, and d = x - shift[k], the kernels add w to counts[k], w d to
sums[k], and w d d' to scatter[k] (to scatter[0] if there is one matrix), or only its diagonal to
squares[k]. The shift lies near the class mean, so removing the rest afterwards cancels no digits.
Rows with a negative code are skipped. Shifts, sums and squares have rows of whole vectors, whose spare entries
end up meaningless.
"""

import math

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.emitting import LANES, Code, Value, Variable, View, emitted
from fisherline.compiled.gram import add_gram
from fisherline.compiled.jit import Codes, Data, Floats, Floats2, Out, Out2, Out3, device, kernel
from fisherline.compiled.products import load_rows, row_address
from fisherline.compiled.simd import borrowed

_PILOT_ROWS = 8


@emitted
def _move_towards(code: Code, row: View, share: Value, shift: View, k: Value) -> None:
    with code.loop(0, shift.shape[1], LANES) as j:
        shift[k, j] += (row[0, j] - shift[k, j]) * share.spread()


@emitted
def _add_squares(
    code: Code, chunk: View, r: Value, k: Value, weight: Value, shift: View, sums: View, squares: View, ahead: Value
) -> None:
    with code.loop(0, shift.shape[1], LANES) as j:
        code.prefetch(ahead + j * 8)
        deviation = chunk[r, j] - shift[k, j]
        weighted = deviation * weight.spread()
        sums[k, j] += weighted
        squares[k, j] = squares[k, j].plus_product(weighted, deviation)


@emitted
def _add_to_tile(
    code: Code,
    chunk: View,
    r: Value,
    k: Value,
    weight: Value,
    root: Value,
    shift: View,
    sums: View,
    tiles: View,
    t: Value,
    slot: Value,
) -> None:
    with code.loop(0, shift.shape[1], LANES) as j:
        deviation = chunk[r, j] - shift[k, j]
        sums[k, j] = sums[k, j].plus_product(deviation, weight.spread())
        tiles[t, slot, j] = deviation * root.spread()


@device
def _pilot_means(X: Data, codes: Array, weights: Array, shift: Array, seen: Array, mass: Array, row: Array) -> None:
    """The running mean of each class's first rows, which is exact for a constant column."""
    unfinished = len(shift)
    for i in range(len(codes)):
        k = codes[i]
        weight = weights[i] if len(weights) else 1.0
        if k < 0 or weight == 0 or seen[k] == _PILOT_ROWS:
            continue
        load_rows(X, i, i + 1, row)
        seen[k] += 1
        mass[k] += weight
        share = weight / mass[k]
        _move_towards(row, share, shift, k)
        unfinished -= seen[k] == _PILOT_ROWS
        if unfinished == 0:
            break


@kernel
def add_tiled_moments(
    X: Data,
    codes: Codes,
    weights: Floats,
    shift: Out2,
    counts: Out,
    sums: Out2,
    squares: Out2,
    scatter: Out3,
    tiles: Out3,
    chunk: Out2,
    tallies: Out2,
    row_bytes: int,
) -> None:
    """Rows wait in their class's tile until it is full. `shift` is chosen here.

    `tiles`, `chunk` and the zeroed `tallies` (3, K) are scratch; allocating here would be slow to compile.
    """
    X, chunk, tiles, scatter = borrowed((X, chunk, tiles, scatter))
    n_rows = len(codes)
    n_tiles, depth, _ = tiles.shape
    _pilot_means(X, codes, weights, shift, tallies[0], tallies[1], chunk)
    filled = tallies[2]
    fetched = min(n_rows, len(chunk))
    for start in range(0, n_rows, len(chunk)):
        stop = min(start + len(chunk), n_rows)
        loaded = False
        for i in range(start, stop):
            k, r = codes[i], i - start
            weight = weights[i] if len(weights) else 1.0
            if k < 0 or weight == 0:
                continue
            if not loaded:
                load_rows(X, start, stop, chunk)
                loaded = True
            counts[k] += weight
            if n_tiles == 0:
                _add_squares(chunk, r, k, weight, shift, sums, squares, row_address(X, i + 2 * len(chunk)))
                continue
            t = k if n_tiles > 1 else 0
            root = 1.0 if weight == 1 else math.sqrt(weight)
            _add_to_tile(chunk, r, k, weight, root, shift, sums, tiles, t, int(filled[t]))
            filled[t] += 1
            if filled[t] == depth:
                fetched = max(fetched, stop)
                add_gram(tiles[t, :depth], scatter[t], row_address(X, fetched), depth * row_bytes)
                fetched += depth
                filled[t] = 0
    for t in range(n_tiles):
        add_gram(tiles[t, : int(filled[t])], scatter[t], row_address(X, fetched), row_bytes)


@kernel
def choose_sparse_shift(X: Data, codes: Codes, weights: Floats, shift: Out2, counts: Out, present: Out2) -> None:
    """The class mean where most of the class is non-zero, and 0 elsewhere.

    A column that is zero in half its rows has a variance of at least its squared mean, so it needs no shift.
    `present` is zeroed scratch.
    """
    values, columns, starts, width = X
    for i in range(len(codes)):
        k = codes[i]
        weight = weights[i] if len(weights) else 1.0
        if k < 0 or weight == 0:
            continue
        counts[k] += weight
        for entry in range(starts[i], starts[i + 1]):
            shift[k, columns[entry]] += weight * values[entry]
            present[k, columns[entry]] += weight
    for k in range(len(counts)):
        for j in range(width):
            shift[k, j] = shift[k, j] / counts[k] if present[k, j] > 0.5 * counts[k] else 0.0


@kernel
def add_sparse_moments(
    X: Data, codes: Codes, weights: Floats, shift: Floats2, sums: Out2, squares: Out2, scatter: Out3
) -> None:
    """Work per row is the square of its entries plus its class's shifted columns, which are sorted."""
    values, columns, starts, width = X
    n_classes = len(shift)
    shifted = np.empty((n_classes, width + 1), np.uint32)
    for k in range(n_classes):
        count = 0
        for j in range(width):
            if shift[k, j] != 0:
                shifted[k, count] = j
                count += 1
        shifted[k, count] = width
    where, deviations = np.empty(width, np.uint32), np.empty(width)
    for i in range(len(codes)):
        k = codes[i]
        weight = weights[i] if len(weights) else 1.0
        if k < 0 or weight == 0:
            continue
        entry, stop, other, count = np.int64(starts[i]), np.int64(starts[i + 1]), 0, 0
        while entry < stop or shifted[k, other] < width:
            j = min(columns[entry], shifted[k, other]) if entry < stop else shifted[k, other]
            stored = entry < stop and columns[entry] == j
            where[count], deviations[count] = j, (values[entry] if stored else 0.0) - shift[k, j]
            entry += stored
            other += shifted[k, other] == j
            count += 1
        t = k if len(scatter) > 1 else 0
        for a in range(count):
            j, weighted = where[a], weight * deviations[a]
            sums[k, j] += weighted
            if len(scatter) == 0:
                squares[k, j] += weighted * deviations[a]
                continue
            for b in range(a, count):
                scatter[t, j, where[np.uint64(b)]] += weighted * deviations[np.uint64(b)]


@kernel
def finish_scatter(upper: Out3, counts: Floats, sums: Floats2, out: Out3) -> None:
    """Move the scatter from the shift to the mean, and fill both triangles of `out`."""
    width = out.shape[1]
    for k in range(len(counts)):
        t = k if len(upper) > 1 else 0
        for i in range(width):
            if sums[k, i] != 0:
                rest = sums[k, i] / counts[k]
                for j in range(np.uint64(i), np.uint64(width)):
                    upper[t, i, j] -= rest * sums[k, j]
    for t in range(len(upper)):
        for first in range(0, width, 16):
            for j in range(first, width):
                for i in range(first, min(first + 16, j + 1)):
                    out[t, i, j] = out[t, j, i] = upper[t, i, j]


@emitted
def _squared_length(code: Code, chunk: View, r: Value, k: Value, means: View, precisions: View, ahead: Value) -> Value:
    """Lanes past the row's end hold another row's values, and are left out."""
    total = Variable(code.vector(0.0))
    with code.loop(0, means.shape[1], LANES) as j:
        code.prefetch(ahead + j * 8)
        deviation = (chunk[r, j] - means[k, j]).where(precisions[k, j].test(">", 0.0), 0.0)
        total.add_product(deviation * precisions[k, j], deviation)
    return total.get().total()


@kernel
def add_fourth_powers(
    X: Data, codes: Codes, weights: Floats, means: Floats2, precisions: Floats2, chunk: Out2, totals: Out
) -> None:
    """totals[k] += w |z|^4, for z the row standardised within its class."""
    X, chunk = borrowed((X, chunk))
    n_rows = len(codes)
    for start in range(0, n_rows, len(chunk)):
        stop = min(start + len(chunk), n_rows)
        load_rows(X, start, stop, chunk)
        for i in range(start, stop):
            k = codes[i]
            weight = weights[i] if len(weights) else 1.0
            if k < 0 or weight == 0:
                continue
            norm = _squared_length(chunk, i - start, k, means, precisions, row_address(X, i + 2 * len(chunk)))
            totals[k] += weight * norm * norm
