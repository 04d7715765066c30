"""Data and references that several test modules use."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from fisherline.tables.files import read_table

SHARED = Path(__file__).resolve().parents[2] / "shared"


def shared(name):
    path = SHARED / "data" / name
    if not path.exists():
        pytest.skip("needs ../shared")
    return path


def reference(name):
    path = SHARED / "reference" / f"{name}.json"
    if not path.exists():
        pytest.skip("needs ../shared")
    return json.loads(path.read_text())


def vowel():
    """(X, y) to train on, then (X, y) to test on."""
    table = np.loadtxt(shared("vowel/Vowel.txt"), delimiter=",", skiprows=1)
    return [(part[:, 2:12], part[:, 1].astype(int)) for part in (table[table[:, -1] == flag] for flag in (1, 0))]


def khan(part):
    X = np.loadtxt(shared(f"khan/Khan_x{part}.csv.gz"), delimiter=",", skiprows=1)
    return X, np.loadtxt(shared(f"khan/Khan_y{part}.csv"), int, skiprows=1)


def blobs(n_rows=300, width=5, n_classes=3, seed=0):
    """Overlapping classes with correlated columns."""
    random = np.random.default_rng(seed)
    y = np.arange(n_rows) % n_classes
    random.shuffle(y)
    mixing = np.eye(width) + random.normal(size=(width, width)) * 0.5 / np.sqrt(width) if width < 1000 else None
    X = random.normal(size=(n_rows, width)) + random.normal(size=(n_classes, width))[y] * 1.5 / np.sqrt(width)
    return (X if mixing is None else X @ mixing), y


def mixed_frame(n_rows=400, seed=0):
    """Numbers, categories, a date and missing values, with text labels."""
    random = np.random.default_rng(seed)
    X, y = blobs(n_rows, 3, 3, seed)
    colour = np.array(["red", "green", "blue", "grey"])[(y + random.integers(3, size=n_rows)) % 4]
    frame = pl.DataFrame(
        {
            "size": X[:, 0] + 9,
            "colour": colour,
            "mass": X[:, 1] * 100 + 1000,
            "day": np.datetime64("2020-01-01") + (X[:, 2] * 30).astype("timedelta64[D]"),
            "shop": random.choice(["北京", "Oslo"], n_rows),
        }
    )
    frame = frame.with_columns(
        pl.when(pl.Series(random.random(n_rows) > 0.15)).then(pl.col(name)).alias(name) for name in ("mass", "colour")
    )
    return frame, pl.Series("kind", np.array(["ant", "bee", "cat"])[y])


def column(*values):
    return np.array(values, float)[:, None]


def saheart():
    table = read_table(shared("saheart/SAheart.data")).frame
    return table.drop("row.names", "chd"), table["chd"]
