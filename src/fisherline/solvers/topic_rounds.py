"""Topics by EM, and the topics of new documents.

p(word | document) = sum over k of shares[document, k] counts[word, k] / totals[k]. A round first moves the shares
and then the counts, each to its expected value under the other. Both halves are the same pass over the rows of a
sparse matrix, once by document and once by word, so threads share nothing and neither half lowers the likelihood.
Matrices are float32 `padded_rows`, with zeros in the padding.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.elementary import log
from fisherline.compiled.jit import Codes, Out, OutSingles2, Positions, Singles, Singles2, kernel
from fisherline.compiled.lanes import STEP, fma, lane, larger, load, padded_rows, spread, store, total, totals
from fisherline.compiled.simd import address_of
from fisherline.rows.threads import ordered_map
from fisherline.solvers.em import Climb, run_em

# In place of a prior of zero. It keeps products clear of subnormal numbers, on which processors are very slow.
NO_PRIOR = 1e-9

_TASK_WORK = 1 << 20
_MOST_TASKS = 32
_FOLDING_ROUNDS = 50
_FOLDING_CHANGE = 2e-3


class Topics(NamedTuple):
    """shares (documents, K), counts (words, K) with their prior, and the counts' column totals."""

    shares: Array
    counts: Array
    totals: Array


def padded(values: Any, n_topics: int) -> Array:
    """One value for each topic, or one for all, as a padded row."""
    row = padded_rows(1, n_topics)[0]
    row[:n_topics] = values
    return row


def reciprocals(sums: Array) -> Array:
    """1 / sums, and 0 in the padding."""
    return np.divide(1, sums, out=np.zeros(len(sums)), where=sums > 0).astype(np.float32)


