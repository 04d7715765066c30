"""A report's sections on what the columns and words do."""

from collections import defaultdict
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtrit

from fisherline.analysis import plots
from fisherline.analysis.explained_scores import lead
from fisherline.analysis.plots.classes import MOST_CLASSES
from fisherline.analysis.plots.effects import listed_size
from fisherline.analysis.report_page import TRAINING, Report, Section, Table
from fisherline.analysis.summary import coefficient_table
from fisherline.arrays import Array, take_rows
from fisherline.errors import InputError, counted
from fisherline.models.summary_learner import SummaryLearner
from fisherline.rules.derived import Votes
from fisherline.rules.linear import LinearRule
from fisherline.rules.naive import NaiveRule
from fisherline.tables.text_column import Text
from fisherline.workflows.explain_baseline import feature_moments
from fisherline.workflows.explaining import Explainer, phrase_table, rival_pairs
from fisherline.workflows.report_evidence import Evidence, optional

_LISTED, _WORDS, _PUSHES = 20, 12, 3
_SAMPLED_ROWS = 5000
_MOST_JACKKNIFED, _MOST_RIDGE_ENTRIES = 1500, 2_000_000
_TEXT_SHOWN = 200


def add_columns(report: Report, evidence: Evidence) -> None:
    if evidence.texts is not None:
        with optional(report, "Telling words"):
            _add_phrases(report)
        return
    with optional(report, "Columns that matter"):
        _add_importance(report, evidence)
    with optional(report, "Coefficients"):
        _add_coefficients(report, evidence)
    schema = evidence.model.schema_
    for at, column in enumerate(schema.columns if schema else ()):
        if isinstance(column, Text):
            with optional(report, f"Telling words in {column.name!r}"):
                report.sections.append(_words(evidence.model, column, at))


def _add_importance(report: Report, evidence: Evidence) -> None:
    explainer, rows = Explainer(evidence.model, evidence.X, evidence.features), evidence.sample(_SAMPLED_ROWS)
    pairs = rival_pairs(evidence.model, evidence.features, rows)
    sizes = explainer.mean_sizes(rows, pairs, evidence.block.row_weights()[rows])
    best = np.argsort(-sizes, kind="stable")[:_LISTED]
    score = "the predicted class's lead over the next" if len(evidence.rows.classes) else "the linear predictor"
    caption = f"How far each column moves {score}, against {explainer.against}."
    caption += f" The largest {len(best)} of {len(sizes):,}." * (len(sizes) > len(best))
    plot = partial(plots.contributions, explainer.names(best), sizes[best], label="Mean absolute contribution")
    basis = TRAINING if evidence.is_training else evidence.basis
    report.sections.append(Section("columns", "Columns that matter", basis, caption, plot, size=listed_size(len(best))))


def _add_coefficients(report: Report, evidence: Evidence) -> None:
    model, table = evidence.model, report.summary.tables.get("coefficients")
    if table is None or table.is_empty():
        raise InputError("This model's boundaries are curved, so it has none.")
    caption, has_intervals = report.summary.captions["coefficients"] + ".", table["lower"].count() > 0
    if not has_intervals and (jackknifed := _jackknifed(evidence)) is not None:
        table, has_intervals = jackknifed, True
        caption += f" The 95% intervals are a jackknife over the {len(evidence.folds)} folds."
        caption += " They show how the estimates vary, not the bias from the penalty." * hasattr(model, "statistics_")
    elif not has_intervals:
        why = next((note for note in report.summary.notes if "no standard errors" in note), "")
        caption += f" {why}"
    if isinstance(model.rule_, NaiveRule) and "class" in table.columns:
        # These are log-probabilities, of which only the differences between classes matter.
        table = table.with_columns(pl.col("estimate") - pl.mean("estimate").over("term"))
        caption += " The average over the classes is subtracted."
    spreads = pl.DataFrame({"term": model.feature_names(), "spread": _spreads(evidence)}).unique("term", keep="first")
    if model.schema_ is not None:
        spreads = spreads.filter(
            ~pl.col("term").is_in(pl.Series(model.feature_names())[model.schema_.text_features].implode())
        )
    table = table.join(spreads, "term", maintain_order="left").filter(
        pl.col("estimate").is_finite(), pl.col("estimate") != 0
    )
    if table.is_empty():
        raise InputError("No column has a coefficient other than 0, apart from any of free text.")
    total, table = len(table), table.sort(-(pl.col("estimate") * pl.col("spread")).abs(), maintain_order=True)[:_LISTED]
    caption += f" The largest {len(table)} of {total:,}." * (total > len(table))
    scaled = table.with_columns(pl.col("estimate", "lower", "upper") * pl.col("spread"))
    plot = partial(plots.coefficients, scaled, label="Coefficient × standard deviation")
    scaling = " Each is multiplied by its feature's standard deviation in these rows, so that sizes compare."
    size = listed_size(len(table))
    report.sections.append(Section("coefficients", "Coefficients", TRAINING, caption + scaling, plot, size=size))
    wanted = ("term", "class", "estimate", "lower", "upper", "p_value", "odds_ratio", "rate_ratio")
    table = table[[name for name in wanted if name in table.columns and table[name].count()]]
    listed = Table([name.replace("_", " ") for name in table.columns], table.rows())
    caption = "The same coefficients, for one unit of each feature."
    report.sections.append(Section("estimates", "Coefficients in their own units", TRAINING, caption, table=listed))


