"""Fitting to files that are too large to hold, with a held-out sample in place of folds."""

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fisherline.analysis.metrics import class_metrics
from fisherline.errors import InputError
from fisherline.models.streamed import with_training
from fisherline.models.training import Training
from fisherline.persistence import TEXT_KINDS
from fisherline.rows.source import Block, MappedRows, joined, row_draws
from fisherline.rules.apply import apply_rule, finish
from fisherline.rules.decision import Goal
from fisherline.sources.parts import Both
from fisherline.sources.scans import Scan
from fisherline.tables.files import ReadOptions
from fisherline.tables.schema import Schema
from fisherline.workflows.dataset import Dataset, Selection, dataset_of, text_columns
from fisherline.workflows.fitting import Fitted

_HELD_OUT_ROWS, _HELD_OUT_ENTRIES = 100_000, 2**22


def head_dataset(paths: list[Path], selection: Selection, options: ReadOptions, as_text: Iterable[str]) -> Dataset:
    """The first rows, split into columns as the whole would be."""
    if selection.labels is not None:
        raise InputError("--labels needs input that fits in memory. Put the target in the same files.")
    reader = Scan(paths, None, None, (), {}, options, [*text_columns(selection), *as_text])
    return dataset_of(reader.first_table, selection)


def fit_streamed(
    model: Any,
    paths: list[Path],
    head: Dataset,
    options: ReadOptions,
    hold_out: bool,
    schema: Schema | None,
    goal: Goal,
    scheduler: str | None,
) -> Fitted:
    """Accuracy comes from one held-out sample, which is ample at this size. The model is fitted on all rows."""
    if goal != Goal() or model.kind in TEXT_KINDS:
        raise InputError("Costs, thresholds, --positive and text models need input that fits in memory.")
    frame, features = head.table.frame, None if head.table.sparse is not None else head.X.columns
    roles = {role: column.name for role, column in head.roles.items()}
    unused = [name for name in frame.columns if features and name not in (*features, head.y.name, *roles.values())]
    as_text = [name for name in features or () if frame[name].dtype.to_python() is str and frame[name].count()]
    source: Any = Scan(paths, head.y.name, None, unused, roles, options, as_text)

    def work(training: Training) -> Fitted:
        held_out = _fit_and_judge(model, training) if hold_out else None
        if not hold_out:
            model.fit_training(training, warn=False)
        model.origin_ = replace(head.origin(), fingerprint="")
        name = str(paths[0]) + f" and {len(paths) - 1:,} more" * (len(paths) > 1)
        return Fitted(model, replace(head, table=replace(head.table, source=name)), 0, held_out, training.rows.shape[0])

    with contextlib.ExitStack() as stack:
        if scheduler is not None:
            from fisherline.sources.cluster import connected, scan_source

            stack.enter_context(connected(scheduler))
            source = scan_source(source)
        try:
            return with_training(model, source, schema or head.recipe, work)
        except KeyboardInterrupt as stop:
            stop.add_note(f"The last shard opened was {getattr(source, 'opened', None) or paths[0]}.")
            raise


def _fit_and_judge(model: Any, training: Training) -> Any:
    n_rows, width = training.rows.shape
    share = min(
        0.1, min(_HELD_OUT_ROWS, _HELD_OUT_ENTRIES * n_rows / (training.rows.entries or n_rows * width)) / n_rows
    )

    def held(block: Block) -> Block:
        return block.take(np.flatnonzero(row_draws(block) < share))

    def rest(block: Block) -> Block:
        return replace(block, weights=block.row_weights() * (row_draws(block) >= share))

    if model._reads_once() and n_rows > 10 * width:
        bare, shape = model.fresh(), replace(training, rows=None, final_schema=None)  # type: ignore[arg-type]
        both = training.rows.sum(lambda b: Both(bare._summarise_part(rest(b), shape), [held(b)]))
        sample = joined(both.second)
        summary = both.first + bare._summarise_part(sample, shape)
        if not summary.is_finite():
            raise training.bad_value_error()
        rule = model._solved(both.first, training)[0]["rule_"]
        model._adopt(training, *model._solved(summary, training), warn=False)
    else:
        sample = training.rows.thinned(held).collect()
        rule = model._learn(replace(training, rows=MappedRows(training.rows, rest)))[0]["rule_"]
        model.fit_training(training, warn=False)
    if not len(sample):
        return None
    scores = apply_rule(rule, sample.X, "scores")
    if not len(training.classes):
        return model.metrics(replace(sample, X=scores))
    proba_rule = model._proba_rule(rule)
    evidence = None if proba_rule is None else apply_rule(proba_rule, sample.X, "scores")
    return class_metrics(training.classes, sample.y, finish(scores, "codes"), evidence, sample.row_weights())
