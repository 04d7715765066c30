"""Lines of text to the words that a tagger or grammar knows: its own vocabulary says how its corpus was tokenised."""

import re
import string
from collections.abc import Callable
from functools import cache, cached_property

from fisherline.language.segmenter import Segmenter
from fisherline.language.segmenter.dictionary import LONGEST_WORD
from fisherline.text.vocabulary import Vocabulary

_CLOSING = ".,;:!?。，；：！？"
_PUNCTUATION = string.punctuation + _CLOSING + "“”‘’«»„…–—¿¡"
_LEADING = _PUNCTUATION.translate(str.maketrans("", "", "@#"))
_MARKS = re.compile(r"\.+|-+|[!?]+|.")
_CLITIC = re.compile(r"(?i)(?<=\w)(n['’]t|['’](s|d|m|ll|re|ve))$")
_UNSPACED_RUN = re.compile("[\u3040-\u30ff\u4e00-\u9fff]{5}")


def _is_tokenized(lines: list[str]) -> bool:
    """Whether punctuation stands apart more often than it clings to a word."""
    closed = [word for line in lines[:1000] for word in line[:5000].split() if word[-1] in _CLOSING]
    return 2 * sum(len(word) == 1 for word in closed) > len(closed)


class RawText:
    """Splits off punctuation, except from known words ("Mr."), and "n't" and "'s" if the corpus did.

    Chinese without spaces is cut on the same vocabulary.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary

    @cached_property
    def known(self) -> set[str]:
        return set(self.vocabulary.words.tolist())

    @cached_property
    def segmenter(self) -> Segmenter:
        return Segmenter.from_dictionary(sorted(word for word in self.known if len(word) <= LONGEST_WORD))

    def sentences(self, lines: list[str], tokenized: bool | None) -> list[list[str]]:
        """Lines that are `tokenized`, which None leaves to be found, are only split at spaces."""
        if _is_tokenized(lines) if tokenized is None else tokenized:
            return [line.split() for line in lines]
        pieces: Callable[[str], list[str]] = cache(self._pieces)
        return [[piece for chunk in line.split() for piece in pieces(chunk)] for line in lines]

    def _pieces(self, chunk: str) -> list[str]:
        opened = chunk.lstrip(_LEADING)
        word = opened.rstrip(_PUNCTUATION)
        if chunk in self.known or not word:
            return [chunk]
        if _UNSPACED_RUN.search(chunk):
            return self.segmenter.cut(chunk)
        before, after = chunk.removesuffix(opened), opened.removeprefix(word)
        if after.startswith(".") and word + "." in self.known and word not in self.known:
            word, after = word + ".", after[1:]
        core = [word]
        if (clitic := _CLITIC.search(word)) and clitic[0].lower().replace("’", "'") in self.known:
            core = [word[: clitic.start()], clitic[0]]
        return [*_MARKS.findall(before), *core, *_MARKS.findall(after)]
