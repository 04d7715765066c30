"""Commands that use a saved model."""

from typing import Annotated, Any

from typer import Option

from fisherline.cli import options
from fisherline.cli.console import check_output, print_result, tell
from fisherline.cli.options import Data, Json, Labels, Model, TableOutput, Target, uses


@uses(reading=options.reading)
def predict(
    model: Model,
    data: Data,
    *,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    output: TableOutput = None,
    reading: Any,
) -> None:
    """Write a prediction for each row, as CSV."""
    from fisherline.persistence import load_predictor
    from fisherline.store.table_output import write_table
    from fisherline.workflows.scoring import predictions, read_for

    check_output(output, model, data)
    predictor = load_predictor(model)
    dataset = read_for(predictor, data, reading)
    write_table(predictions(predictor, dataset, proba), output)
    tell("note", dataset.notes)


@uses(reading=options.reading)
def evaluate(
    model: Model,
    data: Data,
    *,
    target: Target = None,
    labels: Labels = None,
    reading: Any,
    as_json: Json = False,
) -> None:
    """Score a model on rows whose target is known."""
    from fisherline.persistence import load_model, load_predictor
    from fisherline.workflows.scoring import evaluation, read_for, with_truth

    predictor = load_predictor(model)
    predictor = predictor if hasattr(predictor, "classes_") else load_model(model)
    dataset = with_truth(predictor, read_for(predictor, data, reading), target, labels)
    print_result(evaluation(predictor, dataset), as_json)
    tell("note", dataset.notes)


@uses(reading=options.reading)
def transform(model: Model, data: Data, *, output: TableOutput = None, reading: Any) -> None:
    """Write each row's coordinates on Fisher's discriminants, as CSV."""
    from fisherline.persistence import load_model
    from fisherline.store.table_output import write_table
    from fisherline.workflows.scoring import projection, read_for

    check_output(output, model, data)
    fitted = load_model(model)
    dataset = read_for(fitted, data, reading)
    write_table(projection(fitted, dataset), output)
    tell("note", dataset.notes)


def show(
    model: Model,
    whole: Annotated[bool, Option("--all", help="Do not cut long tables short.")] = False,
    robust: Annotated[bool, Option("--robust", help="Use robust (sandwich) standard errors.")] = False,
    as_json: Json = False,
) -> None:
    """Print a model's coefficients, tests and diagnostics."""
    from fisherline.persistence import load_model
    from fisherline.workflows.scoring import described

    summary = described(load_model(model), robust)
    if whole and not as_json:
        print(summary.text(whole=True))
    else:
        print_result(summary, as_json)
