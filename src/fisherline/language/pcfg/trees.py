"""Phrase-structure trees, and the Penn Treebank's brackets for them."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from fisherline.errors import counted
from fisherline.language.source_text import SourceText
from fisherline.tables.files.table import shown

T = TypeVar("T")

ROOT = "ROOT"

_TRACE = "-NONE-"
_TOKEN = re.compile(r"\(\s*([^\s()]*)|\)|[^\s()]+")
_FUNCTION_TAGS = re.compile(r"(?<=[^-])[-=|].*")
_ESCAPES = str.maketrans({"(": "-LRB-", ")": "-RRB-"})


@dataclass(frozen=True, repr=False)
class Tree:
    """A label over subtrees or words. `str` gives brackets on one line, and `draw` a picture."""

    label: str
    children: tuple["Tree | str", ...]

    @classmethod
    def of(cls, brackets: str) -> "Tree":
        """The one tree in a string such as "(S (N dogs) (V bark))"."""
        source = SourceText(brackets, "the tree")
        trees = list(_trees(source))
        if len(trees) != 1:
            raise source.error(1, f"expected one tree, and there are {len(trees):,}.")
        return trees[0]

    def fold(self, word: Callable[[str], T], node: Callable[["Tree", list[T]], T]) -> T:
        """Combine values from the words up, left to right. No recursion, since a long sentence can be deep."""
        stack: list[tuple[Tree, Iterator[Tree | str], list[T]]] = [(self, iter(self.children), [])]
        while True:
            tree, rest, values = stack[-1]
            for child in rest:
                if isinstance(child, Tree):
                    stack.append((child, iter(child.children), []))
                    break
                values.append(word(child))
            else:
                stack.pop()
                if not stack:
                    return node(tree, values)
                stack[-1][2].append(node(tree, values))

    @property
    def is_tag(self) -> bool:
        """Whether this is a part of speech over one word."""
        return len(self.children) == 1 and isinstance(self.children[0], str)

    def words(self) -> list[str]:
        words: list[str] = []
        self.fold(words.append, lambda *_: None)
        return words

    def simplified(self) -> "Tree | None":
        """Without traces and function tags, so that NP-SBJ-1 is NP. None if nothing is left."""

        def node(tree: Tree, children: list[Any]) -> Tree | None:
            kept = tuple(child for child in children if child is not None)
            if not kept or tree.label == _TRACE:
                return None
            return Tree(tree.label if tree.is_tag else _FUNCTION_TAGS.sub("", tree.label), kept)

        return self.fold(lambda word: word, node)

    def draw(self) -> str:
        from fisherline.language.pcfg.drawing import drawn

        return drawn(self)

    def __repr__(self) -> str:
        return self.fold(_escaped, lambda tree, parts: f"({' '.join([_escaped(tree.label), *parts])})")


def read_trees(path: str | os.PathLike[str], encoding: str | None = None) -> list[Tree]:
    """The trees of a file, plain or gzipped, each on any number of lines."""
    source = SourceText.read(path, encoding)
    if not (trees := list(_trees(source))):
        raise source.error(1, "there is no tree.")
    return trees


def _escaped(text: str) -> str:
    return "_".join(text.translate(_ESCAPES).split()) or "_"


def _trees(source: SourceText) -> Iterator[Tree]:
    """Between trees, a line that opens with # or *x* is a comment."""
    stack: list[tuple[str, list[Any], int]] = []
    comment_end = 0
    for token in _TOKEN.finditer(source.text):
        at, text, label = token.start(), token[0], token[1]
        if at < comment_end:
            continue
        if label is not None:
            if stack and not label:
                opened = source.line_at(stack[0][2])
                raise source.error_at(at, f"a bracket has no label, or the tree from line {opened} lacks a ')'.")
            stack.append((label, [], at))
        elif not stack:
            if not text.startswith(("#", "*x*")):
                raise source.error_at(at, f"{shown(text)} is outside any tree.")
            comment_end = source.text.find("\n", at) + 1 or len(source.text)
        elif text != ")":
            stack[-1][1].append(text)
        elif len(stack) > 1:
            tree = _closed(source, *stack.pop())
            stack[-1][1].append(tree)
        else:
            yield _closed(source, *stack.pop())
    if stack:
        raise source.error_at(stack[0][2], f"the tree that starts here lacks {counted(len(stack), 'closing bracket')}.")


def _closed(source: SourceText, label: str, children: list[Any], at: int) -> Tree:
    if not children:
        raise source.error_at(at, f"{shown(f'({label})')} holds nothing.")
    if len(children) > 1 and (words := [child for child in children if isinstance(child, str)]):
        raise source.error_at(at, f"the word {shown(words[-1])} needs a bracket of its own, as in (NN dog).")
    # The Penn Treebank puts a bracket without a label around each tree.
    return children[0] if not label and len(children) == 1 else Tree(label or ROOT, tuple(children))
