"""Plain descriptions of the losses. A kernel is compiled for each of these types, and reads the fields as it runs."""

from typing import NamedTuple

IDENTITY, LOG, INVERSE, SQRT, PROBIT, CLOGLOG = range(6)


class Logit(NamedTuple):
    """Bernoulli or binomial with the logit link. With a canonical link, observed and expected curvature agree."""

    observed: bool = True


class Softmax(NamedTuple):
    observed: bool = True


class Poisson(NamedTuple):
    """With the log link."""

    observed: bool = True


class Binomial(NamedTuple):
    """Bernoulli or binomial with the probit or complementary log-log link."""

    link: int
    observed: bool = True


class MeanVariance(NamedTuple):
    """Variance mean^power, or mean + mean^2 / theta if theta is positive.

    `observed` asks for the true second derivative instead of its expectation, and suits only convex losses.
    """

    link: int
    power: float
    theta: float
    observed: bool


Loss = Logit | Softmax | Poisson | Binomial | MeanVariance
