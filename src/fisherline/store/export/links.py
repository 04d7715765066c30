"""The mean of a generalised linear model inside a program."""

from typing import Any

import numpy as np

from fisherline.errors import InputError
from fisherline.store.export.program import Value
from fisherline.store.export.scores import log_sigmoid

_TAIL_DEGREE = 20


def mean(link: str, scores: Value) -> Value:
    match link:
        case "identity":
            return scores
        case "log":
            return scores.then("exp")
        case "inverse":
            return 1.0 / scores
        case "sqrt":
            return scores.then("square")
        case "logit":
            return log_sigmoid(scores).then("exp")
        case "cloglog":
            # Past a score of 4 the mean rounds to 1.
            return 1.0 - (scores.then("min", 4.0).then("exp") * -1.0).then("exp")
        case "probit":
            return _normal_distribution(scores)
    raise InputError(f"The {link} link cannot be exported.")


def _normal_distribution(scores: Value) -> Value:
    """SQL has no erf. With t = 2 / (2 + z), erfc(z) = t exp(-z^2) g(t) for a smooth g, which a polynomial follows."""
    from scipy.special import erfcx

    def smooth_part(centred: Any) -> Any:
        t = (centred + 1) / 2
        return erfcx(2 / t - 2) / t

    chebyshev = np.polynomial.chebyshev
    *lower, highest = chebyshev.cheb2poly(chebyshev.chebinterpolate(smooth_part, _TAIL_DEGREE))
    z = scores.then("abs") / np.sqrt(2)
    t = 2.0 / (z + 2.0)
    centred = t * 2.0 - 1.0
    polynomial = centred * highest
    for coefficient in lower[:0:-1]:
        polynomial = (polynomial + coefficient) * centred
    tail = (polynomial + lower[0]) * t * (z.then("square") * -1.0).then("exp") / 2.0
    return scores.then("where", 1.0 - tail, tail)
