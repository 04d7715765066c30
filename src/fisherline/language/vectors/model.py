"""`WordVectors`."""

import functools
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError, listing
from fisherline.language.sklearn_protocol import SklearnTransformer
from fisherline.language.vectors.arithmetic import mean_vectors, nearest
from fisherline.language.vectors.formats import MAX_DIMENSIONS, read_vectors, write_vectors
from fisherline.language.vectors.quizzes import read_quiz, take_quiz
from fisherline.language.vectors.spool import Spool, spooled
from fisherline.language.vectors.streams import corpus_lines
from fisherline.language.word_reader import WordReader, rereadable
from fisherline.models.inputs import check_choice, check_number
from fisherline.models.seeds import seeded
from fisherline.rows.progress import tracked
from fisherline.solvers.cooccurrence import cooccurrences, count_vectors
from fisherline.solvers.word2vec import Settings, train_word2vec
from fisherline.text.characters import normalize, normalized
from fisherline.text.strings import Strings
from fisherline.text.vocabulary import UNKNOWN, Vocabulary

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

Path = str | os.PathLike[str]

METHODS = ("skip-gram", "cbow", "counts")
MAX_NUMBERS = 2_000_000_000

_LEARNED_AT_ONCE = 1 << 14
_COUNTED_AT_ONCE = 1 << 21
_WHOLE_RANGES = {
    "dimensions": (1, MAX_DIMENSIONS),
    "window": (1, 1000),
    "min_count": (1, np.inf),
    "max_words": (1, np.inf),
    "negative": (1, 1000),
    "epochs": (1, 100_000),
}


