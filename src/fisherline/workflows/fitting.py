"""From a training file to a fitted model and an honest estimate of how well it does."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from fisherline.analysis.metrics import ClassMetrics, class_metrics
from fisherline.analysis.text_table import text_table
from fisherline.arrays import Array
from fisherline.errors import InputError, counted, listing
from fisherline.models.training import Training
from fisherline.rows.folds import stratified_folds
from fisherline.rules.apply import finish
from fisherline.tables.column import Category, Column
from fisherline.tables.frames import PolarsFrame
from fisherline.tables.schema import Schema
from fisherline.tables.screening import give_aways
from fisherline.tables.spelling import loose_key
from fisherline.workflows.dataset import Dataset

_SCREENED_CELLS = 200_000
_MOST_COLUMNS_SHOWN = 40


@dataclass
class Fitted:
    """`held_out` is None without cross-validation."""

    model: Any
    data: Dataset
    n_folds: int
    held_out: ClassMetrics | None
    warnings: list[str]

    def columns(self) -> dict[str, str]:
        """How each column was read, those left out first."""
        schema: Schema | None = self.model.schema_
        if schema is None:
            return {f"{self.model.n_features_in_:,} sparse columns": "number"}
        left_out = {name: f"left out: {reason}" for name, reason in (*self.data.left_out.items(), *schema.left_out)}
        return left_out | {column.name: _described(column) for column in schema.columns}

    def to_dict(self) -> dict[str, Any]:
        facts = {
            "model": self.model.kind,
            "target": self.model.target_,
            "rows": len(self.data.y),
            "folds": self.n_folds,
        }
        notes = {"columns": self.columns(), "notes": self.data.notes, "warnings": self.warnings}
        return facts | (self.held_out.to_dict() if self.held_out else {}) | notes

    def text(self) -> str:
        model, columns = self.model, list(self.columns().items())
        if len(columns) > _MOST_COLUMNS_SHOWN:
            alike = defaultdict(list)
            for name, description in columns:
                alike[description].append(name)
            columns = [(listing(names, 3), description) for description, names in alike.items()]
        facts = [("data", f"{self.data.table.source}, {counted(len(self.data.y), 'row')}")]
        facts.append(("target", f"{model.target_}, {counted(len(model.classes_), 'class')}: {listing(model.classes_)}"))
        blocks = [f"{model.title}\n{text_table(None, facts)}", f"Columns\n{text_table(None, columns)}"]
        if self.held_out:
            blocks.append(f"On held-out rows ({self.n_folds}-fold cross-validation)\n{self.held_out.text()}")
        return "\n\n".join(blocks)


def _described(column: Column) -> str:
    if isinstance(column, Category):
        text = f"category, {counted(len(column.levels), 'level')}: {listing(column.levels, 3)}"
        return text + "; missing is one more" * column.has_missing
    return column.kind + ", with missing values filled and marked" * column.has_missing


def prepare(model: Any, data: Dataset, schema: Schema | None = None) -> Training:
    if unused := sorted(data.roles.keys() - {"weight"}):
        raise InputError(f"--{unused[0]} does not apply to this model.")
    with data.blamed():
        return model.prepare(data.X, data.y, data.roles.get("weight"), schema or data.recipe)


def fit_dataset(model: Any, data: Dataset, n_folds: int = 10, seed: int = 0, schema: Schema | None = None) -> Fitted:
    """Fit on all rows, and cross-validate unless `n_folds` is 0."""
    if n_folds < 0 or n_folds == 1:
        raise InputError("--folds must be 2 or more, or 0 for no cross-validation.")
    training = prepare(model, data, schema)
    whole = training.rows.collect()
    with data.blamed():
        model.fit_training(training, warn=False)
        model.origin_ = data.origin()
        model.diagnostics_ += tuple(suspicions(data, training))
        held_out, folds = None, []
        if n_folds:
            folds = stratified_folds(whole.y, n_folds, seed, whole.row_weights())
            scores = model.out_of_fold_scores(training, folds)
            held_out = score_metrics(training, scores)
    return Fitted(model, data, len(folds), held_out, list(model.diagnostics_))


def score_metrics(training: Training, scores: Array) -> ClassMetrics:
    whole = training.rows.collect()
    # A class that its fold's fit never saw has no probability, which would make the log loss meaningless.
    log_proba = np.maximum(finish(scores, "log_proba"), np.log(np.finfo(float).eps))
    return class_metrics(training.classes, whole.y, finish(scores, "codes"), log_proba, whole.row_weights())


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
    alike = defaultdict(list)
    for label in labels:
        alike[loose_key(label)].append(repr(label))
    if twins := [" and ".join(group) for group in alike.values() if len(group) > 1]:
        found.append(f"These labels differ only in case or spacing, and are separate classes: {listing(twins)}.")
    if singles := [repr(labels[k]) for k in np.flatnonzero(np.bincount(codes) == 1)]:
        found.append(f"These classes have one row, which cross-validation is bound to get wrong: {listing(singles)}.")
    return found
