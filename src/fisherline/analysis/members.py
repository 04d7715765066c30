"""The summary of a model made of two-class members."""

from typing import Any

from fisherline.analysis.summary import Summary, classifier_summary, coefficient_table
from fisherline.arrays import Array
from fisherline.rules.linear import LinearRule


def members_summary(model: Any, sides: list[tuple[Array, Array]]) -> Summary:
    members, labels = model.members_, [str(label) for label in model.classes_]
    name = getattr(model.estimator, "title", type(model.estimator).__name__)
    summary = classifier_summary(model, model.class_count_, member=name, members=members.shape[0])
    if isinstance(members, LinearRule):
        names = [f"{labels[one[0]]} v {labels[zero[0]] if len(zero) == 1 else 'rest'}" for zero, one in sides]
        table = coefficient_table(model.feature_names(), members.weights, members.intercept, names)
        summary.add("coefficients", "Score of each member", table)
    summary.notes.append("Members share rows, so their coefficients, where they have any, get no standard errors here.")
    return summary