class _Entries:
    """A sparse matrix of counts as the kernels read it, with its rows divided into tasks."""

    def __init__(self, matrix: Any, width: int) -> None:
        starts = matrix.indptr.astype(np.int64)
        self.arrays = starts, matrix.indices.astype(np.int32), matrix.data.astype(np.float32)
        work = starts + 4 * np.arange(len(starts))
        n_tasks = min(_MOST_TASKS, 1 << (int(work[-1]) * (width + 32) // _TASK_WORK // 2).bit_length())
        self.spans = list(pairwise(np.searchsorted(work, np.linspace(0, work[-1], n_tasks + 1)).tolist()))

    def each_span(self, task: Any) -> list[Any]:
        return [task(self.spans[0])] if len(self.spans) == 1 else list(ordered_map(task, self.spans))

    def move(self, own: Array, other: Array, scale: Array, prior: Array, as_shares: bool) -> tuple[float, Array]:
        """Update `own` in place. Gives the log-likelihood before that, if `as_shares`, or else the column totals."""

        def task(span: tuple[int, int]) -> tuple[float, Array]:
            starts, sums = self.arrays[0], np.zeros(own.shape[1])
            chances = np.empty(starts[span[1]] - starts[span[0]] + 4)
            scratch = padded_rows(2, own.shape[1])
            return _move(*self.arrays, *span, own, other, scale, prior, as_shares, scratch, chances, sums), sums

        likelihoods, sums = zip(*self.each_span(task), strict=True)
        return sum(likelihoods), np.sum(sums, axis=0)


def climb_topics(
    matrix: Any,
    n_topics: int,
    priors: tuple[Any, float],
    generator: np.random.Generator,
    *,
    share_steps: int = 1,
    **stopping: Any,
) -> Climb[Topics]:
    """From random topics. `matrix` holds counts, documents by words; `priors` are added to shares and to counts.

    The history is the log-likelihood per word. `stopping` goes to `run_em`.
    """
    by_document, by_word = _Entries(matrix, n_topics), _Entries(matrix.T.tocsr(), n_topics)
    topic_prior, word_prior = (padded(prior, n_topics) for prior in priors)
    frequencies = matrix.sum(axis=0).astype(np.float32)
    n_tokens = float(frequencies.sum(dtype=np.float64))

    def start(_: int) -> Topics:
        shares, counts = (padded_rows(size, n_topics) for size in matrix.shape)
        shares[:, :n_topics] = 1 / n_topics
        noise = generator.random((len(counts), n_topics), np.float32) + np.float32(0.01)
        np.multiply(noise, frequencies[:, None], out=counts[:, :n_topics])
        return Topics(shares, counts, counts.sum(axis=0, dtype=np.float64))

    def expect(topics: Topics) -> tuple[float, None]:
        arguments = topics.shares, topics.counts, reciprocals(topics.totals), topic_prior, True
        likelihoods = [by_document.move(*arguments)[0] for _ in range(share_steps)]
        return likelihoods[0] / n_tokens, None

    def maximise(_: None, topics: Topics) -> Topics:
        sums = by_word.move(topics.counts, topics.shares, reciprocals(topics.totals), word_prior, False)[1]
        return topics._replace(totals=sums)

    return run_em(start, expect, maximise, label="Topics", **stopping)


def fold_in(matrix: Any, topics: Array, prior: Array) -> Array:
    """Each document's expected shares of fixed topics, which are p(word | topic) in padded rows by word.

    A token's topic has the chance p(word | k) (prior[k] + the document's other tokens in k), and the tokens are
    visited until those counts settle. A row depends on its own document only.
    """
    n_topics = len(prior)
    entries, counts = _Entries(matrix, 8 * n_topics), padded_rows(matrix.shape[0], n_topics)

    def task(span: tuple[int, int]) -> None:
        longest = np.diff(entries.arrays[0][span[0] : span[1] + 1]).max(initial=0)
        _fold_in(*entries.arrays, *span, topics, padded(prior, n_topics), padded_rows(longest + 1, n_topics), counts)

    entries.each_span(task)
    shares = np.maximum(counts[:, :n_topics], 0) + prior
    return shares / shares.sum(axis=1, keepdims=True)


@kernel
def _move(
    starts: Positions,
    columns: Codes,
    values: Singles,
    first: int,
    last: int,
    own: OutSingles2,
    other: Singles2,
    scale: Singles,
    prior: Singles,
    as_shares: bool,
    scratch: OutSingles2,
    chances: Out,
    sums: Out,
) -> float:
    """Entries are taken four at a time. Past the end of a row its last one repeats, with a count of 0."""
    size, zero, nothing = own.strides[0], spread(0.0), np.float32(0)
    others, scaled, gathered = address_of(other), address_of(scratch), address_of(scratch) + size
    offset = starts[first]
    for row in range(first, last):
        here, end = address_of(own) + row * size, starts[row + 1] - 1
        for j in range(0, size, STEP):
            store(scaled + j, load(here + j) * load(address_of(scale) + j))
            store(gathered + j, zero)
        for at in range(starts[row], end + 1, 4):
            a, b = others + columns[at] * size, others + columns[min(at + 1, end)] * size
            c, d = others + columns[min(at + 2, end)] * size, others + columns[min(at + 3, end)] * size
            p = q = r = s = zero
            for j in range(0, size, STEP):
                x = load(scaled + j)
                p, q = fma(x, load(a + j), p), fma(x, load(b + j), q)
                r, s = fma(x, load(c + j), r), fma(x, load(d + j), s)
            found = totals((p, q, r, s, p, q, r, s))
            for i in range(4):
                chances[np.uint64(at - offset + i)] = lane(found, i)
            inverse = spread(1.0) / found
            p = spread(lane(inverse, 0) * values[at])
            q = spread(lane(inverse, 1) * (values[at + 1] if at + 1 <= end else nothing))
            r = spread(lane(inverse, 2) * (values[at + 2] if at + 2 <= end else nothing))
            s = spread(lane(inverse, 3) * (values[at + 3] if at + 3 <= end else nothing))
            for j in range(0, size, STEP):
                x = fma(p, load(a + j), fma(q, load(b + j), load(gathered + j)))
                store(gathered + j, fma(r, load(c + j), fma(s, load(d + j), x)))
        mass = zero
        for j in range(0, size, STEP):
            x = fma(load(scaled + j), load(gathered + j), load(address_of(prior) + j))
            store(here + j, x)
            mass = mass + x
        if as_shares:
            mass = spread(1.0) / total(mass)
            for j in range(0, size, STEP):
                store(here + j, load(here + j) * mass)
        else:
            for k in range(len(sums)):
                sums[k] += own[np.uint64(row), k]
    likelihood = 0.0
    for at in range((starts[last] - offset) * as_shares):
        likelihood += values[np.uint64(offset + at)] * log(chances[at])
    return likelihood


@kernel
def _fold_in(
    starts: Positions,
    columns: Codes,
    values: Singles,
    first: int,
    last: int,
    topics: Singles2,
    prior: Singles,
    beliefs: OutSingles2,
    counts: OutSingles2,
) -> None:
    """Row i + 1 of `beliefs` is the chance of each topic for the document's word i; row 0 is scratch."""
    size, zero, fresh = counts.strides[0], spread(0.0), address_of(beliefs)
    for row in range(first, last):
        here, length = address_of(counts) + row * size, np.float32(0)
        for at in range(starts[row], starts[row + 1]):
            length += values[at]
            for j in range(0, size, STEP):
                store(fresh + (at - starts[row] + 1) * size + j, zero)
        for visit in range(_FOLDING_ROUNDS):
            moved = zero
            for at in range(starts[row], starts[row + 1]):
                word, belief = address_of(topics) + columns[at] * size, fresh + (at - starts[row] + 1) * size
                # The first visit sees no counts, so that the order of the words starts no bandwagon.
                mass, seen, copies = zero, spread(np.float32(visit > 0)), spread(values[at])
                for j in range(0, size, STEP):
                    rest = larger(load(here + j) - load(belief + j), zero)
                    x = fma(rest, seen, load(address_of(prior) + j)) * load(word + j)
                    store(fresh + j, x)
                    mass = mass + x
                mass = spread(1.0) / total(mass)
                for j in range(0, size, STEP):
                    x = load(fresh + j) * mass
                    change = (x - load(belief + j)) * copies
                    store(belief + j, x)
                    store(here + j, load(here + j) + change)
                    moved = moved + larger(change, zero)
            if lane(total(moved), 0) <= _FOLDING_CHANGE * length:
                break
