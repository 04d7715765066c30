"""Many classes from any two-class model: each against the rest, or each against each."""

import copy
import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fisherline.arrays import Array, Csr, Matrix
from fisherline.errors import InputError, RowError
from fisherline.models.conditional import offered_unless
from fisherline.models.learner import ClassLearner
from fisherline.models.logistic import LogisticModel
from fisherline.models.summary_learner import SummaryLearner
from fisherline.models.training import Training, class_training, training_features, with_classes
from fisherline.rows.progress import tracked
from fisherline.rows.source import ArrayRows, Block, MappedRows, in_memory
from fisherline.rules.derived import Coupled, SideBySide, Sigmoids, Votes
from fisherline.rules.linear import IMPOSSIBLE, LinearRule
from fisherline.rules.rule import Scorer
from fisherline.solvers import pairwise
from fisherline.solvers.findings import Finding
from fisherline.summaries.moments import class_moments

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

MAX_PAIRED_CLASSES = 300
_MOST_CLASS_SCATTER_ENTRIES = 2**24
_SIDES = np.array([0, 1])


def _native(X: Matrix) -> Any:
    return X.to_scipy() if isinstance(X, Csr) else X


@dataclass(frozen=True)
class ForeignRule:
    """Another library's fitted classifier as a rule of one score: its margin, or else its log-odds."""

    estimator: Any
    shape: tuple[int, int]
    by_proba: bool

    effort = 1.0

    def scores(self, X: Matrix) -> Array:
        if not self.by_proba:
            return np.reshape(self.estimator.decision_function(_native(X)), (-1, 1))
        logs = np.log(np.maximum(self.estimator.predict_proba(_native(X)), 1e-15))
        return logs[:, 1:] - logs[:, :1]

    def compiled(self, sparse: bool) -> Scorer:
        return self.scores


