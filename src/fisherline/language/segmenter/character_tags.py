"""Segmentation as tagging: each character begins a word, is in its middle, ends it, or is a word by itself."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Bytes, Codes, Out2, OutCodes2, kernel
from fisherline.language.segmenter.dictionary import Dictionary
from fisherline.language.segmenter.lattice_paths import likeliest_words
from fisherline.solvers.chain_perceptron import LONGEST_LESSON, ChainWeights, templates, train_chain
from fisherline.solvers.chains import decode
from fisherline.text.batches import divided
from fisherline.text.characters import DIGIT, kinds_for
from fisherline.text.joints import CUT, EDGE, GLUED
from fisherline.text.strings import Strings, code_points
from fisherline.text.trie import with_any_digit

BEGIN, MIDDLE, END, SINGLE = range(4)
N_TAGS = 4

# As `links`, where the last row and column are for the start and end of a text.
_OPENS = np.array([True, False, False, True, True])
_CLOSES = np.array([False, False, True, True, True])
_ALLOWED = np.where(_CLOSES[:, None] == _OPENS, 0.0, -np.inf)

_FOLDS = 10
_MARGIN = 20.0
_NUMERALS, _DATES = code_points("〇○零一二三四五六七八九十百千万亿两"), code_points("年月日时分秒")
# The next three are the lengths of the longest known words that start at, end at and run through a character.
_CHAR, _CLASS, _STARTING, _ENDING, _THROUGH, _GUESS = range(6)
_FEATURES = templates(
    *([(_CHAR, offset)] for offset in range(-2, 3)),
    *([(_CHAR, offset), (_CHAR, offset + 1)] for offset in range(-2, 2)),
    [(_CHAR, -1), (_CHAR, 1)],
    [(_CLASS, -1), (_CLASS, 0), (_CLASS, 1)],
    [(_STARTING, 0), (_ENDING, 0), (_THROUGH, 0)],
    [(_GUESS, -1), (_GUESS, 0), (_GUESS, 1)],
    [(_GUESS, 0), (_CHAR, 0)],
    [(_STARTING, 0), (_CHAR, 0)],
    [(_ENDING, 0), (_CHAR, 0)],
)


def _tags_of(cuts: Array) -> Array:
    return np.array([MIDDLE, END, BEGIN, SINGLE], np.int32).take(2 * cuts[:-1].view(np.uint8) + cuts[1:])


def _best_cuts(scores: Array, joints: Array, links: Array) -> Array:
    _forbid(joints, scores)
    return np.append(_OPENS.take(decode(scores, np.flatnonzero(joints == EDGE), links)[0]), True)


@dataclass(frozen=True)
class CharacterChain:
    """A hidden Markov model of the four tags. `emitted[rows[c]]` is log p(c | tag), up to a constant for each c."""

    rows: Array
    emitted: Array
    links: Array

    @classmethod
    def of(cls, dictionary: Dictionary) -> "CharacterChain":
        """Counted from the words and their pairs, which hold all that the training text says of tags."""
        words, counts = dictionary.words.strings.compact(), dictionary.counts
        cuts, inside = np.zeros(len(words.chars) + 1, bool), np.ones(len(words.chars), bool)
        cuts[words.starts], cuts[words.stops], inside[words.stops] = True, True, False
        tags, weights = _tags_of(cuts)[inside], np.repeat(counts / counts.min(), words.lengths)
        distinct, chars = np.unique(with_any_digit(words.chars[inside]), return_inverse=True)
        seen = np.zeros((len(distinct) + 1, N_TAGS))
        np.add.at(seen, (chars + 1, tags), weights)
        shares = (seen.sum(axis=0) + 1) / (seen.sum() + N_TAGS)
        rows = np.zeros(int(distinct.max()) + 2, np.int32)
        rows[distinct] = np.arange(1, len(distinct) + 1)

        # One count in each row, spread by the tags' shares, is all that a dictionary says of what follows a word.
        moves = np.exp(_ALLOWED[:, :-1]) * shares
        within = np.flatnonzero(~_CLOSES[tags])
        np.add.at(moves, (tags[within], tags[within + 1]), weights[within])
        previous, following, times = dictionary.pairs
        last = np.append(np.where(words.lengths == 1, SINGLE, END), [SINGLE, N_TAGS])
        np.add.at(moves, (last[previous], np.where(words.lengths[following] == 1, SINGLE, BEGIN)), times)
        links = _ALLOWED.copy()
        links[:, :-1] += np.log(moves / moves.sum(axis=1, keepdims=True), out=np.zeros_like(moves), where=moves > 0)
        return cls(rows, np.log((seen + shares) / shares), links)

    def cuts(self, chars: Array, joints: Array) -> Array:
        rows = self.rows.take(with_any_digit(chars), mode="clip")
        return _best_cuts(self.emitted.take(rows, axis=0), joints, self.links)


def perceptron_cuts(weights: ChainWeights, dictionary: Dictionary, chars: Array, joints: Array) -> Array:
    scores = weights.scores(_attributes(dictionary, chars, joints), np.flatnonzero(joints == EDGE), _FEATURES)
    return _best_cuts(scores, joints, weights.links + _ALLOWED)


def train_perceptron(
    words: Strings, sentences: Array, chars: Array, joints: Array, epochs: int, random: np.random.Generator
) -> ChainWeights:
    """`words` lie end to end in a buffer of their own, and `chars` is the same text with its digits as written.

    Each tenth of the text sees a dictionary of the other nine only. With its own words in it, the perceptron
    would learn to trust the dictionary fully and never find a new word.
    """
    cuts = np.zeros(len(chars) + 1, bool)
    cuts[words.starts] = cuts[-1] = True
    whole = Dictionary.of(words)
    ids, offsets = whole.words.lookup(words), np.append(words.starts, len(chars))
    lessons = divided(sentences, LONGEST_LESSON // 2)
    # Lessons are tagged apart, so they are looked up apart too.
    joints[offsets[lessons]] = EDGE
    parts = []
    for first, last in pairwise(np.unique(lessons[np.linspace(0, len(lessons) - 1, _FOLDS + 1, dtype=int)]).tolist()):
        counts = whole.counts - np.bincount(ids[first:last], minlength=len(whole.counts))
        others = Dictionary(whole.words.take(np.flatnonzero(counts)), counts[counts > 0])
        start, stop = offsets[first], offsets[last]
        parts.append(_attributes(others, chars[start:stop], joints[start : stop + 1]))
    return train_chain(
        np.concatenate(parts), _tags_of(cuts), offsets[lessons], _FEATURES, _ALLOWED, epochs, _MARGIN, random
    )


def _attributes(dictionary: Dictionary, chars: Array, joints: Array) -> Array:
    lattice = dictionary.trie.lattice(chars, joints)
    rows = np.zeros((len(chars), _GUESS + 1), np.int32)
    rows[:, _CHAR], rows[:, _CLASS] = with_any_digit(chars), kinds_for(chars).take(chars)
    for number, group in enumerate((_NUMERALS, _DATES), DIGIT + 1):
        rows[np.isin(chars, group, kind="table"), _CLASS] = number
    _measure_words(*lattice, len(dictionary.words), rows)
    rows[:, _GUESS] = _tags_of(likeliest_words(lattice, len(chars), dictionary.scores))
    return rows


@kernel
def _measure_words(starts: Codes, stops: Codes, words: Codes, unknown: int, rows: OutCodes2) -> None:
    for edge in range(len(starts)):
        start, stop = starts[edge], stops[edge]
        if words[edge] != unknown:
            length = min(stop - start, 6)
            rows[start, _STARTING] = max(rows[start, _STARTING], length)
            rows[stop - 1, _ENDING] = max(rows[stop - 1, _ENDING], length)
            for at in range(start + 1, stop - 1):
                rows[at, _THROUGH] = max(rows[at, _THROUGH], length)


@kernel
def _forbid(joints: Bytes, scores: Out2) -> None:
    for at in range(len(scores)):
        if joints[at] == GLUED:
            scores[at, BEGIN] = scores[at, SINGLE] = -np.inf
        elif joints[at] >= CUT:
            scores[at, MIDDLE] = scores[at, END] = -np.inf
