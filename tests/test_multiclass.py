import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import multiclass
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import fisherline as fl
from fisherline.rules.derived import Coupled
from fisherline.rules.linear import LinearRule
from tests.support import blobs

MEMBERS = [
    fl.LinearDiscriminantAnalysis(),
    fl.QuadraticDiscriminantAnalysis(),
    fl.LeastSquaresClassifier(1.0),
    fl.MultinomialNB(),
    fl.LogisticRegression(C=3),
    fl.LogisticRegression(l1_ratio=1),
    SVC(),
]


@pytest.mark.parametrize("member", MEMBERS, ids=repr)
@pytest.mark.parametrize("name", ["OneVsRestClassifier", "OneVsOneClassifier"])
@pytest.mark.parametrize("n_classes", [2, 5])
def test_equals_scikit_learns_wrapper(member, name, n_classes):
    X, y = blobs(400, 4, n_classes)
    X = X - X.min()
    ours, peer = (getattr(module, name)(member).fit(X, y) for module in (fl, multiclass))
    assert_array_equal(ours.predict(X), peer.predict(X))
    assert len(ours.estimators_) == len(peer.estimators_)
    assert_array_equal(ours.estimators_[-1].predict(X), peer.estimators_[-1].predict(X))
    if n_classes > 2 and hasattr(member, "decision_function"):
        assert_allclose(ours.decision_function(X), peer.decision_function(X), atol=1e-6)
    if hasattr(peer, "predict_proba"):
        assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-6)


def test_linear_members_are_one_matrix():
    assert fl.OneVsOneClassifier(fl.LinearDiscriminantAnalysis()).fit(*blobs(n_classes=5)).members_.weights.shape == (
        10,
        5,
    )


def test_coupling_minimises_its_objective():
    margins, (first, second) = np.random.default_rng(0).normal(size=6), np.triu_indices(4, 1)
    found = np.exp(Coupled(LinearRule(np.zeros((6, 1)), margins), 4).scores(np.zeros((1, 1)))[0])
    wins = scipy.special.expit(margins)

    def disagreement(logs):
        p = scipy.special.softmax(logs)
        return np.square(wins * p[first] - (1 - wins) * p[second]).sum()

    assert_allclose(
        found / found.sum(),
        scipy.special.softmax(scipy.optimize.minimize(disagreement, np.zeros(4), tol=1e-12).x),
        1e-5,
    )


def test_foreign_members_work_but_are_not_saved(tmp_path):
    X, y = blobs()
    model = fl.OneVsOneClassifier(DecisionTreeClassifier()).fit(X, y)
    assert_array_equal(model.predict_proba(X).argmax(axis=1), y)
    with pytest.raises(fl.InputError, match="DecisionTreeClassifier"):
        fl.save(model, tmp_path / "model")


@pytest.mark.parametrize("wrapper", [fl.OneVsRestClassifier, fl.OneVsOneClassifier])
def test_a_stream_equals_one_fit(wrapper):
    X, y = blobs()
    model = wrapper(fl.GaussianNB()).fit(X[:100], y[:100]).partial_fit(X[100:], y[100:])
    assert_allclose(model.predict_proba(X), wrapper(fl.GaussianNB()).fit(X, y).predict_proba(X), atol=1e-9)
