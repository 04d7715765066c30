"""Linear classification that is right on default settings, fast, and able to explain itself."""

from typing import TYPE_CHECKING

from fisherline.lazy import lazy_names

if TYPE_CHECKING:
    from fisherline import language as language
    from fisherline import neural as neural
    from fisherline.analysis import plots as plots
    from fisherline.errors import DataWarning as DataWarning
    from fisherline.errors import InputError as InputError
    from fisherline.estimators.discriminant import LinearDiscriminantAnalysis as LinearDiscriminantAnalysis
    from fisherline.estimators.discriminant import QuadraticDiscriminantAnalysis as QuadraticDiscriminantAnalysis
    from fisherline.estimators.linear import LeastSquaresClassifier as LeastSquaresClassifier
    from fisherline.estimators.linear import Perceptron as Perceptron
    from fisherline.estimators.linear import PocketClassifier as PocketClassifier
    from fisherline.estimators.linear import SGDClassifier as SGDClassifier
    from fisherline.estimators.mixtures import BinomialMixture as BinomialMixture
    from fisherline.estimators.mixtures import GaussianMixture as GaussianMixture
    from fisherline.estimators.multiclass import OneVsOneClassifier as OneVsOneClassifier
    from fisherline.estimators.multiclass import OneVsRestClassifier as OneVsRestClassifier
    from fisherline.estimators.naive_bayes import BernoulliNB as BernoulliNB
    from fisherline.estimators.naive_bayes import GaussianNB as GaussianNB
    from fisherline.estimators.naive_bayes import MultinomialNB as MultinomialNB
    from fisherline.estimators.naive_bayes import NaiveBayes as NaiveBayes
    from fisherline.estimators.regression import GLM as GLM
    from fisherline.estimators.regression import LogisticRegression as LogisticRegression
    from fisherline.estimators.regression import LogisticRegressionCV as LogisticRegressionCV
    from fisherline.estimators.text import TextClassifier as TextClassifier
    from fisherline.estimators.text import TextVectorizer as TextVectorizer
    from fisherline.persistence import load as load
    from fisherline.persistence import save as save
    from fisherline.rows.progress import show_progress as show_progress
    from fisherline.sources.scans import scan as scan
    from fisherline.tables.recipe import Recipe as Recipe
    from fisherline.workflows.comparing import compare as compare
    from fisherline.workflows.decisions import decide as decide
    from fisherline.workflows.explaining import explain as explain
    from fisherline.workflows.exporting import export as export
    from fisherline.workflows.reporting import report as report

__version__ = "0.1.0"

__all__, __getattr__, __dir__ = lazy_names(
    __name__,
    {
        "errors": ("DataWarning", "InputError"),
        "estimators.discriminant": ("LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"),
        "estimators.linear": ("LeastSquaresClassifier", "Perceptron", "PocketClassifier", "SGDClassifier"),
        "estimators.multiclass": ("OneVsOneClassifier", "OneVsRestClassifier"),
        "estimators.naive_bayes": ("BernoulliNB", "GaussianNB", "MultinomialNB", "NaiveBayes"),
        "estimators.mixtures": ("BinomialMixture", "GaussianMixture"),
        "estimators.regression": ("GLM", "LogisticRegression", "LogisticRegressionCV"),
        "estimators.text": ("TextClassifier", "TextVectorizer"),
        "language": (),
        "neural": (),
        "persistence": ("load", "save"),
        "rows.progress": ("show_progress",),
        "sources.scans": ("scan",),
        "tables.recipe": ("Recipe",),
        "workflows.comparing": ("compare",),
        "workflows.decisions": ("decide",),
        "workflows.explaining": ("explain",),
        "workflows.exporting": ("export",),
        "workflows.reporting": ("report",),
        "analysis.plots": (),
    },
)
