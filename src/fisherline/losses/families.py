"""Exponential families by name: their ranges, links and likelihoods. Nothing here is compiled."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError, RowError
from fisherline.losses import kinds

# name: (the variance's power, or None for the binomial; the links, the default first)
_POSITIVE_LINKS = ("log", "identity", "inverse", "sqrt")
_BINOMIAL_LINKS = ("logit", "probit", "cloglog")
FAMILIES: dict[str, tuple[float | None, tuple[str, ...]]] = {
    "gaussian": (0.0, ("identity", "log", "inverse")),
    "binomial": (None, _BINOMIAL_LINKS),
    "quasibinomial": (None, _BINOMIAL_LINKS),
    "poisson": (1.0, _POSITIVE_LINKS),
    "quasipoisson": (1.0, _POSITIVE_LINKS),
    "negative-binomial": (1.0, _POSITIVE_LINKS),
    "tweedie": (1.5, _POSITIVE_LINKS),
    "gamma": (2.0, _POSITIVE_LINKS),
    "inverse-gaussian": (3.0, _POSITIVE_LINKS),
}
_LINK_CODES = {
    "identity": kinds.IDENTITY,
    "log": kinds.LOG,
    "inverse": kinds.INVERSE,
    "sqrt": kinds.SQRT,
    "probit": kinds.PROBIT,
    "cloglog": kinds.CLOGLOG,
}


@dataclass(frozen=True)
class Family:
    """`power` is None for the binomial. `theta` is 0 except for the negative binomial."""

    name: str
    link: str
    power: float | None
    theta: float = 0.0

    @classmethod
    def named(
        cls, name: str, link: str | None = None, power: float | None = None, theta: float | None = None
    ) -> "Family":
        key = str(name).lower().replace("_", "-").replace(" ", "-")
        key = {"negbin": "negative-binomial", "normal": "gaussian"}.get(key, key.replace("quasi-", "quasi"))
        if key not in FAMILIES:
            raise InputError(f"family must be one of {', '.join(FAMILIES)}, not {name!r}.")
        usual_power, links = FAMILIES[key]
        if link is not None and link not in links:
            raise InputError(f"The {key} family takes the links {', '.join(links)}, not {link!r}.")
        if power is not None and (key != "tweedie" or not 1 <= power <= 3):
            raise InputError("power applies to the tweedie family alone, and runs from 1 to 3.")
        if theta is not None and (key != "negative-binomial" or not 0 < theta < np.inf):
            raise InputError("theta applies to the negative-binomial family alone, and must be positive.")
        return cls(key, link or links[0], usual_power if power is None else float(power), float(theta or 0))

    @property
    def has_known_scale(self) -> bool:
        return self.name in ("binomial", "poisson", "negative-binomial")

    @property
    def can_separate(self) -> bool:
        """Whether a target on the edge of the range can pull a score to infinity."""
        return self.power is None or (self.link == "log" and self.power < 2)

    def loss(self) -> kinds.Loss:
        if self.power is None:
            return kinds.Logit() if self.link == "logit" else kinds.Binomial(_LINK_CODES[self.link])
        if (self.link, self.power, self.theta) == ("log", 1, 0):
            return kinds.Poisson()
        convex = self.link == "log" and 1 <= self.power <= 2
        return kinds.MeanVariance(_LINK_CODES[self.link], self.power, self.theta, convex)

    def check_range(self, y: Array) -> None:
        if self.power is None:
            inside, wanted = (y >= 0) & (y <= 1), "from 0 to 1 (or up to the number of trials, if those are given)"
        elif self.power >= 2:
            inside, wanted = y > 0, "positive"
        else:
            inside, wanted = (y >= 0) | (self.power == 0), "0 or more"
        if not inside.all():
            row = int(inside.argmin())
            raise RowError(row, f"the target is {y[row]:g}, but in the {self.name} family it must be {wanted}.")

    def mean(self, scores: Array) -> Array:
        with np.errstate(over="ignore", divide="ignore"):
            match self.link:
                case "log":
                    return np.exp(scores)
                case "inverse":
                    return 1 / scores
                case "sqrt":
                    return np.square(scores)
                case "logit":
                    return np.exp(-np.logaddexp(0, -scores))
                case "cloglog":
                    return -np.expm1(-np.exp(scores))
                case "probit":
                    from scipy.special import ndtr

                    return ndtr(scores)
        return scores

    def score_near(self, mean: float) -> float:
        """The score with this mean, or one near it if the mean is on the edge of the range."""
        if self.power is None:
            share = min(max(mean, 1e-6), 1 - 1e-6)
            if self.link == "probit":
                return NormalDist().inv_cdf(share)
            return math.log(share / (1 - share) if self.link == "logit" else -math.log1p(-share))
        if self.link == "identity":
            return mean
        mean = mean if mean > 0 else 1e-6
        return float({"log": np.log(mean), "inverse": 1 / mean, "sqrt": np.sqrt(mean)}[self.link])

    def least_losses(self, y: Array) -> Array:
        """What each row's loss exceeds half its deviance by: the entropy of a binomial share, and otherwise 0."""
        from scipy.special import entr

        return entr(y) + entr(1 - y) if self.power is None and not _is_yes_or_no(y) else np.zeros(len(y))

    def saturated_log_likelihoods(self, y: Array, trials: Array | float) -> Array:
        """Each row's log-likelihood at mean y, less any part that depends on the dispersion."""
        from scipy.special import gammaln, xlogy

        if self.power is None and _is_yes_or_no(y):
            return np.zeros(len(y))
        if self.power is None:
            yes, no = y * trials, (1 - y) * trials
            return gammaln(trials + 1) - gammaln(yes + 1) - gammaln(no + 1) + xlogy(yes, y) + xlogy(no, 1 - y)
        if self.theta:
            theta = self.theta
            ways = gammaln(y + theta) - gammaln(theta) - gammaln(y + 1)
            return ways + xlogy(y, y / (y + theta)) - theta * np.log1p(y / theta)
        if self.power == 1:
            if len(y) > 1000 > y.max() and (y == (counts := y.astype(np.int32))).all():
                return self.saturated_log_likelihoods(np.arange(counts.max() + 1.0), trials).take(counts)
            return xlogy(y, y) - y - gammaln(y + 1)
        return -self.power / 2 * np.log(np.where(y > 0, y, 1))

    def log_likelihood(self, saturated: float, deviance: float, total: float) -> float | None:
        """As R computes it, with deviance / n for an unknown dispersion. None where there is no likelihood."""
        from scipy.special import gammaln

        if self.has_known_scale:
            return saturated - deviance / 2
        if self.name.startswith("quasi") or self.power not in (0, 2, 3) or deviance <= 0:
            return None
        if self.power == 2:
            shape = total / deviance
            return float(saturated + total * (shape * np.log(shape) - shape - gammaln(shape) - 0.5))
        return float(saturated - total / 2 * (np.log(2 * np.pi * deviance / total) + 1))


def _is_yes_or_no(y: Array) -> bool:
    return bool(((y == 0) | (y == 1)).all())
