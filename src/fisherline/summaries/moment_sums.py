"""Runs the kernels of `moment_kernels` on a block. Importing this loads Numba."""

import numpy as np

from fisherline.arrays import Array, Csr
from fisherline.compiled.gram import gram_depth, gram_width
from fisherline.compiled.products import aligned_zeros, in_lanes, is_row_major, row_chunk
from fisherline.rows.source import Block
from fisherline.summaries import moment_kernels as kernels

# Above this share of stored entries, dense tiles beat products entry by entry.
_DENSE_ENOUGH = 0.2


def moment_sums(block: Block, n_classes: int, n_matrices: int) -> tuple[Array, Array, Array]:
    """Counts, means and scatter: one matrix, one for each class, or with none of them each class's diagonal."""
    X, (n_rows, width) = block.X, block.X.shape
    padded, counts = gram_width(width), np.zeros(n_classes)
    shift, sums, squares = aligned_zeros(3, n_classes, in_lanes(width))
    upper = aligned_zeros(n_matrices, padded, padded)
    if isinstance(X, Csr) and X.size < _DENSE_ENOUGH * n_rows * width:
        kernels.choose_sparse_shift(X, block.y, block.weights, shift, counts, np.zeros(shift.shape))
        kernels.add_sparse_moments(X, block.y, block.weights, shift, sums, squares, upper)
    else:
        tiles = aligned_zeros(n_matrices, min(n_rows // max(n_matrices, 1) + 1, gram_depth(padded)), padded)
        chunk, row_bytes = row_chunk(X), 0 if isinstance(X, Csr) else X.strides[0]
        if is_row_major(X) and len(block.weights) > 1000 and np.count_nonzero(block.weights) < n_rows / 2:
            # Most rows are skipped, so their neighbours are not worth loading or prefetching.
            chunk, row_bytes = chunk[:1], 0
        scratch = tiles, chunk, np.zeros((3, n_classes))
        kernels.add_tiled_moments(X, block.y, block.weights, shift, counts, sums, squares, upper, *scratch, row_bytes)
    with np.errstate(all="ignore"):
        rest = sums[:, :width] / np.where(counts > 0, counts, 1)[:, None]
        if n_matrices == 0:
            return counts, shift[:, :width] + rest, np.maximum(squares[:, :width] - rest * sums[:, :width], 0)
        scatter = np.empty((n_matrices, width, width))
        kernels.finish_scatter(upper, counts, sums, scatter)
        return counts, shift[:, :width] + rest, scatter


def sparse_shift(block: Block, n_classes: int) -> Array:
    shift, present = np.zeros((2, n_classes, block.X.shape[1]))
    kernels.choose_sparse_shift(block.X, block.y, block.weights, shift, np.zeros(n_classes), present)
    return shift


def fourth_powers(block: Block, means: Array, precisions: Array) -> Array:
    """Each class's sum of |z|^4, for z a row standardised within it."""
    totals, padded = np.zeros(len(means)), aligned_zeros(2, len(means), in_lanes(means.shape[1]))
    padded[:, :, : means.shape[1]] = means, precisions
    kernels.add_fourth_powers(block.X, block.y, block.weights, padded[0], padded[1], row_chunk(block.X), totals)
    return totals
