"""A file's bytes, wherever they come from, and their decoding."""

import codecs
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, cast

from fisherline.tables.files.table import Reading

_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class Content:
    """Bytes that can be read many times. A plain file stays on disk, so that Polars can map it."""

    origin: Path | bytes

    def open(self) -> BinaryIO:
        return self.origin.open("rb") if isinstance(self.origin, Path) else io.BytesIO(self.origin)

    def read(self, size: int = -1) -> bytes:
        with self.open() as stream:
            return stream.read(size)

    def tail(self, size: int) -> bytes:
        with self.open() as stream:
            stream.seek(max(0, stream.seek(0, io.SEEK_END) - size))
            return stream.read()


def load(path: str | Path, reading: Reading) -> Content:
    """The content of a file, a pipe or standard input ("-"), with gzip undone."""
    with opened(path, reading) as stream:
        is_plain = str(path) != "-" and Path(path).is_file() and not isinstance(stream, gzip.GzipFile)
        content = Content(Path(path).absolute() if is_plain else stream.read())
    if not content.read(1):
        raise reading.error("it is empty.")
    return content


@contextmanager
def opened(path: str | os.PathLike[str], reading: Reading) -> Iterator[BinaryIO]:
    """What `load` holds, as a stream to be read once."""
    if os.path.isdir(path):
        raise reading.error("it is a folder, not a file.")
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else open(path, "rb") as source:
            stream: Any = io.BufferedReader(source)
            try:
                yield cast(BinaryIO, gzip.GzipFile(fileobj=stream) if stream.peek(2)[:2] == _GZIP_MAGIC else stream)
            finally:
                stream.detach()
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise reading.error(f"the gzip data is cut short or damaged ({error}).") from error
    except FileNotFoundError as error:
        raise reading.error("there is no such file.") from error
    except OSError as error:
        raise reading.error(f"it cannot be read ({error.strerror or error}).") from error


def encoding_of(data: bytes, reading: Reading) -> str:
    """The user's word, or else chardet's."""
    if reading.options.encoding:
        return reading.options.encoding
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(data, encoding_era=era, max_bytes=len(data), prefer_superset=False, compat_names=False)
    # It has no answer for text with many control codes, and `data` may be only the plain start of a file.
    return "utf-8" if found["encoding"] in (None, "ascii") else str(found["encoding"])


def decode(data: bytes, reading: Reading) -> str:
    return "".join(decode_pieces([data], reading))


def decode_pieces(pieces: Iterable[bytes], reading: Reading) -> Iterator[str]:
    """Consecutive pieces of a file as text. The first piece settles the encoding."""
    rest = filter(None, pieces)
    if (first := next(rest, None)) is None:
        return
    encoding = encoding_of(first, reading)
    if not reading.options.encoding and not encoding.startswith("utf"):
        reading.notes.append(f"The text was read as {encoding}; if letters look wrong, pass --encoding.")
    decoder, lines_before = codecs.getincrementaldecoder(encoding)(), 0
    for count, data in enumerate(chain([first], rest, [b""])):
        try:
            text = decoder.decode(data, final=not data)
        except UnicodeError as error:
            line = lines_before + data.count(b"\n", 0, getattr(error, "start", 0)) + 1
            problem = f"the text is not valid {encoding}. Unless it is a binary file, name the --encoding."
            raise reading.error(problem, f"line {line}") from error
        yield text if count else text.removeprefix("\ufeff")
        lines_before += data.count(b"\n")
