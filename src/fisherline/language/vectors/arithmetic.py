"""What queries work out from the vectors."""

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import (
    Codes,
    Out,
    OutPositions,
    OutSingles,
    OutSingles2,
    Positions,
    Singles,
    Singles2,
    kernel,
)

_FEW_NEIGHBOURS = 200


def mean_vectors(vectors: Array, ids: Array, bounds: Array) -> Array:
    """The mean of vectors[ids[bounds[d] : bounds[d + 1]]] for each d, or zeros."""
    means = np.empty((len(bounds) - 1, vectors.shape[1]), np.float32)
    _average(vectors, ids, bounds, np.empty(vectors.shape[1]), means)
    return means


def nearest(units: Array, ids: Array, n_added: int, count: int) -> tuple[Array, Array]:
    """The rows nearest to the sum of the first `n_added` of `ids` less the others, and their cosines.

    `ids` themselves are left out. Of equals, the earlier comes first.
    """
    query = np.zeros(units.shape[1], np.float32)
    _combine(units, ids, n_added, query)
    cosines = units @ query
    cosines[ids] = -np.inf
    if count > _FEW_NEIGHBOURS:
        best = np.argsort(-cosines, kind="stable")[: min(count, len(units) - len(set(ids.tolist())))]
    else:
        best = np.empty(count + 1, np.int64)
        best = best[: _largest(cosines, best)]
    return best, cosines[best]


@kernel
def _average(vectors: Singles2, ids: Codes, bounds: Positions, sums: Out, means: OutSingles2) -> None:
    for document in range(len(means)):
        for j in range(len(sums)):
            sums[j] = 0.0
        for at in range(bounds[document], bounds[document + 1]):
            word = np.uint32(ids[at])
            for j in range(len(sums)):
                sums[j] += vectors[word, j]
        share = 1 / max(bounds[document + 1] - bounds[document], 1)
        for j in range(len(sums)):
            means[document, j] = sums[j] * share


@kernel
def _combine(units: Singles2, ids: Codes, n_added: int, query: OutSingles) -> None:
    square = 0.0
    for j in range(len(query)):
        for at in range(len(ids)):
            query[j] += units[ids[at], j] if at < n_added else -units[ids[at], j]
        square += query[j] * query[j]
    for j in range(len(query) if square else 0):
        query[j] /= np.sqrt(square)


@kernel
def _largest(values: Singles, best: OutPositions) -> int:
    """Fills all but the last of `best` by insertion, and returns how many finite values that took."""
    size, room, floor = 0, len(best) - 1, np.float32(-np.inf)
    for row in range(len(values)):
        if values[row] > floor:
            place = size
            while place and values[best[place - 1]] < values[row]:
                best[place] = best[place - 1]
                place -= 1
            best[place], size = row, min(size + 1, room)
            floor = values[best[room - 1]] if size == room else floor
    return size
