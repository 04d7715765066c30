"""Word segmentation, tagging and Baum-Welch."""

import importlib
import random
from itertools import accumulate, chain, pairwise

import numpy as np

from bench import data
from bench.harness import Contest, Unavailable, workload
from fisherline.language import HiddenMarkovModel, Segmenter, Tagger
from fisherline.workflows.tagged_files import read_segmented, read_tagged


def peer(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        raise Unavailable(name) from None


def spans(sentences):
    return set(pairwise(accumulate(map(len, chain(*sentences)), initial=0)))


@workload("dictionary segmentation of many lines, PKU test", target=2)
def segmentation():
    """Everyone has jieba's dictionary."""
    jieba, rjieba = peer("jieba"), peer("rjieba")
    jieba.setLogLevel("ERROR")
    jieba.initialize()
    gold = read_segmented(data.shared("icwb2/pku_test_gold.utf8.gz"))
    lines, truth, model = ["".join(words) for words in gold], spans(gold), Segmenter.from_dictionary()

    def loss(sentences):
        found = spans(sentences)
        return 1 - 2 * len(found & truth) / (len(found) + len(truth))

    peers = {
        "rjieba": lambda: [rjieba.cut(line, False) for line in lines],
        "rjieba with its HMM": lambda: [rjieba.cut(line) for line in lines],
        "jieba": lambda: [jieba.lcut(line, HMM=False) for line in lines],
    }
    return Contest(lambda: model.cut_many(lines), peers, loss, "1 - F1", tolerance=0)


@workload("tagging, ud_en_ewt", target=20)
def tagging():
    """Our default, the perceptron, against NLTK's two taggers."""
    tnt, perceptron = peer("nltk.tag.tnt").TnT(), peer("nltk.tag.perceptron").PerceptronTagger(load=False)
    train, test = (read_tagged(data.shared(f"ud_en_ewt/en_ewt-ud-{part}.conllu.gz")) for part in ("train", "test"))
    pairs = [list(zip(*each, strict=True)) for each in zip(*train, strict=True)]
    tnt.train(pairs)
    random.seed(0)
    perceptron.train(pairs)
    model = Tagger().fit(*train)

    def loss(sentences):
        tags = [item if isinstance(item, str) else item[1] for item in chain(*sentences)]
        return np.mean(np.array(tags) != np.array(list(chain(*test[1]))))

    peers = {"NLTK TnT": lambda: tnt.tagdata(test[0]), "NLTK perceptron": lambda: perceptron.tag_sents(test[0])}
    return Contest(lambda: model.predict(test[0]), peers, loss, "error rate", tolerance=0)


@workload("Baum-Welch, 500k steps, 16 states, 5 rounds", target=5)
def baum_welch():
    """One sequence of 50 symbols, so that one thread does all the work, and the same start for everyone."""
    hmm, generator = peer("hmmlearn.hmm"), np.random.default_rng(0)

    def random_model(concentration):
        rows = (generator.dirichlet(np.full(width, concentration), 16) for width in (16, 50))
        return HiddenMarkovModel.from_parameters(np.full(16, 1 / 16), *rows)

    sequence, first = random_model(0.2).sample(500_000, 0)[0], random_model(1.0)

    def theirs():
        model = hmm.CategoricalHMM(16, n_iter=5, tol=0, init_params="", implementation="scaling")
        model.startprob_, model.transmat_, model.emissionprob_ = first.start_, first.transitions_, first.emissions_
        return model.fit(sequence[:, None])

    def ours():
        return HiddenMarkovModel(16, max_iter=5, tol=0).fit([sequence], init=first)

    def loss(model):
        return -model.score([sequence] if isinstance(model, HiddenMarkovModel) else sequence[:, None]) / len(sequence)

    return Contest(ours, {"hmmlearn": theirs}, loss, "log loss per step", tolerance=1e-9)
