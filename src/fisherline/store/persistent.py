"""What a class offers so that `save` and `load` can keep it."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, Self

from fisherline.rows.threads import single_blas


def parameter_defaults(model: Any) -> dict[str, Any]:
    """The arguments of the model's constructor, by name."""
    return _defaults(model.__class__)


@functools.cache
def _defaults(model_class: type) -> dict[str, Any]:
    return {name: declared.default for name, declared in inspect.signature(model_class).parameters.items()}


class Deferred:
    """A fitted attribute that prediction does not need, worked out when it is first asked for."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = functools.partial(function, *arguments)

    @functools.cached_property
    def value(self) -> Any:
        with single_blas():
            return self._call()


class Persistent:
    """`kind` names the class in a model file, and `_saved` lists the fitted attributes that the file keeps.

    The first of those is present exactly when the model is fitted.
    """

    kind: str
    title: str
    _saved: tuple[str, ...]

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """For a long constructor: store `locals()` unchanged, as scikit-learn requires."""
        self.__dict__.update((name, value) for name, value in arguments.items() if name != "self")

    def parameters(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in parameter_defaults(self)}

    def fresh(self, **changes: Any) -> Self:
        """An unfitted model with the same parameters, but for the changes."""
        return type(self)(**self.parameters() | changes)

    def state(self) -> dict[str, Any]:
        self._check_fitted()
        return {name: self._resolved(name) for name in self._saved if name in self.__dict__}

    def restore(self, state: dict[str, Any]) -> None:
        """Take on a state from a file. Kernels check no bounds, so raise ValueError if its parts do not fit."""
        self.__dict__.update(state)

    def _check_fitted(self) -> None:
        if self._saved[0] not in self.__dict__:
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")

    def _resolved(self, name: str) -> Any:
        if name not in self.__dict__:
            raise AttributeError(f"This {type(self).__name__} has no {name} until it is fitted.")
        value = self.__dict__[name]
        return value.value if isinstance(value, Deferred) else value
