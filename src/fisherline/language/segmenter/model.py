"""`Segmenter`."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.language.segmenter.character_tags import N_TAGS, CharacterChain, perceptron_cuts, train_perceptron
from fisherline.language.segmenter.cutting import cuts_of
from fisherline.language.segmenter.dictionary import LONGEST_WORD, Dictionary
from fisherline.language.segmenter.lattice_paths import DIRECTIONS, likeliest_pairs, likeliest_words, longest_matches
from fisherline.language.segmenter.short_texts import LONGEST, ShortCutter
from fisherline.language.segmenter.word_lists import WordSource, jieba_dictionary, word_list
from fisherline.models.inputs import check_choice, check_number
from fisherline.models.seeds import seeded
from fisherline.solvers.chain_perceptron import ChainWeights
from fisherline.store.persistent import Persistent
from fisherline.text.batches import map_batches, runs
from fisherline.text.characters import SPACE, kinds_for
from fisherline.text.folding import folded
from fisherline.text.joints import GLUED, joints_of
from fisherline.text.strings import Documents, Strings, bounds_of, code_points, grouped
from fisherline.text.tokens import split
from fisherline.text.trie import with_any_digit
from fisherline.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

METHODS = ("perceptron", "unigram", "bigram", "hmm", "max-match")

_BATCH = 1 << 15
_FEW_WORDS = 2_000


class _OnClassOrInstance:
    """A method that, called on the class, first makes an instance from the keywords that are not its own."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, instance: Any, owner: type) -> Callable[..., "Segmenter"]:
        @functools.wraps(self.method)
        def call(path: Any = None, *, encoding: str | None = None, **parameters: Any) -> "Segmenter":
            model = (
                owner(**parameters) if instance is None else instance.fresh(**parameters) if parameters else instance
            )
            return self.method(model, path, encoding=encoding)

        return call


