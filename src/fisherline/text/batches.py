"""Sequences laid end to end, with sequence i at bounds[i] : bounds[i + 1], and their division among threads."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeVar

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError, counted
from fisherline.rows.progress import tracked
from fisherline.rows.threads import ordered_map, thread_count
from fisherline.text.strings import bounds_of

T = TypeVar("T")
R = TypeVar("R")

# A batch may look up its distinct words afresh, so it is as large as the cache allows.
_BATCH_CHARACTERS, _WORTH_THREADS = 3 << 18, 1 << 16


def runs(bounds: Array, size: int) -> list[tuple[int, int]]:
    """Ranges of whole sequences, each of up to about `size` steps. There is always at least one."""
    if len(bounds) < 3 or bounds[-1] <= size:
        return [(0, len(bounds) - 1)]
    # An even number of equal runs leaves no thread of two or four idle for long.
    marks = np.linspace(0, bounds[-1], 2 * -(-bounds[-1] // (2 * size)), endpoint=False)
    return list(pairwise(sorted({*np.searchsorted(bounds, marks).tolist(), len(bounds) - 1})))


def batches(bounds: Array, size: int) -> list[Array]:
    """The bounds within each of the `runs`."""
    return [bounds[first : last + 1] for first, last in runs(bounds, size)]


def map_batches(function: Callable[[T], R], parts: list[T], label: str = "Decoding") -> list[R]:
    if len(parts) == 1:
        return [function(parts[0])]
    return list(tracked(ordered_map(function, parts), label, len(parts)))


def map_texts(function: Callable[[Sequence[str]], R], texts: Sequence[str], label: str) -> list[R]:
    """`function` of consecutive batches of the texts, of which there is at least one."""
    if len(texts) < 2 or (len(texts) < 1000 and sum(map(len, texts)) < _WORTH_THREADS):
        return [function(texts)]
    bounds = bounds_of(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)
    size = min(max(bounds[-1] // thread_count() + 1, _WORTH_THREADS), _BATCH_CHARACTERS)
    return map_batches(function, [texts[first:last] for first, last in runs(bounds, size)], label)


def check_labelled(bounds: Array, label_bounds: Array, whole: str, item: str, label: str) -> None:
    """Every item of every sequence has one label."""
    if len(bounds) != len(label_bounds):
        raise InputError(
            f"There are {label}s for {counted(len(label_bounds) - 1, whole)}, not for {len(bounds) - 1:,}."
        )
    if (wrong := np.flatnonzero(bounds != label_bounds)).size:
        at = int(wrong[0])
        items, labels = (int(each[at] - each[at - 1]) for each in (bounds, label_bounds))
        raise InputError(f"{whole.capitalize()} {at:,} has {counted(items, item)} and {counted(labels, label)}.")


def divided(bounds: Array, longest: int) -> Array:
    """The same steps as sequences of 1 to `longest` steps each."""
    lengths = bounds[1:] - bounds[:-1]
    if bounds[-1] <= longest and lengths.all():
        return bounds
    long = np.flatnonzero(lengths > longest)
    return np.unique(np.concatenate([bounds, *(np.arange(bounds[i], bounds[i + 1], longest) for i in long)]))
