"""Hidden Markov models of symbols or Gaussian vectors."""

from fisherline.language.hmm.model import HiddenMarkovModel

__all__ = ["HiddenMarkovModel"]
