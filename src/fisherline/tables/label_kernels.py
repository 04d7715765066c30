"""Distinct values of a fixed-width array by hashing, where sorting would cost more than the fit."""

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import OutCodes, OutPositions, Words2, kernel


@kernel
def _number_records(records: Words2, table: OutCodes, firsts: OutPositions, codes: OutCodes) -> int:
    count, mask = 0, np.uint64(len(table) - 1)
    for i in range(len(records)):
        mixed = np.uint64(0)
        for j in range(records.shape[1]):
            mixed = (mixed + np.uint64(records[i, j])) * np.uint64(0x9E3779B97F4A7C15)
        slot = mixed >> np.uint64(48)
        while True:
            code = table[slot]
            if code < 0:
                if count == len(firsts):
                    return -1
                table[slot] = code = count
                firsts[count] = i
                count += 1
                break
            first, difference = np.uint64(firsts[np.uint64(code)]), 0
            for j in range(records.shape[1]):
                difference |= records[i, j] ^ records[first, j]
            if difference == 0:
                break
            slot = (slot + np.uint64(1)) & mask
        codes[i] = code
    return count


def distinct_records(values: Array, most: int) -> tuple[Array, Array] | None:
    """The first row with each bit pattern, and each row's number among those; None if there are over `most`."""
    if values.itemsize % 4:
        values = values.astype(f"S{values.itemsize // 4 * 4 + 4}" if values.dtype.kind == "S" else np.float32)
    records = np.ascontiguousarray(values).view(np.uint32).reshape(len(values), -1)
    firsts, codes = np.empty(most, np.int64), np.empty(len(values), np.int32)
    count = _number_records(records, np.full(2**16, -1, np.int32), firsts, codes)
    return None if count < 0 else (firsts[:count], codes)
