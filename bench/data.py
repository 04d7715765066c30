"""The benchmarks' data: generated from fixed seeds, or read from ../shared and Debian's packages."""

import gzip
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from bench.harness import Unavailable

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
FASHION = Path("/usr/share/datasets/fashion-mnist")


def shared(name):
    if not (SHARED / name).exists():
        raise Unavailable(f"../shared/data/{name}")
    return SHARED / name


def dense(n_rows, width, n_classes, seed=0):
    """Overlapping Gaussian classes whose columns are correlated through a few shared factors."""
    random = np.random.default_rng(seed)
    y = random.integers(n_classes, size=n_rows)
    means = random.normal(size=(n_classes, width)) * 2 / np.sqrt(width)
    loadings = random.normal(size=(min(10, width), width)) * 0.5
    X = np.empty((n_rows, width))
    for start in range(0, n_rows, 10_000):
        part = X[start : start + 10_000]
        random.standard_normal(out=part)
        part += random.normal(size=(len(part), len(loadings))) @ loadings + means[y[start : start + 10_000]]
    return X, y


def sparse(n_rows=400_000, width=200_000, words=60, seed=0):
    """TF-IDF rows of Zipf-distributed words, with labels drawn from a logistic model."""
    from sklearn.feature_extraction.text import TfidfTransformer

    random = np.random.default_rng(seed)
    frequencies = 1 / np.arange(1, width + 1)
    columns = random.permutation(width).astype(np.int32)[
        random.choice(width, n_rows * words, p=frequencies / frequencies.sum())
    ]
    starts = np.arange(0, len(columns) + 1, words, dtype=np.int32)
    counts = sp.csr_matrix((np.ones(len(columns)), columns, starts), shape=(n_rows, width))
    counts.sum_duplicates()
    X = TfidfTransformer().fit_transform(counts)
    X.sort_indices()
    scores = X @ (random.normal(size=width) * 8 * (random.random(width) < 0.1))
    return X, (scores - np.median(scores) + random.logistic(size=n_rows) > 0).astype(int)


def fashion(part="train"):
    if not FASHION.exists():
        raise Unavailable("Debian's dataset-fashion-mnist")
    images = gzip.decompress((FASHION / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((FASHION / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    return np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784) / 255, np.frombuffer(labels, np.uint8, offset=8)


def letter():
    cells = np.loadtxt(shared("letter/letter-recognition.data.gz"), str, delimiter=",")
    return cells[:, 1:].astype(float), cells[:, 0]


def adult():
    """Raw numbers beside one indicator for each level."""
    import pandas as pd

    frame = pd.read_csv(shared("adult/adult.data.gz"), skipinitialspace=True)
    y = (frame.pop("salary") == ">50K").to_numpy(int)
    return np.ascontiguousarray(pd.get_dummies(frame).to_numpy(float)), y
