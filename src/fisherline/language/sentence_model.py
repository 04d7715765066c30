"""What every language model offers, given P(next word | the words so far).

A sentence is framed as <s> w1 ... wn </s>. Everything after <s> is predicted, so its probability has n + 1 factors.
"""

import math
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.jit import Codes, Out2, OutCodes, OutPositions, Positions, Singles, kernel, nestable
from fisherline.errors import InputError
from fisherline.models.inputs import check_number
from fisherline.models.seeds import seeded
from fisherline.rows.progress import tracked
from fisherline.rows.threads import thread_count
from fisherline.store.persistent import Persistent
from fisherline.text.batches import map_batches, runs
from fisherline.text.corpus import EDGES
from fisherline.text.strings import Documents, Strings, bounds_of, code_points
from fisherline.text.tokens import split, tokenize
from fisherline.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

# A list of tokens, or a string to be cut by the model's unit.
Sentence: TypeAlias = str | Sequence[str]

UNITS = ("word", "character", "text")
# Every vocabulary opens with these three.
MARKERS = (*EDGES, "<unk>")
START, END, UNKNOWN = range(3)

_BATCH_TOKENS = 1 << 16
_CHARACTERS_PER_WORD = 5
_CHUNK_SENTENCES = 1 << 14


class SentenceModel(Persistent):
    """A subclass sets `unit` and `vocabulary_`, and supplies `_scores` and `_next_probabilities`."""

    unit: str
    vocabulary_: Vocabulary

    def _scores(self, ids: Array) -> Array:
        """The natural log probability (float32) of each word of framed sentences laid end to end; 0 for <s>."""
        raise NotImplementedError

    def _next_probabilities(self, history: Array) -> Array:
        """The probability (float64) of each word of the vocabulary after `history`, which opens with <s>."""
        raise NotImplementedError

    def _continuing(self) -> Callable[[Array], Array]:
        """`_next_probabilities` for a history that grows by one word from each call to the next."""
        return self._next_probabilities

    def _in_batches(self, function: Callable[[Sequence[Sentence]], Array], chunk: list[Sentence]) -> Iterable[Array]:
        by_word = isinstance(chunk[0], str) and self.unit != "character"
        ranges = _even_ranges(_bounds(chunk), _BATCH_TOKENS * (_CHARACTERS_PER_WORD if by_word else 1))
        return map_batches(function, [chunk[first:last] for first, last in ranges], "Scoring")

    def log_probabilities(self, sentences: Iterable[Sentence], *, skip_unknown: bool = False) -> Array:
        """The natural logarithm of each sentence's probability. `skip_unknown` leaves out unknown words' factors."""
        return self._totals(sentences)[:, 1 if skip_unknown else 0].copy()

    def word_log_probabilities(self, sentence: Sentence) -> list[tuple[str, float]]:
        """Each factor of one sentence: (the word as the model knows it, its log probability), with </s> last."""
        ids = self._framed([sentence])[0]
        return list(zip(self.vocabulary_.strings.take(ids[1:]).tolist(), self._scores(ids)[1:].tolist(), strict=True))

    def perplexity(self, sentences: Iterable[Sentence], *, skip_unknown: bool = False) -> float:
        """exp(-mean log probability) over words and sentence ends. Empty sentences are left out."""
        return self._measures(sentences)["perplexity_of_known_words" if skip_unknown else "perplexity"]

    def evaluate(self, sentences: Iterable[Sentence]) -> "Summary":
        """Perplexity with and without unknown words, and the counts behind it."""
        from fisherline.analysis.summary import Summary

        return Summary("Language model on held-out text", self._measures(sentences))

    def next_words(self, context: Sentence = (), top: int | None = 10) -> list[tuple[str, float]]:
        """The likeliest words after a sentence's opening, with their probabilities. `top=None` gives all."""
        if top is not None:
            check_number("top", top, 1, whole=True)
        history = self._framed([context])[0][:-1]
        probabilities = self._next_probabilities(history)
        order = np.argsort(-probabilities, kind="stable")
        best = order[order != START][:top]
        return list(zip(self.vocabulary_.strings.take(best).tolist(), probabilities[best].tolist(), strict=True))

    def sample(
        self,
        count: int = 1,
        prefix: Sentence = (),
        *,
        temperature: float = 1.0,
        max_length: int = 200,
        random_state: int | None = None,
    ) -> list[list[str]]:
        """Random sentences that open with `prefix` and add up to `max_length` words, none of them <unk>.

        A `temperature` under 1 favours likely words, and 0 always takes the likeliest.
        """
        check_number("count", count, 0, whole=True)
        check_number("temperature", temperature, 0, 1e6)
        check_number("max_length", max_length, 1, whole=True)
        random, start = seeded(random_state), self._framed([prefix])[0][:-1]
        opening = [word for word in tokens_of([prefix], self.unit).tokens.tolist() if word not in EDGES]

        def continuation() -> list[str]:
            history, next_probabilities = start, self._continuing()
            for _ in range(max_length):
                word = _drawn(next_probabilities(history), temperature, random)
                if word == END:
                    break
                history = np.append(history, np.int32(word))
            return self.vocabulary_.decode(history[len(start) :])

        return [opening + continuation() for _ in tracked(range(count), "Sampling", count)]

    def _framed(self, sentences: Sequence[Sentence]) -> tuple[Array, Array]:
        self._check_fitted()
        text = tokens_of(sentences, self.unit)
        return framed(looked_up(self.vocabulary_, text.tokens, UNKNOWN), text.bounds)

    def _totals(self, sentences: Iterable[Sentence]) -> Array:
        """For each sentence: its log probability, the same without unknown words, its words, its unknown words."""

        def totals_of(batch: Sequence[Sentence]) -> Array:
            ids, bounds = self._framed(batch)
            totals = np.zeros((len(batch), 4))
            add_up(ids, self._scores(ids), bounds, totals)
            return totals

        self._check_fitted()
        parts = [np.zeros((0, 4))]
        for chunk in chunks_of(sentences):
            parts += self._in_batches(totals_of, chunk)
        return np.concatenate(parts)

    def _measures(self, sentences: Iterable[Sentence]) -> dict[str, Any]:
        totals = self._totals(sentences)
        totals = totals[totals[:, 2] > 0]
        if not len(totals):
            raise InputError("There is nothing to score: the sentences are empty.")
        total, known_total, words, unknown = totals.sum(axis=0).tolist()
        factors = words + len(totals)
        with np.errstate(over="ignore"):
            perplexity, of_known = np.exp([-total / factors, -known_total / (factors - unknown)]).tolist()
        return {
            "sentences": len(totals),
            "words": int(words),
            "unknown_words": int(unknown),
            "perplexity": perplexity,
            "perplexity_of_known_words": of_known,
            "log10_probability": total / math.log(10),
            "log10_probability_of_known_words": known_total / math.log(10),
        }


