"""Counting a treebank's rules, after splitting its labels by context and its long rules into pairs.

A -> B C D becomes A -> B [A after B] and [A after B] -> C D. The hidden symbols remember only the last few
children, so the grammar also allows sequences that it has not seen whole.
"""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from fisherline.errors import InputError
from fisherline.language.pcfg.grammar import HIDDEN, START
from fisherline.language.pcfg.trees import Tree

# By the Penn Treebank's tags. The form of its verb says much about where a verb phrase can stand.
_VERB_FORMS = dict.fromkeys(("VBD", "VBP", "VBZ", "MD"), "finite") | {tag: tag for tag in ("VB", "VBG", "VBN", "TO")}


class Symbol(NamedTuple):
    label: str
    ancestors: tuple[str, ...] = ()
    shape: str = ""
    # Only a hidden symbol has these: the labels of the children just before it.
    after: tuple[str, ...] | None = None


class RuleCounts:
    """`rules` counts (parent, child) and (parent, left, right), and `words` counts (word, tag), by symbol number."""

    def __init__(self, trees: Iterable[Tree], parents: int, siblings: int | None, shapes: bool) -> None:
        self.parents, self.siblings, self.shapes = parents, siblings, shapes
        self.numbers = {Symbol(HIDDEN): START}
        self.rules: Counter[tuple[int, ...]] = Counter()
        self.words: Counter[tuple[str, int]] = Counter()
        for tree in trees:
            self._count(tree)

    def labels(self) -> list[str]:
        return [symbol.label if symbol.after is None else HIDDEN for symbol in self.numbers]

    def probabilities(self) -> dict[tuple[int, ...], float]:
        totals: Counter[int] = Counter()
        for rule, count in self.rules.items():
            totals[rule[0]] += count
        return {rule: count / totals[rule[0]] for rule, count in self.rules.items()}

    def _number(self, symbol: Symbol) -> int:
        return self.numbers.setdefault(symbol, len(self.numbers))

    def _symbol(self, tree: Tree | str, ancestors: tuple[str, ...]) -> Symbol:
        if not isinstance(tree, Tree):
            raise InputError(f"The word {tree!r} needs a bracket of its own, as in (NN dog).")
        # A label that is both a tag and a phrase is two symbols, so that each one's rules sum to 1.
        if tree.is_tag:
            return Symbol(tree.label, ancestors[:1], "tag")
        return Symbol(tree.label, ancestors, _shape(tree) if self.shapes else "")

    def _count(self, root: Tree) -> None:
        stack: list = [(root, self._symbol(root, ()))]
        self.rules[START, self._number(stack[0][1])] += 1
        while stack:
            tree, symbol = stack.pop()
            parent = self._number(symbol)
            if tree.is_tag:
                self.words[tree.children[0], parent] += 1
                continue
            ancestors = (tree.label, *symbol.ancestors)[: self.parents]
            children = [self._symbol(child, ancestors) for child in tree.children]
            stack += zip(tree.children, children, strict=True)
            for k, child in enumerate(children[:-2], 1):
                first = 0 if self.siblings is None else max(0, k - self.siblings)
                rest = self._number(symbol._replace(after=tuple(each.label for each in children[first:k])))
                self.rules[parent, self._number(child), rest] += 1
                parent = rest
            self.rules[parent, *map(self._number, children[-2:])] += 1


def _shape(tree: Tree) -> str:
    """What a phrase holds: a verb of some form, one other phrase, or words only."""
    tags = [child.label for child in tree.children if isinstance(child, Tree) and child.is_tag]
    if not tags and len(tree.children) == 1:
        return "unary"
    if tree.label == "VP" and (forms := [_VERB_FORMS[tag] for tag in tags if tag in _VERB_FORMS]):
        return forms[0]
    return "flat" if len(tags) == len(tree.children) else ""
