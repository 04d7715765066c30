import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fisherline.arrays import Csr
from fisherline.rows.source import NOTHING, ArrayRows, Block
from fisherline.rules.apply import NotFinite, _apply_in_chunks, finish
from fisherline.rules.derived import Sigmoids, Votes
from fisherline.rules.linear import LinearRule
from fisherline.rules.naive import NaiveRule
from fisherline.rules.quadratic import QuadraticRule
from fisherline.summaries import moments
from fisherline.tables.labels import distinct_integers

FORMS = st.sampled_from(
    [np.ascontiguousarray, np.asfortranarray, lambda X: np.c_[X, X][:, : X.shape[1]], lambda X: Csr.of(sp.csr_array(X))]
)
RULES = {
    "linear": lambda draw, K, p: LinearRule(draw((K, p)), draw(K)),
    "triangular": lambda draw, K, p: QuadraticRule(draw((K, p)), np.triu(draw((K, p, p))) / p, draw(K)),
    "diagonal": lambda draw, K, p: QuadraticRule(draw((K, p)), draw((K, p)) / p, draw(K)),
    "binarised": lambda draw, K, p: NaiveRule(draw(K), draw((K, p)), threshold=0.1),
    "votes": lambda draw, K, p: Votes(RULES["linear"](draw, K * (K + 1) // 2, p), K + 1),
    "sigmoids": lambda draw, K, p: Sigmoids(RULES["linear"](draw, K, p)),
}


@pytest.mark.parametrize("name", RULES)
@given(st.integers(1, 600), st.sampled_from([1, 2, 3, 4, 7, 33, 130]), st.integers(1, 14), FORMS)
def test_kernels_agree_with_numpy(name, n_rows, width, count, form):
    draw = np.random.default_rng(n_rows).standard_normal
    X, rule = draw((n_rows, width)), RULES[name](draw, count, width)
    for output in ("scores", "codes", "proba", "log_proba"):
        found = _apply_in_chunks(rule, form(X), output, None, True)
        assert_allclose(found, finish(rule.scores(X), output), rtol=1e-9, atol=1e-9)
    X[n_rows // 2, -1] = np.inf
    with pytest.raises(NotFinite):
        _apply_in_chunks(rule, form(X), "codes", None, True)


@pytest.mark.parametrize("dtype", [np.int8, np.int64, float, "U1", "U2", object, "datetime64[D]"])
def test_labels_keep_their_type(dtype):
    X, labels = np.random.default_rng(0).normal(size=(500, 3)), np.array([7, 8, 9]).astype(dtype)
    found = _apply_in_chunks(LinearRule(np.eye(3), np.zeros(3)), X, "codes", labels, True)
    assert found.dtype == labels.dtype
    assert_array_equal(found, labels[X.argmax(axis=1)])


def test_packed_factors_are_not_pickled():
    rule = RULES["triangular"](np.random.default_rng(0).standard_normal, 3, 20)
    before = len(pickle.dumps(rule))
    rule.compiled(False)
    assert len(pickle.dumps(rule)) == before


@pytest.mark.parametrize("spread", ["pooled", "class", "diagonal"])
def test_moments_without_numba_are_the_same(spread, monkeypatch):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(300, 5)) + 1e6, random.choice([0, 1, 3], 300).astype(np.int32)
    X[:, 2], weights = 0.1, random.integers(3, size=300).astype(float)
    X[weights == 0] = np.nan
    block = Block(X, y, weights, NOTHING)
    monkeypatch.setattr(moments, "is_loaded", lambda: False)
    plain, compiled = moments.class_moments(ArrayRows(block), 4, spread), moments.block_moments(block, 4, spread)
    assert_array_equal(plain.counts, compiled.counts)
    assert_allclose(plain.means, compiled.means, rtol=1e-15)
    assert_allclose(plain.scatter, compiled.scatter, rtol=1e-9)


@pytest.mark.parametrize("values", [[2**63 - 1, 2**63 - 9], [-(2**63), 3 - 2**63], [5] * 9000 + [2]])
def test_integer_labels_at_the_edges(values):
    distinct, codes = distinct_integers(np.array(values))
    assert distinct.tolist() == sorted(set(values))
    assert distinct[codes].tolist() == values
