"""A probabilistic context-free grammar: the likeliest tree of a sentence, and its probability over all trees."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError, RowError
from fisherline.language.pcfg.chart import BYTES_PER_ENTRY, Chart
from fisherline.language.pcfg.grammar import HIDDEN, Grammar
from fisherline.language.pcfg.notation import read_grammar
from fisherline.language.pcfg.treebank import RuleCounts
from fisherline.language.pcfg.trees import Tree
from fisherline.language.pcfg.word_classes import class_of, learned_lexicon
from fisherline.language.sentence_model import Sentence, chunks_of, looked_up, tokens_of
from fisherline.language.source_text import SourceText
from fisherline.models.inputs import check_choice, check_number
from fisherline.rows.progress import tracked
from fisherline.store.persistent import Persistent
from fisherline.text.batches import map_batches
from fisherline.text.strings import Strings
from fisherline.text.vocabulary import UNKNOWN, Vocabulary

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

T = TypeVar("T")

LONGEST_SENTENCE = 250

_LARGEST_CHART = 2 << 30
_PENN_SPELLINGS = {"(": "-LRB-", ")": "-RRB-", "[": "-LSB-", "]": "-RSB-", "{": "-LCB-", "}": "-RCB-"}
_PENN_SPELLINGS |= {"“": "``", "”": "''", "‘": "`", "—": "--", "…": "..."}


class Parse(NamedTuple):
    """The likeliest tree and its natural log probability; or minus infinity, and the best pieces under NO-PARSE."""

    tree: Tree
    log_probability: float

    @property
    def complete(self) -> bool:
        return self.log_probability > -math.inf


class PCFG(Persistent):
    """The parameters say how `fit` learns from a treebank.

    A label is split by the labels of its nearest `parents`, and with `shapes` by what it holds. In a long rule,
    a child depends on the `siblings` before it, or on all if None. `unknown_words` smooths the lexicon.
    """

    kind = "pcfg"
    title = "Probabilistic context-free grammar"
    _saved = ("grammar_", "vocabulary_", "classes_of_words_")

    def __init__(
        self, *, parents: int = 1, siblings: int | None = 1, shapes: bool = True, unknown_words: bool = True
    ) -> None:
        self.parents = parents
        self.siblings = siblings
        self.shapes = shapes
        self.unknown_words = unknown_words

    def fit(self, trees: Iterable[Any]) -> Self:
        """Each tree is a `Tree`, a string of brackets or one of NLTK's. Traces and function tags are dropped."""
        check_number("parents", self.parents, 0, 3, whole=True)
        if self.siblings is not None:
            check_number("siblings", self.siblings, 0, whole=True)
        check_choice("shapes", self.shapes, (True, False))
        check_choice("unknown_words", self.unknown_words, (True, False))
        counts = RuleCounts(_simplified(trees), self.parents, self.siblings, self.shapes)
        if not counts.words:
            raise InputError("There is nothing to learn from: no tree has a word.")
        labels = counts.labels()
        self.vocabulary_, self.classes_of_words_, lexicon = learned_lexicon(counts.words, labels, self.unknown_words)
        self.grammar_ = Grammar.of(labels, counts.probabilities(), lexicon)
        return self

    @classmethod
    def from_string(cls, grammar: str) -> Self:
        """From rules in NLTK's notation, such as "S -> NP VP [1.0]". The first rule's symbol is the start."""
        return cls._from_source(SourceText(grammar, "the grammar"))

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], encoding: str | None = None) -> Self:
        """From a text file of the rules that `from_string` takes."""
        return cls._from_source(SourceText.read(path, encoding))

    @classmethod
    def _from_source(cls, source: SourceText) -> Self:
        model = cls(parents=0, siblings=None, shapes=False, unknown_words=False)
        model.vocabulary_, model.grammar_ = read_grammar(source)
        model.classes_of_words_ = np.zeros(0, np.int64)
        return model

    @property
    def longest_sentence(self) -> int:
        """The most words that a sentence may have. A grammar of over 5,000 symbols lowers it, to bound the chart."""
        self._check_fitted()
        cells = _LARGEST_CHART // (BYTES_PER_ENTRY * len(self.grammar_.labels))
        return min(LONGEST_SENTENCE, math.isqrt(2 * cells) - 1)

    def parse(self, sentence: Sentence) -> Parse:
        """A sentence is a list of words, or a string with spaces between them."""
        return self.parse_many([sentence])[0]

    def parse_many(self, sentences: Iterable[Sentence]) -> list[Parse]:
        """`parse` for each sentence, on all cores."""

        def best(words: list[str], rows: Array) -> Parse:
            chart = Chart(self.grammar_, rows, summed=False)
            return Parse(chart.best_tree(words), chart.log_probability)

        return self._map(best, sentences)

    def log_probabilities(self, sentences: Iterable[Sentence]) -> Array:
        """The natural logarithm of each sentence's probability, summed over all its trees."""
        return np.array(self._map(lambda _, rows: Chart(self.grammar_, rows, summed=True).log_probability, sentences))

    def _map(self, function: Callable[[list[str], Array], T], sentences: Iterable[Sentence]) -> list[T]:
        longest = self.longest_sentence
        lists = [words for chunk in chunks_of(sentences) for words in tokens_of(chunk, "word").tolist()]
        for row, words in enumerate(lists):
            if not 1 <= len(words) <= longest:
                raise RowError(row, f"the sentence has {len(words):,} words, and the parser takes 1 to {longest}.")
        return map_batches(lambda words: function(words, self._rows(words)), lists, "Parsing")

    def _rows(self, words: list[str]) -> Array:
        """Each word's row of the lexicon, or -1."""
        tokens, vocabulary = Strings.of(words), self.vocabulary_
        rows = looked_up(vocabulary, tokens, UNKNOWN)
        if len(self.classes_of_words_) and (unknown := np.flatnonzero(rows == UNKNOWN)).size:
            rows[unknown] = vocabulary.lookup(Strings.of([_respelled(words, at) for at in unknown.tolist()]))
            unknown = np.flatnonzero(rows == UNKNOWN)
            rows[unknown] = len(vocabulary) + class_of(tokens.take(unknown), self.classes_of_words_)
        return rows

    def uncovered_words(self, words: list[str]) -> list[str]:
        """Those that no rule yields."""
        self._check_fitted()
        return [word for word, row in zip(words, self._rows(words), strict=True) if row == UNKNOWN]

    def evaluate(self, trees: Iterable[Any], max_length: int | None = None) -> "Summary":
        """Parse the words of gold trees and compare labelled brackets. Longer sentences are counted and left out."""
        from fisherline.language.pcfg.brackets import bracket_report

        if max_length is not None:
            check_number("max_length", max_length, 1, whole=True)
        longest, gold = min(max_length or LONGEST_SENTENCE, self.longest_sentence), list(_simplified(trees))
        kept = [tree for tree in gold if len(tree.words()) <= longest]
        if not kept:
            raise InputError(f"There is nothing to score: no tree has from 1 to {longest} words.")
        guesses = [parse.tree for parse in self.parse_many([tree.words() for tree in kept])]
        return bracket_report(zip(kept, guesses, strict=True), len(gold) - len(kept))

    def score(self, trees: Iterable[Any], max_length: int | None = None) -> float:
        """Labelled-bracket F1."""
        return self.evaluate(trees, max_length).facts["f1"]

    def summary(self) -> "Summary":
        from fisherline.analysis.summary import Summary

        self._check_fitted()
        grammar = self.grammar_
        facts = {
            "labels": len(set(grammar.labels) - {HIDDEN}),
            "symbols": len(grammar.labels),
            "binary_rules": len(grammar.rights),
            "unary_rules": len(grammar.unary.symbols),
            "words": len(self.vocabulary_),
            "classes_of_unknown_words": len(self.classes_of_words_),
            "longest_sentence": self.longest_sentence,
        }
        return Summary(self.title, facts)

    def state(self) -> dict[str, Any]:
        return super().state() | {"grammar_": self.grammar_.to_arrays(), "vocabulary_": self.vocabulary_.to_arrays()}

    def restore(self, state: dict[str, Any]) -> None:
        vocabulary, classes = Vocabulary.from_arrays(state["vocabulary_"]), state["classes_of_words_"]
        if classes.ndim != 1 or classes.dtype != np.int64 or classes[:1].any() or (np.diff(classes) <= 0).any():
            raise ValueError("the classes of words are not sorted keys")
        grammar = Grammar.from_arrays(state["grammar_"], len(vocabulary) + len(classes))
        super().restore(state | {"grammar_": grammar, "vocabulary_": vocabulary})


def _respelled(words: list[str], at: int) -> str:
    """How a treebank may spell a word that it does not have as written."""
    word = words[at]
    if word == '"':
        return "''" if words[:at].count('"') % 2 else "``"
    return _PENN_SPELLINGS.get(word) or (word if at else word.lower()).replace("’", "'")


def _simplified(trees: Iterable[Any]) -> Iterator[Tree]:
    if isinstance(trees, str | os.PathLike) or not isinstance(trees, Iterable):
        raise InputError("Expected a list of trees, such as ['(S (N dogs) (V bark))'] or what read_trees gives.")
    for row, given in enumerate(tracked(trees, "Reading trees", len(trees) if isinstance(trees, Sequence) else None)):
        try:
            tree = given if isinstance(given, Tree) else Tree.of(str(given))
        except InputError as error:
            raise RowError(row, str(error)) from None
        if simple := tree.simplified():
            yield simple
