"""Labelled texts as people keep them: `label<TAB>text` in either order, fastText's lines, or a folder per class."""

import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from fisherline.errors import DataWarning, InputError, counted, listing
from fisherline.tables.files import Table
from fisherline.tables.files.spellings import MISSING
from fisherline.tables.files.table import Reading, shown
from fisherline.tables.frames import Factor
from fisherline.tables.spelling import positions_in
from fisherline.tables.text_column import is_free_text
from fisherline.tables.text_files import read_lines, read_text, source_name, stream_lines

LABEL, TEXT = "label", "text"

_FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_HEADINGS = frozenset(
    "label labels class category target y sentiment polarity topic tag 标签 类别 分类 "  # noqa: SIM905
    "text sentence review message content title body comment text_a 文本 内容 标题 评论".split()
)
_TOTALS = ("total", "grand total", "sum", "合计", "总计")
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx")
_HEAD_BYTES = 1 << 18
_SAMPLED_LINES = 2000

# (label, text). A label of None is missing.
Row = tuple[str | None, str]


def is_corpus(path: str | Path) -> bool:
    """Whether a folder, or a file by its first lines, is for `read_corpus` rather than `read_table`.

    Standard input and pipes can be read only once, so they are not looked at.
    """
    if not Path(path).is_file():
        return Path(path).is_dir()
    try:
        with _noted([]):
            head = next(stream_lines(path, None, _HEAD_BYTES), [])
    except InputError:
        return False
    lines = [line for line in head if line.strip()][:_SAMPLED_LINES]
    if _most([_FASTTEXT_LABEL.search(line) for line in lines]):
        return True
    if not _most([line.strip().count("\t") == 1 for line in lines]):
        return False
    first = _label_is_first(lines)
    levels, codes = np.unique(np.array([_split(line, first)[1] for line in lines], object), return_inverse=True)
    return is_free_text(Factor(codes, levels.tolist()))


def read_corpus(path: str | Path, encoding: str | None = None, classes: Collection[str] | None = None) -> Table:
    """A table with the columns LABEL and TEXT, of strings. A missing label is null.

    For a file to be scored, give the model's `classes`. It may then also be a text on each line or a folder of
    texts, and the table then has no LABEL column, and a row for every line, blank or not.
    """
    reading = Reading(source_name(path))
    with _noted(reading.notes):
        if Path(path).is_dir():
            rows, places = _folder_rows(Path(path), encoding, classes is not None, reading)
        else:
            rows, places = _line_rows(read_lines(path, encoding), classes, reading)
    if classes is None and rows and not any(label for label, _ in rows):
        raise reading.error("every label is blank.")
    labels, texts = (pl.Series(name, [row[at] for row in rows], pl.String) for at, name in enumerate((LABEL, TEXT)))
    return reading.table([texts] if labels.null_count() == len(rows) else [labels, texts], True, places)


