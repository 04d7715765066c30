"""Word vectors from co-occurrence counts or by word2vec."""

from fisherline.language.vectors.model import WordVectors

__all__ = ["WordVectors"]
