"""`Rows` over parts that are read in turn, and from the second pass on out of a binary cache."""

import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from fisherline.rows.progress import tracked
from fisherline.rows.source import ArrayRows, Block, Rows, check_collectable, joined
from fisherline.rows.threads import ordered_map
from fisherline.sources.cache import BlockCache
from fisherline.sources.parts import Part

T = TypeVar("T")


class StreamRows:
    def __init__(
        self,
        parts: Callable[[], Iterator[Part]],
        encode: Callable[[Part], Block],
        shape: tuple[int, int],
        entries: int | None,
        reread: bool,
    ) -> None:
        self._parts, self._encode, self.shape, self.entries = parts, encode, shape, entries
        self._reread = reread
        self._cache: BlockCache | None = None

    def _numbered(self) -> Iterator[tuple[Part, int]]:
        start = 0
        for part in self._parts():
            yield part, start
            start += len(part.y)

    def _block(self, numbered: tuple[Part, int]) -> Block:
        return replace(self._encode(numbered[0]), start=numbered[1])

    def _cached(self) -> BlockCache:
        if self._cache is None:
            cache = BlockCache()
            encoded = ordered_map(lambda numbered: (numbered[0], self._block(numbered)), self._numbered(), ahead=0)
            for part, block in tracked(encoded, "Caching rows", None):
                with part.blamed():
                    cache.add(block)
            self._cache = cache
        return self._cache

    def sum(self, visit: Callable[[Block], T], result_size: int = 0, effort: float = 1) -> T:
        def visited(block: Block) -> T:
            return visit(block.part(0, len(block)))

        results: Any
        if self._reread:
            cache = self._cached()
            results = tracked(ordered_map(lambda at: visited(cache[at]), range(len(cache))), "Reading rows", len(cache))
        else:
            results = ordered_map(lambda numbered: visited(self._block(numbered)), self._numbered(), ahead=0)
            results, self._reread = tracked(results, "Reading rows", None), True
        return functools.reduce(operator.add, results)

    def thinned(self, choose: Callable[[Block], Block]) -> Rows:
        return ArrayRows(replace(joined(self.sum(lambda block: [choose(block)])), start=0))

    def blocks(self) -> Iterator[Block]:
        return self.mixed_blocks(None)

    def mixed_blocks(self, random: np.random.Generator | None) -> Iterator[Block]:
        return self._cached().mixed(random)

    def collect(self) -> Block:
        check_collectable(self)
        return joined(list(self.blocks()))
