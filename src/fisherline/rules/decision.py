"""What a model's decisions aim at, and the record of how they were set."""

from dataclasses import dataclass
from typing import Any

from fisherline.arrays import Array


@dataclass(frozen=True)
class Goal:
    """At most one of the first four is set.

    costs: by label, the cost of missing a row of that class (1 if not given); or a matrix with true classes in rows.
    precision, recall: the least to reach for the `positive` class, which by default is the rarer of two.
    threshold: predict that class above this probability.
    calibrate: recalibrate even a model that has probabilities. One without is always calibrated.
    """

    costs: Any = None
    precision: float | None = None
    recall: float | None = None
    threshold: float | None = None
    positive: Any = None
    calibrate: bool = False


@dataclass(frozen=True)
class Decision:
    """`goal` says in words what was `asked`, and `held_out` has the cross-validated figures that it reached.

    With two classes, `positive` is the position of the class of interest, predicted when its probability
    is above `threshold`. `costs` has true classes in rows.
    """

    goal: str
    calibrated: bool
    positive: int | None
    threshold: float | None
    costs: Array | None
    held_out: dict[str, float]
    asked: Goal | None = None
