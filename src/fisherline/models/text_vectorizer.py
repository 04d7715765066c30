"""Texts to a sparse matrix, and the checks on texts and settings that the text classifier shares."""

from typing import Any, Self

import numpy as np

from fisherline.arrays import Array, Csr
from fisherline.errors import InputError, RowError, listing
from fisherline.models.inputs import as_target, as_weights, check_choice, check_number
from fisherline.store.persistent import Persistent
from fisherline.tables.frames import as_frame
from fisherline.tables.labels import encode_labels
from fisherline.text.features import LONGEST_NGRAM, Choice, Featurizer, Settings, Tally
from fisherline.text.weighting import WEIGHTINGS


def as_texts(X: Any) -> list[str]:
    """From any sequence of strings, or a frame with one column. A missing value is an empty text."""
    if type(X) is list and set(map(type, X)) <= {str}:
        return X.copy()
    if isinstance(X, str | bytes):
        raise InputError("Expected a sequence of texts, and got one string. Put it in a list.")
    if not isinstance(X, list | tuple) and (frame := as_frame(X)) is not None:
        if len(frame.names) != 1:
            raise InputError(f"Expected one column of text, and got these: {listing(map(repr, frame.names))}.")
        codes, levels, _ = frame.factor(frame.names[0])
        return np.array([*levels, ""], object)[codes].tolist()
    if isinstance(X, np.ndarray) and X.shape[1:] == (1,):
        X = X[:, 0]
    if hasattr(X, "isna"):
        X = X.to_numpy(object, na_value=None)
    try:
        texts = X.to_list() if hasattr(X, "to_list") else X.tolist() if isinstance(X, np.ndarray) else list(X)
    except TypeError:
        raise InputError(f"Expected a sequence of texts, and got a {type(X).__name__}.") from None
    if set(map(type, texts)) <= {str}:
        return texts
    for row, text in enumerate(texts):
        if text is None or (isinstance(text, float) and text != text):
            texts[row] = ""
        elif not isinstance(text, str):
            raise RowError(row, f"expected a string, and got the {type(text).__name__} {repr(text)[:60]}.")
    return texts


def training_texts(X: Any, sample_weight: Any) -> tuple[list[str], Array]:
    """The texts and a weight for each."""
    texts = as_texts(X)
    if not any(text and not text.isspace() for text in texts):
        raise InputError("There is nothing to learn from: " + ("every text is empty." if texts else "no texts."))
    weights = as_weights(sample_weight, len(texts))
    return texts, weights if len(weights) else np.ones(len(texts))


def checked_settings(model: Any) -> Settings:
    """From a model's parameters of the same names."""
    given = Settings(*(getattr(model, name) for name in Settings._fields))
    check_choice("weighting", given.weighting, WEIGHTINGS)
    for name in ("lowercase", "edges"):
        check_choice(name, getattr(given, name), (True, False))
    if given.min_df is not None:
        check_number("min_df", given.min_df, 1, whole=True)
    check_number("max_features", given.max_features, 1, whole=True)
    char_range = None if given.char_range is None else _checked_range("char_range", given.char_range, 2)
    return given._replace(ngram_range=_checked_range("ngram_range", given.ngram_range, 1), char_range=char_range)


def _checked_range(name: str, lengths: Any, least: int) -> tuple[int, int]:
    if not isinstance(lengths, tuple | list) or len(lengths) != 2:
        raise InputError(f"{name} must be a pair (shortest, longest), not {lengths!r}.")
    check_number(f"The first of {name}", lengths[0], least, LONGEST_NGRAM, whole=True)
    check_number(f"The second of {name}", lengths[1], lengths[0], LONGEST_NGRAM, whole=True)
    return int(lengths[0]), int(lengths[1])


def chosen_features(tally: Tally, weights: Array, codes: Array | None) -> Choice:
    choice = tally.choose(weights, codes)
    if not len(choice.nodes):
        raise InputError("No n-gram occurs in enough of the texts. Lower min_df, or allow shorter n-grams.")
    return choice


class Vectorizer(Persistent):
    """Turns texts into sparse float32 rows of n-gram features. Chinese and mixed scripts need no dictionary.

    ngram_range: the shortest and longest runs of tokens. A token is a word, a symbol or a Chinese character.
    char_range: the same for runs of characters inside a word, whose two ends count as characters; or None.
    weighting: "count", "presence", "tfidf", or "nb" (TF-IDF times how much a feature tells of the class; needs y).
    lowercase: fold case, after Unicode normalisation.
    edges: let n-grams take in the start and end of the text, as in "<s> who".
    min_df: the least number of texts that have a feature. None keeps every single token, and the rest from 2.
    max_features: of more features than this, the commonest are kept.
    """

    kind = "vectorizer"
    title = "Text vectorizer"
    _saved = ("featurizer_",)

    featurizer_: Featurizer

    def __init__(
        self,
        *,
        ngram_range: tuple[int, int] = (1, 2),
        char_range: tuple[int, int] | None = None,
        weighting: str = "tfidf",
        lowercase: bool = True,
        edges: bool = False,
        min_df: int | None = None,
        max_features: int = 1_000_000,
    ) -> None:
        self.ngram_range = ngram_range
        self.char_range = char_range
        self.weighting = weighting
        self.lowercase = lowercase
        self.edges = edges
        self.min_df = min_df
        self.max_features = max_features

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Choose the features. Only the weighting "nb" uses `y`."""
        self._fit(X, y, sample_weight)
        return self

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit` and `transform`, reading the texts once."""
        tally, choice = self._fit(X, y, sample_weight)
        return _as_scipy(tally.rows(choice))

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> tuple[Tally, Choice]:
        settings, codes = checked_settings(self), None
        texts, weights = training_texts(X, sample_weight)
        if settings.weighting == "nb":
            codes = encode_labels(as_target(y, len(texts), "Naive-Bayes weighting"))[1]
        tally = Tally(texts, settings)
        choice = chosen_features(tally, weights, codes)
        self.featurizer_, order = tally.featurizer(choice)
        return tally, Choice(choice.nodes[order], choice.scales[order])

    def transform(self, X: Any) -> Any:
        """A SciPy `csr_array` with a row for each text. What training never saw is left out."""
        self._check_fitted()
        return _as_scipy(self.featurizer_.transform(as_texts(X)))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Such as "not good" and "不错". Pieces of words are in brackets: "[dis-]", "[-ppoi-]", "[-ing]"."""
        self._check_fitted()
        return np.array(self.featurizer_.names(), object)

    def state(self) -> dict[str, Any]:
        return {"featurizer_": super().state()["featurizer_"].state()}

    def restore(self, state: dict[str, Any]) -> None:
        self.featurizer_ = Featurizer.restored(state["featurizer_"])


def _as_scipy(rows: Csr) -> Any:
    matrix = rows.to_scipy()
    # Some of scikit-learn's solvers need sorted columns without checking for them.
    matrix.sort_indices()
    return matrix
