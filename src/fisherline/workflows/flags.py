"""A model's parameters, as the command line names them."""

import inspect
from typing import Any

from fisherline.errors import InputError, listing

_FLAGS = {"n_components": "components", "l1_ratio": "l1", "max_iter": "epochs"}
_FLAGS |= {"time_budget": "minutes", "random_state": "seed", "class_weight": "balanced"}


def configured(cls: Any, name: str, parameters: dict[str, Any], defaults: dict[str, Any] | None = None) -> Any:
    """A parameter that the class does not take is an error, not ignored. A default that it does not take is dropped."""
    accepted = inspect.signature(cls).parameters
    if unknown := [each for each in parameters if each not in accepted]:
        flags = (f"--{_FLAGS.get(each, each).replace('_', '-')}" for each in unknown)
        raise InputError(
            f"{listing(flags)} does not apply to --model {name}. Its parameters are {listing(accepted, 30)}."
        )
    return cls(**{key: value for key, value in (defaults or {}).items() if key in accepted} | parameters)
