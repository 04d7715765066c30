"""`save` and `load`. The two tables here are all that a model file can name."""

import importlib
import os
from typing import Any

from fisherline.errors import InputError
from fisherline.store.model_file import ModelFile, damaged, read_model_file, write_model_file
from fisherline.store.records import pack, unpack

# kind: (the model, the same under scikit-learn's protocol if that is another class)
KINDS = {
    "lda": ("models.lda.LinearDiscriminant", "estimators.discriminant.LinearDiscriminantAnalysis"),
    "logistic": ("models.logistic.LogisticModel", "estimators.regression.LogisticRegression"),
    "logistic-cv": ("models.logistic_cv.TunedLogisticModel", "estimators.regression.LogisticRegressionCV"),
    "glm": ("models.glm.GeneralizedLinearModel", "estimators.regression.GLM"),
    "text": ("models.text.TextModel", "estimators.text.TextClassifier"),
    "vectorizer": ("models.text.Vectorizer", "estimators.text.TextVectorizer"),
    "gaussian-mixture": ("models.mixtures.GaussianMixtureModel", "estimators.mixtures.GaussianMixture"),
    "binomial-mixture": ("models.mixtures.BinomialMixtureModel", "estimators.mixtures.BinomialMixture"),
    "hmm": ("language.hmm.HiddenMarkovModel",),
    "tagger": ("language.tagger.Tagger",),
    "segmenter": ("language.segmenter.Segmenter",),
    "topics": ("language.topics.TopicModel",),
    "vectors": ("language.vectors.WordVectors",),
    "ngram": ("language.ngram.NgramModel",),
    "pcfg": ("language.pcfg.PCFG",),
}

_RECORDS = {
    "Basis": "tables.basis",
    "Category": "tables.column",
    "Discriminants": "solvers.discriminant",
    "Family": "losses.families",
    "Statistics": "solvers.regression",
    "LinearRule": "rules.linear",
    "Moments": "summaries.moments",
    "Numeric": "tables.column",
    "Origin": "tables.origin",
    "Schema": "tables.schema",
}

Path = str | os.PathLike[str]


def _imported(dotted: str) -> Any:
    module, _, name = dotted.rpartition(".")
    return getattr(importlib.import_module(f"fisherline.{module}"), name)


def model_class(kind: str, estimator: bool = False) -> Any:
    return _imported(KINDS[kind][-1 if estimator else 0])


def save(model: Any, path: Path) -> None:
    """Write a fitted model to one file, which holds no code and no training rows."""
    if getattr(model, "kind", None) not in KINDS:
        raise InputError(f"Only fisherline's models can be saved, and this is a {type(model).__name__}.")
    arrays: dict[str, Any] = {}
    parts = {"parameters": model.parameters(), "state": model.state()}
    metadata = {
        part: {name: pack(value, arrays, _RECORDS) for name, value in items.items()} for part, items in parts.items()
    }
    write_model_file(path, ModelFile(model.kind, metadata, arrays))


def load(path: Path) -> Any:
    """The estimator that was saved."""
    return _load(path, "estimator")


def load_model(path: Path, kind: str | None = None) -> Any:
    """The same without scikit-learn's protocol, which takes a second to import. It must be of `kind`, if given."""
    model = _load(path, "model")
    if kind not in (None, model.kind):
        raise InputError(f"{path}: this is a model of kind {model.kind!r}, and this command needs kind {kind!r}.")
    return model


def load_predictor(path: Path) -> Any:
    """Only what scoring needs, which is quicker still."""
    return _load(path, "predictor")


def _load(path: Path, form: str) -> Any:
    from fisherline.models.mean_predictor import MeanPredictor
    from fisherline.models.predictor import Classifier

    kind, metadata, arrays = read_model_file(path)
    if kind not in KINDS:
        raise InputError(f"{path}: this fisherline does not know models of kind {kind!r}. Upgrade it to open the file.")

    if form == "predictor" and "rule_" not in metadata.get("state", ()):
        raise InputError(f"{path}: this is a model of kind {kind!r}, which does not score tables.")

    def unpacked(packed: Any) -> Any:
        return unpack(packed, arrays, lambda name: _imported(f"{_RECORDS[name]}.{name}"))

    try:
        if form == "predictor":
            model = Classifier() if "classes_" in metadata["state"] else MeanPredictor()
        else:
            parameters = {name: unpacked(value) for name, value in metadata["parameters"].items()}
            model = model_class(kind, form == "estimator")(**parameters)
        state = metadata["state"]
        model.restore({name: unpacked(state[name]) for name in model._saved if name in state})
        model._check_fitted()
    except (AttributeError, IndexError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise damaged(path) from error
    return model
