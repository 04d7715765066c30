"""Probabilistic context-free grammars, and the trees that they are learned from and give."""

from fisherline.language.pcfg.model import PCFG, Parse
from fisherline.language.pcfg.trees import Tree, read_trees

__all__ = ["PCFG", "Parse", "Tree", "read_trees"]
