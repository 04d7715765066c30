"""Rows dealt into folds for cross-validation."""

import heapq
import itertools

import numpy as np

from fisherline.arrays import Array


def stratified_folds(codes: Array, count: int, seed: int | None = 0, weights: Array | None = None) -> list[Array]:
    """Each class is dealt evenly, in random order. A class may have fewer rows than there are folds.

    Rows of weight 0 are in no fold.
    """
    shuffled = np.random.default_rng(seed).permutation(len(codes) if weights is None else np.flatnonzero(weights))
    dealt = shuffled[np.argsort(codes[shuffled].astype(np.int16), kind="stable")]
    return [np.sort(dealt[fold::count]) for fold in range(min(count, len(dealt)))]


def _against_the_rest(folds: list[Array]) -> list[tuple[Array, Array]]:
    every = np.sort(np.concatenate(folds))
    return [(np.setdiff1d(every, fold, assume_unique=True), fold) for fold in folds]


def stratified_splits(codes: Array, count: int, seed: int, weights: Array) -> list[tuple[Array, Array]]:
    """(rows to train on, rows to test on) for each fold."""
    return _against_the_rest(stratified_folds(codes, count, seed, weights))


def grouped_splits(groups: Array, count: int, seed: int, weights: Array) -> list[tuple[Array, Array]]:
    """Groups are numbered from 0. The largest go first, each to the fold that has the fewest rows so far."""
    sizes = np.bincount(groups, weights > 0)
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(sizes))
    fold_of, filled = np.zeros(len(sizes), int), [(0.0, fold) for fold in range(min(count, len(shuffled)))]
    for group in shuffled[np.argsort(-sizes[shuffled], kind="stable")].tolist():
        size, fold_of[group] = filled[0]
        heapq.heapreplace(filled, (size + sizes[group], filled[0][1]))
    return _against_the_rest([np.flatnonzero((fold_of[groups] == fold) & (weights > 0)) for fold in range(len(filled))])


def time_splits(times: Array, count: int, weights: Array) -> list[tuple[Array, Array]]:
    """Each period is tested after training on all earlier ones. Rows of one time are never parted."""
    counted = weights > 0
    ordered = np.sort(times[counted])
    starts = np.unique(ordered[len(ordered) * np.arange(1, count + 1) // (count + 1)])
    bounds = itertools.pairwise([*starts[starts > ordered[0]], ordered[-1] + 1])
    return [
        (np.flatnonzero(counted & (times < a)), np.flatnonzero(counted & (times >= a) & (times < b))) for a, b in bounds
    ]
