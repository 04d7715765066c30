"""Scoring with a schema and a rule: all that a fitted model needs, and quick to import."""

import functools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from fisherline.arrays import Array, Matrix, take_rows
from fisherline.errors import DataWarning, InputError
from fisherline.models.conditional import offered_unless
from fisherline.models.inputs import as_matrix, as_target, as_weights, bad_value_error
from fisherline.models.training import feature_name, positional_frame
from fisherline.rules.apply import NotFinite, Output, apply_rule
from fisherline.rules.derived import is_naive, margins, without_features
from fisherline.rules.linear import LinearRule
from fisherline.rules.rule import Rule
from fisherline.store.persistent import Persistent
from fisherline.tables.encoding import Encoded, Surprise, encode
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
        return encode(self.schema_, frame)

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
        if type(X) is not np.ndarray and (hasattr(X, "__dask_graph__") or hasattr(X, "inputs")):
            return self._apply_in_parts(X, output, labels, rule)
        if (self.schema_ is None or self.schema_.is_plain) and not isinstance(X, Encoded):
            # Looking for missing values would cost as much as scoring, so first assume that there are none.
            matrix = self._complete_matrix(X)
            try:
                return apply_rule(rule, matrix, output, labels)
            except NotFinite:
                if self.schema_ is None or as_frame(X) is None:
                    raise bad_value_error(matrix, self._feature_name) from None
        matrix, surprises = self._encode(X)
        for surprise in () if isinstance(X, Encoded) else surprises:
            warnings.warn(str(surprise), DataWarning, stacklevel=3 + isinstance(self, Classifier))
        try:
            result = apply_rule(rule, matrix, output, labels)
            if surprises and is_naive(rule):
                for rows, features in self._surprised_features(surprises):
                    result[rows] = apply_rule(without_features(rule, features), take_rows(matrix, rows), output, labels)
        except NotFinite:
            raise bad_value_error(matrix, self._feature_name) from None
        return result

    def _apply_in_parts(self, X: Any, output: Output, labels: Array | None, rule: Rule) -> Any:
        """A scan gives an array, and a Dask collection a Dask array that is not yet computed."""
        scorer = Predictor()
        scorer.__dict__.update(rule_=self.rule_, schema_=self.schema_, n_features_in_=self.n_features_in_)
        apply = functools.partial(scorer._apply, output=output, labels=labels, rule=rule)
        if not hasattr(X, "inputs"):
            from fisherline.sources.cluster import lazily

            width = None if output == "codes" else max(rule.shape[0], 1 if output == "scores" else 2)
            return lazily(apply, X, (int if labels is None else labels.dtype) if output == "codes" else float, width)
        results = []
        for part in X.inputs(self.schema_.categories if self.schema_ else ()):
            if hasattr(part.X, "resize"):
                part.X.resize(part.X.shape[0], self.n_features_in_)
            with part.blamed():
                results.append(apply(part.X))
        return np.concatenate(results)

    def _surprised_features(self, surprises: list[Surprise]) -> Iterator[tuple[Array, Array]]:
        """Groups of rows with surprises in the same columns, and the features made from those columns."""
        assert self.schema_ is not None
        rows = functools.reduce(np.union1d, (each.rows for each in surprises))
        patterns, group = np.unique([np.isin(rows, each.rows) for each in surprises], axis=1, return_inverse=True)
        for at, pattern in enumerate(patterns.T):
            names = {each.column for each, marked in zip(surprises, pattern, strict=True) if marked}
            terms = [term.features for term in self.schema_.terms if names.intersection(term.columns)]
            yield rows[group.ravel() == at], np.concatenate(terms)


def _no_proba(model: Any) -> str | None:
    return (
        "this model's scores are not probabilities. `fisherline.decide` calibrates them."
        if model._has_no_proba()
        else None
    )


class Classifier(Predictor):
    """`proba_rule_` and `decision_rule_` exist only where `rule_` does not give probabilities or decisions."""

    classes_: Array

    _saved = (*Predictor._saved, "classes_", "proba_rule_", "decision_rule_", "decision_")

    def _has_no_proba(self) -> bool:
        return self.__dict__.get("proba_rule_", True) is None

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        n_classes, width = len(self.classes_), self.rule_.shape[1]
        for rule in (state.get(name) or self.rule_ for name in ("rule_", "proba_rule_", "decision_rule_")):
            if rule.shape != (n_classes, width) and (n_classes > 2 or rule.shape != (1, width)):
                raise ValueError("a rule does not fit the classes")

    def _apply(self, X: Any, output: Output, labels: Array | None = None, rule: Rule | None = None) -> Array:
        if output == "scores" or len(self.__dict__.get("classes_", ())) != 1:
            return super()._apply(X, output, labels, rule)
        # A stream has seen one class so far, whose score is no log-odds.
        zeros = 0 * super()._apply(X, "scores", rule=rule)[:, :1]
        if output != "codes":
            return zeros + (output == "proba")
        return zeros[:, 0].astype(int) if labels is None else labels.repeat(len(zeros))

    def decision_function(self, X: Any) -> Array:
        """A score for each class; with two classes, the second's score less the first's."""
        scores = self._apply(X, "scores")
        return margins(scores) if scores.shape[1] <= 2 else scores

    def predict(self, X: Any) -> Array:
        """The class of each row: the most probable, unless costs or a threshold were set."""
        return self._apply(X, "codes", self.__dict__.get("classes_"), self.__dict__.get("decision_rule_"))

    def predict_codes(self, X: Any) -> Array:
        """The position in `classes_` of what `predict` gives."""
        return self._apply(X, "codes", rule=self.__dict__.get("decision_rule_"))

    @offered_unless(_no_proba)
    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, in the order of `classes_`."""
        return self._apply(X, "proba", rule=self.__dict__.get("proba_rule_"))

    @offered_unless(_no_proba)
    def predict_log_proba(self, X: Any) -> Array:
        """The logarithms of `predict_proba`, finite even where that rounds to 0."""
        return self._apply(X, "log_proba", rule=self.__dict__.get("proba_rule_"))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are classified correctly."""
        predicted = self.predict(X)
        right = predicted == np.asarray(as_target(y, len(predicted), type(self).__name__))
        weights = as_weights(sample_weight, len(predicted))
        return float(np.average(right, weights=weights if len(weights) else None))
