import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import multiclass
from sklearn.datasets import make_multilabel_classification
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


@pytest.mark.parametrize("unbiased", [False, True])
def test_all_pairs_at_once_equal_each_pair_alone(unbiased):
    X, y = blobs(n_classes=5)
    model = fl.OneVsOneClassifier(fl.LinearDiscriminantAnalysis(unbiased=unbiased)).fit(X * [1e-6, 1, 1, 1, 1e6], y)
    assert_allclose(model.members_.weights, np.vstack([member.coef_ for member in model.estimators_]), rtol=1e-9)
    assert_allclose(model.members_.intercept, [member.intercept_[0] for member in model.estimators_], rtol=1e-9)


def test_a_singular_pair_is_reported():
    X, y = blobs(n_classes=4)
    X[y < 2, 0] = 1
    with pytest.warns(fl.DataWarning, match="In 1 of 6 members: Constant, so left out: column 1"):
        fl.OneVsOneClassifier(fl.LinearDiscriminantAnalysis()).fit(X, y)


@pytest.mark.parametrize("member", [fl.LogisticRegression(), fl.GaussianNB(), SVC()], ids=repr)
@pytest.mark.parametrize(("n_labels", "form"), [(2, np.asarray), (4, scipy.sparse.csr_matrix)])
def test_several_labels_as_in_scikit_learn(member, n_labels, form):
    X, Y = make_multilabel_classification(200, 6, n_classes=n_labels, n_labels=1, random_state=0)
    ours, peer = fl.OneVsRestClassifier(member).fit(X, form(Y)), multiclass.OneVsRestClassifier(member).fit(X, Y)
    assert ours.multilabel_
    assert_array_equal(ours.predict(X), peer.predict(X))
    assert ours.score(X, form(Y)) == peer.score(X, Y)
    if hasattr(peer, "predict_proba"):
        assert_allclose(ours.predict_proba(X), peer.predict_proba(X), atol=1e-6)
    assert ours.fit(X, Y[:, 0]).predict(X).shape == (200,)


def test_labels_that_never_vary_or_are_not_marks(tmp_path):
    X, y = blobs()
    with pytest.warns(fl.DataWarning, match="label '1'"):
        model = fl.OneVsRestClassifier(fl.GaussianNB()).fit(X, np.c_[y == 0, y >= 0, y < 0])
    assert (model.predict_proba(X)[:, 1:] == [1, 0]).all()
    with pytest.raises(fl.InputError, match="several labels"):
        fl.save(model, tmp_path / "model")
    with pytest.raises(fl.InputError, match="only 0 and 1"):
        model.fit(X, np.c_[y, y])
