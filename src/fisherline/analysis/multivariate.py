"""Classical tests that class means, or class covariances, are equal.

`eigenvalues` are those of W^-1 B; p counts the features, K the classes and n the rows.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc

from fisherline.arrays import Array
from fisherline.solvers.factoring import GRAM_NOISE, independent_columns


def dimension_tests(eigenvalues: Array, n: float, p: int, K: int) -> dict[str, Any]:
    """Bartlett's test that the discriminants from each one on separate nothing."""
    log_lambda = -np.cumsum(np.log1p(eigenvalues)[::-1])[::-1]
    skipped = np.arange(len(eigenvalues))
    statistic, df = -(n - 1 - (p + K) / 2) * log_lambda, (p - skipped) * (K - 1 - skipped)
    return {
        "from_discriminant": skipped + 1,
        "wilks_lambda": np.exp(log_lambda),
        "chi_square": statistic,
        "df": df,
        "p_value": chdtrc(df, statistic),
    }


def manova_tests(eigenvalues: Array, n: float, p: int, K: int) -> dict[str, Any]:
    """The four statistics with their F approximations: Rao's for Wilks, and an upper bound for Roy."""
    q, residual = K - 1, n - K
    s, larger, half_spare = min(p, q), max(p, q), (residual - p - 1) / 2
    log_wilks = -np.log1p(eigenvalues).sum()
    pillai, hotelling, roy = (eigenvalues / (1 + eigenvalues)).sum(), eigenvalues.sum(), eigenvalues.max()
    root = np.sqrt((p * p * q * q - 4) / (p * p + q * q - 5)) if p * p + q * q > 5 else 1.0
    df1 = np.array([p * q, p * q, p * q, larger], float)
    df2 = np.array(
        [
            (residual - (p - q + 1) / 2) * root - (p * q - 2) / 2,
            s * (2 * half_spare + s + 1),
            2 * (s * half_spare + 1),
            residual - larger + q,
        ]
    )
    with np.errstate(all="ignore"):
        F = np.array([np.expm1(-log_wilks / root), pillai / (s - pillai), hotelling / s, roy]) * df2 / df1
    F[df2 <= 0] = np.nan
    return {
        "test": ["Wilks", "Pillai", "Hotelling-Lawley", "Roy"],
        "statistic": [np.exp(log_wilks), pillai, hotelling, roy],
        "F": F,
        "df1": df1,
        "df2": df2,
        "p_value": fdtrc(df1, df2, F),
    }


def one_way_tests(within: Array, between: Array, n: float, K: int) -> dict[str, Any]:
    """Analysis of variance for each feature alone, from its sums of squares."""
    with np.errstate(all="ignore"):
        F = between / within * (n - K) / (K - 1)
        return {"wilks_lambda": within / (within + between), "F": F, "p_value": fdtrc(K - 1, n - K, F)}


def log_determinant(covariance: Array) -> float:
    """NaN for a singular matrix."""
    variances = covariance.diagonal()
    if not (variances > 0).all():
        return np.nan
    scale = variances**-0.5
    kept, factor = independent_columns(covariance * scale * scale[:, None], np.full(len(scale), GRAM_NOISE))
    return np.log(variances).sum() + 2 * np.log(factor.diagonal()).sum() if len(kept) == len(scale) else np.nan


def box_m(scatters: Iterable[Array], counts: Array) -> tuple[Array, dict[str, Any]]:
    """Each class's log determinant, and Box's M with its chi-square and F approximations (NaN if one is singular)."""
    freedom, K = counts - 1, len(counts)
    pooled: Any = 0
    log_determinants = np.full(K, np.nan)
    for k, scatter in enumerate(scatters):
        pooled = pooled + scatter
        if freedom[k] >= len(scatter):
            log_determinants[k] = log_determinant(scatter / freedom[k])
    if np.isnan(log_determinants).any():
        return log_determinants, {}
    p, total = len(pooled), freedom.sum()
    M = total * log_determinant(pooled / total) - freedom @ log_determinants
    first = ((1 / freedom).sum() - 1 / total) * (2 * p * p + 3 * p - 1) / (6 * (p + 1) * (K - 1))
    second = ((1 / freedom**2).sum() - 1 / total**2) * (p - 1) * (p + 2) / (6 * (K - 1))
    df1 = p * (p + 1) * (K - 1) / 2
    df2 = (df1 + 2) / abs(second - first**2)
    if second > first**2:
        F = M * (1 - first - df1 / df2) / df1
    else:
        bound = df2 / (1 - first + 2 / df2)
        F = df2 * M / (df1 * (bound - M)) if bound > M else np.inf
    test = {
        "M": M,
        "chi_square": M * (1 - first),
        "F": F,
        "df1": df1,
        "df2": df2,
        "p_value": fdtrc(df1, df2, F),
    }
    return log_determinants, {name: [float(value)] for name, value in test.items()}
