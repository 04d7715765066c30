"""Where a mixture's EM begins: a sample of the rows, and centres among them by k-means.

The sample is taken along a fixed direction through the data, at equal steps of weight. So neither the order of the
rows nor a weight in place of copies changes a start.
"""

from typing import Any

import numpy as np

from fisherline.arrays import Array, Csr, as_dense, take_rows
from fisherline.rows.source import NOTHING, Block, Rows
from fisherline.rules.apply import NotFinite
from fisherline.solvers.em import run_em
from fisherline.solvers.kmeans import KMeans, at_shares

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
    chosen = order[at_shares(whole.row_weights()[order], (np.arange(size) + 0.5 + 1e-3) / size)]
    firsts = np.flatnonzero(np.diff(places[chosen], prepend=-np.inf))
    X = np.ascontiguousarray(as_dense(take_rows(whole.X, chosen[firsts])))
    return Block(X, np.zeros(len(X), np.int32), np.diff(firsts, append=size).astype(float), NOTHING)


def first_memberships(sample: Block, n_components: int, init: str, random: Any) -> Array:
    """(K, n): how much each component has of each sampled row."""
    if init == "random":
        draws = random.random((n_components, len(sample)))
        return draws / draws.sum(axis=0)
    points = KMeans(as_dense(sample.X), sample.weights)

    def seeds(_: int) -> Array:
        return points.seeds(n_components, random, far_apart=init != "random_from_data")

    if init == "kmeans":
        # One run of k-means often joins two clusters and splits a third, and EM cannot undo that.
        limits: dict[str, Any] = {"max_iter": _MOST_ROUNDS, "tol": 1e-3, "relative": True, "restarts": 3}
        centres = run_em(seeds, points.assign, points.centres, label="k-means", **limits).parameters
    else:
        centres = seeds(0)
    return points.assign(centres)[1] == np.arange(n_components)[:, None]
