"""`Rows` over Dask collections, or over files that a cluster's workers read. Only sums and parameters travel."""

import contextlib
import copy
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from fisherline.errors import InputError
from fisherline.rows.source import ArrayRows, Block, Rows, check_collectable, joined
from fisherline.sources.cache import BlockCache
from fisherline.sources.parts import Both, Part

try:
    import dask
    import dask.array as da
except ImportError as error:
    raise InputError("This needs Dask. Install fisherline with its `dask` extra.") from error

T = TypeVar("T")

_FAN_IN = 8
_SPAN_CELLS = 2**24


def _added(*results: Any) -> Any:
    """A partition without rows has no result."""
    found = [result for result in results if result is not None]
    return functools.reduce(operator.add, found) if found else None


def _copy_added(*results: Any) -> Any:
    """Sums may be added in place, and a task's inputs must stay as they are in case it is run again."""
    return _added(*copy.deepcopy(results))


def _tree_sum(task: Callable[[Any], Any], partitions: Sequence[Any]) -> Any:
    """Each level costs a round of messages, so the last few results are added here."""
    applied = dask.delayed(_Call(task), pure=False, traverse=False)
    level = [applied(partition) for partition in partitions]
    while len(level) > _FAN_IN:
        level = [
            dask.delayed(_copy_added, pure=False)(*level[at : at + _FAN_IN]) for at in range(0, len(level), _FAN_IN)
        ]
    return _copy_added(*dask.compute(*level, optimize_graph=False))


class _Call:
    """A function that Dask does not look inside, whatever it holds."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def __call__(self, argument: Any) -> Any:
        return self.function(argument)


class _Opaque:
    """Dask takes lists and dataclasses apart, looking for tasks. It leaves this alone."""

    def __init__(self, items: Iterable[Any]) -> None:
        self.items = items

    def __sizeof__(self) -> int:
        blocks = self.items if isinstance(self.items, list) else ()
        return 64 + sum(12 * each.X.size for each in blocks if isinstance(each, Block))


class DaskRows:
    """Encoded partitions stay with the workers. One that is lost is made again from its source."""

    def __init__(self, partitions: Sequence[Any], shape: tuple[int, int], entries: int | None, keep: bool) -> None:
        self._partitions = dask.persist(*partitions, optimize_graph=False) if keep else partitions
        self.shape, self.entries = shape, entries
        self._local: BlockCache | None = None

    def sum(self, visit: Callable[[Block], T], result_size: int = 0, effort: float = 1) -> T:
        def over(held: _Opaque) -> Any:
            return _added(*(ArrayRows(block).sum(visit, result_size, effort) for block in held.items if len(block)))

        return _tree_sum(over, self._partitions)

    def thinned(self, choose: Callable[[Block], Block]) -> Rows:
        def thin(held: _Opaque) -> _Opaque:
            return _Opaque([replace(choose(block), start=block.start) for block in held.items])

        rows = DaskRows(
            [dask.delayed(thin, pure=False)(each) for each in self._partitions], self.shape, self.entries, True
        )
        n_rows, entries = rows.sum(lambda block: np.array([len(block), block.X.size])).tolist()
        rows.shape, rows.entries = (n_rows, self.shape[1]), None if self.entries is None else entries
        return rows

    def blocks(self) -> Iterator[Block]:
        return (block for partition in self._partitions for block in partition.compute().items if len(block))

    def mixed_blocks(self, random: np.random.Generator | None) -> Iterator[Block]:
        """Steps one row at a time cannot be shared out, so the rows come to this machine's disk."""
        if self._local is None:
            cache = BlockCache()
            for block in self.blocks():
                cache.add(block)
            self._local = cache
        return self._local.mixed(random)

    def collect(self) -> Block:
        check_collectable(self)
        return joined(list(self.blocks()))


class DaskSource:
    """Each of the delayed `partitions` is a call from (as_text, columns) to parts. A known `head` spares a round."""

    def __init__(self, partitions: list[Any], roles: Any, is_columnar: bool = False, head: Part | None = None) -> None:
        self._partitions, self.roles, self.is_columnar, self._head = partitions, roles, is_columnar, head
        self._as_text: Sequence[str] = ()
        self._sizes: list[int] = []

    def from_head(self, look: Callable[[Part], T]) -> T:
        def first(reader: Callable[..., Iterable[Part]]) -> list[T]:
            return [look(part) for part in itertools.islice(reader(as_text, None), 1)]

        if self._head is not None:
            return look(self._head)
        as_text = self._as_text
        for partition in self._partitions:
            if found := _tree_sum(first, [partition]):
                return found[0]
        raise InputError("There are no rows to learn from.")

    def survey(self, look: Callable[[Part], T], as_text: Sequence[str], columns: Sequence[str] | None = None) -> T:
        def over(reader: Callable[..., Iterable[Part]]) -> Both:
            found = [(look(part), len(part.y)) for part in reader(as_text, columns)]
            return Both([_added(*(result for result, _ in found))], [sum(size for _, size in found)])

        total = _tree_sum(over, self._partitions)
        self._as_text, self._sizes = as_text, total.second
        return _added(*total.first)

    def rows(self, encode: Callable[[Part], Block], shape: tuple[int, int], entries: int | None, reread: bool) -> Rows:
        as_text = self._as_text

        def encoded(reader: Callable[..., Iterable[Part]], start: int) -> _Opaque:
            blocks = []
            for part in reader(as_text, None):
                blocks.append(replace(encode(part).part(0, len(part.y)), start=start))
                start += len(part.y)
            return _Opaque(blocks)

        task, starts = dask.delayed(encoded, pure=False), itertools.accumulate(self._sizes, initial=0)
        return DaskRows([task(*pair) for pair in zip(self._partitions, starts, strict=False)], shape, entries, reread)


