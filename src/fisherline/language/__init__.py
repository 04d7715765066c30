"""Models of sequences of words and characters."""

from typing import TYPE_CHECKING

from fisherline.lazy import lazy_names

if TYPE_CHECKING:
    from fisherline.language.hmm import HiddenMarkovModel as HiddenMarkovModel
    from fisherline.language.ngram import NgramModel as NgramModel
    from fisherline.language.pcfg import PCFG as PCFG
    from fisherline.language.segmenter import Segmenter as Segmenter
    from fisherline.language.tagger import Tagger as Tagger
    from fisherline.language.topics import TopicModel as TopicModel
    from fisherline.language.vectors import WordVectors as WordVectors

__all__, __getattr__, __dir__ = lazy_names(
    __name__,
    {
        "hmm": ("HiddenMarkovModel",),
        "ngram": ("NgramModel",),
        "pcfg": ("PCFG",),
        "segmenter": ("Segmenter",),
        "tagger": ("Tagger",),
        "topics": ("TopicModel",),
        "vectors": ("WordVectors",),
    },
)
