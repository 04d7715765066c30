"""fisherline tag: give each word a part of speech, or any other label."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fisherline.cli.console import check_output, print_result
from fisherline.cli.options import Json, Model, Seed
from fisherline.cli.sequence_options import (
    STANDARD_INPUT,
    ApplyByDefault,
    Encoding,
    Epochs,
    SavedModel,
    Text,
    TextOutput,
    Tokenized,
)

app = Typer(
    cls=ApplyByDefault, no_args_is_help=True, rich_markup_mode=None, help="Tag words with their parts of speech."
)

_CORPUS = "CoNLL-U, lines of word/tag, or a word and its tag on each line."
Column = Annotated[str | None, Option(help="CoNLL-U's upos or xpos; by default the one that suits the model's tags.")]


@app.command()
def train(
    corpus: Annotated[Path, Argument(metavar="CORPUS", help=_CORPUS)],
    *,
    output: SavedModel,
    method: Annotated[str, Option(help="perceptron or hmm.")] = "perceptron",
    column: Annotated[str, Option(help="Which of CoNLL-U's tags to learn: upos or xpos.")] = "upos",
    epochs: Epochs = 10,
    seed: Seed = 0,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Learn from tagged text, and save the tagger."""
    from fisherline.language.tagger import Tagger
    from fisherline.persistence import save
    from fisherline.workflows.tagged_files import read_tagged

    check_output(output, corpus)
    tagger = Tagger(method, epochs=epochs, random_state=seed).fit(*read_tagged(corpus, column, encoding))
    save(tagger, output)
    print_result(tagger.summary(), as_json)


@app.command()
def apply(
    model: Model,
    text: Text = STANDARD_INPUT,
    *,
    tokenized: Tokenized = None,
    column: Column = None,
    output: TextOutput = None,
    encoding: Encoding = None,
) -> None:
    """Write each line's words as word/tag, or fill in the tags of CoNLL-U."""
    from fisherline.persistence import load_model
    from fisherline.workflows.annotating import tagged
    from fisherline.workflows.line_output import write_lines

    check_output(output, model, text)
    write_lines(tagged(load_model(model, "tagger"), text, tokenized, column, encoding), output)


@app.command()
def score(
    model: Model,
    gold: Annotated[Path, Argument(metavar="GOLD", help=_CORPUS)],
    *,
    column: Column = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Give the accuracy on tagged text, and the commonest mistakes."""
    from fisherline.persistence import load_model
    from fisherline.workflows.annotating import own_column
    from fisherline.workflows.tagged_files import read_tagged

    tagger = load_model(model, "tagger")
    print_result(tagger.evaluate(*read_tagged(gold, column or own_column(tagger), encoding)), as_json)
