"""Raw texts as numbered tokens, made a batch at a time on the thread pool."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fisherline.arrays import Array
from fisherline.text.batches import map_texts
from fisherline.text.characters import UNSPACED, kinds_for
from fisherline.text.strings import Strings, bounds_of, grouped
from fisherline.text.tokens import tokenize
from fisherline.text.vocabulary import Vocabulary

# No token can be spelled like these, since "<" is a token by itself.
EDGES = ("<s>", "</s>")


@dataclass(frozen=True)
class Corpus:
    """Text d is the words numbered ids[bounds[d]:bounds[d + 1]]."""

    words: Vocabulary
    ids: Array
    bounds: Array

    @classmethod
    def of(cls, texts: Sequence[str], lowercase: bool = True) -> "Corpus":
        def read(batch: Sequence[str]) -> Corpus:
            documents = tokenize(batch, lowercase)
            return cls(*Vocabulary.fit(documents.tokens), documents.bounds)

        parts = map_texts(read, texts, "Reading texts")
        if len(parts) == 1:
            return parts[0]
        words, numbers = Vocabulary.fit(Strings.concatenated([part.words.strings for part in parts]))
        renumberings = np.split(numbers, np.cumsum([len(part.words) for part in parts[:-1]]))
        ids = np.concatenate([new.take(part.ids) for new, part in zip(renumberings, parts, strict=True)])
        return cls(words, ids, bounds_of(np.concatenate([np.diff(part.bounds) for part in parts])))

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def with_edges(self) -> "Corpus":
        """Each text between the two EDGES, so that n-grams can tell how it opens and closes."""
        words = Vocabulary(Strings.concatenated([self.words.strings, Strings.of(EDGES)]))
        bounds = self.bounds + 2 * np.arange(len(self.bounds))
        ids, inner = np.empty(bounds[-1], np.int32), np.ones(bounds[-1], bool)
        inner[bounds[:-1]] = inner[bounds[1:] - 1] = False
        ids[inner], ids[bounds[:-1]], ids[bounds[1:] - 1] = self.ids, len(self.words), len(self.words) + 1
        return Corpus(words, ids, bounds)


def word_kinds(words: Strings) -> Array:
    """The kind of each word's first character."""
    return kinds_for(words.chars)[words.chars[words.starts]]


def joined(words: Vocabulary, ids: Array, bounds: Array) -> list[str]:
    """The runs of words ids[bounds[i]:bounds[i + 1]] as text, with no space beside a Chinese character."""
    unspaced = (word_kinds(words.strings) == UNSPACED)[ids]
    glue = np.where(unspaced | np.roll(unspaced, 1), "", " ").astype(object)
    return ["".join(run).lstrip(" ") for run in grouped((glue + words.words[ids]).tolist(), bounds)]
