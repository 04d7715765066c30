"""What the plots share: the axis, colours, fonts that have the labels' letters, and saving."""

import functools
import io
import os
import warnings
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from fisherline.analysis.text_table import printable
from fisherline.arrays import Array
from fisherline.errors import InputError, listing
from fisherline.store.atomic import atomic_output
from fisherline.tables.labels import encode_labels
from fisherline.tables.spelling import level_text

Destination = str | os.PathLike[str] | None

BLUE, ORANGE, GREY, INK = "#1f77b4", "#ff7f0e", "#a5adb5", "#222b33"
SIZE = (5.6, 4.4)
_PREFERRED_FONTS = (
    "DejaVu Sans",
    "Noto Sans CJK SC",
    "Source Han Sans SC",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "Noto Sans CJK JP",
)


def new_axis(size: tuple[float, float] = SIZE) -> Axes:
    """On a figure that pyplot does not keep."""
    return Figure(size, layout="constrained").subplots()


def begin(ax: Axes | None, path: Destination, size: tuple[float, float] = SIZE) -> Axes:
    if ax is not None:
        return ax
    if path is not None:
        return new_axis(size)
    from matplotlib import pyplot

    return pyplot.subplots(figsize=size, layout="constrained")[1]


def finish(ax: Axes, path: Destination, x_label: str, y_label: str) -> Axes:
    ax.set_xlabel(x_label, fontsize=10)
    ax.set_ylabel(y_label, fontsize=10)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(color=GREY, labelsize=8.5)
    legend = ax.get_legend()
    named = [*ax.texts, ax.xaxis.label, ax.yaxis.label, *(legend.get_texts() if legend else ())]
    for axis in (ax.xaxis, ax.yaxis):
        if not isinstance(axis.get_major_formatter(), matplotlib.ticker.ScalarFormatter) and axis.get_scale() != "log":
            named += axis.get_ticklabels()
    for text in named:
        families = dict.fromkeys([_PREFERRED_FONTS[0], *filter(None, map(_family_with, text.get_text())), "sans-serif"])
        text.set(parse_math=False, usetex=False, fontfamily=list(families))
    if path is not None:
        save(ax, path)
    return ax


def short(name: Any, most: int = 28) -> str:
    """Cut in the middle, since long names often differ only at the end. A Chinese character counts as two."""
    text = printable(level_text(name))
    most = most // 2 if any(letter >= "\u2e80" for letter in text) else most
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def colours(count: int) -> Array:
    """(count, 3), repeating after 30."""
    maps: Any = matplotlib.colormaps
    palette = np.array(
        [
            *maps["tab10"].colors,
            *maps["tab20b"].colors[::4],
            *maps["Dark2"].colors,
            *maps["Set1"].colors[:5],
            *maps["tab20b"].colors[2::12],
        ]
    )
    return palette[np.arange(count) % len(palette)]


def coded(y: Any, classes: Any, weights: Any) -> tuple[Array, Array, Array]:
    """(classes, codes, weights). Without `classes` they are the sorted labels; with it, y may hold their positions."""
    found, codes = encode_labels(y)
    if classes is not None:
        classes = np.asarray(classes)
        position = {label: at for at, label in enumerate(classes.tolist())}
        if classes.dtype.kind in "OU":
            position = {at: at for at in range(len(classes))} | position
        if unknown := [repr(label) for label in found.tolist() if label not in position]:
            raise InputError(f"These labels are not among the classes: {listing(unknown)}.")
        found, codes = classes, np.array([position[label] for label in found.tolist()])[codes]
    return found, codes, row_weights(weights, len(codes))


def row_weights(weights: Any, count: int) -> Array:
    return np.ones(count) if weights is None else per_row(weights, count, "weights")


def per_row(values: Any, count: int, name: str) -> Array:
    values = np.asarray(values, float)
    if values.ndim == 0 or len(values) != count or not np.isfinite(values).all():
        raise InputError(f"The {name} must be finite, and given for each of the {count:,} rows.")
    return values


def equal_bins(values: Array, weights: Array, count: int) -> Array:
    """Each row's bin, for bins of about equal weight that keep ties together."""
    order = np.argsort(values)
    marks = np.cumsum(weights[order]).searchsorted(weights.sum() * np.arange(1, count) / count)
    return np.unique(values[order[np.minimum(marks, len(order) - 1)]]).searchsorted(values)


@functools.cache
def _fonts() -> list[Any]:
    manager = font_manager.fontManager
    # Matplotlib's list is cached on disk, and misses fonts that were installed since.
    for file in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        try:
            manager.addfont(file)
        except (OSError, RuntimeError):
            continue
    rank = {name: at for at, name in enumerate(_PREFERRED_FONTS)}
    # The Last Resort font has a placeholder for every character.
    usable = [font for font in manager.ttflist if font.style == "normal" and "Last" not in font.name]
    return sorted(usable, key=lambda font: (rank.get(font.name, len(rank)), "Sans" not in font.name, font.name))


@functools.cache
def _family_with(letter: str) -> str | None:
    if letter.isascii() or letter in "…−":
        return _PREFERRED_FONTS[0]
    having = (
        f for f in _fonts() if os.path.exists(f.fname) and font_manager.get_font(f.fname).get_char_index(ord(letter))
    )
    return next((font.name for font in having), None)


def rendered(ax: Axes, form: str, outlines: bool = False) -> bytes:
    """In an SVG without `outlines`, the viewer draws the text with its own fonts."""
    figure: Any = ax.figure
    buffer = io.BytesIO()
    settings: Any = {"svg.fonttype": "path" if outlines else "none", "svg.hashsalt": "fisherline"}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure.savefig(buffer, format=form, dpi=150, metadata={"Date": None} if form == "svg" else None)
    return buffer.getvalue()


def save(ax: Axes, path: str | os.PathLike[str]) -> None:
    """Write the axis's figure as PNG or SVG. An SVG carries its letters' shapes, if a font here has them all."""
    form = Path(path).suffix.lower()[1:]
    if form not in ("png", "svg"):
        raise InputError(f"{path}: a plot is saved as .png or .svg.")
    letters = {letter for text in ax.figure.findobj(Text) for letter in text.get_text()}
    lacking = sorted(letter for letter in letters if _family_with(letter) is None)
    if lacking and form == "png":
        raise InputError(
            f"{path}: no installed font has {listing(lacking)}. Install one that does (for Chinese, Noto Sans CJK), "
            "or save as .svg, whose text the viewer draws."
        )
    content = rendered(ax, form, outlines=not lacking)
    with atomic_output(path) as stream:
        stream.write(content)
