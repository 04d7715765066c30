"""fisherline vectors: learn, query and convert word vectors."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fisherline.cli.console import check_output, print_result
from fisherline.cli.document_options import Column, Documents, Tokenized, about, print_whole
from fisherline.cli.options import Json, Seed, TableOutput
from fisherline.cli.sequence_options import Encoding

app = Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Learn and query word vectors. To start: fisherline vectors train text.txt -o words.vec",
)

Vectors = Annotated[Path, Argument(metavar="VECTORS", help="A model file, or word2vec's or GloVe's format.")]
Output = Annotated[
    Path,
    Option(
        "--output", "-o", help="word2vec's text (.vec, .txt) or binary (.bin) format; by any other name a model file."
    ),
]
Count = Annotated[int, Option("--top", "-n", min=1, help="How many words to print.")]
Limit = Annotated[int | None, Option(min=1, help="Read only this many words of a word2vec file.")]


@app.command()
def train(
    texts: Documents,
    *,
    output: Output,
    method: Annotated[str, Option(help="skip-gram, cbow or counts.")] = "skip-gram",
    dimensions: Annotated[int, Option(min=1, help="The length of a vector.")] = 100,
    window: Annotated[int, Option(min=1, help="The most words on each side that count as context.")] = 5,
    min_count: Annotated[int, Option(min=1, help="Leave out rarer words.")] = 5,
    negative: Annotated[int, Option(min=1, help="Noise words for each prediction.")] = 5,
    sample: Annotated[float, Option(min=0, help="Threshold for thinning out common words; 0 for none.")] = 1e-3,
    epochs: Annotated[int, Option(min=1, help="Passes over the text.")] = 5,
    learning_rate: Annotated[float, Option(min=0, help="The first step size.")] = 0.025,
    racy: Annotated[bool, Option("--racy", help="Use all cores; the seed then no longer fixes the result.")] = False,
    tokenized: Tokenized = False,
    column: Column = None,
    seed: Seed = 0,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Learn a vector for each word. A file of plain text is never held in memory whole."""
    from fisherline.language.vectors import WordVectors
    from fisherline.workflows.documents import is_plain_text, read_documents, save_vectors

    check_output(output, texts)
    steps = {"negative": negative, "sample": sample, "epochs": epochs, "learning_rate": learning_rate, "racy": racy}
    model = WordVectors(dimensions, method=method, window=window, min_count=min_count, tokenized=tokenized)
    source = texts if is_plain_text(texts, column) else read_documents(texts, column, encoding).texts
    with about(texts):
        model.set_params(random_state=seed, **steps).fit(source, encoding=encoding)
    save_vectors(model, output)
    print_result(model.summary(), as_json)


@app.command()
def neighbours(
    vectors: Vectors,
    words: Annotated[list[str], Argument(metavar="WORD...", help="Several words are added up.")],
    *,
    minus: Annotated[list[str] | None, Option(metavar="WORD", help="Subtract this word.")] = None,
    top: Count = 10,
    limit: Limit = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Print the nearest words, by cosine."""
    from fisherline.analysis.summary import Summary
    from fisherline.workflows.documents import open_vectors

    with about(vectors):
        found = open_vectors(vectors, limit, encoding).neighbours(words, top, minus=minus or ())
    summary = Summary("Word vectors", {"query": " - ".join([" + ".join(words), *(minus or ())])})
    summary.add("neighbours", "Nearest", {"word": [word for word, _ in found], "cosine": [value for _, value in found]})
    print_whole(summary, as_json)


@app.command()
def analogy(
    vectors: Vectors,
    a: Annotated[str, Argument(metavar="A", help="A word, such as man.")],
    b: Annotated[str, Argument(metavar="B", help="Its partner, such as king.")],
    c: Annotated[str, Argument(metavar="C", help="The word whose partner is sought, such as woman.")],
    *,
    top: Count = 10,
    limit: Limit = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """A is to B as C is to what? For instance: man king woman."""
    neighbours(vectors, [b, c], minus=[a], top=top, limit=limit, encoding=encoding, as_json=as_json)


@app.command()
def score(
    vectors: Vectors,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Lines of `word word score`, or of four words.")],
    *,
    limit: Limit = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Compare with judgements of similarity, or answer analogy questions."""
    from fisherline.workflows.documents import open_vectors

    print_result(open_vectors(vectors, limit, encoding).evaluate(*files), as_json)


@app.command()
def apply(
    vectors: Vectors,
    texts: Documents,
    *,
    output: TableOutput = None,
    column: Column = None,
    tokenized: Tokenized = False,
    limit: Limit = None,
    encoding: Encoding = None,
) -> None:
    """Write each text's mean vector, as CSV."""
    from fisherline.store.table_output import write_table
    from fisherline.workflows.documents import open_vectors, read_documents, transformed

    check_output(output, vectors, texts)
    model = open_vectors(vectors, limit)
    if tokenized:
        model.set_params(tokenized=True)
    write_table(transformed(model, read_documents(texts, column, encoding)), output)


@app.command()
def convert(vectors: Vectors, *, output: Output, limit: Limit = None, encoding: Encoding = None) -> None:
    """Write vectors in another format."""
    from fisherline.workflows.documents import open_vectors, save_vectors

    check_output(output, vectors)
    save_vectors(open_vectors(vectors, limit, encoding), output)
