"""The command that writes a saved model for another runtime."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from fisherline.cli.console import check_output, tell
from fisherline.cli.options import Model
from fisherline.errors import InputError

_FORMATS = ("onnx", "sql")


def export(
    model: Model,
    *,
    to: Annotated[str | None, Option(metavar="onnx|sql", help="The format; by default the output's suffix.")] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="The file to write. SQL goes to standard output without one."),
    ] = None,
    table: Annotated[
        str | None, Option(metavar="NAME", help="SQL: the table or view to score; 'data' by default.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COL", help="SQL: copy this column, such as a key, into the result. Repeat it for more."),
    ] = None,
) -> None:
    """Write a model, with its preparation, as an ONNX graph or a SQL query."""
    from fisherline.persistence import load_model
    from fisherline.workflows import exporting

    check_output(output, model)
    suffix = output.suffix[1:].lower() if output else ""
    to = suffix if to is None else to.lower()
    if to not in _FORMATS:
        raise InputError("Choose the format: --to onnx or --to sql.")
    if suffix in _FORMATS and suffix != to:
        raise InputError(f"{output}: the name says {suffix}, but --to says {to}.")
    if to == "onnx" and output is None:
        raise InputError("An ONNX model is not text. Name its file with --output.")
    exported = exporting.export(load_model(model), to, output, table=table, keep=keep or ())
    if output:
        tell("note", [f"Wrote the model to {output}."])
    else:
        query = str(exported)
        if sys.stdout.isatty() and not query.replace("\n", "").replace("\t", "").isprintable():
            raise InputError("The query holds control characters from the data. Name a file for it with --output.")
        sys.stdout.write(query)
