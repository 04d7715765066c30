"""What every model that can be fitted shares: parameters, diagnostics, and its state for the model file."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import DataWarning, InputError
from fisherline.models.predictor import Classifier, Predictor
from fisherline.models.training import Training, class_training, training_features
from fisherline.rows.progress import tracked
from fisherline.rules.apply import NotFinite, apply_rule
from fisherline.rules.linear import LinearRule
from fisherline.solvers.findings import Finding
from fisherline.tables.recipe import Recipe
from fisherline.tables.schema import Schema

F = TypeVar("F")


class Learner(Predictor):
    def fit_training(self, training: Training, warn: bool = True) -> Self:
        """Fit on rows that are already prepared. A fit that fails leaves the model as it was."""
        self._check_parameters()
        try:
            fitted, findings = self._learn(training)
        except (NotFinite, FloatingPointError):
            raise training.bad_value_error() from None
        return self._adopt(training, fitted, findings, warn)

    def out_of_fold_scores(self, training: Training, folds: Sequence[Array]) -> Array:
        """Each row's scores from a fit without its fold. The class list is the same in every fit."""
        self._check_parameters()
        whole, scores = training.rows.collect(), None
        for fold, rule in tracked(
            zip(folds, self._fold_rules(training, folds), strict=True), "Cross-validating", len(folds)
        ):
            if scores is None:
                scores = np.zeros((len(whole), rule.shape[0]))
            scores[fold] = apply_rule(rule, whole.take(fold).X, "scores")
        assert scores is not None
        return scores

    def _fold_rules(self, training: Training, folds: Sequence[Array]) -> Iterable[Any]:
        for fold in folds:
            yield self._learn(training.without(fold))[0]["rule_"]

    def _check_parameters(self) -> None:
        pass

    def _learn(self, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        """The fitted attributes, `rule_` among them, and what the user should know."""
        raise NotImplementedError

    def _adopt(self, training: Training, fitted: dict[str, Any], findings: Iterable[Finding], warn: bool) -> Self:
        for name in self._saved:
            self.__dict__.pop(name, None)
        self.__dict__.update(training.fitted | fitted)
        schema = self.schema_ = training.schema
        self.n_features_in_ = len(schema.inputs) if schema else self.rule_.shape[1]
        self.target_ = training.target
        if len(training.classes):
            self.classes_ = training.classes
        messages = dict.fromkeys(training.notes, True)
        messages.update((each.worded(self._feature_name, training.classes), each.converged) for each in findings)
        self.diagnostics_ = tuple(messages)
        if warn:
            for message, converged in messages.items():
                warnings.warn(message, DataWarning if converged else _convergence_warning(), stacklevel=4)
        return self


def _convergence_warning() -> type[Warning]:
    from sklearn.exceptions import ConvergenceWarning

    return ConvergenceWarning


def offered_unless(reason: Callable[[Any], str | None]) -> Callable[[F], F]:
    """Hide a method from `hasattr` while the parameters give a reason, as scikit-learn's tools expect."""

    class Conditional:
        def __init__(self, method: Any) -> None:
            self.method = method

        def __get__(self, model: Any, owner: Any = None) -> Any:
            if model is not None and (why := reason(model)):
                raise AttributeError(f"{self.method.__name__} is not available: {why}")
            return self.method.__get__(model, owner)

    return Conditional  # type: ignore[return-value]


class ClassLearner(Learner, Classifier):
    _saved = Classifier._saved
    # Whether a sparse row's repeated entries must be added up first.
    _merges_entries = True

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, schema: Schema | Recipe | None = None) -> Self:
        """Learn from an array, a sparse matrix or a data frame.

        `schema` is a `Recipe` of choices about the columns, or another model's `schema_` to share.
        """
        return self.fit_training(self.prepare(X, y, sample_weight, schema))

    def prepare(self, X: Any, y: Any, sample_weight: Any = None, schema: Schema | Recipe | None = None) -> Training:
        features = training_features(X, sample_weight, schema, merge_entries=self._merges_entries)
        training = class_training(features, y, type(self).__name__)
        if len(training.classes) < 2:
            raise InputError(f"The target has one class only ({str(training.classes[0])!r}); two or more are needed.")
        return training


class LinearAttributes:
    """`coef_` and `intercept_` as views of the rule, so that changing them changes predictions."""

    rule_: Any

    @property
    def coef_(self) -> Array:
        return self.rule_.weights

    @coef_.setter
    def coef_(self, weights: Array) -> None:
        self.rule_ = LinearRule(np.asarray(weights, float).reshape(self.rule_.shape), self.rule_.intercept)

    @property
    def intercept_(self) -> Array:
        return self.rule_.intercept

    @intercept_.setter
    def intercept_(self, intercept: Array) -> None:
        self.rule_ = LinearRule(self.rule_.weights, np.zeros(self.rule_.shape[0]) + intercept)
