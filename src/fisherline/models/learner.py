"""What every model that can be fitted shares: parameters, diagnostics, and its state for the model file."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from fisherline.arrays import Array, Matrix
from fisherline.errors import DataWarning, InputError
from fisherline.models.predictor import Classifier, Predictor
from fisherline.models.streamed import as_source, with_training
from fisherline.models.training import Training, class_training, training_features
from fisherline.rows.progress import tracked
from fisherline.rows.source import NOTHING, Block
from fisherline.rules.apply import NotFinite, apply_rule
from fisherline.rules.linear import LinearRule
from fisherline.solvers.findings import Finding
from fisherline.sources.parts import Source
from fisherline.tables.labels import encode_labels
from fisherline.tables.recipe import Recipe
from fisherline.tables.schema import Schema

_ANY_RULE = LinearRule(np.zeros((1, 1)), np.zeros(1))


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
        return self.out_of_fold(training, folds, lambda rule: [rule])[0]

    def out_of_fold(self, training: Training, folds: Sequence[Array], views: Callable[[Any], list[Any]]) -> list[Array]:
        """The same for each of the rules that `views` makes from a fold's rule. Rows in no fold get zeros."""
        self._check_parameters()
        whole = training.rows.collect()
        results: list[Array] = []
        try:
            rules = zip(folds, self._fold_rules(training, folds), strict=True)
            for fold, rule in tracked(rules, "Cross-validating", len(folds)):
                X, wanted = whole.take(fold).X, views(rule)
                results = results or [np.zeros((len(whole), view.shape[0])) for view in wanted]
                for scores, view in zip(results, wanted, strict=True):
                    scores[fold] = apply_rule(view, X, "scores")
        except (NotFinite, FloatingPointError):
            raise training.bad_value_error() from None
        return results

    def _fold_rules(self, training: Training, folds: Sequence[Array]) -> Iterable[Any]:
        for fold in folds:
            yield self._learn(training.without(fold))[0]["rule_"]

    def _reads_once(self) -> bool:
        return False

    def _check_parameters(self) -> None:
        pass

    def _learn(self, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        """The fitted attributes, `rule_` among them, and what the user should know."""
        raise NotImplementedError

    def _adopt(self, training: Training, fitted: dict[str, Any], findings: Iterable[Finding], warn: bool) -> Self:
        for name in self._saved:
            self.__dict__.pop(name, None)
        self.__dict__.update(training.fitted | fitted)
        schema = self.schema_ = training.final_schema() if training.final_schema else training.schema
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


class ClassLearner(Learner, Classifier):
    class_count_: Array

    _saved = (*Classifier._saved, "class_count_")
    # Whether a sparse row's repeated entries must be added up first.
    _merges_entries = True
    # A model that needs a p x p matrix takes fewer features from a column of free text.
    _text_features: int | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, schema: Schema | Recipe | None = None) -> Self:
        """Learn from an array, a sparse matrix, a data frame, a Dask collection or a `scan`.

        `schema` is a `Recipe` of choices about the columns, or another model's `schema_` to share.
        """
        if type(X) is not np.ndarray and (source := as_source(X, y, weight=sample_weight)):
            return with_training(self, source, schema, self.fit_training)
        return self.fit_training(self.prepare(X, y, sample_weight, schema))

    def _block(self, X: Matrix, y: Any, weights: Array, classes: Array, roles: dict[str, Any]) -> Block:
        """One part of a source. A label that is no class has weight 0."""
        labels, codes = encode_labels(y)
        return Block(
            X, np.minimum(classes.searchsorted(labels), len(classes) - 1).astype(np.int32)[codes], weights, NOTHING
        )

    def _source_training(self, training: Training, source: Source) -> Training:
        if unused := sorted(set(source.roles) - {"weight"}):
            raise InputError(f"{unused[0]} applies to the generalised linear models alone.")
        return of_several_classes(training)

    def _proba_rule(self, rule: Any) -> Any:
        """The rule whose scores are log-probabilities, up to a constant in each row; None if there is none."""
        return rule

    def _has_no_proba(self) -> bool:
        return self.__dict__.get("proba_rule_") is None and self._proba_rule(_ANY_RULE) is None

    def _adopt(self, training: Training, fitted: dict[str, Any], findings: Iterable[Finding], warn: bool) -> Self:
        if (proba_rule := self._proba_rule(fitted["rule_"])) is not fitted["rule_"]:
            fitted["proba_rule_"] = proba_rule
        return super()._adopt(training, fitted, findings, warn)

    def prepare(self, X: Any, y: Any, sample_weight: Any = None, schema: Schema | Recipe | None = None) -> Training:
        features = training_features(X, sample_weight, schema, None, self._merges_entries, self._text_features)
        return of_several_classes(class_training(features, y, type(self).__name__))


def of_several_classes(training: Training) -> Training:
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
        self.rule_.weights[...] = weights

    @property
    def intercept_(self) -> Array:
        return self.rule_.intercept

    @intercept_.setter
    def intercept_(self, intercept: Array) -> None:
        self.rule_.intercept[...] = intercept
