"""The losses of the row-by-row learners, for a target of -1 or +1, for use inside kernels."""

import math

from fisherline.arrays import Array
from fisherline.compiled.elementary import exp, log
from fisherline.compiled.jit import inline
from fisherline.losses.terms import logit_terms

# The last two judge all classes' scores together; the others judge each class against the rest.
NAMES = (
    "log_loss",
    "hinge",
    "squared_hinge",
    "modified_huber",
    "perceptron",
    "squared_error",
    "huber",
    "epsilon_insensitive",
    "squared_epsilon_insensitive",
    "softmax",
    "multiclass_perceptron",
)
LOG, HINGE, SQUARED_HINGE, MODIFIED_HUBER, PERCEPTRON, SQUARED, HUBER, TUBE, SQUARED_TUBE, SOFTMAX, RIVAL = range(11)


@inline
def _margin_terms(loss: int, margin: float, epsilon: float) -> tuple[float, float]:
    """The loss and its slope in the margin, which is the target times the score."""
    short = 1.0 - margin
    if loss == HINGE:
        return (short, -1.0) if short >= 0 else (0.0, 0.0)
    if loss == PERCEPTRON:
        return (-margin, -1.0) if margin <= 0 else (0.0, 0.0)
    if loss == SQUARED or (loss == HUBER and abs(short) <= epsilon):
        return 0.5 * short * short, -short
    if loss == HUBER:
        return epsilon * (abs(short) - epsilon / 2), -math.copysign(epsilon, short)
    if loss == MODIFIED_HUBER and margin < -1:
        return -4 * margin, -4.0
    excess = max(short if loss <= MODIFIED_HUBER else abs(short) - epsilon, 0.0)
    if loss == TUBE:
        return excess, -math.copysign(excess > 0, short)
    return excess * excess, -2 * math.copysign(excess, short)


@inline
def strongest_rival(scores: Array, label: int) -> int:
    rival = 1 if label == 0 else 0
    for k in range(len(scores)):
        rival = k if k != label and scores[k] > scores[rival] else rival
    return rival


@inline
def row_terms(loss: int, label: int, scores: Array, epsilon: float, slopes: Array) -> float:
    """One row's loss; its slope in each score goes to `slopes`. A single score stands for class 1."""
    count, total = len(scores), 0.0
    own = label - (count == 1)
    if loss == LOG:
        for k in range(count):
            value, slopes[k], _ = logit_terms(scores[k], 1.0 * (k == own))
            total += value
    elif loss == SOFTMAX:
        top = max(scores[label], scores[strongest_rival(scores, label)])
        for k in range(count):
            slopes[k] = exp(scores[k] - top)
            total += slopes[k]
        for k in range(count):
            slopes[k] = slopes[k] / total - (k == label)
        total = log(total) + top - scores[label]
    elif loss == RIVAL:
        rival = strongest_rival(scores, label)
        total, wrong = max(scores[rival] - scores[label], 0.0), scores[rival] >= scores[label]
        for k in range(count):
            slopes[k] = wrong * (1.0 * (k == rival) - (k == label))
    else:
        for k in range(count):
            target = 1.0 if k == own else -1.0
            value, slope = _margin_terms(loss, target * scores[k], epsilon)
            total, slopes[k] = total + value, target * slope
    return total
