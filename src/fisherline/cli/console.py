"""Results to standard output; notes, warnings and errors to standard error. All of it is plain text."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fisherline.analysis.text_table import printable
from fisherline.errors import InputError


def tell(kind: str, messages: Iterable[object]) -> None:
    for message in messages:
        print(f"{kind}: {printable(str(message))}", file=sys.stderr)


def print_result(result: Any, as_json: bool) -> None:
    """`result` has `text()` and `to_dict()`."""
    if as_json:
        from fisherline.analysis.summary import json_ready

        print(json.dumps(json_ready(result.to_dict()), ensure_ascii=False, allow_nan=False))
    else:
        print(result.text())


def check_output(output: Path | None, *inputs: Path | None) -> None:
    """Before any work is done: the output's folder exists, and no input would be overwritten."""
    if output is None:
        return
    if output.is_dir():
        raise InputError(f"{output}: cannot be written, because it is a folder. Name a file.")
    if not output.parent.is_dir():
        raise InputError(f"{output}: cannot be written, because its folder does not exist.")
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise InputError(f"{output}: this is also an input, and writing to it would destroy it.")
