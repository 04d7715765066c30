"""The model file: safetensors arrays, with a kind and JSON metadata in its header. See docs/model-file.md."""

import functools
import json
import os
import zlib
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.store.atomic import atomic_output

FORMAT_VERSION = 1


class ModelFile(NamedTuple):
    kind: str
    metadata: Any
    arrays: dict[str, Array]


def write_model_file(path: str | os.PathLike[str], content: ModelFile) -> None:
    arrays = {name: np.asarray(array, order="C") for name, array in content.arrays.items()}
    text = json.dumps({"kind": content.kind, "metadata": content.metadata})
    header: dict[str, Any] = {"__metadata__": {"fisherline": f"{FORMAT_VERSION} {_checksum(text, arrays)} {text}"}}
    # safetensors' own `save` holds two more copies of the arrays. The widest go first, so that all are aligned.
    names, offset = sorted(arrays, key=lambda name: (-arrays[name].itemsize, name)), 0
    for name in names:
        array = arrays[name]
        kind = "BOOL" if array.dtype.kind == "b" else f"{array.dtype.kind.upper()}{8 * array.itemsize}"
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": [offset, offset := offset + array.nbytes]}
    opening = json.dumps(header).encode()
    opening += b" " * (-len(opening) % 8)
    with atomic_output(path) as stream:
        stream.write(len(opening).to_bytes(8, "little") + opening)
        for name in names:
            stream.write(arrays[name].astype(arrays[name].dtype.newbyteorder("<"), copy=False).reshape(-1).data)


def read_model_file(path: str | os.PathLike[str]) -> ModelFile:
    if not os.path.isfile(path):
        raise InputError(f"{path}: there is no such model file.")
    try:
        with safe_open(path, "numpy") as file:
            version, checksum, text = (file.metadata() or {})["fisherline"].split(" ", 2)
            if int(version) > FORMAT_VERSION:
                raise InputError(
                    f"{path}: saved by a newer fisherline (format {version}; this one reads up to "
                    f"{FORMAT_VERSION}). Upgrade fisherline to open it."
                )
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if checksum != _checksum(text, arrays):
            raise damaged(path)
        match json.loads(text):
            case {"kind": str(kind), "metadata": dict(metadata)} if isinstance(metadata.get("state", {}), dict):
                return ModelFile(kind, metadata, arrays)
        raise damaged(path)
    except InputError:
        raise
    except OSError as error:
        raise _unreadable(path, error) from error
    except (SafetensorError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise damaged(path) from error


def is_model_file(path: str | os.PathLike[str]) -> bool:
    """A model file opens with its header's length in eight bytes, whose last are 0, and then the header's brace."""
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as stream:
            return stream.read(9)[5:] == b"\0\0\0{"
    except OSError as error:
        raise _unreadable(path, error) from error


def _unreadable(path: str | os.PathLike[str], error: OSError) -> InputError:
    return InputError(f"{path}: cannot be read ({error.strerror or error}).")


def damaged(path: str | os.PathLike[str]) -> InputError:
    return InputError(f"{path}: this is not a fisherline model file, or it is damaged.")


@functools.cache
def _type_name(dtype: np.dtype) -> str:
    """NumPy takes longer over this than over a small array's checksum."""
    return dtype.name


def _checksum(text: str, arrays: dict[str, Array]) -> str:
    checksum = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {_type_name(array.dtype)} {list(array.shape)}".encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).view(np.uint8).data, checksum)
    return f"{checksum:08x}"
