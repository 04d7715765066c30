"""Folding that keeps every character in its place, where NFKC would turn one into several."""

import functools
import unicodedata

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import kernel, nestable
from fisherline.text.strings import Chars, OutChars

_PLANE = 0x10000
_WIDTH_FORMS = (0x3000, *range(0xFF01, 0xFFEF))
_LAST_ALPHABET = 0x2000


@functools.cache
def folding_table(lowercase: bool) -> Array:
    table = np.arange(_PLANE, dtype=np.uint32)
    for point in _WIDTH_FORMS:
        if len(form := unicodedata.normalize("NFKC", chr(point))) == 1:
            table[point] = ord(form)
    table[ord("’")] = ord("'")
    if not lowercase:
        return table
    lower = np.arange(_PLANE, dtype=np.uint32)
    lower[:_LAST_ALPHABET] = [ord(chr(point).lower()[0]) for point in range(_LAST_ALPHABET)]
    return lower[table]


def folded(chars: Array, lowercase: bool = False) -> Array:
    """Code points with full- and half-width forms, and the curly apostrophe, replaced by the ordinary ones."""
    result = np.empty(len(chars), np.uint32)
    translate(chars, folding_table(lowercase), result)
    return result


@nestable
@kernel
def translate(chars: Chars, table: Chars, result: OutChars) -> None:
    for i in range(len(chars)):
        result[i] = table[chars[i]] if chars[i] < len(table) else chars[i]
