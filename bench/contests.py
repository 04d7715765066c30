"""The two commonest kinds of contest: fitting a classifier, and predicting with one."""

from functools import partial

import numpy as np

from bench.harness import Contest

_SCORED_ROWS = 50_000


def fit_contest(X, y, ours, peers, tolerance=1e-4):
    def error(model):
        return np.mean(model.predict(X[:_SCORED_ROWS]) != y[:_SCORED_ROWS])

    calls = {name: partial(peer.fit, X, y) for name, peer in peers.items()}
    return Contest(partial(ours.fit, X, y), calls, error, "error", tolerance)


def predict_contest(X, y, ours, peers, rows=slice(None)):
    calls = {name: partial(peer.fit(X, y).predict, X[rows]) for name, peer in peers.items()}
    return Contest(
        partial(ours.fit(X, y).predict, X[rows]),
        calls,
        lambda labels: np.mean(labels != y[rows]),
        "error",
        1e-4,
    )
