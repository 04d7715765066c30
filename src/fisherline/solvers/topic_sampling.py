"""Latent Dirichlet allocation by collapsed Gibbs sampling.

A token takes topic k with a chance proportional to (n[document, k] + alpha[k]) (n[word, k] + beta) / (n[k] + V beta),
where the counts leave that token out. A few rounds of EM place the tokens first, which saves over a hundred sweeps.
The topics are the counts averaged over the later sweeps.

Documents and words are each dealt into P groups. The P cells of a diagonal of that grid share no document and no word,
so threads sample them at once. Each cell follows n[k] for itself, and they are reconciled after the diagonal.
"""

from typing import Any, NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.draws import first_count, random_share
from fisherline.compiled.jit import Codes, OutCodes, OutPositions, OutSingles2, Singles, inline, kernel
from fisherline.compiled.lanes import (
    STEP,
    WIDTH,
    claim,
    fma,
    lane,
    load,
    padded_rows,
    preceding,
    spread,
    store,
    total,
    where_positive,
)
from fisherline.compiled.simd import address_of
from fisherline.rows.progress import tracked
from fisherline.rows.threads import ordered_map, single_blas
from fisherline.solvers.topic_rounds import Topics, climb_topics, padded

# Counts are float32, which holds every whole number up to this.
MOST_COUNTED = 1 << 24

_FIRST_PRIORS = 0.1, 0.01
_EM_ROUNDS = 15
_LEARN_EVERY = 4
_MOST_AVERAGED = 16
_CELL_TOKENS = 20_000
_MOST_GROUPS = 32
_STRETCHES = 16
_LEAST_STRETCH = 1000


class Allocation(NamedTuple):
    """Mean counts (words, K) and the two priors."""

    counts: Array
    topic_prior: Array
    word_prior: float