def _spreads(evidence: Evidence) -> Array:
    rows = evidence.sample(10 * _SAMPLED_ROWS)
    return feature_moments(take_rows(evidence.features.X, rows), evidence.block.row_weights()[rows])[1]


def _jackknifed(evidence: Evidence) -> pl.DataFrame | None:
    """Where coefficients are smooth in the rows, as a closed form's and a ridge's are, and quick to refit."""
    model, count = evidence.model, len(evidence.folds)
    if not isinstance(model.rule_, LinearRule) or count < 5 or model.rule_.shape[1] > _MOST_JACKKNIFED:
        return None
    is_ridge = hasattr(model, "statistics_") and model.statistics_.penalised
    is_ridge = is_ridge and not np.any(getattr(model, "l1_ratio_", getattr(model, "l1_ratio", 0)))
    is_ridge = is_ridge and getattr(model, "penalty", None) != "l1" and evidence.block.X.size <= _MOST_RIDGE_ENTRIES
    if not (is_ridge or isinstance(model, SummaryLearner)):
        return None
    refits = np.array([rule.weights for rule in model.fresh()._fold_rules(evidence.rows, evidence.folds)])
    half = np.pad(stdtrit(count - 1, 0.975) * np.sqrt((count - 1) * refits.var(axis=0)), ((0, 0), (1, 0)))
    weights, intercept = model.rule_.weights, model.rule_.intercept
    theta = np.c_[intercept, weights]
    classes, ends = getattr(model, "classes_", None), {"lower": theta - half, "upper": theta + half}
    return coefficient_table(model.feature_names(), weights, intercept, classes, **ends).fill_nan(None)


def _add_phrases(report: Report) -> None:
    if "phrases" not in report.summary.tables:
        raise InputError("This classifier gives a word no fixed weight of its own.")
    by_class = defaultdict(list)
    for label, phrase, effect in report.summary.phrases.select("class", "phrase", "effect").rows():
        by_class[label].append((phrase, effect))
    report.sections.append(_word_section("words", "Telling words", by_class))


def _words(model: Any, column: Text, at: int) -> Section:
    features, labels = model.schema_.terms[at].features, getattr(model, "classes_", ["lower", "higher"])
    count = len(labels)
    if isinstance(model.rule_, Votes) or lead(model.rule_, 1, 0).squares:
        raise InputError("This model's score is not a sum over words.")
    weights = np.zeros((count, len(features)))
    for k in range(1, count):
        weights[k] = lead(model.rule_, k, 0).weights[features.start : features.stop]
    # Each class against the average of the others.
    weights = (weights - weights.mean(axis=0)) * count / (count - 1)
    by_class = {str(labels[k]): column.telling(weights[k], _WORDS) for k in range(min(count, MOST_CLASSES))}
    return _word_section(f"words-{at + 1}", f"Telling words in {column.name!r}", by_class)


def _word_section(name: str, title: str, by_class: dict[str, list[tuple[str, float]]]) -> Section:
    rows = [
        (label, ",  ".join(f"{word} ({effect:+.2g})" for word, effect in words[:_WORDS]))
        for label, words in list(by_class.items())[:MOST_CLASSES]
    ]
    caption = "The words that most raise each score, with what each adds."
    caption += f" The first {counted(len(rows), 'class')}." * (len(by_class) > len(rows))
    return Section(name, title, TRAINING, caption, table=Table(("toward", "words"), rows), wide=True)


def with_pushes(section: Section, evidence: Evidence, rows: Array, pairs: Array) -> Section:
    """Add to a table of rows their texts, and what most pushes each toward the first class of its pair."""
    assert section.table is not None
    header, lines = list(section.table.header), [list(line) for line in section.table.rows]
    if evidence.texts is not None:
        header.append("text")
        for line, row in zip(lines, rows.tolist(), strict=True):
            line.append(_opening(evidence.texts[row], _TEXT_SHOWN))
    try:
        tables = _explained(evidence, rows, pairs)
    except InputError:
        return replace(section, table=Table(header, lines))
    for line, table in zip(lines, tables, strict=True):
        parts = table[1:-1].filter(pl.col("contribution") > (0 if len(evidence.rows.classes) else -np.inf))[:_PUSHES]
        texts = (
            f"{_opening(part, 60)}{'' if value is None else ' = ' + _opening(value, 40)} ({amount:+.3g})"
            for part, value, amount in parts.select("part", "value", "contribution").rows()
        )
        line.append("; ".join(texts))
    caption = section.caption + " The pushes are contributions in the model as it was fitted." * evidence.is_training
    return replace(section, caption=caption, table=Table([*header, "pushed by"], lines))


def _explained(evidence: Evidence, rows: Array, pairs: Array) -> list[pl.DataFrame]:
    model, texts = evidence.model, evidence.texts
    if texts is not None:
        return [phrase_table(model, [texts[row]], int(k), _LISTED) for row, k in zip(rows, pairs[:, 0], strict=True)]
    return Explainer(model, evidence.X, evidence.features).largest(rows, pairs, _LISTED).partition_by("row")


def _opening(text: str, most: int) -> str:
    text = " ".join(text[: 10 * most].split())
    return text if len(text) <= most else text[: most - 1] + "…"
