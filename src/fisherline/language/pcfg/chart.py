"""CKY and the inside algorithm. For each span of words and each symbol A, in logarithms,

    chart[i, j, A] = best (or sum) over splits k and rules A -> B C of P(rule) chart[i, k, B] chart[k, j, C],

followed by one step through the closure of the unary rules. No back-pointers are kept: the few cells
on the best tree are worked out again.
"""

# In kernels, NumPy's integer types are casts, which mypy takes for other types than int.
# mypy: disable-error-code="arg-type, assignment, index"

import math
from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import types

from fisherline.arrays import Array
from fisherline.compiled.jit import Codes, Out2, OutCodes, device, inline, kernel
from fisherline.language.pcfg.grammar import HIDDEN, START, Grammar
from fisherline.language.pcfg.trees import Tree

_ARRAYS = [types.Array(kind, 1, "C", readonly=True) for kind in (types.int64, types.int32, types.float64)]
Rules: TypeAlias = Annotated[Any, types.Tuple(_ARRAYS)]

# The labels of a parse in pieces, and of a word in it that no rule yields.
FRAGMENTS, UNCOVERED = "NO-PARSE", "X"
BYTES_PER_ENTRY = 12

_NO_WORD = -1
# A term this far under the largest cannot change a double.
_NEGLIGIBLE = -45.0


class Chart:
    """The table for one sentence. `rows` are its words' rows in the lexicon, or -1."""

    def __init__(self, grammar: Grammar, rows: Array, summed: bool) -> None:
        self.grammar, self.length = grammar, len(rows)
        chains = grammar.all_chains if summed else grammar.best_chains[0]
        self.rules = rows, tuple(grammar.lexicon), tuple(grammar.binary), grammar.rights, tuple(chains)
        cells, size = _cell(0, len(rows) + 1), len(grammar.labels)
        self.scores, self.scratch = np.full((cells, size), -np.inf), np.empty((2, size))
        self.lefts, self.left_bounds = np.empty(cells * size, np.int32), np.zeros(2 * cells, np.int32)
        _fill(*self.rules, summed, self.scores, self.lefts, self.left_bounds, self.scratch)

    @property
    def log_probability(self) -> float:
        return float(self.scores[_cell(0, self.length), START])

    def best_tree(self, words: list[str]) -> Tree:
        """The likeliest tree, or if there is none, the fewest pieces that cover the words."""
        if self.log_probability > -math.inf:
            return self._tree(0, self.length, START, words)
        pieces = [
            Tree(UNCOVERED, (words[start],)) if symbol is None else self._tree(start, stop, symbol, words)
            for start, stop, symbol in self._cover()
        ]
        return Tree(FRAGMENTS, tuple(pieces))

    def _tree(self, start: int, stop: int, symbol: int, words: list[str]) -> Tree:
        labels, steps = self.grammar.labels, self.grammar.best_chains[1]
        nodes = np.empty(4 * (2 * (stop - start) - 1), np.int32)
        nodes[:3] = start, stop, symbol
        _trace(*self.rules, self.scores, self.lefts, self.left_bounds, self.scratch, nodes)
        built: list[tuple] = []
        for first, last, top, bottom in nodes.reshape(-1, 4)[::-1].tolist():
            children = (words[first],) if last - first == 1 else built.pop() + built.pop()
            chain = [top]
            while chain[-1] != bottom:
                chain.append(steps[chain[-1], bottom])
            for link in reversed(chain):
                children = children if labels[link] == HIDDEN else (Tree(labels[link], children),)
            built.append(children)
        return built[0][0]

    def _cover(self) -> list[tuple[int, int, int | None]]:
        """(start, stop, symbol) of the likeliest among the covers with the fewest pieces."""
        shown = np.flatnonzero([label != HIDDEN for label in self.grammar.labels])
        covers: list[tuple[int, float, list]] = [(0, 0.0, [])]
        for stop in range(1, self.length + 1):
            scores = self.scores[_cell(0, stop) : _cell(0, stop + 1), shown]
            count, cost, pieces = covers[-1]
            options = [(count + 1, cost + 1e9, pieces, (stop - 1, stop, None))]
            for start in np.flatnonzero(scores.max(axis=1) > -np.inf).tolist():
                (count, cost, pieces), best = covers[start], scores[start].argmax()
                options.append((count + 1, cost - scores[start, best], pieces, (start, stop, shown[best])))
            count, cost, pieces, last = min(options, key=lambda option: option[:2])
            covers.append((count, cost, [*pieces, last]))
        return covers[-1][2]


def _cell(start: int, stop: int) -> int:
    return stop * (stop - 1) // 2 + start


_cell_of = inline(_cell)


@inline
def _combine_pass(
    start: int, stop: int, binary: Any, rights: Array, tables: Any, summing: bool, best: Array, sums: Array
) -> None:
    """A first pass finds each symbol's best score. A sum takes a second, relative to that, so nothing underflows."""
    bounds, parents, weights = binary
    scores, lefts, left_bounds = tables
    for split in range(start + 1, stop):
        left, right = np.uint64(_cell_of(start, split)), np.uint64(_cell_of(split, stop))
        for k in range(left_bounds[2 * np.int64(left)], left_bounds[2 * np.int64(left) + 1]):
            child = lefts[np.uint64(k)]
            score = scores[left, np.uint64(child)]
            for rule in range(np.uint64(bounds[np.uint64(child)]), np.uint64(bounds[np.uint64(child + 1)])):
                total, at = score + weights[rule] + scores[right, np.uint64(rights[rule])], np.uint64(parents[rule])
                if not summing:
                    best[at] = max(best[at], total)
                elif total - best[at] > _NEGLIGIBLE:
                    sums[at] += math.exp(total - best[at])