class _Chain:
    def __init__(self, matrix: Any, n_topics: int, generator: np.random.Generator) -> None:
        self.n_topics, self.generator = n_topics, generator
        self.lengths, frequencies = (matrix.sum(axis=axis).astype(np.int64) for axis in (1, 0))
        n_tokens = int(self.lengths.sum())
        self.n_groups = n_groups = min(_MOST_GROUPS, 1 << (n_tokens // _CELL_TOKENS).bit_length() // 2)
        entries = matrix.T.tocsr().tocoo()
        cells = _dealt(self.lengths, n_groups)[entries.col] * n_groups + _dealt(frequencies, n_groups)[entries.row]
        order, copies = np.argsort(cells, kind="stable"), entries.data.astype(np.int64)
        self.words, self.documents = (np.repeat(each[order].astype(np.int32), copies[order]) for each in entries.coords)
        self.bounds = np.append(0, np.cumsum(np.bincount(cells, copies, n_groups**2))).astype(np.int64)
        self.topics = np.zeros(n_tokens, np.int32)
        # `_sample` counts through the topics lane by lane. Rounding can land it on padding, or past the end.
        lane_order = np.arange(len(padded(0, n_topics))).reshape(-1, WIDTH).T.ravel()
        real = np.maximum.accumulate(np.where(lane_order < n_topics, np.arange(len(lane_order)), 0))
        self.topic_at = lane_order[np.append(real, real[-1])].astype(np.int32)

    def start(self, found: Topics) -> None:
        """Draw each token's topic from the result of EM, whose arrays then hold the counts."""
        self.by_document, self.by_word, self.sizes = found
        self.sweep(np.zeros(self.n_topics), 0.0, counting=False)
        self.by_document[:] = self.by_word[:] = 0
        self.sizes = np.zeros(len(self.sizes), np.int64)
        _count(self.documents, self.words, self.topics, self.by_document, self.by_word, self.sizes)

    def sweep(self, topic_prior: Array, word_prior: float, counting: bool = True) -> None:
        priors, count = (padded(topic_prior, self.n_topics), word_prior), first_count(self.generator)
        state = self.documents, self.words, self.topics, self.by_document, self.by_word

        def sample(cell: int) -> Array:
            scratch = padded_rows(4, self.n_topics)
            scratch[0] = self.sizes + len(self.by_word) * word_prior
            scratch[0, self.n_topics :] = np.inf
            start, stop = self.bounds[cell : cell + 2]
            _sample(*state, start, stop, *priors, self.topic_at, float(counting), count, scratch)
            return scratch[1].astype(np.int64)

        n = self.n_groups
        for shift in range(n):
            cells = [group * n + (group + shift) % n for group in range(n)]
            self.sizes = self.sizes + sum(ordered_map(sample, cells) if n > 1 else map(sample, cells))


def _dealt(sizes: Array, n_groups: int) -> Array:
    """Groups of neighbours, with about equal totals."""
    return ((np.cumsum(sizes) - sizes) * n_groups // (sizes.sum() + 1)).astype(np.uint16)


def sample_topics(
    matrix: Any, n_topics: int, topic_prior: Any, word_prior: float | None, sweeps: int, generator: np.random.Generator
) -> Allocation:
    """`matrix` holds whole counts, documents by words. A prior of None is learned."""
    alpha = np.zeros(n_topics) + (_FIRST_PRIORS[0] if topic_prior is None else topic_prior)
    beta = _FIRST_PRIORS[1] if word_prior is None else word_prior
    with single_blas():
        chain = _Chain(matrix, n_topics, generator)
        # Under larger priors than these, EM would make all topics alike.
        opening = np.minimum(alpha, _FIRST_PRIORS[0]), min(beta, _FIRST_PRIORS[1])
        climb = climb_topics(matrix, n_topics, opening, generator, share_steps=2, max_iter=_EM_ROUNDS, tol=0)
        chain.start(climb.parameters)
        averaged = range(sweeps, sweeps // 2, -max(2, sweeps // (2 * _MOST_AVERAGED)))
        counts = np.zeros_like(chain.by_word)
        for sweep in tracked(range(1, sweeps + 1), "Sampling topics", sweeps):
            chain.sweep(alpha, beta)
            if sweep in averaged:
                counts += chain.by_word
            if topic_prior is None and sweep % _LEARN_EVERY == 0:
                alpha = _likeliest_topic_prior(chain.by_document, chain.lengths, alpha)
            if word_prior is None and sweep % (2 * _LEARN_EVERY) == 0:
                beta = _likeliest_word_prior(chain.by_word, chain.sizes, beta)
    return Allocation(counts[:, :n_topics] / len(averaged), alpha, beta)


def _rise(counts: Array, prior: Any) -> Array:
    from scipy.special import digamma

    return digamma(counts + prior) - digamma(prior)


def _likeliest_topic_prior(counts: Array, lengths: Array, prior: Array) -> Array:
    """Minka's fixed point for a Dirichlet-multinomial, under a weak gamma prior that keeps it finite and positive."""
    width, places = counts.shape[1], np.flatnonzero(counts != 0)
    keys, times = np.unique(counts.take(places).astype(np.int64) * width + places % width, return_counts=True)
    (values, topics), (lengths, repeats) = np.divmod(keys, width), np.unique(lengths, return_counts=True)
    for _ in range(5):
        gains = np.bincount(topics, times * _rise(values, prior[topics]), len(prior))
        prior = (prior * gains + 0.1) / (repeats @ _rise(lengths, prior.sum()) + 1)
    return prior


def _likeliest_word_prior(counts: Array, sizes: Array, prior: float) -> float:
    """The same for one value that all words share."""
    values, times = np.unique(counts.take(np.flatnonzero(counts != 0)), return_counts=True)
    for _ in range(10):
        gain = times @ _rise(values.astype(np.float64), prior)
        prior = (prior * gain + 0.1) / (len(counts) * _rise(sizes, len(counts) * prior).sum() + 10)
    return float(prior)


@kernel
def _count(
    documents: Codes, words: Codes, topics: Codes, by_document: OutSingles2, by_word: OutSingles2, sizes: OutPositions
) -> None:
    for i in range(len(topics)):
        by_document[documents[i], topics[i]] += 1
        by_word[words[i], topics[i]] += 1
        sizes[topics[i]] += 1


@inline
def _add(
    documents: Array, words: Array, topics: Array, by_document: Array, by_word: Array, scratch: Array, i: int, step: Any
) -> None:
    at = np.uint64(i)
    k = np.uint32(topics[at])
    by_document[np.uint32(documents[at]), k] += step
    by_word[np.uint32(words[at]), k] += step
    scratch[1, k] += step


@kernel
def _sample(
    documents: Codes,
    words: Codes,
    topics: OutCodes,
    by_document: OutSingles2,
    by_word: OutSingles2,
    start: int,
    stop: int,
    topic_prior: Singles,
    word_prior: float,
    topic_at: Codes,
    unit: float,
    count: int,
    scratch: OutSingles2,
) -> None:
    """A token adds `unit` to the counts. The rows of `scratch` are n + V beta, the change in n, and two spare ones.

    A draw is a long chain of instructions, and the next token's would wait for it. So a large cell is cut into
    stretches, and a token from each is lifted, drawn and put back together. They seldom share a word or a document.
    """
    size, zero, one, beta = by_word.strides[0], spread(0.0), spread(1.0), spread(np.float32(word_prior))
    sizes, alpha, step = address_of(scratch), address_of(topic_prior), np.float32(unit)
    changes, inverses, running = sizes + size, sizes + 2 * size, sizes + 3 * size
    first_document, first_word = address_of(by_document), address_of(by_word)
    stretch = (stop - start) // min(_STRETCHES, 1 + (stop - start) // _LEAST_STRETCH) + 1
    for turn in range(start, min(start + stretch, stop)):
        tokens = range(turn, stop, stretch)
        for i in tokens:
            _add(documents, words, topics, by_document, by_word, scratch, i, -step)
        for j in range(0, size, STEP):
            store(inverses + j, one / (load(sizes + j) + load(changes + j)))
        for i in tokens:
            at, ahead = np.uint64(i), np.uint64(min(i + 1, stop - 1))
            claim(first_document + documents[ahead] * size, size)
            own, other, mass = first_document + documents[at] * size, first_word + words[at] * size, zero
            for j in range(0, size, STEP):
                mass = fma(load(own + j) + load(alpha + j), (load(other + j) + beta) * load(inverses + j), mass)
                store(running + j, mass)
            goal, passed = total(mass) * spread(random_share(count + i)) - preceding(mass), zero
            for j in range(0, size, STEP):
                passed = passed + where_positive(load(running + j) - goal, zero, one)
            topics[at] = topic_at[np.uint32(lane(total(passed), 0))]
        for i in tokens:
            _add(documents, words, topics, by_document, by_word, scratch, i, step)
