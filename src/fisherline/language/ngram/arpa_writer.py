"""A trie as ARPA text: a line for each n-gram, with its log10 probability, its words and its back-off weight."""

import os
import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from fisherline.errors import InputError
from fisherline.language.ngram.trie import Level
from fisherline.rows.progress import tracked
from fisherline.store.atomic import compressed_output
from fisherline.tables.files.table import shown
from fisherline.text.vocabulary import Vocabulary

# How a model of characters spells the space, which in this format only separates.
SPACE = "<space>"
# Opens a comment before the header, which other toolkits pass over.
UNIT_COMMENT = "# unit: "

_UNWRITABLE = re.compile("^$|[ \t-\r\x1c-\x1f\0\ud800-\udfff]")
_BLOCK_LINES = 1 << 18


def write_arpa(path: str | os.PathLike[str], vocabulary: Vocabulary, levels: Sequence[Level], unit: str) -> None:
    words = [SPACE if word == " " and unit == "character" else word for word in vocabulary.words]
    if (bad := next(filter(_UNWRITABLE.search, words), None)) is not None:
        raise InputError(
            f"{path}: ARPA cannot hold the word {shown(bad)}: it is empty, or has a space or control code."
        )
    blocks = sum(-(-len(level.words) // _BLOCK_LINES) + 1 for level in levels) + 2
    with compressed_output(path) as stream:
        for text in tracked(_texts(pl.Series(words), levels, unit), "Writing ARPA", blocks):
            stream.write(text.encode())


def _texts(words: pl.Series, levels: Sequence[Level], unit: str) -> Iterator[str]:
    comment = "" if unit == "word" else f"{UNIT_COMMENT}{unit}\n"
    yield (
        comment + "\\data\\\n" + "".join(f"ngram {order}={len(level.words)}\n" for order, level in enumerate(levels, 1))
    )
    for order, level in enumerate(levels, 1):
        yield f"\n\\{order}-grams:\n"
        for first in range(0, len(level.words), _BLOCK_LINES):
            block = slice(first, first + _BLOCK_LINES)
            nodes = np.arange(first, first + len(level.words[block]), dtype=np.int32)
            columns = [words.gather(level.words[block])]
            for above in reversed(levels[: order - 1]):
                nodes = (np.searchsorted(above.children, nodes, "right") - 1).astype(np.int32)
                columns.insert(0, words.gather(above.words[nodes]))
            fields = [pl.lit(pl.Series("score", level.scores[block])), pl.concat_str(columns, separator=" ")]
            if order < len(levels):
                fields.append(pl.lit(pl.Series("backoff", level.backoffs[block])))
            yield pl.select(fields).write_csv(include_header=False, separator="\t", quote_style="never")
    yield "\n\\end\\\n"
