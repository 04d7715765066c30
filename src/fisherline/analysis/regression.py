"""The summary of a logistic or generalised linear model, and its tests."""

from typing import Any

import numpy as np
import polars as pl
from scipy import special

from fisherline.analysis.summary import Summary, coefficient_table, row_count
from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.losses.families import Family
from fisherline.solvers.regression import Statistics

_NOT_ESTIMABLE = "not estimable: constant, or determined by earlier columns"


def _family(model: Any) -> Family | None:
    return getattr(model, "family_", None)


def _scale_is_known(model: Any) -> bool:
    family = _family(model)
    return family is None or family.has_known_scale


def regression_summary(model: Any, statistics: Statistics, tests: Any, robust: bool, level: float) -> Summary:
    family = _family(model)
    summary = Summary(model.title, _facts(model, statistics), notes=list(model.diagnostics_))
    if family is None:
        summary.add(
            "classes", "Classes", {"class": [str(label) for label in model.classes_], "rows": model.class_count_}
        )
    labels = model.classes_ if family is None else model.outcomes_
    if labels is None:
        caption = "Coefficients"
    elif len(labels) == 2:
        caption = f"Coefficients for {str(labels[1])!r} against {str(labels[0])!r}"
    else:
        caption = "Score of each class" if statistics.reason else f"Log-odds of each class against {str(labels[0])!r}"
    if statistics.reason is None:
        caption += f", with {'robust (HC0) errors and ' * robust}{100 * level:g}% Wald intervals"
    else:
        summary.notes.append(f"The coefficients have no standard errors: {statistics.reason}")
    summary.add("coefficients", caption, _coefficients(model, statistics, robust, level))
    if tests:
        terms, df, rises = (np.array(column) for column in zip(*tests, strict=True))
        summary.add("terms", "Likelihood-ratio test of each term", {"term": terms} | _deviance_tests(model, rises, df))
    if getattr(model, "firth", False):
        summary.notes.append("These are Firth's estimates. The deviance is theirs, without the correction's term.")
    if verdict := _overdispersion(model, statistics):
        summary.notes.append(verdict)
    return summary


def _facts(model: Any, statistics: Statistics) -> dict[str, Any]:
    family = _family(model)
    facts: dict[str, Any] = {"target": model.target_, "rows": row_count(statistics.n_rows)}
    if family is not None:
        facts |= {
            "family": family.name,
            "link": family.link,
            "power": family.power if family.name == "tweedie" else None,
        }
        facts |= {"theta": family.theta or None, "theta_std_error": statistics.theta_std_error}
        facts["predicts"] = "a rate, or a count if given the exposure" if "exposure" in model.fitted_with_ else None
    if statistics.penalised:
        for name in ("C", "alpha", "l1_ratio"):
            value = getattr(model, f"{name}_", getattr(model, name, None))
            facts[name] = None if value is None else float(np.ravel(value)[0])
        facts["columns_in_use"] = int(model.rule_.weights.any(axis=0).sum())
    facts |= {"deviance": float(statistics.deviance), "null_deviance": float(statistics.null_deviance)}
    facts["deviance_explained"] = (
        1 - statistics.deviance / statistics.null_deviance if statistics.null_deviance else None
    )
    if not statistics.penalised:
        facts["residual_df"] = row_count(statistics.residual_df)
        facts["dispersion"] = None if _scale_is_known(model) else statistics.dispersion
    if statistics.is_maximum_likelihood and statistics.log_likelihood is not None:
        count = _counted_parameters(model)
        facts["log_likelihood"] = float(statistics.log_likelihood)
        facts["aic"] = 2 * count - 2 * facts["log_likelihood"]
        facts["bic"] = float(np.log(statistics.n_rows)) * count - 2 * facts["log_likelihood"]
    return facts | {"iterations": len(model.history_) - 1 or None}


def _counted_parameters(model: Any) -> int:
    """An estimated dispersion or theta counts as one."""
    return model.statistics_.n_parameters + (
        not _scale_is_known(model) or model.statistics_.theta_std_error is not None
    )