def chunks_of(sentences: Iterable[Sentence]) -> Iterator[list[Sentence]]:
    """Lists of consecutive sentences, so that a stream is never held whole."""
    if isinstance(sentences, str | bytes) or not isinstance(sentences, Iterable):
        raise InputError("Expected a list of sentences, such as ['a cat sat'] or [['a', 'cat', 'sat']].")
    stream = iter(sentences)
    return iter(lambda: list(islice(stream, _CHUNK_SENTENCES)), [])


def tokens_of(sentences: Sequence[Any], unit: str) -> Documents:
    """Strings cut at spaces ("word"), into characters, or as raw text is. Lists of tokens stay as they are."""
    if not isinstance(sentences[0], str):
        return Documents.of(sentences)
    if unit == "text":
        return tokenize(sentences)
    words = split(sentences)
    if unit == "word":
        return words
    lines = [unicodedata.normalize("NFC", " ".join(line)) for line in words.tolist()]
    places = np.arange(sum(map(len, lines)) + 1)
    return Documents(Strings(code_points("".join(lines)), places[:-1], places[1:]), _bounds(lines))


def looked_up(vocabulary: Vocabulary, tokens: Strings, unknown: int) -> Array:
    """Each token's number. One that is not there as written may be, with its accents composed or apart."""
    ids = vocabulary.lookup(tokens, unknown)
    for form in ("NFC", "NFD") if tokens.chars.max(initial=0) > 127 else ():
        missing = np.flatnonzero(ids == unknown)
        words = tokens.take(missing).tolist()
        if not unicodedata.is_normalized(form, " ".join(words)):
            ids[missing] = vocabulary.lookup(Strings.of([unicodedata.normalize(form, word) for word in words]), unknown)
    return ids


