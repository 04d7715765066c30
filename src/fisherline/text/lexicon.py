"""Words of unspaced scripts, found without a dictionary, so that explanations can name whole words.

Inside a word the next character is easy to guess, and at its ends it is not. An n-gram's autonomy is the rise in
the entropy of its neighbours that its last character brings, plus the same for its first, less the mean for its
length (Magistry and Sagot's nVBE). A run of characters is cut so as to maximise the sum of autonomy times length.
"""

from typing import NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Codes2, Floats, Out, OutBytes, OutPositions, kernel
from fisherline.text.characters import UNSPACED
from fisherline.text.corpus import Corpus, word_kinds
from fisherline.text.ngrams import ABSENT, Ngrams

_LONGEST_WORD = 4
# The worth of a character, and of two, that the lexicon lacks. Most rare words have two characters.
_RARE_CHAR, _RARE_PAIR = -2.0, 3.0


class Lexicon(NamedTuple):
    """N-grams of code points that occurred twice or more, and the worth of each as a word."""

    grams: Ngrams
    worths: Array

    @classmethod
    def fit(cls, corpus: Corpus) -> "Lexicon":
        _, chars, bounds = _runs(corpus)
        grams, nodes = Ngrams.fit(chars, bounds, _LONGEST_WORD + 1)
        counts = np.bincount(nodes[nodes != ABSENT], minlength=len(grams))
        suffixes = np.full(len(grams) + 1, ABSENT)
        suffixes[nodes[1:, :-1]] = nodes[:-1, 1:]
        lengths, logs = grams.lengths, np.log(counts)
        autonomy = np.zeros(len(grams))
        for shorter in (grams.prefixes, suffixes[:-1]):
            # The end of a run counts as a neighbour never seen before, which adds nothing to this sum.
            entropy = logs - np.bincount(shorter + 1, counts * logs, len(grams) + 1)[1:] / counts
            autonomy += entropy - np.append(entropy, 0)[shorter]
        means = np.bincount(lengths, autonomy) / np.maximum(np.bincount(lengths), 1)
        kept = (counts > 1) & (lengths <= _LONGEST_WORD)
        pruned, numbers = grams.pruned(kept)
        worths = np.empty(len(pruned))
        worths[numbers[kept]] = ((autonomy - means[lengths]) * lengths)[kept]
        return cls(Ngrams(pruned.keys, pruned.levels[:-1]), worths)

    def word_starts(self, corpus: Corpus) -> Array:
        """Whether each token begins a word, as every token of a spaced script does."""
        places, chars, bounds = _runs(corpus)
        marks = np.zeros(len(places), np.uint8)
        pairs = np.full(len(places), _RARE_PAIR)
        pairs[bounds[1:] - 1] = -np.inf
        scratch = np.zeros(len(places) + 2), np.zeros(len(places), np.int64)
        _best_cuts(self.grams.find(chars, bounds), self.worths, pairs, *scratch, marks)
        starts = np.ones(len(corpus.ids), bool)
        starts[places] = marks
        return starts

    def state(self) -> tuple[Array, Array, Array]:
        return self.grams.keys, self.grams.levels, self.worths

    @classmethod
    def restored(cls, state: tuple) -> "Lexicon":
        keys, levels, worths = state
        Ngrams(keys, levels).check(0x110000)
        if len(levels) != _LONGEST_WORD + 1 or worths.dtype != np.float64 or worths.shape != keys.shape:
            raise ValueError("the lexicon's parts do not fit")
        return cls(Ngrams(keys, levels), worths)


def _runs(corpus: Corpus) -> tuple[Array, Array, Array]:
    """The positions of the unspaced tokens, their code points, and the bounds of unbroken runs of them."""
    words = corpus.words.strings
    places = np.flatnonzero((word_kinds(words) == UNSPACED)[corpus.ids])
    opens_text = np.zeros(len(corpus.ids) + 1, bool)
    opens_text[corpus.bounds] = True
    firsts = np.flatnonzero((np.diff(places, prepend=-2) > 1) | opens_text[places])
    return places, words.chars[words.starts].view(np.int32)[corpus.ids[places]], np.append(firsts, len(places))


@kernel
def _best_cuts(nodes: Codes2, worths: Floats, pairs: Floats, best: Out, lengths: OutPositions, marks: OutBytes) -> None:
    for at in range(len(marks) - 1, -1, -1):
        best[at], lengths[at] = best[at + 1] + (_RARE_CHAR if nodes[0, at] == ABSENT else worths[nodes[0, at]]), 1
        if nodes[1, at] == ABSENT and pairs[at] + best[at + 2] > best[at]:
            best[at], lengths[at] = pairs[at] + best[at + 2], 2
        for n in range(1, len(nodes)):
            if nodes[n, at] != ABSENT and worths[nodes[n, at]] + best[at + n + 1] > best[at]:
                best[at], lengths[at] = worths[nodes[n, at]] + best[at + n + 1], n + 1
    at = 0
    while at < len(marks):
        marks[at] = 1
        at += lengths[at]
