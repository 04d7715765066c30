"""Rows dealt into folds for cross-validation."""

import numpy as np

from fisherline.arrays import Array


def stratified_folds(codes: Array, count: int, seed: int | None = 0) -> list[Array]:
    """Each class is dealt evenly, in random order. A class may have fewer rows than there are folds."""
    shuffled = np.random.default_rng(seed).permutation(len(codes))
    dealt = shuffled[np.argsort(codes[shuffled].astype(np.int16), kind="stable")]
    return [np.sort(dealt[fold::count]) for fold in range(min(count, len(codes)))]
