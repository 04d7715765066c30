"""Logistic regression whose penalty is chosen by cross-validation along a warm-started path."""

import functools
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.models.inputs import check_number
from fisherline.models.logistic import L1_RATIO_OF, LogisticBase
from fisherline.models.penalty_search import (
    Search,
    Split,
    automatic_strengths,
    drawn_splits,
    fold_splits,
    held_out_rows,
    search_penalty,
    tuning_splits,
)
from fisherline.models.training import Training
from fisherline.rows.source import Block, Rows, in_memory
from fisherline.rules.apply import finish, log_proba
from fisherline.rules.linear import LinearRule
from fisherline.solvers.findings import Finding
from fisherline.solvers.information import block_scores


class TunedLogisticModel(LogisticBase):
    """`LogisticRegression` with C, and l1_ratio, chosen by cross-validation.

    Parameters
    ----------
    Cs : the values to try, or how many between 1e-4 and 1e4. "auto" weakens the penalty in steps of
        a factor of about three until the score falls, over shuffled folds unless `cv` is a splitter.
    l1_ratios : the values to try; by default only 0.
    cv : as in scikit-learn; five stratified folds by default.
    scoring : a scikit-learn scorer or its name; accuracy by default.
    refit : fit on all rows with the best values, or else average each fold's best fit.
    use_legacy_attributes : the shapes of `C_`, `scores_` and `coefs_paths_`, as in scikit-learn.

    The others are those of `LogisticRegression`.
    """

    kind = "logistic-cv"
    title = "Logistic regression"
    Cs: Any
    l1_ratios: Any
    cv: Any
    scoring: Any
    refit: bool
    random_state: Any
    use_legacy_attributes: bool

    _saved = (*LogisticBase._saved, "C_", "l1_ratio_", "Cs_", "l1_ratios_", "scores_", "coefs_paths_")

    def __init__(
        self,
        *,
        Cs: Any = 10,
        l1_ratios: Any = None,
        fit_intercept: bool = True,
        cv: Any = None,
        dual: bool = False,
        penalty: str = "deprecated",
        scoring: Any = None,
        solver: str = "lbfgs",
        tol: float | None = None,
        max_iter: int | None = None,
        class_weight: Any = None,
        n_jobs: int | None = None,
        verbose: int = 0,
        refit: bool = True,
        intercept_scaling: float = 1.0,
        random_state: Any = None,
        use_legacy_attributes: bool = True,
        penalty_factors: Any = None,
        standardize: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for ratio in self._ratios():
            check_number("l1_ratios", ratio, 0, 1)
        if not self._automatic:
            for value in np.atleast_1d(self.Cs).tolist() or [None]:
                check_number("Cs", value, 1e-300, 1e300, whole=np.ndim(self.Cs) == 0)

    @property
    def _automatic(self) -> bool:
        return isinstance(self.Cs, str) and self.Cs == "auto"

    def _ratios(self) -> list[float]:
        if self.penalty in L1_RATIO_OF:
            return [L1_RATIO_OF[self.penalty]]
        return [0.0] if self.l1_ratios is None else np.atleast_1d(self.l1_ratios).tolist()

    def _splits(self, training: Training) -> tuple[Training, list[Split]]:
        """The rows to tune on, and their folds."""
        if self._automatic and isinstance(self.cv, int | None):
            return tuning_splits(training, self.cv or 10, self.random_state or 0, stratified=True)
        if not in_memory(training.rows) and isinstance(self.cv, int | None):
            return training, drawn_splits(training, self.cv or 5)
        from sklearn.model_selection import check_cv

        codes = training.rows.collect().y
        return training, [
            (
                training.reweighted(np.bincount(kept, minlength=len(codes))),
                functools.partial(held_out_rows, training, np.asarray(held)),
            )
            for kept, held in check_cv(self.cv, codes, classifier=True).split(codes, codes)
        ]

    def _Cs(self, training: Training) -> Array:
        if self._automatic:
            return 1 / automatic_strengths(10 * training.class_totals().sum())
        return np.logspace(-4, 4, self.Cs) if np.ndim(self.Cs) == 0 else np.asarray(self.Cs, float)

    def _search(self, training: Training, splits: list[Split]) -> Search:
        score = functools.partial(self._score, training)
        return search_penalty(self, training, splits, self._ratios(), 1 / self._Cs(training), score, self._automatic)

    def _score(self, training: Training, rows: Rows, theta: Array) -> float:
        if self.scoring in (None, "accuracy", "neg_log_loss"):
            merit, weight = rows.sum(functools.partial(_merits, theta, self.scoring == "neg_log_loss"), 2**16)
            return float(merit / max(weight, 1e-300))
        held_out = rows.collect()
        weights = held_out.row_weights()
        from sklearn.metrics import get_scorer

        model = self.fresh()
        rule = LinearRule.of_parameters(theta)
        model.restore({"rule_": rule, "schema_": None, "n_features_in_": rule.shape[1], "classes_": training.classes})
        X = held_out.X if isinstance(held_out.X, np.ndarray) else held_out.X.to_scipy()
        extra = {"sample_weight": weights} if len(held_out.weights) else {}
        return float(get_scorer(self.scoring)(model, X, training.classes[held_out.y], **extra))

    def _learn(self, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        (tuning, splits), ratios = self._splits(training), np.array(self._ratios())
        found, Cs = self._search(tuning, splits), self._Cs(tuning)
        choices = [found.best(slice(None) if self.refit else [fold]) for fold in range(len(splits))]
        picked_ratios, picked_Cs = map(list, zip(*choices, strict=True))
        C, l1_ratio = statistics.mean(Cs[picked_Cs].tolist()), statistics.mean(ratios[picked_ratios].tolist())
        theta = found.thetas[np.arange(len(splits)), picked_ratios, picked_Cs].mean(axis=0)
        fitted, findings = self._regress(training, 1 / C, l1_ratio, theta)
        if not self.refit:
            fitted["rule_"], fitted["statistics_"].deviance = LinearRule.of_parameters(theta), np.nan
        if not found.converged:
            findings.append(Finding("Some fits along the path stopped short of their optimum.", converged=False))
        fitted["Cs_"] = Cs[: len(found.strengths)]
        return fitted | self._search_attributes(found, training.classes, float(C), float(l1_ratio)), findings

    def _search_attributes(self, found: Search, classes: Array, C: float, l1_ratio: float) -> dict[str, Any]:
        paths = found.thetas if self.fit_intercept else found.thetas[..., :-1]
        grid = {"l1_ratios_": np.array(self._ratios())}
        if not self.use_legacy_attributes:
            results = {"scores_": found.scores, "coefs_paths_": paths, "n_iter_": found.iterations}
            return grid | results | {"C_": C, "l1_ratio_": l1_ratio}
        labels = classes[len(classes) == 2 :].tolist()

        def by_C(array: Array) -> Array:
            return array[:, 0] if self.l1_ratios is None else array.swapaxes(1, 2)

        return grid | {
            "C_": np.full(len(labels), C),
            "l1_ratio_": np.full(len(labels), l1_ratio),
            "scores_": dict.fromkeys(labels, by_C(found.scores)),
            "coefs_paths_": {label: by_C(paths[:, :, :, k]) for k, label in enumerate(labels)},
            "n_iter_": by_C(found.iterations)[None],
        }

    def state(self) -> dict[str, Any]:
        """Without the coefficients along the path, which are a hundred times the model."""
        return {name: value for name, value in super().state().items() if name != "coefs_paths_"}

    def _fold_rules(self, training: Training, folds: Sequence[Array]) -> Iterable[Any]:
        """One path serves all folds: each takes the penalty that scores best on the others."""
        if len(folds) < 3 or sum(map(len, folds)) < np.count_nonzero(training.rows.collect().row_weights()):
            return super()._fold_rules(training, folds)
        found = self._search(training, fold_splits(training, folds))
        return map(LinearRule.of_parameters, found.unbiased_thetas())


def _merits(theta: Array, by_log_loss: bool, block: Block) -> Array:
    scores, weights = block_scores(block, theta), block.row_weights()
    if by_log_loss:
        # A class that the fold's fit never saw would otherwise outweigh all other rows.
        merits = np.maximum(log_proba(scores)[np.arange(len(scores)), block.y], np.log(np.finfo(float).eps))
    else:
        merits = finish(scores, "codes") == block.y
    return np.array([weights @ merits, weights.sum()])
