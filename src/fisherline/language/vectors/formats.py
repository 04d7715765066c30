"""word2vec's two formats. Both open with the line `WORDS DIMENSIONS`, which GloVe's text files leave out.

In text, each further line is a word and its numbers. In binary, each word is followed by a space and its vector as
little-endian float32, and by a newline if the original program wrote it.
"""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import polars as pl

from fisherline.arrays import Array
from fisherline.errors import InputError, counted
from fisherline.language.vectors.streams import PIECE
from fisherline.rows.progress import tracked
from fisherline.store.atomic import compressed_output
from fisherline.tables.files.table import Reading, shown
from fisherline.tables.text_files import line_batches, pieces, reading_from
from fisherline.text.strings import Strings
from fisherline.text.vocabulary import Vocabulary

MAX_DIMENSIONS = 10_000

_HEADER = re.compile(r"\s*([0-9]{1,18})[ \t]+([0-9]{1,18})\s*")
_NOT_IN_TEXT = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_NUMBERS = re.compile(rb"(?:[ \t]+[-+.,0-9eE]+)+[ \t]*(?:[\r\n]|$)")
_LONGEST_WORD = 10_000
_WRITTEN_NUMBERS = 1 << 18

Batch = tuple[list[str], Array]


def read_vectors(
    path: str | os.PathLike[str], binary: bool | None, limit: int | None, encoding: str | None
) -> tuple[Vocabulary, Array]:
    """Of a repeated word the first vector is kept, with a warning."""
    with reading_from(path, encoding) as (stream, reading):
        data = pieces(stream, PIECE)
        first = next(data, b"")
        line, _, body = first.partition(b"\n")
        header = _HEADER.fullmatch(line.decode("latin-1"))
        if binary and not header:
            raise reading.error("a binary file must open with the numbers of words and of dimensions.", "line 1")
        if header and (binary or (binary is None and _is_binary(body, int(header[2])))):
            batches = _binary_batches(chain([body], data), *_declared(header, 1, reading), reading)
        else:
            batches = _text_batches(line_batches(chain([first], data), reading, PIECE), limit, reading)
        words: list[str] = []
        # Resized in place, so that the vectors are never held twice.
        vectors = np.empty(0, np.float32)
        for more, block in tracked(batches, "Reading vectors", None):
            words += more
            vectors.resize((len(words), block.shape[1]), refcheck=False)
            vectors[len(words) - len(more) :] = block
            if limit and len(words) >= limit:
                break
        if not words:
            raise reading.error("there are no vectors in it.")
        vocabulary, ids = Vocabulary.fit(Strings.of(words[:limit]))
        if len(vocabulary) == len(ids):
            return vocabulary, vectors[:limit]
        repeated = words[int(np.argmax(ids != np.arange(len(ids))))]
        reading.notes.append(
            f"Left out: {counted(len(ids) - len(vocabulary), 'repeated word')}, first {shown(repeated)}."
        )
        return vocabulary, vectors[np.unique(ids, return_index=True)[1]]


def _is_binary(body: bytes, width: int) -> bool:
    """Unless the first vector is written out, by a control byte nearby or by one beyond ASCII in that vector."""
    start = body.find(b" ")
    if (numbers := _NUMBERS.match(body, max(start, 0))) and len(numbers[0].split()) == width:
        return False
    first = body[start + 1 : start + 1 + 4 * width]
    return bool(_NOT_IN_TEXT.search(body, 0, 1 << 16)) or not first.partition(b"\n")[0].isascii()


def _declared(header: re.Match[str], line: int, reading: Reading) -> tuple[int, int]:
    count, width = map(int, header.groups())
    if not 1 <= width <= MAX_DIMENSIONS:
        raise reading.error(f"it declares {width:,} dimensions, and 1 to {MAX_DIMENSIONS:,} are read.", f"line {line}")
    return count, width


def _binary_batches(data: Iterable[bytes], count: int, width: int, reading: Reading) -> Iterator[Batch]:
    def error(problem: str, index: int) -> InputError:
        return reading.error(problem, f"line {index + 2} (vector {index + 1})")

    record = re.compile(rb"\n?([^ \n]{1,%d}) (.{%d})" % (_LONGEST_WORD, 4 * width), re.DOTALL)
    done, rest, encoding = 0, b"", reading.options.encoding or "utf-8"
    for piece in data:
        words: list[str] = []
        rest, at, values = rest + piece, 0, []
        while done + len(words) < count and (found := record.match(rest, at)):
            try:
                words.append(found[1].decode(encoding))
            except UnicodeError:
                problem = f"the word is not valid {encoding}. Check the header, or name the encoding with --encoding."
                raise error(problem, done + len(words)) from None
            values.append(found[2])
            at = found.end()
        block, rest = np.frombuffer(b"".join(values), "<f4").reshape(-1, width), rest[at:]
        for row in np.flatnonzero(~np.isfinite(block).all(axis=1))[:1].tolist():
            raise error(f"the vector of {shown(words[row])} holds NaN or infinity.", done + row)
        yield words, block
        done += len(words)
        if done == count and rest.strip():
            raise error(f"there is more than the {counted(count, 'vector')} that line 1 declares.", done)
        if len(rest) > _LONGEST_WORD + 4 * width + 2:
            raise error("a word and a space should start here.", done)
    if done < count:
        raise error(f"the file is cut short: line 1 declares {counted(count, 'vector')} of {width:,} numbers.", done)