@contextmanager
def _noted(notes: list[str]) -> Iterator[None]:
    """Warnings about encodings as one note, since a folder may give thousands."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", DataWarning)
        yield
    if said := [str(each.message) for each in caught if each.category is DataWarning]:
        notes.append(said[0] + f" The encoding of {counted(len(said) - 1, 'more file')} was guessed." * (len(said) > 1))


def _most(signs: Sequence[object]) -> bool:
    return 2 * sum(map(bool, signs)) > len(signs)


def _line_rows(lines: list[str], classes: Collection[str] | None, reading: Reading) -> tuple[list[Row], pl.Series]:
    numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
    filled = [lines[number - 1] for number in numbers]
    sample = filled[:: 1 + len(filled) // _SAMPLED_LINES]
    if _most([_FASTTEXT_LABEL.search(line) for line in sample]):
        rows = [_fasttext_row(line, number, reading) for number, line in zip(numbers, filled, strict=True)]
    elif (first := _tab_order(sample, classes, reading)) is not None:
        if untabbed := next((number for number in numbers if "\t" not in lines[number - 1]), None):
            problem = f"there is no tab between a label and a text in {shown(lines[untabbed - 1])}."
            raise reading.error(
                f"{problem} If texts span lines, read it as a table, with --target.", f"line {untabbed}"
            )
        rows = [_split(line, first) for line in filled]
        if framing := _framing(rows, classes or ()):
            skipped = listing(f"line {numbers[at]}" for at in sorted(framing))
            reading.notes.append(f"Left out as a title, header or total: {skipped}.")
            kept = [at for at in range(len(rows)) if at not in framing]
            rows, numbers = [rows[at] for at in kept], [numbers[at] for at in kept]
    else:
        rows, numbers = [(None, line) for line in lines], list(range(1, len(lines) + 1))
    return rows, pl.Series("line", numbers)


def _fasttext_row(line: str, number: int, reading: Reading) -> Row:
    parts = _FASTTEXT_LABEL.split(line)
    labels = list(dict.fromkeys(parts[1::2]))
    if len(labels) > 1:
        raise reading.error(f"a text can have one label, and this has {listing(map(repr, labels))}.", f"line {number}")
    return labels[0] if labels else None, "".join(parts[::2]).strip()


def _tab_order(lines: list[str], classes: Collection[str] | None, reading: Reading) -> bool | None:
    """Whether the label comes first, or None if there are no labels."""
    if not _most(["\t" in line for line in lines]):
        if classes is None:
            raise reading.error("it has no labels. Write label<TAB>text, or __label__NAME and the text, on each line.")
        return None
    if _most([line.strip().count("\t") > 1 for line in lines]):
        raise reading.error("its lines have more than a label and a text. Read it as a table, with --target.")
    if classes is None:
        return _label_is_first(lines)
    known = [
        sum(at >= 0 for at in positions_in(list(classes), [_split(line, first)[0] or "" for line in lines]))
        for first in (True, False)
    ]
    if known[0] != known[1]:
        return known[0] > known[1]
    return _label_is_first(lines) if _most(["\t" in line.strip() for line in lines]) else None


def _label_is_first(lines: list[str]) -> bool:
    """Labels are there, repeat, and are short."""

    def unlikeness(first: bool) -> tuple[bool, int]:
        labels = [_split(line, first)[0] for line in lines]
        return not _most(labels), sum(len(label) for label in set(labels) if label)

    return unlikeness(True) <= unlikeness(False)


def _split(line: str, label_first: bool) -> Row:
    """Tabs after the first, or before the last, are part of the text."""
    if label_first:
        label, _, text = (line.lstrip() if "\t" in line.strip() else line).partition("\t")
    else:
        text, _, label = (line.rstrip() if "\t" in line.strip() else line).rpartition("\t")
    label = _unquoted(label.strip())
    return None if label in MISSING else label, _unquoted(text.strip())


def _unquoted(field: str) -> str:
    """Spreadsheets and R quote whole fields. Any other quote is part of the text."""
    return field[1:-1].replace('""', '"').strip() if field.startswith('"') and _QUOTED.fullmatch(field) else field


def _framing(rows: list[Row], classes: Collection[str]) -> set[int]:
    """The rows around the texts: titles, which have one cell, a header and a total. No other row has their labels."""
    counts = Counter([*(label for label, _ in rows), *classes])
    first = next((at for at, (label, text) in enumerate(rows) if label and (text or counts[label] > 1)), 0)
    framing = {at for at in range(first) if rows[at][0]}
    label, text = rows[first]
    if label and counts[label] == 1 and first + 1 < len(rows):
        others = {row[0] for row in rows[first + 1 : -1] or rows[-1:]}
        among_numbers = not _is_whole(label) and all(_is_whole(other) for other in others if other)
        if among_numbers or label.casefold() in _HEADINGS or text.casefold() in _HEADINGS:
            framing.add(first)
    label, text = rows[-1]
    if counts[label] == 1 and any(cell and cell.casefold() in _TOTALS for cell in (label, text)):
        framing.add(len(rows) - 1)
    return framing


def _is_whole(label: str) -> bool:
    return label.lstrip("+-").isdecimal()


def _folder_rows(root: Path, encoding: str | None, scoring: bool, reading: Reading) -> tuple[list[Row], pl.Series]:
    folders, loose = _listed(root, reading)
    files: list[tuple[str | None, Path]] = []
    for folder in folders:
        inner, own = _listed(folder, reading)
        if inner:
            raise reading.error(
                f"{folder.name!r} holds folders ({listing(each.name for each in inner)}). "
                "Give the folder in which each class has a folder of text files."
            )
        if not own:
            reading.notes.append(f"The folder {folder.name!r} is empty.")
        files += [(folder.name, file) for file in own]
    if scoring and not folders:
        files = [(None, file) for file in loose]
    elif not folders:
        raise reading.error("it has no folders in it. Each class needs a folder of text files.")
    elif loose:
        reading.notes.append(f"Left out for being in no class's folder: {listing(file.name for file in loose)}.")
    rows = [(label and _readable(label), read_text(file, encoding).strip()) for label, file in files]
    return rows, pl.Series("file", [_readable(file.relative_to(root).as_posix()) for _, file in files], pl.String)


def _listed(folder: Path, reading: Reading) -> tuple[list[Path], list[Path]]:
    """Its folders and its files, sorted, without hidden ones."""
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        raise reading.error(f"{folder} cannot be read ({error.strerror or error}).") from error
    entries = [each for each in entries if not each.name.startswith(".") and each.name.lower() not in _SYSTEM_FILES]
    return [each for each in entries if each.is_dir()], [each for each in entries if each.is_file()]


def _readable(name: str) -> str:
    """A name in another encoding than the system's has its bytes spelled out."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
