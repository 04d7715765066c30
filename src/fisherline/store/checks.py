"""Checks of the values in a model file: their types, and array shapes that must agree with each other.

A check takes a value and the `Sizes` met so far. A named size is set by the first value that has it.
"""

import functools
import types
import typing
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from fisherline.arrays import Array

Sizes: TypeAlias = dict[str, int]
Check: TypeAlias = Callable[[Any, Sizes], bool]

# Whole numbers pass for floats, and 0 and 1 for flags, as they do in Python.
_SCALARS = {str: (str,), int: (int,), float: (float, int), type(None): (type(None),)}


def is_size(name: str, size: int, sizes: Sizes) -> bool:
    """`name` is a number, "_" for any size, or a letter; "p+1" is one more than p."""
    if name == "_" or name.isdigit():
        return name == "_" or size == int(name)
    letter, _, more = name.partition("+")
    return sizes.setdefault(letter, size - int(more or 0)) == size - int(more or 0)


def array(shape: str | None, kinds: str = "biuf") -> Check:
    """`shape` names each axis, as in "K p"; None is any shape. `kinds` are NumPy's letters for the entries' type."""
    axes = (shape or "").split()

    def check(value: Any, sizes: Sizes) -> bool:
        if not isinstance(value, np.ndarray) or value.dtype.kind not in kinds:
            return False
        return shape is None or (
            value.ndim == len(axes) and all(is_size(*axis, sizes) for axis in zip(axes, value.shape, strict=True))
        )

    return check


def reals(shape: str, least: float = -np.inf, bits: int = 64) -> Check:
    """Finite numbers of the one type that a kernel takes."""
    return both(
        array(shape, "f"),
        lambda value, _: 8 * value.itemsize == bits and _is_within(value, least),
    )


def _is_within(values: Array, least: float) -> bool:
    """The extremes show NaN and infinity too, with no array of flags."""
    lowest, highest = values.min(initial=np.inf), values.max(initial=0)
    return bool(lowest >= least and lowest > -np.inf and highest < np.inf)


def positions(among: str, shape: str = "_") -> Check:
    """Indices below the size called `among`."""
    return both(array(shape, "iu"), lambda value, sizes: ((value >= 0) & (value < sizes[among])).all())


def labels(size: str) -> Check:
    """Distinct values of any plain type."""
    return both(array(size, "biufOUSTMm"), lambda value, _: len(set(value.tolist())) == len(value) > 0)


def number(least: float = -np.inf, most: float = np.inf) -> Check:
    """A finite one."""
    return lambda value, _: type(value) in (float, int) and least <= value <= most and abs(value) < 1.7e308


def both(*checks: Check) -> Check:
    return lambda value, sizes: all(check(value, sizes) for check in checks)


def either(*checks: Check) -> Check:
    def check(value: Any, sizes: Sizes) -> bool:
        for each in checks:
            if each(value, trial := dict(sizes)):
                sizes.update(trial)
                return True
        return False

    return check


def or_none(check: Check) -> Check:
    return lambda value, sizes: value is None or check(value, sizes)


def each_of(check: Check) -> Check:
    return lambda value, sizes: type(value) is tuple and all(check(item, sizes) for item in value)


def in_turn(*checks: Check) -> Check:
    return lambda value, sizes: (
        type(value) is tuple
        and len(value) == len(checks)
        and all(check(item, sizes) for check, item in zip(checks, value, strict=True))
    )


@functools.cache
def typed(hint: Any) -> Check:
    """The check that a type annotation stands for. In a file, every sequence is a tuple."""
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if hint in _SCALARS:
        allowed = _SCALARS[hint]
        return lambda value, _: type(value) in allowed
    if hint is bool:
        return lambda value, _: type(value) in (bool, int) and value in (0, 1)
    if origin is Literal:
        return lambda value, _: type(value) is str and value in parts
    if origin in (typing.Union, types.UnionType):
        return either(*map(typed, parts))
    if origin is tuple:
        return each_of(typed(parts[0])) if parts[-1] is ... else in_turn(*map(typed, parts))
    if origin is dict:
        items = each_of(in_turn(*map(typed, parts)))
        return lambda value, sizes: type(value) is dict and items(tuple(value.items()), sizes)
    # Newer NumPy makes NDArray an alias, and not a generic form of ndarray.
    if origin is np.ndarray or origin is np.typing.NDArray:
        return array(None)
    return lambda value, _: hint is Any or isinstance(value, origin or hint)
