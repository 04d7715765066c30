"""Users' dictionaries: a word to a line, each with an optional count and part of speech, as jieba has them."""

import importlib.util
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.language.segmenter.dictionary import LONGEST_WORD
from fisherline.text.strings import Strings
from fisherline.text.tokens import lines_of

WordSource: TypeAlias = str | os.PathLike[str] | Mapping[str, float] | Iterable[str]

_COUNT = r"[-+]?[0-9]+(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?"
_COMMA_COUNT = r"^(.*[^\d\s])[,;] ?([0-9]+)(?:[,;] ?[a-zA-Z]*)?$"
# Without a count, a tag is known by following a Chinese word, so that "ice cream" stays one entry.
_ENTRY = rf"^(?:(.+?)\s+({_COUNT})(?:\s+[a-zA-Z]+)?|(.*\p{{Han}}\S*)\s+[a-z]{{1,4}}|(.+))$"


def jieba_dictionary() -> Path:
    """The file that the jieba package ships, found without importing the package."""
    spec = importlib.util.find_spec("jieba")
    if spec is None or spec.origin is None:
        raise InputError("No dictionary was given, and jieba's is not installed: pip install 'fisherline[zh]'")
    return Path(spec.origin).with_name("dict.txt")


def word_list(source: WordSource, encoding: str | None = None) -> tuple[Strings, Array]:
    """The words of a file, a mapping to counts or a list, and their counts. A count of 0 leaves a word out."""
    if isinstance(source, str | os.PathLike):
        words, counts = _read(Path(source), encoding)
    else:
        words = Strings.of([word.strip() if isinstance(word, str) else word for word in source])
        try:
            counts = np.array(list(source.values()), float) if isinstance(source, Mapping) else np.ones(len(words))
        except (TypeError, ValueError):
            raise InputError("The words' counts must be numbers.") from None
        if fault := _first_fault(words, counts):
            raise InputError(fault[1][0].upper() + fault[1][1:])
    kept = np.flatnonzero((counts > 0) & (words.lengths > 0))
    return words.take(kept), counts[kept]


def _first_fault(words: Strings, counts: Array) -> tuple[int, str] | None:
    for row in np.flatnonzero(words.lengths > LONGEST_WORD).tolist():
        return row, f"a word has {len(words[row]):,} characters, and the limit is {LONGEST_WORD}."
    for row in np.flatnonzero(~((counts >= 0) & (counts < 1e100))).tolist():
        return row, f"a word's count is {counts[row]:g}, and it must be from 0 to 1e100."
    return None


def _read(path: Path, encoding: str | None) -> tuple[Strings, Array]:
    import polars as pl

    from fisherline.tables.text_files import read_text

    lines = pl.Series([read_text(path, encoding)]).str.split("\n")[0].str.strip_chars()
    if lines.head(100).str.contains(_COMMA_COUNT).sum() * 2 > (lines.head(100) != "").sum():
        lines = lines.str.replace(_COMMA_COUNT, "$1 $2")
    parts = lines.str.extract_groups(_ENTRY).struct.unnest()
    spelled, given = parts.select(pl.coalesce("1", "3", "4").fill_null("")).to_series(), parts["2"].cast(pl.Float64)
    # A word without a count among words with counts is taken to be an ordinary one.
    counts = given.fill_null(given.filter(given > 0).median() or 1).to_numpy()
    words = lines_of(spelled.str.join("\n").item() + "\n")
    if fault := _first_fault(words, counts):
        raise InputError(f"{path}, line {fault[0] + 1}: {fault[1]}")
    return words, counts
