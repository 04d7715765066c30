"""Files that appear whole or not at all."""

import gzip
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from fisherline.errors import InputError


@contextmanager
def atomic_output(path: str | os.PathLike[str], durable: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block succeeds. If `durable`, it outlasts a power cut."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            # A device or pipe cannot be replaced, and a folder fails here with the right message.
            with open(path, "wb") as stream:
                yield stream
            return
        target = Path(path).resolve()
        draft = target.with_name(f".{secrets.token_hex(8)}.part")
        try:
            with open(draft, "xb") as stream:
                if target.exists():
                    shutil.copymode(target, draft)
                yield stream
                if durable:
                    stream.flush()
                    os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror or error}).") from error


@contextmanager
def compressed_output(path: str | os.PathLike[str]) -> Iterator[Any]:
    """The same, gzipped if the name ends in .gz."""
    is_zipped = os.fspath(path).lower().endswith(".gz")
    with atomic_output(path) as file, gzip.GzipFile("", "wb", 3, file, 0) if is_zipped else nullcontext(file) as stream:
        yield stream
