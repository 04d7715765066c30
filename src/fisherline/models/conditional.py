"""Methods that exist only under some parameters."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F")


def offered_unless(reason: Callable[[Any], str | None]) -> Callable[[F], F]:
    """Hide a method from `hasattr` while the parameters give a reason, as scikit-learn's tools expect."""

    class Conditional:
        def __init__(self, method: Any) -> None:
            self.method = method

        def __get__(self, model: Any, owner: Any = None) -> Any:
            if model is not None and (why := reason(model)):
                raise AttributeError(f"{self.method.__name__} is not available: {why}")
            return self.method.__get__(model, owner)

    return Conditional  # type: ignore[return-value]