class WordVectors(SklearnTransformer):
    """Learns a vector for each word from raw texts, lists of tokens, or a file with a sentence on each line.

    method: "skip-gram" or "cbow" (word2vec), or "counts" (co-occurrence, PPMI and SVD).
    window: the most words on each side that count as context.
    min_count, max_words: rarer words are left out.
    negative, sample, epochs, learning_rate: word2vec's noise words for each prediction, threshold for thinning out
        common words (0 for none), passes over the text, and first step size.
    tokenized: split strings at white space only, keeping case and punctuation.
    racy: let all cores update the vectors at once. It is quicker, and the seed no longer fixes the result.
    """

    kind = "vectors"
    title = "Word vectors"
    _saved = ("vectors_", "vocabulary_", "counts_", "losses_", "method_")

    random_state: int | None
    vectors_: Array
    vocabulary_: Vocabulary
    counts_: Array | None
    losses_: Array
    method_: str | None

    def __init__(
        self,
        dimensions: int = 100,
        *,
        method: str = "skip-gram",
        window: int = 5,
        min_count: int = 5,
        max_words: int = 2_000_000,
        negative: int = 5,
        sample: float = 1e-3,
        epochs: int = 5,
        learning_rate: float = 0.025,
        tokenized: bool = False,
        racy: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self._keep_parameters(locals())

    def fit(self, X: Any, y: Any = None, *, encoding: str | None = None) -> Self:
        """X is read once and never held whole, so it may be a generator or the path of a large file."""
        given, generator = self.parameters(), seeded(self.random_state)
        _check(given)
        source = corpus_lines(X, encoding) if isinstance(X, str | os.PathLike) else X
        with spooled(source, WordReader(given["tokenized"]), given["min_count"], given["max_words"]) as spool:
            if (size := len(spool.words) * given["dimensions"]) > MAX_NUMBERS:
                raise InputError(f"words x dimensions is {size:,}, and the limit is {MAX_NUMBERS:,}. Raise min_count.")
            vectors, losses = (_counted if given["method"] == "counts" else _learned)(spool, given, generator)
        return self._become(spool.words, vectors, spool.counts, losses, given["method"])

    def _become(
        self, words: Vocabulary, vectors: Array, counts: Any = None, losses: Any = (), method: Any = None
    ) -> Self:
        fitted = np.ascontiguousarray(vectors, np.float32), words, counts, np.array(losses, float), method
        return self._take_on(dict(zip(self._saved, fitted, strict=True)))

    @classmethod
    def read(
        cls, path: Path, *, binary: bool | None = None, limit: int | None = None, encoding: str | None = None
    ) -> Self:
        """From word2vec's text or binary format or GloVe's, gzipped or not. `limit` takes only the first words."""
        if limit is not None:
            check_number("limit", limit, 1, whole=True)
        words, vectors = read_vectors(path, binary, limit, encoding)
        return cls(vectors.shape[1])._become(words, vectors)

    def write(self, path: Path, *, binary: bool | None = None) -> None:
        """In word2vec's format: binary if the name ends in .bin, and gzipped after .gz."""
        self._check_fitted()
        write_vectors(path, self.vocabulary_, self.vectors_, binary)

    @functools.cached_property
    def _units(self) -> Array:
        lengths = np.sqrt(np.einsum("ij,ij->i", self.vectors_, self.vectors_, dtype=np.float64))
        return self.vectors_ / np.where(lengths > 0, lengths, 1).astype(np.float32)[:, None]

    @functools.cached_property
    def _folded(self) -> tuple[Vocabulary, Array]:
        """The words without case, and for each its commonest spelling, followed by UNKNOWN."""
        forms, ids = Vocabulary.fit(normalized(self.vocabulary_.words.tolist()))
        return forms, np.append(np.unique(ids, return_index=True)[1], UNKNOWN)

    @functools.cached_property
    def _reader(self) -> WordReader:
        # Files of vectors have no counts, but list words by frequency, which is about inverse to rank.
        counts = 1 / np.arange(1, len(self.vectors_) + 1) if self.counts_ is None else self.counts_
        return WordReader(self.parameters()["tokenized"], (self.vocabulary_, counts))

    def _positions(self, words: Sequence[str]) -> Array:
        """A word is sought as it is written, and then whatever its case."""
        self._check_fitted()
        ids = self.vocabulary_.lookup(Strings.of(words))
        if len(missing := np.flatnonzero(ids == UNKNOWN)):
            forms, spellings = self._folded
            ids[missing] = spellings[forms.lookup(Strings.of([normalize(words[at]) for at in missing.tolist()]))]
        return ids

    def _known(self, words: Sequence[str]) -> list[int]:
        """`_positions` of a few words, which must all have one."""
        self._check_fitted()
        ids = list(map(self.vocabulary_.index, words))
        if UNKNOWN in ids and UNKNOWN in (ids := self._positions(words).tolist()):
            unknown = (repr(word) for word, at in zip(words, ids, strict=True) if at == UNKNOWN)
            raise InputError(f"There is no vector for {listing(unknown)}.")
        return ids

    def __contains__(self, word: str) -> bool:
        self._check_fitted()
        return word in self.vocabulary_ or bool(self._positions([word])[0] != UNKNOWN)

    def vector(self, word: str) -> Array:
        """A copy of the word's vector. It is sought as written, and then whatever its case."""
        position = self._known([word])[0]
        return self.vectors_[position].copy()

    def similarity(self, first: str, second: str) -> float:
        """The cosine of the two vectors."""
        a, b = self._known([first, second])
        return float(self._units[a].dot(self._units[b]))

    def neighbours(
        self, words: str | Sequence[str], n: int = 10, *, minus: str | Sequence[str] = ()
    ) -> list[tuple[str, float]]:
        """The words of highest cosine with a word, or with the sum of several unit vectors less those of `minus`."""
        check_number("n", n, 1, whole=True)
        added, taken = ([each] if isinstance(each, str) else list(each) for each in (words, minus))
        ids = np.array(self._known(added + taken), np.int32)
        best, cosines = nearest(self._units, ids, len(added), n)
        return list(zip(self.vocabulary_.decode(best), cosines.tolist(), strict=True))

    def analogy(self, a: str, b: str, c: str, n: int = 10) -> list[tuple[str, float]]:
        """What is to c as b is to a: `analogy("man", "king", "woman")`."""
        return self.neighbours([b, c], n, minus=a)

    def evaluate(self, *paths: Path, encoding: str | None = None) -> "Summary":
        """Spearman's correlation on files of `word word score`, and accuracy on files of four-word analogies."""
        summary = self._opening()
        results = [{"file": str(p)} | take_quiz(read_quiz(p, encoding), self._positions, self._units) for p in paths]
        summary.add("scores", "Scores", results)  # type: ignore[arg-type]
        return summary

    def transform(self, X: Any) -> Array:
        """The mean vector of each document's known words, or zeros if it has none."""
        self._check_fitted()
        ids, bounds = self._reader.looked_up(X, self.vocabulary_, self._folded_positions)
        return mean_vectors(self.vectors_, ids, bounds)

    def _folded_positions(self, tokens: Strings) -> Array:
        forms, spellings = self._folded
        return spellings[forms.lookup(tokens)]

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """`fit`, and then `transform` of the same documents."""
        X = rereadable(corpus_lines(X, None) if isinstance(X, str | os.PathLike) else X)
        return self.fit(X).transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The columns of `transform`: dimension_0, dimension_1 and so on."""
        self._check_fitted()
        return np.array([f"dimension_{j}" for j in range(self.vectors_.shape[1])], object)

    def _opening(self) -> "Summary":
        from fisherline.analysis.summary import Summary

        self._check_fitted()
        (n_words, width), tokens = self.vectors_.shape, None if self.counts_ is None else int(self.counts_.sum())
        return Summary(self.title, {"method": self.method_, "words": n_words, "dimensions": width, "tokens": tokens})

    def summary(self) -> "Summary":
        summary = self._opening()
        if len(self.losses_):
            table = {"epoch": range(1, len(self.losses_) + 1), "loss": self.losses_}
            summary.add("losses", "Mean loss of a prediction", table)
        return summary

    def state(self) -> dict[str, Any]:
        return super().state() | {"vocabulary_": self.vocabulary_.to_arrays()}

    def restore(self, state: dict[str, Any]) -> None:
        words, vectors, counts = Vocabulary.from_arrays(state["vocabulary_"]), state["vectors_"], state["counts_"]
        if vectors.ndim != 2 or len(vectors) != len(words) or not vectors.size or not np.isfinite(vectors).all():
            raise ValueError("the vectors do not fit the words")
        if counts is not None and counts.shape != (len(words),):
            raise ValueError("the counts do not fit the words")
        self._become(words, vectors, counts, state["losses_"].ravel(), state["method_"])


def _check(given: dict[str, Any]) -> None:
    check_choice("method", given["method"], METHODS)
    for name, (low, high) in _WHOLE_RANGES.items():
        check_number(name, given[name], low, high, whole=True)
    for name in ("tokenized", "racy"):
        check_choice(name, given[name], (True, False))
    check_number("sample", given["sample"], 0, 1)
    check_number("learning_rate", given["learning_rate"], 1e-9, 10)


def _no_contexts() -> InputError:
    return InputError(
        "No word has another beside it to learn from. Give whole sentences, or lower min_count or sample."
    )


def _counted(spool: Spool, given: dict[str, Any], generator: np.random.Generator) -> tuple[Array, Any]:
    step = _COUNTED_AT_ONCE // given["window"]
    starts = range(0, spool.length, step)
    chunks = (spool.stretch(start, step) for start in tracked(starts, "Counting pairs", len(starts)))
    counts = cooccurrences(chunks, len(spool.words), given["window"])
    if not counts.nnz:
        raise _no_contexts()
    return count_vectors(counts, given["dimensions"], generator), ()


def _learned(spool: Spool, given: dict[str, Any], generator: np.random.Generator) -> tuple[Array, Any]:
    settings = Settings(given["method"] == "skip-gram", *(given[name] for name in Settings._fields[1:]))
    n_chunks = -(-spool.length // _LEARNED_AT_ONCE)
    step = -(-spool.length // n_chunks)
    vectors, _, losses = train_word2vec(
        lambda i: spool.stretch(i * step, step), n_chunks, spool.counts, settings, generator
    )
    if np.isnan(losses).all():
        raise _no_contexts()
    return vectors, losses
