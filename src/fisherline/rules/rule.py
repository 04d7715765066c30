"""What every rule offers."""

from collections.abc import Callable
from typing import Literal, Protocol, TypeAlias

from fisherline.arrays import Array, Matrix

Output: TypeAlias = Literal["scores", "codes", "proba", "log_proba"]
# Gives contiguous float64 scores.
Scorer: TypeAlias = Callable[[Matrix], Array]


class Rule(Protocol):
    """Maps rows to scores. A row with NaN or infinity in it gets a score that is not finite."""

    @property
    def shape(self) -> tuple[int, int]:
        """(scores, features)."""
        ...

    @property
    def effort(self) -> float:
        """Work for each entry of X, where a plain read is 1."""
        ...

    def scores(self, X: Matrix) -> Array:
        """By NumPy alone, for a few rows."""
        ...

    def compiled(self, sparse: bool) -> Scorer:
        """The same for many rows, a chunk at a time."""
        ...