def _coefficients(model: Any, statistics: Statistics, robust: bool, level: float) -> pl.DataFrame:
    family, theta = _family(model), np.c_[model.rule_.intercept, model.rule_.weights]
    classes = model.classes_ if len(theta) > 1 else None
    if classes is not None and statistics.reason is None:
        theta, classes = theta[1:] - theta[0], classes[1:]
    theta[:, 1 + statistics.left_out] = np.nan
    remarks = np.where(np.isnan(theta), _NOT_ESTIMABLE, None)  # type: ignore[call-overload]
    inference = {}
    errors = statistics.robust_std_errors if robust else statistics.std_errors
    if statistics.reason is None and errors is not None:
        errors = np.roll(errors, 1, axis=1)
        remarks[np.isnan(errors) & ~np.isnan(theta)] = "no finite estimate"
        with np.errstate(all="ignore"):
            statistic = theta / errors
        if _scale_is_known(model):
            tail, quantile = special.ndtr(-np.abs(statistic)), special.ndtri((1 + level) / 2)
        else:
            df = statistics.residual_df
            tail, quantile = special.stdtr(df, -np.abs(statistic)), special.stdtrit(df, (1 + level) / 2)
        inference = {"std_error": errors, "statistic": statistic, "p_value": 2 * tail}
        inference |= {"lower": theta - quantile * errors, "upper": theta + quantile * errors}
    table = coefficient_table(model.feature_names(), theta[:, 1:], theta[:, 0], classes, **inference)
    link = family.link if family else "logit" if len(theta) == 1 or statistics.reason is None else None
    if ratio := {"logit": "odds_ratio", "log": "rate_ratio"}.get(link or ""):
        names = {"estimate": ratio, "lower": "ratio_lower", "upper": "ratio_upper"}
        table = table.with_columns(pl.col(source).exp().alias(name) for source, name in names.items())
    shown = np.ones(theta.shape, bool)
    shown[:, 0] = model.fit_intercept
    if model.schema_ is not None and model.fit_intercept:
        shown[:, 1:] = ~(model.schema_.references & np.isnan(theta[0, 1:]))
    return table.with_columns(pl.Series("note", remarks.ravel().tolist(), pl.String)).filter(shown.ravel())


def _deviance_tests(model: Any, rises: Array, df: Array) -> dict[str, Any]:
    """Chi-square tests, or F tests where the dispersion is estimated."""
    statistics = model.statistics_
    with np.errstate(all="ignore"):
        if _scale_is_known(model):
            return {"df": df, "deviance": rises, "p_value": np.where(df > 0, special.chdtrc(df, rises), np.nan)}
        F = rises / df / statistics.dispersion
        return {"df": df, "deviance": rises, "F": F, "p_value": special.fdtrc(df, statistics.residual_df, F)}


def nested_test(larger: Any, smaller: Any) -> pl.DataFrame:
    big, small = larger.statistics_, smaller.statistics_
    if not (big.is_maximum_likelihood and small.is_maximum_likelihood):
        raise InputError("A likelihood-ratio test needs two fits without a penalty or Firth's correction.")
    families = [
        (family.name, family.link, family.power) if (family := _family(model)) else None for model in (larger, smaller)
    ]
    own_theta = big.theta_std_error is not None
    same_null = (
        own_theta or larger.fit_intercept != smaller.fit_intercept or np.isclose(big.null_deviance, small.null_deviance)
    )
    if families[0] != families[1] or not np.isclose(big.n_rows, small.n_rows) or not same_null:
        raise InputError("The two models must have one family and link, and be fitted on the same rows.")
    rise = 2 * (big.log_likelihood - small.log_likelihood) if own_theta else small.deviance - big.deviance
    df = big.n_parameters - small.n_parameters
    named = larger.schema_ is not None and smaller.schema_ is not None
    if (
        df <= 0
        or rise < -1e-8 * big.null_deviance
        or (named and not set(smaller.schema_.names) <= set(larger.schema_.names))
    ):
        raise InputError("The other model is not nested in this one. Call this on the model with more terms.")
    return pl.DataFrame(_deviance_tests(larger, np.array([max(rise, 0)]), np.array([df])))


def _overdispersion(model: Any, statistics: Statistics) -> str | None:
    """Single yes-or-no outcomes cannot show any, so only counts get a verdict."""
    family, df = _family(model), statistics.residual_df
    if family is None or not family.has_known_scale or statistics.pearson is None or df <= 0:
        return None
    if family.power is None and "trials" not in model.fitted_with_:
        return None
    ratio, p_value = statistics.pearson / df, special.chdtrc(df, statistics.pearson)
    evidence = f"Pearson's chi-square is {ratio:.3g} times its degrees of freedom (p = {p_value:.2g})"
    if p_value >= 0.05 or ratio < 1.1:
        return f"No sign of overdispersion that matters: {evidence}."
    remedy = {"poisson": "the quasipoisson or negative-binomial family", "binomial": "the quasibinomial family"}
    return (
        f"Overdispersed: {evidence}, so the model's standard errors are about {ratio**0.5:.2g} times too small. "
        f"Use {remedy.get(family.name, 'more terms')}, or robust errors."
    )
