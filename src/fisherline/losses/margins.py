"""The losses of the row-by-row learners, for a target of -1 or +1, for use inside kernels."""

import math
from typing import NamedTuple

from fisherline.compiled.jit import inline

# A piecewise loss and the logistic judge each class against the rest. The others judge all scores together.
PIECEWISE, LOGISTIC, SOFTMAX, RIVAL = range(4)


class MarginLoss(NamedTuple):
    """A piecewise loss is of the excess: how far the margin, target times score, falls short of `edge`, less `tube`.

    If it is `two_sided`, a margin past the edge counts too. Its slope is `gain` times the excess, up to `cap`;
    with a gain of 0, it is `cap` from the start.
    """

    form: int
    edge: float = 1.0
    gain: float = 0.0
    cap: float = math.inf
    two_sided: bool = False
    tube: float = 0.0


def named_losses(epsilon: float) -> dict[str, MarginLoss]:
    """By scikit-learn's names, and the softmax."""
    return {
        "log_loss": MarginLoss(LOGISTIC),
        "hinge": MarginLoss(PIECEWISE, cap=1.0),
        "squared_hinge": MarginLoss(PIECEWISE, gain=2.0),
        "modified_huber": MarginLoss(PIECEWISE, gain=2.0, cap=4.0),
        "perceptron": MarginLoss(PIECEWISE, edge=0.0, cap=1.0),
        "squared_error": MarginLoss(PIECEWISE, gain=1.0, two_sided=True),
        "huber": MarginLoss(PIECEWISE, gain=1.0, cap=epsilon, two_sided=True),
        "epsilon_insensitive": MarginLoss(PIECEWISE, cap=1.0, two_sided=True, tube=epsilon),
        "squared_epsilon_insensitive": MarginLoss(PIECEWISE, gain=2.0, two_sided=True, tube=epsilon),
        "softmax": MarginLoss(SOFTMAX),
    }


@inline
def piecewise_terms(loss: MarginLoss, margin: float) -> tuple[float, float]:
    """The loss and its slope in the margin. It has no branch on the margin, which could not be predicted."""
    short = loss.edge - margin
    excess = abs(short) - loss.tube if loss.two_sided else short
    size = loss.cap if loss.gain == 0 else min(loss.gain * excess, loss.cap)
    size = size if excess >= 0 else 0.0
    return size * (excess if loss.gain == 0 else excess - size * (0.5 / loss.gain)), size if short < 0 else -size
