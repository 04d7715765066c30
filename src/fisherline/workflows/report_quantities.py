"""A generalised linear model's report."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fisherline.analysis import plots
from fisherline.analysis.report_page import Report, Section, Table
from fisherline.arrays import Array
from fisherline.losses.families import Family
from fisherline.rows.source import Block
from fisherline.workflows.report_columns import add_columns, with_pushes
from fisherline.workflows.report_evidence import Evidence, add_learning_curve, optional

_WORST_ROWS = 15


def scored_quantities(evidence: Evidence) -> Block:
    """The rows, with their scores as the one column."""
    model = evidence.model
    if evidence.folds:
        return replace(evidence.block, X=model.fresh().out_of_fold_scores(evidence.rows, evidence.folds))
    return replace(evidence.block, X=model._apply(evidence.features, "scores"))


def add_quantities(report: Report, evidence: Evidence, scored: Block) -> None:
    assert isinstance(scored.X, np.ndarray)
    family, basis, metrics = evidence.model.family_, evidence.basis, report.metrics
    for name, value in metrics.to_dict().items():
        if name != "rows":
            text = f"{value:.1%}" if name in ("deviance_explained", "accuracy") else f"{value:,.4g}"
            report.figures.append(("AUC" if name == "auc" else name.replace("_", " "), text, ""))
    if (explained := metrics.deviance_explained) is not None:
        verdict = f"explains {explained:.1%} of the deviance around" if explained > 0 else "does no better than"
        report.findings.append(f"On {basis} rows, this {family.name} model {verdict} one overall mean.")
    means = family.mean(scored.X[:, 0] + (scored.offset if len(scored.offset) else 0))
    rows = np.flatnonzero((scored.row_weights() > 0) & np.isfinite(means))
    y, means, weights = scored.y[rows], means[rows], scored.row_weights()[rows]
    trials = scored.trials[rows] if len(scored.trials) else np.ones(len(rows))
    observed, predicted = (np.average(values, weights=weights) for values in (y, means))
    report.findings.append(f"Its predictions average {predicted:,.4g}, and the observed values {observed:,.4g}.")
    caption = "Rows in groups of like predictions, with 95% intervals. A sound model follows the dotted line."
    plot = partial(plots.observed_means, y, means, weights=weights)
    report.sections.append(Section("observed", "Observed against predicted", basis, caption, plot))
    if family.power is None and np.isin(y, (0, 1)).all() and y.min() < y.max():
        outcomes = evidence.model.outcomes_
        given: dict[str, Any] = {"classes": ["0", "1"] if outcomes is None else outcomes, "weights": weights}
        for name, title, draw in (
            ("roc", "ROC curve", plots.roc),
            ("precision-recall", "Precision and recall", plots.precision_recall),
        ):
            plot = partial(draw, y.astype(int), means, **given)
            report.sections.append(Section(name, title, basis, "At every threshold. The dotted line is chance.", plot))
    errors = (y - means) * np.sqrt(trials / np.maximum(_variances(family, means), 1e-300))
    caption = (
        "Each error over the spread that the family expects. A curve or a funnel points to a wrong link or family."
    )
    plot = partial(plots.residuals, means, errors, label="Pearson residual")
    report.sections.append(Section("residuals", "Residuals", basis, caption, plot))
    with optional(report, "Learning curve"):
        add_learning_curve(report, evidence)
    add_columns(report, evidence)
    worst = np.argsort(-abs(errors), kind="stable")[:_WORST_ROWS]
    numbers = np.c_[(y * trials)[worst], (means * trials)[worst], errors[worst]].tolist()
    lines = [(evidence.locate(int(row)), *line) for row, line in zip(rows[worst], numbers, strict=True)]
    table = Table(("where", "observed", "predicted", "residual"), lines)
    section = Section("wrong", "Rows that fit worst", basis, "Check their values first.", table=table, wide=True)
    report.sections.append(with_pushes(section, evidence, rows[worst], np.tile([1, 0], (len(worst), 1))))


def _variances(family: Family, means: Array) -> Array:
    if family.power is None:
        return means * (1 - means)
    return abs(means) ** family.power + (np.square(means) / family.theta if family.theta else 0)
