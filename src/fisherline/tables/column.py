"""What training saw in one column, and the features that it becomes."""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.tables.frames import Factor, Kind
from fisherline.tables.spelling import natural_order, positions_in
from fisherline.tables.text_column import Text

UNSEEN = -1
# An unseen level is scored as the average of this many of the commonest ones, which keeps its row sparse.
_AVERAGED_LEVELS = 64


class Piece(NamedTuple):
    """Some features of n rows: `values` (n, s) at `positions` (n, s) among `width`, or at all of them if None."""

    values: Array
    positions: Array | None
    width: int


@dataclass(frozen=True)
class Numeric:
    """A number or date. `mean`, over a weight of `count`, fills in for missing values."""

    name: str
    kind: Kind
    mean: float
    count: float
    has_missing: bool

    @property
    def width(self) -> int:
        return 1 + self.has_missing

    def feature_names(self) -> list[str]:
        return [self.name, f"{self.name} (missing)"][: self.width]

    def filled(self, values: Array) -> Array:
        missing = np.isnan(values)
        return np.where(missing, np.float64(self.mean), values) if missing.any() else values

    def piece(self, values: Array) -> Piece:
        filled = self.filled(values)
        return Piece(np.c_[filled, np.isnan(values)] if self.has_missing else filled[:, None], None, self.width)

    def united(self, other: "Numeric") -> "Numeric":
        count = self.count + other.count
        mean = self.mean + (other.mean - self.mean) * (other.count / count) if self.count else other.mean
        return Numeric(self.name, self.kind, mean, count, self.has_missing or other.has_missing)

    def places_in(self, united: "Numeric") -> list[int]:
        return list(range(self.width))


@dataclass(frozen=True)
class Category:
    """One indicator for each level, and a last one for missing values if there were any.

    `counts` has one weight for each indicator. The first level is the reference of unpenalised fits.
    """

    name: str
    levels: tuple[str, ...]
    counts: Array
    declared: bool

    kind = "category"

    @property
    def width(self) -> int:
        return len(self.counts)

    @property
    def has_missing(self) -> bool:
        return len(self.counts) > len(self.levels)

    def feature_names(self) -> list[str]:
        return [f"{self.name}={level}" for level in (*self.levels, "(missing)")][: self.width]

    def codes(self, factor: Factor) -> Array:
        """The indicator of each row, or UNSEEN."""
        missing = len(self.levels) if self.has_missing else UNSEEN
        places = positions_in(self.levels, factor.levels, self._positions)
        return np.array([*places, missing], np.int32).take(factor.codes)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return dict(zip(self.levels, itertools.count()))

    def average(self) -> tuple[Array, Array]:
        """The indicators that stand in for an unseen level, and their shares."""
        commonest = np.sort(np.argsort(-self.counts, kind="stable")[:_AVERAGED_LEVELS])
        return commonest, self.counts[commonest] / self.counts[commonest].sum()

    def piece(self, codes: Array, average_unseen: bool) -> Piece:
        """Unless averaged, an unseen level sets no indicator."""
        known = (codes != UNSEEN)[:, None]
        if not average_unseen or known.all():
            return Piece(known, np.maximum(codes, 0)[:, None], self.width)
        commonest, shares = self.average()
        values = np.where(known, np.arange(len(shares)) == 0, shares)
        return Piece(values, np.where(known, codes[:, None], commonest), self.width)

    def united(self, other: "Category") -> "Category":
        levels = list(dict.fromkeys(self.levels + other.levels))
        declared = self.declared or other.declared
        counts = np.zeros(len(levels) + (self.has_missing or other.has_missing))
        united = replace(
            self,
            levels=tuple(levels if declared else natural_order(levels)),
            counts=counts,
            declared=declared,
        )
        for side in (self, other):
            counts[side.places_in(united)] += side.counts
        return united

    def places_in(self, united: "Category") -> list[int]:
        return [*positions_in(united.levels, self.levels), len(united.levels)][: self.width]

    def with_reference(self, level: str) -> "Category":
        (position,) = positions_in(self.levels, [level])
        if position < 0:
            raise InputError(f"Column {self.name!r} has no level {level!r} to use as its reference.")
        order = [position, *(j for j in range(self.width) if j != position)]
        levels = tuple(self.levels[j] for j in order[: len(self.levels)])
        return Category(self.name, levels, self.counts[order], declared=True)


Column = Numeric | Category | Text
