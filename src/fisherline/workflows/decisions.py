"""Calibration, costs and thresholds, all set from scores on held-out rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fisherline.analysis.metrics import WORST_LOSS, threshold_counts
from fisherline.arrays import Array
from fisherline.errors import InputError, listing
from fisherline.models.inputs import check_number
from fisherline.models.predictor import Classifier
from fisherline.models.training import Training
from fisherline.rows.folds import stratified_folds
from fisherline.rows.source import NOTHING, ArrayRows, Block
from fisherline.rules.apply import finish
from fisherline.rules.decision import Decision, Goal
from fisherline.rules.derived import Calibrated, LeastCost, margins
from fisherline.rules.linear import IMPOSSIBLE
from fisherline.tables.spelling import level_text, positions_in

_MOST_CALIBRATION_ROWS = 50_000


class HeldOut(NamedTuple):
    """`evidence` holds log-probabilities up to a constant in each row, if the model has any."""

    codes: Array
    evidence: Array | None
    scores: Array

    @property
    def log_proba(self) -> Array | None:
        return None if self.evidence is None else np.maximum(finish(self.evidence, "log_proba"), -WORST_LOSS)


def decide(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    costs: Any = None,
    precision: float | None = None,
    recall: float | None = None,
    threshold: float | None = None,
    positive: Any = None,
    calibrate: bool = False,
    folds: int = 10,
    seed: int = 0,
) -> Any:
    """Fit a classifier, then set its probabilities and decisions by cross-validation. Returns the model.

    Give at most one of the first four. `model.decision_` holds the outcome, which `save` keeps and a later fit drops.

    costs: by label, the cost of missing a row of that class (1 if not given); or a matrix with true classes in rows.
    precision, recall: the least to reach for the `positive` class, which by default is the rarer of two.
    threshold: predict that class above this probability.
    calibrate: recalibrate even a model that has probabilities. One without is always calibrated.
    """
    if not isinstance(model, Classifier):
        raise InputError(f"decide takes one of fisherline's classifiers, such as LogisticRegression(), not {model!r}.")
    learner: Any = model
    check_number("folds", folds, 2, whole=True)
    training = learner.prepare(X, y, sample_weight)
    whole, goal = training.rows.collect(), Goal(costs, precision, recall, threshold, positive, calibrate)
    learner.fit_training(training)
    set_decision(model, training, stratified_folds(whole.y, folds, seed, whole.row_weights()), goal)
    return model


def held_out_predictions(model: Any, training: Training, folds: Sequence[Array]) -> HeldOut:
    """Each row's class, log-probabilities and scores from a fit without its fold, decided as `model` decides."""
    decision = model.__dict__.get("decision_")
    if decision is None:
        scores, evidence = _out_of_fold(model, training, folds)
        return HeldOut(finish(scores, "codes"), evidence, scores)
    return _Setter(model, training, folds, decision.asked or Goal()).cross_fitted()


def set_decision(model: Any, training: Training, folds: Sequence[Array], goal: Goal) -> HeldOut:
    """Give a fitted model its calibration and threshold. Returns how that whole procedure does on held-out rows."""
    if not folds:
        raise InputError("Calibration, costs and thresholds are set on held-out rows, so they need --folds 2 or more.")
    setter = _Setter(model, training, folds, goal)
    held_out, found = setter.cross_fitted(), setter.settle(np.concatenate(folds), strict=True)
    proba_rule = model._proba_rule(model.rule_) or model.rule_
    if found.calibration is not None:
        model.proba_rule_ = proba_rule = replace(found.calibration, base=proba_rule)
    if found.choice is not None or found.calibration is not None:
        model.decision_rule_ = proba_rule if found.choice is None else _on(found.choice, proba_rule)
    model.decision_ = setter.record(found, held_out)
    return held_out


def class_position(classes: Array, label: Any) -> int:
    (position,) = positions_in([level_text(each) for each in classes.tolist()], [level_text(label)])
    if position < 0:
        raise InputError(f"There is no class {label!r}. The classes are {listing(map(repr, classes.tolist()))}.")
    return position


def _out_of_fold(model: Any, training: Training, folds: Sequence[Array]) -> tuple[Array, Array | None]:
    """The scores, and log-probabilities up to a constant if the model has any."""
    if model._proba_rule(model.rule_) is None:
        return model.out_of_fold_scores(training, folds), None
    if model._proba_rule(model.rule_) is model.rule_:
        return (scores := model.out_of_fold_scores(training, folds)), scores
    scores, evidence = model.out_of_fold(training, folds, lambda rule: [rule, model._proba_rule(rule)])
    return scores, evidence


