"""What a word's spelling says about it, as a row of hashes: the word, its ends and its shape."""

# In kernels, NumPy's integer types are casts, which mypy takes for other types than int.
# mypy: disable-error-code="arg-type, assignment, return-value"

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Bytes, OutCodes2, Positions, kernel
from fisherline.compiled.key_table import mixed
from fisherline.text.characters import DIGIT, LETTER, SYMBOL, kinds_for
from fisherline.text.folding import folded
from fisherline.text.strings import Chars, Strings

# LOWER and the ends have every digit as 0. SHAPE is like Xx-d for Mid-1990. STYLE says only whether there is a
# first capital, a later one, a small letter, a digit, a hyphen or another symbol.
WORD, LOWER, SHAPE, STYLE = range(4)
SUFFIXES = range(4, 9)
PREFIXES = range(9, 13)

_SUFFIX, _N_SUFFIXES, _PREFIX, _N_PREFIXES = SUFFIXES.start, len(SUFFIXES), PREFIXES.start, len(PREFIXES)
_CAPITAL, _ZERO, _HYPHEN = map(ord, "X0-")
_SEED = 0x243F6A8885A308D3


def spelling_of(words: Strings) -> Array:
    """Words x attributes (int32). An end longer than its word is the whole word, marked as such."""
    chars = folded(words.chars)
    rows = np.empty((len(words), PREFIXES.stop), np.int32)
    _describe(chars, folded(chars, lowercase=True), words.starts, words.stops, kinds_for(chars), rows)
    return rows


@kernel
def _describe(chars: Chars, lower: Chars, starts: Positions, stops: Positions, kinds: Bytes, rows: OutCodes2) -> None:
    for word in range(len(starts)):
        start, stop = starts[word], stops[word]
        exact = plain = shape = suffix = prefix = _SEED
        style = last_class = 0
        for at in range(start, stop):
            char, kind = np.int64(chars[at]), np.int64(kinds[chars[at]])
            capital = char != lower[at]
            exact, plain = mixed(exact, char), mixed(plain, _ZERO if kind == DIGIT else lower[at])
            char_class = _CAPITAL if capital else char if kind == SYMBOL else kind
            if char_class != last_class:
                shape, last_class = mixed(shape, char_class), char_class
            if capital:
                style |= 1 if at == start else 2
            else:
                style |= 4 if kind == LETTER else 8 if kind == DIGIT else 16 if char == _HYPHEN else 16 << kind
        rows[word, WORD], rows[word, LOWER], rows[word, SHAPE], rows[word, STYLE] = exact, plain, shape, style
        for k in range(_N_SUFFIXES):
            at = stop - 1 - k
            suffix = mixed(suffix, -1 if at < start else _ZERO if kinds[chars[at]] == DIGIT else np.int64(lower[at]))
            rows[word, _SUFFIX + k] = suffix
        for k in range(_N_PREFIXES):
            at = start + k
            prefix = mixed(prefix, -1 if at >= stop else _ZERO if kinds[chars[at]] == DIGIT else np.int64(lower[at]))
            rows[word, _PREFIX + k] = prefix