def _by_rows(X: Any) -> list[Any]:
    """Delayed partitions, each of whole rows."""
    if isinstance(X, da.Array):
        return list((X.rechunk({1: -1}) if X.ndim == 2 and X.numblocks[1] > 1 else X).to_delayed().ravel())
    # Optimising in full would join small files by the size of the columns read, and so differently for X and y.
    return X.simplify().to_delayed(optimize_graph=False)


def _reader(number: int, names: tuple[str, ...], X: Any, *vectors: Any) -> Callable[..., list[Part]]:
    found = dict(zip(names, vectors, strict=True))
    part = Part(X, found.pop("y"), f"partition {number}", lambda row: f"row {row + 1}", found)
    return lambda as_text, columns: [part] if X.shape[0] else []


def collection_source(X: Any, **vectors: Any) -> DaskSource:
    """`vectors` holds y and any weight, exposure, offset or trials: collections split like X, or column names."""
    vectors = {name: value for name, value in vectors.items() if value is not None}
    if "y" not in vectors:
        raise InputError("y is needed: a Dask collection, or the name of a column.")
    named = [value for value in vectors.values() if isinstance(value, str)]
    vectors = {name: X[value] if isinstance(value, str) else value for name, value in vectors.items()}
    partitions, aligned = _by_rows(X.drop(columns=named) if named else X), []
    for name, value in vectors.items():
        if isinstance(X, da.Array) and not np.isnan(X.shape[0]) and not hasattr(value, "to_frame"):
            if np.shape(value) != X.shape[:1] and not np.isnan(np.shape(value)[0]):
                raise InputError(f"X has {X.shape[0]:,} rows, but {name} has shape {np.shape(value)}.")
            value = da.asarray(value).rechunk(X.chunks[:1])
        if not dask.is_dask_collection(value) or len(pieces := _by_rows(value)) != len(partitions):
            raise InputError(f"{name} must be a Dask collection with the same partitions as X.")
        aligned.append(pieces)
    build = dask.delayed(_reader, pure=False)
    readers = [
        build(number, tuple(vectors), *pieces) for number, pieces in enumerate(zip(partitions, *aligned, strict=True))
    ]
    plain = isinstance(X, da.Array) and X.dtype.kind in "biuf" and X.size != 0
    head = Part(np.zeros((1, 1)), None, "partition 0", str) if plain else None
    return DaskSource(readers, set(vectors) - {"y"}, head=head)


def scan_source(scan: Any) -> DaskSource:
    """Workers read the files themselves, so they must see them at the same paths."""
    import polars as pl

    from fisherline.sources.shards import is_parquet

    scan = replace(scan, paths=[path.absolute() for path in scan.paths])
    names, first = scan._names, scan.first_table
    light = replace(scan)
    light.__dict__.update(
        _names=names,
        first_table=replace(
            first, frame=first.frame.clear(), places=None, sparse=None if first.sparse is None else first.sparse[:0]
        ),
    )

    def reader(path: Any, span: tuple[int, int] | None) -> Callable[..., Iterable[Part]]:
        def read(as_text: Sequence[str], columns: Sequence[str] | None) -> Iterable[Part]:
            light.as_text = as_text
            return light.shard_parts(path, columns, span)

        return read

    readers = []
    for path in scan.paths:
        spans: list[Any] = [None]
        if is_parquet(path):
            with contextlib.suppress(pl.exceptions.PolarsError):
                n_rows, step = (
                    pl.scan_parquet(path, glob=False).select(pl.len()).collect().item(),
                    max(1, _SPAN_CELLS // first.frame.width),
                )
                spans = [(start, step) for start in range(0, n_rows, step)]
        readers += [dask.delayed(reader, pure=False)(path, span) for span in spans]
    source = DaskSource(readers, scan.roles, scan.is_columnar)
    source._as_text = scan.as_text
    return source


def lazily(apply: Callable[[Any], Any], X: Any, dtype: Any, width: int | None) -> Any:
    """A Dask array of `apply` on each partition, which gives a vector if `width` is None."""
    tail = () if width is None else (width,)

    def applied(part: Any) -> Any:
        return apply(part) if part.shape[0] else np.empty((0, *tail), dtype)

    partitions, task = _by_rows(X), dask.delayed(applied, pure=False)
    sizes = X.chunks[0] if isinstance(X, da.Array) else [np.nan] * len(partitions)
    pieces = [da.from_delayed(task(part), (size, *tail), dtype) for part, size in zip(partitions, sizes, strict=True)]
    return da.concatenate(pieces, allow_unknown_chunksizes=True)


def connected(address: str) -> Any:
    """A client of the running cluster, to use in a `with` block."""
    from distributed import Client

    try:
        return Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"There is no Dask scheduler at {address}. Start one with `dask scheduler`.") from error
