"""The average row that explanations start from."""

from typing import Any

import numpy as np

from fisherline.analysis.explained_scores import yes_no_threshold
from fisherline.arrays import Array, Csr, Matrix
from fisherline.errors import InputError, counted
from fisherline.rows.source import block_ranges
from fisherline.rules.naive import binarized
from fisherline.tables.column import Category, Numeric
from fisherline.tables.schema import Schema


def as_seen(model: Any, X: Matrix) -> Matrix:
    """Features as the rule weighs them, which for Bernoulli naive Bayes is as yes or no."""
    threshold = yes_no_threshold(model.rule_)
    return X if threshold is None else binarized(X, threshold)


def feature_moments(X: Matrix, weights: Array) -> tuple[Array, Array]:
    """Means and standard deviations."""
    shares = weights / weights.sum()
    if isinstance(X, Csr):
        means = shares @ X.to_scipy()
        return means, np.sqrt(np.maximum(shares @ X.to_scipy().power(2) - np.square(means), 0))
    means = shares @ X
    return means, np.sqrt(sum(shares[a:b] @ np.square(X[a:b] - means) for a, b in block_ranges(X)))


def training_weight(model: Any) -> float | None:
    """How many rows the model was fitted on, counted by weight."""
    for column in model.schema_.columns if model.schema_ else ():
        if isinstance(column, Category):
            return float(column.counts.sum())
        if isinstance(column, Numeric) and not column.has_missing:
            return column.count
    for name in ("class_count_", "counts_"):
        if hasattr(model, name):
            return float(getattr(model, name).sum())
    for name in ("summary_", "discriminants_"):
        if hasattr(model, name):
            return float(getattr(model, name).counts.sum())
    return float(model.statistics_.n_rows) if hasattr(model, "statistics_") else None


def schema_average(schema: Schema, total: float | None) -> Array:
    """Numbers at their means and levels at their shares; NaN for the features of which a schema keeps no average."""
    average = np.full(schema.n_features, np.nan)
    for column, term in zip(schema.columns, schema.terms, strict=False):
        span = slice(term.features.start, term.features.stop)
        if isinstance(column, Category):
            average[span] = column.counts / column.counts.sum()
        elif isinstance(column, Numeric):
            average[span] = [column.mean, max(0, 1 - column.count / (total or column.count))][: column.width]
    return average


def baseline_row(model: Any, rows: Any, sparse: bool) -> tuple[Array, str]:
    """Its features, and what it is in words. `sparse` says that the rows to explain are."""
    if rows is not None:
        X = as_seen(model, model._encode(rows).X)
        means = feature_moments(X, np.ones(X.shape[0]))[0] if X.shape[0] else np.array([np.nan])
        if not np.isfinite(means).all():
            raise InputError("The baseline needs at least one row, and no NaN or infinity.")
        return means, "the given row" if X.shape[0] == 1 else f"the average of {counted(X.shape[0], 'given row')}"
    schema, kept = model.schema_, getattr(model, "summary_", None)
    if schema is not None and yes_no_threshold(model.rule_) is None:
        has_text = any(column.kind == "text" for column in schema.columns)
        average = np.nan_to_num(schema_average(schema, training_weight(model)))
        return average, "the training average" + ", with empty text" * has_text
    if schema is not None or not sparse:
        if hasattr(model, "xbar_"):
            return model.xbar_, "the training average"
        if kept is not None and (hasattr(kept, "sums") or hasattr(kept, "means")):
            sums = kept.sums.sum(axis=0) if hasattr(kept, "sums") else kept.counts @ kept.means
            return sums / kept.counts.sum(), "the training average"
    return np.zeros(model.rule_.shape[1]), "a row of zeros"
