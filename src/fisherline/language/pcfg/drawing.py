"""A tree as lines of text, with the root on top and the words in a row at the bottom."""

from typing import NamedTuple

from rich.cells import cell_len

from fisherline.analysis.text_table import printable
from fisherline.language.pcfg.trees import Tree

_GAP = 2


class _Picture(NamedTuple):
    """Lines that are all `width` columns wide. The top label is centred on column `stem`."""

    lines: list[str]
    width: int
    stem: int


def drawn(tree: Tree) -> str:
    return "\n".join(line.rstrip() for line in tree.fold(_word, _node).lines)


def _word(word: str) -> _Picture:
    text = printable(word)
    text += " " * (cell_len(text) == 0)
    return _Picture([text], cell_len(text), (cell_len(text) - 1) // 2)


def _placed(text: str, column: int, width: int) -> str:
    return " " * column + text + " " * (width - column - cell_len(text))


def _node(tree: Tree, parts: list[_Picture]) -> _Picture:
    height = max(len(part.lines) for part in parts)
    columns, stems, width = [], [], -_GAP
    for part in parts:
        columns.append([_placed("│", part.stem, part.width)] * (height - len(part.lines)) + part.lines)
        stems.append(width + _GAP + part.stem)
        width += _GAP + part.width
    stem = (stems[0] + stems[-1]) // 2
    fork = ["─"] * (stems[-1] - stems[0] + 1)
    for column in stems:
        fork[column - stems[0]] = "┬"
    fork[stem - stems[0]] = "┼" if stem in stems else "┴"
    fork[0], fork[-1] = "┌┐" if len(parts) > 1 else "││"
    label = _word(tree.label)
    shift = max(0, label.stem - stem)
    full = max(shift + width, shift + stem - label.stem + label.width)
    lines = [
        _placed(label.lines[0], shift + stem - label.stem, full),
        _placed("".join(fork), shift + stems[0], full),
        *(" " * shift + (" " * _GAP).join(row) + " " * (full - shift - width) for row in zip(*columns, strict=True)),
    ]
    return _Picture(lines, full, shift + stem)
