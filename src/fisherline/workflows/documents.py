"""Documents without labels, as people keep them, and topics or vectors applied to them."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from fisherline.errors import DataWarning, InputError, listing
from fisherline.language.vectors import WordVectors
from fisherline.persistence import load_model, save
from fisherline.store.model_file import is_model_file
from fisherline.tables.files import ReadOptions, read_table
from fisherline.tables.text_files import read_lines
from fisherline.workflows.dataset import Dataset, column_at
from fisherline.workflows.text_corpus import TEXT, is_corpus, read_corpus

_TABLES = (".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".jsonl")
_WORD2VEC = (".txt", ".vec", ".bin")


@dataclass
class Texts:
    """`files` names the documents of a folder."""

    texts: list[str]
    files: pl.Series | None = None


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def is_plain_text(path: Path, column: str | None) -> bool:
    return column is None and _suffix(path) not in _TABLES and not is_corpus(path)


def read_documents(path: Path, column: str | None = None, encoding: str | None = None) -> Texts:
    """A text on each line, in each file of a folder, or in a table's `column`, by default that with most text.

    The labels of a labelled file or folder are left out.
    """
    if is_plain_text(path, column):
        return Texts(read_lines(path, encoding))
    if path.is_dir() or (column is None and _suffix(path) not in _TABLES):
        table, column = read_corpus(path, encoding, () if path.is_dir() else None), TEXT
    else:
        table = read_table(path, ReadOptions(encoding=encoding), as_text=[column] if column else [])
    frame, notes = table.frame, list(table.notes)
    with Dataset(table, None, None).blamed():
        sizes = {each.name: each.str.len_chars().sum() for each in frame if each.dtype == pl.String}
        if column is None and not sizes:
            raise InputError(f"no column holds text. The columns are {listing(map(repr, frame.columns))}.")
        name = column_at(frame.columns, column) if column else max(sizes, key=sizes.__getitem__)
    if column is None and len(sizes) > 1:
        notes.append(f"The texts are taken from the column {name!r}. Choose another with --column.")
    for note in notes:
        warnings.warn(f"{table.source}: {note}", DataWarning, stacklevel=2)
    return Texts(frame[name].cast(pl.String).fill_null("").to_list(), table.places if path.is_dir() else None)


def transformed(model: Any, documents: Texts) -> pl.DataFrame:
    """A row for each document, in order."""
    table = pl.DataFrame(model.transform(documents.texts), model.get_feature_names_out().tolist(), orient="row")
    return table if documents.files is None else table.insert_column(0, documents.files)


def open_vectors(path: Path, limit: int | None = None, encoding: str | None = None) -> WordVectors:
    """From a model file or a word2vec file."""
    return (
        load_model(path, "vectors") if is_model_file(path) else WordVectors.read(path, limit=limit, encoding=encoding)
    )


def save_vectors(vectors: WordVectors, path: Path) -> None:
    """In the format that the name asks for."""
    if _suffix(path) in _WORD2VEC:
        vectors.write(path)
    else:
        save(vectors, path)
