"""The text of an ARPA file, a grammar or a treebank, and errors that point into it."""

import os
import warnings
from dataclasses import dataclass
from pathlib import Path

from fisherline.errors import DataWarning, InputError
from fisherline.tables.files.content import decode, load
from fisherline.tables.files.table import Reading, ReadOptions


@dataclass
class SourceText:
    """`name` is what messages call the text."""

    text: str
    name: str

    def __post_init__(self) -> None:
        if not isinstance(self.text, str):
            raise InputError(f"Expected {self.name} as a string, and got a {type(self.text).__name__}.")
        self.text = self.text.replace("\r\n", "\n").replace("\r", "\n")

    @classmethod
    def read(cls, path: str | os.PathLike[str], encoding: str | None = None) -> "SourceText":
        reading = Reading("standard input" if str(path) == "-" else str(path), ReadOptions(encoding=encoding))
        try:
            text = decode(load(Path(path), reading), reading, "it is a binary file, not text.")
        except OSError as error:
            raise reading.error(f"it cannot be read ({error.strerror or error}).") from error
        for note in reading.notes:
            warnings.warn(f"{reading.source}: {note}", DataWarning, stacklevel=3)
        return cls(text, reading.source)

    def line_at(self, position: int) -> int:
        return self.text.count("\n", 0, position) + 1

    def error(self, line: int, problem: str) -> InputError:
        return Reading(self.name).error(problem, f"line {line}")

    def error_at(self, position: int, problem: str) -> InputError:
        return self.error(self.line_at(position), problem)
