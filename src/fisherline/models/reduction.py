"""What one-against-rest and one-against-one share: fitting two-class members, and joining their rules."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError, RowError
from fisherline.models.conditional import offered_unless
from fisherline.models.learner import ClassLearner
from fisherline.models.summary_learner import SummaryLearner
from fisherline.models.training import Training, class_training, training_features, with_classes
from fisherline.rows.progress import tracked
from fisherline.rows.source import Block, MappedRows, in_memory
from fisherline.rules.derived import SideBySide, Votes
from fisherline.rules.foreign import ForeignRule, native
from fisherline.rules.linear import IMPOSSIBLE, LinearRule
from fisherline.solvers.findings import Finding
from fisherline.summaries.moments import class_moments

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

# For each member, the classes that are its 0 and those that are its 1.
Sides: TypeAlias = list[tuple[Array, Array]]

BINARY = np.array([0, 1])
_MOST_CLASS_SCATTER_ENTRIES = 2**24


class Reduction(ClassLearner):
    members_: Any

    _saved = (*ClassLearner._saved, "members_")

    def __init__(self, estimator: Any, *, n_jobs: int | None = None) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs

    def _sides(self, n_classes: int) -> Sides:
        raise NotImplementedError

    def _combined(self, members: Any, n_classes: int) -> Any:
        raise NotImplementedError

    def _coupled(self, log_odds: Any, n_classes: int) -> Any:
        raise NotImplementedError

    @property
    def _is_ours(self) -> bool:
        return isinstance(self.estimator, ClassLearner)

    @property
    def _text_features(self) -> int | None:  # type: ignore[override]
        return getattr(self.estimator, "_text_features", None)

    def _check_parameters(self) -> None:
        if self._is_ours:
            self.estimator._check_parameters()
        elif not (
            hasattr(self.estimator, "fit")
            and any(hasattr(self.estimator, m) for m in ("decision_function", "predict_proba"))
        ):
            raise InputError("estimator must be a classifier with decision_function or predict_proba.")

    def _has_no_proba(self) -> bool:
        return not hasattr(self.estimator, "predict_proba")

    def _proba_rule(self, rule: Any) -> Any:
        if self._has_no_proba():
            return None
        members = self._log_odds(rule.base if isinstance(rule, Votes) else rule)
        return members if members.shape[0] == 1 else self._coupled(members, rule.shape[0])

    def _log_odds(self, members: Any) -> Any:
        if not self._is_ours:
            own = (replace(rule, by_proba=True) if isinstance(rule, ForeignRule) else rule for rule in _split(members))
            return SideBySide(tuple(own))
        if getattr(self.estimator._proba_rule(members), "clipped", False):
            return SideBySide(tuple(map(self.estimator._proba_rule, _split(members))))
        return members

    def _template(self) -> Any:
        if self._is_ours:
            return self.estimator.fresh()
        from sklearn.base import clone

        return clone(self.estimator)

    def _member_rows(self, whole: Block, sides: tuple[Array, Array], n_classes: int) -> Block:
        side_of = np.full(n_classes, -1, np.int32)
        side_of[sides[0]], side_of[sides[1]] = 0, 1
        block = replace(whole, y=side_of[whole.y])
        counted = (block.y >= 0) & (self._is_ours or block.row_weights() > 0)
        return block if counted.all() else block.take(np.flatnonzero(counted))

    def _fit_member(self, training: Training, sides: tuple[Array, Array], n_classes: int) -> Any:
        if self._is_ours and (len(sides[0]) + len(sides[1]) == n_classes or not in_memory(training.rows)):
            used, second = (np.isin(np.arange(n_classes), each) for each in (np.concatenate(sides), sides[1]))

            def as_sides(block: Block) -> Block:
                weights = block.weights if used.all() else block.row_weights() * used[block.y]
                return replace(block, y=second[block.y].astype(np.int32), weights=weights)

            return self._template().fit_training(
                replace(training, rows=MappedRows(training.rows, as_sides)), warn=False
            )
        block = self._member_rows(training.rows.collect(), sides, n_classes)
        if self._is_ours:
            try:
                return self._template().fit_training(training.with_block(block), warn=False)
            except RowError:
                # It counted among this pair's rows alone.
                raise training.bad_value_error() from None
        weighted = len(block.weights) and (block.weights != 1).any()
        return self._template().fit(native(block.X), block.y, **({"sample_weight": block.weights} if weighted else {}))

    def _shared_summary(self, training: Training) -> Any:
        """One summary by class, from which every member follows, if there is such a thing."""
        (n_rows, width), n_classes, template = training.rows.shape, len(training.classes), self.estimator
        if not isinstance(template, SummaryLearner) or template._needs_rows():
            return None
        if template.kind not in ("lda", "least-squares"):
            return template._checked_summary(training)
        if n_rows < width * n_classes or n_classes * width**2 > _MOST_CLASS_SCATTER_ENTRIES:
            return None
        summary = class_moments(training.rows, n_classes, "class")
        if not summary.is_finite():
            raise training.bad_value_error()
        return summary

    def _learn(self, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        return self._learn_members(training, self._shared_summary(training))

    def _learn_members(self, training: Training, summary: Any) -> tuple[dict[str, Any], list[Finding]]:
        counts = training.class_totals() if summary is None else summary.counts
        sides, binary = self._sides(len(counts)), as_binary(training)
        if summary is None:
            members = _for_each(sides, counts, lambda pair: self._fit_member(binary, pair, len(counts)))
        else:
            members = members_from_summary(self._template(), summary, binary, sides)
        together = self._together(members, [counts[one].any() for _, one in sides], training.rows.shape[1])
        return self._fitted(together, members, counts), member_findings(members)

    def _together(self, members: list[Any], positive: Iterable[Any], width: int) -> Any:
        """The members' margins as one rule. One that is None saw only its 1 if `positive` says so, or else its 0."""

        def rule_of(member: Any, is_positive: Any) -> Any:
            if member is None:
                return LinearRule(np.zeros((1, width)), np.array([-IMPOSSIBLE if is_positive else IMPOSSIBLE]))
            if self._is_ours:
                return member.rule_
            return ForeignRule(member, (1, width), not hasattr(member, "decision_function"))

        rules = tuple(map(rule_of, members, positive))
        if not all(isinstance(rule, LinearRule) for rule in rules):
            return SideBySide(rules)
        return LinearRule(np.vstack([r.weights for r in rules]), np.concatenate([r.intercept for r in rules]))

    def _fitted(self, together: Any, members: Any, counts: Array) -> dict[str, Any]:
        rule = self._combined(together, len(counts))
        return {"rule_": rule, "members_": together, "_estimators": members, "class_count_": counts}

    @offered_unless(lambda model: None if hasattr(model.estimator, "partial_fit") else "the estimator has none.")
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Pass these rows on to each member. The first call must name every class, in `classes` or in `y`."""
        started = "rule_" in self.__dict__
        if getattr(self, "multilabel_", False):
            raise InputError("A model of several labels cannot add rows.")
        if started and self.__dict__.get("_estimators") is None:
            raise InputError("A model file keeps the members' rules only, so a loaded model cannot add rows.")
        X = self._complete_matrix(X, merge_entries=True) if started and self.schema_ is None else X
        training = class_training(training_features(X, None, self.schema_ if started else None), y, type(self).__name__)
        training = with_classes(
            training, self.classes_ if started else training.classes if classes is None else classes
        )
        counts = training.class_totals()
        if len(counts) < 2 or (started and len(counts) > len(self.classes_)):
            raise InputError("The first call of partial_fit must name all classes, and there must be two or more.")
        sides = self._sides(len(counts))
        members: list[Any] = self._resolved("_estimators") if started else [None] * len(sides)
        for at, pair in enumerate(sides):
            if len(block := self._member_rows(training.rows.collect(), pair, len(counts))):
                member = self._template() if members[at] is None else members[at]
                member.__dict__.update({"schema_": None, "n_features_in_": block.X.shape[1]} if self._is_ours else {})
                members[at] = member.partial_fit(native(block.X), block.y, BINARY)
        counts += self.class_count_ if started else 0
        together = self._together(members, [counts[one].any() for _, one in sides], training.rows.shape[1])
        return self._adopt(training, self._fitted(together, members, counts), [], warn=False)

    @property
    def estimators_(self) -> list[Any]:
        """The members, on classes 0 and 1. Those that were loaded or fitted in a batch have their rules only."""
        if self.__dict__.get("_estimators") is not None:
            return self._resolved("_estimators")
        members, shared = [], {"schema_": self.schema_, "n_features_in_": self.n_features_in_, "classes_": BINARY}
        for rule in _split(self.members_):
            members.append(self._template())
            members[-1].restore(shared | {"rule_": rule, "proba_rule_": self.estimator._proba_rule(rule)})
        return members

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def summary(self) -> "Summary":
        from fisherline.analysis.members import members_summary

        self._check_fitted()
        return members_summary(self, self._sides(len(self.classes_)))


def as_binary(training: Training) -> Training:
    """What a member is told about the columns and classes."""
    return replace(training, classes=BINARY, notes=(), final_schema=None)


def _for_each(sides: Sides, counts: Array, fit: Callable[[tuple[Array, Array]], Any]) -> list[Any]:
    """Each fitted member, or None where one of its sides has no rows."""
    pairs = tracked(sides, "Fitting members", len(sides))
    return [fit(pair) if counts[pair[0]].any() and counts[pair[1]].any() else None for pair in pairs]


def members_from_summary(template: Any, summary: Any, binary: Training, sides: Sides) -> list[Any]:
    def fit(pair: tuple[Array, Array]) -> Any:
        member = copy.copy(template)
        return member._adopt(binary, *member._solved(summary.grouped(list(pair)), binary), warn=False)

    return _for_each(sides, summary.counts, fit)


def _split(members: Any) -> list[Any]:
    if isinstance(members, SideBySide):
        return list(members.members)
    return [LinearRule(members.weights[k : k + 1], members.intercept[k : k + 1]) for k in range(members.shape[0])]


def member_findings(members: list[Any]) -> list[Finding]:
    texts = Counter(text for member in members for text in getattr(member, "diagnostics_", ()))
    told = (f"In {count} of {len(members)} members: {text}" for text, count in list(texts.items())[:5])
    return [Finding(text.replace("{", "{{").replace("}", "}}")) for text in told]
