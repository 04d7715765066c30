"""Where a translator looks while it writes."""

from matplotlib.axes import Axes

from fisherline.analysis.plots.canvas import Destination, begin, finish, short
from fisherline.arrays import Array

_INCHES_A_PIECE, _MOST_INCHES = 0.26, 30


def attention(
    source: list[str], target: list[str], weights: Array, *, ax: Axes | None = None, path: Destination = None
) -> Axes:
    """A row for each piece of the target. A piece that goes on with a word opens with a hyphen."""
    width, height = (min(_MOST_INCHES, 2 + _INCHES_A_PIECE * len(side)) for side in (source, target))
    ax = begin(ax, path, (width + 0.8, height))
    ax.figure.colorbar(ax.imshow(weights, cmap="Blues", vmin=0, vmax=1), ax=ax, shrink=0.7, label="attention")
    ax.set_xticks(range(len(source)), _labels(source), rotation=90)
    ax.set_yticks(range(len(target)), _labels(target))
    return finish(ax, path, "source", "translation")


def _labels(pieces: list[str]) -> list[str]:
    """SentencePiece marks the start of a word with a low block, which few fonts have."""
    goes_on = (piece[0].isalpha() and piece[0] < "\u2e80" for piece in pieces)
    return [short("-" * inner + piece.lstrip("▁")) for piece, inner in zip(pieces, goes_on, strict=True)]
