"""Commands that use a saved model."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fisherline.cli import options
from fisherline.cli.console import check_output, print_result, tell
from fisherline.cli.options import Data, Json, Keep, Labels, Model, TableOutput, Target, uses

_MOST_NOTES = 40


def _parts(
    model: Any, data: Path, reading: Any, keep: Sequence[str] = (), change: Callable[[Any], Any] = lambda part: part
) -> Iterator[Any]:
    """The input, whole or in parts. Each note is told once, after the part that gave rise to it has been used."""
    from fisherline.workflows.large_scoring import datasets_for

    told: set[str] = set()
    for part in map(change, datasets_for(model, data, reading, keep)):
        yield part
        new = [note for note in dict.fromkeys(part.notes) if note not in told]
        tell("note", new[: max(0, _MOST_NOTES - len(told))])
        told.update(part.notes)


@uses(reading=options.reading)
def predict(
    model: Model,
    data: Data,
    *,
    proba: Annotated[bool, Option("--proba", help="Add each class's probability.")] = False,
    keep: Keep = None,
    output: TableOutput = None,
    reading: Any,
) -> None:
    """Write a prediction for each row, as CSV."""
    from fisherline.persistence import load_predictor
    from fisherline.store.table_output import write_tables
    from fisherline.workflows.scoring import predictions

    check_output(output, model, data)
    predictor = load_predictor(model)
    parts = _parts(predictor, data, reading, keep or ())
    write_tables((table for part in parts for table in predictions(predictor, part, proba, keep or ())), output)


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
    from fisherline.workflows.evaluating import evaluation, with_truth

    predictor = load_predictor(model)
    predictor = predictor if hasattr(predictor, "classes_") else load_model(model)
    parts = _parts(predictor, data, reading, change=lambda part: with_truth(predictor, part, target, labels))
    print_result(evaluation(predictor, parts), as_json)


@uses(reading=options.reading)
def transform(model: Model, data: Data, *, keep: Keep = None, output: TableOutput = None, reading: Any) -> None:
    """Write each row's coordinates on Fisher's discriminants, as CSV."""
    from fisherline.persistence import load_model
    from fisherline.store.table_output import write_tables
    from fisherline.workflows.scoring import projection

    check_output(output, model, data)
    fitted = load_model(model, "lda")
    write_tables((projection(fitted, part, keep or ()) for part in _parts(fitted, data, reading, keep or ())), output)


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
