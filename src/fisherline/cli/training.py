"""Commands that make models."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fisherline.cli import options
from fisherline.cli.console import check_output, print_result, tell
from fisherline.cli.options import Data, Json, ModelOutput, Seed, TableOutput, uses


@uses(selection=options.selection, parameters=options.parameters, reading=options.reading)
def fit(
    data: Data,
    *,
    model: Annotated[str, Option("--model", "-m", metavar="NAME", help="lda.")] = "lda",
    output: ModelOutput = None,
    selection: Any,
    parameters: dict[str, Any],
    folds: Annotated[int, Option(help="Folds of cross-validation; 0 skips it.")] = 10,
    seed: Seed = 0,
    schema: Annotated[
        Path | None, Option(metavar="MODEL", help="Prepare the columns exactly as this model does.")
    ] = None,
    reading: Any,
    as_json: Json = False,
) -> None:
    """Fit a model to a table, and estimate its accuracy by cross-validation."""
    from fisherline.persistence import load_predictor, save
    from fisherline.workflows.catalog import build_model
    from fisherline.workflows.dataset import read_dataset
    from fisherline.workflows.fitting import fit_dataset

    check_output(output, data, selection.labels)
    learner = build_model(model, **parameters)
    shared = load_predictor(schema).schema_ if schema else None
    dataset = read_dataset(data, selection, reading, shared.categories if shared else ())
    tell("note", dataset.notes)
    fitted = fit_dataset(learner, dataset, folds, seed, shared)
    if output:
        save(fitted.model, output)
    print_result(fitted, as_json)
    tell("warning", fitted.warnings)
    tell("note", [f"Saved the model to {output}." if output else "The model was not saved; -o MODEL saves it."])


def example(
    name: Annotated[str, Argument(metavar="NAME", help="wine, iris, breast-cancer or digits.")] = "wine",
    output: TableOutput = None,
) -> None:
    """Write a small real data set as CSV. Its last column is the class."""
    from fisherline.store.table_output import write_table
    from fisherline.workflows.examples import example_table

    write_table(example_table(name), output)
