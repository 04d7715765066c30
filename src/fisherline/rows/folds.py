"""Rows dealt into folds for cross-validation."""

import numpy as np

from fisherline.arrays import Array


def stratified_folds(codes: Array, count: int, seed: int | None = 0, weights: Array | None = None) -> list[Array]:
    """Each class is dealt evenly, in random order. A class may have fewer rows than there are folds.

    Rows of weight 0 are in no fold.
    """
    shuffled = np.random.default_rng(seed).permutation(len(codes) if weights is None else np.flatnonzero(weights))
    dealt = shuffled[np.argsort(codes[shuffled].astype(np.int16), kind="stable")]
    return [np.sort(dealt[fold::count]) for fold in range(min(count, len(dealt)))]


def random_folds(weights: Array, count: int, seed: int | None = 0) -> list[Array]:
    return stratified_folds(np.zeros(len(weights), np.int16), count, seed, weights)
