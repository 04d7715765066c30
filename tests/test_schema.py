import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as Peer

from fisherline import DataWarning, InputError, Recipe
from fisherline import LinearDiscriminantAnalysis as LDA
from fisherline.arrays import Csr, as_dense
from fisherline.rows.source import NOTHING
from fisherline.tables.encoding import encode
from fisherline.tables.frames import as_frame
from tests.support import blobs, mixed_frame


def features(frame, query=None, **choices):
    schema = Recipe(**choices).fit(as_frame(frame), NOTHING)
    return schema, encode(schema, as_frame(frame if query is None else query)).X


def test_a_frame_equals_its_dummies():
    X, y = mixed_frame()
    plain = X.to_pandas()
    plain["day"] = (plain["day"] - pd.Timestamp(0)).dt.days
    plain["absent"] = plain["mass"].isna()
    plain = pd.get_dummies(plain.fillna({"mass": 0, "colour": "none"}), drop_first=True).to_numpy(float)
    expected = Peer().fit(plain, y).predict_proba(plain)
    forms = [X, X.lazy(), X.to_arrow(), X.to_pandas(), X.to_pandas().convert_dtypes(), X.to_pandas().astype(object)]
    forms += [X.cast({"colour": pl.Categorical}), X.to_pandas().astype({"colour": "category"})]
    for form in forms:
        model = LDA().fit(form, y)
        assert model.diagnostics_ == ()
        assert_allclose(model.predict_proba(form), expected, atol=1e-9)
        assert_allclose(model.predict_proba(X), expected, atol=1e-9)


def test_columns_are_matched_by_name():
    X, y = mixed_frame()
    model = LDA().fit(X, y)
    shuffled = X.select(X.columns[::-1]).rename(str.upper).with_columns(pl.col("COLOUR").str.to_uppercase(), other=1)
    assert_allclose(model.predict_proba(shuffled), model.predict_proba(X))
    with pytest.raises(InputError, match="not here: 'mass'"):
        model.predict(X.drop("mass"))


def test_an_unseen_level_scores_as_the_average_level():
    X, y = mixed_frame()
    model, row = LDA().fit(X, y), X[:1]
    with pytest.warns(DataWarning, match="'shop'.*1 row: 'Lima'"):
        found = model.decision_function(row.with_columns(shop=pl.lit("Lima")))
    expected = model.decision_function(pl.concat([row] * len(X)).with_columns(X["shop"])).mean(axis=0)
    assert_allclose(found[0], expected)


def test_a_gap_that_training_never_saw_gets_the_mean():
    X, y = blobs()
    model = LDA().fit(pd.DataFrame(X), y)
    with pytest.warns(DataWarning, match="missing"):
        assert_allclose(model.predict_proba(pd.DataFrame(X[:1] * np.nan)), model.predict_proba(X.mean(axis=0)[None]))
    with pytest.raises(InputError, match="NaN"):
        model.predict(X[:1] * np.nan)


def test_sparse_encoding_equals_dense():
    random = np.random.default_rng(0)
    frame = pl.DataFrame({"x": random.normal(size=3000), "g": random.integers(100, size=3000).astype(str)})
    query = frame.with_columns(pl.col("g").replace("7", "new"))
    schema, X = features(frame, query, interactions=["x:g"])
    assert isinstance(X, Csr)
    assert_allclose(as_dense(X)[:300], encode(schema, as_frame(query[:300])).X)
    assert_allclose(as_dense(X)[:, 101:].sum(axis=1), frame["x"])


def test_identifiers_and_unused_levels_are_left_out():
    X, y = mixed_frame()
    X = X.with_columns(
        pl.Series("code", [f"c{i}" for i in range(len(X))]), pl.col("shop").cast(pl.Enum(["Rome", "北京", "Oslo"]))
    )
    with pytest.warns(DataWarning, match="'code' is left out"):
        model = LDA().fit(X, y)
    assert model.feature_names()[-2:] == ["shop=北京", "shop=Oslo"]


def test_too_many_levels_are_refused():
    with pytest.raises(InputError, match="limit is 50,000"):
        features(pl.DataFrame({"g": np.arange(60_000).repeat(2).astype(str)}))


def test_polynomial_basis():
    X = blobs(width=2)[0]
    schema, found = features(pl.DataFrame(X, ["a", "b"]), basis="poly")
    a, b = ((X - X.mean(axis=0)) / X.std(axis=0)).T
    assert schema.feature_names == ["a", "b", "a^2", "a*b", "b^2"]
    assert_allclose(found, np.c_[X, a * a, a * b, b * b])


def test_spline_basis_spans_natural_splines_and_extends_them_straight():
    x = np.linspace(0, 10, 201)
    schema, found = features(pl.DataFrame({"x": x}), basis="spline")
    knots = np.r_[schema.basis.table[:, 1], schema.basis.table[0, 2:]] * x.std() + x.mean()
    spline, inside = CubicSpline(knots, [1, -2, 3, 0, 5], bc_type="natural"), np.clip(x, knots[0], knots[-1])
    wanted, design = spline(inside) + spline(inside, 1) * (x - inside), np.c_[np.ones(len(x)), found]
    assert_allclose(design @ np.linalg.lstsq(design, wanted)[0], wanted, atol=1e-9)


@pytest.mark.parametrize("basis", ["poly", "spline", "rbf:20"])
def test_a_basis_learns_a_ring(basis):
    X = np.random.default_rng(0).normal(size=(1000, 2))
    y = np.arange(1000) % 2
    X = X / np.hypot(*X.T)[:, None] * (1 + y[:, None] + np.random.default_rng(1).normal(0, 0.1, (1000, 1)))
    assert LDA().fit(X[:500], y[:500], schema=Recipe(basis=basis)).score(X[500:], y[500:]) > 0.95


def test_models_with_a_basis_merge_through_a_shared_schema():
    X, y = mixed_frame()
    first = LDA().fit(X[:200], y[:200], schema=Recipe(basis="spline"))
    with pytest.raises(InputError, match="one schema"):
        first.merge(LDA().fit(X[200:], y[200:], schema=Recipe(basis="spline")))
    first.merge(LDA().fit(X[200:], y[200:], schema=first.schema_))
    assert_allclose(first.predict_proba(X), LDA().fit(X, y, schema=first.schema_).predict_proba(X), atol=1e-8)
