"""Checks on what callers pass as X, y and weights. Common types take a short path; scikit-learn judges the rest."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fisherline.arrays import Array, Csr, Matrix, row_range
from fisherline.errors import InputError, RowError, listing
from fisherline.limits import MAX_SPARSE_COLUMNS
from fisherline.rows.source import NOTHING, block_ranges


def as_matrix(X: Any, merge_entries: bool = False) -> Matrix:
    """X as kernels read it, without a copy where possible.

    `merge_entries` sorts a sparse row and adds up its repeats, which anything but a linear map needs.
    """
    if isinstance(X, Csr) or (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f"):
        return X
    is_record = not hasattr(X, "tocsr") and isinstance(X[0] if isinstance(X, list) and X else X, Mapping)
    if is_record or hasattr(X, "to_frame"):
        raise InputError(
            "X must be a table with a row for each case. Reshape your data: for one row of a frame use "
            "frame.iloc[[0]], for one column series.to_frame(), and for records pandas.DataFrame(records)."
        )
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(float), np.nan)
    elif isinstance(X, list | tuple) and (plain := np.asarray(X)).dtype.kind in "biuf":
        X = plain
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return np.asarray(X)
    sparse = hasattr(X, "tocsr")
    if not sparse or X.ndim != 2 or 0 in X.shape or X.dtype.kind not in "biuf":
        from sklearn.utils import check_array

        X = check_array(X, accept_sparse=True, ensure_all_finite=False)
    if not sparse:
        return X
    if X.shape[1] > MAX_SPARSE_COLUMNS:
        raise InputError(f"X has {X.shape[1]:,} columns, and the limit is {MAX_SPARSE_COLUMNS:,}.")
    X = X.tocsr()
    if merge_entries and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return Csr.of(X)


def as_target(y: Any, n_rows: int, model: str) -> Any:
    """y with one dimension. A series stays one, since its library knows how to find its distinct values."""
    if y is None:
        raise InputError(f"{model} requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise InputError(
            f"y must hold a value for each row, and is the text {y!r}. "
            f"For a column, pass frame[{y!r}] and leave it out of X."
        )
    if not hasattr(y, "to_frame"):
        if hasattr(y, "tocsr"):
            raise InputError("y cannot be sparse.")
        y = np.asarray(y)
        if y.ndim == 2 and y.shape[1] == 1:
            from sklearn.exceptions import DataConversionWarning

            message = "A column-vector y was passed when a 1d array was expected. It is read as y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=4)
            y = y[:, 0]
        if y.ndim != 1:
            raise InputError(f"y should be a 1d array, got an array of shape {y.shape} instead.")
    if len(y) != n_rows:
        raise InputError(f"Found input variables with inconsistent numbers of samples: X has {n_rows:,}, y {len(y):,}.")
    return y


def as_vector(values: Any, n_rows: int, name: str) -> Array:
    """A finite float64 for each row, or an empty array for None."""
    if values is None:
        return NOTHING
    try:
        vector = np.asarray(values, dtype=np.float64, order="C")
    except (TypeError, ValueError):
        raise InputError(f"The {name} must be numbers.") from None
    if vector.ndim == 0:
        vector = np.full(n_rows, vector)
    if vector.shape != (n_rows,):
        raise InputError(f"The {name} has shape {vector.shape}, but there are {n_rows:,} rows.")
    if not np.isfinite(vector).all():
        row = int(np.isfinite(vector).argmin())
        raise RowError(row, f"the {name} is {'missing (NaN)' if np.isnan(vector[row]) else 'infinity'}.")
    return vector


def as_weights(values: Any, n_rows: int) -> Array:
    weights = as_vector(values, n_rows, "weight")
    if len(weights):
        if weights.min() < 0:
            raise RowError(int(np.argmax(weights < 0)), "the weight is negative.")
        if not weights.any():
            raise InputError("Every sample weight is zero.")
    return weights


def as_priors(priors: Any, counts: Array) -> Array:
    """The given priors, checked and adding up to 1, or else the classes' shares."""
    if priors is None:
        return counts / counts.sum()
    try:
        priors = np.asarray(priors, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"priors must be a number for each class, not {priors!r}.") from None
    if priors.shape != counts.shape:
        raise InputError(f"Number of priors must match number of classes: {priors.size} were given for {len(counts)}.")
    if not (np.isfinite(priors).all() and priors.min() >= 0 and priors.any()):
        raise InputError("priors must be non-negative, and not all zero.")
    if abs(priors.sum() - 1) > 1e-5:
        warnings.warn("The priors do not sum to 1. Renormalizing", UserWarning, stacklevel=5)
    return priors / priors.sum()


def check_number(name: str, value: Any, low: float, high: float = np.inf, whole: bool = False) -> None:
    kinds = (int, np.integer) if whole else (int, float, np.integer, np.floating)
    if not isinstance(value, kinds) or not low <= value <= high:
        span = f"from {low:g} to {high:g}" if high < np.inf else f"of at least {low:g}"
        raise InputError(f"{name} must be a {'whole ' * whole}number {span}, not {value!r}.")


def check_choice(name: str, value: Any, choices: Any) -> None:
    if not isinstance(value, str | bool | None) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def class_weight_factors(class_weight: Any, classes: Array, counts: Array) -> Array:
    """A factor for each class, from "balanced" or a mapping by label."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return counts.sum() / np.count_nonzero(counts) / np.where(counts > 0, counts, 1)
    if not isinstance(class_weight, Mapping):
        raise InputError(f'class_weight must be "balanced" or a dict by label, not {class_weight!r}.')
    labels = classes.tolist()
    if (unknown := class_weight.keys() - set(labels)) and not class_weight.keys() >= set(labels):
        raise InputError(f"class_weight names labels that are not classes: {listing(map(repr, unknown))}.")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], float)
    if not (np.isfinite(factors).all() and factors.min() >= 0 and factors @ counts > 0):
        raise InputError("Class weights must be finite, not negative, and not all zero.")
    return factors


def bad_value_error(X: Matrix, feature_name: Callable[[int], str]) -> InputError:
    """Why a sum over X was not finite: its first NaN or infinity, or else its largest value."""
    return value_error([worst_value(row_range(X, *span), span[0]) for span in block_ranges(X)], feature_name)


def worst_value(X: Matrix, first_row: int) -> tuple[float, int, int]:
    """(size, row, column)."""
    sizes = np.abs(X.to_scipy().data if isinstance(X, Csr) else X).ravel()
    if len(sizes) == 0:
        return 0.0, first_row, 0
    at = int(sizes.argmax() if np.isfinite(sizes).all() else np.isfinite(sizes).argmin())
    if isinstance(X, Csr):
        entry = X.starts[0] + np.uint64(at)
        return float(sizes[at]), first_row + int(X.starts.searchsorted(entry, "right")) - 1, int(X.columns[entry])
    return float(sizes[at]), first_row + at // X.shape[1], at % X.shape[1]


def value_error(found: list[tuple[float, int, int]], feature_name: Callable[[int], str]) -> InputError:
    size, row, column = next((each for each in found if not np.isfinite(each[0])), None) or max(found)
    if np.isnan(size):
        problem = "is NaN. Fill it in, or pass a data frame, in which missing values are handled"
    else:
        problem = (
            "is infinity" if np.isinf(size) else f"holds a value of size {size:g}, which is too large to work with"
        )
    return RowError(row, f"{feature_name(column)} {problem}.")
