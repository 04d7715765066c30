"""What logistic regression and the GLM share: penalty factors, results, standard errors and likelihood-ratio tests."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.models.inputs import check_number
from fisherline.models.learner import Learner, LinearAttributes
from fisherline.models.training import Training
from fisherline.rows.progress import tracked
from fisherline.rows.source import ArrayRows
from fisherline.rows.sparsify import sparsified
from fisherline.rows.threads import single_blas
from fisherline.rules.linear import LinearRule
from fisherline.solvers.findings import Finding
from fisherline.solvers.path import Problem
from fisherline.solvers.penalty import Penalty
from fisherline.solvers.regression import Regression, Settings, Statistics, regress
from fisherline.tables.recipe import find_column
from fisherline.tables.schema import Term
from fisherline.tables.spelling import positional_name

if TYPE_CHECKING:
    import polars as pl

    from fisherline.analysis.summary import Summary

SAVED = ("statistics_", "converged_", "n_iter_", "history_", "term_tests_")
_MOST_EXTRA_WORK = 2e10


class RegressionLearner(Learner, LinearAttributes):
    statistics_: Statistics
    converged_: bool
    fit_intercept: bool
    penalty_factors: Any
    standardize: bool
    solver: str
    tol: float | None
    max_iter: int | None

    def _problem(self, training: Training) -> Problem:
        raise NotImplementedError

    def _check_parameters(self) -> None:
        if self.tol is not None:
            check_number("tol", self.tol, 0)
        if self.max_iter is not None:
            check_number("max_iter", self.max_iter, 1, whole=True)

    def fit_training(self, training: Training, warn: bool = True) -> Self:
        if isinstance(training.rows, ArrayRows):
            whole = training.rows.collect()
            training = training.with_block(replace(whole, X=sparsified(whole.X)))
        return super().fit_training(training, warn)

    def _unit_penalty(self, problem: Problem, training: Training, l1_ratio: float) -> Penalty:
        width, given = training.rows.shape[1], self.penalty_factors
        factors = np.ones(width)
        if isinstance(given, Mapping):
            features = {term.name: term.features for term in terms_of(training)}
            for name, factor in given.items():
                factors[features[find_column(list(features), name)]] = factor
        elif given is not None:
            factors = np.asarray(given, float)
        if factors.shape != (width,) or not (np.isfinite(factors) & (factors >= 0)).all():
            raise InputError(f"penalty_factors needs {width:,} numbers of 0 or more, or a dict by column name.")
        return problem.unit_penalty(
            l1_ratio, factors, self.standardize, training.schema.text_features if training.schema else ()
        )

    def _regress(
        self, training: Training, strength: float, l1_ratio: float, start: Array | None = None
    ) -> tuple[dict[str, Any], list[Finding]]:
        problem = self._problem(training)
        if start is None and getattr(self, "warm_start", False) and "rule_" in self.__dict__:
            start = self._theta() if self.rule_.shape == (problem.count, problem.rows.shape[1]) else None
        settings = Settings(self.tol, self.max_iter, getattr(self, "firth", False), self.solver == "gd", start)
        with single_blas(problem.rows.shape[0] * problem.rows.shape[1] > 2000):
            result = regress(problem, self._unit_penalty(problem, training, l1_ratio), strength, settings)
        return self._fitted(result), result.findings

    def _fitted(self, result: Regression) -> dict[str, Any]:
        solution = result.solution
        return {
            "rule_": LinearRule.of_parameters(solution.theta),
            "statistics_": result.statistics,
            "converged_": solution.converged,
            "n_iter_": solution.n_iter,
            "history_": np.array(solution.history),
        }

    def _theta(self) -> Array:
        return np.c_[self.rule_.weights, self.rule_.intercept]

    def _summary(self, training: Training | None, robust: bool, level: float) -> "Summary":
        from fisherline.analysis.regression import regression_summary

        check_number("level", level, 0.5, 0.999999)
        statistics, tests = self.statistics_, self.__dict__.get("term_tests_")
        if training is not None and statistics.reason is None:
            refit = self._refit(training, (), robust)
            if not np.isclose(refit.deviance, statistics.deviance, 1e-6, 1e-9 * statistics.null_deviance):
                raise InputError("These are not the rows that the model was fitted on.")
            statistics, tests = (
                replace(statistics, robust_std_errors=refit.robust_std_errors),
                self.term_tests(training),
            )
        if robust and statistics.reason is None and statistics.robust_std_errors is None:
            raise InputError("A model this large keeps no robust errors. Call summary(X, y, robust=True).")
        return regression_summary(self, statistics, tests, robust, level)

    def _refit(self, training: Training, without: Any, robust: bool = False) -> Statistics:
        problem = replace(self._problem(training), family=getattr(self, "family_", None))
        none = problem.unit_penalty(0, np.zeros(training.rows.shape[1]), False).fixing(np.array(without, int))
        settings = Settings(firth=getattr(self, "firth", False), start=None if len(without) else self._theta())
        with single_blas():
            return regress(problem, none, 0, replace(settings, infer=not len(without)), robust).statistics

    def complete_summary(self, training: Training) -> None:
        """Keep the robust errors and the tests of terms, where they take seconds at most, for a later `summary()`."""
        n_rows, order = training.rows.shape[0], self.rule_.weights.size
        if self.statistics_.reason is not None:
            return
        if self.statistics_.robust_std_errors is None and n_rows * order**2 <= 100 * _MOST_EXTRA_WORK:
            self.statistics_.robust_std_errors = self._refit(training, (), robust=True).robust_std_errors
        if (n_rows + 10 * order) * (order + 20) ** 2 * len(terms_of(training)) <= _MOST_EXTRA_WORK:
            self.term_tests_ = self.term_tests(training)

    def term_tests(self, training: Training) -> tuple[tuple[str, int, float], ...] | None:
        """(term, degrees of freedom, rise in deviance) on dropping each term that no interaction contains."""
        if self.statistics_.reason is not None or getattr(self, "firth", False):
            return None
        terms = terms_of(training)
        crossed = [set(each) for each in training.schema.interactions] if training.schema else []
        terms = [term for term in terms if not any(set(term.columns) < each for each in crossed)]
        found = []
        for term in tracked(terms, "Testing terms", len(terms)):
            smaller = self._refit(training, term.features)
            rise = max(smaller.deviance - self.statistics_.deviance, 0)
            found.append((term.name, self.statistics_.n_parameters - smaller.n_parameters, rise))
        return tuple(found)

    def likelihood_ratio_test(self, smaller: "RegressionLearner") -> "pl.DataFrame":
        """Whether this model fits better than one nested in it. Both must be unpenalised fits to the same rows."""
        from fisherline.analysis.regression import nested_test

        self._check_fitted()
        smaller._check_fitted()
        return nested_test(self, smaller)


def terms_of(training: Training) -> list[Term]:
    if training.schema is not None:
        return training.schema.terms
    names = map(positional_name, range(training.rows.shape[1]))
    return [Term(name, range(j, j + 1), (name,)) for j, name in enumerate(names)]
