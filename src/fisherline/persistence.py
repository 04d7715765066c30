"""`save` and `load`. The two tables here are all that a model file can name."""

import importlib
import os
from typing import Any

from fisherline.errors import InputError
from fisherline.neural import MissingExtra, needing_extra
from fisherline.store.model_file import ModelFile, damaged, read_model_file, write_model_file
from fisherline.store.records import pack, unpack
from fisherline.store.saved_state import check_saved

# kind: (the model, the same under scikit-learn's protocol if that is another class)
KINDS = {
    "lda": ("models.lda.LinearDiscriminant", "estimators.discriminant.LinearDiscriminantAnalysis"),
    "qda": ("models.qda.QuadraticDiscriminant", "estimators.discriminant.QuadraticDiscriminantAnalysis"),
    "least-squares": ("models.least_squares.LeastSquaresModel", "estimators.linear.LeastSquaresClassifier"),
    "gaussian-nb": ("models.naive_bayes.GaussianNaive", "estimators.naive_bayes.GaussianNB"),
    "bernoulli-nb": ("models.naive_bayes.BernoulliNaive", "estimators.naive_bayes.BernoulliNB"),
    "multinomial-nb": ("models.naive_bayes.MultinomialNaive", "estimators.naive_bayes.MultinomialNB"),
    "naive-bayes": ("models.naive_bayes.MixedNaive", "estimators.naive_bayes.NaiveBayes"),
    "perceptron": ("models.perceptron.PerceptronModel", "estimators.linear.Perceptron"),
    "pocket": ("models.perceptron.PocketModel", "estimators.linear.PocketClassifier"),
    "sgd": ("models.sgd.GradientModel", "estimators.linear.SGDClassifier"),
    "one-vs-rest": ("models.multiclass.OneVsRest", "estimators.multiclass.OneVsRestClassifier"),
    "one-vs-one": ("models.multiclass.OneVsOne", "estimators.multiclass.OneVsOneClassifier"),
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
    "sequence-classifier": ("neural.classifier.SequenceModel", "neural.estimator.SequenceClassifier"),
    "neural-lm": ("neural.language_model.LanguageModel",),
    "translator": ("neural.translator.Translator",),
}

# The classifiers whose input is a text, not a row of a table.
TEXT_KINDS = ("text", "sequence-classifier")

_RECORD_MODULES = {
    "losses.families": ("Family",),
    "models.online": ("Stream",),
    "rules.decision": ("Decision", "Goal"),
    "rules.derived": ("Calibrated", "Coupled", "LeastCost", "SideBySide", "Sigmoids", "Votes"),
    "rules.linear": ("LinearRule",),
    "rules.naive": ("NaiveRule",),
    "rules.quadratic": ("QuadraticRule",),
    "solvers.discriminant": ("Discriminants",),
    "solvers.regression": ("Statistics",),
    "solvers.column_scales": ("ColumnStatistics",),
    "summaries.counts": ("Counts",),
    "summaries.moments": ("Moments",),
    "tables.basis": ("Basis",),
    "tables.column": ("Category", "Numeric"),
    "tables.origin": ("Origin",),
    "tables.schema": ("Schema",),
    "tables.text_column": ("Text",),
}
_RECORDS = {name: f"{module}.{name}" for module, names in _RECORD_MODULES.items() for name in names}

Path = str | os.PathLike[str]


def _imported(dotted: str) -> Any:
    module, _, name = dotted.rpartition(".")
    with needing_extra():
        return getattr(importlib.import_module(f"fisherline.{module}"), name)


def model_class(kind: str, estimator: bool = False) -> Any:
    return _imported(KINDS[kind][-1 if estimator else 0])


def save(model: Any, path: Path) -> None:
    """Write a fitted model to one file, which holds no code and no training rows."""
    if getattr(model, "kind", None) not in KINDS:
        raise InputError(f"Only fisherline's models can be saved, and this is a {type(model).__name__}.")
    arrays: dict[str, Any] = {}
    parts = {"parameters": getattr(model, "saved_parameters", model.parameters)(), "state": model.state()}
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
    if kind == "checkpoint":
        raise InputError(f"{path}: this is a checkpoint, from which training can go on, and not a model.")
    if kind not in KINDS:
        raise InputError(f"{path}: this fisherline does not know models of kind {kind!r}. Upgrade it to open the file.")

    form = "model" if form == "predictor" and kind in TEXT_KINDS else form
    if form == "predictor" and "rule_" not in metadata.get("state", ()):
        raise InputError(f"{path}: this is a model of kind {kind!r}, which does not score tables.")

    def class_named(name: str) -> Any:
        return model_class(name, form == "estimator") if name in KINDS else _imported(_RECORDS[name])

    def unpacked(packed: Any) -> Any:
        return unpack(packed, arrays, class_named)

    try:
        if form == "predictor":
            model = Classifier() if "classes_" in metadata["state"] else MeanPredictor()
        else:
            parameters = {name: unpacked(value) for name, value in metadata["parameters"].items()}
            model = model_class(kind, form == "estimator")(**parameters)
        state = {name: unpacked(value) for name, value in metadata["state"].items() if name in model._saved}
        check_saved(kind, model, state)
        model.restore(state)
        model._check_fitted()
    except MissingExtra:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise damaged(path) from error
    return model
