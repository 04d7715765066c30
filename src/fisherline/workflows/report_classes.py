"""A classifier's report."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fisherline.analysis import plots
from fisherline.analysis.metrics import ClassMetrics, class_metrics
from fisherline.analysis.plots.canvas import short
from fisherline.analysis.plots.classes import MOST_CLASSES, WIDE, commonest
from fisherline.analysis.report_page import HELD_OUT, TRAINING, Report, Section, Table
from fisherline.analysis.summary import row_count
from fisherline.arrays import Array
from fisherline.errors import InputError, counted
from fisherline.models.lda import LinearDiscriminant
from fisherline.rules.derived import margins
from fisherline.rules.linear import LinearRule
from fisherline.tables.encoding import Encoded
from fisherline.tables.spelling import level_text
from fisherline.workflows.decisions import held_out_predictions
from fisherline.workflows.report_columns import add_columns, with_pushes
from fisherline.workflows.report_evidence import Evidence, add_learning_curve, optional

_WRONG_ROWS = 15
_PLOTTED_ROWS = 200_000
_PROJECTED_ROWS, _MOST_PROJECTED_FEATURES = 50_000, 3000
# A stated probability that is further off than this, on average, is worth a remark.
_FAIR_GAP = 0.03


class Scored(NamedTuple):
    """`evidence` has a column for each class: log-probabilities, or scores if the model has none."""

    codes: Array
    log_proba: Array | None
    evidence: Array
    metrics: ClassMetrics


def scored_classes(evidence: Evidence, truth: Array, weights: Array) -> Scored:
    """`truth` is -1 for a label that the model lacks."""
    model, features = evidence.model, evidence.features
    if evidence.folds:
        found = held_out_predictions(model, evidence.for_refits(), evidence.folds)
        codes, log_proba, scores = found.codes, found.log_proba, found.scores
    else:
        log_proba = model.predict_log_proba(features) if hasattr(model, "predict_log_proba") else None
        codes, scores = (
            model.predict_codes(features),
            model._apply(features, "scores") if log_proba is None else log_proba,
        )
    by_class = scores if log_proba is None else log_proba
    by_class = by_class * [-0.5, 0.5] if by_class.shape[1] == 1 else by_class
    return Scored(codes, log_proba, by_class, class_metrics(model.classes_, truth, codes, log_proba, weights))


def add_classes(report: Report, evidence: Evidence, scored: Scored) -> None:
    model, metrics = evidence.model, scored.metrics
    names = np.array([level_text(label) for label in model.classes_.tolist()], object)
    _add_figures(report, metrics, names)
    _add_decision(report, model, metrics, names)
    if len(names) == 2:
        report.sections.append(_scores_section(evidence, scored, names))
    if len(names) > 2 or not isinstance(model, LinearDiscriminant):
        with optional(report, "Fisher projection"):
            report.sections.append(_projection_section(evidence, names))
    caption, large = "True classes in rows, shaded by share of the row.", len(names) > 12
    caption += f" The commonest {MOST_CLASSES} of {len(names):,} classes." * (len(names) > MOST_CLASSES)
    plot = partial(plots.confusion, metrics.confusion, names)
    size: Any = {"size": WIDE, "wide": True} if large else {}
    report.sections.append(Section("confusion", "Confusion matrix", evidence.basis, caption, plot, **size))
    with optional(report, "ROC and precision-recall curves"):
        _add_curves(report, evidence, scored, names)
    with optional(report, "Calibration"):
        _add_calibration(report, evidence, scored, names)
    with optional(report, "Learning curve"):
        add_learning_curve(report, evidence)
    add_columns(report, evidence)
    report.sections.append(_class_section(evidence, metrics, names))
    with optional(report, "Most confidently wrong rows"):
        report.sections.append(_wrong_section(evidence, scored, names))


def _add_figures(report: Report, metrics: ClassMetrics, names: Array) -> None:
    (low, high), totals = metrics.accuracy_interval, metrics.confusion.sum(axis=1)
    report.figures += [
        ("accuracy", f"{metrics.accuracy:.1%}", f"95% interval {low:.1%} to {high:.1%}"),
        ("balanced accuracy", f"{metrics.balanced_accuracy:.1%}", "each class counts the same"),
    ]
    if metrics.auc is not None and np.isfinite(metrics.auc):
        report.figures.append(("AUC", f"{metrics.auc:.3f}", "0.5 is chance"))
    if metrics.log_loss is not None:
        report.figures.append(("log loss", f"{metrics.log_loss:.3f}", "lower is better"))
    verdict = (
        "which it clearly beats"
        if low > metrics.baseline
        else "which is clearly more"
        if high < metrics.baseline
        else "and the difference could be chance"
    )
    report.findings.append(
        f"The model gets {metrics.accuracy:.1%} of {report.basis} rows right. Always answering "
        f"{names[totals.argmax()]!r} would get {metrics.baseline:.1%}, {verdict}."
    )
    recalls = np.divide(metrics.confusion.diagonal(), totals, out=np.ones(len(totals)), where=totals > 0)
    if recalls[worst := recalls.argmin()] < 1:
        rival = np.where(np.arange(len(names)) == worst, -1, metrics.confusion[worst]).argmax()
        taken = f", and most often takes the rest for {names[rival]!r}" * (len(names) > 2)
        report.findings.append(
            f"It is weakest on {names[worst]!r}: it finds {recalls[worst]:.1%} of those rows{taken}."
        )


def _add_decision(report: Report, model: Any, metrics: ClassMetrics, names: Array) -> None:
    if (decision := getattr(model, "decision_", None)) is None:
        return
    confusion, k = metrics.confusion, decision.positive
    text = f"Its decisions were set for {decision.goal}"
    if decision.threshold is not None:
        text += f": it answers {names[k]!r} when the probability of that is above {decision.threshold:.3g}"
        for name, total in (("precision", confusion[:, k].sum()), ("recall", confusion[k].sum())):
            report.figures.append((name, f"{confusion[k, k] / total:.1%}" if total else "-", f"of {names[k]}"))
    report.findings.append(text + ".")
    if decision.costs is not None:
        cost = metrics.mean_cost(decision.costs)
        plain = (confusion.sum(axis=1) @ decision.costs).min() / confusion.sum()
        report.figures.append(("cost a row", f"{cost:.3g}", f"{plain:.3g} for the best fixed answer"))
        if len(names) == 2:
            first, second = (f"{names[k]!r} costs {decision.costs[k, 1 - k]:g}" for k in (0, 1))
            report.findings.append(
                f"Missing a row of {first}, and one of {second}. Lower cost may mean lower accuracy."
            )


def _positive(model: Any) -> int:
    positive = getattr(getattr(model, "decision_", None), "positive", None)
    return 1 if positive is None else positive


def _scores_section(evidence: Evidence, scored: Scored, names: Array) -> Section:
    model, block, k = evidence.model, evidence.block, _positive(evidence.model)
    chance = getattr(getattr(model, "decision_", None), "threshold", None)
    chance = 0.5 if chance is None else np.clip(chance, 1e-15, 1 - 1e-15)
    kind = "Score" if scored.log_proba is None else "Log-odds"
    plot = partial(
        plots.histograms,
        margins(scored.evidence) * (2 * k - 1),
        block.y,
        threshold=float(np.log(chance / (1 - chance))),
        label=f"{kind} of {short(names[k])}",
        classes=names,
        weights=block.row_weights(),
    )
    caption = f"Rows to the right of the threshold are called {names[k]!r}."
    if isinstance(model, LinearDiscriminant):
        return Section("scores", "Fisher projection", evidence.basis, f"Fisher's axis, as log-odds. {caption}", plot)
    return Section("scores", "Scores and threshold", evidence.basis, caption, plot)


def _projection_section(evidence: Evidence, names: Array) -> Section:
    model, width = evidence.model, evidence.features.X.shape[1]
    if evidence.texts is not None:
        raise InputError("Texts have so many features that some projection always parts the classes.")
    part, own = evidence.block.take(evidence.sample(_PROJECTED_ROWS)), isinstance(model, LinearDiscriminant)
    caption = "The directions that best part the classes"
    if not own:
        if width > _MOST_PROJECTED_FEATURES and len(part) * width > _MOST_PROJECTED_FEATURES**2:
            raise InputError(f"It needs an LDA, which would be slow on {width:,} features.")
        model = LinearDiscriminant().fit_training(evidence.rows.with_block(part), warn=False)
        caption += ", from an LDA fitted to these rows, whose boundaries are not this model's"
    if model.rank_ == 0:
        raise InputError("The classes have the same means.")
    scalings = model.scalings_[:, : min(2, model.rank_)]
    points = model._apply(Encoded(part.X, []), "scores", rule=LinearRule(scalings.T, -model.xbar_ @ scalings))
    given: dict[str, Any] = {"classes": names, "weights": part.row_weights()}
    if points.shape[1] == 2:
        plot = partial(plots.projection, points, part.y, **given)
        share = model.eigenvalues_[:2].sum() / model.eigenvalues_.sum()
        caption += f". These two hold {share:.0%} of the separation. An ellipse holds about half of its class"
        caption += "; the boundaries use these two axes alone" * bool(model.rank_ > 2)
    else:
        cut = model.threshold_ if len(names) == 2 and np.isfinite(model.threshold_) else None
        plot = partial(plots.histograms, points[:, 0], part.y, threshold=cut, label="Fisher's discriminant", **given)
    basis = HELD_OUT if own and not evidence.is_training else TRAINING
    if basis == TRAINING and 5 * width > len(part):
        caption += ". With so many features for so few rows, the classes look further apart than they are"
    size: Any = {"size": WIDE, "wide": True} if len(names) > 12 else {"size": (5.6, 4.8)}
    return Section("projection", "Fisher projection", basis, caption + ".", plot, **size)


def _add_curves(report: Report, evidence: Evidence, scored: Scored, names: Array) -> None:
    truth, weights = evidence.block.y, evidence.block.row_weights()
    if len(commonest(truth, weights)) < 2:
        raise InputError("These rows have only one class.")
    if len(names) == 2:
        scores, positive = margins(scored.evidence), names[_positive(evidence.model)]
        caption = f"Finding {positive!r} at every threshold. The dotted line is chance."
    else:
        # Common classes are thinned and weighted up, so that rare ones keep all their rows.
        shares = np.minimum(1, _PLOTTED_ROWS / len(names) / np.maximum(np.bincount(truth), 1))[truth]
        kept = np.random.default_rng(evidence.seed).random(len(truth)) < (shares if len(truth) > _PLOTTED_ROWS else 1)
        weights = weights if kept.all() else (weights / shares)[kept]
        truth, scores, positive = truth[kept], scored.evidence[kept], None
        caption = "Each class against the rest, at every threshold."
        caption += f" From a sample of {counted(len(truth), 'row')}." * (not kept.all())
    for name, title, draw in (
        ("roc", "ROC curve", plots.roc),
        ("precision-recall", "Precision and recall", plots.precision_recall),
    ):
        plot = partial(draw, truth, scores, positive=positive, classes=names, weights=weights)
        report.sections.append(Section(name, title, evidence.basis, caption, plot))


def _add_calibration(report: Report, evidence: Evidence, scored: Scored, names: Array) -> None:
    if scored.log_proba is None:
        raise InputError("This model's scores are not probabilities.")
    truth, weights, proba = evidence.block.y, evidence.block.row_weights(), np.exp(np.minimum(scored.log_proba, 0))
    caption = "On the dotted line, probabilities mean what they say. Bars are 95% intervals."
    positive = names[_positive(evidence.model)] if len(names) == 2 else None
    plot = partial(plots.calibration, truth, proba, positive=positive, classes=names, weights=weights)
    report.sections.append(Section("calibration", "Calibration", evidence.basis, caption, plot))
    sureness = proba.max(axis=1)
    stated, right = (np.average(values, weights=weights) for values in (sureness, proba.argmax(axis=1) == truth))
    noise = 2 * np.sqrt(np.square(weights) @ (sureness * (1 - sureness))) / weights.sum()
    verdict = "about as sure as it should be"
    if abs(stated - right) > max(_FAIR_GAP, noise):
        verdict = f"{'too sure' if stated > right else 'not sure enough'}; calibration (--calibrate) can correct that"
    report.findings.append(
        f"It gives its likeliest class a probability of {stated:.1%} on average, and that class is right in "
        f"{right:.1%} of rows, so it is {verdict}."
    )


def _class_section(evidence: Evidence, metrics: ClassMetrics, names: Array) -> Section:
    confusion = metrics.confusion
    totals = confusion.sum(axis=1)
    with np.errstate(invalid="ignore"):
        recalls, precisions = confusion.diagonal() / totals, confusion.diagonal() / confusion.sum(axis=0)
    shown = np.argsort(recalls, kind="stable")[:12]
    rows = [(names[k], row_count(totals[k]), float(recalls[k]), float(precisions[k])) for k in shown]
    caption = "Recall is the share of a class that is found; precision, the share of such answers that are right."
    caption += f" The weakest {len(shown)} of {len(names):,}." * (len(names) > len(shown))
    return Section(
        "classes", "Each class", evidence.basis, caption, table=Table(("class", "rows", "recall", "precision"), rows)
    )


def _wrong_section(evidence: Evidence, scored: Scored, names: Array) -> Section:
    truth = evidence.block.y
    wrong = np.flatnonzero((scored.codes != truth) & (evidence.block.row_weights() > 0))
    if not len(wrong):
        raise InputError("No row of a known class is wrong.")
    leads = scored.evidence[wrong, scored.codes[wrong]] - scored.evidence[wrong, truth[wrong]]
    worst = np.argsort(-leads, kind="stable")[:_WRONG_ROWS]
    rows, leads = wrong[worst], leads[worst]
    pairs = np.c_[scored.codes[rows], truth[rows]].astype(int)
    if scored.log_proba is None:
        headings, numbers = ["margin"], leads[:, None]
    else:
        headings, numbers = ["P(label)", "P(predicted)"], np.exp(scored.log_proba[rows[:, None], pairs[:, ::-1]])
    lines = [
        (evidence.locate(int(row)), names[true], names[said], *values)
        for row, (said, true), values in zip(rows, pairs, numbers.tolist(), strict=True)
    ]
    table = Table(("where", "label", "predicted", *headings), lines)
    caption = f"The worst {len(rows)} of {counted(len(wrong), 'error')}. Check their labels and values first."
    section = Section("wrong", "Most confidently wrong rows", evidence.basis, caption, table=table, wide=True)
    return with_pushes(section, evidence, rows, pairs)
