"""What kind each character is, and its normal form, as tables that kernels index by code point.

Working out all 1.1 million entries would take a second, so an entry is filled when its character is first met.
"""

import re
import unicodedata
from collections.abc import Sequence
from typing import Annotated, TypeAlias

import numpy as np
from numba import types

from fisherline.arrays import Array
from fisherline.compiled.jit import kernel
from fisherline.text.strings import Chars, Strings

Bytes: TypeAlias = Annotated[Array, types.Array(types.uint8, 1, "C", readonly=True)]
OutBytes: TypeAlias = Annotated[Array, types.uint8[::1]]

# UNSPACED is a letter of a script that is written without spaces. 0 marks an entry that is not filled yet.
SPACE, SYMBOL, UNSPACED, MARK, LETTER, DIGIT = range(1, 7)

_CODE_POINTS = 0x110000
_IRREGULAR = _CODE_POINTS
_UNSPACED_SCRIPTS = (
    "CJK",
    "IDEOGRAPHIC",
    "HIRAGANA",
    "KATAKANA",
    "HALFWIDTH KATAKANA",
    "THAI",
    "LAO",
    "KHMER",
    "MYANMAR",
)
# Soft hyphens, zero-width and direction marks, variation selectors and byte-order marks.
_INVISIBLE = re.compile("[\xad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufe00-\ufe0f\ufeff]")
_QUOTES = (("‘", "'"), ("’", "'"), ("“", '"'), ("”", '"'))
_JOINING_JAMO = range(0x1160, 0x1200)

_kinds = np.zeros(_CODE_POINTS, np.uint8)
_forms = np.zeros((2, _CODE_POINTS), np.uint32)  # with case kept, and folded
# The common Chinese characters are their own normal form, and too many to ask about one by one.
_HAN = slice(0x4E00, 0xA000)
_kinds[_HAN] = UNSPACED
_forms[:, _HAN] = np.arange(_HAN.start, _HAN.stop)


def normalize(text: str, lowercase: bool = True) -> str:
    """NFKC, without invisible characters, with straight quotes, and case-folded if asked. The length may change."""
    # NFKC in two steps is ten times quicker on Chinese, as the second mostly finds at a glance that nothing composes.
    text = unicodedata.normalize("NFC", unicodedata.normalize("NFKD", _INVISIBLE.sub("", text)))
    for curly, straight in _QUOTES:
        text = text.replace(curly, straight)
    return unicodedata.normalize("NFKC", text.casefold()) if lowercase else text


def normalized(texts: Sequence[str], lowercase: bool = True) -> Strings:
    """`normalize` for a batch. Only texts with a character that does not map one to one go through Python."""
    raw = Strings.of(texts)
    kinds_for(raw.chars)
    chars = _forms[int(lowercase)].take(raw.chars)
    places = np.flatnonzero(chars == _IRREGULAR)
    if not len(places):
        return Strings(chars, raw.starts, raw.stops)
    irregular = np.unique(np.searchsorted(raw.stops, places))
    redone = Strings.of([normalize(texts[row], lowercase) for row in irregular.tolist()])
    chars[places] = 0
    raw.starts[irregular], raw.stops[irregular] = redone.starts + len(chars), redone.stops + len(chars)
    return Strings(np.concatenate([chars, redone.chars]), raw.starts, raw.stops)


def kinds_for(chars: Array) -> Array:
    """The table from code point to kind (uint8), with every one of `chars` filled in."""
    if _any_unfilled(chars, _kinds):
        met = np.zeros(_CODE_POINTS, bool)
        met[chars] = True
        for point in np.flatnonzero(met & (_kinds == 0)).tolist():
            _forms[:, point] = _form(chr(point), False), _form(chr(point), True)
            # Last, so that another thread never takes a half-filled entry for a whole one.
            _kinds[point] = _kind(chr(point))
    return _kinds


def _form(char: str, lowercase: bool) -> int:
    form = normalize(char, lowercase)
    # A mark or a trailing jamo may join the character before it.
    if len(form) != 1 or _kind(char) == MARK or _kind(form) == MARK or ord(form) in _JOINING_JAMO:
        return _IRREGULAR
    return ord(form)


def _kind(char: str) -> int:
    category = unicodedata.category(char)
    if char.isspace() or category == "Cc":
        return SPACE
    if category[0] == "M":
        return MARK
    if category == "Nd":
        return DIGIT
    if category[0] in "LN":
        return UNSPACED if unicodedata.name(char, "").startswith(_UNSPACED_SCRIPTS) else LETTER
    return SYMBOL


@kernel
def _any_unfilled(chars: Chars, kinds: Bytes) -> bool:
    filled = 0
    while filled < len(chars) and kinds[chars[filled]]:
        filled += 1
    return filled < len(chars)
