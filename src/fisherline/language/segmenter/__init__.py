"""Text without spaces to words, by a dictionary or by tagging its characters."""

from fisherline.language.segmenter.model import Segmenter

__all__ = ["Segmenter"]