def _text_batches(batches: Iterable[list[str]], limit: int | None, reading: Reading) -> Iterator[Batch]:
    count, width, done, before, last = None, 0, 0, 0, 1
    for batch in batches:
        lines = pl.Series(batch, dtype=pl.String).str.strip_chars(" \t")
        numbers, before = (lines != "").arg_true() + before + 1, before + len(batch)
        lines = lines.filter(lines != "")
        if len(lines) and not width:
            last = numbers[0]
            if header := _HEADER.fullmatch(lines[0]):
                (count, width), lines, numbers = _declared(header, last, reading), lines[1:], numbers[1:]
            else:
                width = min(max(1, len(re.split("[ \t]+", lines[0])) - 1), MAX_DIMENSIONS)
        lines = lines[: limit and limit - done]
        if count is not None and done + len(lines) > count:
            problem = f"there are more than the {counted(count, 'vector')} that the header declares."
            raise reading.error(problem, f"line {numbers[count - done]}")
        if len(lines):
            yield _parsed(lines, numbers, width, reading)
            done, last = done + len(lines), numbers[-1]
    if count is not None and done < count:
        problem = f"the file ends after {counted(done, 'vector')}, and the header declares {count:,}."
        raise reading.error(problem, f"line {last}")


def _parsed(lines: pl.Series, numbers: pl.Series, width: int, reading: Reading) -> Batch:
    if lines.str.contains("\t|  ").any():
        lines = lines.str.replace_all("[ \t]+", " ")
    fields = lines.str.split(" ")
    sizes, words = fields.list.len().to_numpy(), fields.list.first().to_list()
    for row in np.flatnonzero(sizes != width + 1).tolist():
        # Some published files have spaces inside a few words. A number there is one too many instead.
        spelled = fields[row][: max(0, int(sizes[row]) - width)]
        if len(spelled) < 2 or spelled[1:].cast(pl.Float64, strict=False).is_not_null().any():
            problem = f"{shown(words[row])} has {counted(int(sizes[row]) - 1, 'number')}, and should have {width:,}."
            raise reading.error(problem, f"line {numbers[row]}")
        words[row] = " ".join(spelled)
    cells = fields.list.tail(width).explode(empty_as_null=False)
    values = cells.cast(pl.Float32, strict=False).to_numpy()
    for at in np.flatnonzero(~np.isfinite(values))[:1].tolist():
        raise reading.error(f"{shown(cells[at])} is not a finite number.", f"line {numbers[at // width]}")
    return words, values.reshape(-1, width)


def write_vectors(path: str | os.PathLike[str], vocabulary: Vocabulary, vectors: Array, binary: bool | None) -> None:
    """By default a name that ends in .bin or .bin.gz means binary. Numbers in text read back exactly."""
    name, words = os.fspath(path).lower(), vocabulary.words.tolist()
    binary = name.removesuffix(".gz").endswith(".bin") if binary is None else binary
    for word in islice(filter(re.compile(r"[ \t\r\n\ud800-\udfff]|^$").search, words), 1):
        raise InputError(f"word2vec's formats cannot hold the word {shown(word)}. Use `save`, or replace its spaces.")
    step = 1 + _WRITTEN_NUMBERS // vectors.shape[1]
    with compressed_output(path) as out:
        out.write(b"%d %d\n" % vectors.shape)
        for start in tracked(range(0, len(words), step), "Writing vectors", -(-len(words) // step)):
            block = vectors[start : start + step].astype("<f4")
            if binary:
                rows = [row.tobytes() for row in block]
            else:
                rows = (
                    pl.DataFrame(block, orient="row")
                    .write_csv(include_header=False, separator=" ")
                    .encode()
                    .splitlines()
                )
            out.write(
                b"".join(
                    b"%b %b\n" % (w.encode(), row) for w, row in zip(words[start : start + step], rows, strict=True)
                )
            )
