"""Arguments that several commands share. A group of options is a function, which `uses` folds into a command."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fisherline.errors import InputError

Data = Annotated[
    Path,
    Argument(metavar="DATA", help="CSV, TSV, Excel, Parquet, JSON Lines, ARFF or LIBSVM; - is standard input."),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
TableOutput = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="A .csv, .tsv or .parquet file; by default standard output."),
]
ModelOutput = Annotated[Path | None, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="Seed for whatever is random.")]
Target = Annotated[
    str | None,
    Option("--target", "-t", metavar="COL", help="The column to predict: a name, a position from 1, or 'last'."),
]
Keep = Annotated[list[str] | None, Option(metavar="COLS", help="Copy these columns, such as a key, into the result.")]
Labels = Annotated[Path | None, Option(metavar="FILE", help="Take the target from this file, row for row.")]


def uses(**groups: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace each named parameter of a command by a group's options, and pass it what the group returns."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        members = {name: inspect.signature(group).parameters for name, group in groups.items()}
        parameters = [
            parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for parameter in (members[name].values() if name in groups else [own])
        ]

        @functools.wraps(command)
        def run(**values: Any) -> None:
            built = {name: group(**{key: values.pop(key) for key in members[name]}) for name, group in groups.items()}
            command(**values, **built)

        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def reading(
    separator: Annotated[
        str | None,
        Option(metavar="CHAR", help="One character, 'tab' or 'space'. Found if not given, like the next four."),
    ] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Such as utf-8, gbk or cp1252.")] = None,
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")
    ] = None,
    decimal: Annotated[str | None, Option(metavar="CHAR", help="The decimal mark: '.' or ','.")] = None,
    date_order: Annotated[str | None, Option(metavar="ORDER", help="The order of day and month: dmy or mdy.")] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The Excel sheet, by name or position from 1.")] = None,
) -> Any:
    from fisherline.tables.files import ReadOptions

    return ReadOptions(separator, encoding, header, decimal, date_order, sheet)


def selection(
    target: Target = None,
    labels: Labels = None,
    features: Annotated[list[str] | None, Option(metavar="COLS", help="Use only these columns, as A,B,C.")] = None,
    drop: Annotated[list[str] | None, Option(metavar="COLS", help="Leave these columns out.")] = None,
    categorical: Annotated[list[str] | None, Option(metavar="COLS", help="Read these columns as categories.")] = None,
    reference: Annotated[list[str] | None, Option(metavar="COL=LEVEL", help="A category's reference level.")] = None,
    interact: Annotated[list[str] | None, Option(metavar="A:B", help="Add the product of columns.")] = None,
    basis: Annotated[
        str | None, Option(metavar="KIND", help="Add basis functions: poly[:DEGREE], spline[:KNOTS] or rbf[:CENTRES].")
    ] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="Row weights: k counts as k copies.")] = None,
    exposure: Annotated[str | None, Option(metavar="COL", help="GLM: what the mean is proportional to.")] = None,
    offset: Annotated[str | None, Option(metavar="COL", help="GLM: added to the score.")] = None,
    trials: Annotated[str | None, Option(metavar="COL", help="Binomial: the target counts successes in these.")] = None,
) -> Any:
    from fisherline.tables.recipe import Recipe
    from fisherline.workflows.dataset import Selection

    if bad := [item for item in reference or () if "=" not in item]:
        raise InputError(f"--reference takes COL=LEVEL, not {bad[0]!r}.")
    levels = dict(item.split("=", 1) for item in reference or ())
    recipe = Recipe(categorical or (), levels, interact or (), basis)
    roles = {
        role: name
        for role, name in {"weight": weight, "exposure": exposure, "offset": offset, "trials": trials}.items()
        if name is not None
    }
    return Selection(target, labels, features or (), drop or (), roles, recipe)
