"""Logistic regression, and the softmax above two classes."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from fisherline.errors import InputError
from fisherline.models import regression
from fisherline.models.inputs import check_choice, check_number
from fisherline.models.learner import ClassLearner
from fisherline.models.training import Training
from fisherline.solvers.findings import Finding
from fisherline.solvers.path import Problem
from fisherline.solvers.regression import Regression

if TYPE_CHECKING:
    from fisherline.analysis.summary import Summary

SOLVERS = ("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga", "gd")
# scikit-learn's older way to name the mix of penalties.
L1_RATIO_OF = {"l1": 1.0, "l2": 0.0}


class LogisticBase(regression.RegressionLearner, ClassLearner):
    class_weight: Any
    penalty: Any

    _saved = (*ClassLearner._saved, *regression.SAVED)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice("solver", self.solver, SOLVERS)
        check_choice("penalty", self.penalty, ("deprecated", "l1", "l2", "elasticnet", None))

    def _problem(self, training: Training) -> Problem:
        rows = training.class_weighted(self.class_weight).rows
        return Problem(rows, self.fit_intercept, len(training.classes), references=training.references)

    def _fitted(self, result: Regression) -> dict[str, Any]:
        if self.class_weight is not None and result.statistics.reason is None:
            result.statistics.reason = "class weights do not count rows, as the usual theory assumes."
        return super()._fitted(result) | {"n_iter_": np.array([result.solution.n_iter]), "class_count_": result.totals}

    def summary(
        self, X: Any = None, y: Any = None, sample_weight: Any = None, *, robust: bool = False, level: float = 0.95
    ) -> "Summary":
        """Coefficients, odds ratios and fit. Given the training data again, it also tests each term."""
        self._check_fitted()
        return self._summary(None if X is None else self.prepare(X, y, sample_weight, self.schema_), robust, level)


class LogisticModel(LogisticBase):
    """Logistic regression that reaches its optimum on raw data.

    It minimises C times the summed log loss, plus l1_ratio |w|_1 + (1 - l1_ratio) |w|^2 / 2.

    Parameters
    ----------
    C : the inverse of the penalty's strength. With `np.inf` there is no penalty, and `summary()` has standard errors.
    l1_ratio : from 0 (ridge) to 1 (lasso, with exact zeros).
    tol : the distance from the least objective to stop at, relative to it. By default under 1e-6.
    class_weight : "balanced", or a factor for each label.
    solver : "gd" is plain gradient descent, for comparison. With scikit-learn's names, the data's shape decides.
    firth : Firth's correction, in place of the penalty. It gives finite estimates under separation.
    penalty_factors : one for each feature, or a dict by column name; 0 leaves a column unpenalised.
    standardize : penalise the coefficients of standardised columns, as glmnet does. `coef_` is in the original units.
    penalty, fit_intercept, max_iter, warm_start : as in scikit-learn.
    dual, intercept_scaling, random_state, verbose, n_jobs : accepted, with no effect.
    """

    kind = "logistic"
    title = "Logistic regression"
    C: float
    l1_ratio: float | None
    firth: bool
    random_state: Any

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float | None = None,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int | None = None,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        firth: bool = False,
        penalty_factors: Any = None,
        standardize: bool = False,
    ) -> None:
        self._keep_parameters(locals())

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_number("C", self.C, 1e-300)
        check_number("l1_ratio", self.l1_ratio or 0, 0, 1)
        if self.firth and (self.l1_ratio or self.C not in (1, math.inf) or self.penalty not in ("deprecated", None)):
            raise InputError("Firth's correction takes the penalty's place, so C and l1_ratio cannot be set with it.")

    def _learn(self, training: Training) -> tuple[dict[str, Any], list[Finding]]:
        strength = 0.0 if self.firth or self.penalty is None else 1 / self.C
        return self._regress(training, strength, L1_RATIO_OF.get(self.penalty, self.l1_ratio or 0.0))

    def is_plain_ridge(self) -> bool:
        """Whether C is the only parameter that matters."""
        defaults = LogisticModel(C=self.C, solver=self.solver, random_state=self.random_state).parameters()
        ordinary = all(
            value is defaults[name] or np.array_equal(value, defaults[name])
            for name, value in self.parameters().items()
        )
        return ordinary and self.C < 1e10 and self.solver != "gd"
