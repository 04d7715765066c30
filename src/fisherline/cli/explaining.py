"""Commands that say why a model decides as it does, and how well."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fisherline.cli import options
from fisherline.cli.console import check_output, tell
from fisherline.cli.options import Data, Labels, Model, Seed, TableOutput, Target, uses
from fisherline.errors import InputError


@uses(reading=options.reading)
def explain(
    model: Model,
    data: Data,
    *,
    top: Annotated[
        int | None, Option(min=1, metavar="N", help="List each row's N largest contributions, one to a line.")
    ] = None,
    toward: Annotated[str | None, Option(metavar="CLASS", help="Explain this class, not the predicted one.")] = None,
    versus: Annotated[str | None, Option(metavar="CLASS", help="Compare with this class, not the next best.")] = None,
    baseline: Annotated[
        Path | None, Option(metavar="FILE", help="Start from these rows' average, not the training average.")
    ] = None,
    output: TableOutput = None,
    reading: Any,
) -> None:
    """Write what each column contributes to each row's score, as CSV."""
    from fisherline.persistence import load_model
    from fisherline.store.table_output import write_table
    from fisherline.workflows.explaining import check_supported, explain_dataset
    from fisherline.workflows.scoring import read_for

    check_output(output, model, data, baseline)
    fitted = load_model(model)
    check_supported(fitted, "explained")
    dataset = read_for(fitted, data, reading)
    given = read_for(fitted, baseline, reading) if baseline else None
    write_table(explain_dataset(fitted, dataset, given, toward=toward, versus=versus, top=top), output)
    tell("note", dataset.notes)


@uses(reading=options.reading)
def report(
    model: Model,
    data: Data,
    *,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="The HTML file to write.")] = Path(
        "report.html"
    ),
    training: Annotated[
        bool | None,
        Option("--training/--held-out", help="Whether the model was fitted on these rows. Found if not given."),
    ] = None,
    folds: Annotated[
        int | None, Option(help="Folds for the training rows: 10, or 5 above 100,000 rows. 0 gives training figures.")
    ] = None,
    seed: Seed = 0,
    plots: Annotated[Path | None, Option(metavar="FOLDER", help="Also save each plot here.")] = None,
    svg: Annotated[bool, Option("--svg", help="Save the plots as SVG, not PNG.")] = False,
    target: Target = None,
    labels: Labels = None,
    reading: Any,
) -> None:
    """Write one self-contained HTML page on a model, from rows whose target is known."""
    from fisherline.persistence import load_model
    from fisherline.workflows.evaluating import with_truth
    from fisherline.workflows.explaining import check_supported
    from fisherline.workflows.reporting import report_dataset
    from fisherline.workflows.scoring import read_for

    check_output(output, model, data, labels)
    if output.suffix.lower() not in (".html", ".htm", ""):
        raise InputError(f"{output}: a report is written as .html.")
    if svg and plots is None:
        raise InputError("--svg needs --plots FOLDER.")
    fitted = load_model(model)
    check_supported(fitted, "reported on")
    made = report_dataset(
        fitted, with_truth(fitted, read_for(fitted, data, reading), target, labels), training, folds, seed
    )
    made.save(output)
    if plots:
        made.save_plots(plots, "svg" if svg else "png")
    print(made.text())
    tell("note", [f"Wrote the report to {output}."])
