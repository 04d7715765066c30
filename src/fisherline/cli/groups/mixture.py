"""fisherline mixture: groups among the rows of a table."""

from typing import Annotated, Any

from typer import Option, Typer

from fisherline.cli import options
from fisherline.cli.console import check_output, print_result, tell
from fisherline.cli.options import Data, Json, Model, ModelOutput, Seed, TableOutput, uses
from fisherline.errors import InputError

app = Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Find groups among rows, as a mixture of Gaussians or binomials. To start: fisherline mixture fit data.csv",
)


@app.command()
@uses(reading=options.reading)
def fit(
    data: Data,
    *,
    output: ModelOutput = None,
    components: Annotated[
        str | None, Option("--components", "-k", help="A number, or a range from which BIC chooses; by default 1-8.")
    ] = None,
    covariance: Annotated[str | None, Option(help="full (the default), tied, diag or spherical.")] = None,
    trials: Annotated[
        str | None, Option(metavar="N|COL", help="Fit binomials: the columns count successes in this many trials.")
    ] = None,
    restarts: Annotated[int, Option(min=1, help="Of this many starts, keep the best.")] = 3,
    features: Annotated[list[str] | None, Option(metavar="COLS", help="Use only these columns.")] = None,
    drop: Annotated[list[str] | None, Option(metavar="COLS", help="Leave these columns out.")] = None,
    weight: Annotated[str | None, Option(metavar="COL", help="Row weights: k counts as k copies.")] = None,
    seed: Seed = 0,
    reading: Any,
    as_json: Json = False,
) -> None:
    """Fit a mixture to a table's columns of numbers."""
    from fisherline.persistence import save
    from fisherline.workflows.mixing import component_counts, fit_mixture, read_numbers

    check_output(output, data)
    if trials and covariance:
        raise InputError("--covariance is for Gaussians, and --trials for binomials. Give one of them.")
    parameters: dict[str, Any] = {"n_init": restarts, "random_state": seed}
    roles = {"weight": weight} if weight else {}
    if not trials:
        parameters["covariance_type"] = covariance or "full"
    elif trials.isdecimal():
        parameters["n_trials"] = int(trials)
    else:
        roles["trials"] = trials
    sizes = component_counts(components)
    dataset = read_numbers(data, reading, features or (), drop or (), roles)
    model, summary = fit_mixture(dataset, sizes, bool(trials), **parameters)
    if output:
        save(model, output)
    print_result(summary, as_json)


@app.command()
@uses(reading=options.reading)
def apply(
    model: Model,
    data: Data,
    *,
    proba: Annotated[bool, Option("--proba", help="Add each component's probability.")] = False,
    output: TableOutput = None,
    reading: Any,
) -> None:
    """Write each row's likeliest component and its log-likelihood, as CSV."""
    from fisherline.store.table_output import write_table
    from fisherline.workflows.mixing import memberships

    check_output(output, model, data)
    table, notes = memberships(model, data, reading, proba)
    write_table(table, output)
    tell("note", notes)
