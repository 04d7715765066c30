"""The summary of a discriminant analysis: what SPSS's DISCRIMINANT and R's lda and manova print."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fisherline.analysis import multivariate
from fisherline.analysis.summary import Summary, add_linear_scores, classifier_summary
from fisherline.arrays import Array
from fisherline.errors import listing
from fisherline.solvers.discriminant import Discriminants


def discriminant_names(count: int) -> list[str]:
    return [f"LD{k}" for k in range(1, count + 1)]


def discriminant_summary(model: Any, class_scatters: Iterable[Array] | None) -> Summary:
    found: Discriminants = model.discriminants_
    names, labels = model.feature_names(), [str(label) for label in model.classes_]
    unbiased = found.divisor < found.counts.sum()
    summary = classifier_summary(
        model,
        found.counts,
        rank=found.rank,
        shrinkage=found.shrinkage or None,
        covariance_divisor="n - classes" if unbiased else "n",
        threshold=model.threshold_ if len(labels) == 2 and found.rank else None,
    )
    eigenvalues = found.eigenvalues[: found.rank]
    axes = discriminant_names(found.rank)
    shares = eigenvalues / eigenvalues.sum()
    summary.add(
        "eigenvalues",
        "Eigenvalues",
        {
            "discriminant": axes,
            "eigenvalue": eigenvalues,
            "share": shares,
            "cumulative": np.cumsum(shares),
            "canonical_correlation": np.sqrt(eigenvalues / (1 + eigenvalues)),
        },
    )
    _add_tests(summary, found, names, labels, class_scatters)

    def by_axis(heading: str, rows: list[str], matrix: Array) -> dict[str, Any]:
        return {heading: rows} | dict(zip(axes, matrix.T, strict=False))

    raw = np.vstack([-found.centre @ found.scalings, found.scalings])
    standardised = found.scalings * np.sqrt(found.variances)[:, None]
    summary.add("raw_coefficients", "Raw discriminant coefficients", by_axis("term", ["(Intercept)", *names], raw))
    summary.add("standardized_coefficients", "Standardised coefficients", by_axis("term", names, standardised))
    summary.add("structure", "Structure matrix (within-class correlations)", by_axis("term", names, found.structure))
    summary.add("centroids", "Class centroids", by_axis("class", labels, found.centroids()))
    add_linear_scores(
        summary, model, "Log-odds", "they follow from means and a covariance. Logistic regression has them."
    )
    if not unbiased:
        summary.notes.append("Covariances divide by n. With unbiased=True (--unbiased) the figures are R's and SPSS's.")
    return summary


def _add_tests(
    summary: Summary,
    found: Discriminants,
    names: list[str],
    labels: list[str],
    scatters: Iterable[Array] | None,
) -> None:
    present = found.counts > 0
    n, p, K = found.counts.sum(), len(found.used), int(present.sum())
    if K < 2 or n <= K or p == 0:
        summary.notes.append("There are too few rows or classes for any test.")
        return
    if found.textbook:
        eigenvalues = found.eigenvalues[: min(p, K - 1)]
        summary.add("wilks", "Wilks' lambda", multivariate.dimension_tests(eigenvalues, n, p, K))
        summary.add("manova", "Tests that the class means are equal", multivariate.manova_tests(eigenvalues, n, p, K))
    else:
        summary.notes.append("Wilks' lambda and Box's M are not given: their theory needs an unregularised covariance.")
    between = found.counts @ np.square(found.means - found.centre)
    one_way = multivariate.one_way_tests(found.variances * found.divisor, between, n, K)
    summary.add("univariate", f"Each feature alone (F on {K - 1} and {n - K:,.10g} df)", {"term": names} | one_way)
    if not found.textbook:
        return
    if scatters is None:
        summary.notes.append(
            "Box's M needs each class's covariance, which a model this large does not keep: call summary(X, y)."
        )
        return
    block = np.ix_(found.used, found.used)
    determinants, test = multivariate.box_m(
        (s[block] for s, kept in zip(scatters, present, strict=True) if kept), found.counts[present]
    )
    labels = [label for label, kept in zip(labels, present, strict=True) if kept]
    if test:
        summary.add("box_m", "Box's M test that the class covariances are equal", test)
        summary.add("log_determinants", "Log determinants", {"class": labels, "log_determinant": determinants})
    else:
        singular = (repr(label) for label, value in zip(labels, determinants, strict=True) if np.isnan(value))
        summary.notes.append(
            f"Box's M is not defined, because these classes have a singular covariance: {listing(singular)}."
        )
