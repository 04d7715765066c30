"""fisherline segment: cut Chinese and other unspaced text into words."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from fisherline.cli.console import check_output, print_result
from fisherline.cli.options import Json, Seed, uses
from fisherline.cli.sequence_options import (
    STANDARD_INPUT,
    ApplyByDefault,
    Encoding,
    Epochs,
    SavedModel,
    Text,
    TextOutput,
)
from fisherline.errors import InputError

app = Typer(
    cls=ApplyByDefault,
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Cut Chinese text into words. To start: echo 南京市长江大桥 | fisherline segment",
)

_CORPUS = "Words between spaces, word/tag or CoNLL-U."
Saved = Annotated[Path | None, Option("--model", "-m", metavar="MODEL", help="A segmenter that `train` saved.")]
Dictionary = Annotated[
    Path | None, Option(metavar="FILE", help="Lines of `word [count] [tag]`; by default the jieba package's.")
]
Words = Annotated[list[Path] | None, Option(metavar="FILE", help="Your own words, which are never cut.")]


def _settings(
    method: Annotated[
        str | None,
        Option(help="perceptron (the default for a corpus), unigram (for a dictionary), bigram, hmm or max-match."),
    ] = None,
    direction: Annotated[str | None, Option(help="For max-match: forward, backward or bidirectional.")] = None,
    textbook: Annotated[
        bool, Option("--textbook", help="Take characters as they are: no width folding, no runs of letters or digits.")
    ] = False,
) -> dict[str, Any]:
    if direction and method not in (None, "max-match"):
        raise InputError("--direction is for --method max-match.")
    given = {"method": "max-match" if direction else method, "direction": direction}
    return {name: value for name, value in given.items() if value} | ({"normalize": False} if textbook else {})


@app.command()
@uses(settings=_settings)
def train(
    corpus: Annotated[Path | None, Argument(metavar="[CORPUS]", help=_CORPUS)] = None,
    *,
    output: SavedModel,
    dictionary: Annotated[Path | None, Option(metavar="FILE", help="Learn from this in place of a corpus.")] = None,
    words: Words = None,
    settings: Any,
    epochs: Epochs = 10,
    seed: Seed = 0,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Learn from segmented text or a dictionary, and save the segmenter."""
    from fisherline.language.segmenter import Segmenter
    from fisherline.persistence import save
    from fisherline.workflows.tagged_files import read_segmented

    if (corpus is None) == (dictionary is None):
        raise InputError("Give either a corpus or --dictionary. To add your own words to either, use --words.")
    check_output(output, corpus, dictionary, *words or ())
    segmenter = Segmenter(**settings, epochs=epochs, random_state=seed)
    if corpus:
        segmenter.fit(read_segmented(corpus, encoding))
    else:
        segmenter.from_dictionary(dictionary, encoding=encoding)
    for path in words or ():
        segmenter.add_words(path, encoding=encoding)
    save(segmenter, output)
    print_result(segmenter.summary(), as_json)


@app.command()
@uses(settings=_settings)
def apply(
    text: Text = STANDARD_INPUT,
    *,
    model: Saved = None,
    dictionary: Dictionary = None,
    words: Words = None,
    settings: Any,
    separator: Annotated[
        str, Option(help="What to write between words; by default a space.", show_default=False)
    ] = " ",
    output: TextOutput = None,
    encoding: Encoding = None,
) -> None:
    """Write each line's words. This is what `fisherline segment` does by itself."""
    from fisherline.workflows.annotating import segmented, segmenter_from
    from fisherline.workflows.line_output import write_lines

    check_output(output, text, model, dictionary, *words or ())
    segmenter = segmenter_from(model, dictionary, words or (), encoding, **settings)
    write_lines(segmented(segmenter, text, separator, encoding), output)


@app.command()
@uses(settings=_settings)
def score(
    gold: Annotated[Path, Argument(metavar="GOLD", help=_CORPUS)],
    *,
    model: Saved = None,
    dictionary: Dictionary = None,
    words: Words = None,
    settings: Any,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Join a segmented text, cut it again, and give precision, recall and F1."""
    from fisherline.workflows.annotating import segmenter_from
    from fisherline.workflows.tagged_files import read_segmented

    sentences = read_segmented(gold, encoding)
    print_result(segmenter_from(model, dictionary, words or (), encoding, **settings).evaluate(sentences), as_json)
