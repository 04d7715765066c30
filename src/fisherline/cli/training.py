"""Commands that make models."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from fisherline.cli import model_options, options
from fisherline.cli.console import check_output, print_result, tell
from fisherline.cli.options import Data, Json, ModelOutput, Seed, TableOutput, uses

_MODELS = (
    "lda (the default), qda, logistic, naive-bayes, gaussian-nb, bernoulli-nb, multinomial-nb, least-squares, "
    "perceptron, pocket, sgd, one-vs-rest[:NAME], one-vs-one[:NAME], text[:NAME]; a neural text classifier: gru, "
    "lstm, rnn, transformer; or a GLM: gaussian, binomial, "
    "probit, poisson, negative-binomial, gamma, tweedie, inverse-gaussian, quasipoisson, quasibinomial."
)


def _save(model: Any, output: Path | None) -> None:
    from fisherline.persistence import save

    if output:
        save(model, output)
    tell("warning", model.diagnostics_)
    tell("note", [f"Saved the model to {output}." if output else "The model was not saved; -o MODEL saves it."])


@uses(
    selection=options.selection, parameters=model_options.parameters, goal=model_options.goal, reading=options.reading
)
def fit(
    data: Data,
    *,
    model: Annotated[str | None, Option("--model", "-m", metavar="NAME", help=_MODELS)] = None,
    output: ModelOutput = None,
    selection: Any,
    parameters: dict[str, Any],
    goal: Any,
    folds: Annotated[int | None, Option(help="Folds of cross-validation: 10, or 3 for a network; 0 skips it.")] = None,
    seed: Seed = 0,
    schema: Annotated[
        Path | None, Option(metavar="MODEL", help="Prepare the columns exactly as this model does.")
    ] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Fit on this running Dask cluster.")] = None,
    reading: Any,
    as_json: Json = False,
) -> None:
    """Fit a model to a table or to labelled texts, and cross-validate it."""
    from fisherline.persistence import load_predictor
    from fisherline.sources.scans import shard_paths
    from fisherline.workflows.catalog import model_for, takes_texts
    from fisherline.workflows.dataset import read_dataset
    from fisherline.workflows.fitting import fit_dataset
    from fisherline.workflows.large_fitting import fit_streamed, head_dataset
    from fisherline.workflows.large_scoring import large_input

    check_output(output, data, selection.labels)
    shared = load_predictor(schema).schema_ if schema else None
    as_text = shared.categories if shared else ()
    if paths := large_input(data) or (shard_paths(data) if scheduler else None):
        dataset = head_dataset(paths, selection, reading, as_text)
    else:
        dataset = read_dataset(data, selection, reading, as_text, takes_texts(model))
    learner = model_for(dataset, model, seed, parameters)
    folds = getattr(learner, "usual_folds", 10) if folds is None else folds
    tell("note", dataset.notes)
    if paths:
        fitted = fit_streamed(learner, paths, dataset, reading, folds > 0, shared, goal, scheduler)
    else:
        fitted = fit_dataset(learner, dataset, folds, seed, shared, goal)
    print_result(fitted, as_json)
    _save(fitted.model, output)


@uses(selection=options.selection, reading=options.reading)
def compare(
    data: Data,
    *,
    models: Annotated[
        list[str] | None, Option("--model", "-m", metavar="NAMES", help="By default, all that suit.")
    ] = None,
    metric: Annotated[str, Option(help="What wins: accuracy, balanced_accuracy, auc or log_loss.")] = "accuracy",
    output: ModelOutput = None,
    selection: Any,
    folds: Annotated[int, Option(help="Folds of cross-validation.")] = 5,
    group: Annotated[str | None, Option(metavar="COL", help="Keep rows with one value here in one fold.")] = None,
    time: Annotated[str | None, Option(metavar="COL", help="Always test on rows later than the training rows.")] = None,
    seed: Seed = 0,
    reading: Any,
    as_json: Json = False,
) -> None:
    """Cross-validate every suitable classifier on the same folds, and save the winner."""
    from dataclasses import replace

    from fisherline.workflows.catalog import takes_texts
    from fisherline.workflows.comparing import compare_dataset
    from fisherline.workflows.dataset import read_dataset

    check_output(output, data, selection.labels)
    names = [name for item in models or () for name in item.split(",")]
    roles = {role: name for role, name in (("group", group), ("time", time)) if name is not None}
    dataset = read_dataset(
        data, replace(selection, roles=selection.roles | roles), reading, (), any(map(takes_texts, names))
    )
    tell("note", [*dataset.notes, *(f"Column {name!r} is left out: {why}." for name, why in dataset.left_out.items())])
    found = compare_dataset(dataset, names, metric.replace("-", "_"), folds, seed)
    print_result(found, as_json)
    _save(found.best, output)


def merge(
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Models of one kind, fitted on different rows.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the pooled model.")],
) -> None:
    """Join models fitted at different sites into the model of all their rows."""
    from fisherline.workflows.merging import merge_files

    check_output(output)
    _save(merge_files(models), output)


def example(
    name: Annotated[str, Argument(metavar="NAME", help="wine, iris, breast-cancer or digits.")] = "wine",
    output: TableOutput = None,
) -> None:
    """Write a small real data set as CSV. Its last column is the class."""
    from fisherline.store.table_output import write_table
    from fisherline.workflows.examples import example_table

    write_table(example_table(name), output)
