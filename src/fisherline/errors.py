"""The errors and warnings that users see, and the wording they share."""

from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in the data, a file or an option. The message names the cause and is complete by itself."""


class DataWarning(UserWarning):
    """The data is degenerate or surprising, and the result is usable all the same."""


def listing(items: Iterable[object], most: int = 8) -> str:
    """Items joined for a message, cut short after `most`."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def counted(count: int, noun: str) -> str:
    """'1 row', '2 rows'."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


class RowError(InputError):
    """A mistake in one row (counted from 0), which whoever read the file can restate with its line."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row, self.problem = row, problem

    def __str__(self) -> str:
        return f"row {self.row + 1}: {self.problem}"
