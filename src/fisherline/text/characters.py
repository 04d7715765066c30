"""What kind each character is, and its normal form, as tables that kernels index by code point.

Working out all 1.1 million entries would take a second, so an entry is filled when its character is first met.
"""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Bytes, kernel
from fisherline.text.strings import Chars, OutChars, Strings

# UNSPACED is a letter of a script that is written without spaces. 0 marks an entry that is not filled yet.
SPACE, SYMBOL, UNSPACED, MARK, LETTER, DIGIT = range(1, 7)

_CODE_POINTS = 0x110000
_IRREGULAR, _UNFILLED = _CODE_POINTS, 0xFFFFFFFF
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

KINDS = np.zeros(_CODE_POINTS, np.uint8)
# With case kept, and folded. An entry is one above the form, so that pages never written read as unfilled.
_FORMS = np.zeros(_CODE_POINTS, np.uint32), np.zeros(_CODE_POINTS, np.uint32)
# The common Chinese characters are their own normal form, and too many to ask about one by one.
_HAN = slice(0x4E00, 0xA000)
KINDS[_HAN] = UNSPACED
_FORMS[0][_HAN] = _FORMS[1][_HAN] = np.arange(_HAN.start, _HAN.stop) + 1


def normalize(text: str, lowercase: bool = True) -> str:
    """NFKC, without invisible characters, with straight quotes, and case-folded if asked. The length may change."""
    # NFKC in two steps is ten times quicker on Chinese, as the second mostly finds at a glance that nothing composes.
    text = unicodedata.normalize("NFC", unicodedata.normalize("NFKD", _INVISIBLE.sub("", text)))
    for curly, straight in _QUOTES:
        text = text.replace(curly, straight)
    return unicodedata.normalize("NFKC", text.casefold()) if lowercase else text


def normalized(texts: Sequence[str], lowercase: bool = True) -> Strings:
    """`normalize` for a batch. Only texts with a character that does not map one to one go through Python.

    `KINDS` is filled in for every character of the result.
    """
    raw = Strings.of(texts)
    chars, forms = np.empty(len(raw.chars), np.uint32), _FORMS[1 if lowercase else 0]
    if (worst := _to_forms(raw.chars, forms, chars)) == _UNFILLED:
        for point in np.flatnonzero(np.bincount(raw.chars[chars == _UNFILLED])).tolist():
            _fill(point)
        worst = _to_forms(raw.chars, forms, chars)
    if worst != _IRREGULAR:
        return Strings(chars, raw.starts, raw.stops)
    places = np.flatnonzero(chars == _IRREGULAR)
    irregular = np.unique(np.searchsorted(raw.stops, places))
    redone = Strings.of([normalize(texts[row], lowercase) for row in irregular.tolist()])
    kinds_for(redone.chars)
    chars[places] = 0
    raw.starts[irregular], raw.stops[irregular] = redone.starts + len(chars), redone.stops + len(chars)
    return Strings(np.concatenate([chars, redone.chars]), raw.starts, raw.stops)


def kinds_for(chars: Array) -> Array:
    """The table from code point to kind (uint8), with every one of `chars` filled in."""
    if _any_unfilled(chars, KINDS):
        met = np.zeros(_CODE_POINTS, bool)
        met[chars] = True
        for point in np.flatnonzero(met & (KINDS == 0)).tolist():
            _fill(point)
    return KINDS


def _fill(point: int) -> None:
    """Each entry is written after all that its reader counts on, since another thread may be reading."""
    forms = [_form(chr(point), lowercase) for lowercase in (False, True)]
    for form in set(forms) - {point, _IRREGULAR}:
        _fill(form)
    KINDS[point] = _kind(chr(point))
    _FORMS[0][point], _FORMS[1][point] = forms[0] + 1, forms[1] + 1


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


@kernel
def _to_forms(chars: Chars, forms: Chars, out: OutChars) -> int:
    """Returns the largest form, which tells if any is unfilled or irregular."""
    largest = np.uint32(0)
    for at in range(len(chars)):
        out[at] = form = np.uint32(forms[chars[at]] - np.uint32(1))
        largest = max(largest, form)
    return largest  # type: ignore[return-value]
