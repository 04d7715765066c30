"""Parsing a file of sentences, with one result for each line."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from fisherline.errors import DataWarning, InputError, RowError, counted, listing
from fisherline.language.pcfg import PCFG, Tree, read_trees
from fisherline.persistence import load_model
from fisherline.store.model_file import is_model_file
from fisherline.tables.text_files import source_name, stream_lines
from fisherline.workflows.raw_text import RawText
from fisherline.workflows.sentence_models import log10_texts

# A file is read whole, so that a sentence past the limit is refused before any is parsed.
_WHOLE = -1

# The text and the log probability for each of some sentences.
Results = tuple[list[str], list[float]]


def open_grammar(path: Path, encoding: str | None = None) -> PCFG:
    return load_model(path, "pcfg") if is_model_file(path) else PCFG.from_file(path, encoding)


def trees_in(paths: Iterable[Path], encoding: str | None) -> list[Tree]:
    return [tree for path in paths for tree in read_trees(path, encoding)]


def parsed_lines(
    grammar: PCFG, path: Path, tokenized: bool | None, encoding: str | None, draw: bool, with_probability: bool
) -> Iterator[list[str]]:
    def results(sentences: list[list[str]]) -> Results:
        parses = grammar.parse_many(sentences)
        texts = [parse.tree.draw() + "\n" if draw else str(parse.tree) for parse in parses]
        scores = [parse.log_probability for parse in parses]
        if with_probability:
            texts = list(map(("\n" if draw else "\t").join, zip(log10_texts(scores), texts, strict=True)))
        return texts, scores

    return _by_line(grammar, path, tokenized, encoding, results)


def probability_lines(grammar: PCFG, path: Path, tokenized: bool | None, encoding: str | None) -> Iterator[list[str]]:
    def results(sentences: list[list[str]]) -> Results:
        scores = grammar.log_probabilities(sentences).tolist()
        return log10_texts(scores), scores

    return _by_line(grammar, path, tokenized, encoding, results)


def _by_line(
    grammar: PCFG, path: Path, tokenized: bool | None, encoding: str | None, results: Callable[[list], Results]
) -> Iterator[list[str]]:
    """A blank line stays blank."""
    raw, first_line = RawText(grammar.vocabulary_), 1
    for lines in stream_lines(path, encoding, _WHOLE):
        every = raw.sentences(lines, tokenized)
        sentences = {number: words for number, words in enumerate(every, first_line) if words}
        try:
            texts, scores = results(list(sentences.values()))
        except RowError as error:
            raise InputError(f"{source_name(path)}, line {list(sentences)[error.row]}: {error.problem}") from None
        if failed := [number for number, score in zip(sentences, scores, strict=True) if score == -math.inf]:
            missing = dict.fromkeys(word for number in failed for word in grammar.uncovered_words(sentences[number]))
            cause = f" No rule yields {listing(map(repr, missing))}." if missing else ""
            where = f"{counted(len(failed), 'sentence')} (line {listing(failed)})"
            warnings.warn(f"{source_name(path)}: there is no parse for {where}.{cause}", DataWarning, stacklevel=2)
        found = iter(texts)
        yield [next(found) if words else "" for words in every]
        first_line += len(lines)
