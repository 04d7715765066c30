"""N-gram language models and parsing."""

import gzip
import math
import tempfile
import zipfile
from pathlib import Path

import numpy as np

from bench import data
from bench.harness import Contest, workload
from bench.workloads.sequences import peer
from fisherline.language import PCFG, NgramModel
from fisherline.language.pcfg import read_trees


def ptb_lines(part):
    return gzip.decompress(data.shared(f"ptb_lm/ptb.{part}.txt.gz").read_bytes()).decode().splitlines()


@workload("n-gram scoring of many sentences, 5-gram, ptb_lm", target=2)
def scoring():
    """Both get the same model, KenLM in its faster structure (probing), and the held-out lines as strings.

    The first calls read our trie. The best is a later one, when the model has built its hash table.
    """
    kenlm, lines = peer("kenlm"), ptb_lines("valid") + ptb_lines("test")
    model, config = NgramModel(5).fit(ptb_lines("train")), kenlm.Config()
    config.show_progress, config.arpa_complain = False, kenlm.ARPALoadComplain.NONE
    with tempfile.TemporaryDirectory() as folder:
        model.to_arpa(Path(folder, "model.arpa"))
        theirs = kenlm.Model(str(Path(folder, "model.arpa")), config)
    factors = sum(len(line.split()) + 1 for line in lines)
    return Contest(
        lambda: model.log_probabilities(lines) / math.log(10),
        {"kenlm": lambda: list(map(theirs.score, lines))},
        lambda scores: 10 ** (-np.sum(scores) / factors),
        "perplexity",
        tolerance=1e-4,
    )


@workload("n-gram training, Kneser-Ney trigrams, 12,000 sentences of ptb_lm", target=50)
def training():
    """NLTK only counts when it fits, and smooths when it scores, which is so slow that few sentences are scored."""
    lm, preprocessing = peer("nltk.lm"), peer("nltk.lm.preprocessing")
    train, test = (
        [line.split() for line in ptb_lines("train")[:12_000]],
        [line.split() for line in ptb_lines("test")[:5]],
    )

    def theirs():
        model = lm.KneserNeyInterpolated(3, discount=0.75)
        model.fit(*preprocessing.padded_everygram_pipeline(3, train))
        return model

    def loss(model):
        if isinstance(model, NgramModel):
            return model.perplexity(test)
        padded = (["<s>", "<s>", *words, "</s>"] for words in test)
        return model.perplexity([gram for words in padded for gram in zip(words, words[1:], words[2:], strict=False)])

    return Contest(lambda: NgramModel(3).fit(train), {"NLTK": theirs}, loss, "perplexity", tolerance=0)


@workload("PCFG parsing, ptb_sample, 2 sentences of 5 to 7 words", target=200)
def parsing():
    """Both get the plain grammar of files 1-179, and held-out sentences of known words, as NLTK has no others."""
    nltk = peer("nltk")
    with zipfile.ZipFile(data.shared("ptb_sample/treebank.zip")) as archive, tempfile.TemporaryDirectory() as folder:
        names = (f"treebank/combined/wsj_{number:04}.mrg" for number in range(1, 200))
        files = [[tree.simplified() for tree in read_trees(archive.extract(name, folder))] for name in names]
    train, test = ([tree for file in part for tree in file] for part in (files[:179], files[179:]))
    model = PCFG(parents=0, siblings=None, shapes=False, unknown_words=False).fit(train)
    rules = [rule for tree in train for rule in nltk.Tree.fromstring(f"(TOP {tree})").productions()]
    parser = nltk.ViterbiParser(nltk.induce_pcfg(nltk.Nonterminal("TOP"), rules), max_time=None)
    short = [words for tree in test if 5 <= len(words := tree.words()) <= 7]
    sentences = [words for words in short if not model.uncovered_words(words)][:2]
    return Contest(
        lambda: [parse.log_probability for parse in model.parse_many(sentences)],
        {"NLTK ViterbiParser": lambda: [math.log(next(parser.parse(words)).prob()) for words in sentences]},
        lambda scores: -np.mean(scores),
        "-log P(best tree)",
        tolerance=1e-9,
    )
