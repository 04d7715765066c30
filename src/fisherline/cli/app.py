"""The `fisherline` command. Each command imports what it needs when it runs, so that help is instant."""

import gc
import importlib
import pkgutil
import sys
import warnings
from typing import Annotated

import typer

import fisherline
from fisherline.cli import applying, explaining, exporting, groups, training
from fisherline.cli.console import tell
from fisherline.errors import InputError
from fisherline.rows.progress import show_progress

_INTERRUPTED = 130

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

for command in (
    training.fit,
    training.compare,
    applying.predict,
    applying.evaluate,
    applying.transform,
    applying.show,
    explaining.explain,
    explaining.report,
    exporting.export,
    training.merge,
    training.example,
):
    app.command()(command)

for module in pkgutil.iter_modules(groups.__path__):
    app.add_typer(importlib.import_module(f"{groups.__name__}.{module.name}").app, name=module.name)

# Typer would cut a long description short in the list of commands.
for group in (app, *(each.typer_instance for each in app.registered_groups if each.typer_instance)):
    for entry in group.registered_commands:
        entry.short_help = (entry.callback.__doc__ or "").partition("\n")[0]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fisherline {fisherline.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Fit, check and apply linear classifiers, and models of language.

    \b
    To start:
      fisherline example wine -o wine.csv
      fisherline fit wine.csv --target cultivar -o wine.fl
      fisherline predict wine.fl wine.csv
    """


def _notes_of(error: BaseException | None) -> list[str]:
    return [] if error is None else [*getattr(error, "__notes__", ()), *_notes_of(error.__context__)]


def run(arguments: list[str] | None = None) -> None:
    """A user's mistake ends in one message and exit status 2."""
    try:
        with warnings.catch_warnings(), show_progress(sys.stderr.isatty()):
            warnings.showwarning = lambda message, *_, **__: tell("warning", [message])
            app(arguments, prog_name="fisherline")
    except InputError as error:
        tell("error", [error])
        sys.exit(2)
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            tell("error", [" ".join(["Interrupted. No result was written.", *_notes_of(stop)])])
        raise


def main() -> None:
    # Output is UTF-8 wherever it goes, not the locale's encoding, which may lack the labels' letters.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    # Imports make many objects and no garbage; looking for some takes a fifth of a short command's time.
    gc.set_threshold(200_000, 50, 50)
    try:
        run()
    finally:
        gc.freeze()