@device
def _add_sums(best: Array, sums: Array) -> None:
    for symbol in range(len(best)):
        if best[symbol] > -np.inf:
            best[symbol] += math.log(sums[symbol])


@device
def _before_unaries(
    start: int,
    stop: int,
    rows: Array,
    lexicon: Any,
    binary: Any,
    rights: Array,
    tables: Any,
    summed: bool,
    scratch: Array,
) -> None:
    """scratch[0] gets each symbol's score by a word or a binary rule."""
    best, sums = scratch[0], scratch[1]
    best[:] = -np.inf
    if stop - start > 1:
        _combine_pass(start, stop, binary, rights, tables, False, best, sums)
        if summed:
            sums[:] = 0.0
            _combine_pass(start, stop, binary, rights, tables, True, best, sums)
            _add_sums(best, sums)
    elif rows[start] != _NO_WORD:
        bounds, tags, weights = lexicon
        for entry in range(bounds[rows[start]], bounds[rows[start] + 1]):
            best[tags[entry]] = weights[entry]


@kernel
def _fill(
    rows: Codes,
    lexicon: Rules,
    binary: Rules,
    rights: Codes,
    chains: Rules,
    summed: bool,
    scores: Out2,
    lefts: OutCodes,
    left_bounds: OutCodes,
    scratch: Out2,
) -> None:
    """Each cell also lists, in `lefts`, those of its symbols that some binary rule opens with."""
    bounds, tops, weights = chains
    base, sums, openers, listed = scratch[0], scratch[1], binary[0], 0
    for stop in range(1, len(rows) + 1):
        for start in range(stop - 1, -1, -1):
            _before_unaries(start, stop, rows, lexicon, binary, rights, (scores, lefts, left_bounds), summed, scratch)
            cell = _cell_of(start, stop)
            best = scores[cell]
            for symbol in range(len(base)):
                best[symbol] = base[symbol]
            for summing in range(1 + summed):
                for symbol in range(len(base) * summing):
                    sums[symbol] = math.exp(base[symbol] - best[symbol]) if base[symbol] > -np.inf else 0.0
                for bottom in range(len(base)):
                    if bounds[bottom] < bounds[bottom + 1] and base[bottom] > -np.inf:
                        for chain in range(np.uint64(bounds[bottom]), np.uint64(bounds[bottom + 1])):
                            total, top = base[bottom] + weights[chain], np.uint64(tops[chain])
                            if summing:
                                sums[top] += math.exp(total - best[top])
                            else:
                                best[top] = max(best[top], total)
            if summed:
                _add_sums(best, sums)
            left_bounds[2 * cell] = listed
            for symbol in range(len(best)):
                lefts[np.uint64(listed)] = symbol
                listed += (best[symbol] > -np.inf) & (openers[symbol] < openers[symbol + 1])
            left_bounds[2 * cell + 1] = listed


@kernel
def _trace(
    rows: Codes,
    lexicon: Rules,
    binary: Rules,
    rights: Codes,
    chains: Rules,
    scores: Out2,
    lefts: OutCodes,
    left_bounds: OutCodes,
    scratch: Out2,
    nodes: OutCodes,
) -> None:
    """The best binary tree in preorder, as (start, stop, top and bottom of a unary chain). The root's are given."""
    bounds, parents, weights = binary
    chain_bounds, tops, chain_weights = chains
    base = scratch[0]
    for node in range(0, len(nodes), 4):
        start, stop, top = np.int64(nodes[node]), np.int64(nodes[node + 1]), np.int64(nodes[node + 2])
        _before_unaries(start, stop, rows, lexicon, binary, rights, (scores, lefts, left_bounds), False, scratch)
        bottom, most = top, base[top]
        for symbol in range(len(base)):
            for chain in range(chain_bounds[symbol], chain_bounds[symbol + 1]):
                if tops[chain] == top and base[symbol] + chain_weights[chain] > most:
                    bottom, most = symbol, base[symbol] + chain_weights[chain]
        nodes[node + 3], most = bottom, -np.inf
        cut = left = right = child = 0
        for rule in range(len(parents) if stop - start > 1 else 0):
            if parents[rule] == bottom:
                while bounds[child + 1] <= rule:
                    child += 1
                for split in range(start + 1, stop):
                    total = scores[_cell_of(start, split), child] + scores[_cell_of(split, stop), rights[rule]]
                    if total + weights[rule] > most:
                        most, cut, left, right = total + weights[rule], split, child, rights[rule]
        if stop - start > 1:
            # A subtree over m words has 2 m - 1 nodes, which places the right child.
            second = node + 8 * (cut - start)
            nodes[node + 4], nodes[node + 5], nodes[node + 6] = start, cut, left
            nodes[second], nodes[second + 1], nodes[second + 2] = cut, stop, right
