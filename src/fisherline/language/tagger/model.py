"""A tag for each word of a sentence, by a hidden Markov model or an averaged structured perceptron."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError, listing
from fisherline.language.tagger.lexicon import Lexicon
from fisherline.models.inputs import check_choice, check_number
from fisherline.models.seeds import seeded
from fisherline.solvers.chain_perceptron import LONGEST_LESSON, ChainWeights, templates, train_chain
from fisherline.solvers.chains import check_state_count, decode
from fisherline.store.persistent import Persistent
from fisherline.text.batches import batches, check_labelled, divided, map_batches
from fisherline.text.strings import Documents, Strings, grouped
from fisherline.text.vocabulary import Vocabulary
from fisherline.text.word_shapes import LOWER, PREFIXES, SHAPE, STYLE, SUFFIXES, WORD, spelling_of

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

METHODS = ("perceptron", "hmm")

_LONGEST_SENTENCE = 10_000
_FEW_WORDS = 100
_MARGIN = 20.0
_OWN = (WORD, LOWER, SHAPE, *SUFFIXES, *PREFIXES)
_FEATURES = templates(
    *([(attribute, 0)] for attribute in _OWN),
    *([(LOWER, offset)] for offset in (-2, -1, 1, 2)),
    *([(SUFFIXES[k], offset)] for k in (1, 2) for offset in (-1, 1)),
    [(LOWER, -1), (LOWER, 0)],
    [(LOWER, 0), (LOWER, 1)],
    [(LOWER, 0), (STYLE, 1)],
    [(STYLE, -1), (STYLE, 0)],
    [(STYLE, -1), (STYLE, 0), (STYLE, 1)],
)


class Tagger(Persistent):
    """Words never seen in training are tagged by their shape, their ends and their neighbours.

    `epochs` and `random_state` are the perceptron's.
    """

    kind = "tagger"
    title = "Tagger"
    _saved = ("tags_", "tag_counts_", "vocabulary_", "model_")

    def __init__(self, method: str = "perceptron", *, epochs: int = 10, random_state: int | None = 0) -> None:
        self.method = method
        self.epochs = epochs
        self.random_state = random_state

    def fit(self, sentences: Iterable[Sequence[str]], tags: Iterable[Sequence[str]]) -> Self:
        """`sentences` are lists of words, and `tags` lists of as many strings."""
        check_choice("method", self.method, METHODS)
        check_number("epochs", self.epochs, 1, whole=True)
        text, truth = Documents.of(sentences), Documents.of(tags)
        check_labelled(text.bounds, truth.bounds, "sentence", "word", "tag")
        if not len(text.tokens):
            raise InputError("There is nothing to learn from: the sentences are empty.")
        vocabulary, words = Vocabulary.fit(text.tokens)
        names, labels = Vocabulary.fit(truth.tokens)
        check_state_count(len(names), "tag")
        self.tags_, ranks = np.unique(names.words, return_inverse=True)
        labels = ranks.astype(np.int32)[labels]
        self.tag_counts_, self.vocabulary_ = np.bincount(labels), vocabulary
        spelling = spelling_of(vocabulary.strings)
        self.model_: Lexicon | ChainWeights
        if self.method == "hmm":
            self.model_ = Lexicon.counted(spelling, words, labels, text.bounds)
        else:
            lessons, links = divided(text.bounds, LONGEST_LESSON), np.zeros((len(names) + 1,) * 2)
            self.model_ = train_chain(
                spelling[words], labels, lessons, _FEATURES, links, self.epochs, _MARGIN, seeded(self.random_state)
            )
        return self

    def predict(self, sentences: Iterable[Sequence[str]] | Documents) -> list[list[str]]:
        """The tags of each sentence, which is a list of words."""
        self._check_fitted()
        text = sentences if isinstance(sentences, Documents) else Documents.of(sentences)

        def labels_of(part: Array) -> Array:
            return self._labels(text.tokens.take(slice(part[0], part[-1])), part - part[0])

        labels = map_batches(labels_of, batches(divided(text.bounds, _LONGEST_SENTENCE), 1 << 14), "Tagging")
        return grouped(self.tags_[np.concatenate(labels)].tolist(), text.bounds)

    def _labels(self, tokens: Strings, bounds: Array) -> Array:
        model = self.model_
        if len(tokens) < _FEW_WORDS and isinstance(model, ChainWeights):
            return decode(model.scores(spelling_of(tokens), bounds, _FEATURES), bounds, model.links)[0]
        distinct, words = Vocabulary.fit(tokens)
        spelling = spelling_of(distinct.strings)
        if isinstance(model, Lexicon):
            return model.labels(spelling, words, bounds)
        # What depends on the word alone is scored once for each distinct word.
        scores = model.scores(spelling, np.array([0, len(spelling)]), _FEATURES[: len(_OWN)]).take(words, axis=0)
        scores += model.scores(spelling.take(words, axis=0), bounds, _FEATURES[len(_OWN) :])
        return decode(scores, bounds, model.links)[0]

    def score(self, sentences: Iterable[Sequence[str]], tags: Iterable[Sequence[str]]) -> float:
        """The share of words tagged right."""
        return self.evaluate(sentences, tags).facts["accuracy"]

    def evaluate(self, sentences: Iterable[Sequence[str]], tags: Iterable[Sequence[str]]) -> "Summary":
        """Accuracy on all, known and unknown words, each tag's precision and recall, and the commonest mistakes."""
        from fisherline.language.agreement import tagging_report

        self._check_fitted()
        text, truth = Documents.of(sentences), Documents.of(tags)
        check_labelled(text.bounds, truth.bounds, "sentence", "word", "tag")
        foreign = truth.tokens.take(Vocabulary.of(self.tags_.tolist()).lookup(truth.tokens) < 0)
        if 2 * len(foreign) > len(truth.tokens):
            theirs, ours = listing(Vocabulary.fit(foreign)[0].words, 5), listing(self.tags_, 5)
            raise InputError(f"The gold tags ({theirs}) are of another tag set than the model's ({ours}).")
        guess = Documents.of(self.predict(text))
        return tagging_report(truth.tokens, guess.tokens, self.vocabulary_.lookup(text.tokens) >= 0)

    def summary(self) -> "Summary":
        from fisherline.analysis.summary import Summary

        self._check_fitted()
        sizes = {"words": int(self.tag_counts_.sum()), "distinct_words": len(self.vocabulary_)}
        summary = Summary(self.title, {"method": self.method, **sizes})
        summary.add("tags", "Tags", {"tag": self.tags_.tolist(), "words": self.tag_counts_})
        return summary

    def state(self) -> dict[str, Any]:
        return super().state() | {"vocabulary_": self.vocabulary_.to_arrays(), "model_": self.model_.to_arrays()}

    def restore(self, state: dict[str, Any]) -> None:
        check_choice("method", self.method, METHODS)
        if state["tags_"].ndim != 1 or not state["tags_"].size or state["tags_"].shape != state["tag_counts_"].shape:
            raise ValueError("the tags do not fit their counts")
        model = (Lexicon if self.method == "hmm" else ChainWeights).from_arrays(state["model_"], len(state["tags_"]))
        super().restore(state | {"vocabulary_": Vocabulary.from_arrays(state["vocabulary_"]), "model_": model})
