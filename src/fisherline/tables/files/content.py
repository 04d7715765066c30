"""A file's bytes, wherever they come from, and their decoding."""

import codecs
import gzip
import io
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import BinaryIO, cast

from fisherline.tables.files.table import Reading

_GZIP_MAGIC = b"\x1f\x8b"
_NOT_A_TABLE = (
    "it is a binary file of an unknown kind. "
    "The formats read are CSV and TSV, Excel, Parquet, JSON Lines, ARFF and LIBSVM."
)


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
    file = Path(path)
    if str(path) == "-":
        content = Content(sys.stdin.buffer.read())
    elif file.is_dir():
        raise reading.error("it is a folder, not a file.")
    else:
        content = Content(file.absolute() if file.is_file() else file.read_bytes())
    if content.read(2) == _GZIP_MAGIC:
        with _gzip_errors(reading):
            content = Content(gzip.decompress(content.read()))
    if not content.read(1):
        raise reading.error("it is empty.")
    return content


@contextmanager
def opened(path: str | Path, reading: Reading) -> Iterator[BinaryIO]:
    """What `load` holds, as a stream to be read once."""
    if Path(path).is_dir():
        raise reading.error("it is a folder, not a file.")
    with nullcontext(sys.stdin.buffer) if str(path) == "-" else open(path, "rb") as source:
        stream = io.BufferedReader(source)  # type: ignore[type-var]
        try:
            with _gzip_errors(reading):
                yield cast(
                    BinaryIO, gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(_GZIP_MAGIC) else stream
                )
        finally:
            stream.detach()


@contextmanager
def _gzip_errors(reading: Reading) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise reading.error(f"the gzip data is cut short or damaged ({error}).") from error


def decode(content: Content, reading: Reading, if_binary: str = _NOT_A_TABLE) -> str:
    return "".join(decode_pieces([content.read()], reading, if_binary))


def decode_pieces(pieces: Iterable[bytes], reading: Reading, if_binary: str) -> Iterator[str]:
    """Consecutive pieces of a file as text. The first piece that is not plain ASCII settles the encoding."""
    decoder, encoding, lines_before, at_start = None, reading.options.encoding, 0, True
    for data in chain(filter(None, pieces), [b""]):
        if encoding is None and data.isascii() and b"\0" not in data:
            text = data.decode("ascii")
        else:
            encoding = encoding or _detected(data, reading, if_binary)
            try:
                b" ".decode(encoding, "ignore")  # refuses codecs that are not for text
                decoder = decoder or codecs.getincrementaldecoder(encoding)()
                text = decoder.decode(data, final=not data)
            except LookupError as error:
                raise reading.error(f"--encoding {encoding} is not a known encoding.") from error
            except UnicodeError as error:
                line = lines_before + data.count(b"\n", 0, getattr(error, "start", 0)) + 1
                raise reading.error(
                    f"the text is not valid {encoding}. Name the encoding with --encoding.", f"line {line}"
                ) from error
        if text:
            yield text.removeprefix("\ufeff") if at_start else text
        lines_before, at_start = lines_before + data.count(b"\n"), False


def _detected(data: bytes, reading: Reading, if_binary: str) -> str:
    import chardet

    encoding = chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(data),
        prefer_superset=True,
        compat_names=False,
    )["encoding"]  # fmt: skip
    if encoding is None:
        raise reading.error(if_binary)
    if not encoding.startswith("utf-8") and not data.isascii():
        reading.notes.append(f"The text was read as {encoding}; if letters look wrong, pass --encoding.")
    return encoding
