"""Models that need only a mergeable summary of the rows: they stream, merge and cross-validate in one pass."""

import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.limits import MAX_MATRIX_ORDER
from fisherline.models.conditional import offered_unless
from fisherline.models.learner import ClassLearner
from fisherline.models.training import (
    Training,
    class_training,
    training_features,
    unite_classes,
    with_classes,
)
from fisherline.rows.source import ArrayRows, Block, MappedRows, Rows
from fisherline.rows.threads import single_blas
from fisherline.solvers.factoring import linalg
from fisherline.solvers.findings import Finding
from fisherline.summaries.kept_rows import KeptRows
from fisherline.tables.recipe import Recipe
from fisherline.tables.schema import Schema

_STREAM_RECIPE = Recipe(keep_identifiers=True)
# Under this order, BLAS's threads gain little and would let the thread count change the rounding.
_THREADED_BLAS_ORDER = 2048
# BLAS starts no threads for matrices of so few entries.
_TINY = 256


class SummaryLearner(ClassLearner):
    summary_: Any

    _saved = (*ClassLearner._saved, "summary_")

    def _summarise(self, rows: Rows, training: Training) -> Any:
        raise NotImplementedError

    def _solve(self, summary: Any, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        """May read `training.rows` only if `_needs_rows` says so."""
        raise NotImplementedError

    def _needs_rows(self) -> str | None:
        """Why these parameters need more than the summary, if they do."""
        return None

    def _reads_once(self) -> bool:
        return not self._needs_rows()

    def _summarise_part(self, block: Block, training: Training) -> Any:
        """The summary of one block of tall data, which must not keep its rows however few they are."""
        rows = MappedRows(ArrayRows(block), lambda same: same)
        rows.shape = max(rows.shape), rows.shape[1]
        return self._summarise(rows, training)

    def _checked_summary(self, training: Training) -> Any:
        summary = self._summarise(training.rows, training)
        if not summary.is_finite():
            raise training.bad_value_error()
        return summary

    def _solved(self, summary: Any, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        order = len(summary.codes) if isinstance(summary, KeptRows) else summary.width
        linalg()  # Its BLAS must be loaded for the limit to reach it.
        with single_blas(order < _THREADED_BLAS_ORDER and order * max(order, len(summary.counts)) > _TINY):
            fitted, findings = self._solve(summary, training)
        return fitted | {"summary_": summary}, findings

    def _learn(self, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        return self._solved(self._checked_summary(training), training)

    def state(self) -> dict[str, Any]:
        state = super().state()
        if isinstance(kept := state.get("summary_"), KeptRows):
            if kept.is_tall and kept.width <= MAX_MATRIX_ORDER:
                return state | {"summary_": kept.moments()}
            del state["summary_"]
            state.pop("_shrunk", None)
        return state

    @offered_unless(lambda model: model._needs_rows())
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to the fit. New classes and levels may appear at any time, so `classes` is optional."""
        self._check_mergeable()
        started = "rule_" in self.__dict__
        schema = self.schema_ if started else None
        if started and schema is None:
            features = training_features(self._complete_matrix(X, merge_entries=True), sample_weight, None)
        elif schema is not None and (schema.interactions or schema.basis):
            features = training_features(X, sample_weight, schema)
        else:
            recipe = _STREAM_RECIPE if schema is not None or hasattr(X, "columns") else None
            features = training_features(X, sample_weight, recipe, schema, text_features=self._text_features)
        training = class_training(features, y, type(self).__name__)
        if classes is not None:
            training = with_classes(training, classes)
        summary = self._checked_summary(training)
        if started:
            summary, training = self._joined(summary, training)
        # A stream's early state is often degenerate and soon outdated, so only `diagnostics_` describes it.
        return self._adopt(training, *self._solved(summary, training), warn=False)

    def merge(self, other: Self, warn: bool = True) -> Self:
        """Add another fitted model's rows to this one, as if one fit had seen both. Returns this model."""
        self._check_fitted()
        if getattr(other, "kind", None) != self.kind:
            raise InputError(f"A {type(self).__name__} cannot merge with a {type(other).__name__}.")
        other._check_fitted()
        self._check_mergeable()
        other._check_mergeable()
        if (self.schema_ is None) != (other.schema_ is None):
            raise InputError("One model was fitted on named columns and the other on an array.")
        if self.schema_ is None and self.n_features_in_ != other.n_features_in_:
            raise InputError(f"One model has {self.n_features_in_} columns and the other {other.n_features_in_}.")
        no_rows: Any = None
        summary, training = self._joined(other.summary_, Training(no_rows, other.classes_, other.schema_))
        return self._adopt(training, *self._solved(summary, training), warn)

    def _check_mergeable(self) -> None:
        self._check_parameters()
        if reason := self._needs_rows():
            raise InputError(f"This model cannot add rows to a fit: {reason}")
        if "rule_" in self.__dict__ and "summary_" not in self.__dict__:
            raise InputError(
                "This model was fitted on more columns than rows, or on too many for a matrix. Its summary was the "
                "rows themselves, which a model file does not keep, so it cannot add rows after loading."
            )

    def _joined(self, summary: Any, training: Training) -> tuple[Any, Training]:
        """This model's summary plus another, over the union of their classes and levels."""
        classes, places = unite_classes(self.classes_, training.classes)
        schema = self.schema_.united(training.schema) if self.schema_ and training.schema else None
        sides = zip((self.summary_, summary), places, (self.schema_, training.schema), strict=True)
        total = functools.reduce(operator.add, (_placed(*side, len(classes), schema) for side in sides))
        return total, replace(training, classes=classes, schema=schema, target=self.target_)

    def _fold_rules(self, training: Training, folds: Sequence[Array]) -> Iterable[Any]:
        whole = training.rows.collect()
        if min(map(len, folds)) < whole.X.shape[1] or sum(map(len, folds)) < len(whole):
            yield from super()._fold_rules(training, folds)
            return
        parts = [self._summarise(training.with_block(whole.take(fold)).rows, training) for fold in folds]
        for fold, rest in zip(folds, all_but_each(parts), strict=True):
            yield self._solved(rest, training.without(fold) if self._needs_rows() else training)[0]["rule_"]


def _placed(summary: Any, classes: Array, schema: Schema | None, n_classes: int, united: Schema | None) -> Any:
    width = summary.width
    features, refills = schema.places_in(united) if schema and united else (np.arange(width), [])
    n_features = united.n_features if united else width
    if len(classes) < n_classes or not np.array_equal(features, np.arange(n_features)):
        summary = summary.placed(classes, n_classes, features, n_features)
    for refill in refills:
        summary = summary.refilled(*refill)
    return summary


def all_but_each(parts: list[Any], outside: Any = None) -> Iterable[Any]:
    """The sum of the other parts, for each part. Subtracting one from the total would cancel digits."""
    if len(parts) == 1:
        yield outside
        return
    halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    for inside, others in (halves, halves[::-1]):
        yield from all_but_each(
            inside, functools.reduce(operator.add, others if outside is None else [outside, *others])
        )
