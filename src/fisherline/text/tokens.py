"""Raw text to tokens, as spans of one buffer.

`tokenize` is for text as people write it. A token is a run of letters and digits ("don't", "3.14" and "mp3" are
one each), one character of a script without spaces (so Chinese needs no dictionary), or one symbol.
`split` is for text that is already tokenised, and changes nothing in it.
"""

from collections.abc import Sequence

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Bytes, OutPositions, Positions, inline, kernel, nestable
from fisherline.text.characters import DIGIT, KINDS, LETTER, MARK, SPACE, SYMBOL, normalized
from fisherline.text.strings import Chars, Documents, Strings, code_points

_APOSTROPHE, _COMMA, _FULL_STOP, _NEWLINE = map(ord, "',.\n")
_LAST_SPACE = 0x3000
IS_SPACE = np.zeros(_LAST_SPACE + 2, np.uint8)
IS_SPACE[code_points(" \t\n\v\f\r\x1c\x1d\x1e\x1f\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000")] = 1
IS_SPACE[0x2000:0x200B] = 1


def tokenize(texts: Sequence[str], lowercase: bool = True, symbols: bool = True) -> Documents:
    """The tokens of each text after `characters.normalize`. `symbols=False` drops punctuation and emoji."""
    spans = normalized(texts, lowercase)
    starts, stops, bounds = _room_for(spans)
    cut_words(spans.chars, spans.starts, spans.stops, KINDS, symbols, starts, stops, bounds)
    return Documents(Strings(spans.chars, starts[: bounds[-1]], stops[: bounds[-1]]), bounds)


def split(texts: Sequence[str] | Strings) -> Documents:
    """`str.split()` of each text."""
    texts = texts if isinstance(texts, Strings) else Strings.of(texts)
    starts, stops, bounds = _room_for(texts)
    cut_at_spaces(texts.chars, texts.starts, texts.stops, IS_SPACE, starts, stops, bounds)
    return Documents(Strings(texts.chars, starts[: bounds[-1]], stops[: bounds[-1]]), bounds)


def lines_of(text: str) -> Strings:
    """The lines, which end at "\\n" only. A final newline starts no further line."""
    chars = code_points(text)
    stops = np.flatnonzero(chars == _NEWLINE)
    if text and not text.endswith("\n"):
        stops = np.append(stops, len(chars))
    return Strings(chars, np.append(0, stops + 1)[:-1], stops)


def _room_for(texts: Strings) -> tuple[Array, Array, Array]:
    """Room for a token at every character. Pages that are never written take no memory."""
    most = int(texts.lengths.sum()) + 1
    return np.empty(most, np.int64), np.empty(most, np.int64), np.zeros(len(texts) + 1, np.int64)


@inline
def _joins(char: int, before: int, after: int) -> bool:
    """Whether a symbol between characters of these kinds is inside a word."""
    if char == _APOSTROPHE:
        return before == LETTER and after == LETTER
    return (char == _FULL_STOP or char == _COMMA) and before == DIGIT and after == DIGIT  # noqa: SIM109


@nestable
@kernel
def cut_words(
    chars: Chars,
    text_starts: Positions,
    text_stops: Positions,
    kinds: Bytes,
    symbols: bool,
    starts: OutPositions,
    stops: OutPositions,
    bounds: OutPositions,
) -> None:
    count = 0
    for text in range(len(text_starts)):
        at, end = text_starts[text], text_stops[text]
        while at < end:
            kind = kinds[chars[np.uint64(at)]]
            start = at
            at += 1
            if kind == SPACE or (kind == SYMBOL and not symbols):
                continue
            if kind < MARK:
                while at < end and kinds[chars[np.uint64(at)]] == MARK:
                    at += 1
            else:
                while at < end and (
                    kinds[chars[np.uint64(at)]] >= MARK
                    or (at + 1 < end and _joins(chars[at], kinds[chars[at - 1]], kinds[chars[at + 1]]))
                ):
                    at += 1
            starts[count], stops[count] = start, at
            count += 1
        bounds[text + 1] = count


@nestable
@kernel
def cut_at_spaces(
    chars: Chars,
    text_starts: Positions,
    text_stops: Positions,
    is_space: Bytes,
    starts: OutPositions,
    stops: OutPositions,
    bounds: OutPositions,
) -> None:
    count = 0
    for text in range(len(text_starts)):
        # Word lengths defeat branch prediction, so every position is written and only an edge moves on.
        inside = 0
        for at in range(text_starts[text], text_stops[text]):
            filled = 1 - np.int64(is_space[min(chars[np.uint64(at)], _LAST_SPACE + 1)])
            starts[np.uint64(count + inside)] = at
            stops[np.uint64(count)] = at
            count += inside & (1 - filled)  # type: ignore[assignment]
            inside = filled  # type: ignore[assignment]
        stops[count] = text_stops[text]
        count += inside
        bounds[text + 1] = count
