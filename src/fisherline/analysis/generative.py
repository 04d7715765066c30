"""Summaries of the models that describe each class: QDA and naive Bayes."""

from typing import Any

import numpy as np
import polars as pl

from fisherline.analysis import multivariate
from fisherline.analysis.summary import Summary, add_linear_scores, classifier_summary, coefficient_table
from fisherline.arrays import Array
from fisherline.rules.linear import LinearRule


def _by_class(summary: Summary, model: Any, name: str, caption: str, features: Array, values: Array) -> None:
    if len(features):
        labels = (f"{label} (class)" if label == "term" else str(label) for label in model.classes_)
        terms = pl.Series(model.feature_names()).gather(features)
        summary.add(name, caption, {"term": terms} | dict(zip(labels, values[:, features], strict=True)))


def _no_coefficients(summary: Summary) -> None:
    summary.tables["coefficients"] = coefficient_table([], np.empty((1, 0)), np.zeros(1)).clear()
    summary.notes.append("The boundaries are curved, so there are no coefficients. `explain` shows each column's part.")


def quadratic_summary(model: Any) -> Summary:
    moments, blend = (
        model.summary_,
        {name: getattr(model, f"{name}_") or None for name in ("pooling", "diagonal", "reg_param")},
    )
    summary = classifier_summary(model, moments.counts, **blend)
    present = moments.counts > 0
    used = np.flatnonzero(model.rule_.factors[present.argmax()].diagonal())
    _by_class(summary, model, "means", "Means", used, moments.means)
    spreads = np.sqrt(np.array([covariance.diagonal() for covariance in model.covariance_]))
    _by_class(summary, model, "standard_deviations", "Standard deviations", used, spreads)
    if present.sum() > 1 and len(used):
        test = multivariate.box_m(moments.scatter[present][:, used][:, :, used], moments.counts[present])[1]
        if test:
            summary.add("box_m", "Box's M test that the class covariances are equal, as LDA assumes", test)
    _no_coefficients(summary)
    return summary


def naive_summary(model: Any) -> Summary:
    rule, summary = model.rule_, classifier_summary(model, model.class_count_)
    summary.tables["classes"] = summary.classes.with_columns(prior=model.class_prior_)
    normal = np.zeros(rule.shape[1], bool) if rule.factors is None else rule.factors.any(axis=0)
    if normal.any():
        _by_class(summary, model, "means", "Means", np.flatnonzero(normal), rule.means)
        _by_class(
            summary, model, "standard_deviations", "Standard deviations", np.flatnonzero(normal), np.sqrt(model.var_)
        )
    if rule.slopes is not None:
        markers = np.array([name.endswith("(missing)") for name in model.feature_names()]) & (rule.factors is not None)
        shown = np.flatnonzero(~normal & ~markers & rule.slopes.any(axis=0) if rule.factors is not None else ~normal)
        logs = np.minimum(rule.slopes + (0 if rule.offsets is None else rule.offsets), 0)
        if rule.factors is None:
            shown = shown[np.argsort(-np.ptp(logs[:, shown], axis=0), kind="stable")]
        _by_class(summary, model, "probabilities", "Probability within each class", shown, np.exp(logs))
    if rule.factors is not None:
        _no_coefficients(summary)
        return summary
    intercept = rule.log_priors + (0 if rule.offsets is None else rule.offsets.sum(axis=1))
    linear = LinearRule.of_classes(rule.slopes, intercept)
    add_linear_scores(summary, model, "Log-odds", "they are ratios of counts that are taken to be independent.", linear)
    return summary
