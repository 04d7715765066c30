"""Trees of dataclasses, containers and arrays to JSON plus named arrays, and back.

Every JSON object has a "type". Only the types that the caller lists are written or built, so a file
cannot name code of its own.
"""

import dataclasses
import re
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.store.persistent import Persistent


def pack(value: Any, arrays: dict[str, Array], known: Container[str]) -> Any:
    """The JSON form of `value`. Numeric arrays are added to `arrays`, each once."""
    names = {_identity(array): name for name, array in arrays.items()}

    def packed_array(array: Array) -> dict[str, Any]:
        if array.dtype.kind not in "biuf":
            items = array.astype(str) if array.dtype.kind in "SM" else array
            kind = array.dtype.str if array.dtype.kind == "M" else array.dtype.kind
            return {"type": "labels", "dtype": kind, "items": packed(items.tolist())}
        # A text classifier's weights, which are too large to reorder on each save and load.
        if array.ndim == 2 and array.dtype == np.float32 and np.isfortran(array):
            return packed_array(array.T) | {"transposed": True}
        name = names.setdefault(_identity(array), str(len(arrays)))
        arrays[name] = array
        return {"type": "array", "name": name}

    def packed(value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list | tuple):
            return [packed(item) for item in value]
        if isinstance(value, dict):
            return {"type": "dict", "items": packed(list(value.items()))}
        if isinstance(value, np.ndarray):
            return packed_array(value)
        if dataclasses.is_dataclass(value) and type(value).__name__ in known:
            fields = {field.name: packed(getattr(value, field.name)) for field in dataclasses.fields(value)}
            return {"type": type(value).__name__, "fields": fields}
        if isinstance(value, Persistent):
            # A model inside another is a parameter of it, and so unfitted.
            return {"type": value.kind, "fields": {name: packed(item) for name, item in value.parameters().items()}}
        raise InputError(f"A {type(value).__name__} cannot be kept in a model file, which holds no code.")

    return packed(value)


def _identity(array: Array) -> tuple:
    """The same for two views of the same entries."""
    return array.ctypes.data, array.shape, array.strides, array.dtype


def unpack(packed: Any, arrays: dict[str, Array], class_named: Callable[[str], Any]) -> Any:
    """The inverse of `pack`, with tuples for lists."""
    if isinstance(packed, list):
        return tuple(unpack(item, arrays, class_named) for item in packed)
    if not isinstance(packed, dict):
        return packed
    kind = packed["type"]
    if kind == "array":
        return arrays[packed["name"]].T if packed.get("transposed") else arrays[packed["name"]]
    if kind == "labels":
        if not re.fullmatch(r"[OSTUm]|[<>]M8\[\w+\]", packed["dtype"]):
            raise ValueError("labels cannot be of this type")
        return np.array(packed["items"], dtype=packed["dtype"])
    if kind == "dict":
        return dict(unpack(packed["items"], arrays, class_named))
    return class_named(kind)(**{name: unpack(item, arrays, class_named) for name, item in packed["fields"].items()})
