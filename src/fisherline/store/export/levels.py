"""The texts that stand for each level of a category, listed because no target can run `loose_key`."""

from collections import Counter
from typing import NamedTuple

from fisherline.tables.column import Category
from fisherline.tables.files.spellings import MISSING
from fisherline.tables.spelling import loose_key

# A database may load any of these as a Boolean column.
_BOOLEANS = (("0", "1"), ("no", "yes"), ("n", "y"), ("f", "t"))


class Levels(NamedTuple):
    """In order of precedence: the levels as they are, the marks for a missing value, and other spellings of levels."""

    exact: dict[str, int]
    marks: tuple[str, ...]
    respelled: dict[str, int]
    missing: int
    unseen: int


def levels_of(column: Category) -> Levels:
    keys = [loose_key(level) for level in column.levels]
    sharing, respelled = Counter(keys), {}
    for code, (level, key) in enumerate(zip(column.levels, keys, strict=True)):
        if sharing[key] > 1:
            continue
        text = level.strip()
        # A database writes a whole number in a column of floats with its ".0".
        for spelling in (text, key, text.lower(), text.upper(), text.title(), text.capitalize(), f"{key}.0"):
            if loose_key(spelling) == key:
                respelled[spelling] = code
    if (pair := tuple(sorted(keys))) in _BOOLEANS:
        respelled |= {"false": keys.index(pair[0]), "true": keys.index(pair[1])}
    missing = len(column.levels) if column.has_missing else column.width
    return Levels({level: code for code, level in enumerate(column.levels)}, MISSING, respelled, missing, column.width)
