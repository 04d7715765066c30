"""A grammar as the chart reads it: rules with one or two children, over numbered symbols, in flat arrays."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fisherline.arrays import Array
from fisherline.text.strings import bounds_of

# The label of a symbol that binarising made up. Trees show its children in its place.
HIDDEN = ""
START = 0


class EndlessCycle(ValueError):
    """Unary rules lead from `symbol` back to it with probability 1 or more."""

    def __init__(self, symbol: int) -> None:
        super().__init__("unary rules form a cycle with no way out")
        self.symbol = symbol


class Table(NamedTuple):
    """Row i is symbols[bounds[i]:bounds[i + 1]], each with a natural log probability."""

    bounds: Array
    symbols: Array
    scores: Array

    @classmethod
    def of(cls, n_rows: int, rows: ArrayLike, symbols: ArrayLike, scores: ArrayLike) -> "Table":
        keys = np.array(rows, np.int64)
        order = np.argsort(keys, kind="stable")
        bounds = bounds_of(np.bincount(keys, minlength=n_rows))
        return cls(bounds, np.array(symbols, np.int32)[order], np.array(scores, np.float64)[order])

    def check(self, n_rows: int, n_symbols: int) -> None:
        bounds, symbols, scores = self
        size = len(symbols)
        wanted = [((n_rows + 1,), np.int64), ((size,), np.int32), ((size,), np.float64)]
        if [(array.shape, array.dtype) for array in self] != wanted:
            raise ValueError("a table's arrays do not fit together")
        if bounds[0] or bounds[-1] != size or (np.diff(bounds) < 0).any():
            raise ValueError("a table's rows are out of range")
        if not ((symbols >= 0) & (symbols < n_symbols) & (scores < 1e-9) & (scores > -1e4)).all():
            raise ValueError("a table's symbols or probabilities are out of range")


@dataclass(frozen=True)
class Grammar:
    """Symbol 0 is the start. The rows of `binary` are left children, of `unary` children, and of `lexicon` words.

    Each table's entries are the parents. `rights` has the right child of each entry of `binary`.
    """

    labels: tuple[str, ...]
    binary: Table
    rights: Array
    unary: Table
    lexicon: Table

    @classmethod
    def of(cls, labels: Sequence[str], rules: Mapping[tuple[int, ...], float], lexicon: Table) -> "Grammar":
        """`rules` maps (parent, child) and (parent, left, right) to probabilities above 0."""

        def table(chosen: Sequence[tuple[int, ...]]) -> Table:
            scores = [math.log(rules[rule]) for rule in chosen]
            return Table.of(len(labels), [rule[1] for rule in chosen], [rule[0] for rule in chosen], scores)

        binary = sorted((rule for rule in rules if len(rule) == 3), key=lambda rule: rule[1:])
        rights = np.array([rule[2] for rule in binary], np.int32)
        return cls(tuple(labels), table(binary), rights, table([rule for rule in rules if len(rule) == 2]), lexicon)

    def to_arrays(self) -> tuple:
        return tuple(getattr(self, field.name) for field in fields(self))

    @classmethod
    def from_arrays(cls, parts: Sequence, n_words: int) -> "Grammar":
        """Raises ValueError unless every position in the parts is in range."""
        labels, binary, rights, unary, lexicon = parts
        grammar, size = cls(labels, Table(*binary), rights, Table(*unary), Table(*lexicon)), len(labels)
        if not size or not all(isinstance(label, str) for label in labels):
            raise ValueError("the labels are not strings")
        grammar.binary.check(size, size)
        grammar.binary._replace(symbols=rights).check(size, size)
        grammar.unary.check(size, size)
        grammar.lexicon.check(n_words, size)
        grammar.check_cycles()
        return grammar

    def check_cycles(self) -> None:
        self.all_chains  # noqa: B018

    @cached_property
    def all_chains(self) -> Table:
        """For each symbol, those that unary rules lead to it from, with the total over all such chains."""
        return self._closure(summed=True)[0]

    @cached_property
    def best_chains(self) -> tuple[Table, dict[tuple[int, int], int]]:
        """The same for the likeliest chain, and for each (top, bottom) the symbol that is next under the top."""
        return self._closure(summed=False)

    def _closure(self, summed: bool) -> tuple[Table, dict[tuple[int, int], int]]:
        """Kleene's algorithm: let chains pass through one more symbol at a time. They have at least one rule."""
        below: defaultdict[int, dict[int, float]] = defaultdict(dict)
        above: defaultdict[int, set[int]] = defaultdict(set)
        steps = {}
        children = np.repeat(np.arange(len(self.labels)), np.diff(self.unary.bounds)).tolist()
        for top, bottom, score in zip(self.unary.symbols.tolist(), children, self.unary.scores.tolist(), strict=True):
            below[top][bottom], steps[top, bottom] = score, bottom
            above[bottom].add(top)
        for via in sorted(above.keys() & below.keys()):
            loop = below[via].get(via, -math.inf)
            if loop > -1e-12:
                raise EndlessCycle(via)
            repeats = -math.log(-math.expm1(loop)) if summed else 0.0
            tops, bottoms = [(top, below[top][via]) for top in sorted(above[via])], list(below[via].items())
            for top, down_to_via in tops:
                row = below[top]
                for bottom, onwards in bottoms:
                    score, old = down_to_via + repeats + onwards, row.get(bottom, -math.inf)
                    if summed:
                        row[bottom] = max(old, score) + math.log1p(math.exp(-abs(old - score)))
                    elif score > old:
                        row[bottom], steps[top, bottom] = score, steps[top, via]
                    above[bottom].add(top)
        chains = [(bottom, top, score) for top, row in below.items() for bottom, score in row.items()]
        return Table.of(len(self.labels), *(zip(*chains, strict=True) if chains else ((), (), ()))), steps