def _on(choice: Any, base: Any) -> Any:
    """A chain of derived rules, put on top of a base."""
    return replace(choice, base=base if choice.base is None else _on(choice.base, base))


def _derived(choice: Any, evidence: Array) -> Array:
    return choice.derive(evidence if choice.base is None else _derived(choice.base, evidence))


@dataclass
class _Settled:
    """Rules without a base: the `calibration` of the evidence, and the `choice` made from the result."""

    calibration: Calibrated | None
    choice: Any


class _Setter:
    def __init__(self, model: Any, training: Training, folds: Sequence[Array], goal: Goal) -> None:
        whole, self.classes = training.rows.collect(), training.classes
        self.goal, self.folds, self.truth, self.weights = goal, folds, whole.y, whole.row_weights()
        given = [name for name in ("costs", "precision", "recall", "threshold") if getattr(goal, name) is not None]
        if len(given) > 1:
            raise InputError(f"Give one goal, not {' and '.join(given)}.")
        self.aim = given[0] if given else None
        if self.aim not in ("costs", None):
            check_number(self.aim, getattr(goal, self.aim), 1e-9, 1 - 1e-9 * (self.aim == "threshold"))
            if len(self.classes) != 2:
                raise InputError(f"A {self.aim} needs two classes. With more, use costs.")
        rarer = int(np.bincount(self.truth, self.weights, 2)[:2][::-1].argmin() == 0)
        self.positive = rarer if goal.positive is None else class_position(self.classes, goal.positive)
        self.costs = None if goal.costs is None else _cost_matrix(goal.costs, self.classes)
        self.scores, evidence = _out_of_fold(model, training, folds)
        self.calibrates = goal.calibrate or evidence is None
        self.evidence = self.scores if evidence is None else evidence

    def cross_fitted(self) -> HeldOut:
        """Each fold is calibrated and decided by the others, so the figures include the cost of those choices."""
        codes, log_proba = np.zeros(len(self.truth), int), np.zeros((len(self.truth), len(self.classes)))
        for at, fold in enumerate(self.folds):
            found = self.settle(np.concatenate([other for k, other in enumerate(self.folds) if k != at]))
            evidence = (
                self.evidence[fold] if found.calibration is None else found.calibration.derive(self.evidence[fold])
            )
            unchanged = self.scores[fold] if found.calibration is None else evidence
            codes[fold] = finish(unchanged if found.choice is None else _derived(found.choice, evidence), "codes")
            log_proba[fold] = finish(evidence, "log_proba")
        return HeldOut(codes, log_proba, self.scores)

    def settle(self, rows: Array, strict: bool = False) -> _Settled:
        evidence, truth, weights = self.evidence[rows], self.truth[rows], self.weights[rows]
        calibration = _calibration(evidence, truth, weights) if self.calibrates else None
        evidence = evidence if calibration is None else calibration.derive(evidence)
        if self.aim is None:
            return _Settled(calibration, None)
        if self.costs is not None:
            # Costs are weighed with true chances, whatever the model's own probabilities are worth.
            honest = None if calibration else _calibration(evidence, truth, weights)
            if len(self.classes) > 2:
                return _Settled(calibration, LeastCost(honest, self.costs))
            cut = np.log((self.costs[0, 1] - self.costs[0, 0]) / (self.costs[1, 0] - self.costs[1, 1]))
            cut = cut if honest is None else (cut - honest.offsets[0]) / honest.slope
        else:
            sign = 1 if self.positive else -1
            cut = sign * self._cut(sign * margins(evidence), truth == self.positive, weights, strict)
        return _Settled(calibration, Calibrated(None, 1.0, np.array([-cut])))

    def _cut(self, log_odds: Array, positive: Array, weights: Array, strict: bool) -> float:
        """The log-odds above which the positive class is predicted."""
        goal = self.goal
        if goal.threshold is not None:
            return float(np.log(goal.threshold / (1 - goal.threshold)))
        levels, hits, alarms = threshold_counts(positive, log_odds, weights)
        if goal.recall is not None:
            at = int(np.argmax(hits >= goal.recall * hits[-1] * (1 - 1e-12)))
        else:
            precisions = hits / (hits + alarms)
            enough = np.flatnonzero(precisions >= goal.precision)
            if strict and not len(enough):
                raise InputError(
                    f"No threshold reaches a precision of {goal.precision:g}; the best is {precisions.max():.3g}."
                )
            at = enough[hits[enough].argmax()] if len(enough) else precisions.argmax()
        return float((levels[at] + levels[at + 1]) / 2 if at + 1 < len(levels) else levels[at] - 1)

    def record(self, found: _Settled, held_out: HeldOut) -> Decision:
        binary, figures, threshold = len(self.classes) == 2, {}, None
        if self.costs is not None:
            figures["cost"] = np.average(self.costs[self.truth, held_out.codes], weights=self.weights)
            figures["cost_if_ignored"] = np.average(
                self.costs[self.truth, finish(self.scores, "codes")], weights=self.weights
            )
        if binary and self.aim:
            actual, called = self.truth == self.positive, held_out.codes == self.positive
            hits = self.weights @ (actual & called)
            figures |= {
                "precision": hits / max(self.weights @ called, 1e-300),
                "recall": hits / (self.weights @ actual),
            }
            threshold = float(np.exp(-np.logaddexp(0, found.choice.offsets[0] * (1 if self.positive else -1))))
        label = repr(str(self.classes[self.positive]))
        words = {
            None: "calibrated probabilities",
            "costs": "the least expected cost",
            "threshold": f"a fixed threshold for {label}",
        }
        text = words.get(self.aim) or f"a {self.aim} of {getattr(self.goal, self.aim or ''):g} for {label}"
        figures = {name: float(value) for name, value in figures.items()}
        asked = replace(self.goal, costs=self.costs)
        return Decision(
            text, bool(self.calibrates), self.positive if binary else None, threshold, self.costs, figures, asked
        )


