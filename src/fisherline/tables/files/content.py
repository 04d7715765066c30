"""A file's bytes, wherever they come from, and their decoding."""

import gzip
import io
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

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
    file = Path(path)
    if str(path) == "-":
        content = Content(sys.stdin.buffer.read())
    elif file.is_dir():
        raise reading.error("it is a folder, not a file.")
    else:
        content = Content(file.absolute() if file.is_file() else file.read_bytes())
    if content.read(2) == _GZIP_MAGIC:
        try:
            content = Content(gzip.decompress(content.read()))
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise reading.error(f"the gzip data is cut short or damaged ({error}).") from error
    if not content.read(1):
        raise reading.error("it is empty.")
    return content


def decode(content: Content, reading: Reading) -> str:
    import chardet

    data = content.read()
    encoding = reading.options.encoding or chardet.detect(
        data,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        max_bytes=len(data),
        prefer_superset=True,
        compat_names=False,
    )["encoding"]  # fmt: skip
    if encoding is None:
        raise reading.error(
            "it is a binary file of an unknown kind. "
            "The formats read are CSV and TSV, Excel, Parquet, JSON Lines, ARFF and LIBSVM."
        )
    try:
        text = data.decode(encoding)
    except LookupError as error:
        raise reading.error(f"--encoding {encoding} is not a known encoding.") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise reading.error(
            f"the text is not valid {encoding}. Name the encoding with --encoding.", f"line {line}"
        ) from error
    if not reading.options.encoding and not encoding.startswith("utf-8") and not data.isascii():
        reading.notes.append(f"The text was read as {encoding}; if letters look wrong, pass --encoding.")
    return text.removeprefix("\ufeff")
