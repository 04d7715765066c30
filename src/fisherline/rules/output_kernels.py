"""From a tile of scores, while it is in cache, to classes or probabilities.

A tile has a row for each class and a column for each row of data, so that every step works on several rows of
data at once, however few the classes are.
"""

from typing import Annotated, Any, TypeAlias

import numpy as np
from numba import types

from fisherline.arrays import Array, Matrix
from fisherline.compiled.elementary import exp
from fisherline.compiled.emitting import LANES, Code, Value, Variable, View, emitted
from fisherline.compiled.jit import Floats, Floats2, Out2, OutPositions, Positions, device, kernel
from fisherline.compiled.products import aligned_zeros
from fisherline.compiled.simd import borrowed
from fisherline.compiled.tiles import clear, transpose
from fisherline.rules.rule import Output, Scorer

# (rows, rows in a tile, tile, intercept, whether one score stands for two classes, output, labels, codes, table)
_PARTS = (Out2, Floats, Positions, OutPositions, Out2)
_TILE, _INTERCEPT, _LABELS, _CODES, _TABLE = (hint.__metadata__[0] for hint in _PARTS)  # type: ignore[attr-defined]
Finishing: TypeAlias = Annotated[
    Any, types.Tuple((types.int64, types.int64, _TILE, _INTERCEPT, types.boolean, types.int64, _LABELS, _CODES, _TABLE))
]

_OUTPUTS = ("scores", "codes", "proba")
_AS_CODES, _AS_PROBA = 1, 2
_NO_CODES, _NO_TABLE = np.empty(0, np.int64), np.empty((0, 0))
_TILE_SCORES = 2**13


@emitted
def _find_best(code: Code, tile: View, intercept: View, n_rows: Value) -> Value:
    """Adds the intercept, and puts the top score and its class in the last two rows. Gives 0 if all are finite."""
    checks = code.variables(2)
    with code.loop(0, n_rows, 2 * LANES) as i:
        tops, bests = code.variables(2, -np.inf), code.variables(2)
        with code.loop(0, intercept.shape[0]) as k:
            for v, (check, top, best) in enumerate(zip(checks, tops, bests, strict=True)):
                score = tile[k, i + LANES * v] = tile[k, i + LANES * v] + intercept.item(k).spread()
                check.add_product(score, 0.0)
                better = score.test(">", top.get())
                best.set(k.spread().where(better, best.get()))
                top.set(score.where(better, top.get()))
        for v, (top, best) in enumerate(zip(tops, bests, strict=True)):
            tile[tile.shape[0] - 2, i + LANES * v], tile[tile.shape[0] - 1, i + LANES * v] = top.get(), best.get()
    return (checks[0].get() + checks[1].get()).total()


@emitted
def _normalise(code: Code, tile: View, count: Value, n_rows: Value) -> None:
    with code.loop(0, n_rows, 2 * LANES) as i:
        sums = code.variables(2)
        with code.loop(0, count) as k:
            for v, total in enumerate(sums):
                total.set(total.get() + tile[k, i + LANES * v])
        scales = [code.vector(1.0) / total.get() for total in sums]
        with code.loop(0, count) as k:
            for v, scale in enumerate(scales):
                tile[k, i + LANES * v] *= scale


@device
def finish_tile(finishing: Any, start: int, stop: int) -> float:
    """Writes the output of those rows. Gives 0 if all scores were finite."""
    _, _, tile, intercept, is_margin, output, labels, codes, table = finishing
    count, n_rows, tops, bests = len(intercept), np.uint64(stop - start), tile[-2], tile[-1]
    if is_margin:
        for i in range(n_rows):
            tile[1, i], tile[0, i] = tile[0, i], 0.0
    check = _find_best(tile, intercept, n_rows)
    if output == _AS_CODES:
        for i in range(n_rows):
            codes[np.uint64(start) + i] = labels[np.uint32(np.int32(bests[i]))]
    else:
        if output == _AS_PROBA:
            for k in range(count):
                scores = tile[k]
                for i in range(n_rows):
                    scores[i] = exp(scores[i] - tops[i])
            _normalise(tile, count, n_rows)
        transpose(tile[:count, : stop - start], table[start:], None)
    return check