def _cost_matrix(costs: Any, classes: Array) -> Array:
    matrix = 1 - np.eye(len(classes))
    if isinstance(costs, Mapping):
        for label, cost in costs.items():
            check_number(f"The cost of {label!r}", cost, 1e-300, 1e300)
            matrix[class_position(classes, label)] *= cost
        return matrix
    given = np.asarray(costs, float)
    if (
        given.shape != matrix.shape
        or not np.isfinite(given).all()
        or ((given <= given.diagonal()[:, None]) & (matrix > 0)).any()
    ):
        raise InputError(
            "costs must be a dict by label, or a matrix by class in which each error costs more than being right."
        )
    return given


def _calibration(evidence: Array, truth: Array, weights: Array) -> Calibrated:
    """Platt's scaling, with his softened targets, for two classes; one temperature for more."""
    usable = np.flatnonzero(np.abs(evidence).max(axis=1) < -IMPOSSIBLE / 100)
    usable = usable[:: 1 + len(usable) // _MOST_CALIBRATION_ROWS]
    evidence, truth, weights = evidence[usable], truth[usable], weights[usable]
    if evidence.shape[1] > 2:
        from fisherline.solvers.sharpness import fit_sharpness

        usual = 1 / max(np.median(np.ptp(evidence, axis=1)), 1e-300) if len(usable) else 1.0
        return Calibrated(
            None, fit_sharpness(evidence, truth, weights / weights.mean(), 5 * usual), np.zeros(evidence.shape[1])
        )
    if not len(usable):
        return Calibrated(None, 1.0, np.zeros(1))
    from fisherline.losses.families import Family
    from fisherline.solvers.path import Path, Problem

    counts = np.bincount(truth, weights / weights.mean(), 2)
    targets = np.array([1 / (counts[0] + 2), (counts[1] + 1) / (counts[1] + 2)])[truth]
    rows = ArrayRows(Block(margins(evidence)[:, None].copy(), targets, weights, NOTHING))
    problem = Problem(rows, intercept=True, family=Family.named("binomial"))
    slope, offset = Path(problem, problem.unit_penalty(0, np.zeros(1), False)).solve(0).theta[0]
    if slope <= 0:
        # Scores that point the wrong way on held-out rows are noise, so every row gets the base rate.
        share = weights @ targets / weights.sum()
        slope, offset = 1e-9 / max(np.abs(evidence).max(), 1), np.log(share / (1 - share))
    return Calibrated(None, float(slope), np.array([offset]))
