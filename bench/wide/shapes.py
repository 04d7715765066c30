"""The inputs. Each differs from the plain one in one respect; its other sizes keep the run short."""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from bench import data

_HELD_OUT = 2_000


@dataclass(frozen=True)
class Shape:
    name: str
    rows: int = 30_000
    width: int = 50
    classes: int = 5
    # The number of levels of each category that stands beside the numbers.
    levels: tuple[int, ...] = ()


SHAPES = [
    Shape("plain"),
    Shape("50 rows", rows=50, width=5, classes=3),
    Shape("5M rows", rows=5_000_000, width=6, classes=3),
    Shape("3 columns", rows=200_000, width=3),
    Shape("5,000 columns", rows=500, width=5_000),
    Shape("2 classes", classes=2),
    Shape("1,000 classes", width=10, classes=1_000),
    Shape("float32"),
    Shape("column-major"),
    Shape("string labels"),
    Shape("pandas"),
    Shape("Polars"),
    Shape("sparse", width=300),
    Shape("categories", width=10, levels=(2, 5, 10, 40)),
    Shape("10,000 levels", width=10, levels=(10_000,)),
]


class Sample(NamedTuple):
    X: Any
    y: Any
    held_X: Any
    held_y: Any


@functools.lru_cache(2)
def sample(shape, make=data.dense):
    """Rows to fit and rows held out. `make(rows, width, classes)` draws the plain X and y."""
    n_rows = shape.rows + _HELD_OUT
    if shape.name == "sparse":
        X, y = _sparse(*make(n_rows, shape.width, shape.classes))
    else:
        X, y = make(n_rows, shape.width, shape.classes)
    if shape.levels:
        X = _with_categories(X, y, shape.levels)
    if shape.name == "string labels":
        y = np.array([f"class {k}" for k in range(shape.classes)], object)[y]
    form = _FORMS.get(shape.name, lambda same: same)
    return Sample(form(X[: shape.rows]), y[: shape.rows], form(X[shape.rows :]), y[shape.rows :])


def _names(X):
    return [f"x{j}" for j in range(X.shape[1])]


def _sparse(X, y):
    """One value in twenty is kept."""
    from scipy.sparse import csr_matrix

    return csr_matrix(X * (np.random.default_rng(1).random(X.shape) < 0.05)), y


def _with_categories(X, y, levels):
    """A pandas frame with columns of strings, whose level follows the target in one row of four."""
    random = np.random.default_rng(2)
    frame = pd.DataFrame(X, columns=_names(X))
    for at, count in enumerate(levels):
        codes = np.where(random.random(len(y)) < 0.25, y.astype(int) % count, random.permutation(len(y)) % count)
        frame[f"category{at}"] = np.array([f"level {k}" for k in range(count)])[codes]
    return frame


_FORMS = {
    "float32": lambda X: X.astype(np.float32),
    "column-major": np.asfortranarray,
    "pandas": lambda X: pd.DataFrame(X, columns=_names(X)),
    "Polars": lambda X: pl.DataFrame(X, _names(X), orient="row"),
}
