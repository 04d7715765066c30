"""Class labels of any type to a sorted list of classes and a code for each row."""

from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled import is_loaded
from fisherline.errors import InputError, RowError
from fisherline.limits import MAX_CLASSES

_FEW_ROWS, _WORTH_LOADING = 2000, 2**19
_FEWEST_COUNTED, _PEEKED_ROWS, _MOST_SPAN = 2**8, 2**13, 2**16
_MISSING = "the class is missing (NaN or None)."


def encode_labels(y: Any) -> tuple[Array, Array]:
    """(classes, int32 codes) from a one-dimensional array or a pandas or Polars series."""
    values, codes = _distinct(y)
    if values.dtype.kind in "fOM":
        missing = [value is None or value != value for value in values] if values.dtype == object else values != values
        if np.any(missing):
            raise RowError(int(np.asarray(missing)[codes].argmax()), _MISSING)
    if values.dtype.kind in "fc" or (values.dtype == object and not isinstance(values[0], str | bytes)):
        _check_discrete(values, codes)
    if len(values) > MAX_CLASSES:
        raise _too_many()
    if values.dtype != object and (values[1:] > values[:-1]).all():
        return values, codes.astype(np.int32, copy=False)
    try:
        classes, renumbered = np.unique(values, return_inverse=True)
    except TypeError:
        raise InputError("The labels mix text and numbers.") from None
    return classes, renumbered.astype(np.int32).take(codes)


def distinct_integers(values: Array) -> tuple[Array, Array] | None:
    """The distinct values in order, and each row's position among them, if all are whole and close together."""
    if values.dtype.kind not in "iub" or len(values) == 0:
        return None
    numbers = values.view(np.uint8) if values.dtype.kind == "b" else values
    low = numbers.min()
    if (span := int(numbers.max()) - int(low) + 1) > min(_MOST_SPAN, np.iinfo(numbers.dtype).max):
        return None
    codes = np.subtract(numbers, low, out=np.empty(len(values), np.int32), casting="unsafe")
    present = np.bincount(codes[:_PEEKED_ROWS], minlength=span) > 0
    if not present.all():
        present[codes] = True
    if not present.all():
        codes = (np.cumsum(present, dtype=np.int32) - 1)[codes]
    return (np.flatnonzero(present).astype(numbers.dtype) + low).astype(values.dtype), codes


def _too_many() -> InputError:
    return InputError(f"The target has more than {MAX_CLASSES:,} classes, which is the limit. Is it the right column?")


def _check_discrete(values: Array, codes: Array) -> None:
    for code, value in enumerate(values.tolist()):
        if isinstance(value, complex) or (isinstance(value, float) and not value.is_integer()):
            problem = "infinity" if abs(value) == np.inf else f"{value}, so the target is continuous"
            raise RowError(
                int(np.argmax(codes == code)), f"the label is {problem}. Unknown label type for a classifier."
            )


def _distinct(y: Any) -> tuple[Array, Array]:
    """Values, perhaps repeated, and the position of each row's among them."""
    if hasattr(y, "null_count") and hasattr(y, "to_physical"):
        if y.has_nulls():
            raise RowError(int(y.is_null().arg_max()), _MISSING)
        if not y.dtype.is_numeric() and not y.dtype.is_temporal() and y.dtype.to_python() is str:
            from fisherline.tables.frames import PolarsFrame

            codes, levels, _ = PolarsFrame(y.to_frame("y")).factor("y")
            used = np.bincount(codes, minlength=len(levels)) > 0
            return np.array(levels, object)[used], (np.cumsum(used) - 1)[codes]
    elif hasattr(y, "factorize") and y.dtype.kind == "O":
        codes, values = y.factorize()
        if codes.min() < 0:
            raise RowError(int(codes.argmin()), _MISSING)
        return np.asarray(values), codes
    y = np.asarray(y)
    if len(y) > _FEWEST_COUNTED and (found := distinct_integers(y)) is not None:
        return found
    if y.dtype.kind in "OT":
        items = y.tolist()
        position = {value: code for code, value in enumerate(dict.fromkeys(items))}
        return np.fromiter(position, object, len(position)), np.fromiter(
            map(position.__getitem__, items), np.int32, len(y)
        )
    if len(y) <= (_FEW_ROWS if is_loaded() else _WORTH_LOADING):
        ordered = np.sort(y)
        values = np.concatenate((ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]))
        return values, values.searchsorted(y)
    from fisherline.tables.label_kernels import distinct_records

    found = distinct_records(y, MAX_CLASSES + 1)
    if found is None:
        if y.dtype.kind == "f":
            _check_discrete(y[: MAX_CLASSES + 1], np.arange(MAX_CLASSES + 1))
        raise _too_many()
    return y[found[0]], found[1]
