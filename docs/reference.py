"""`python docs/reference.py` writes cli.md and api.md from the code. A test fails while either is out of date."""

import inspect
import re
from collections import Counter
from pathlib import Path

import typer

import fisherline
from fisherline.cli.app import app

_SOURCE = "`python docs/reference.py` writes this page from the code."
_READING = ("separator", "encoding", "header", "decimal", "date_order", "sheet")
# Methods that one layer calls on another, and that a user has no need of.
_INTERNAL = {"complete_summary", "fit_training", "fresh", "metrics", "out_of_fold", "out_of_fold_scores", "parameters"}
_INTERNAL |= {"prepare", "restore", "saved_parameters", "state", "term_tests"}
_INTERNAL |= {"cut_places", "is_plain_ridge", "is_textbook", "uncovered_words"}
_PROTOCOL = {"get_params", "set_params"}
_SHARED_BY = 4


def _escaped(text):
    """Outside code, Markdown would take <unk> for a tag and * for emphasis."""
    parts = " ".join(text.split()).replace("|", "\\|").split("`")
    parts[::2] = [re.sub(r"[<*]", r"\\\g<0>", part) for part in parts[::2]]
    return "`".join(parts)


def _table(header, rows):
    lines = [header, ["---"] * len(header), *([_escaped(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _commands(group, path="fisherline"):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def _spelling(parameter):
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper()
    flags = " / ".join([", ".join(sorted(parameter.opts, key=len)), *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {parameter.metavar or 'VALUE'}"


def _parameter_table(parameters):
    def meaning(parameter):
        shown = parameter.show_default and parameter.default is not None and parameter.default is not False
        is_option = parameter.param_type_name == "option"
        return parameter.help + f" Default: `{parameter.default}`." * bool(shown and is_option)

    return _table(
        ["argument", "meaning"], [(f"`{_spelling(each)}`", meaning(each)) for each in parameters if each.help]
    )


def cli_page():
    commands = dict(_commands(typer.main.get_command(app)))
    blocks = [
        "# Command reference",
        f"Every command and option. [Commands](commands.md) explains how they work together. {_SOURCE}",
    ]
    for path, command in commands.items():
        parameters = [each for each in command.params if each.name != "help"]
        reads_tables = set(_READING) <= {each.name for each in parameters}
        usage = [_spelling(each) for each in parameters if each.required or each.param_type_name == "argument"]
        blocks += [
            f"## {path}",
            f"`{' '.join([path, *usage])}`",
            _escaped(command.help) + " It also takes the [reading options](#reading-options)." * reads_tables,
            _parameter_table([each for each in parameters if not (reads_tables and each.name in _READING)]),
        ]
    reading = [each for each in commands["fisherline fit"].params if each.name in _READING]
    return "\n\n".join([*blocks, "## Reading options", _parameter_table(reading)]) + "\n"


def _public(module):
    for name in module.__all__:
        value = getattr(module, name)
        prefix = module.__name__.rpartition(".")[2]
        if inspect.ismodule(value):
            yield from _public(value)
        else:
            yield name if module is fisherline else f"{prefix}.{name}", value


def _call(name, function):
    """The signature without its types."""
    given = [each for each in inspect.signature(function).parameters.values() if each.name not in ("self", "cls")]
    return name + str(inspect.Signature([each.replace(annotation=each.empty) for each in given]))


def _is_ours(value):
    return (getattr(value, "__module__", None) or "").startswith("fisherline.")


def _members(cls):
    """The class's own public methods, without those that scikit-learn's base classes add."""
    names = {name for base in filter(_is_ours, cls.__mro__) for name in vars(base) if name[0] != "_"}
    found = {name: getattr(cls, name) for name in names - _INTERNAL - _PROTOCOL}
    return {name: each for name, each in found.items() if inspect.isroutine(each) and _is_ours(each)}


def _opening(value):
    return (inspect.getdoc(value) or "").partition("\n\n")[0]


def _methods(cls):
    return {name: (f"`{_call(name, each)}`", _opening(each)) for name, each in _members(cls).items()}


def _description(value):
    """The docstring. Paragraphs after the first keep their layout."""
    opening, _, rest = inspect.cleandoc(value.__doc__ or "").partition("\n\n")
    rest = rest.replace("Parameters\n----------\n", "")
    return [_escaped(opening)] * bool(opening) + [f"```text\n{rest}\n```"] * bool(rest)


def _names(names):
    return ", ".join(f"`{name}`" for name in names)


def api_page():
    public = dict(_public(fisherline))
    methods = {name: _methods(value) for name, value in public.items() if inspect.isclass(value)}
    uses = Counter(row for name, rows in methods.items() if "." not in name for row in rows.values())
    shared = sorted(row for row, count in uses.items() if count >= _SHARED_BY and row[1])
    blocks = [
        "# Python reference",
        f"Every public name under `fisherline`. The estimators also have scikit-learn's `get_params` and `set_params`. "
        f"The page on each model describes its fitted attributes. {_SOURCE}",
        "## Shared methods",
        _table(["method", "does"], shared),
    ]
    for name, value in public.items():
        blocks.append(f"## {name}")
        if not (inspect.isclass(value) and issubclass(value, Exception)):
            blocks.append(f"`{_call(name, value)}`")
        blocks += _description(value)
        rows = methods.get(name, {})
        if common := sorted(method for method, row in rows.items() if row in shared):
            blocks.append(f"[Shared methods](#shared-methods): {_names(common)}.")
        own = sorted(row for row in rows.values() if row not in shared)
        if described := [row for row in own if row[1]]:
            blocks.append(_table(["method", "does"], described))
        if bare := [call for call, meaning in own if not meaning]:
            blocks.append(f"Also {', '.join(bare)}.")
    return "\n\n".join(blocks) + "\n"


PAGES = {"cli.md": cli_page, "api.md": api_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text(page(), encoding="utf-8")
