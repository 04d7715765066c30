"""How a label or level is written, compared and ordered."""

import itertools
import math
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any


def level_text(value: Any) -> str:
    """1, 1.0 and "1" are one level."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def _number(text: str) -> float | None:
    if text[:1].isalpha():
        return None
    try:
        number = float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def folded(text: str) -> str:
    """Without differences of case, width and spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def loose_key(text: str) -> str:
    """Equal for texts that differ only in case, spacing or the spelling of a number."""
    number = _number(text)
    # Longer numbers are codes, which floats would confuse.
    return level_text(number) if number is not None and abs(number) < 2**53 else folded(text)


def natural_order(levels: Iterable[str]) -> list[str]:
    """Numbers by value and before words, and words whatever their case."""

    def key(text: str) -> tuple[float, str, str]:
        number = _number(text)
        return math.inf if number is None else number, text.casefold(), text

    levels = sorted(levels)
    return sorted(levels, key=str.casefold if all(text[:1].isalpha() for text in levels) else key)


def positions_in(known: Sequence[str], texts: Sequence[str], exact: dict[str, int] | None = None) -> list[int]:
    """Where each text is among the known ones, exactly or else loosely; -1 if nowhere or in doubt.

    A caller that asks often may keep `exact`, the position of each known text.
    """
    exact = exact or dict(zip(known, itertools.count()))
    positions = list(map(exact.get, texts, itertools.repeat(-1)))
    if -1 in positions:
        loose: dict[str, int] = {}
        for position, key in enumerate(map(loose_key, known)):
            loose[key] = -1 if key in loose else position
        positions = [
            at if at >= 0 else loose.get(loose_key(text), -1) for at, text in zip(positions, texts, strict=True)
        ]
    return positions


def positional_name(position: int) -> str:
    return f"column {position + 1}"
