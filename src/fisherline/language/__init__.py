"""Models of sequences of words and characters."""

from fisherline.lazy import lazy_names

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
