"""fisherline translate: sequence to sequence."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from fisherline.cli import neural_options
from fisherline.cli.console import check_output, print_result
from fisherline.cli.options import Json, Model, uses
from fisherline.cli.sequence_options import STANDARD_INPUT, ApplyByDefault, Encoding, SavedModel, Text, TextOutput

app = Typer(
    cls=ApplyByDefault,
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Train a neural translator, and translate. It needs the `neural` extra.",
)

PairFiles = Annotated[
    list[Path],
    Argument(metavar="SOURCES [TARGETS]", help="Two files aligned line by line, or one with a tab between the sides."),
]
Columns = Annotated[
    str | None, Option(metavar="SOURCE,TARGET", help="Of one file: positions from 1, or names. By default 1,2.")
]
Beam = Annotated[int, Option(help="How many hypotheses the search keeps; 1 is greedy.")]
LengthPenalty = Annotated[float, Option(help="Higher favours longer translations.")]


@app.command()
def apply(
    model: Model,
    text: Text = STANDARD_INPUT,
    *,
    beam: Beam = 5,
    length_penalty: LengthPenalty = 1.0,
    output: TextOutput = None,
    encoding: Encoding = None,
) -> None:
    """Write a translation for each line. The word `apply` may be left out."""
    from fisherline.persistence import load_model
    from fisherline.tables.text_files import stream_lines
    from fisherline.workflows.line_output import write_lines
    from fisherline.workflows.sentence_pairs import by_line

    def translations(translator: Any) -> Iterator[list[str]]:
        done = 0
        for lines in stream_lines(text, encoding):
            with by_line(text, done):
                yield translator.translate(lines, beam=beam, length_penalty=length_penalty)
            done += len(lines)

    check_output(output, model, text)
    write_lines(translations(load_model(model, "translator")), output)


@app.command()
@uses(training=neural_options.training)
def train(
    files: PairFiles,
    *,
    output: SavedModel,
    model: Annotated[str, Option("--model", "-m", metavar="NAME", help="gru, lstm, rnn or transformer.")] = "gru",
    attention: Annotated[bool, Option(help="Without it, the decoder sees one vector of the source.")] = True,
    columns: Columns = None,
    held_out: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="Pairs that decide when to stop, not a twentieth of the others. Twice for two files."
        ),
    ] = None,
    pieces: Annotated[int | None, Option(help="Subwords in each language; by default more for more text.")] = None,
    training: Any,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Learn from sentences and their translations, and save the model."""
    from fisherline.persistence import model_class, save
    from fisherline.workflows.sentence_pairs import read_pairs

    check_output(output, *files, *held_out or ())
    training.check_apart_from(output)
    translator = model_class("translator")(model.lower(), attention=attention, pieces=pieces, **training.parameters)
    translator._check_parameters()
    pairs, checked = read_pairs(files, columns, encoding), held_out and read_pairs(held_out, columns, encoding)
    save(translator.fit(*pairs, checked or None, **training.watched()), output)
    print_result(translator.summary().without_notes(translator.diagnostics_), as_json)


@app.command()
def evaluate(
    model: Model,
    files: PairFiles,
    *,
    columns: Columns = None,
    beam: Beam = 5,
    length_penalty: LengthPenalty = 1.0,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Translate the sources, and give BLEU and chrF against the targets."""
    from fisherline.persistence import load_model
    from fisherline.workflows.sentence_pairs import by_line, read_pairs

    pairs, translator = read_pairs(files, columns, encoding), load_model(model, "translator")
    with by_line(files[0]):
        print_result(translator.evaluate(*pairs, beam=beam, length_penalty=length_penalty), as_json)


@app.command()
def attention(
    model: Model,
    sentence: Annotated[str, Argument(metavar="SENTENCE", help="What to translate.")],
    *,
    output: Annotated[Path, Option("--output", "-o", metavar="PICTURE", help="A .png or .svg file.")],
    translation: Annotated[str | None, Option(help="Follow this translation, not the model's own.")] = None,
) -> None:
    """Draw where the model looks while it writes each piece of a translation, and print the translation."""
    from fisherline.persistence import load_model
    from fisherline.workflows.line_output import write_lines

    check_output(output, model)
    translator = load_model(model, "translator")
    translation = translator.translate([sentence])[0] if translation is None else translation
    translator.plot_attention(sentence, translation, path=output)
    write_lines([[translation]], None)
