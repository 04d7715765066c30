"""fisherline lm: the probability of sentences and of the next word."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fisherline.cli.console import check_output, print_result
from fisherline.cli.options import Json, Seed
from fisherline.cli.sequence_options import STANDARD_INPUT, Encoding, Text, TextOutput

app = Typer(no_args_is_help=True, rich_markup_mode=None, help="Train, score and sample n-gram language models.")

_UNITS = "word (cut at spaces), character, or text (lower case, with punctuation split off)."
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file or an ARPA file.")]
Output = Annotated[
    Path, Option("--output", "-o", metavar="MODEL", help="Where to save; as ARPA if it ends in .arpa or .arpa.gz.")
]


@app.command()
def train(
    texts: Annotated[list[Path], Argument(metavar="TEXT...", help="A sentence on each line; - is standard input.")],
    *,
    output: Output,
    order: Annotated[int, Option(help="The length of the longest n-grams.")] = 3,
    smoothing: Annotated[str, Option(help="kneser-ney, interpolation or laplace.")] = "kneser-ney",
    unit: Annotated[str, Option(help=_UNITS)] = "word",
    min_count: Annotated[int, Option(help="Rarer words become <unk>.")] = 1,
    alpha: Annotated[float, Option(help="Laplace: the count added to every n-gram.")] = 1.0,
    held_out: Annotated[
        Path | None, Option(metavar="TEXT", help="Interpolation: fit the weights on this, not on every tenth line.")
    ] = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Count a text's n-grams, and save the model."""
    from fisherline.language.ngram import NgramModel
    from fisherline.workflows.sentence_models import lines_in, save_language_model

    check_output(output, *texts, held_out)
    model = NgramModel(order, smoothing, unit=unit, min_count=min_count, alpha=alpha)
    model.fit(lines_in(texts, encoding), lines_in([held_out], encoding) if held_out else None)
    save_language_model(model, output)
    print_result(model.summary(), as_json)


@app.command()
def score(
    model: Model,
    text: Text = STANDARD_INPUT,
    *,
    skip_unknown: Annotated[bool, Option("--skip-unknown", help="Leave out the unknown words' factors.")] = False,
    output: TextOutput = None,
    encoding: Encoding = None,
) -> None:
    """Write each line's log10 probability."""
    from fisherline.workflows.annotating import write_lines
    from fisherline.workflows.sentence_models import open_language_model, scored_lines

    check_output(output, model, text)
    write_lines(scored_lines(open_language_model(model), text, skip_unknown, encoding), output)


@app.command()
def perplexity(model: Model, text: Text = STANDARD_INPUT, *, encoding: Encoding = None, as_json: Json = False) -> None:
    """Give the perplexity of a text, counting sentence ends, with and without unknown words."""
    from fisherline.workflows.sentence_models import lines_in, open_language_model

    print_result(open_language_model(model).evaluate(lines_in([text], encoding)), as_json)


@app.command("next")
def next_words(
    model: Model,
    words: Annotated[list[str] | None, Argument(metavar="[WORDS]...", help="How the sentence opens.")] = None,
    *,
    top: Annotated[int, Option(min=1, help="How many words to list.")] = 10,
    as_json: Json = False,
) -> None:
    """List the likeliest next words."""
    from fisherline.analysis.summary import Summary
    from fisherline.workflows.sentence_models import open_language_model

    context = " ".join(words or ())
    columns = zip(*open_language_model(model).next_words(context, top), strict=True)
    summary = Summary("Next word", {"after": context or "<s>"})
    summary.add("words", "Likeliest", dict(zip(("word", "probability"), columns, strict=True)))
    if as_json:
        print_result(summary, as_json)
    else:
        print(summary.text(whole=True))


@app.command()
def sample(
    model: Model,
    *,
    count: Annotated[int, Option("--count", "-n", min=1, help="How many sentences.")] = 5,
    prefix: Annotated[str, Option(help="How each sentence opens.")] = "",
    temperature: Annotated[float, Option(help="Under 1 favours likely words; 0 takes the likeliest.")] = 1.0,
    max_length: Annotated[int, Option(min=1, help="The most tokens to add.")] = 200,
    seed: Seed = 0,
    output: TextOutput = None,
) -> None:
    """Write random sentences."""
    from fisherline.workflows.annotating import write_lines
    from fisherline.workflows.sentence_models import open_language_model

    check_output(output, model)
    opened = open_language_model(model)
    sentences = opened.sample(count, prefix, temperature=temperature, max_length=max_length, random_state=seed)
    write_lines([list(map(("" if opened.unit == "character" else " ").join, sentences))], output)


@app.command()
def convert(
    model: Model,
    *,
    output: Output,
    unit: Annotated[str | None, Option(help=f"What an ARPA file's tokens are: {_UNITS}")] = None,
    encoding: Encoding = None,
) -> None:
    """Turn an ARPA file into a model file, which opens much faster, or the reverse."""
    from fisherline.workflows.sentence_models import open_language_model, save_language_model

    check_output(output, model)
    save_language_model(open_language_model(model, unit, encoding), output)
