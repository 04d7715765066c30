"""Topics of documents: latent semantic analysis, its probabilistic form, and latent Dirichlet allocation."""

from fisherline.language.topics.model import TopicModel

__all__ = ["TopicModel"]
