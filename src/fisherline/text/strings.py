"""Many strings as spans of one array of code points, which is the form that kernels read."""

from codecs import utf_32_le_decode, utf_32_le_encode
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import Annotated, TypeAlias

import numpy as np
from numba import types

from fisherline.arrays import Array
from fisherline.compiled.jit import Positions, kernel
from fisherline.errors import InputError

Chars: TypeAlias = Annotated[Array, types.Array(types.uint32, 1, "C", readonly=True)]
OutChars: TypeAlias = Annotated[Array, types.uint32[::1]]
# What `encoded` gives. A kernel takes it sooner than Python could make an array of it.
Utf32: TypeAlias = Annotated[bytes, types.Bytes(types.uint8, 1, "C", readonly=True)]


def encoded(text: str) -> bytes:
    return utf_32_le_encode(text, "surrogatepass")[0]


def code_points(text: str) -> Array:
    """A read-only uint32 array. Any string has one, even with lone surrogates."""
    return np.frombuffer(encoded(text), np.uint32)


def text_of(chars: Array) -> str:
    """The inverse of `code_points`."""
    return utf_32_le_decode(np.ascontiguousarray(chars).data, "surrogatepass", True)[0]


def bounds_of(lengths: Array | Sequence[int]) -> Array:
    """0 and the running totals, so that item i is bounds[i]:bounds[i + 1]."""
    bounds = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=bounds[1:])
    return bounds


def spanned(starts: Array, stops: Array) -> tuple[Array, Array]:
    """Every position in the spans, one span after another, and the spans' bounds among those."""
    bounds = bounds_of(stops - starts)
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], stops - starts), bounds


@dataclass(slots=True)
class Strings:
    """String i is chars[starts[i]:stops[i]]. `chars` is uint32, the others int64. Spans may overlap or leave gaps."""

    chars: Array
    starts: Array
    stops: Array

    @classmethod
    def of(cls, strings: Sequence[str]) -> "Strings":
        """The strings in order, with a NUL after each."""
        try:
            return cls._of_joined("\0".join(strings), len(strings), strings)
        except TypeError:
            raise not_a_string(strings) from None

    @classmethod
    def _of_joined(cls, joined: str, count: int, strings: Iterable[str]) -> "Strings":
        chars = code_points(joined + "\0" if count else "")
        if count == 1:
            return cls(chars, np.zeros(1, np.int64), np.array([len(joined)], np.int64))
        # Finding the separators is several times quicker than asking each string for its length.
        stops = (chars == 0).nonzero()[0]
        if len(stops) != count:
            stops = np.cumsum(np.fromiter(map(len, strings), np.int64, count) + 1) - 1
        starts = np.zeros(count, np.int64)
        starts[1:] = stops[:-1] + 1
        return cls(chars, starts, stops)

    @classmethod
    def concatenated(cls, parts: Sequence["Strings"]) -> "Strings":
        shifts = bounds_of([len(part.chars) for part in parts]).tolist()
        shifted = ((part.chars, part.starts + at, part.stops + at) for part, at in zip(parts, shifts, strict=False))
        return cls(*map(np.concatenate, zip(*shifted, strict=True)))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: int) -> str:
        return text_of(self.chars[self.starts[index] : self.stops[index]])

    @property
    def lengths(self) -> Array:
        return self.stops - self.starts

    def take(self, index: Array | slice) -> "Strings":
        """The chosen strings, on the same buffer."""
        return Strings(self.chars, np.ascontiguousarray(self.starts[index]), np.ascontiguousarray(self.stops[index]))

    def compact(self) -> "Strings":
        """A copy laid out as `of` lays it out."""
        bounds = bounds_of(self.lengths + 1)
        chars = np.zeros(bounds[-1], np.uint32)
        _copy_spans(self.chars, self.starts, self.stops, bounds, chars)
        return Strings(chars, bounds[:-1], bounds[1:] - 1)

    def tolist(self) -> list[str]:
        packed = self.compact()
        text = text_of(packed.chars)
        strings = text.split("\0")
        strings.pop()
        if len(strings) == len(self):
            return strings
        return [text[start:stop] for start, stop in zip(packed.starts.tolist(), packed.stops.tolist(), strict=True)]


@dataclass(slots=True)
class Documents:
    """Lists of tokens (sentences, lines or whole texts): list d is tokens[bounds[d]:bounds[d + 1]]."""

    tokens: Strings
    bounds: Array

    @classmethod
    def of(cls, lists: Iterable[Sequence[str]]) -> "Documents":
        """From lists of tokens. A string in place of a list is refused, since it would be read letter by letter."""
        lists = lists if isinstance(lists, (list, tuple)) else list(lists)
        kinds = set(map(type, lists))
        if kinds != {list} and any(issubclass(kind, str | bytes) for kind in kinds):
            raise InputError("Expected lists of tokens, such as [['a', 'cat']], and got strings. Split them first.")
        try:
            bounds = np.fromiter(accumulate(map(len, lists), initial=0), np.int64, len(lists) + 1)
        except TypeError:
            raise InputError("Expected lists of tokens, such as [['a', 'cat']].") from None
        try:
            joined = "\0".join(map("\0".join, filter(len, lists)))
        except TypeError:
            raise not_a_string(chain.from_iterable(lists)) from None
        return cls(Strings._of_joined(joined, int(bounds[-1]), chain.from_iterable(lists)), bounds)

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def tolist(self) -> list[list[str]]:
        return grouped(self.tokens.tolist(), self.bounds)


def grouped(items: list, bounds: Array) -> list[list]:
    """A flat list cut at `bounds`."""
    if len(bounds) == 2 and bounds[1] - bounds[0] == len(items):
        return [items]
    return [items[start:stop] for start, stop in pairwise(bounds.tolist())]


def not_a_string(items: Iterable[object]) -> InputError:
    culprit = next((item for item in items if not isinstance(item, str)), items)
    return InputError(f"Expected strings, and got the {type(culprit).__name__} {repr(culprit)[:60]}.")


@kernel
def _copy_spans(chars: Chars, starts: Positions, stops: Positions, places: Positions, out: OutChars) -> None:
    for i in range(len(starts)):
        for k in range(stops[i] - starts[i]):
            out[places[i] + k] = chars[starts[i] + k]
