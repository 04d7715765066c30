"""The array types that the layers exchange."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


class Csr(NamedTuple):
    """Compressed sparse rows that slice without copying and pass into kernels as they are.

    `starts` points into the whole of `values` and `columns`. Indices are unsigned, which spares
    compiled code the test for negative positions.
    """

    values: Array
    columns: Array
    starts: Array
    width: int

    @classmethod
    def of(cls, matrix: Any) -> "Csr":
        """From any SciPy sparse matrix or array."""
        matrix = matrix.tocsr()
        dtype = np.float32 if matrix.dtype == np.float32 else np.float64
        return cls(
            np.ascontiguousarray(matrix.data, dtype),
            np.ascontiguousarray(matrix.indices, np.int32).view(np.uint32),
            matrix.indptr.astype(np.uint64),
            int(matrix.shape[1]),
        )

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.width

    @property
    def size(self) -> int:
        """The number of stored entries."""
        return int(self.starts[-1] - self.starts[0])

    def to_scipy(self) -> Any:
        from scipy.sparse import csr_array

        first, last = self.starts[0], self.starts[-1]
        starts = (self.starts - first).astype(np.int32 if self.size < 2**31 else np.int64)
        return csr_array((self.values[first:last], self.columns[first:last].view(np.int32), starts), shape=self.shape)


Matrix: TypeAlias = Array | Csr


def row_range(X: Matrix, start: int, stop: int) -> Matrix:
    """A view of consecutive rows."""
    return Csr(X.values, X.columns, X.starts[start : stop + 1], X.width) if isinstance(X, Csr) else X[start:stop]


def take_rows(X: Matrix, index: Array) -> Matrix:
    """A copy of the chosen rows."""
    if isinstance(X, Csr):
        return Csr.of(X.to_scipy()[index])
    # `take` is several times faster on short rows, but would first copy an array that is not contiguous.
    return X.take(index, axis=0) if X.flags.c_contiguous and np.asarray(index).dtype.kind in "iu" else X[index]


def stacked(parts: list[Matrix]) -> Matrix:
    """Matrices one under another; sparse if any of them is."""
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate([np.asarray(part) for part in parts])
    from scipy.sparse import csr_array, vstack

    return Csr.of(vstack([part.to_scipy() if isinstance(part, Csr) else csr_array(part) for part in parts], "csr"))


def is_readable(X: Matrix) -> bool:
    """Whether kernels can read X as it is: floats, in contiguous rows or columns."""
    if isinstance(X, Csr):
        return True
    return X.dtype in (np.float64, np.float32) and X.flags.aligned and (X.itemsize in X.strides or X.size == 0)


def as_floats(X: Matrix) -> Matrix:
    """X itself if kernels can read it, or else a copy that they can."""
    if isinstance(X, Csr) or is_readable(X):
        return X
    # Single precision holds every 8- and 16-bit value exactly.
    return X.astype(np.float32 if X.itemsize <= 2 or X.dtype.char == "f" else np.float64, order="K")


def as_dense(X: Matrix) -> Array:
    return np.asarray(X.to_scipy().toarray() if isinstance(X, Csr) else X, dtype=np.float64)
