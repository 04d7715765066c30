"""Text, language and mixture models.

A row is an operation on one kind of model. The English is the Brown corpus, and the Chinese is the MSR test set.
"""

import logging
import math
import tempfile
import zipfile
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np

import fisherline
from bench import data
from bench.harness import Contest
from bench.wide.race import Cell
from bench.workloads import hidden_structure, text
from bench.workloads.sequences import peer, spans
from fisherline import language

ONE, FEW, MANY, LONG = SIZES = "one a call", "50", "very many", "one very long"
_FOLDER = tempfile.TemporaryDirectory()


class Brown(NamedTuple):
    """Shuffled sentences, with whether each is fiction and in which of 1,000 halves of a document it stands."""

    words: list
    tags: list
    texts: list
    labels: dict


@cache
def brown():
    rows = []
    with zipfile.ZipFile(data.shared("brown/brown.zip")) as archive:
        for number, name in enumerate(sorted(name for name in archive.namelist() if name[-1].isdigit())):
            lines = [line.split() for line in archive.read(name).decode().splitlines() if line.strip()]
            for at, line in enumerate(lines):
                words, _, tags = map(list, zip(*(token.rpartition("/") for token in line), strict=True))
                rows.append((words, tags, " ".join(words), str(name[-3] > "j"), str(2 * number + 2 * at // len(lines))))
    words, tags, texts, *labels = map(
        list, zip(*(rows[i] for i in np.random.default_rng(0).permutation(len(rows))), strict=True)
    )
    return Brown(words, tags, texts, dict(zip((2, 1000), map(np.array, labels), strict=True)))


def sized(items, size, many):
    """Of the last items, which no model below is trained on."""
    chosen = items[-{ONE: 100, FEW: 50}.get(size, many) :]
    if size != LONG:
        return chosen
    return [" ".join(chosen)] if isinstance(chosen[0], str) else [list(chain(*chosen))]


def on(function, batch, size):
    """A call that gives one result for each item."""
    if size != ONE:
        return partial(function, batch)
    singles = [batch[at : at + 1] for at in range(len(batch))]
    return lambda: [function(single)[0] for single in singles]


def contest(ours, peers, loss=lambda _: 0, measure="none", tolerance=0.01):
    return Contest(ours, peers, loss, measure, tolerance, cap=4)


def row(name, build, sizes=SIZES):
    return (Cell(name, size, partial(build, size)) for size in sizes)


def files(name, ours, theirs=None, save=joblib.dump, load=joblib.load):
    def build(operation):
        own, other = (str(Path(_FOLDER.name, each)) for each in ("ours", "peer"))
        saving = partial(fisherline.save, ours(), own), theirs and partial(save, theirs(), other)
        for call in filter(None, saving):
            call()
        calls = saving if operation == "save" else (partial(fisherline.load, own), partial(load, other))
        return contest(calls[0], {"peer": calls[1]} if theirs else {})

    return row(name, build, ("save", "load"))


def text_classifier(n_classes, trained, many):
    def train(fit, count=trained):
        models[fit, count] = fit("brown", brown().texts[:count], brown().labels[n_classes][:count])
        return models[fit, count]

    def fitted(fit):
        return models.get((fit, trained)) or train(fit)

    def error(found):
        return np.mean(np.array(found[:5000]) != brown().labels[n_classes][-len(found) :][:5000])

    def fit(size):
        count = 50 if size == FEW else trained
        ours, theirs = (partial(train, each, count) for each in (text.ours, text.linear_svc))
        peers = {"scikit-learn": theirs} | (
            {"fastText": partial(train, text.FastText)} if size == MANY and n_classes == 2 else {}
        )
        return contest(ours, peers, lambda model: error(model.predict(brown().texts[-2000:])), "error")

    def predict(size):
        # A few texts say little of accuracy, so it is always that on many.
        batch, held_out = sized(brown().texts, size, many), brown().texts[-2000:]

        def call(model):
            return lambda run=on(model.predict, batch, size): (run(), model)  # noqa: B008

        peers = {name: call(fitted(fit)) for name, fit in text.PEERS.items()}
        return contest(call(fitted(text.ours)), peers, lambda found: error(found[1].predict(held_out)), "error")

    models, name = {}, f"TextClassifier, {n_classes:,} classes"
    yield from row(f"{name}: fit", fit, (FEW, MANY))
    yield from row(f"{name}: predict", predict)
    yield from files(f"{name}: predict", partial(fitted, text.ours), partial(fitted, text.linear_svc))


def text_vectorizer():
    kinds = fisherline.TextVectorizer, partial(text.peer_vectorizer, "brown")
    fitted = cache(lambda kind: kind().fit(brown().texts[:10_000]))

    def build(method, size):
        batch = sized(brown().texts, size, 10_000)
        calls = (getattr(fitted(kind) if method == "transform" else kind(), method) for kind in kinds)
        ours, theirs = (on(lambda texts, call=call: [call(texts)], batch, size) for call in calls)
        return contest(ours, {"scikit-learn": theirs})

    yield from row("TextVectorizer: fit_transform", partial(build, "fit_transform"), SIZES[1:])
    yield from row("TextVectorizer: transform", partial(build, "transform"))
    yield from files("TextVectorizer: transform", *(partial(fitted, kind) for kind in kinds))


def segmenter():
    from fisherline.workflows.tagged_files import read_segmented

    fitted = cache(language.Segmenter.from_dictionary)

    def cut(size):
        gold = sized(read_segmented(data.shared("icwb2/msr_test_gold.utf8.gz")), size, 4000)
        lines, truth, model, theirs = ["".join(words) for words in gold], spans(gold), fitted(), peer("rjieba").cut
        ours = (lambda: [model.cut(line) for line in lines]) if size == ONE else partial(model.cut_many, lines)

        def loss(sentences):
            return 1 - 2 * len(spans(sentences) & truth) / (len(spans(sentences)) + len(truth))

        return contest(ours, {"rjieba": lambda: [theirs(line, False) for line in lines]}, loss, "1 - F1")

    yield from row("Segmenter: cut", cut)
    yield from files("Segmenter: cut", fitted)


def tagger(title, shorten):
    tags = cache(lambda: [[shorten(tag) for tag in each] for each in brown().tags])

    def ours(method, count=2000):
        return language.Tagger(method).fit(brown().words[:count], tags()[:count])

    def theirs(method, count=2000):
        model = peer("nltk.tag.tnt").TnT() if method == "hmm" else peer("nltk.tag").PerceptronTagger(load=False)
        model.train([list(zip(*each, strict=True)) for each in zip(brown().words[:count], tags(), strict=False)])
        return model

    def error(found, truth):
        found = [item if isinstance(item, str) else item[1] for item in chain(*found)]
        return np.mean(np.array(found) != np.array(list(chain(*truth))))

    def tagging(model):
        return model.predict if isinstance(model, language.Tagger) else model.tag_sents

    def fit(method, size):
        calls = (
            partial(each, method, 50 if size == FEW else 2000 if method == "hmm" else 200) for each in (ours, theirs)
        )
        words, truth = brown().words[-50:], tags()[-50:]
        return contest(next(calls), {"NLTK": next(calls)}, lambda model: error(tagging(model)(words), truth), "error")

    def predict(size):
        batch, truth = (sized(each, size, 150 if size == LONG else 1000) for each in (brown().words, tags()))
        own, other = (on(tagging(model), batch, size) for model in (fitted(), tnt()))
        return contest(own, {"NLTK TnT": other}, partial(error, truth=truth), "error")

    fitted, tnt = cache(partial(ours, "perceptron")), cache(partial(theirs, "hmm"))
    for method in ("perceptron", "hmm"):
        yield from row(f"Tagger, {title}: fit {method}", partial(fit, method), (FEW, MANY))
    yield from row(f"Tagger, {title}: predict", predict)
    yield from files(f"Tagger, {title}: predict", fitted)


def hidden_markov(n_states, width, many):
    """Symbols if `width` is 0. Both sides have the same parameters, and take three rounds from them."""
    random = np.random.default_rng(0)
    start, moves = np.full(n_states, 1 / n_states), random.dirichlet(np.ones(n_states), n_states)
    emitted = {"emissions": random.dirichlet(np.ones(30), n_states)}
    if width:
        emitted = {"means": random.normal(size=(n_states, width)), "covariances": np.ones((n_states, width))}
    first = language.HiddenMarkovModel.from_parameters(start, moves, **emitted)

    def theirs():
        logging.getLogger("hmmlearn").setLevel(logging.ERROR)
        hmm, settings = peer("hmmlearn.hmm"), {"n_iter": 3, "tol": 0, "init_params": "", "implementation": "scaling"}
        model = hmm.GaussianHMM(n_states, "diag", **settings) if width else hmm.CategoricalHMM(n_states, **settings)
        model.startprob_, model.transmat_ = start, moves
        for name, own in (
            (("means_", "means"), ("covars_", "covariances")) if width else [("emissionprob_", "emissions")]
        ):
            setattr(model, name, emitted[own])
        return model

    def build(method, size):
        count = {ONE: 100, FEW: 50}.get(size, many)
        steps = first.sample(20 * count, 0)[0]
        batch, X = np.split(steps, 1 if size == LONG else count), steps.reshape(len(steps), -1)
        lengths, other = list(map(len, batch)), theirs()
        if method == "fit":
            model = first.fresh(max_iter=3, tol=0, covariance="diagonal")
            ours, peers = partial(model.fit, batch, init=first), {"hmmlearn": lambda: theirs().fit(X, lengths)}
            return contest(
                ours, peers, lambda m: -(m.score(batch) if m is model else m.score(X, lengths)) / len(X), "loss"
            )
        own, call, exact = getattr(first, method), getattr(other, method), other.predict_proba(X, lengths)
        ours, theirs_on = partial(own, batch), partial(call, X, lengths)
        if size == ONE:
            ours, theirs_on = on(own, batch, size), lambda: [call(part.reshape(20, -1)) for part in batch]

        def loss(found):
            """Paths can tie, so each is judged by how probable its states are."""
            found = np.concatenate(found) if isinstance(found, list) else found
            return -np.mean(exact[np.arange(len(X)), found if found.ndim == 1 else found.argmax(axis=1)])

        return contest(ours, {"hmmlearn": theirs_on}, loss, "-mean posterior")

    name = f"HiddenMarkovModel, {n_states} states, " + (f"{width} columns" if width else "symbols")
    yield from row(f"{name}: fit", partial(build, "fit"), SIZES[1:])
    for method in ("predict", "predict_proba"):
        yield from row(f"{name}: {method}", partial(build, method))


def gaussian_mixture(count, width, form, many):
    """Each side finds its own start, and takes five rounds."""
    from sklearn import mixture

    kinds = fisherline.GaussianMixture, mixture.GaussianMixture
    rows = cache(lambda: data.dense(many, width, count)[0])

    def train(kind, X):
        return kind(count, covariance_type=form, max_iter=5, tol=0, random_state=0).fit(X)

    def build(method, size):
        X = sized(rows(), size, many)
        if method == "fit":
            ours, theirs = (partial(train, kind, X) for kind in kinds)
            return contest(ours, {"scikit-learn": theirs}, lambda model: -model.score(X) / width, "log loss", 0.05)
        ours, theirs = (on(fitted(kind).score_samples, X, size) for kind in kinds)
        return contest(ours, {"scikit-learn": theirs}, lambda found: -np.mean(found) / width, "log loss", 0.05)

    fitted = cache(lambda kind: train(kind, rows()))
    name = f"GaussianMixture, {count} {form} components, {width} columns"
    yield from row(f"{name}: fit", partial(build, "fit"), (FEW, MANY) if count * width < 50 else (MANY,))
    yield from row(f"{name}: score_samples", partial(build, "score_samples"), SIZES[:3])
    if width > 100:
        yield from files(f"{name}: score_samples", *(partial(fitted, kind) for kind in kinds))


def ngram_model():
    arpa = Path(_FOLDER.name, "model.arpa")

    @cache
    def fitted():
        model = language.NgramModel(3).fit(brown().texts[:20_000])
        model.to_arpa(arpa)
        # As in long use: it builds its hash table once it has scored about as much as it holds.
        model.log_probabilities(brown().texts)
        return model

    def theirs():
        config = peer("kenlm").Config()
        config.show_progress, config.arpa_complain = False, peer("kenlm").ARPALoadComplain.NONE
        return peer("kenlm").Model(str(arpa), config)

    def score(size):
        batch, model, other = sized(brown().texts, size, 5000 if size == LONG else 30_000), fitted(), theirs()
        ours = on(model.log_probabilities, batch, size)
        factors = sum(len(line.split()) + 1 for line in batch)
        peers = {"kenlm": lambda: (list(map(other.score, batch)), math.log(10))}
        return contest(lambda: (ours(), 1), peers, lambda found: -np.sum(found[0]) * found[1] / factors, "log loss")

    def read(_):
        fitted()
        return contest(partial(language.NgramModel.from_arpa, arpa), {"kenlm": theirs})

    yield from row("NgramModel: log_probabilities", score)
    yield from files("NgramModel: log_probabilities", fitted)
    yield from row("NgramModel: ARPA file", read, ["load"])


def word_vectors():
    def ours(method, sentences, dimensions=100):
        return language.WordVectors(dimensions, method=method, racy=True).fit(sentences)

    def theirs(method, sentences, dimensions=100):
        kind = peer("gensim.models").Word2Vec
        return kind(sentences, vector_size=dimensions, sg=method == "skip-gram", workers=2).wv

    def fit(method, dimensions, size):
        own, other = (partial(each, method, brown().words[: 50 if size == FEW else 6000], dimensions) for each in pair)
        return contest(own, {"gensim": other})

    def query(own, other, size):
        (model, vectors), words = fitted(), fitted()[1].index_to_key[100:200]
        if own == "transform":
            batch = sized(brown().words, size, 3000)
            mean = partial(vectors.get_mean_vector, pre_normalize=False)
            return contest(on(model.transform, batch, size), {"gensim": lambda: list(map(mean, batch))})
        arguments = (words, words[::-1]) if own == "similarity" else (words,)
        calls = getattr(model, own), getattr(vectors, other)
        return contest(lambda: list(map(calls[0], *arguments)), {"gensim": lambda: list(map(calls[1], *arguments))})

    pair = ours, theirs
    fitted = cache(lambda: [each("cbow", brown().words[:20_000]) for each in pair])
    for method, dimensions in (("cbow", 20), ("cbow", 300), ("skip-gram", 300)):
        name = f"WordVectors, {dimensions} dimensions: fit {method}"
        yield from row(name, partial(fit, method, dimensions), (FEW, MANY))
    for own, other in (("neighbours", "most_similar"), ("similarity", "similarity")):
        yield from row(f"WordVectors: {own}", partial(query, own, other), [ONE])
    yield from row("WordVectors: transform", partial(query, "transform", None))
    load = lambda path: peer("gensim.models").KeyedVectors.load(path)  # noqa: E731
    yield from files("WordVectors: transform", lambda: fitted()[0], lambda: fitted()[1], lambda m, p: m.save(p), load)


def topic_model(n_topics, many):
    """Both sides get the same words, and the peer takes 200 sweeps."""
    documents = cache(lambda: [kept for words in brown().words if (kept := [w.lower() for w in words if len(w) > 4])])

    def ours(count=many):
        return language.TopicModel(n_topics, stop_words=None, min_df=1).fit(documents()[:count])

    def theirs(count=many):
        return hidden_structure.tomotopy_topics(documents()[:count], n_topics)

    def fit(size):
        own, other = (partial(each, 50 if size == FEW else many) for each in (ours, theirs))
        loss = partial(hidden_structure.log_perplexity, documents=documents()[-2000:])
        return contest(own, {"tomotopy": other}, loss, "held-out log loss", 0.02)

    def transform(size):
        batch, other = sized(documents(), size, 1000), fitted(theirs)

        def infer(lists):
            return other.infer([other.make_doc(words) for words in lists], 20, workers=1 + (size == MANY))[0]

        return contest(on(fitted(ours).transform, batch, size), {"tomotopy, 20 sweeps": on(infer, batch, size)})

    fitted, name = cache(lambda each: each()), f"TopicModel, {n_topics} topics"
    yield from row(f"{name}: fit", fit, (FEW, MANY))
    yield from row(f"{name}: transform", transform)
    load = lambda path: peer("tomotopy").LDAModel.load(path)  # noqa: E731
    saved = partial(fitted, ours), partial(fitted, theirs), lambda model, path: model.save(path, full=False), load
    yield from files(f"{name}: transform", *saved)


def cells():
    yield from chain(text_classifier(2, 10_000, 20_000), text_classifier(1000, 2000, 3000), text_vectorizer())
    yield from chain(segmenter(), tagger("coarse tags", lambda tag: tag[0]), tagger("fine tags", str))
    for shape in (2, 0, 3000), (100, 0, 300), (3, 2, 3000), (20, 30, 500):
        yield from hidden_markov(*shape)
    for shape in (2, 3, "full", 100_000), (100, 10, "diag", 10_000), (3, 200, "full", 5000):
        yield from gaussian_mixture(*shape)
    yield from chain(ngram_model(), word_vectors(), topic_model(3, 5000), topic_model(200, 2000))
