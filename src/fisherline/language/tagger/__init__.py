"""A tag for each word of a sentence."""

from fisherline.language.tagger.model import Tagger

__all__ = ["Tagger"]
