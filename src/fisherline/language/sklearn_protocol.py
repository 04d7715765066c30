"""scikit-learn's protocol for a transformer of texts, without the second that importing scikit-learn takes."""

from typing import Any, Self

import numpy as np

from fisherline.errors import InputError, listing
from fisherline.models.inputs import check_number
from fisherline.store.persistent import Persistent


class SklearnTransformer(Persistent):
    random_state: int | None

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

    def _generator(self) -> np.random.Generator:
        if self.random_state is not None:
            check_number("random_state", self.random_state, 0, whole=True)
        return np.random.default_rng(self.random_state)