def framed(ids: Array, bounds: Array, keep_empty: bool = True) -> tuple[Array, Array]:
    """Each sentence between <s> and </s>, and the new bounds. A sentence may bring its own; others are unknown."""
    out, new_bounds = np.empty(len(ids) + 2 * len(bounds), np.int32), np.zeros(len(bounds), np.int64)
    frame_into(ids, bounds, keep_empty, out, new_bounds)
    return out[: new_bounds[-1]], new_bounds


def held_out_ids(sentences: Iterable[Sentence], vocabulary: Vocabulary, unit: str) -> Array:
    """Framed and laid end to end, without the empty ones."""
    texts = (tokens_of(chunk, unit) for chunk in chunks_of(sentences))
    parts = [framed(looked_up(vocabulary, text.tokens, UNKNOWN), text.bounds, keep_empty=False)[0] for text in texts]
    if not sum(map(len, parts)):
        raise InputError("The held-out text is empty.")
    return np.concatenate(parts)


def marked_vocabulary(arrays: Sequence[Array]) -> Vocabulary:
    """From a model file."""
    vocabulary = Vocabulary.from_arrays(arrays)
    if tuple(vocabulary.strings[marker] for marker in range(len(MARKERS))) != MARKERS:
        raise ValueError("the vocabulary lacks its markers")
    return vocabulary


def _bounds(sentences: Sequence[Sentence]) -> Array:
    try:
        return bounds_of(np.fromiter(map(len, sentences), np.int64, len(sentences)))
    except TypeError:
        raise InputError("Each sentence must be a string or a list of tokens.") from None


def _even_ranges(bounds: Array, size: int) -> list[tuple[int, int]]:
    """Ranges of at most about `size`, and as many for each thread. A sentence's score does not depend on its range."""
    total, threads = int(bounds[-1]), thread_count()
    rounds = -(-total // (size * threads))
    return runs(bounds, max(size // 16, -(-total // max(1, rounds * threads))))


def _drawn(probabilities: Array, temperature: float, random: np.random.Generator) -> int:
    probabilities[[START, UNKNOWN]] = 0
    if not probabilities.any():
        return END
    if temperature == 0:
        return int(probabilities.argmax())
    running = np.cumsum(
        probabilities if temperature == 1 else (probabilities / probabilities.max()) ** (1 / temperature)
    )
    return int(np.searchsorted(running, (1 - random.random()) * running[-1]))


@nestable
@kernel
def frame_into(ids: Codes, bounds: Positions, keep_empty: bool, out: OutCodes, new_bounds: OutPositions) -> None:
    size = 0
    for sentence in range(len(bounds) - 1):
        first, last = bounds[sentence], bounds[sentence + 1]
        first += first < last and ids[first] == START
        last -= first < last and ids[last - 1] == END
        if keep_empty or first < last:
            out[size] = START
            for k in range(last - first):
                out[np.uint64(size + 1 + k)] = max(ids[np.uint64(first + k)], UNKNOWN)
            size += last - first + 2
            out[size - 1] = END
        new_bounds[sentence + 1] = size


@nestable
@kernel
def add_up(ids: Codes, scores: Singles, bounds: Positions, totals: Out2) -> None:
    for sentence in range(len(bounds) - 1):
        total = known_total = 0.0
        unknown = 0
        for at in range(np.uint64(bounds[sentence] + 1), np.uint64(bounds[sentence + 1])):
            total += scores[at]
            known_total += 0.0 if ids[at] == UNKNOWN else scores[at]
            unknown += ids[at] == UNKNOWN
        totals[sentence, 0], totals[sentence, 1] = total, known_total
        totals[sentence, 2], totals[sentence, 3] = bounds[sentence + 1] - bounds[sentence] - 2, unknown
