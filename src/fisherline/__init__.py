"""Linear classification that is right on default settings, fast, and able to explain itself."""

from typing import TYPE_CHECKING

from fisherline.lazy import lazy_names

if TYPE_CHECKING:
    from fisherline.errors import DataWarning as DataWarning
    from fisherline.errors import InputError as InputError
    from fisherline.estimators.discriminant import LinearDiscriminantAnalysis as LinearDiscriminantAnalysis
    from fisherline.persistence import load as load
    from fisherline.persistence import save as save
    from fisherline.rows.progress import show_progress as show_progress
    from fisherline.tables.recipe import Recipe as Recipe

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
