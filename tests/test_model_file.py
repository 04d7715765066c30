import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.covariance import OAS

import fisherline as fl
from fisherline import language
from fisherline.store import model_file
from fisherline.store.atomic import atomic_output
from fisherline.store.records import pack, unpack
from tests.fixtures.cases import SENTENCES, TAGS, TEXTS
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


def odd_models():
    """Fits whose state is unusual in some way."""
    (X, y), (frame, labels) = blobs(60, 3), mixed_frame(60)
    frame = frame.with_columns(empty=pl.lit(None, pl.Float64), same=1, name=pl.int_range(60).cast(pl.String) + "x")
    LDA, QDA, positive = fl.LinearDiscriminantAnalysis, fl.QuadraticDiscriminantAnalysis, np.abs(X)
    streams = [LDA(), QDA(), fl.LeastSquaresClassifier(), fl.GaussianNB(), fl.NaiveBayes(), fl.BernoulliNB()]
    for model in [*streams, fl.MultinomialNB(alpha=0), fl.SGDClassifier(), fl.Perceptron(standardize=False)]:
        yield clone(model).partial_fit(positive[:1], y[:1])
        yield clone(model).partial_fit(positive[y < 2], y[y < 2], classes=[0, 1, 2, 3])
        yield clone(model).fit(positive.astype(np.float32), y > 0)
        yield clone(model).fit(0 * X, y)
        yield clone(model).fit(frame.drop("day"), labels, sample_weight=(labels != "ant").to_numpy())
    for model in (LDA(priors=[0, 1, 0]), LDA(rank=1, unbiased=True), LDA(shrinkage="auto"), QDA(shrinkage="auto")):
        yield model.fit(X, y)
    for family in ("gaussian", "quasibinomial", "gamma", "tweedie", "negative-binomial", "inverse-gaussian"):
        yield fl.GLM(family).fit(frame, y % 2 if family == "quasibinomial" else y**3 + 1)
    yield fl.GLM("binomial", firth=True).fit(X, X[:, 0] > 0)
    yield fl.LogisticRegression(C=np.inf, fit_intercept=False).fit(X, X[:, 0] > 0)
    yield fl.LogisticRegressionCV(Cs=2, cv=2, l1_ratios=[0, 1], refit=False, use_legacy_attributes=False).fit(X, y)
    for reduction in (fl.OneVsRestClassifier, fl.OneVsOneClassifier):
        for member in (QDA(), fl.SGDClassifier("modified_huber", max_iter=2), fl.LogisticRegression()):
            yield reduction(member).fit(X, y > 0)
            yield fl.decide(reduction(member), X, y, folds=2, costs={1: 3})
    for model in (fl.GaussianNB(), fl.Perceptron(max_iter=2)):
        for goal in ({"precision": 0.5}, {"threshold": 0.2}, {"costs": {1: 5}}, {"calibrate": True}):
            yield fl.decide(clone(model), X, y % 2, folds=2, **goal)
    for form in ("tied", "diag", "spherical"):
        yield fl.GaussianMixture(2, covariance_type=form, max_iter=0).fit(frame["size", "mass"])
    for classifier in (None, fl.MultinomialNB(), fl.OneVsOneClassifier(fl.LogisticRegression())):
        yield fl.TextClassifier(classifier).fit(TEXTS, [0, 1, 2] * 4)
    yield fl.decide(fl.TextClassifier(), TEXTS, [0, 1] * 6, folds=2, calibrate=True)
    yield language.TopicModel(1, method="plsa").fit(TEXTS)
    yield language.HiddenMarkovModel().fit(SENTENCES, TAGS)
    yield language.HiddenMarkovModel.from_parameters([1], [[1]], [[0.5, 0.5]])
    yield language.NgramModel(1, "interpolation").fit(TEXTS)
    yield language.WordVectors(2, min_count=1, epochs=1).fit(TEXTS)


@pytest.mark.filterwarnings("ignore")
def test_the_checks_on_loading_refuse_no_model_that_was_fitted(tmp_path):
    refused = []
    for model in odd_models():
        fl.save(model, tmp_path / "model")
        try:
            fl.load(tmp_path / "model")
        except fl.InputError as error:
            refused.append((model, error.__cause__))
    assert not refused


def test_an_array_is_saved_once_and_keeps_its_order():
    weights, arrays = np.asfortranarray(np.arange(6, dtype=np.float32).reshape(2, 3)), {}
    first, second, row = unpack(pack([weights, weights, weights[:1]], arrays, ()), arrays, None)
    assert len(arrays) == 2
    assert np.isfortran(first)
    assert first.tolist() == second.tolist() == [*row.tolist(), [3, 4, 5]]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    def interrupted():
        with atomic_output(tmp_path / "file") as stream:
            stream.write(b"half")
            raise KeyboardInterrupt

    (tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
