"""The models that `fit --model NAME` offers."""

import inspect
from typing import Any, NamedTuple

from fisherline.errors import InputError, listing
from fisherline.persistence import model_class


class Entry(NamedTuple):
    kind: str
    defaults: dict[str, Any]


MODELS = {
    "lda": Entry("lda", {}),
}

_FLAGS = {"n_components": "components"}


def build_model(name: str, **parameters: Any) -> Any:
    """A model by its command-line name. A parameter that it does not take is an error, not ignored."""
    if name not in MODELS:
        raise InputError(f"There is no model {name!r}. Choose from {listing(MODELS, len(MODELS))}.")
    kind, defaults = MODELS[name]
    cls = model_class(kind)
    if unknown := [each for each in parameters if each not in inspect.signature(cls).parameters]:
        flags = (f"--{_FLAGS.get(each, each).replace('_', '-')}" for each in unknown)
        raise InputError(f"{listing(flags)} does not apply to --model {name}.")
    model = cls(**defaults | parameters)
    model._check_parameters()
    return model
