"""fisherline topics: what a collection of texts is about."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from fisherline.cli.console import check_output
from fisherline.cli.document_options import DOCUMENTS, Column, Documents, Tokenized, about, print_whole
from fisherline.cli.options import Json, Model, ModelOutput, Seed, TableOutput
from fisherline.cli.sequence_options import Encoding
from fisherline.errors import InputError

app = Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Find the topics of texts. To start: fisherline topics train texts.txt --page topics.html",
)

Page = Annotated[Path | None, Option(metavar="HTML", help="Write a page that shows the topics.")]
Words = Annotated[int, Option(min=1, help="How many words of each topic to print.")]


@app.command()
def train(
    texts: Documents,
    *,
    output: ModelOutput = None,
    topics: Annotated[int, Option("--topics", "-k", min=1, help="How many topics to find.")] = 10,
    method: Annotated[str, Option(help="lda, plsa or lsa.")] = "lda",
    iterations: Annotated[int | None, Option(min=1, help="LDA's sweeps, or the most rounds of PLSA.")] = None,
    stop_words: Annotated[
        str, Option(metavar="FILE", help="Words to leave out: a file of them, auto (English and Chinese) or none.")
    ] = "auto",
    min_df: Annotated[int | None, Option(min=1, help="Leave out words that are in fewer documents.")] = None,
    max_df: Annotated[float, Option(min=0, max=1, help="Leave out words in a larger share of the documents.")] = 1.0,
    tokenized: Tokenized = False,
    column: Column = None,
    page: Page = None,
    words: Words = 10,
    seed: Seed = 0,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Find topics and print their top words."""
    from fisherline.language.topics import TopicModel
    from fisherline.persistence import save
    from fisherline.tables.text_files import read_text
    from fisherline.workflows.documents import read_documents

    for path in (output, page):
        check_output(path, texts, Path(stop_words))
    if output and page and output.resolve() == page.resolve():
        raise InputError(f"{page}: the model and the page need a file each.")
    named = {"auto": "auto", "none": None}
    stops = named[stop_words] if stop_words in named else read_text(stop_words).split()
    limits = {"max_iter": iterations, "stop_words": stops, "min_df": min_df, "max_df": max_df}
    model = TopicModel(topics, method=method, tokenized=tokenized, random_state=seed).set_params(**limits)
    documents = read_documents(texts, column, encoding).texts
    with about(texts):
        model.fit(documents)
    if output:
        save(model, output)
    if page:
        model.page(page, documents)
    print_whole(model.summary(words), as_json)


@app.command()
def show(
    model: Model,
    texts: Annotated[Path | None, Argument(metavar="[TEXTS]", help=DOCUMENTS)] = None,
    *,
    column: Column = None,
    page: Page = None,
    words: Words = 10,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Print the topics. With texts, also their perplexity and coherence on those."""
    from fisherline.persistence import load_model
    from fisherline.workflows.documents import read_documents

    check_output(page, model, texts)
    fitted = load_model(model, "topics")
    documents = texts and read_documents(texts, column, encoding).texts
    with about(texts or model):
        summary = fitted.summary(words, documents)
    if page:
        fitted.page(page, documents)
    print_whole(summary, as_json)


@app.command()
def apply(
    model: Model, texts: Documents, *, output: TableOutput = None, column: Column = None, encoding: Encoding = None
) -> None:
    """Write each text's shares of the topics, as CSV."""
    from fisherline.persistence import load_model
    from fisherline.store.table_output import write_table
    from fisherline.workflows.documents import read_documents, transformed

    check_output(output, model, texts)
    write_table(transformed(load_model(model, "topics"), read_documents(texts, column, encoding)), output)
