"""The record of how a model's decisions were set."""

from dataclasses import dataclass

from fisherline.arrays import Array


@dataclass(frozen=True)
class Decision:
    """`goal` says in words what was asked for, and `held_out` has the cross-validated figures that it reached.

    With two classes, `positive` is the position of the class of interest, predicted when its probability
    is above `threshold`. `costs` has true classes in rows.
    """

    goal: str
    calibrated: bool
    positive: int | None
    threshold: float | None
    costs: Array | None
    held_out: dict[str, float]
