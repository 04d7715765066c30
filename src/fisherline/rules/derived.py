"""Rules that work on another rule's scores: votes, coupled or calibrated probabilities, and expected costs."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fisherline.arrays import Array, Matrix
from fisherline.rules.apply import log_proba
from fisherline.rules.rule import Scorer

LEAST_PAIR_CHANCE = 1e-7


def margins(scores: Array) -> Array:
    """A two-class rule's scores as the second's less the first's."""
    return scores[:, 0] if scores.shape[1] == 1 else scores[:, 1] - scores[:, 0]


@dataclass(frozen=True)
class Derived:
    base: Any

    @property
    def shape(self) -> tuple[int, int]:
        return self.base.shape

    @property
    def effort(self) -> float:
        return self.base.effort

    def derive(self, scores: Array) -> Array:
        raise NotImplementedError

    def scores(self, X: Matrix) -> Array:
        return self._checked(self.base.scores(X))

    def compiled(self, sparse: bool) -> Scorer:
        score = self.base.compiled(sparse)
        return lambda X: self._checked(score(X))

    def _checked(self, scores: Array) -> Array:
        """Scores that are not finite must stay so."""
        if np.isfinite(scores).all():
            return np.ascontiguousarray(self.derive(scores))
        return np.full((len(scores), self.shape[0]), np.nan)


@dataclass(frozen=True)
class Sigmoids(Derived):
    """Log-probabilities from one-against-rest scores: log-odds, or with `clipped` the modified Huber's (s + 1) / 2."""

    clipped: bool = False

    def derive(self, scores: Array) -> Array:
        if not self.clipped:
            return scores if scores.shape[1] == 1 else -np.logaddexp(0, -scores)
        chances = np.clip((scores + 1) / 2, 1e-15, 1 - 1e-15)
        return np.log(chances / (1 - chances) if scores.shape[1] == 1 else chances)


@dataclass(frozen=True)
class Calibrated(Derived):
    """Log-probabilities as slope * scores + offsets: Platt's scaling, and temperature scaling above two classes."""

    slope: float
    offsets: Array

    def derive(self, scores: Array) -> Array:
        return self.slope * (margins(scores)[:, None] if len(self.offsets) == 1 else scores) + self.offsets

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.offsets), self.base.shape[1]


@dataclass(frozen=True)
class LeastCost(Derived):
    """Minus the expected cost of each prediction. `costs` has true classes in rows; `base` gives log-probabilities."""

    costs: Array

    def derive(self, scores: Array) -> Array:
        return -np.exp(log_proba(scores)) @ self.costs

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.costs), self.base.shape[1]


@dataclass(frozen=True)
class Pairwise(Derived):
    """`base` has a margin for each pair of classes i < j, in order, which is positive for j."""

    n_classes: int

    def __post_init__(self) -> None:
        if self.n_classes < 2 or self.base.shape[0] != self.n_classes * (self.n_classes - 1) // 2:
            raise ValueError("there must be one margin for each pair of classes")

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_classes, self.base.shape[1]


@dataclass(frozen=True)
class Votes(Pairwise):
    """Votes, plus the summed margins squeezed to under a third of a vote, which breaks ties."""

    def derive(self, scores: Array) -> Array:
        votes, sums = np.zeros((2, self.n_classes, len(scores)))
        by_pair, start = np.ascontiguousarray(scores.T), 0
        for k in range(self.n_classes - 1):
            against = by_pair[start : (start := start + self.n_classes - 1 - k)]
            lost = against > 0
            votes[k] += len(against) - lost.sum(axis=0)
            votes[k + 1 :] += lost
            sums[k] -= against.sum(axis=0)
            sums[k + 1 :] += against
        return (votes + sums / (3 * (np.abs(sums) + 1))).T

    def compiled(self, sparse: bool) -> Scorer:
        from fisherline.rules.output_kernels import VoteScorer

        return VoteScorer(np.zeros(self.n_classes), self.base.compiled(sparse))


@dataclass(frozen=True)
class Coupled(Pairwise):
    """Wu, Lin and Weng's second method: p minimises sum (r_ji p_i - r_ij p_j)^2, for r_ij the chance that i beats j."""

    def derive(self, scores: Array) -> Array:
        count, (first, second) = self.n_classes, np.triu_indices(self.n_classes, 1)
        beats = np.zeros((len(scores), count, count))
        beats[:, second, first] = np.clip(np.exp(-np.logaddexp(0, -scores)), LEAST_PAIR_CHANCE, 1 - LEAST_PAIR_CHANCE)
        beats[:, first, second] = 1 - beats[:, second, first]
        # Adding a matrix of ones leaves the minimiser on sum(p) = 1 alone, and makes the system regular.
        system = 1 - beats * beats.transpose(0, 2, 1)
        system[:, np.arange(count), np.arange(count)] = 1 + np.square(beats).sum(axis=1)
        return np.log(np.maximum(np.linalg.solve(system, np.ones(count)), 1e-300))


@dataclass(frozen=True)
class SideBySide:
    """The margins of several two-class rules."""

    members: tuple[Any, ...]

    def __post_init__(self) -> None:
        if len({member.shape[1] for member in self.members}) != 1:
            raise ValueError("the members must have the same features")

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.members), self.members[0].shape[1]

    @property
    def effort(self) -> float:
        return sum(member.effort for member in self.members)

    def scores(self, X: Matrix) -> Array:
        return np.column_stack([margins(member.scores(X)) for member in self.members])

    def compiled(self, sparse: bool) -> Scorer:
        scorers = [member.compiled(sparse) for member in self.members]
        return lambda X: np.column_stack([margins(score(X)) for score in scorers])


def is_naive(rule: Any) -> bool:
    """Whether features can simply be left out of the rule's scores."""
    if isinstance(rule, SideBySide):
        return all(map(is_naive, rule.members))
    return is_naive(rule.base) if isinstance(rule, Derived) else hasattr(rule, "without")


def without_features(rule: Any, features: Array) -> Any:
    if isinstance(rule, SideBySide):
        return SideBySide(tuple(without_features(member, features) for member in rule.members))
    return (
        replace(rule, base=without_features(rule.base, features))
        if isinstance(rule, Derived)
        else rule.without(features)
    )
