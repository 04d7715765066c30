"""The usual cells of a classifier: each operation on each shape, beside scikit-learn's estimators."""

import functools
import tempfile
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.utils import get_tags

import fisherline
from bench import data
from bench.harness import Contest
from bench.wide.race import Cell, TooSlow, capped
from bench.wide.shapes import sample

_CAP = 4
_SCORED_ROWS = 20_000
_FOLDER = tempfile.TemporaryDirectory()


def for_shape(peer, shape):
    """The peer, behind the steps that it needs to take this shape."""
    takes_sparse = get_tags(peer).input_tags.sparse
    if shape.levels:
        encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=takes_sparse)
        names = [f"category{at}" for at in range(len(shape.levels))]
        return make_pipeline(make_column_transformer((encoder, names), remainder="passthrough"), peer)
    if shape.name == "sparse" and not takes_sparse:
        return make_pipeline(FunctionTransformer(_densified), peer)
    return peer


def _densified(X):
    return X.toarray()


class Pairing:
    """Our model and its peers on one shape. The first peer that fits serves for the other operations."""

    def __init__(self, model, shape, ours, peers, make=data.dense, tolerance=0.01):
        self.model, self.shape, self.ours, self.make, self.tolerance = model, shape, ours, make, tolerance
        self.peers = {name: for_shape(peer, shape) for name, peer in peers.items()}
        self._fitted_peers = {}

    def cells(self, *operations):
        """Of "fit", "predict", "predict_proba", "transform", "summary", "save" and "load"."""
        for operation in operations:
            yield Cell(f"{self.model} {operation}", self.shape.name, getattr(self, f"_{operation}"))

    @property
    def rows(self):
        return sample(self.shape, self.make)

    @functools.cached_property
    def fitted(self):
        return self.ours if hasattr(self.ours, "classes_") else self.ours.fit(self.rows.X, self.rows.y)

    def _fit_peer(self, name):
        if name not in self._fitted_peers:
            self._fitted_peers[name] = TooSlow()
        try:
            self._fitted_peers[name] = self.peers[name].fit(self.rows.X, self.rows.y)
        except (ValueError, TypeError, MemoryError) as error:
            self._fitted_peers[name] = error
            raise
        return self._fitted_peers[name]

    def _fitted_peer(self):
        for name in self.peers:
            if name not in self._fitted_peers:
                try:
                    with capped(_CAP):
                        self._fit_peer(name)
                except (ValueError, TypeError, MemoryError, TooSlow):
                    continue
            if not isinstance(self._fitted_peers[name], BaseException):
                return {name: self._fitted_peers[name]}
        if any(isinstance(each, TooSlow) for each in self._fitted_peers.values()):
            raise TooSlow
        return {}

    def _contest(self, ours, call_on, loss, measure):
        def peers():
            return {name: call_on(peer) for name, peer in self._fitted_peer().items()}

        return Contest(ours, peers, loss, measure, self.tolerance, cap=_CAP)

    def _method(self, name, loss, measure):
        X, y = self.rows.X, self.rows.y[:_SCORED_ROWS]

        def call_on(model):
            return partial(getattr(model, name), X)

        return self._contest(call_on(self.fitted), call_on, lambda found: loss(found[:_SCORED_ROWS], y), measure)

    def _held_out_error(self, model):
        return np.mean(model.predict(self.rows.held_X) != self.rows.held_y)

    def _fit(self):
        peers = {name: partial(self._fit_peer, name) for name in self.peers}
        ours = partial(self.ours.fit, self.rows.X, self.rows.y)
        return Contest(ours, peers, self._held_out_error, "held-out error", self.tolerance, cap=_CAP)

    def _predict(self):
        return self._method("predict", lambda labels, y: np.mean(labels != y), "error")

    def _predict_proba(self):
        def brier(proba, y):
            right = proba[np.arange(len(y)), self.fitted.classes_.searchsorted(y)]
            return np.mean(np.einsum("ik,ik->i", proba, proba) - 2 * right + 1)

        return self._method("predict_proba", brier, "Brier score")

    def _transform(self):
        def share_within(scores, y):
            codes = np.unique(y, return_inverse=True)[1]
            means = np.bincount(codes, scores[:, 0]) / np.bincount(codes)
            return np.var(scores[:, 0] - means[codes]) / np.var(scores[:, 0])

        return self._method("transform", share_within, "first axis's variance within classes")

    def _summary(self):
        return Contest(lambda: str(self.fitted.summary()), {}, lambda _: 0, "none")

    def _save(self):
        ours = partial(fisherline.save, self.fitted, Path(_FOLDER.name, "ours"))
        theirs = Path(_FOLDER.name, "peer")
        return self._contest(ours, lambda peer: partial(joblib.dump, peer, theirs), lambda _: 0, "none")

    def _load(self):
        def reloading(save, load, name, model):
            save(model, Path(_FOLDER.name, name))
            return partial(load, Path(_FOLDER.name, name))

        ours = reloading(fisherline.save, fisherline.load, "ours", self.fitted)
        theirs = partial(reloading, joblib.dump, joblib.load, "peer")
        return self._contest(ours, theirs, self._held_out_error, "held-out error")
