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
    """The JSON form of `value`. Numeric arrays are added to `arrays`."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return [pack(item, arrays, known) for item in value]
    if isinstance(value, dict):
        return {"type": "dict", "items": pack(list(value.items()), arrays, known)}
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "biuf":
            items = value.astype(str) if value.dtype.kind in "SM" else value
            kind = value.dtype.str if value.dtype.kind == "M" else value.dtype.kind
            return {"type": "labels", "dtype": kind, "items": pack(items.tolist(), arrays, known)}
        name = next((name for name, array in arrays.items() if array is value), str(len(arrays)))
        arrays[name] = value
        return {"type": "array", "name": name}
    if dataclasses.is_dataclass(value) and type(value).__name__ in known:
        fields = {field.name: pack(getattr(value, field.name), arrays, known) for field in dataclasses.fields(value)}
        return {"type": type(value).__name__, "fields": fields}
    if isinstance(value, Persistent):
        # A model inside another is a parameter of it, and so unfitted.
        return {
            "type": value.kind,
            "fields": {name: pack(item, arrays, known) for name, item in value.parameters().items()},
        }
    raise InputError(f"A {type(value).__name__} cannot be kept in a model file, which holds no code.")


def unpack(packed: Any, arrays: dict[str, Array], class_named: Callable[[str], Any]) -> Any:
    """The inverse of `pack`, with tuples for lists."""
    if isinstance(packed, list):
        return tuple(unpack(item, arrays, class_named) for item in packed)
    if not isinstance(packed, dict):
        return packed
    kind = packed["type"]
    if kind == "array":
        return arrays[packed["name"]]
    if kind == "labels":
        if not re.fullmatch(r"[OSTUm]|[<>]M8\[\w+\]", packed["dtype"]):
            raise ValueError("labels cannot be of this type")
        return np.array(packed["items"], dtype=packed["dtype"])
    if kind == "dict":
        return dict(unpack(packed["items"], arrays, class_named))
    return class_named(kind)(**{name: unpack(item, arrays, class_named) for name, item in packed["fields"].items()})
