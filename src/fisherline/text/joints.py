"""Where text may, must and must not be cut into words. Joint i lies before character i."""

# In kernels, NumPy's integer types are casts, which mypy takes for other types than int.
# mypy: disable-error-code="arg-type, assignment, return-value"

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Bytes, OutBytes, Positions, inline, kernel, nestable
from fisherline.text.characters import DIGIT, LETTER, MARK, SPACE, UNSPACED, kinds_for
from fisherline.text.strings import Chars

# An EDGE is the start or end of a text.
GLUED, FREE, CUT, EDGE = range(4)

_STOP, _UNDERSCORE, _AT, _APOSTROPHE, _COMMA, _PERCENT = map(ord, "._@',%")
_JOINER = 0x200D


def joints_of(chars: Array, plain: Array, bounds: Array, whole_runs: bool) -> Array:
    """For texts laid end to end, with `plain` their folded form: one joint more than there are characters.

    White space is cut from the rest. An accent stays with its letter, and an emoji with its parts. With `whole_runs`,
    letters and digits of spaced scripts stay together, as do "3.14", "1,000", "50%", "don't" and "a@b.org".
    """
    joints = np.empty(len(chars) + 1, np.uint8)
    mark_joints(chars, plain, bounds, kinds_for(plain), whole_runs, joints)
    joints[bounds] = EDGE
    return joints


@inline
def _continues_emoji(before: int, char: int) -> bool:
    """A joiner or what follows one, a skin tone, or a letter of a regional flag."""
    return before == _JOINER or char == _JOINER or 0x1F3FB <= char <= 0x1F3FF or 0xE0020 <= char <= 0xE007F


@inline
def _is_flag_half(char: int) -> bool:
    return 0x1F1E6 <= char <= 0x1F1FF


@inline
def _digits_from(plain: Array, kinds: Array, start: int, stop: int) -> int:
    at = start
    while at < stop and kinds[plain[at]] == DIGIT:
        at += 1
    return at - start


@nestable
@kernel
def mark_joints(
    chars: Chars, plain: Chars, bounds: Positions, kinds: Bytes, whole_runs: bool, joints: OutBytes
) -> None:
    for text in range(len(bounds) - 1):
        stop, before, previous, bridged, half_flag = bounds[text + 1], SPACE, 0, False, False
        for at in range(bounds[text], stop):
            char = np.int64(plain[np.uint64(at)])
            kind, glued, bridged = np.int64(kinds[np.uint64(char)]), bridged, False
            if kind == SPACE or before == SPACE:
                joints[at] = GLUED if kind == before else CUT
            elif kind == UNSPACED:
                joints[at] = FREE
            else:
                glued |= kind == MARK or _continues_emoji(previous, char) or (half_flag and _is_flag_half(char))
                if whole_runs and before >= LETTER:
                    after = kinds[plain[at + 1]] if at + 1 < stop else SPACE
                    # A full-width comma between numbers is punctuation, so this asks the text as written.
                    if chars[at] == _COMMA:
                        bridged = before == DIGIT and _digits_from(plain, kinds, at + 1, stop) == 3
                    else:
                        bridged = after >= LETTER and char in (_STOP, _UNDERSCORE, _AT, _APOSTROPHE)
                    glued |= bridged or kind >= LETTER or (char == _PERCENT and before == DIGIT)
                joints[at] = GLUED if glued else FREE
            half_flag = _is_flag_half(char) and not half_flag
            before, previous = before if kind == MARK and before != SPACE else kind, char
