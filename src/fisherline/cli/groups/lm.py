"""fisherline lm: the probability of sentences and of the next word."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from fisherline.cli import neural_options
from fisherline.cli.console import check_output, print_result
from fisherline.cli.document_options import print_whole
from fisherline.cli.options import Json, Seed, uses
from fisherline.cli.sequence_options import STANDARD_INPUT, Encoding, Text, TextOutput
from fisherline.errors import InputError

app = Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Train, score and sample n-gram and neural language models."
)

_UNITS = "word (cut at spaces), character, or text (lower case, with punctuation split off)."
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file or an ARPA file.")]
Output = Annotated[
    Path, Option("--output", "-o", metavar="MODEL", help="Where to save; as ARPA if it ends in .arpa or .arpa.gz.")
]


@app.command()
@uses(training=neural_options.training)
def train(
    texts: Annotated[list[Path], Argument(metavar="TEXT...", help="A sentence on each line; - is standard input.")],
    *,
    output: Output,
    model: Annotated[
        str, Option("--model", "-m", metavar="NAME", help="ngram; or a network: lstm, gru, rnn or transformer.")
    ] = "ngram",
    unit: Annotated[str, Option(help=_UNITS)] = "word",
    min_count: Annotated[int | None, Option(help="Rarer words become <unk>; 1, or 2 for a network.")] = None,
    held_out: Annotated[
        Path | None, Option(metavar="TEXT", help="Fits interpolation's weights, or decides when a network stops.")
    ] = None,
    order: Annotated[int | None, Option(help="N-grams: the length of the longest; 3.")] = None,
    smoothing: Annotated[str | None, Option(help="N-grams: kneser-ney (default), interpolation or laplace.")] = None,
    alpha: Annotated[float | None, Option(help="Laplace: the count added to every n-gram; 1.")] = None,
    max_words: Annotated[int | None, Option(help="A network's largest vocabulary; 30,000.")] = None,
    training: Any,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Count a text's n-grams or train a network on it, and save the model."""
    from fisherline.workflows.sentence_models import language_model_for, lines_in, save_language_model

    check_output(output, *texts, held_out)
    training.check_apart_from(output)
    given = {"min_count": min_count, "order": order, "smoothing": smoothing, "alpha": alpha, "max_words": max_words}
    learner = language_model_for(model.lower(), output, unit=unit, **given, **training.parameters)
    if learner.kind == "ngram" and training.checkpoint:
        raise InputError("--checkpoint does not apply to --model ngram.")
    watched = {} if learner.kind == "ngram" else training.watched()
    learner.fit(lines_in(texts, encoding), lines_in([held_out], encoding) if held_out else None, **watched)
    save_language_model(learner, output)
    print_result(learner.summary(), as_json)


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
    from fisherline.workflows.line_output import write_lines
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
    print_whole(summary, as_json)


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
    from fisherline.workflows.line_output import write_lines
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
