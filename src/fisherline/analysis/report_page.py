"""`Report`: figures, findings and sections, and the one HTML page that they make."""

import base64
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup

from fisherline.analysis.plots.canvas import SIZE, new_axis, rendered
from fisherline.analysis.summary import Summary
from fisherline.analysis.text_table import cell_text, text_table
from fisherline.errors import InputError
from fisherline.store.atomic import atomic_output

HELD_OUT, TRAINING = "held-out", "training"


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


@dataclass
class Section:
    """`basis` says which rows it comes from. `plot` takes `ax` and `path`. A `wide` one has a line to itself."""

    name: str
    title: str
    basis: str
    caption: str
    plot: Callable[..., Any] | None = None
    table: Table | None = None
    size: tuple[float, float] = SIZE
    wide: bool = False


@dataclass(repr=False)
class Report:
    """`metrics` are on the rows that `basis` names, and `method` says how those were scored.

    `left_out` has the reason for each section that does not apply.
    """

    title: str
    subject: str
    basis: str
    method: str
    metrics: Any
    summary: Summary
    figures: list[tuple[str, str, str]] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def plots(self) -> dict[str, Callable[..., Any]]:
        """Each plot by name, as a function of `ax` and `path`."""
        return {section.name: section.plot for section in self.sections if section.plot}

    def html(self) -> str:
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
        environment.filters |= {"cell": cell_text, "picture": _picture}
        source = resources.files(__package__).joinpath("report_page.html").read_text("utf-8")
        return environment.from_string(source).render(report=self, details=Markup(self.summary._repr_html_()))

    def save(self, path: str | os.PathLike[str]) -> None:
        page = self.html().encode()
        with atomic_output(path) as stream:
            stream.write(page)

    def save_plots(self, folder: str | os.PathLike[str], form: str = "png") -> None:
        """One file for each plot, with its title and basis above it."""
        try:
            Path(folder).mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder}: cannot be made a folder ({error.strerror}).") from error
        for section in self.sections:
            if section.plot:
                ax = new_axis(section.size)
                ax.figure.suptitle(f"{section.title} ({section.basis})", fontsize=11)
                section.plot(ax=ax, path=Path(folder, f"{section.name}.{form}"))

    def text(self) -> str:
        figures = text_table(None, self.figures)
        return "\n".join(
            [f"{self.title}: {self.basis} figures", figures, "", *(f"- {cell_text(f)}" for f in self.findings)]
        )

    def __repr__(self) -> str:
        return self.text()


def _picture(section: Section) -> str:
    """As an image, an SVG can run no script and its names cannot clash with another's."""
    assert section.plot is not None
    return base64.b64encode(rendered(section.plot(ax=new_axis(section.size)), "svg")).decode()
