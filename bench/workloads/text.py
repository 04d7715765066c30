"""Text classification, from raw strings. `python -m bench.workloads.text` prints everyone's test accuracy."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import fisherline
from bench.harness import Contest, Unavailable, workload
from bench.text_data import CHINESE, SETS


def peer_vectorizer(name):
    from sklearn.feature_extraction.text import TfidfVectorizer

    return TfidfVectorizer(analyzer="char" if name in CHINESE else "word", ngram_range=(1, 2), sublinear_tf=True)


def linear_svc(name, texts, labels):
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    return make_pipeline(peer_vectorizer(name), LinearSVC()).fit(texts, labels)


class FastText:
    def __init__(self, name, texts, labels):
        try:
            import fasttext
        except ImportError:
            raise Unavailable("fasttext") from None
        self.by_character = name in CHINESE
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "train.txt"
            lines = (f"__label__{label} {line}\n" for label, line in zip(labels, self._lines(texts), strict=True))
            path.write_text("".join(lines), "utf-8")
            self.model = fasttext.train_supervised(str(path), epoch=25, lr=0.5, wordNgrams=2, thread=2, verbose=0)

    def _lines(self, texts):
        return [
            " ".join(text.lower().replace("\n", " ") if self.by_character else text.lower().split()) for text in texts
        ]

    def predict(self, texts):
        return np.array([best[0].removeprefix("__label__") for best in self.model.predict(self._lines(texts))[0]])


def ours(name, texts, labels):
    return fisherline.TextClassifier().fit(texts, labels)


PEERS = {"scikit-learn TF-IDF + LinearSVC": linear_svc, "fastText": FastText}


def fit_contest(name):
    train, (texts, labels) = SETS[name]()
    peers = {peer: partial(fit, name, *train) for peer, fit in PEERS.items()}
    return Contest(
        partial(ours, name, *train), peers, lambda model: np.mean(model.predict(texts) != labels), "error", 0.01
    )


def predict_contest(name):
    train, (texts, labels) = SETS[name]()
    peers = {peer: partial(fit(name, *train).predict, texts) for peer, fit in PEERS.items()}
    return Contest(
        partial(ours(name, *train).predict, texts), peers, lambda found: np.mean(found != labels), "error", 0.01
    )


for _name in ("r8", "thucnews_titles", "chnsenticorp"):
    workload(f"text classifier, raw strings to model, {_name}", target=3)(lambda name=_name: fit_contest(name))
for _name in ("r8", "thucnews_titles"):
    workload(f"text classifier, raw strings to labels, {_name}", target=3)(lambda name=_name: predict_contest(name))


def calibration_error(proba, right):
    """The mean gap between confidence and accuracy, over ten equal groups by confidence."""
    confidence = proba.max(axis=1)
    groups = np.array_split(np.argsort(confidence), 10)
    return sum(abs(right[group].sum() - confidence[group].sum()) for group in groups) / len(right)


if __name__ == "__main__":
    print("set", "fisherline", *PEERS, "our calibration error", sep=" | ")
    for _name in sys.argv[1:] or SETS:
        _train, (_texts, _labels) = SETS[_name]()
        _models = [fit(_name, *_train) for fit in (ours, *PEERS.values())]
        _right = [model.predict(_texts) == _labels for model in _models]
        _figures = [*map(np.mean, _right), calibration_error(_models[0].predict_proba(_texts), _right[0])]
        print(_name, *(f"{figure:.3f}" for figure in _figures), sep=" | ", flush=True)
