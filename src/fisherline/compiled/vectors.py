"""A matrix with contiguous rows times a vector, on either side, four rows at a time.

For each row i, both also fetch `n_bytes` at the address `ahead + i * stride`.
"""

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import device, inline
from fisherline.compiled.simd import known_contiguous, prefetch


@inline
def _four_rows(A: Array, i: int, ahead: int, stride: int, n_bytes: int) -> tuple[Array, Array, Array, Array]:
    """Past the end, the last row repeats."""
    if stride == n_bytes:
        for line in range(0, 4 * n_bytes, 64):
            prefetch(ahead + i * stride + line)
    else:
        for r in range(i, i + 4):
            for line in range(0, n_bytes, 64):
                prefetch(ahead + r * stride + line)
    last = len(A) - 1
    return (
        known_contiguous(A[i]),
        known_contiguous(A[min(i + 1, last)]),
        known_contiguous(A[min(i + 2, last)]),
        known_contiguous(A[min(i + 3, last)]),
    )


@device
def add_dots(A: Array, v: Array, out: Array, ahead: int, stride: int, n_bytes: int) -> None:
    """out += A v. `out` needs three spare entries."""
    for i in range(0, len(A), 4):
        a, b, c, d = _four_rows(A, i, ahead, stride, n_bytes)
        first = second = third = fourth = 0.0
        for j in range(len(a)):
            first += a[j] * v[j]
            second += b[j] * v[j]
            third += c[j] * v[j]
            fourth += d[j] * v[j]
        at = np.uint64(i)
        out[at] += first
        out[at + np.uint64(1)] += second
        out[at + np.uint64(2)] += third
        out[at + np.uint64(3)] += fourth


@device
def add_multiples(A: Array, v: Array, out: Array, ahead: int, stride: int, n_bytes: int) -> None:
    """out += A' v."""
    for i in range(0, len(A), 4):
        a, b, c, d = _four_rows(A, i, ahead, stride, n_bytes)
        left = len(A) - i
        first, second = v[i], v[i + 1] if left > 1 else 0.0
        third, fourth = v[i + 2] if left > 2 else 0.0, v[i + 3] if left > 3 else 0.0
        for j in range(len(a)):
            out[j] += first * a[j] + second * b[j] + third * c[j] + fourth * d[j]
