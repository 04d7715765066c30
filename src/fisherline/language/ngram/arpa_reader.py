"""ARPA text to a trie. The lines of a section may come in any order, with tabs or spaces between their fields."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from fisherline.arrays import Array
from fisherline.errors import counted
from fisherline.language.ngram.arpa_writer import SPACE, UNIT_COMMENT
from fisherline.language.ngram.smoothing import NEVER
from fisherline.language.ngram.trie import ABSENT, MAX_ORDER, Level, find_children, last_level
from fisherline.language.sentence_model import END, MARKERS, START, UNITS, UNKNOWN
from fisherline.language.source_text import SourceText
from fisherline.rows.progress import tracked
from fisherline.rows.threads import ordered_map
from fisherline.tables.files.table import shown
from fisherline.text.strings import Strings, bounds_of, text_of
from fisherline.text.tokens import lines_of, split
from fisherline.text.vocabulary import Vocabulary

# KenLM's score for an unknown word, in a model that has none.
_UNLISTED = -100.0
_BLOCK_CHARACTERS = 1 << 20
_HEADING = re.compile(r"\n[ \t]*(\\[^\n]*)")
_SIZE = re.compile(r"ngram\s+([0-9]{1,9})\s*=\s*([0-9]{1,18})")


class _Block(NamedTuple):
    """Consecutive n-grams of one section. `words` has `order` strings for each."""

    lines: Array
    words: Strings
    scores: Array
    backoffs: Array


def read_arpa(
    path: str | os.PathLike[str], unit: str | None, encoding: str | None
) -> tuple[Vocabulary, tuple[Level, ...], str, tuple[str, ...]]:
    """The vocabulary, the levels, the unit, and notes for the user."""
    source = SourceText.read(path, encoding)
    unit = unit or next((each for each in UNITS if source.text.startswith(UNIT_COMMENT + each)), "word")
    sections = _sections(source)
    vocabulary, unigrams, notes = _unigrams(source, *sections[0])
    levels = [unigrams]
    for section in tracked(sections[1:], "Reading ARPA", len(sections) - 1):
        _add_level(source, vocabulary, levels, *section)
    levels[-1] = last_level(levels[-1].words, levels[-1].scores)
    if unit == "character" and SPACE in vocabulary:
        vocabulary = Vocabulary.of([" " if word == SPACE else word for word in vocabulary.words])
    return vocabulary, tuple(levels), unit, notes


def _sections(source: SourceText) -> list[tuple[int, int, int]]:
    """For each order, where its lines start and stop in the text, and how many the header promises."""
    text = source.text
    opening = re.search(r"^[ \t]*\\data\\[ \t]*$", text, re.MULTILINE)
    if opening is None:
        raise source.error(1, "this is not an ARPA file: it has no line \\data\\.")
    headings = _HEADING.finditer(text, opening.end())
    heading = next(headings, None)
    sizes: list[int] = []
    for line in re.compile(r"\S[^\n]*").finditer(text, opening.end(), heading.start() if heading else len(text)):
        size = _SIZE.fullmatch(line[0].strip())
        if size is None or int(size[1]) != len(sizes) + 1:
            raise source.error_at(line.start(), f"expected 'ngram {len(sizes) + 1}=COUNT', not {shown(line[0])}.")
        sizes.append(int(size[2]))
    if not 1 <= len(sizes) <= MAX_ORDER:
        raise source.error_at(opening.start(), f"the header must give the sizes of 1 to {MAX_ORDER} orders.")
    found = []
    for expected in [*(f"\\{order}-grams:" for order in range(1, len(sizes) + 1)), "\\end\\"]:
        if heading is None:
            raise source.error_at(len(text) - 1, f"the file ends before {expected}, so it may be cut short.")
        if heading[1].strip() != expected:
            raise source.error_at(heading.start(1), f"expected {expected}, not {shown(heading[1])}.")
        found.append(heading)
        heading = next(headings, None)
    return [(found[k].end(), found[k + 1].start(), size) for k, size in enumerate(sizes)]


def _blocks(source: SourceText, order: int, start: int, stop: int, size: int) -> Iterator[_Block]:
    """At least one block."""
    heading = line = source.line_at(start)
    spans: list[tuple[slice, int]] = []
    count = 0
    while not spans or start <= stop:
        cut = source.text.find("\n", min(start + _BLOCK_CHARACTERS, stop)) + 1
        spans.append((slice(start, cut), line))
        start, line = cut, line + source.text.count("\n", start, cut)
    for block in ordered_map(lambda span: _parsed(source, lines_of(source.text[span[0]]), span[1], order), spans):
        yield block
        count += len(block.lines)
    if count != size:
        raise source.error(heading, f"the header promises {counted(size, f'{order}-gram')}, and there are {count:,}.")


def _parsed(source: SourceText, lines: Strings, first_line: int, order: int) -> _Block:
    # Only ASCII spaces separate: other toolkits' words can hold no-break and ideographic ones.
    cut = split(Strings(np.minimum(lines.chars, 127), lines.starts, lines.stops))
    fields = Strings(lines.chars, cut.tokens.starts, cut.tokens.stops)
    filled = np.flatnonzero(np.diff(cut.bounds))
    firsts, extra = cut.bounds[filled], np.diff(cut.bounds)[filled] - order - 1

    def check(wrong: Array, expected: str) -> None:
        if wrong.any():
            line = filled[wrong.argmax()]
            raise source.error(first_line + line, f"expected {expected}, not {shown(lines[line])}.")

    check((extra < 0) | (extra > 1), f"a log probability, {counted(order, 'word')} and perhaps a back-off weight")
    scores, backoffs = _numbers(fields.take(firsts)), np.zeros(len(filled), np.float32)
    # Some toolkits round a certain word's score to just over 0.
    check(~(scores < 1e-4), "a log probability of at most 0 first")
    backoffs[extra == 1] = _numbers(fields.take(firsts[extra == 1] + order + 1))
    check(~(backoffs < np.inf), f"only a back-off weight after {counted(order, 'word')}")
    words = fields.take((firsts[:, None] + np.arange(1, order + 1)).ravel())
    return _Block(first_line + filled, words, *(np.where(np.isinf(each), NEVER, each) for each in (scores, backoffs)))


def _numbers(fields: Strings) -> Array:
    """NaN for what is no number."""
    packed = fields.compact()
    packed.chars[packed.stops] = ord("\n")
    texts = pl.Series([text_of(packed.chars)]).str.split("\n")[0].head(len(fields))
    return texts.cast(pl.Float32, strict=False).to_numpy()


def _check_distinct(source: SourceText, sorted_keys: Array, lines: Array) -> None:
    if (repeats := np.flatnonzero(sorted_keys[1:] == sorted_keys[:-1])).size:
        earlier, later = sorted(lines[repeats[0] : repeats[0] + 2])
        raise source.error(later, f"this n-gram is already on line {earlier}.")


def _unigrams(source: SourceText, start: int, stop: int, size: int) -> tuple[Vocabulary, Level, tuple[str, ...]]:
    vocabulary, parts = Vocabulary.of(MARKERS), []
    for block in _blocks(source, 1, start, stop, size):
        vocabulary, ids = vocabulary.extended(block.words)
        parts.append((ids, block.lines, block.scores, block.backoffs))
    ids, lines, given_scores, given_backoffs = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(ids)
    _check_distinct(source, ids[order], lines[order])
    for marker in (START, END):
        if marker not in ids:
            raise source.error_at(start, f"the 1-grams lack {MARKERS[marker]}.")
    scores, backoffs = np.full(len(vocabulary), _UNLISTED, np.float32), np.zeros(len(vocabulary), np.float32)
    scores[ids], backoffs[ids] = given_scores, given_backoffs
    notes: tuple[str, ...] = ()
    if UNKNOWN not in ids and "<UNK>" in vocabulary:
        scores[UNKNOWN] = scores[vocabulary.index("<UNK>")]
    elif UNKNOWN not in ids:
        notes = (f"The model has no <unk>, so an unknown word has a log10 probability of {_UNLISTED:g}.",)
    level = Level(np.arange(len(vocabulary), dtype=np.int32), scores, backoffs, np.zeros(0, np.int32))
    return vocabulary, level, notes


def _add_level(
    source: SourceText, vocabulary: Vocabulary, levels: list[Level], start: int, stop: int, size: int
) -> None:
    order, parts = len(levels) + 1, []
    for block in _blocks(source, order, start, stop, size):
        ids = vocabulary.lookup(block.words)
        if (ids < 0).any():
            at = int(ids.argmin())
            raise source.error(block.lines[at // order], f"{shown(block.words[at])} is not among the 1-grams.")
        columns = np.ascontiguousarray(ids.reshape(-1, order).T)
        contexts = columns[0]
        for k in range(1, order - 1):
            contexts = find_children(levels[k - 1], levels[k], contexts, columns[k])
        # No sentence has <s> but at its start, so n-grams such as "</s> <s> a" are never asked for.
        reachable = (columns[1:] != START).all(axis=0)
        if (orphans := reachable & (contexts == ABSENT)).any():
            raise source.error(
                block.lines[orphans.argmax()],
                f"this n-gram's first {order - 1} words are not among the {order - 1}-grams.",
            )
        keys = contexts.astype(np.int64) << 32 | columns[-1]
        parts.append([array[reachable] for array in (keys, block.lines, block.scores, block.backoffs)])
    keys, lines, scores, backoffs = map(np.concatenate, zip(*parts, strict=True))
    ranks = np.argsort(keys)
    keys = keys[ranks]
    _check_distinct(source, keys, lines[ranks])
    children = bounds_of(np.bincount(keys >> 32, minlength=len(levels[-1].words))).astype(np.int32)
    levels[-1] = levels[-1]._replace(children=children)
    levels.append(Level(keys.astype(np.int32), scores[ranks], backoffs[ranks], np.zeros(0, np.int32)))
