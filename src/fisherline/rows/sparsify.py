"""A dense matrix that is mostly zeros, such as indicators, as sparse rows for fits that make many passes."""

import numpy as np

from fisherline.arrays import Csr, Matrix, is_readable
from fisherline.compiled.jit import Data, Out, Out2, OutCodes, OutPositions, kernel
from fisherline.compiled.products import load_rows, row_chunk

_MOST_DENSITY = 0.17
_LEAST_ENTRIES = 2**17
_ENTRY_BYTES = 12
_SMALL_BYTES = 2**23


@kernel
def _compress(X: Data, chunk: Out2, values: Out, columns: OutCodes, starts: OutPositions) -> bool:
    """False if the entries do not fit."""
    count, width = np.uint64(0), chunk.shape[1]
    for start in range(0, len(starts) - 1, len(chunk)):
        stop = min(start + len(chunk), len(starts) - 1)
        load_rows(X, start, stop, chunk)
        for i in range(stop - start):
            if count + width > len(values):
                return False
            for j in range(width):
                values[count], columns[count] = chunk[i, j], j
                count += np.uint64(chunk[i, j] != 0)
            starts[start + i + 1] = count
    return True


def sparsified(X: Matrix) -> Matrix:
    """X itself, unless the sparse copy is both worth making and small: a tenth of X, or a few megabytes."""
    if isinstance(X, Csr) or X.size < _LEAST_ENTRIES or not is_readable(X):
        return X
    probe = X[:: max(1, len(X) // 256)]
    density = np.count_nonzero(probe) / probe.size
    room = int(1.15 * density * X.size) + 2 * X.shape[1]
    if density > _MOST_DENSITY or room * _ENTRY_BYTES > max(X.nbytes / 10, _SMALL_BYTES):
        return X
    values, columns, starts = np.empty(room), np.empty(room, np.int32), np.zeros(len(X) + 1, np.int64)
    if not _compress(X, row_chunk(X), values, columns, starts):
        return X
    return Csr(values[: starts[-1]], columns[: starts[-1]].view(np.uint32), starts.view(np.uint64), X.shape[1])
