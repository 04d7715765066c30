"""What a model's decisions aim at, and the record of how they were set."""

from dataclasses import dataclass
from typing import Any

from fisherline.arrays import Array


@dataclass(frozen=True)
class Goal:
    """The keywords of `decide`. At most one of the first four is set."""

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
