"""Where a mixture's EM begins: a sample of the rows, and centres among them by k-means.

The sample is taken along a fixed direction through the data, at equal steps of weight. So neither the order of the
rows nor a weight in place of copies changes a start.
"""

import math
from typing import Any

import numpy as np

from fisherline.arrays import Array, Csr, as_dense, take_rows
from fisherline.rows.source import NOTHING, Block, Rows
from fisherline.rules.apply import NotFinite
from fisherline.solvers.em import run_em

INITS = ("kmeans", "k-means++", "random", "random_from_data")

_SAMPLED = 10_000
_SAMPLED_FOR_EACH = 200
_MOST_ROUNDS = 100


def start_sample(rows: Rows, n_components: int) -> Block:
    """Dense rows with weights."""
    direction = np.random.default_rng(0).normal(size=rows.shape[1])

    def keys(block: Block) -> list[Array]:
        with np.errstate(all="ignore"):
            return [(block.X.to_scipy() if isinstance(block.X, Csr) else block.X) @ direction]

    places, whole = np.concatenate(rows.sum(keys)), rows.collect()
    if not np.isfinite(places).all():
        raise NotFinite
    order, size = np.argsort(places), max(_SAMPLED, _SAMPLED_FOR_EACH * n_components)
    chosen = order[_at_shares(whole.row_weights()[order], (np.arange(size) + 0.5 + 1e-3) / size)]
    firsts = np.flatnonzero(np.diff(places[chosen], prepend=-np.inf))
    X = np.ascontiguousarray(as_dense(take_rows(whole.X, chosen[firsts])))
    return Block(X, np.zeros(len(X), np.int32), np.diff(firsts, append=size).astype(float), NOTHING)


def _at_shares(weights: Array, shares: Array) -> Array:
    """The positions at which the running total passes these shares of the whole."""
    running = np.cumsum(weights)
    return np.minimum(np.searchsorted(running, shares * running[-1], "right"), len(weights) - 1)


def first_memberships(sample: Block, n_components: int, init: str, random: Any) -> Array:
    """(K, n): how much each component has of each sampled row."""
    weights = sample.weights
    if init == "random":
        draws = random.random((n_components, len(sample)))
        return draws / draws.sum(axis=0)
    X = sample.X - np.average(as_dense(sample.X), axis=0, weights=weights)
    norms = np.einsum("ij,ij->i", X, X)

    def distances(centres: Array) -> Array:
        return np.maximum(norms - 2 * centres @ X.T + np.einsum("ij,ij->i", centres, centres)[:, None], 0)

    def seeds(_: int) -> Array:
        """k-means++, which keeps the best of a few draws for each centre."""
        chosen = list(_at_shares(weights, random.random(1)))
        nearest = distances(X[chosen])[0]
        for _ in range(1, n_components):
            if init == "random_from_data":
                draws = _at_shares(np.where(np.isin(np.arange(len(X)), chosen), 0, weights), random.random(1))
            else:
                draws = _at_shares(weights * nearest, random.random(2 + int(math.log(n_components))))
            options = np.minimum(nearest, distances(X[draws]))
            best = (options @ weights).argmin()
            chosen, nearest = [*chosen, draws[best]], options[best]
        return X[chosen]

    def assign(centres: Array) -> tuple[float, Array]:
        squares = distances(centres)
        return -float(squares.min(axis=0) @ weights), squares.argmin(axis=0) == np.arange(n_components)[:, None]

    def centre(members: Array, old: Array) -> Array:
        shares = members * weights
        sizes = shares.sum(axis=1, keepdims=True)
        return np.divide(shares @ X, sizes, out=old.copy(), where=sizes > 0)

    if not np.isfinite(norms @ weights):
        raise NotFinite
    if init != "kmeans":
        return assign(seeds(0))[1]
    # One run of k-means often joins two clusters and splits a third, and EM cannot undo that.
    climb = run_em(seeds, assign, centre, max_iter=_MOST_ROUNDS, tol=1e-3, relative=True, restarts=3, label="k-means")
    return assign(climb.parameters)[1]
