"""Word vectors, topics and mixtures.

`python -m bench.workloads.hidden_structure [ptb|mixed]` compares word vectors with gensim's over three seeds.
"""

import sys
import zipfile
from functools import partial

import numpy as np

from bench import data, text_data
from bench.harness import Contest, workload
from bench.workloads.sequences import peer
from fisherline.language import TopicModel, WordVectors
from fisherline.language.topics.measures import by_word, completion_perplexity
from fisherline.rows.threads import thread_count
from fisherline.tables.text_files import read_lines
from fisherline.text.strings import Documents, bounds_of
from fisherline.text.vocabulary import Vocabulary

QUIZZES = ("wordsim353.tsv", "simlex999.txt", "questions-words.txt.gz")


def ptb():
    return [line.split() for line in read_lines(data.shared("ptb_lm/ptb.train.txt.gz"))]


def mixed():
    """3.5 million tokens: the Penn Treebank, the Brown corpus and film reviews."""
    with zipfile.ZipFile(data.shared("brown/brown.zip")) as archive:
        texts = [archive.read(name).decode().lower() for name in sorted(archive.namelist()) if name[-1].isdigit()]
    brown = [[token.rpartition("/")[0] for token in line.split()] for line in "\n".join(texts).splitlines()]
    reviews = [line.split() for texts, _ in text_data.movie_reviews() for text in texts for line in text.splitlines()]
    return list(filter(None, ptb() + brown + reviews))


def quiz_scores(model):
    if not isinstance(model, WordVectors):
        model = WordVectors()._become(Vocabulary.of(model.wv.index_to_key), model.wv.vectors)
    return model.evaluate(*(data.shared(f"word_eval/{name}") for name in QUIZZES)).scores["score"].to_numpy()


def gensim_vectors(sentences, method, seed=0):
    """Its defaults are ours."""
    return peer("gensim.models").Word2Vec(sentences, sg=method == "skip-gram", workers=thread_count(), seed=seed)


def word2vec(method):
    """One run's score moves by about 0.01 with the seed, which is the tolerance."""
    sentences = ptb()
    return Contest(
        lambda: WordVectors(method=method, racy=True).fit(sentences),
        {"gensim": lambda: gensim_vectors(sentences, method)},
        lambda model: 1 - quiz_scores(model).mean(),
        "1 - mean score on word_eval",
        tolerance=0.01,
    )


workload("word2vec CBOW, ptb_lm, 5 epochs", target=2)(lambda: word2vec("cbow"))
workload("word2vec skip-gram, ptb_lm, 5 epochs", target=2)(lambda: word2vec("skip-gram"))


def r8_words():
    """The training and test documents in the words that our defaults keep, so that everyone has the same tokens."""
    parts = [[text.split() for text in texts] for texts, _ in text_data.r8()]
    kept = set(TopicModel(1, max_iter=1).fit(parts[0]).vocabulary_.words)
    return [[[word for word in words if word in kept] for words in part] for part in parts]


def tomotopy_topics(documents, n_topics):
    model = peer("tomotopy").LDAModel(k=n_topics, seed=1)
    for words in filter(None, documents):
        model.add_doc(words)
    model.train(200, workers=thread_count())
    return model


def log_perplexity(model, documents):
    """By document completion, under each model's own topics and learned prior."""
    if isinstance(model, TopicModel):
        return -model.score(documents)
    given, topics = Documents.of(documents), np.array([model.get_topic_word_dist(k) for k in range(model.k)])
    ids = Vocabulary.of(list(model.used_vocabs)).lookup(given.tokens)
    known = ids[ids >= 0], bounds_of(ids >= 0)[given.bounds]
    return np.log(completion_perplexity(*known, by_word(topics), np.array(model.alpha, float)))


def topic_lda(n_topics):
    """Our defaults against 200 sweeps."""
    train, test = r8_words()
    peers = {"tomotopy": lambda: tomotopy_topics(train, n_topics)}
    loss = partial(log_perplexity, documents=test)
    return Contest(lambda: TopicModel(n_topics).fit(train), peers, loss, "held-out log loss per word", tolerance=0)


workload("topic LDA on r8, 20 topics", target=2)(lambda: topic_lda(20))
workload("topic LDA on r8, 100 topics", target=2)(lambda: topic_lda(100))


@workload("Gaussian mixture, 200k x 20, 8 components, 10 rounds", target=5)
def gaussian_mixture():
    """The same start for both, so that both end at the same parameters."""
    from sklearn import mixture

    from fisherline import GaussianMixture

    X, _ = data.dense(200_000, 20, 8)
    start = {"weights_init": np.full(8, 1 / 8), "means_init": X[:8], "precisions_init": np.tile(np.eye(20), (8, 1, 1))}
    ours, theirs = (kind(8, max_iter=10, tol=0, **start) for kind in (GaussianMixture, mixture.GaussianMixture))
    peers = {"scikit-learn": lambda: theirs.fit(X)}
    return Contest(lambda: ours.fit(X), peers, lambda model: -model.score(X), "log loss per row", tolerance=1e-9)


if __name__ == "__main__":
    corpus = mixed() if sys.argv[1:] == ["mixed"] else ptb()
    print(*QUIZZES)
    for name in ("cbow", "skip-gram"):
        print(name, np.mean([quiz_scores(WordVectors(method=name, random_state=s).fit(corpus)) for s in range(3)], 0))
        print("  gensim", np.mean([quiz_scores(gensim_vectors(corpus, name, s)) for s in range(3)], 0))
    print("counts", quiz_scores(WordVectors(method="counts").fit(corpus)))
