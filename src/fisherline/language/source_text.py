"""The text of an ARPA file, a grammar or a treebank, and errors that point into it."""

import os
from dataclasses import dataclass

from fisherline.errors import InputError
from fisherline.tables.files.table import Reading
from fisherline.tables.text_files import read_text, source_name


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
        return cls(read_text(path, encoding), source_name(path))

    def line_at(self, position: int) -> int:
        return self.text.count("\n", 0, position) + 1

    def error(self, line: int, problem: str) -> InputError:
        return Reading(self.name).error(problem, f"line {line}")

    def error_at(self, position: int, problem: str) -> InputError:
        return self.error(self.line_at(position), problem)
