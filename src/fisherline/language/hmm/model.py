"""A hidden Markov model: p(x, z) = start[z_1] prod transitions[z_t-1, z_t] prod p(x_t | z_t)."""

from collections.abc import Iterable
from itertools import pairwise
from operator import is_
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError, listing
from fisherline.language.hmm.checks import check_parameters, listed
from fisherline.language.hmm.emissions import Measurements, Symbols, as_points, labels_array, numbered, reestimated
from fisherline.language.hmm.markov_chain import Chain, expected_sums, walk
from fisherline.models.inputs import check_choice, check_number
from fisherline.models.seeds import seeded
from fisherline.rows.threads import single_blas
from fisherline.solvers.chains import MAX_STATES, check_state_count, count_links, decode, log_links
from fisherline.solvers.em import run_em
from fisherline.solvers.forward_backward import expected_counts
from fisherline.store.persistent import Persistent
from fisherline.text.batches import batches, check_labelled, map_batches
from fisherline.text.strings import grouped

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

_IMPOSSIBLE = "A sequence has probability zero under this model."
_PARAMETERS = "start_", "transitions_", "symbols_", "emissions_", "means_", "covariances_"


class _Prepared(NamedTuple):
    sources: tuple[Array | None, ...]
    chain: Chain
    links: Array
    numbers: dict[Any, int]


