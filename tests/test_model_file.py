import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import OAS

import fisherline as fl
from fisherline.store import model_file
from fisherline.store.atomic import atomic_output
from tests.support import blobs, mixed_frame


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.fl"
    fl.save(fl.LinearDiscriminantAnalysis().fit(*mixed_frame()), path)
    return path


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_damage_is_found(saved, where, truncate):
    data = bytearray(saved.read_bytes())
    position = int(where * len(data))
    data[position] ^= 0x11
    damaged = saved.with_name("damaged.fl")
    damaged.write_bytes(data[:position] if truncate else data)
    with pytest.raises(fl.InputError, match=r"damaged\.fl"):
        fl.load(damaged)


def test_a_newer_format_is_named(saved, tmp_path, monkeypatch):
    content = model_file.read_model_file(saved)
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 99)
        model_file.write_model_file(tmp_path / "new", content)
    with pytest.raises(fl.InputError, match="newer fisherline"):
        fl.load(tmp_path / "new")


def test_a_file_cannot_name_a_class_of_its_own(saved, tmp_path):
    content = model_file.read_model_file(saved)
    content.metadata["state"]["rule_"]["type"] = "Path"
    model_file.write_model_file(tmp_path / "odd", content)
    with pytest.raises(fl.InputError, match="damaged"):
        fl.load(tmp_path / "odd")


def test_code_is_refused(tmp_path):
    with pytest.raises(fl.InputError, match="OAS"):
        fl.save(fl.LinearDiscriminantAnalysis(covariance_estimator=OAS()).fit(*blobs()), tmp_path / "model")
    assert list(tmp_path.iterdir()) == []


def test_a_loaded_model_merges(saved):
    X, _ = mixed_frame()
    assert_allclose(fl.load(saved).merge(fl.load(saved)).predict_proba(X), fl.load(saved).predict_proba(X), atol=1e-10)


def test_wide_rows_are_not_saved(tmp_path):
    X, y = blobs(200, 2000, 2)
    fl.save(fl.LinearDiscriminantAnalysis(shrinkage="oas").fit(X, y), tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < X.nbytes / 10
    with pytest.raises(fl.InputError, match="more columns than rows"):
        fl.load(tmp_path / "model").partial_fit(X, y)


@pytest.mark.parametrize("dtype", [bool, np.uint8, float, str, bytes, object, "datetime64[D]"])
def test_labels_keep_their_type(dtype, tmp_path):
    X, y = blobs(n_classes=2)
    model = fl.LinearDiscriminantAnalysis().fit(X, y.astype(dtype))
    fl.save(model, tmp_path / "model")
    found = fl.load(tmp_path / "model").predict(X)
    assert_array_equal(found, model.predict(X))
    assert found.dtype.kind == model.classes_.dtype.kind


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def interrupted():
        with atomic_output(tmp_path / "file") as stream:
            stream.write(b"half")
            raise KeyboardInterrupt

    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
