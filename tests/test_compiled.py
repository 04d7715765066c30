import numba
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fisherline.arrays import Csr
from fisherline.compiled import elementary
from fisherline.rows.source import NOTHING, ArrayRows, Block
from fisherline.rules.linear import LinearRule
from fisherline.summaries.moments import class_moments
from fisherline.tables.labels import encode_labels

FORMS = st.sampled_from([np.ascontiguousarray, np.asfortranarray, lambda X: Csr.of(sp.csr_array(X))])


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("exp", np.linspace(-708, 709, 20_001)),
        ("log", np.r_[np.geomspace(1e-300, 1e300, 10_001), np.linspace(0.5, 2, 10_001)]),
        ("log1p", np.geomspace(1e-300, 1e10, 20_001)),
    ],
)
def test_elementary_functions(name, points):
    function = getattr(elementary, name)
    # Callers allow reassociation, which must not reach inside.
    applied = numba.njit(fastmath={"reassoc", "contract"})(lambda values: np.array([function(x) for x in values]))
    assert_allclose(applied(points), getattr(np, name)(points), rtol=5e-16)


@given(st.integers(1, 600), st.integers(1, 70), st.integers(1, 30), FORMS, st.sampled_from([np.float32, np.float64]))
def test_linear_scores_of_any_shape(n_rows, width, count, form, dtype):
    random = np.random.default_rng(0)
    X = random.normal(size=(n_rows, width)).astype(dtype)
    rule, stored = LinearRule(random.normal(size=(count, width)), random.normal(size=count)), form(X)
    found = rule.compiled(isinstance(stored, Csr))(stored)[:, :count]
    assert_allclose(found, X @ rule.weights.T + rule.intercept, atol=1e-12)


@given(st.integers(1, 300), st.sampled_from(["pooled", "class", "diagonal"]), FORMS, st.sampled_from([0.05, 1]))
def test_moments_of_any_width(width, spread, form, density):
    random = np.random.default_rng(0)
    X = random.normal(size=(700, width)) * (random.random((700, width)) < density)
    X[:, 0] += 1e8
    y, weights = random.integers(3, size=700).astype(np.int32), random.integers(3, size=700).astype(float)
    found = class_moments(ArrayRows(Block(form(X), y, weights, NOTHING)), 3, spread)
    X[:, 0] -= 1e8
    scatter = np.array([np.atleast_2d(np.cov(X.T, fweights=weights * (y == k), ddof=0)) for k in range(3)])
    scatter *= np.bincount(y, weights)[:, None, None]
    expected = {"pooled": scatter.sum(axis=0)[None], "class": scatter, "diagonal": scatter.diagonal(0, 1, 2)}
    assert_allclose(found.scatter, expected[spread], atol=1e-5, rtol=1e-8)


def test_float32_sums_are_exact_to_double_precision():
    X = (np.random.default_rng(0).normal(size=(300_000, 3)) + 2e4).astype(np.float32)
    found = class_moments(ArrayRows(Block(X, np.zeros(len(X), np.int32), NOTHING, NOTHING)), 1, "pooled")
    assert_allclose(found.scatter[0].diagonal() / len(X), X.astype(float).var(axis=0), rtol=1e-11)


@pytest.mark.parametrize("dtype", [bool, np.int8, np.int64, np.float32, float, "U3", "S3", object])
@pytest.mark.parametrize("n_rows", [20, 5000])
def test_labels_of_any_type(dtype, n_rows):
    y = np.random.default_rng(0).integers(-20, 20, n_rows).astype(dtype)
    classes, codes = encode_labels(y)
    assert_array_equal(classes, np.unique(y))
    assert classes.dtype == y.dtype
    assert_array_equal(classes[codes], y)