class HiddenMarkovModel(Persistent):
    """Learns by counting if it is given the states, and otherwise by Baum-Welch from `n_init` random starts.

    Every method takes a list of sequences. `smoothing` is added to each count. Baum-Welch ends when a
    round gains less than `tol` in log-likelihood per step.
    """

    kind = "hmm"
    title = "Hidden Markov model"
    _saved = (
        *("start_", "transitions_", "states_", "symbols_", "emissions_", "means_", "covariances_"),
        *("history_", "n_iter_", "converged_"),
    )

    start_: Array
    transitions_: Array
    states_: Array
    symbols_: Array
    emissions_: Array
    means_: Array
    covariances_: Array

    def __init__(
        self,
        n_states: int = 2,
        emissions: str = "discrete",
        *,
        covariance: str = "full",
        smoothing: float = 0.0,
        max_iter: int = 1000,
        tol: float = 1e-6,
        n_init: int = 5,
        random_state: int | None = 0,
    ) -> None:
        self.n_states = n_states
        self.emissions = emissions
        self.covariance = covariance
        self.smoothing = smoothing
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.random_state = random_state

    @classmethod
    def from_parameters(
        cls,
        start: Any,
        transitions: Any,
        emissions: Any = None,
        *,
        means: Any = None,
        covariances: Any = None,
        symbols: Any = None,
        states: Any = None,
    ) -> Self:
        """From `emissions` (states x symbols), or from `means` and `covariances` (matrices or variances)."""
        if (emissions is None) == (means is None) or (means is None) != (covariances is None):
            raise InputError("Give either emissions, or means and covariances.")
        model = cls(len(start), "gaussian" if emissions is None else "discrete")
        state = {"start_": np.array(start, float), "transitions_": np.array(transitions, float)}
        state["states_"] = labels_array(range(len(start)) if states is None else states)
        if emissions is None:
            state["means_"] = np.array(means, float).reshape(len(means), -1)
            spread = np.array(covariances, float)
            identity = np.eye(state["means_"].shape[1])
            state["covariances_"] = spread if spread.ndim == 3 else spread.reshape(len(spread), -1, 1) * identity
        else:
            state["emissions_"] = np.array(emissions, float)
            state["symbols_"] = labels_array(range(state["emissions_"].shape[-1]) if symbols is None else symbols)
        model.restore(state)
        return model

    def restore(self, state: dict[str, Any]) -> None:
        check_parameters(state, self.emissions)
        for name in (*self._saved, "_in_use"):
            self.__dict__.pop(name, None)
        super().restore(state)

    def fit(self, sequences: Iterable[Any], states: Iterable[Any] | None = None, *, init: Self | None = None) -> Self:
        """`init` is a model to start Baum-Welch from. Its states, symbols and zero probabilities are kept."""
        check_choice("emissions", self.emissions, ("discrete", "gaussian"))
        check_choice("covariance", self.covariance, ("full", "diagonal"))
        check_number("n_states", self.n_states, 1, MAX_STATES, whole=True)
        for name, least in (("smoothing", 0), ("tol", 0), ("max_iter", 1), ("n_init", 1)):
            check_number(name, getattr(self, name), least, whole=bool(least))
        if init is not None and (states is not None or init.emissions != self.emissions):
            raise InputError("init must have this model's kind of emissions, and cannot be given with states.")
        sequences, bounds = listed(sequences)
        if not bounds[-1]:
            raise InputError("There is nothing to learn from: the sequences are empty.")
        if init is not None:
            symbols, steps = getattr(init, "symbols_", None), init._steps(sequences)
            if symbols is not None and steps.max() == len(symbols):
                unseen = sorted(set(numbered(sequences, "symbols")[0].tolist()) - set(symbols.tolist()))
                raise InputError(f"init has no emissions for the symbols {listing(map(repr, unseen))}.")
        elif self.emissions == "discrete":
            symbols, steps = numbered(sequences, "symbols")
        else:
            symbols, steps = None, as_points(sequences)
        with single_blas():
            if states is None:
                chain, state = self._baum_welch(steps, bounds, init)
            else:
                chain, state = self._count(steps, bounds, states)
        state |= {"start_": chain.start, "transitions_": chain.transitions}
        if symbols is None:
            state |= {"means_": chain.emitter.means, "covariances_": chain.emitter.covariances}
        else:
            state |= {"symbols_": symbols, "emissions_": chain.emitter.probabilities}
        self.restore(state)
        return self

    def _guess(self, steps: Array, n_states: int, random: np.random.Generator) -> Symbols | Measurements:
        if self.emissions == "discrete":
            return Symbols.guess(steps, n_states, random)
        return Measurements.guess(steps, n_states, random, self.covariance == "diagonal")

    def _count(self, steps: Array, bounds: Array, states: Iterable[Any]) -> tuple[Chain, dict[str, Any]]:
        states, state_bounds = listed(states)
        check_labelled(bounds, state_bounds, "sequence", "step", "state")
        names, labels = numbered(states, "states")
        check_state_count(len(names), "state")
        links = count_links(labels, bounds, len(names))
        chain = Chain.even(len(names), self._guess(steps, len(names), np.random.default_rng(0)))
        counts = [links[-1, :-1], links[:-1, :-1], *chain.emitter.counted(steps, labels)]
        return self._maximise(counts, chain), {"states_": names}

    def _baum_welch(self, steps: Array, bounds: Array, init: Self | None) -> tuple[Chain, dict[str, Any]]:
        random = seeded(self.random_state)

        def start(run: int) -> Chain:
            if init is not None:
                return init._chain(steps, self.covariance == "diagonal")
            chain = Chain.even(self.n_states, self._guess(steps, self.n_states, random))
            # States that last and states that take turns are found from different starts.
            return chain if run % 2 else chain._replace(transitions=(chain.transitions + np.eye(self.n_states)) / 2)

        def expect(chain: Chain) -> tuple[float, list[Array]]:
            likelihood, *counts = expected_sums(chain, steps, bounds, backward=True)
            if self.smoothing:
                tables = chain.start, chain.transitions, getattr(chain.emitter, "probabilities", np.ones(1))
                likelihood += self.smoothing * sum(np.log(table[table > 0]).sum() for table in tables)
            return likelihood, counts

        limits: dict[str, Any] = {"max_iter": self.max_iter, "tol": self.tol * len(steps)}
        restarts = self.n_init if init is None else 1
        climb = run_em(start, expect, self._maximise, **limits, restarts=restarts, label="Baum-Welch")
        if self.tol:
            climb.warn_if_unfinished("Baum-Welch")
        names = np.arange(self.n_states) if init is None else init.states_
        facts = {"states_": names, "history_": climb.history, "n_iter_": climb.n_iter, "converged_": climb.converged}
        return climb.parameters, facts

    def _maximise(self, counts: list[Array], chain: Chain) -> Chain:
        return Chain(
            reestimated(counts[0], chain.start, self.smoothing),
            reestimated(counts[1], chain.transitions, self.smoothing),
            chain.emitter.refitted(counts[2:], self.smoothing),
        )

    def _chain(self, points: Array | None = None, diagonal: bool = False) -> Chain:
        """The fitted parameters. Training on from them needs the `points`."""
        if self.emissions == "discrete":
            return Chain(self.start_, self.transitions_, Symbols(self.emissions_))
        scales = np.empty(0) if points is None else Measurements.scales_of(points)
        covariances = self.covariances_ * np.eye(self.means_.shape[1]) if diagonal else self.covariances_
        return Chain(self.start_, self.transitions_, Measurements(self.means_, covariances, scales, diagonal))

    def _prepared(self) -> _Prepared:
        """Worked out once. The parameters are then locked, so that they change only by assignment, which is noticed."""
        self._check_fitted()
        sources, prepared = tuple(map(self.__dict__.get, _PARAMETERS)), self.__dict__.get("_in_use")
        if prepared is None or not all(map(is_, sources, prepared.sources)):
            for array in sources:
                if array is not None:
                    array.flags.writeable = False
            symbols = self.symbols_.tolist() if self.emissions == "discrete" else ()
            numbers = {symbol: number for number, symbol in enumerate(symbols)}
            prepared = self._in_use = _Prepared(
                sources, self._chain(), log_links(self.start_, self.transitions_), numbers
            )
        return prepared

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_in_use"}

    def _steps(self, sequences: list[Any]) -> Array:
        known = self._prepared().numbers
        if self.emissions == "gaussian":
            return as_points(sequences, self.means_.shape[1])
        distinct, steps = numbered(sequences, "symbols")
        if len(distinct) and isinstance(distinct[0], str) != isinstance(self.symbols_[0], str):
            raise InputError(f"This model's symbols are like {next(iter(known))!r}, not {distinct.tolist()[0]!r}.")
        return np.array([known.get(symbol, len(known)) for symbol in distinct.tolist()], np.int32).take(steps)

    def predict(self, sequences: Iterable[Any]) -> list[list[Any]]:
        """The most probable states of each sequence. A symbol never seen is no evidence for any state."""
        sequences, bounds = listed(sequences)
        steps, (_, chain, links, _) = self._steps(sequences), self._prepared()

        def labels_of(part: Array) -> Array:
            labels, total = decode(chain.emitter.logs(steps[part[0] : part[-1]]), part - part[0], links)
            if total == -np.inf:
                raise InputError(_IMPOSSIBLE)
            return labels

        labels = np.concatenate(map_batches(labels_of, batches(bounds, chain.batch_steps)))
        return grouped(self.states_.take(labels).tolist(), bounds)

    def predict_proba(self, sequences: Iterable[Any]) -> list[Array]:
        """For each sequence, steps x states: the posterior of each state, in the order of `states_`."""
        sequences, bounds = listed(sequences)
        steps, chain = self._steps(sequences), self._prepared().chain

        def posteriors_of(part: Array) -> list[Array]:
            (evidence, rows), own = chain.emitter.evidence(steps[part[0] : part[-1]]), part - part[0]
            found = expected_counts(chain.start, chain.transitions, evidence, rows, own, by_step=True)
            if found.log_likelihood == -np.inf:
                raise InputError(_IMPOSSIBLE)
            return [found.states[first:last] for first, last in pairwise(own.tolist())]

        return [each for part in map_batches(posteriors_of, batches(bounds, chain.batch_steps)) for each in part]

    def score(self, sequences: Iterable[Any]) -> float:
        """The total log-likelihood. A symbol never seen counts as a missing observation."""
        sequences, bounds = listed(sequences)
        steps = self._steps(sequences)
        return float(expected_sums(self._prepared().chain, steps, bounds, backward=False)[0])

    def sample(self, length: int, random_state: int | None = None) -> tuple[Array, Array]:
        """One random sequence and its states."""
        self._check_fitted()
        check_number("length", length, 0, whole=True)
        random, n_states = seeded(random_state), len(self.start_)
        steps = walk(np.vstack([self.transitions_, self.start_]), random.random(length))
        discrete = self.emissions == "discrete"
        drawn = np.empty(length, self.symbols_.dtype) if discrete else np.empty((length, self.means_.shape[1]))
        for state in range(n_states):
            at = np.flatnonzero(steps == state)
            if discrete:
                shares = self.emissions_[state]
                drawn[at] = random.choice(self.symbols_, len(at), p=shares / shares.sum())
            else:
                moments = self.means_[state], self.covariances_[state]
                drawn[at] = random.multivariate_normal(*moments, len(at), method="cholesky")
        return drawn, self.states_[steps]

    def summary(self) -> "Summary":
        from fisherline.analysis.summary import Summary

        self._check_fitted()
        names = [str(state) for state in self.states_]
        summary = Summary(self.title, {"states": len(names), "rounds": getattr(self, "n_iter_", None)})
        moves = {f"to {name}": column for name, column in zip(names, self.transitions_.T, strict=True)}
        summary.add("transitions", "Transitions", {"state": names, "start": self.start_} | moves)
        table: dict[str, Any] = {"state": names}
        if self.emissions == "discrete":
            table["likeliest symbols"] = [
                ", ".join(f"{self.symbols_[s]} {row[s]:.3f}" for s in np.argsort(-row)[:6]) for row in self.emissions_
            ]
        else:
            for j, means in enumerate(self.means_.T):
                table |= {f"mean {j + 1}": means, f"sd {j + 1}": np.sqrt(self.covariances_[:, j, j])}
        summary.add("emissions", "Emissions", table)
        return summary
