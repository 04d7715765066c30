import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal

import fisherline as fl
from fisherline.language import HiddenMarkovModel as HMM

MOVES = [[0.9, 0.1], [0.2, 0.8]]


def planted(kind):
    if kind == "discrete":
        return HMM.from_parameters([0.5, 0.5], MOVES, [[0.7, 0.2, 0.1], [0.1, 0.1, 0.8]])
    covariances = [[[1, 0.6], [0.6, 1]], [[2, 0], [0, 0.5]]]
    return HMM.from_parameters([0.5, 0.5], MOVES, means=[[0, 0], [2, -1]], covariances=covariances)


def drawn(kind, count=10, length=300):
    return tuple(zip(*(planted(kind).sample(length, seed) for seed in range(count)), strict=True))


def test_the_textbook_example():
    emissions = [[0.5, 0.4, 0.1], [0.1, 0.3, 0.6]]
    names = {"symbols": ["normal", "cold", "dizzy"], "states": ["well", "ill"]}
    model = HMM.from_parameters([0.6, 0.4], [[0.7, 0.3], [0.4, 0.6]], emissions, **names)
    days = [names["symbols"], []]
    assert model.predict(days) == [["well", "well", "ill"], []]
    assert np.exp(model.score(days)) == pytest.approx(0.007696 + 0.028584)
    assert model.predict_proba(days)[0][2, 1] == pytest.approx(0.028584 / 0.03628)
    assert model.predict([]) == model.predict_proba([]) == []
    assert model.score([["normal", "never seen"]]) == pytest.approx(model.score([["normal"]]))


def test_counting():
    model = HMM().fit(["aab", "", "ba"], ["XXY", "", "XY"])
    assert_allclose(model.start_, [1, 0], atol=1e-20)
    assert_allclose(model.transitions_, [[1 / 3, 2 / 3], [0.5, 0.5]])
    assert_allclose(model.emissions_, [[2 / 3, 1 / 3], [0.5, 0.5]])
    assert_allclose(HMM(smoothing=1).fit(["aab", "ba"], ["XXY", "XY"]).start_, [0.75, 0.25])
    points, states = drawn("gaussian")
    ones = np.concatenate(points)[np.concatenate(states) == 1]
    model = HMM(emissions="gaussian").fit(points, states)
    assert_allclose(model.covariances_[1], np.cov(ones.T, bias=True))
    densities = [multivariate_normal(model.means_[k], model.covariances_[k]).pdf(ones[0]) for k in (0, 1)]
    assert model.score([ones[:1]]) == pytest.approx(np.log(model.start_ @ densities))


@pytest.mark.parametrize("kind", ["discrete", "gaussian"])
def test_baum_welch_recovers_a_planted_model_and_saves_it(kind, tmp_path):
    sequences, _ = drawn(kind, 30)
    model = HMM(2, kind).fit(sequences)
    assert model.converged_
    assert np.diff(model.history_).min() > -1e-8
    assert model.score(sequences) > planted(kind).score(sequences)
    assert_allclose(np.sort(np.diag(model.transitions_)), [0.8, 0.9], atol=0.03)
    fl.save(model, tmp_path / "m")
    loaded = fl.load(tmp_path / "m")
    assert loaded.predict(sequences) == model.predict(sequences)
    assert loaded.summary().text() == model.summary().text()


@pytest.mark.parametrize("kind", ["discrete", "gaussian"])
def test_rounds_equal_hmmlearn(kind):
    hmm = pytest.importorskip("hmmlearn.hmm")
    sequences, first = drawn(kind, 3, 100)[0], planted(kind)
    model = HMM(2, kind, max_iter=4, tol=0).fit(sequences, init=first)
    common = {"n_iter": 4, "tol": 0, "init_params": ""}
    if kind == "discrete":
        peer = hmm.CategoricalHMM(2, **common)
        peer.emissionprob_ = first.emissions_
    else:
        peer = hmm.GaussianHMM(2, "full", covars_prior=0, **common)
        peer.means_, peer.covars_ = first.means_, first.covariances_
    peer.startprob_, peer.transmat_ = first.start_, first.transitions_
    X = np.concatenate(sequences).reshape(300, -1)
    peer.fit(X, [100] * 3)
    assert_allclose(model.history_, list(peer.monitor_.history))
    assert_allclose(model.transitions_, peer.transmat_)
    assert_array_equal(np.concatenate(model.predict(sequences)), peer.predict(X, [100] * 3))


@pytest.mark.parametrize("kind", ["discrete", "gaussian"])
@pytest.mark.parametrize("sequence", [[0, 1, 0], [1], [1, 1, 1, 1]])
def test_more_states_than_the_data_can_fill(kind, sequence):
    model = HMM(5, kind).fit([sequence])
    for rows in (model.start_, model.transitions_, model.predict_proba([[1, 0, 0, 1]])[0]):
        assert_allclose(rows.sum(axis=-1), 1)
    assert np.isfinite(model.score([[1, 1, 0, 0]]))


@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_units_and_origin_change_nothing(covariance):
    sequences, _ = drawn("gaussian", 2)
    moved = [each * [1e-6, 1e3] + [1, 1e9] for each in sequences]
    model = HMM(2, "gaussian", covariance=covariance, n_init=1)
    assert model.fit(sequences).predict(sequences) == model.fit(moved).predict(moved)
    assert (model.covariances_[0, 0, 1] == 0) == (covariance == "diagonal")


def test_zeros_in_the_start_stay_and_smoothing_still_climbs():
    first = HMM.from_parameters([1, 0], [[0.5, 0.5], [0, 1]], [[0.6, 0.4], [0.4, 0.6]], symbols="ab")
    model = HMM(smoothing=0.5).fit(["aaabab", "aabbb"], init=first)
    assert model.transitions_[1, 0] == model.start_[1] == 0
    assert np.diff(model.history_).min() > -1e-12


def test_threads_change_nothing(monkeypatch):
    sequences, histories = drawn("discrete", 8, 5000)[0], []
    for count in "13":
        monkeypatch.setenv("FISHERLINE_NUM_THREADS", count)
        histories.append(HMM(3, max_iter=3, tol=0, n_init=1).fit(sequences).history_)
    assert_array_equal(*histories)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: HMM().fit([0, 1, 0]), "list of sequences"),
        (lambda: HMM().fit([[]]), "empty"),
        (lambda: HMM().fit([[0.5, 1.5]]), "gaussian"),
        (lambda: HMM().fit(["ab", "abc"], ["XY", "XY"]), "Sequence 2 has 3 steps and 2 states"),
        (lambda: HMM(2, "gaussian").fit([[0, np.nan]]), "NaN"),
        (lambda: HMM().fit([[0, 7]], init=planted("discrete")), "symbols 7"),
        (lambda: planted("discrete").predict([["0"]]), "symbols are like"),
        (lambda: planted("gaussian").predict([[1, 2, 3]]), "vector of 2"),
        (lambda: HMM.from_parameters([1, 0], np.eye(3), np.eye(2)), "transitions must"),
        (lambda: HMM.from_parameters([1], [[1]], means=[0], covariances=[-1]), "positive definite"),
        (lambda: HMM.from_parameters([1, 0], np.eye(2), np.eye(2)).predict([[0, 1]]), "probability zero"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(fl.InputError, match=message):
        call()
