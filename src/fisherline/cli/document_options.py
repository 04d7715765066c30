"""What the `topics` and `vectors` commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fisherline.cli.console import print_result
from fisherline.errors import InputError

DOCUMENTS = "A text on each line, a folder of text files, or a table with a column of text; - is standard input."

Documents = Annotated[Path, Argument(metavar="TEXTS", help=DOCUMENTS)]
Column = Annotated[str | None, Option(metavar="COL", help="A table's column of text; by default that with most.")]
Tokenized = Annotated[bool, Option("--tokenized", help="Split at spaces only; keep case and punctuation.")]


@contextmanager
def about(path: Path) -> Iterator[None]:
    """Put the file's name before an error that lacks it."""
    name = "standard input" if str(path) == "-" else str(path)
    try:
        yield
    except InputError as error:
        raise error if str(error).startswith(name) else InputError(f"{name}: {error}") from None


def print_whole(summary: Any, as_json: bool) -> None:
    """The user has said how long the table should be, so it is not cut short."""
    if as_json:
        print_result(summary, as_json)
    else:
        print(summary.text(whole=True))
