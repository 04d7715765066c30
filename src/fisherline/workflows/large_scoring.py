"""Which input is too large to hold, and how it is scored in parts."""

import glob
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fisherline.analysis.metrics import ClassMetrics, auc, wilson_interval
from fisherline.models.inputs import as_weights
from fisherline.sources.scans import shard_paths
from fisherline.sources.shards import estimated_cells, tables_of
from fisherline.tables.files import ReadOptions
from fisherline.workflows import scoring
from fisherline.workflows.dataset import Dataset

MOST_CELLS_IN_MEMORY = 3e7
_AUC_BINS = 2**16


def large_input(path: str | Path) -> list[Path] | None:
    """The files to read in parts: several, or one that is large. None for input that is read whole."""
    path = Path(path)
    if path.is_file():
        return [path] if path.stat().st_size > 2**20 and estimated_cells(path) > MOST_CELLS_IN_MEMORY else None
    if path.is_dir():
        return shard_paths(path) if any(path.glob("*.parquet")) or any(path.glob("*.csv*")) else None
    return shard_paths(path) if glob.has_magic(str(path)) else None


def datasets_for(model: Any, path: str | Path, options: ReadOptions) -> Iterator[Dataset]:
    """The file as the model reads it: whole if it is small, or else in parts."""
    paths = None if getattr(model, "kind", None) == "text" else large_input(path)
    if paths is None:
        yield scoring.read_for(model, path, options)
        return
    as_text, expected = scoring.reading_hints(model)
    for shard in paths:
        for table in tables_of(shard, options, as_text, expected):
            data = scoring.dataset_for(model, table)
            data.is_part = True
            yield data


def evaluation_in_parts(model: Any, parts: Iterable[Dataset]) -> Any:
    """The metrics of all parts together. The AUC is then taken from a fine histogram of the log-odds."""
    found, histogram = [], np.zeros((2, _AUC_BINS))
    for data in parts:
        if not data.is_part:
            whole = scoring.evaluation(model, data)
            continue
        metrics, weights = scoring.evaluation(model, data), as_weights(data.roles.get("weight", 1.0), len(data.y))
        found.append((metrics, weights.sum(), np.square(weights).sum()))
        if len(getattr(model, "classes_", ())) == 2 and hasattr(model, "predict_log_proba"):
            truth, log_odds = (
                scoring.true_codes(model, replace(data, notes=[])),
                model.predict_log_proba(model._encode(data.X)) @ [-1, 1],
            )
            bins = ((np.arcsinh(log_odds).clip(-8, 8) + 8) / 16.001 * _AUC_BINS).astype(int)
            np.add.at(histogram, (truth[truth >= 0], bins[truth >= 0]), weights[truth >= 0])
    if not found:
        return whole
    each, sizes, squares = zip(*found, strict=True)
    total, rows = sum(sizes), sum(metrics.rows for metrics in each)

    def mean(name: str, power: int = 1) -> Any:
        values = [getattr(metrics, name) for metrics in each]
        return None if None in values else float(np.average(np.power(values, power), weights=sizes) ** (1 / power))

    if not isinstance(each[0], ClassMetrics):
        means = {name: mean(name) for name in ("mean_deviance", "mean_absolute_error", "accuracy", "log_loss")}
        return replace(
            each[0],
            rows=rows,
            deviance_explained=None,
            auc=None,
            root_mean_squared_error=mean("root_mean_squared_error", 2),
            **means,
        )
    confusion = np.sum([metrics.confusion for metrics in each], axis=0)
    totals, accuracy = confusion.sum(axis=1), mean("accuracy")
    area = (
        auc(np.repeat([False, True], _AUC_BINS), np.tile(np.arange(_AUC_BINS), 2), histogram.ravel())
        if histogram.any()
        else None
    )
    balanced = float((confusion.diagonal()[totals > 0] / totals[totals > 0]).mean())
    interval = wilson_interval(accuracy, total**2 / sum(squares))
    return ClassMetrics(
        model.classes_,
        confusion,
        rows,
        accuracy,
        interval,
        float(totals.max() / total),
        balanced,
        mean("log_loss"),
        area,
        mean("cost"),
    )
