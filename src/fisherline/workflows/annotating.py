"""Segmenting and tagging a file or a stream, a batch of lines at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from fisherline.errors import InputError
from fisherline.language.segmenter import Segmenter
from fisherline.language.tagger import Tagger
from fisherline.persistence import load_model
from fisherline.tables.text_files import stream_lines
from fisherline.workflows.raw_text import RawText
from fisherline.workflows.tagged_files import conllu_column, conllu_rows, is_conllu

_UNIVERSAL_TAGS = "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X"


def segmenter_from(
    model: Path | None, dictionary: Path | None, words: Iterable[Path], encoding: str | None, **settings: Any
) -> Segmenter:
    """A saved segmenter, or one on a dictionary, which by default is jieba's."""
    if model and (dictionary or settings):
        raise InputError("A saved model has its own dictionary and method, so --model goes without those options.")
    if model:
        segmenter = load_model(model, "segmenter")
    else:
        segmenter = Segmenter(**settings).from_dictionary(dictionary, encoding=encoding)
    for path in words:
        segmenter.add_words(path, encoding=encoding)
    return segmenter


def segmented(segmenter: Segmenter, path: Path, separator: str, encoding: str | None) -> Iterator[list[str]]:
    for lines in stream_lines(path, encoding):
        yield list(map(separator.join, segmenter.cut_many(lines, spaces=False)))


def own_column(tagger: Tagger) -> str:
    """The column of CoNLL-U in which this tagger's tags belong."""
    universal = set(_UNIVERSAL_TAGS.split())
    return "upos" if 2 * sum(tag in universal for tag in tagger.tags_) > len(tagger.tags_) else "xpos"


def tagged(
    tagger: Tagger, path: Path, tokenized: bool | None, column: str | None, encoding: str | None
) -> Iterator[list[str]]:
    """CoNLL-U comes back with its tags filled in, and lines of text as word/tag."""
    batches, index = stream_lines(path, encoding), conllu_column(column or own_column(tagger))
    first = next(batches, [])
    if is_conllu(first):
        yield _filled_in(tagger, [*first, *chain.from_iterable(batches)], path, index)
        return
    raw = RawText(tagger.vocabulary_)
    for lines in chain([first], batches):
        sentences = raw.sentences(lines, tokenized)
        pairs = zip(sentences, tagger.predict(sentences), strict=True)
        yield [" ".join(map("/".join, zip(words, tags, strict=True))) for words, tags in pairs]


def _filled_in(tagger: Tagger, lines: list[str], path: Path, column: int) -> list[str]:
    sentences = list(conllu_rows(lines, path))
    predicted = tagger.predict([[fields[1] for fields in rows.values()] for rows in sentences])
    for rows, tags in zip(sentences, predicted, strict=True):
        for (number, fields), tag in zip(rows.items(), tags, strict=True):
            lines[number] = "\t".join([*fields[:column], tag, *fields[column + 1 :]])
    return lines
