"""Scoring with a schema and a rule: all that a fitted model needs, and quick to import."""

import warnings
from typing import Any

import numpy as np

from fisherline.arrays import Array, Matrix
from fisherline.errors import DataWarning, InputError
from fisherline.models.inputs import as_matrix, as_target, as_weights, bad_value_error
from fisherline.models.training import feature_name, positional_frame
from fisherline.rules.apply import NotFinite, Output, apply_rule
from fisherline.rules.linear import LinearRule
from fisherline.rules.rule import Rule
from fisherline.store.persistent import Persistent
from fisherline.tables.encoding import Encoded, encode
from fisherline.tables.frames import as_frame
from fisherline.tables.schema import Schema
from fisherline.tables.spelling import positional_name


class Predictor(Persistent):
    rule_: Any
    schema_: Schema | None
    n_features_in_: int
    target_: str | None
    diagnostics_: tuple[str, ...]

    _saved: tuple[str, ...] = ("rule_", "schema_", "n_features_in_", "target_", "origin_", "diagnostics_")

    @property
    def feature_names_in_(self) -> Array:
        if self.schema_ is None:
            raise AttributeError("feature_names_in_ is set only by a fit on a data frame.")
        return np.array(self.schema_.inputs, dtype=object)

    def feature_names(self) -> list[str]:
        """A name for each feature that the rule sees."""
        self._check_fitted()
        return self.schema_.feature_names if self.schema_ else list(map(positional_name, range(self.n_features_in_)))

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if self.rule_.shape[1] != (self.schema_.n_features if self.schema_ else self.n_features_in_):
            raise ValueError("the rule does not fit the features")

    def _feature_name(self, position: int) -> str:
        return feature_name(self.schema_, position)

    def _encode(self, X: Any) -> Encoded:
        """The rule's features for X, with missing and unseen values dealt with."""
        if isinstance(X, Encoded):
            return X
        if self.schema_ is None or (self.schema_.is_plain and as_frame(X) is None):
            return Encoded(self._complete_matrix(X), [])
        frame = as_frame(X) or positional_frame(X, self.schema_)
        return encode(self.schema_, frame, getattr(self.rule_, "averages_unseen", True))

    def _complete_matrix(self, X: Any, merge_entries: bool = False) -> Matrix:
        """The features as they stand, for a model that has no schema or a plain one."""
        schema = self.schema_
        if type(X) is np.ndarray or (frame := as_frame(X)) is None:
            matrix = as_matrix(X, merge_entries or not isinstance(self.rule_, LinearRule))
        elif schema is not None:
            return frame.matrix(schema.matched(frame))
        else:
            matrix = frame.matrix(frame.names)
        if matrix.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {matrix.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        if schema is not None and schema.left_out:
            return encode(schema, positional_frame(X, schema)).X
        return matrix

    def _apply(self, X: Any, output: Output, labels: Array | None = None, rule: Rule | None = None) -> Array:
        self._check_fitted()
        rule = rule or self.rule_
        if (self.schema_ is None or self.schema_.is_plain) and not isinstance(X, Encoded):
            # Looking for missing values would cost as much as scoring, so first assume that there are none.
            matrix = self._complete_matrix(X)
            try:
                return apply_rule(rule, matrix, output, labels)
            except NotFinite:
                if self.schema_ is None or as_frame(X) is None:
                    raise bad_value_error(matrix, self._feature_name) from None
        matrix, surprises = self._encode(X)
        for surprise in surprises:
            warnings.warn(str(surprise), DataWarning, stacklevel=3)
        try:
            return apply_rule(rule, matrix, output, labels)
        except NotFinite:
            raise bad_value_error(matrix, self._feature_name) from None


class Classifier(Predictor):
    classes_: Array

    _saved = (*Predictor._saved, "classes_")

    def decision_function(self, X: Any) -> Array:
        """A score for each class; with two classes, the second's score less the first's."""
        scores = self._apply(X, "scores")
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """The most probable class of each row."""
        return self._apply(X, "codes", self.__dict__.get("classes_"))

    def predict_codes(self, X: Any) -> Array:
        """The position in `classes_` of what `predict` gives."""
        return self._apply(X, "codes")

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, in the order of `classes_`."""
        return self._apply(X, "proba")

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of `predict_proba`, finite even where that rounds to 0."""
        return self._apply(X, "log_proba")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are classified correctly."""
        predicted = self.predict(X)
        right = predicted == np.asarray(as_target(y, len(predicted), type(self).__name__))
        weights = as_weights(sample_weight, len(predicted))
        return float(np.average(right, weights=weights if len(weights) else None))
