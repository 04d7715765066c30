"""Random numbers inside kernels."""

from typing import Any

import numpy as np

from fisherline.compiled.jit import inline


@inline
def random_bits(count: int) -> Any:
    """64 bits that depend on `count` alone (SplitMix64), so that no draw waits for the one before."""
    bits = np.uint64(count) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inline
def random_share(count: int) -> Any:
    """A float32 from 0 up to 1."""
    return np.float32(np.int32(random_bits(count) >> np.uint64(40))) * np.float32(2.0**-24)


def first_count(generator: np.random.Generator) -> int:
    """Where a kernel starts to count. Two starts are too far apart for their draws to overlap."""
    return int(generator.integers(1 << 62))
