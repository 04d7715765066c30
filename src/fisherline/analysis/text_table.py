"""Tables as aligned plain text."""

import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any


def printable(text: str) -> str:
    """Control characters spelled out, so that a name cannot drive the terminal."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cf", "Cs", "Zl", "Zp") else c for c in text)


def cell_text(value: Any) -> str:
    if value is None or value != value:
        return "-"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"
    return f"{value:,}" if type(value) is int else printable(str(value))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def text_table(header: Sequence[str] | None, rows: Iterable[Sequence[Any]]) -> str:
    """Text is aligned on the left and numbers on the right."""
    rows = list(rows)
    left = [any(isinstance(value, str) for value in column) for column in zip(*rows, strict=True)]
    lines = [list(map(cell_text, row)) for row in ([header] if header and rows else []) + rows]
    widths = [max(map(_width, column)) for column in zip(*lines, strict=True)]

    def padded(text: str, width: int, to_left: bool) -> str:
        space = " " * (width - _width(text))
        return text + space if to_left else space + text

    return "\n".join("  " + "  ".join(map(padded, line, widths, left)).rstrip() for line in lines)
