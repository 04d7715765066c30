"""What a source of data that comes in parts offers, whether they are files or partitions on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

from fisherline.errors import InputError, RowError
from fisherline.rows.source import Block, Rows

T = TypeVar("T")


@dataclass
class Part:
    """Some rows as the user gave them. `roles` may hold a weight, exposure, offset or trials for each.

    `name` is the shard's or partition's, and `locate` says where a row is in it.
    """

    X: Any
    y: Any
    name: str
    locate: Callable[[int], str]
    roles: dict[str, Any] = field(default_factory=dict)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except RowError as error:
            raise InputError(f"{self.name}, {self.locate(error.row)}: {error.problem}") from error
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from error


class Source(Protocol):
    # Whether reading only some columns is quicker than reading all.
    is_columnar: bool

    # The roles that its parts have.
    roles: Any

    def from_head(self, look: Callable[[Part], T]) -> T:
        """`look` at the first rows, from which the kinds of the columns are taken."""
        ...

    def survey(self, look: Callable[[Part], T], as_text: Sequence[str], columns: Sequence[str] | None = None) -> T:
        """The sum of `look` over the parts, perhaps with only some `columns` of X. `as_text` columns stay text."""
        ...

    def rows(self, encode: Callable[[Part], Block], shape: tuple[int, int], entries: int | None, reread: bool) -> Rows:
        """The encoded parts. `reread` says that many passes will follow."""
        ...


@dataclass
class Both:
    """Two sums from one pass."""

    first: Any
    second: Any

    def __add__(self, other: "Both") -> "Both":
        return Both(self.first + other.first, self.second + other.second)
