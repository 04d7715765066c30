"""The text vectorizer and classifier for scikit-learn."""

from typing import Any

from sklearn.base import BaseEstimator, TransformerMixin

from fisherline.estimators.base import ClassifierEstimator
from fisherline.models.text import TextModel, Vectorizer


class TakesTexts(BaseEstimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        tags.input_tags.two_d_array = tags.input_tags.sparse = False
        return tags


class TextVectorizer(Vectorizer, TransformerMixin, TakesTexts, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    __doc__ = Vectorizer.__doc__


class TextClassifier(TextModel, TakesTexts, ClassifierEstimator):
    __doc__ = TextModel.__doc__
