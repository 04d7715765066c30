"""Model files from earlier releases still load, and give what they gave when they were saved.

`python -m tests.test_fixtures` adds a file for each case that has none. Never rewrite one.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fisherline as fl
from fisherline import language
from fisherline.persistence import KINDS

FOLDER = Path(__file__).parent / "fixtures"
STEPS = np.arange(60.0)
TABLE = pl.DataFrame(
    {"a": np.sin(STEPS) + 2, "b": np.where(STEPS % 7, STEPS % 11, np.nan), "c": ["x", "y", "y", "z"] * 15}
)
CODES = ((np.sin(STEPS) + STEPS % 3) > 1).astype(int) + (STEPS % 5 == 0)
SENTENCES = [text.split() for text in ("the dog runs", "a cat sleeps", "the cat runs", "a dog sleeps")] * 3
TEXTS = [" ".join(words) for words in SENTENCES]


def classifier(make, **arguments):
    return lambda: make().fit(TABLE, CODES, **arguments), lambda model: model._apply(TABLE[:4], "scores")


def numbers(values):
    return [ord(letter) for letter in json.dumps(values)]


# name: (fit a model, turn it into numbers)
CASES = {
    "lda": classifier(fl.LinearDiscriminantAnalysis, schema=fl.Recipe(interactions=["a:c"], basis="spline:3")),
    "qda": classifier(lambda: fl.QuadraticDiscriminantAnalysis(pooling=0.5)),
    "least-squares": classifier(fl.LeastSquaresClassifier),
    "gaussian-nb": classifier(fl.GaussianNB),
    "bernoulli-nb": classifier(fl.BernoulliNB),
    "multinomial-nb": classifier(fl.MultinomialNB),
    "naive-bayes": classifier(fl.NaiveBayes),
    "perceptron": classifier(lambda: fl.Perceptron(max_iter=3)),
    "pocket": classifier(lambda: fl.PocketClassifier(max_iter=3)),
    "sgd": classifier(lambda: fl.SGDClassifier("log_loss", max_iter=3)),
    "logistic": classifier(lambda: fl.LogisticRegression(C=np.inf)),
    "logistic-cv": classifier(lambda: fl.LogisticRegressionCV(Cs=2, cv=2)),
    "one-vs-rest": classifier(lambda: fl.OneVsRestClassifier(fl.GaussianNB())),
    "one-vs-one": classifier(lambda: fl.OneVsOneClassifier(fl.LinearDiscriminantAnalysis())),
    "decided": (
        lambda: fl.decide(fl.LeastSquaresClassifier(), TABLE, CODES, costs={2: 4}),
        lambda model: np.c_[model.predict_proba(TABLE[:4]), model.predict(TABLE[:4])],
    ),
    "glm": (lambda: fl.GLM("poisson").fit(TABLE, CODES), lambda model: model.summary().coefficients[:, 1:3].to_numpy()),
    "text": (lambda: fl.TextClassifier().fit(TEXTS, [0, 1] * 6), lambda model: model.predict_proba(TEXTS[:2])),
    "vectorizer": (lambda: fl.TextVectorizer().fit(TEXTS), lambda model: model.transform(TEXTS[:1]).toarray()),
    "gaussian-mixture": (
        lambda: fl.GaussianMixture(2, random_state=0).fit(TABLE[["a"]].to_numpy()),
        lambda model: model.predict_proba([[1.0], [2.1]]),
    ),
    "binomial-mixture": (
        lambda: fl.BinomialMixture(2, n_trials=10).fit(STEPS[:, None] % 2 * 7 + 1),
        lambda model: model.predict_proba([[4]]),
    ),
    "hmm": (lambda: language.HiddenMarkovModel(2).fit(SENTENCES), lambda model: model.score(SENTENCES[:1])),
    "tagger": (
        lambda: language.Tagger().fit(SENTENCES, [["D", "N", "V"]] * 12),
        lambda model: numbers(model.predict([["the", "fox", "runs"]])),
    ),
    "segmenter": (
        lambda: language.Segmenter("bigram").fit([["广州市", "长寿路"], ["广州市长"]]),
        lambda model: numbers(model.cut("广州市长寿路")),
    ),
    "topics": (
        lambda: language.TopicModel(2, method="lsa").fit(SENTENCES),
        lambda model: model.transform(SENTENCES[:2]),
    ),
    "vectors": (
        lambda: language.WordVectors(2, method="counts", min_count=1).fit(SENTENCES),
        lambda model: model.transform(SENTENCES[:2]),
    ),
    "ngram": (lambda: language.NgramModel(2).fit(SENTENCES), lambda model: model.perplexity(SENTENCES[:2])),
    "pcfg": (
        lambda: language.PCFG().fit(["(S (NP (D the) (N dog)) (V runs))"] * 3),
        lambda model: numbers(str(model.parse(SENTENCES[0]))),
    ),
}


def test_every_kind_has_a_file():
    assert set(KINDS) <= set(CASES)


@pytest.mark.parametrize("name", CASES)
def test_an_old_file_gives_its_old_output(name):
    model = fl.load(FOLDER / f"{name}.fl")
    assert_allclose(CASES[name][1](model), json.loads((FOLDER / f"{name}.json").read_text()), rtol=1e-6, atol=1e-9)
    assert not hasattr(model, "summary") or str(model.summary())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, (fit, output) in CASES.items():
        if not (FOLDER / f"{name}.json").exists():
            fl.save(model := fit(), FOLDER / f"{name}.fl")
            (FOLDER / f"{name}.json").write_text(json.dumps(np.asarray(output(model)).tolist()) + "\n")
