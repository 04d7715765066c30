"""`Summary`: a model's facts, tables and notes, as text, HTML or plain data."""

import html
import math
import textwrap
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from fisherline.analysis.text_table import cell_text, printable, text_table
from fisherline.arrays import Array
from fisherline.rows.forks import check_polars

_MOST_ROWS = 60
_MOST_COLUMNS = 12
INFERENCE = ("std_error", "statistic", "p_value", "lower", "upper")


@dataclass(repr=False)
class Summary:
    """Each table is a Polars frame, and also an attribute: `summary.coefficients`."""

    title: str
    facts: dict[str, Any]
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)
    captions: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        check_polars()

    def add(self, name: str, caption: str, table: pl.DataFrame | dict[str, Any]) -> None:
        self.tables[name] = pl.DataFrame(table, strict=False).fill_nan(None)
        self.captions[name] = caption

    def __getattr__(self, name: str) -> pl.DataFrame:
        try:
            return self.__dict__["tables"][name]
        except KeyError:
            raise AttributeError(f"This summary has no table {name!r}; its notes may say why.") from None

    def without_notes(self, told: Any) -> "Summary":
        return replace(self, notes=[note for note in self.notes if note not in told])

    def to_dict(self) -> dict[str, Any]:
        tables = {name: table.to_dicts() for name, table in self.tables.items()}
        return json_ready({"title": self.title, **self.facts, **tables, "notes": self.notes})

    def _shown(self, name: str, whole: bool) -> tuple[pl.DataFrame, str]:
        """The table without empty columns, cut to a screenful, and a remark on what was cut."""
        table = self.tables[name]
        table = table[[column.name for column in table if column.null_count() < len(column)]]
        part = table if whole else table[:_MOST_ROWS, :_MOST_COLUMNS]
        return (
            part,
            "" if part.shape == table.shape else f"(part of {table.height:,} rows and {table.width:,} columns)",
        )

    def text(self, whole: bool = False) -> str:
        """Long tables are cut short unless `whole`."""
        blocks = [f"{self.title}\n{text_table(None, self._fact_rows())}"]
        for name, caption in self.captions.items():
            table, remark = self._shown(name, whole)
            blocks.append(f"{printable(caption)} {remark}".rstrip() + "\n" + text_table(table.columns, table.rows()))
        if self.notes:
            notes = (
                textwrap.fill(printable(note), 100, initial_indent="- ", subsequent_indent="  ") for note in self.notes
            )
            blocks.append("Notes\n" + "\n".join(notes))
        return "\n\n".join(blocks)

    def __repr__(self) -> str:
        return self.text()

    def _fact_rows(self) -> list[tuple[str, str]]:
        return [(name.replace("_", " "), cell_text(value)) for name, value in self.facts.items() if value is not None]

    def _repr_html_(self) -> str:
        def row(cells: Any, tag: str = "td") -> str:
            return "<tr>" + "".join(f"<{tag}>{html.escape(cell_text(cell))}</{tag}>" for cell in cells) + "</tr>"

        parts = [f"<h3>{html.escape(self.title)}</h3><table>{''.join(map(row, self._fact_rows()))}</table>"]
        for name, caption in self.captions.items():
            table, remark = self._shown(name, whole=False)
            body = row(table.columns, "th") + "".join(map(row, table.rows()))
            parts.append(f"<h4>{html.escape(caption)} {remark}</h4><table>{body}</table>")
        parts.append("<ul>" + "".join(f"<li>{html.escape(note)}</li>" for note in self.notes) + "</ul>")
        # The class keeps notebooks from reading dollar signs in names as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def json_ready(value: Any) -> Any:
    """Plain Python values, with None for numbers that JSON cannot hold."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuf" and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): json_ready(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_ready(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def coefficient_table(
    names: list[str], weights: Array, intercept: Array, classes: Any = None, **inference: Array
) -> pl.DataFrame:
    """One row for each term, and for each class if there are several rows of weights. Inference not given is null."""
    terms = pl.Series(["(Intercept)", *names])
    table: dict[str, Any] = {
        "term": pl.concat([terms] * len(weights)),
        "estimate": np.c_[intercept, weights].ravel(),
    }
    empty = np.full(len(table["term"]), np.nan)
    table |= dict.fromkeys(INFERENCE, empty) | {name: values.ravel() for name, values in inference.items()}
    if classes is not None and len(weights) == len(classes):
        labels = pl.Series([str(label) for label in classes])
        table = {"class": labels.gather(np.repeat(np.arange(len(weights)), len(terms)))} | table
    return pl.DataFrame(table)


def row_count(weight: float) -> int | float:
    return int(weight) if float(weight).is_integer() else float(weight)


def classifier_summary(model: Any, counts: Array, **facts: Any) -> Summary:
    """The opening that all classifiers share."""
    facts = {"target": model.target_, "rows": row_count(counts.sum()), "features": model.rule_.shape[1]} | facts
    summary = Summary(model.title, facts, notes=list(model.diagnostics_))
    table = {"class": [str(label) for label in model.classes_], "rows": counts}
    summary.add("classes", "Classes", table | ({"prior": model.priors_} if hasattr(model, "priors_") else {}))
    return summary


def add_linear_scores(summary: Summary, model: Any, meaning: str, reason: str, rule: Any = None) -> None:
    """The coefficients of a linear classifier to which no theory of standard errors applies."""
    classes, rule = model.classes_, rule or model.rule_
    caption = (
        f"{meaning} of {str(classes[-1])!r} against {str(classes[0])!r}" if len(classes) == 2 else "Score of each class"
    )
    summary.add(
        "coefficients",
        caption,
        coefficient_table(model.feature_names(), rule.weights, rule.intercept, classes),
    )
    summary.notes.append(f"The coefficients have no standard errors: {reason}")