@kernel
def _given(scores: Floats2, finishing: Finishing) -> float:
    scores, finishing = borrowed((scores, finishing))
    n_rows, height, tile = finishing[:3]
    check = 0.0
    for start in range(0, n_rows, height):
        stop = min(start + height, n_rows)
        transpose(scores[start:stop], tile, None)
        check += finish_tile(finishing, start, stop)
    return check


class TileScorer:
    """A `Scorer` that can also give classes or probabilities in the same pass. This one takes its input as scores.

    `before`, if set, makes that input from X, which should then be a small chunk.
    """

    def __init__(self, intercept: Array, before: Any = None) -> None:
        self.intercept, self.before = np.ascontiguousarray(intercept, float), before

    def _height(self, X: Any) -> int:
        """Rows of X in a tile: a multiple of eight."""
        return max(8, min(128, _TILE_SCORES // X.shape[1] // 8 * 8))

    def _run(self, X: Any, finishing: tuple[Any, ...]) -> float:
        return _given(np.ascontiguousarray(X, float), finishing)

    def __call__(self, X: Matrix) -> Array:
        out = np.empty((X.shape[0], len(self.intercept)))
        self.fill(X, "scores", None, out)
        return out

    def fill(self, X: Matrix, output: Output, labels: Array | None, out: Array) -> bool:
        """With `labels`, class codes are replaced by them. Returns whether all scores were finite."""
        X = self.before(X) if self.before else X
        is_margin, height = len(self.intercept) == 1 and output != "scores", self._height(X)
        intercept = np.array([0, *self.intercept]) if is_margin else self.intercept
        # Spare rows take padded scores, and the spare columns keep rows from competing for the same cache sets.
        tile = aligned_zeros(len(intercept) + LANES + 1, height + 8)
        opening = X.shape[0], height, tile, intercept, is_margin, _OUTPUTS.index(output)
        if output != "codes":
            return self._run(X, (*opening, _NO_CODES, _NO_CODES, out)) == 0
        if labels is not None and labels.itemsize == 8 and labels.dtype.kind in "iufU":
            words = np.ascontiguousarray(labels).view(np.int64)
            return self._run(X, (*opening, words, out.view(np.int64), _NO_TABLE)) == 0
        codes = out if labels is None else np.empty(len(out), np.int64)
        check = self._run(X, (*opening, np.arange(len(intercept)), codes, _NO_TABLE))
        if labels is not None:
            labels.take(codes, out=out, mode="clip")
        return check == 0


def as_tile_scorer(scorer: Scorer, count: int) -> TileScorer:
    return scorer if isinstance(scorer, TileScorer) else TileScorer(np.zeros(count), scorer)


@emitted
def _count_votes(code: Code, margins: View, sums: View, tile: View, n_rows: Value) -> None:
    """As `Votes.derive`. `sums` and `tile` must be clear."""
    count, one = sums.shape[0], code.vector(1.0)
    with code.loop(0, n_rows, LANES) as i:
        pair = Variable(code.whole(0))
        with code.loop(0, count) as first:
            votes, total = Variable(tile[first, i]), Variable(sums[first, i])
            with code.loop(first + 1, count) as second:
                margin = margins[pair.get(), i]
                lost = one.where(margin.test(">", 0.0), 0.0)
                tile[second, i] += lost
                sums[second, i] += margin
                votes.set(votes.get() + (one - lost))
                total.set(total.get() - margin)
                pair.set(pair.get() + 1)
            size = total.get().where(total.get().test(">", 0.0), total.get() * -1.0)
            tile[first, i] = votes.get() + total.get() / ((size + 1.0) * 3.0)


@kernel
def _votes(margins: Floats2, by_pair: Out2, sums: Out2, finishing: Finishing) -> float:
    margins, by_pair, sums, finishing = borrowed((margins, by_pair, sums, finishing))
    n_rows, height, tile = finishing[:3]
    check = 0.0
    for start in range(0, n_rows, height):
        stop = min(start + height, n_rows)
        transpose(margins[start:stop], by_pair, None)
        clear(sums)
        clear(tile)
        _count_votes(by_pair, sums, tile, stop - start)
        check += finish_tile(finishing, start, stop)
    return check


class VoteScorer(TileScorer):
    """Its input is a margin for each pair of classes."""

    def _run(self, X: Any, finishing: tuple[Any, ...]) -> float:
        by_pair, sums = (aligned_zeros(count, self._height(X) + 8) for count in (X.shape[1], len(self.intercept)))
        return _votes(np.ascontiguousarray(X, float), by_pair, sums, finishing)
