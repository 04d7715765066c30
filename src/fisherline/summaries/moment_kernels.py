"""Sums of shifted rows and of their products, by class.

For row x of class k with weight w, and d = x - shift[k], the kernels add w to counts[k], w d to
sums[k], and w d d' to scatter[k] (to scatter[0] if there is one matrix), or only its diagonal to
squares[k]. The shift lies near the class mean, so removing the rest afterwards cancels no digits.
Rows with a negative code are skipped.
"""

import math

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.gram import add_gram
from fisherline.compiled.jit import Codes, Data, Floats, Floats2, Out, Out2, Out3, device, kernel
from fisherline.compiled.products import load_rows, row_address
from fisherline.compiled.simd import borrowed

_PILOT_ROWS = 8


@device
def _pilot_means(X: Data, codes: Array, weights: Array, shift: Array, seen: Array, mass: Array, row: Array) -> None:
    """The running mean of each class's first rows, which is exact for a constant column."""
    n_classes, width = shift.shape
    unfinished = n_classes
    for i in range(len(codes)):
        k = codes[i]
        weight = weights[i] if len(weights) else 1.0
        if k < 0 or weight == 0 or seen[k] == _PILOT_ROWS:
            continue
        load_rows(X, i, i + 1, row)
        seen[k] += 1
        mass[k] += weight
        share = weight / mass[k]
        for j in range(width):
            shift[k, j] += share * (row[0, j] - shift[k, j])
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
    X, chunk = borrowed((X, chunk))
    n_rows, width = len(codes), shift.shape[1]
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
                for j in range(width):
                    deviation = chunk[r, j] - shift[k, j]
                    sums[k, j] += weight * deviation
                    squares[k, j] += weight * deviation * deviation
                continue
            t = k if n_tiles > 1 else 0
            slot, root = int(filled[t]), math.sqrt(weight)
            for j in range(width):
                deviation = chunk[r, j] - shift[k, j]
                sums[k, j] += weight * deviation
                tiles[t, slot, j] = root * deviation
            filled[t] += 1
            if filled[t] == depth:
                fetched = max(fetched, stop)
                add_gram(tiles[t, :depth], scatter[t], row_address(X, fetched), depth * row_bytes)
                fetched += depth
                filled[t] = 0
    for t in range(n_tiles):
        add_gram(tiles[t, : int(filled[t])], scatter[t], row_address(X, fetched), row_bytes)


@kernel
def choose_sparse_shift(X: Data, codes: Codes, weights: Floats, shift: Out2, counts: Out) -> None:
    """The class mean where most of the class is non-zero, and 0 elsewhere.

    A column that is zero in half its rows has a variance of at least its squared mean, so it needs no shift.
    """
    values, columns, starts, width = X
    present = np.zeros(shift.shape)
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
    width = sums.shape[1]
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


@kernel
def add_fourth_powers(
    X: Data, codes: Codes, weights: Floats, means: Floats2, precisions: Floats2, chunk: Out2, totals: Out
) -> None:
    """totals[k] += w |z|^4, for z the row standardised within its class."""
    X, chunk = borrowed((X, chunk))
    n_rows, width = len(codes), means.shape[1]
    for start in range(0, n_rows, len(chunk)):
        stop = min(start + len(chunk), n_rows)
        load_rows(X, start, stop, chunk)
        for i in range(start, stop):
            k = codes[i]
            weight = weights[i] if len(weights) else 1.0
            if k < 0 or weight == 0:
                continue
            norm = 0.0
            for j in range(width):
                deviation = chunk[i - start, j] - means[k, j]
                norm += deviation * deviation * precisions[k, j]
            totals[k] += weight * norm * norm