class Segmenter(Persistent):
    """Without a `method`, `fit` trains the perceptron and `from_dictionary` uses word probabilities ("unigram").

    `direction` is that of "max-match". `normalize=False` gives the textbook's algorithms, for which full-width
    forms differ from ordinary ones, digits from each other, and a run of letters may be cut anywhere.
    """

    kind = "segmenter"
    title = "Segmenter"
    _saved = ("method_", "dictionary_", "added_", "whole_runs_", "weights_")

    def __init__(
        self,
        method: str | None = None,
        *,
        direction: str = "forward",
        normalize: bool = True,
        epochs: int = 10,
        random_state: int | None = 0,
    ) -> None:
        self.method = method
        self.direction = direction
        self.normalize = normalize
        self.epochs = epochs
        self.random_state = random_state

    def fit(self, sentences: Iterable[Sequence[str]] | Documents) -> Self:
        """Learn from lists of words. Any of over 200 characters, such as a long address, is left out."""
        method = self._checked_method("perceptron")
        chars, words, bounds = _running_text(sentences, LONGEST_WORD)
        if not len(words):
            raise InputError("There is nothing to learn from: the sentences have no words.")
        plain, bounds = self._folded(chars), np.unique(bounds)
        texts = np.append(words.starts, len(chars))[bounds]
        joints = joints_of(chars, plain, texts, self.normalize)
        # Text that is mostly cut between letters is in a script that has to be.
        whole_runs = bool(
            self.normalize and (joints[words.starts] == GLUED).sum() <= (len(words) - len(bounds) + 1) / 2
        )
        words = Strings(with_any_digit(plain) if self.normalize else plain, words.starts, words.stops)
        weights = None
        if method == "perceptron":
            joints = joints_of(chars, plain, texts, whole_runs)
            weights = train_perceptron(words, bounds, plain, joints, self.epochs, seeded(self.random_state))
        return self._become(method, Dictionary.counted(words, bounds, method in ("bigram", "hmm")), whole_runs, weights)

    @_OnClassOrInstance
    def from_dictionary(self, path: WordSource | None = None, *, encoding: str | None = None) -> Self:
        """From a file in jieba's format, a word list, or a mapping from word to count; by default jieba's own file.

        `Segmenter.from_dictionary(path, method=...)` and `Segmenter(method).from_dictionary(path)` are the same.
        """
        method = self._checked_method("unigram")
        if method == "perceptron":
            raise InputError("The perceptron learns from segmented sentences, not from a dictionary.")
        words, counts = word_list(jieba_dictionary(), "utf-8") if path is None else word_list(path, encoding)
        if not len(words):
            raise InputError(f"{path}: there are no words in it." if _is_path(path) else "The dictionary has no words.")
        words = Strings(self._folded(words.chars), words.starts, words.stops)
        return self._become(method, Dictionary.of(words, counts), bool(self.normalize), None)

    def add_words(self, words: WordSource, *, encoding: str | None = None) -> Self:
        """Words, or a file of them, that no method may cut. Each stands alone unless a longer known word holds it."""
        if "method_" not in self.__dict__:
            raise InputError("Words are added to a segmenter that has some: call fit or from_dictionary first.")
        if isinstance(words, str) and not os.path.exists(words):
            raise InputError(f"{words}: there is no such file. To add one word, pass it in a list.")
        new = word_list(words, encoding)[0]
        both = self.added_.words.extended(Strings(self._folded(new.chars), new.starts, new.stops))[0]
        self.added_: Dictionary = Dictionary.of(both.strings)
        self.__dict__.pop("_short_cutter", None)
        return self

    def _check_fitted(self) -> None:
        try:
            super()._check_fitted()
        except ValueError as error:
            raise type(error)(f"{error} For jieba's words, use Segmenter.from_dictionary().") from None

    def _checked_method(self, default: str) -> str:
        check_choice("method", self.method or default, METHODS)
        check_choice("direction", self.direction, DIRECTIONS)
        check_number("epochs", self.epochs, 1, whole=True)
        return self.method or default

    def _become(self, method: str, dictionary: Dictionary, whole_runs: bool, weights: ChainWeights | None) -> Self:
        self.method_, self.dictionary_, self.whole_runs_, self.weights_ = method, dictionary, whole_runs, weights
        for name in ("_character_chain", "_short_cutter"):
            self.__dict__.pop(name, None)
        # A space always cuts, except inside an added word.
        words = dictionary.words.strings
        spaces = bounds_of(kinds_for(words.chars).take(words.chars) == SPACE)
        self.added_ = Dictionary.of(words.take(spaces[words.stops] > spaces[words.starts]))
        return self

    def _folded(self, chars: Array) -> Array:
        return folded(chars) if self.normalize else chars

    @functools.cached_property
    def _character_chain(self) -> CharacterChain:
        return CharacterChain.of(self.dictionary_)

    @functools.cached_property
    def _short_cutter(self) -> ShortCutter | None:
        self._check_fitted()
        plain = self.method_ == "unigram" and not len(self.added_.words)
        return ShortCutter(self.dictionary_, self.normalize, self.whole_runs_) if plain else None

    def _method_cuts(self, chars: Array, joints: Array) -> Array:
        dictionary = self.dictionary_
        if self.weights_ is not None:
            return perceptron_cuts(self.weights_, dictionary, chars, joints)
        if self.method_ == "hmm":
            return self._character_chain.cuts(chars, joints)
        lattice = dictionary.trie.lattice(chars, joints)
        if self.method_ == "max-match":
            return longest_matches(lattice, len(chars), self.direction)
        if self.method_ == "bigram":
            return likeliest_pairs(lattice, joints, dictionary.logs, *dictionary.pair_model)
        return likeliest_words(lattice, len(chars), dictionary.scores)

    def cut_places(self, chars: Array, bounds: Array) -> Array:
        """The places where words start in texts laid end to end, and then the end."""
        self._check_fitted()
        plain = self._folded(chars)
        joints = joints_of(chars, plain, bounds, self.whole_runs_)
        return np.flatnonzero(cuts_of(plain, joints, self._method_cuts, self.dictionary_, self.added_))

    def cut(self, text: str, *, spaces: bool = True) -> list[str]:
        """The words of a text. They rejoin to it, unless `spaces=False` drops the runs of white space."""
        if (
            type(text) is str
            and len(text) < LONGEST
            and (cutter := self._short_cutter)
            and (cut := cutter(text, 1, spaces))
        ):
            return cut.split("\1")
        return self._cut_in_batches([text], spaces)[0]

    def cut_many(self, texts: Iterable[str], *, spaces: bool = True) -> list[list[str]]:
        """`cut` for each text, quicker than a loop."""
        if isinstance(texts, str):
            raise InputError("cut_many takes a list of texts. For one text, use cut.")
        texts = list(texts)
        short = len(texts) < LONGEST // 8 and set(map(type, texts)) == {str} and sum(map(len, texts)) < LONGEST
        if short and (cutter := self._short_cutter) and (cut := cutter("\0".join(texts), len(texts), spaces)):
            return [each.split("\1") if each else [] for each in cut.split("\0")]
        return self._cut_in_batches(texts, spaces)

    def _cut_in_batches(self, texts: list[str], spaces: bool) -> list[list[str]]:
        if wrong := [kind.__name__ for kind in set(map(type, texts)) if not issubclass(kind, str)]:
            raise InputError(f"The texts to cut must be strings, and one is of type {min(wrong)}.")
        bounds = bounds_of(list(map(len, texts)))

        def words_in(run: tuple[int, int]) -> list[list[str]]:
            first, last = run
            return self._words("".join(texts[first:last]), bounds[first : last + 1] - bounds[first], spaces)

        # Long inputs get long batches, in which more words repeat.
        size = min(max(_BATCH, bounds[-1] // 4 + 1), 16 * _BATCH)
        return list(chain.from_iterable(map_batches(words_in, runs(bounds, size), "Cutting")))

    def _words(self, joined: str, bounds: Array, spaces: bool) -> list[list[str]]:
        chars = code_points(joined)
        places = self.cut_places(chars, bounds)
        words = Strings(chars, places[:-1], places[1:])
        if not spaces:
            words = words.take(kinds_for(chars)[chars[words.starts]] != SPACE)
        edges = np.searchsorted(words.starts, bounds)
        if len(words) < _FEW_WORDS:
            spans = zip(words.starts.tolist(), words.stops.tolist(), strict=True)
            return grouped([joined[start:stop] for start, stop in spans], edges)
        # Making a Python string costs more than cutting it, so each distinct word is made once.
        distinct, ids = Vocabulary.fit(words)
        strings = distinct.words.take(ids)
        return [strings[first:last].tolist() for first, last in pairwise(edges.tolist())]

    def score(self, sentences: Iterable[Sequence[str]] | Documents) -> float:
        """The F1 of the words found when the sentences, which are lists of words, are joined and cut again."""
        return self.evaluate(sentences).facts["f1"]

    def evaluate(self, sentences: Iterable[Sequence[str]] | Documents) -> "Summary":
        """Precision, recall and F1, recall on known and unknown words, and the words most often missed."""
        from fisherline.language.agreement import segmentation_report

        chars, words, bounds = _running_text(sentences)
        places = self.cut_places(chars, np.append(words.starts, len(chars))[bounds])
        plain = self._folded(chars)
        known = [
            each.words.lookup(Strings(form, words.starts, words.stops)) >= 0
            for each in (self.dictionary_, self.added_)
            for form in (plain, with_any_digit(plain))
        ]
        return segmentation_report(words, places, np.any(known, axis=0))

    def summary(self) -> "Summary":
        from fisherline.analysis.summary import Summary

        self._check_fitted()
        facts = {
            "method": self.method_,
            "direction": self.direction if self.method_ == "max-match" else None,
            "words": len(self.dictionary_.words),
            "word_pairs": self.dictionary_.pairs.shape[1] or None,
            "added_words": len(self.added_.words),
            "features": self.weights_ and len(self.weights_.keys),
        }
        return Summary(self.title, facts)

    def state(self) -> dict[str, Any]:
        state = super().state()
        return state | {name: state[name] and state[name].to_arrays() for name in ("dictionary_", "added_", "weights_")}

    def restore(self, state: dict[str, Any]) -> None:
        method, dictionary = state["method_"], Dictionary.from_arrays(state["dictionary_"])
        if self._checked_method(method) != method or not len(dictionary.words):
            raise ValueError("the method or the dictionary is not a segmenter's")
        weights = ChainWeights.from_arrays(state["weights_"], N_TAGS) if method == "perceptron" else None
        self._become(method, dictionary, bool(state["whole_runs_"]), weights)
        self.added_ = Dictionary.from_arrays(state["added_"])


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _running_text(
    sentences: Iterable[Sequence[str]] | Documents, longest: float = np.inf
) -> tuple[Array, Strings, Array]:
    """The words end to end without their white space, as characters and as spans, and the sentences' bounds."""
    given = sentences if isinstance(sentences, Documents) else Documents.of(sentences)
    parts = split(given.tokens)
    kept = parts.tokens.lengths <= longest
    packed = parts.tokens.take(kept).compact()
    chars, edges = np.delete(packed.chars, packed.stops), bounds_of(packed.lengths)
    return chars, Strings(chars, edges[:-1], edges[1:]), bounds_of(kept)[parts.bounds[given.bounds]]
