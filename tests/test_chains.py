"""Viterbi and forward-backward against enumeration."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from fisherline.errors import InputError
from fisherline.solvers.chains import viterbi
from fisherline.solvers.forward_backward import forward_backward


def random_chain(n_states, length, spread, zeros, seed):
    random = np.random.default_rng(seed)
    rows = random.random((n_states + 1, n_states)) * (random.random((n_states + 1, n_states)) >= zeros)
    rows[np.arange(n_states + 1), np.arange(n_states + 1) % n_states] += 0.1
    rows /= rows.sum(axis=1, keepdims=True)
    return rows[-1], rows[:-1], random.normal(size=(length, n_states)) * spread


@pytest.mark.parametrize(("n_states", "length"), [(1, 3), (2, 1), (2, 9), (3, 6), (8, 3), (11, 3)])
@pytest.mark.parametrize(("spread", "zeros"), [(1, 0), (1, 0.6), (150, 0.6), (900, 0), (900, 0.6)])
def test_equal_to_enumeration(n_states, length, spread, zeros):
    for seed in range(4):
        start, transitions, table = chain = random_chain(n_states, length, spread, zeros, seed)
        paths = np.array(list(itertools.product(range(n_states), repeat=length)))
        with np.errstate(divide="ignore"):
            joint = np.log(start[paths[:, 0]]) + np.log(transitions[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
        joint += table[np.arange(length), paths].sum(axis=1)
        weights, visits = np.exp(joint - logsumexp(joint)), np.eye(n_states)[paths]

        path, posterior = viterbi(*chain), forward_backward(*chain)
        assert path.states.tolist() == paths[joint.argmax()].tolist()
        assert path.log_probability == pytest.approx(joint.max())
        assert posterior.log_likelihood == pytest.approx(logsumexp(joint), rel=1e-12)
        assert_allclose(posterior.states, np.einsum("p,ptk->tk", weights, visits), atol=1e-10)
        assert_allclose(posterior.first, posterior.states[0], atol=1e-12)
        pairs = np.einsum("p,pti,ptj->ij", weights, visits[:, :-1], visits[:, 1:])
        assert_allclose(posterior.transitions, pairs, atol=1e-10)


@pytest.mark.parametrize("length", [64, 65, 66, 129, 5000])
def test_long_chains_count_every_step_once(length):
    posterior = forward_backward(*random_chain(5, length, 3, 0, length))
    assert_allclose(posterior.states.sum(axis=1), 1)
    assert_allclose(posterior.transitions.sum(axis=1), posterior.states[:-1].sum(axis=0))
    assert_allclose(posterior.transitions.sum(axis=0), posterior.states[1:].sum(axis=0))


def test_a_state_that_falls_far_behind_can_still_win():
    table = np.array([[0, -800], *[[-5, 0]] * 1000, [0, -800]], float)
    posterior = forward_backward([0.5, 0.5], np.eye(2), table)
    assert posterior.log_likelihood == pytest.approx(np.log(0.5) - 1600)
    assert_allclose(posterior.states[:, 1], 1)


def test_empty_impossible_and_malformed():
    chain = [1, 0], np.eye(2)
    assert viterbi(*chain, np.zeros((0, 2))).states.size == 0
    assert forward_backward(*chain, np.zeros((0, 2))).log_likelihood == 0
    assert viterbi(*chain, [[-np.inf, 0]]).log_probability == -np.inf
    with pytest.raises(InputError, match="probability zero"):
        forward_backward(*chain, [[-np.inf, 0]])
    with pytest.raises(InputError, match="shapes"):
        viterbi(*chain, np.zeros((4, 3)))
    with pytest.raises(InputError, match="add up to 1"):
        viterbi([1, 1], np.eye(2), np.zeros((4, 2)))
