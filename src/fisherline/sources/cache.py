"""Blocks and frames kept in a temporary file. It has no name, so it vanishes however the process ends."""

import io
import mmap
import tempfile
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fisherline.arrays import Array, Csr
from fisherline.errors import InputError
from fisherline.rows.source import Block, joined

_WINDOW_BYTES = 2**26


class Spool:
    """Runs of bytes, each mapped only while it is in use, so that the file never counts as memory."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="fisherline-", buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.size = 0

    def put(self, pieces: list[Any]) -> tuple[int, int]:
        """Write buffers one after another, and return the place of the whole."""
        start = -(-self.size // mmap.ALLOCATIONGRANULARITY) * mmap.ALLOCATIONGRANULARITY
        try:
            self._file.seek(start)
            for piece in pieces:
                view = memoryview(piece).cast("B")
                while len(view):
                    view = view[self._file.write(view) :]
        except OSError as error:
            raise InputError(
                f"the temporary cache in {tempfile.gettempdir()} cannot be written ({error.strerror}). "
                "Free some space there, or name another folder in TMPDIR."
            ) from error
        self.size = self._file.tell()
        return start, self.size - start

    def get(self, place: tuple[int, int]) -> mmap.mmap:
        return mmap.mmap(self._file.fileno(), place[1], access=mmap.ACCESS_READ, offset=place[0])

    def put_frame(self, frame: Any) -> tuple[int, int]:
        buffer = io.BytesIO()
        frame.write_ipc(buffer, compression="uncompressed")
        return self.put([buffer.getbuffer()])

    def get_frame(self, place: tuple[int, int]) -> Any:
        import polars as pl

        return pl.read_ipc(self.get(place)[:])


class BlockCache:
    def __init__(self, spool: Spool | None = None) -> None:
        self._spool = spool or Spool()
        self._entries: list[tuple[tuple[int, int], list[tuple[Any, ...]], int, int]] = []

    def add(self, block: Block) -> None:
        X = Csr.of(block.X.to_scipy()) if isinstance(block.X, Csr) else block.X
        layouts, pieces, at = [], [], 0
        for array in (*block.vectors(), *(X[:3] if isinstance(X, Csr) else [X])):
            transposed = array.ndim == 2 and array.flags.f_contiguous
            layouts.append((array.shape, array.dtype, at, "F" if transposed else "C"))
            padding = bytes(-array.nbytes % 64)
            pieces += [np.ascontiguousarray(array.T if transposed else array).reshape(-1).view(np.uint8), padding]
            at += array.nbytes + len(padding)
        self._entries.append((self._spool.put(pieces), layouts, X.shape[1], block.start))

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, position: int) -> Block:
        place, layouts, width, start = self._entries[position]
        buffer = self._spool.get(place)
        # Empty vectors pass unchanged into samples of the block, where a view would keep all of it mapped.
        arrays: list[Array] = [
            np.ndarray(shape, dtype, buffer, at, order=order) if all(shape) else np.ndarray(shape, dtype, b"")
            for shape, dtype, at, order in layouts
        ]
        y, weights, offset, trials, *X = arrays
        return Block(X[0] if len(X) == 1 else Csr(X[0], X[1], X[2], width), y, weights, offset, trials, start)

    def mixed(self, random: np.random.Generator | None) -> Iterator[Block]:
        """Windows that each hold a slice of every block, so that a file sorted by label does no harm."""
        if random is None:
            yield from map(self.__getitem__, range(len(self)))
            return
        count = -(-self._spool.size // _WINDOW_BYTES)
        turns = random.integers(count, size=len(self))
        for window in random.permutation(count).tolist():
            slices = []
            for position, turn in enumerate(turns.tolist()):
                block, which = self[position], (window + turn) % count
                rows = np.arange(len(block) * which // count, len(block) * (which + 1) // count)
                slices += [block.take(rows)] if len(rows) else []
            if slices:
                yield replace(joined(slices), start=0)
