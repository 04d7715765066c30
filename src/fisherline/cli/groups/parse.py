"""fisherline parse: phrase-structure trees, by a probabilistic grammar."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fisherline.cli.console import check_output, print_result
from fisherline.cli.options import Json
from fisherline.cli.sequence_options import (
    STANDARD_INPUT,
    ApplyByDefault,
    Encoding,
    SavedModel,
    Text,
    TextOutput,
    Tokenized,
)

app = Typer(
    cls=ApplyByDefault,
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Parse sentences with a probabilistic grammar.",
)

Grammar = Annotated[
    Path, Argument(metavar="GRAMMAR", help="A model file, or a text file of rules such as S -> NP VP [1.0].")
]
Treebank = Annotated[list[Path], Argument(metavar="TREES...", help="Files of bracketed trees.")]


@app.command()
def train(
    treebank: Treebank,
    *,
    output: SavedModel,
    parents: Annotated[int, Option(help="Split each label by this many of its ancestors.")] = 1,
    siblings: Annotated[int, Option(help="In a long rule, a child depends on this many before it.")] = 1,
    shapes: Annotated[bool, Option(help="Split each label by what the phrase holds.")] = True,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Learn a grammar from a treebank, and save it."""
    from fisherline.language.pcfg import PCFG
    from fisherline.persistence import save
    from fisherline.workflows.parsing import trees_in

    check_output(output, *treebank)
    grammar = PCFG(parents=parents, siblings=siblings, shapes=shapes).fit(trees_in(treebank, encoding))
    save(grammar, output)
    print_result(grammar.summary(), as_json)


@app.command()
def apply(
    grammar: Grammar,
    text: Text = STANDARD_INPUT,
    *,
    draw: Annotated[bool, Option("--draw", help="Draw each tree instead of writing brackets.")] = False,
    with_probability: Annotated[bool, Option("--probability", help="Put each tree's log10 probability first.")] = False,
    tokenized: Tokenized = None,
    output: TextOutput = None,
    encoding: Encoding = None,
) -> None:
    """Write each line's likeliest tree."""
    from fisherline.workflows.line_output import write_lines
    from fisherline.workflows.parsing import open_grammar, parsed_lines

    check_output(output, grammar, text)
    write_lines(
        parsed_lines(open_grammar(grammar, encoding), text, tokenized, encoding, draw, with_probability), output
    )


@app.command()
def probability(
    grammar: Grammar,
    text: Text = STANDARD_INPUT,
    *,
    tokenized: Tokenized = None,
    output: TextOutput = None,
    encoding: Encoding = None,
) -> None:
    """Write each line's log10 probability, summed over all its trees."""
    from fisherline.workflows.line_output import write_lines
    from fisherline.workflows.parsing import open_grammar, probability_lines

    check_output(output, grammar, text)
    write_lines(probability_lines(open_grammar(grammar, encoding), text, tokenized, encoding), output)


@app.command()
def score(
    grammar: Grammar,
    gold: Treebank,
    *,
    max_length: Annotated[int | None, Option(min=1, help="Leave out sentences of more words.")] = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Parse the words of gold trees, and give labelled precision, recall and F1."""
    from fisherline.workflows.parsing import open_grammar, trees_in

    print_result(open_grammar(grammar, encoding).evaluate(trees_in(gold, encoding), max_length), as_json)
