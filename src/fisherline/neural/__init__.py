"""Recurrent and attention models, on PyTorch. They need the `neural` extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from fisherline.errors import InputError
from fisherline.lazy import lazy_names

if TYPE_CHECKING:
    from fisherline.neural.estimator import SequenceClassifier as SequenceClassifier
    from fisherline.neural.language_model import LanguageModel as LanguageModel
    from fisherline.neural.translator import Translator as Translator

ENCODERS = ("rnn", "lstm", "gru", "transformer")

__all__, _get, __dir__ = lazy_names(
    __name__,
    {"estimator": ("SequenceClassifier",), "language_model": ("LanguageModel",), "translator": ("Translator",)},
)


class MissingExtra(InputError, ImportError):
    """A package of the `neural` extra is not installed."""


@contextmanager
def needing_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in ("torch", "sentencepiece", "sacrebleu"):
            raise
        raise MissingExtra(f"Neural models need {error.name}. Install fisherline with its `neural` extra.") from None


def __getattr__(name: str) -> Any:
    with needing_extra():
        return _get(name)
