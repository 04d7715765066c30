"""N-gram language models."""

from fisherline.language.ngram.model import NgramModel

__all__ = ["NgramModel"]
