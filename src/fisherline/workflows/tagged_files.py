"""Annotated text as people have it: CoNLL-U, `word/tag` lines, a word and its tag to a line, or spaced words."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from fisherline.errors import InputError
from fisherline.tables.text_files import read_lines, source_name

Sentences = list[list[str]]

CONLLU_COLUMNS = {"upos": 3, "xpos": 4}

_CONLLU_ID = re.compile(r"\d+([-.]\d+)?")
_TAGGED = re.compile(r".+/[^/]*[^/\d][^/]*")
_WORD_AND_TAG = re.compile(r"\S+\t[!-~]+")
# The People's Daily corpus numbers its lines and brackets its compounds: [中央/n 电台/n]nt.
_LINE_NUMBER = re.compile(r"^\s*\d{8}-\d\d-\d{3}-\d{3}/m")
_COMPOUND = re.compile(r"\[(?!/)([^\[\]]+/[A-Za-z]+)\][a-z]+")
_SAMPLE = 200


def is_conllu(lines: list[str]) -> bool:
    rows = islice((line.split() for line in lines if line.strip() and not line.startswith("#")), 3)
    return "\t" in "".join(lines[:_SAMPLE]) and any(
        len(row) >= 8 and bool(_CONLLU_ID.fullmatch(row[0])) and (row[6].isdigit() or row[6] == "_") for row in rows
    )


def conllu_rows(lines: list[str], path: str | Path) -> Iterator[dict[int, list[str]]]:
    """For each sentence, its words' fields by line, counted from 0. Multiword tokens and empty nodes are no words."""
    rows: dict[int, list[str]] = {}
    for number, line in enumerate(lines):
        if line.startswith("#"):
            continue
        fields = [field.strip() for field in line.strip().split("\t")]
        if rows and fields[0] in ("", "1"):
            yield rows
            rows = {}
        if fields != [""] and (len(fields) != 10 or not _CONLLU_ID.fullmatch(fields[0])):
            raise _error(path, number, "a line of CoNLL-U has a word's number and nine more fields, between tabs.")
        if fields[0].isdigit():
            rows[number] = fields
    if rows:
        yield rows


def conllu_column(name: str) -> int:
    if name not in CONLLU_COLUMNS:
        raise InputError(f"The column of tags must be upos or xpos, not {name!r}.")
    return CONLLU_COLUMNS[name]


def read_tagged(path: str | Path, column: str = "upos", encoding: str | None = None) -> tuple[Sentences, Sentences]:
    """The sentences of a file and their tags, for `Tagger.fit`. `column` is CoNLL-U's: "upos" or "xpos"."""
    lines, index = _filled_lines(path, encoding), conllu_column(column)
    if is_conllu(lines):
        sentences, tags = [], []
        for rows in conllu_rows(lines, path):
            for number in (number for number, fields in rows.items() if fields[index] in ("_", "")):
                raise _error(path, number, f"the word has no {column} tag.")
            sentences.append([fields[1] for fields in rows.values()])
            tags.append([fields[index] for fields in rows.values()])
        return sentences, tags
    if not _is_slashed(lines) and _mostly(len(line.split()) == 2 for line in _sample(lines)):
        return _columns(lines, path)
    return _slashed(lines, path)


def read_segmented(path: str | Path, encoding: str | None = None) -> Sentences:
    """The sentences of a file as lists of words, for `Segmenter.fit`. Any tags are dropped."""
    lines = _filled_lines(path, encoding)
    if is_conllu(lines):
        return [[fields[1] for fields in rows.values()] for rows in conllu_rows(lines, path)]
    if _is_slashed(lines):
        return _slashed(lines, path)[0]
    if _mostly(bool(_WORD_AND_TAG.fullmatch(line.strip())) for line in _sample(lines)):
        return _columns(lines, path)[0]
    sentences = [words for line in lines if (words := line.split())]
    sample = [word for words in sentences[:_SAMPLE] for word in words]
    if sum(map(len, sample)) > 15 * len(sample) or (len(sentences) > 1 and max(map(len, sentences)) == 1):
        raise InputError(
            f"{source_name(path)}: the text is not segmented. Put spaces between its words, "
            "or, if it is a list of words, give it as a dictionary."
        )
    return sentences


def _filled_lines(path: str | Path, encoding: str | None) -> list[str]:
    lines = read_lines(path, encoding)
    if not any(map(str.strip, lines)):
        raise InputError(f"{source_name(path)}: it is empty.")
    return lines


def _sample(lines: list[str]) -> list[str]:
    return list(islice(filter(str.strip, lines), _SAMPLE))


def _is_slashed(lines: list[str]) -> bool:
    return _mostly(bool(_TAGGED.fullmatch(token[-40:])) for line in _sample(lines) for token in line[:2000].split())


def _mostly(flags: Iterable[bool]) -> bool:
    counts = Counter(flags)
    return counts[True] > 1.5 * counts[False]


def _slashed(lines: list[str], path: str | Path) -> tuple[Sentences, Sentences]:
    sentences, tags = [], []
    for number, line in enumerate(lines):
        parts = [token.rpartition("/") for token in _COMPOUND.sub(r"\1", _LINE_NUMBER.sub("", line)).split()]
        if parts:
            sentences.append([word for word, _, _ in parts])
            tags.append([tag for _, _, tag in parts])
            if "" in sentences[-1] or "" in tags[-1]:
                token = next("".join(part) for part in parts if "" in part)
                raise _error(path, number, f"{token[:40]!r} is not word/tag, and the file is not CoNLL-U.")
    return sentences, tags


def _columns(lines: list[str], path: str | Path) -> tuple[Sentences, Sentences]:
    sentences: Sentences = [[]]
    tags: Sentences = [[]]
    for number, line in enumerate(lines):
        fields = line.strip().split("\t" if "\t" in line.strip() else None)
        if len(fields) == 2:
            sentences[-1].append(fields[0].strip())
            tags[-1].append(fields[1].strip())
        elif fields:
            raise _error(path, number, "expected a word and its tag, as on the other lines.")
        else:
            sentences.append([])
            tags.append([])
    return list(filter(None, sentences)), list(filter(None, tags))


def _error(path: str | Path, number: int, problem: str) -> InputError:
    return InputError(f"{source_name(path)}, line {number + 1}: {problem}")
