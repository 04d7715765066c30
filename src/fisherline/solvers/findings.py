"""What a solver has to tell the user, with columns and classes still as numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fisherline.errors import listing

_MOST_NAMED = 8


@dataclass(frozen=True)
class Finding:
    """`text` may hold {features} and {classes}. `converged` is False if the fit stopped short of its goal."""

    text: str
    features: Any = ()
    classes: Any = ()
    converged: bool = True

    def worded(self, feature_name: Callable[[int], str], classes: Sequence[Any] | Any) -> str:
        # Names past the first few are only counted, and there may be a million of them.
        names = [feature_name(j) for j in self.features[:_MOST_NAMED]]
        names += [""] * (len(self.features) - len(names))
        labels = (repr(str(classes[k])) for k in self.classes)
        return self.text.format(features=listing(names, _MOST_NAMED), classes=listing(labels, _MOST_NAMED))


def constant_columns(features: Any) -> Finding:
    return Finding("Constant, so left out: {features}.", features)


def redundant_columns(features: Any) -> Finding:
    return Finding("Determined by earlier columns, so left out: {features}.", features)