class Reduction(ClassLearner):
    members_: Any
    _estimators: list[Any]

    _saved = (*ClassLearner._saved, "members_")

    def __init__(self, estimator: Any, *, n_jobs: int | None = None) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs

    def _sides(self, n_classes: int) -> list[tuple[Array, Array]]:
        """For each member, the classes that are its 0 and those that are its 1."""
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
        members = rule.base if isinstance(rule, Votes) else rule
        if not self._is_ours:
            members = SideBySide(
                tuple(replace(m, by_proba=True) if isinstance(m, ForeignRule) else m for m in members.members)
            )
        elif (own := self.estimator._proba_rule(members)) is not members and getattr(own, "clipped", False):
            members = SideBySide(tuple(map(self.estimator._proba_rule, _split(members))))
        return members if members.shape[0] == 1 else self._coupled(members, rule.shape[0])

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

    def _fit_members(self, training: Training, sides: list[tuple[Array, Array]], counts: Array) -> Iterable[Any]:
        """Each fitted member, or None where one of its sides has no rows."""
        template, binary, n_classes = (
            self._template(),
            replace(training, classes=_SIDES, notes=(), final_schema=None),
            len(counts),
        )
        summary = self._shared_summary(template, training)
        for pair in tracked(sides, "Fitting members", len(sides)):
            if not (counts[pair[0]].any() and counts[pair[1]].any()):
                yield None
            elif summary is not None:
                member = copy.copy(template)
                yield member._adopt(binary, *member._solved(summary.grouped(list(pair)), binary), warn=False)
            else:
                yield self._fit_member(binary, pair, n_classes)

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
        return self._template().fit(_native(block.X), block.y, **({"sample_weight": block.weights} if weighted else {}))

    def _shared_summary(self, template: Any, training: Training) -> Any:
        """One summary by class, from which every member follows, if there is such a thing."""
        (n_rows, width), n_classes = training.rows.shape, len(training.classes)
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
        counts = training.class_totals()
        sides = self._sides(len(counts))
        members = list(self._fit_members(training, sides, counts))
        return self._fitted(members, sides, counts, training.rows.shape[1]), _member_findings(members)

    def _fitted(
        self, members: list[Any], sides: list[tuple[Array, Array]], counts: Array, width: int
    ) -> dict[str, Any]:
        rules: list[Any] = []
        for member, pair in zip(members, sides, strict=True):
            if member is None:
                rules.append(
                    LinearRule(np.zeros((1, width)), np.array([-IMPOSSIBLE if counts[pair[1]].any() else IMPOSSIBLE]))
                )
            else:
                rules.append(
                    member.rule_
                    if self._is_ours
                    else ForeignRule(member, (1, width), not hasattr(member, "decision_function"))
                )
        together: Any = SideBySide(tuple(rules))
        if all(isinstance(rule, LinearRule) for rule in rules):
            together = LinearRule(
                np.vstack([rule.weights for rule in rules]), np.concatenate([rule.intercept for rule in rules])
            )
        return {
            "rule_": self._combined(together, len(counts)),
            "members_": together,
            "_estimators": members,
            "class_count_": counts,
        }

    @offered_unless(lambda model: None if hasattr(model.estimator, "partial_fit") else "the estimator has none.")
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Pass these rows on to each member. The first call must name every class, in `classes` or in `y`."""
        started = "rule_" in self.__dict__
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
        members: list[Any] = self._estimators if started else [None] * len(sides)
        for at, pair in enumerate(sides):
            if len(block := self._member_rows(training.rows.collect(), pair, len(counts))):
                member = self._template() if members[at] is None else members[at]
                member.__dict__.update({"schema_": None, "n_features_in_": block.X.shape[1]} if self._is_ours else {})
                members[at] = member.partial_fit(_native(block.X), block.y, _SIDES)
        counts += self.class_count_ if started else 0
        return self._adopt(training, self._fitted(members, sides, counts, training.rows.shape[1]), [], warn=False)

    @property
    def estimators_(self) -> list[Any]:
        """The members, on classes 0 and 1. Those that were loaded or fitted in a batch have their rules only."""
        if (members := self.__dict__.get("_estimators")) is not None:
            return members
        members, shared = [], {"schema_": self.schema_, "n_features_in_": self.n_features_in_, "classes_": _SIDES}
        for rule in _split(self.members_):
            members.append(self._template())
            members[-1].restore(shared | {"rule_": rule, "proba_rule_": self.estimator._proba_rule(rule)})
        return members

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def summary(self) -> "Summary":
        from fisherline.analysis.summary import classifier_summary, coefficient_table

        self._check_fitted()
        members, labels = self.members_, [str(label) for label in self.classes_]
        name = getattr(self.estimator, "title", type(self.estimator).__name__)
        summary = classifier_summary(self, self.class_count_, member=name, members=members.shape[0])
        names = [
            f"{labels[one[0]]} v {labels[zero[0]] if len(zero) == 1 else 'rest'}"
            for zero, one in self._sides(len(labels))
        ]
        linear = (
            members if isinstance(members, LinearRule) else LinearRule(np.empty((0, members.shape[1])), np.empty(0))
        )
        if len(linear.weights):
            summary.add(
                "coefficients",
                "Score of each member",
                coefficient_table(self.feature_names(), linear.weights, linear.intercept, names),
            )
        summary.notes.append(
            "Members share rows, so their coefficients, where they have any, get no standard errors here."
        )
        return summary


def _split(members: Any) -> list[Any]:
    if isinstance(members, SideBySide):
        return list(members.members)
    return [LinearRule(members.weights[k : k + 1], members.intercept[k : k + 1]) for k in range(members.shape[0])]


def _member_findings(members: list[Any]) -> list[Finding]:
    texts = [text for member in members for text in getattr(member, "diagnostics_", ())]
    found = []
    for text in itertools.islice(dict.fromkeys(texts), 5):
        found.append(
            Finding(f"In {texts.count(text)} of {len(members)} members: {text}".replace("{", "{{").replace("}", "}}"))
        )
    return found


class OneVsRest(Reduction):
    """One member for each class against all others; the largest score wins.

    `estimator` is any two-class classifier. Only fisherline's own can be saved.
    """

    kind = "one-vs-rest"
    title = "One against the rest"

    def __init__(self, estimator: Any, *, n_jobs: int | None = None, verbose: int = 0) -> None:
        super().__init__(estimator, n_jobs=n_jobs)
        self.verbose = verbose

    def _sides(self, n_classes: int) -> list[tuple[Array, Array]]:
        classes = np.arange(n_classes)
        return [(classes[classes != k], classes[k : k + 1]) for k in classes[n_classes == 2 :]]

    def _combined(self, members: Any, n_classes: int) -> Any:
        return members

    def _coupled(self, log_odds: Any, n_classes: int) -> Any:
        return Sigmoids(log_odds)


class OneVsOne(Reduction):
    """One member for each pair of classes. They vote, and their summed scores break ties.

    Probabilities come from pairwise coupling. `estimator` is as in `OneVsRestClassifier`.
    """

    kind = "one-vs-one"
    title = "One against one"

    def _sides(self, n_classes: int) -> list[tuple[Array, Array]]:
        if n_classes > MAX_PAIRED_CLASSES:
            raise InputError(
                f"One against one is limited to {MAX_PAIRED_CLASSES} classes, and there are {n_classes:,}."
            )
        return list(itertools.combinations(np.arange(n_classes)[:, None], 2))

    def _combined(self, members: Any, n_classes: int) -> Any:
        return members if n_classes == 2 else Votes(members, n_classes)

    def _coupled(self, log_odds: Any, n_classes: int) -> Any:
        return Coupled(log_odds, n_classes)

    def _learn(self, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        counts, member = training.class_totals(), self.estimator
        batched = (
            isinstance(member, LogisticModel)
            and member.is_plain_ridge()
            and counts.all()
            and 2 < len(counts) <= MAX_PAIRED_CLASSES
        )
        if batched and training.rows.shape[1] <= pairwise.MOST_COLUMNS and isinstance(training.rows, ArrayRows):
            with np.errstate(all="ignore"):
                theta = pairwise.logistic_pairs(training.rows.collect(), len(counts), 1 / member.C)
            if theta is not None:
                members = LinearRule.of_parameters(theta)
                return {
                    "rule_": Votes(members, len(counts)),
                    "members_": members,
                    "_estimators": None,
                    "class_count_": counts,
                }, []
        return super()._learn(training)
