"""EM for a mixture of binomials: a row picks a component, and each column then counts successes in the row's trials."""

import math
from typing import NamedTuple

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import counted
from fisherline.rules.linear import log_priors
from fisherline.solvers.findings import Finding

# Chances stay this far from 0 and 1, so that a row unlike any seen still has a likelihood.
_MARGIN = 1e-12


class Coins(NamedTuple):
    """weights (K,) and chances (K, p)."""

    weights: Array
    chances: Array


class Tosses(NamedTuple):
    """successes (n, p), trials (n,), and how many rows each stands for."""

    successes: Array
    trials: Array
    copies: Array

    def merged(self) -> "Tosses":
        """Equal rows as one, in an order of their own."""
        used = self.copies > 0
        table = np.ascontiguousarray(np.c_[self.successes, self.trials][used] + 0.0)
        _, firsts, ids = np.unique(table.view(f"V{table.strides[0]}")[:, 0], return_index=True, return_inverse=True)
        return Tosses(table[firsts, :-1], table[firsts, -1], np.bincount(ids, self.copies[used]))

    def log_orders(self) -> Array:
        """The logarithm of each row's binomial coefficients."""
        from scipy.special import gammaln

        n = self.trials[:, None]
        return (gammaln(n + 1) - gammaln(self.successes + 1) - gammaln(n - self.successes + 1)).sum(axis=1)


def joint_scores(tosses: Tosses, coins: Coins) -> Array:
    """ln p(row, component), without `log_orders`."""
    chances = np.clip(coins.chances, _MARGIN, 1 - _MARGIN)
    failures = np.log1p(-chances)
    scores = tosses.successes @ (np.log(chances) - failures).T + np.outer(tosses.trials, failures.sum(axis=1))
    return scores + log_priors(coins.weights)


def expect(tosses: Tosses, coins: Coins) -> tuple[float, Array]:
    """The mean log-likelihood without `log_orders`, and each row's weight in each component."""
    scores = joint_scores(tosses, coins)
    tops = scores.max(axis=1)
    shares = np.exp(scores - tops[:, None])
    sums = shares.sum(axis=1)
    return float((tops + np.log(sums)) @ tosses.copies / tosses.copies.sum()), shares * (tosses.copies / sums)[:, None]


def maximise(tosses: Tosses, memberships: Array, old: Coins, fixed_weights: bool) -> Coins:
    trials = (tosses.trials @ memberships)[:, None]
    chances = np.divide(memberships.T @ tosses.successes, trials, out=old.chances.copy(), where=trials > 0)
    return Coins(old.weights if fixed_weights else memberships.sum(axis=0) / tosses.copies.sum(), chances)


def random_chances(tosses: Tosses, count: int, draws: Array) -> Array:
    """Near the success rates of rows far apart. `draws` (K, p + 1) are uniform."""
    rates, nearest, chosen = (tosses.successes + 0.5) / (tosses.trials[:, None] + 1), np.ones(len(tosses.trials)), []
    for draw in draws[:count, 0]:
        running = np.cumsum(tosses.copies * (nearest + 1e-12))
        chosen.append(rates[np.searchsorted(running, draw * running[-1])])
        nearest = np.minimum(nearest, ((rates - chosen[-1]) ** 2).mean(axis=1))
    centres = np.array(chosen)
    return centres + centres * (1 - centres) * (draws[:, 1:] - 0.5) / math.sqrt(tosses.trials.max())


def unidentified(coins: Coins, most_trials: int, fixed_weights: bool) -> Finding | None:
    """Why other parameters, beyond a renumbering, give the same likelihood."""
    count, width = coins.chances.shape
    unknowns = count * width + (0 if fixed_weights else count - 1)
    # Three classes on four yes-or-no columns pass the count and fail all the same (Goodman's example).
    if unknowns > (most_trials + 1) ** min(width, 64) - 1 or (count, width, most_trials, unknowns) == (3, 4, 1, 14):
        remedy = f"That takes {unknowns:,} trials in a row." if width == 1 else "That takes more trials or columns."
        return Finding(
            f"The parameters cannot be identified: rows of {counted(most_trials, 'trial')} cannot tell "
            f"{counted(count, 'component')} apart. {remedy} Other values fit as well; the start chose these."
        )
    angles = np.arcsin(np.sqrt(coins.chances)) * math.sqrt(most_trials)
    twins = np.array([(np.abs(angles - row).max(axis=1) < 0.01).sum() > 1 for row in angles])
    if (idle := twins | (coins.weights < 1e-9)).any():
        text = "The parameters cannot be identified: components {classes} are alike or empty, so fewer fit as well."
        return Finding(text, (), np.flatnonzero(idle))
    return None
