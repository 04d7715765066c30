"""From a training file to a fitted model and an honest estimate of how well it does."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fisherline.analysis.metrics import ClassMetrics, class_metrics
from fisherline.analysis.quantity_metrics import QuantityMetrics
from fisherline.analysis.text_table import cell_text, text_table
from fisherline.errors import InputError, counted, listing
from fisherline.models.training import Training
from fisherline.persistence import TEXT_KINDS
from fisherline.rows.folds import stratified_folds
from fisherline.rules.decision import Goal
from fisherline.tables.column import Category, Column, Numeric
from fisherline.tables.frames import PolarsFrame
from fisherline.tables.schema import Schema
from fisherline.tables.screening import give_aways
from fisherline.workflows.dataset import Dataset
from fisherline.workflows.decisions import class_position, held_out_predictions, set_decision

_SCREENED_CELLS = 200_000
_MOST_COLUMNS_SHOWN = 40


@dataclass
class Fitted:
    """`held_out` is None without cross-validation."""

    model: Any
    data: Dataset
    n_folds: int
    held_out: ClassMetrics | QuantityMetrics | None
    n_rows: int

    def columns(self) -> dict[str, str]:
        """How each column was read, those left out first."""
        schema: Schema | None = self.model.schema_
        left_out = (*self.data.left_out.items(), *(schema.left_out if schema else ()))
        found = {name: f"left out: {reason}" for name, reason in left_out}
        if schema is not None:
            return found | {column.name: _described(column) for column in schema.columns}
        if self.model.kind in TEXT_KINDS:
            return found | {self.data.X.columns[0]: f"text, {counted(self.model.n_features_in_, 'feature')}"}
        return {f"{self.model.n_features_in_:,} sparse columns": "number"}

    def _settings(self) -> dict[str, Any]:
        """What was chosen from the data."""
        found = {
            name: self.model.__dict__.get(f"{name}_") for name in ("C", "alpha", "pooling", "diagonal", "reg_param")
        }
        return {name: value for name, value in found.items() if value}

    def _decision(self) -> dict[str, Any]:
        decision = self.model.__dict__.get("decision_")
        if decision is None:
            return {}
        found = {"goal": decision.goal, "calibrated": decision.calibrated}
        if decision.threshold is not None:
            found |= {"positive": str(self.model.classes_[decision.positive]), "threshold": decision.threshold}
        return found | decision.held_out

    def to_dict(self) -> dict[str, Any]:
        facts = {
            "model": self.model.kind,
            "target": self.model.target_,
            "rows": self.n_rows,
            "folds": self.n_folds,
        }
        notes = {"columns": self.columns(), "notes": self.data.notes, "warnings": self.model.diagnostics_}
        return facts | self._settings() | (self.held_out.to_dict() if self.held_out else {}) | self._decision() | notes

    def text(self) -> str:
        model, columns = self.model, list(self.columns().items())
        if len(columns) > _MOST_COLUMNS_SHOWN:
            alike = defaultdict(list)
            for name, description in columns:
                alike[description].append(name)
            columns = [(listing(names, 3), description) for description, names in alike.items()]
        target = model.target_
        if hasattr(model, "classes_"):
            target = f"{target}, {counted(len(model.classes_), 'class')}: {listing(model.classes_)}"
        facts = [("data", f"{self.data.table.source}, {counted(self.n_rows, 'row')}"), ("target", target)]
        facts += [(role, column.name) for role, column in self.data.roles.items()]
        facts += [(name, f"{value:.3g}") for name, value in self._settings().items()]
        blocks = [f"{model.title}\n{text_table(None, facts)}", f"Columns\n{text_table(None, columns)}"]
        if hasattr(model, "statistics_") and not model.statistics_.penalised:
            blocks.append(
                replace(model.summary(), title="On the training rows").without_notes(model.diagnostics_).text()
            )
        if self.held_out:
            how = f"{self.n_folds}-fold cross-validation" if self.n_folds else f"a random {self.held_out.rows:,}"
            blocks.append(f"On held-out rows ({how})\n{self.held_out.text()}")
        if decision := self._decision():
            rows = [(name.replace("_", " "), cell_text(value)) for name, value in decision.items()]
            blocks.append(f"Decisions, with held-out figures for a row\n{text_table(None, rows)}")
        return "\n\n".join(blocks)


def _described(column: Column) -> str:
    if isinstance(column, Category):
        text = f"category, {counted(len(column.levels), 'level')}: {listing(column.levels, 3)}"
        return text + "; missing is one more" * column.has_missing
    if isinstance(column, Numeric):
        return column.kind + ", with missing values filled and marked" * column.has_missing
    return f"text, {counted(column.width, 'feature')}"


def prepare(model: Any, data: Dataset, schema: Schema | None = None) -> Training:
    roles = {role: column for role, column in data.roles.items() if role not in ("weight", "group", "time")}
    if roles and model.kind != "glm":
        raise InputError(f"--{next(iter(roles))} applies to the generalised linear models alone.")
    with data.blamed():
        return model.prepare(data.X, data.y, data.roles.get("weight"), schema or data.recipe, **roles)


def with_positive(model: Any, training: Training, label: Any) -> Training:
    """The label as the second of two classes, so that coefficients and odds speak of it."""
    classes = training.classes if len(training.classes) else training.fitted.get("outcomes_")
    if classes is None or len(classes) != 2:
        raise InputError("--positive needs a target with two labels.")
    if class_position(classes, label) == 1:
        return training
    whole = training.rows.collect()
    training = training.with_block(replace(whole, y=1 - whole.y))
    if not len(training.classes):
        return replace(training, fitted=training.fitted | {"outcomes_": classes[::-1]})
    if getattr(model, "priors", None) is not None:
        model.priors = model.priors[::-1]
    return replace(training, classes=classes[::-1].copy())


def fit_dataset(
    model: Any, data: Dataset, n_folds: int = 10, seed: int = 0, schema: Schema | None = None, goal: Goal | None = None
) -> Fitted:
    """Fit on all rows, and cross-validate unless `n_folds` is 0. Scores that are not probabilities are calibrated."""
    if n_folds < 0 or n_folds == 1:
        raise InputError("--folds must be 2 or more, or 0 for no cross-validation.")
    goal, training = goal or Goal(), prepare(model, data, schema)
    has_aim, of_classes = replace(goal, positive=None) != Goal(), len(training.classes) > 0
    if has_aim and not of_classes:
        raise InputError("Costs, thresholds and calibration are for classifiers, such as --model logistic.")
    with data.blamed():
        training = training if goal.positive is None else with_positive(model, training, goal.positive)
        whole = training.rows.collect()
        finish_fit(model.fit_training(training, warn=False), data, training)
        strata = whole.y if of_classes else np.zeros(len(whole), int)
        folds = stratified_folds(strata, n_folds, seed, whole.row_weights()) if n_folds else []
        held_out: Any = None
        if has_aim or (folds and of_classes):
            decides = has_aim or not hasattr(model, "predict_proba")
            found = (
                set_decision(model, training, folds, goal) if decides else held_out_predictions(model, training, folds)
            )
            held_out = class_metrics(training.classes, whole.y, found.codes, found.evidence, whole.row_weights())
        elif folds:
            held_out = model.metrics(replace(whole, X=model.out_of_fold_scores(training, folds)))
    return Fitted(model, data, len(folds), held_out, len(whole))


def finish_fit(model: Any, data: Dataset, training: Training) -> None:
    """Add what only the file and the rows can tell, since a model file has neither."""
    data.schema = training.schema
    model.origin_ = data.origin()
    if len(training.classes):
        model.diagnostics_ += tuple(suspicions(data, training))
    if hasattr(model, "complete_summary"):
        model.complete_summary(training)


def suspicions(data: Dataset, training: Training) -> list[str]:
    """What makes the held-out figures doubtful."""
    found, codes = [], training.rows.collect().y
    labels = [str(label) for label in training.classes]
    if training.schema is not None:
        names = training.schema.matched(PolarsFrame(data.X))
        rows = np.sort(
            np.random.default_rng(0).choice(
                len(codes), min(len(codes), max(500, _SCREENED_CELLS // len(names))), replace=False
            )
        )
        if leaks := give_aways(PolarsFrame(data.X[names][rows]), codes[rows]):
            found.append(
                f"The target follows almost exactly from each of these columns alone: {listing(map(repr, leaks))}. "
                "If one is not known before the outcome, leave it out with --drop."
            )
    if singles := [repr(labels[k]) for k in np.flatnonzero(np.bincount(codes) == 1)]:
        found.append(f"These classes have one row, which cross-validation is bound to get wrong: {listing(singles)}.")
    return found
