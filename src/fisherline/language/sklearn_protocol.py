"""scikit-learn's protocol for a transformer of texts, without the second that importing scikit-learn takes."""

from functools import cached_property
from typing import Any, Self

from fisherline.errors import InputError, listing
from fisherline.store.persistent import Persistent


class SklearnTransformer(Persistent):
    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.parameters()}

    def set_params(self, **changes: Any) -> Self:
        if unknown := changes.keys() - self.parameters().keys():
            raise InputError(f"{type(self).__name__} has no parameter {listing(map(repr, sorted(unknown)))}.")
        self.__dict__.update(changes)
        return self

    def __repr__(self) -> str:
        defaults = type(self)().parameters()
        given = (
            f"{name}={value!r}" for name, value in self.parameters().items() if repr(value) != repr(defaults[name])
        )
        return f"{type(self).__name__}({', '.join(given)})"

    def __sklearn_is_fitted__(self) -> bool:
        return self._saved[0] in self.__dict__

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        takes = InputTags(one_d_array=True, two_d_array=False, string=True)
        return Tags(None, TargetTags(required=False), TransformerTags(preserves_dtype=[]), input_tags=takes)

    def _take_on(self, fitted: dict[str, Any]) -> Self:
        """Nothing stays of an earlier fit, or of what was worked out from it."""
        cached = (name for name in dir(type(self)) if isinstance(getattr(type(self), name), cached_property))
        for name in (*self._saved, *cached):
            self.__dict__.pop(name, None)
        self.__dict__.update(fitted)
        return self
