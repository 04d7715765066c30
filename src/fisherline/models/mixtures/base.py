"""What mixtures share: running EM from the parameters given, and its record."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fisherline.arrays import Array
from fisherline.compiled.elementary import exp, log
from fisherline.compiled.jit import Out, Out2, kernel
from fisherline.errors import InputError, listing
from fisherline.models.inputs import as_weights, check_number
from fisherline.models.learner import Learner
from fisherline.models.seeds import seeded
from fisherline.models.training import Training, training_features
from fisherline.rows.source import NOTHING, ArrayRows, Block
from fisherline.solvers.em import Climb
from fisherline.solvers.findings import Finding

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

MAX_COMPONENTS = 5_000


class Mixture(Learner):
    # The rule follows from the parameters, so the file does not keep it.
    _saved: tuple[str, ...] = (
        *("weights_", "converged_", "n_iter_", "lower_bound_", "lower_bounds_", "n_rows_", "degeneracy_"),
        *Learner._saved[1:],
    )

    n_components: int
    tol: float | None
    max_iter: int | None
    n_init: int
    weights_init: Any
    random_state: Any

    weights_: Array
    converged_: bool
    n_iter_: int
    lower_bound_: float
    n_rows_: float
    # How many faults were found: each counts once for every column that it names, and at least once.
    degeneracy_: int

    def _training(self, X: Any, sample_weight: Any, schema: Any) -> Training:
        if hasattr(X, "tocsr"):
            raise InputError("A mixture is not fitted to sparse data. Pass X.toarray(), or try TopicModel for counts.")
        matrix, weights, schema, notes = training_features(X, sample_weight, schema)
        rows = ArrayRows(Block(matrix, np.zeros(matrix.shape[0], np.int32), weights, NOTHING))
        return Training(rows, np.arange(0), schema, notes=notes)

    def _check_parameters(self) -> None:
        check_number("n_components", self.n_components, 1, MAX_COMPONENTS, whole=True)
        check_number("n_init", self.n_init, 1, whole=True)
        if self.tol is not None:
            check_number("tol", self.tol, 0)
        if self.max_iter is not None:
            check_number("max_iter", self.max_iter, 0, whole=True)

    def _random(self) -> Any:
        return self.random_state if isinstance(self.random_state, np.random.RandomState) else seeded(self.random_state)

    def _given(self, name: str, shape: tuple[int, ...]) -> Array | None:
        """A starting value, checked."""
        if getattr(self, name) is None:
            return None
        try:
            values = np.array(getattr(self, name), float)
        except (TypeError, ValueError):
            raise InputError(f"{name} must be an array of numbers.") from None
        if values.shape not in (shape, shape[:1] if shape[1:] == (1,) else None) or not np.isfinite(values).all():
            raise InputError(f"{name} should be finite and have the shape {shape}, and has {values.shape}.")
        return values.reshape(shape)

    def _given_weights(self) -> Array | None:
        weights = self._given("weights_init", (self.n_components,))
        if weights is not None and (weights.min() < 0 or abs(weights.sum() - 1) > 1e-6):
            raise InputError("weights_init must not be negative, and must add up to 1.")
        return weights

    def _record(
        self, climb: Climb[Any], n_rows: float, findings: list[Finding]
    ) -> tuple[dict[str, Any], list[Finding]]:
        """The attributes that tell how EM went, and the findings with their components named."""
        degeneracy = sum(max(1, len(each.features)) for each in findings)
        if climb.n_iter and not climb.converged:
            text = f"EM was still improving after round {climb.n_iter:,}. Raise max_iter or tol."
            findings = [*findings, Finding(text, converged=False)]
        named = [
            Finding(each.text.replace("{classes}", listing(each.classes)), each.features, (), each.converged)
            for each in findings
        ]
        record = {
            "converged_": climb.converged,
            "n_iter_": climb.n_iter,
            "lower_bounds_": climb.history,
            "degeneracy_": degeneracy,
        }
        return record | {"lower_bound_": climb.log_likelihood if climb.n_iter else -math.inf, "n_rows_": n_rows}, named

    def n_parameters(self) -> int:
        """How many free numbers the model has."""
        raise NotImplementedError

    def _criterion(self, scores: Array, sample_weight: Any, bayesian: bool) -> float:
        weights = row_weights(sample_weight, len(scores))
        return float(-2 * weights @ scores + self.n_parameters() * (math.log(weights.sum()) if bayesian else 2))

    def _opening(self, **facts: Any) -> "Summary":
        from fisherline.analysis.summary import Summary, row_count

        total = self.lower_bound_ * self.n_rows_
        facts = {"rows": row_count(self.n_rows_), "components": len(self.weights_)} | facts
        facts |= {"rounds": self.n_iter_, "log_likelihood": total}
        facts["bic"] = self.n_parameters() * math.log(self.n_rows_) - 2 * total
        return Summary(self.title, facts, notes=list(self.diagnostics_))

    def _by_component(self, values: Array) -> dict[str, Any]:
        """A (K, p) array as a table with a row for each feature."""
        return {"column": self.feature_names()} | {str(k): row for k, row in enumerate(values)}


def row_weights(sample_weight: Any, n_rows: int) -> Array:
    return as_weights(1.0 if sample_weight is None else sample_weight, n_rows)


def log_sums(scores: Array) -> Array:
    """ln of each row's sum of exponentials. `scores` may be overwritten."""
    scores = np.ascontiguousarray(scores)
    logs = np.empty(len(scores))
    _log_sums(scores, scores.reshape(-1), logs)
    return logs


@kernel
def _log_sums(scores: Out2, flat: Out, logs: Out) -> None:
    """The exponentials and logarithms have loops of their own, which vectorise however short a row is."""
    count = scores.shape[1]
    for i in range(len(logs)):
        top = scores[i, 0]
        for k in range(count):
            top = scores[i, k] if scores[i, k] > top else top
        for k in range(count):
            scores[i, k] -= top
        logs[i] = top
    for at in range(len(flat)):
        flat[at] = exp(flat[at])
    for i in range(len(logs)):
        total = 0.0
        for k in range(count):
            total += scores[i, k]
        flat[i] = total
    for i in range(len(logs)):
        logs[i] += log(flat[i])
