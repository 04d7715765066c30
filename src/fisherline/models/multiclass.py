"""Many classes from any two-class model: each against the rest, or each against each."""

import itertools
from dataclasses import replace
from typing import Any, Self

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError, RowError
from fisherline.models.inputs import as_weights
from fisherline.models.logistic import LogisticModel
from fisherline.models.reduction import BINARY, Reduction, Sides, as_binary, member_findings, members_from_summary
from fisherline.models.training import Training, training_features
from fisherline.rows.progress import tracked
from fisherline.rows.source import NOTHING, ArrayRows, Block
from fisherline.rows.threads import single_blas
from fisherline.rules.derived import Coupled, Sigmoids, Votes
from fisherline.rules.linear import LinearRule
from fisherline.solvers import pairwise
from fisherline.solvers.findings import Finding
from fisherline.store.persistent import Deferred
from fisherline.tables.recipe import Recipe
from fisherline.tables.schema import Schema

MAX_PAIRED_CLASSES = 300
_NO_ROWS: Any = None


class OneVsRest(Reduction):
    """One member for each class against all others; the largest score wins.

    `estimator` is any two-class classifier. Only fisherline's own can be saved. If y is a table of zeros and ones
    with a column for each label, a row may have any number of labels, and predictions have that form too.
    """

    kind = "one-vs-rest"
    title = "One against the rest"

    def __init__(self, estimator: Any, *, n_jobs: int | None = None, verbose: int = 0) -> None:
        super().__init__(estimator, n_jobs=n_jobs)
        self.verbose = verbose

    def _sides(self, n_classes: int) -> Sides:
        classes = np.arange(n_classes)
        return [(classes[classes != k], classes[k : k + 1]) for k in classes[n_classes == 2 :]]

    def _combined(self, members: Any, n_classes: int) -> Any:
        return members

    def _coupled(self, log_odds: Any, n_classes: int) -> Any:
        return Sigmoids(log_odds)

    @property
    def multilabel_(self) -> bool:
        return self.__dict__.get("_multilabel", False)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, schema: Schema | Recipe | None = None) -> Self:
        """Learn from an array, a sparse matrix, a data frame, a Dask collection or a `scan`."""
        marks = _label_marks(y)
        if marks is None:
            return super().fit(X, y, sample_weight, schema=schema)
        self._check_parameters()
        matrix, weights, schema, notes = training_features(X, sample_weight, schema, text_features=self._text_features)
        if len(marks) != matrix.shape[0]:
            raise InputError(f"X has {matrix.shape[0]:,} rows, and y {len(marks):,}.")
        whole = Block(matrix, np.zeros(len(marks), np.int32), weights, NOTHING)
        training = Training(ArrayRows(whole), np.arange(marks.shape[1]), schema, notes=notes)
        members, counts = [], []
        for column in tracked(marks.T, "Fitting members", marks.shape[1]):
            binary = as_binary(training.with_block(replace(whole, y=column.astype(np.int32))))
            counts.append(binary.class_totals())
            members.append(self._fit_member(binary, (BINARY[:1], BINARY[1:]), 2) if counts[-1].all() else None)
        marked = np.array(counts)[:, 1]
        fitted = self._fitted(self._together(members, marked > 0, matrix.shape[1]), members, marked)
        findings = member_findings(members)
        if constant := [k for k, member in enumerate(members) if member is None]:
            findings.append(
                Finding("On every row or on none, and so always predicted so: label {classes}.", (), constant)
            )
        return self._adopt(training, fitted | {"_multilabel": True}, findings, warn=True)

    def _adopt(self, training: Training, fitted: dict[str, Any], findings: Any, warn: bool) -> Self:
        return super()._adopt(training, {"_multilabel": False} | fitted, findings, warn)

    def decision_function(self, X: Any) -> Array:
        """Each member's score; with two classes, the one member's."""
        return self._apply(X, "scores") if self.multilabel_ else super().decision_function(X)

    def predict(self, X: Any) -> Array:
        """The class of each row, or with several labels a 0 or 1 for each."""
        return (self.decision_function(X) > 0).astype(int) if self.multilabel_ else super().predict(X)

    def _apply(self, X: Any, output: Any, labels: Array | None = None, rule: Any = None) -> Array:
        if not self.multilabel_ or output == "scores":
            return super()._apply(X, output, labels, rule)
        if output == "codes":
            raise InputError("A model of several labels gives no single class for a row.")
        # Each label has its own probability, so they do not add up to 1.
        logs = super()._apply(X, "scores", rule=rule)
        return np.exp(logs) if output == "proba" else logs

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are classified correctly; with several labels, in every one of them."""
        if not self.multilabel_:
            return super().score(X, y, sample_weight)
        predicted, marks = self.predict(X), _label_marks(y)
        if marks is None or marks.shape != predicted.shape:
            raise InputError(f"y must have {len(predicted):,} rows of {predicted.shape[1]:,} labels.")
        weights = as_weights(sample_weight, len(predicted))
        return float(np.average((predicted == marks).all(axis=1), weights=weights if len(weights) else None))

    def summary(self) -> Any:
        self._check_one_label("A summary describes")
        return super().summary()

    def _check_one_label(self, subject: str) -> None:
        if self.multilabel_:
            raise InputError(f"{subject} models that give one class for a row, and this one has several labels.")

    def state(self) -> dict[str, Any]:
        self._check_one_label("A model file holds")
        return super().state()


def _label_marks(y: Any) -> Array | None:
    """y as booleans, if it has a column for each of several labels."""
    y = np.asarray(y) if isinstance(y, list | tuple) else y
    shape: Any = getattr(y, "shape", ())
    if len(shape) != 2 or shape[1] < 2:
        return None
    values = y.astype(np.float32).toarray() if hasattr(y, "tocsr") else np.asarray(y)
    if not (valid := ((values == 0) | (values == 1)).all(axis=1)).all():
        raise RowError(int(valid.argmin()), "y has several columns, so each must hold only 0 and 1.")
    return values == 1


class OneVsOne(Reduction):
    """One member for each pair of classes. They vote, and their summed scores break ties.

    Probabilities come from pairwise coupling. `estimator` is as in `OneVsRestClassifier`.
    """

    kind = "one-vs-one"
    title = "One against one"

    def _sides(self, n_classes: int) -> Sides:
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
        sides, member = self._sides(len(training.classes)), self.estimator
        summary, theta, members = self._shared_summary(training), None, None
        counts = training.class_totals() if summary is None else summary.counts
        if len(sides) > 1 and counts.all() and training.rows.shape[1] <= pairwise.MOST_COLUMNS:
            with np.errstate(all="ignore"), single_blas():
                if (
                    isinstance(member, LogisticModel)
                    and member.is_plain_ridge()
                    and isinstance(training.rows, ArrayRows)
                ):
                    theta = pairwise.logistic_pairs(training.rows.collect(), len(counts), 1 / member.C)
                elif summary is not None and member.kind == "lda" and member.is_textbook(training):
                    theta = pairwise.discriminant_pairs(summary, member.unbiased)
                    binary = replace(as_binary(training), rows=_NO_ROWS)
                    members = Deferred(members_from_summary, self._template(), summary, binary, sides)
        if theta is None:
            return self._learn_members(training, summary)
        return self._fitted(LinearRule.of_parameters(theta), members, counts), []
