"""The groups of options that set a model's parameters and the goal of its decisions."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from fisherline.errors import InputError


def _value(text: str | None) -> Any:
    """A number, true, false, null or a list if the text is one, or else the text."""
    try:
        return text and json.loads({"none": "null"}.get(text.lower(), text.lower()))
    except ValueError:
        return float(text) if text and text.lstrip("+-").removeprefix(".").isdecimal() else text


def _pairs(items: list[str] | None, flag: str) -> dict[str, Any]:
    """A name may hold "=", as the label "<=50K" does, so the last one splits."""
    if bad := [item for item in items or () if "=" not in item]:
        raise InputError(f"{flag} takes NAME=VALUE, not {bad[0]!r}.")
    return {name: _value(value) for name, value in (item.rsplit("=", 1) for item in items or ())}


def parameters(
    penalty: Annotated[str | None, Option(help="none, or auto to choose it by cross-validation.")] = None,
    C: Annotated[float | None, Option("--C", "-C", help="Logistic and text: the inverse of the penalty.")] = None,
    alpha: Annotated[float | None, Option(help="The penalty of other models; naive Bayes's smoothing.")] = None,
    l1: Annotated[bool, Option("--l1", help="Use the lasso's penalty, which drops columns.")] = False,
    l1_ratio: Annotated[float | None, Option(help="Use the elastic net, with this share of L1.")] = None,
    firth: Annotated[bool, Option("--firth", help="Firth's correction, for separated data.")] = False,
    link: Annotated[str | None, Option(help="GLM: log, identity, inverse, sqrt, logit, probit or cloglog.")] = None,
    balanced: Annotated[bool, Option("--balanced", help="Weigh each class equally.")] = False,
    priors: Annotated[
        str | None, Option(metavar="P,P,...", help="Class priors, in sorted order of the classes.")
    ] = None,
    shrinkage: Annotated[str | None, Option(help="LDA and QDA: from 0 to 1, or auto; for LDA also oas.")] = None,
    pooling: Annotated[str | None, Option(help="QDA: from 0 to 1 (which is LDA), or auto.")] = None,
    components: Annotated[int | None, Option(help="LDA: how many discriminants `transform` writes.")] = None,
    rank: Annotated[int | None, Option(help="LDA: classify with this many discriminants.")] = None,
    unbiased: Annotated[bool, Option("--unbiased", help="Divide covariances as R and SPSS do.")] = False,
    loss: Annotated[str | None, Option(help="SGD: hinge, log_loss, softmax, squared_error and others.")] = None,
    epochs: Annotated[int | None, Option(help="The most epochs or iterations.")] = None,
    minutes: Annotated[float | None, Option(min=1e-6, help="Neural: the longest time for each fit.")] = None,
    vectors: Annotated[Path | None, Option(metavar="FILE", help="Neural: start from these word vectors.")] = None,
    others: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Any parameter of the Python class.")
    ] = None,
) -> dict[str, Any]:
    shares = None if priors is None else [_value(part.strip()) for part in priors.split(",")]
    if shares and not all(isinstance(share, int | float) for share in shares):
        raise InputError(f"--priors takes numbers separated by commas, not {priors!r}.")
    given = {
        "penalty": penalty,
        "C": C,
        "alpha": alpha,
        "l1_ratio": 1.0 if l1 and l1_ratio is None else l1_ratio,
        "firth": firth or None,
        "link": link,
        "class_weight": "balanced" if balanced else None,
        "priors": shares,
        "shrinkage": _value(shrinkage),
        "pooling": _value(pooling),
        "n_components": components,
        "rank": rank,
        "unbiased": unbiased or None,
        "loss": loss,
        "max_iter": epochs,
        "time_budget": minutes and 60 * minutes,
    }
    if vectors:
        from fisherline.workflows.documents import open_vectors

        given["vectors"] = open_vectors(vectors)
    return {name: value for name, value in given.items() if value is not None} | _pairs(others, "--set")


def goal(
    positive: Annotated[str | None, Option(metavar="LABEL", help="The class of interest, of two.")] = None,
    cost: Annotated[
        list[str] | None, Option(metavar="LABEL=COST", help="The cost of missing a class; others cost 1.")
    ] = None,
    precision: Annotated[float | None, Option(help="Set the threshold to reach this precision.")] = None,
    recall: Annotated[float | None, Option(help="Set the threshold to reach this recall.")] = None,
    threshold: Annotated[float | None, Option(help="Predict the positive class above this probability.")] = None,
    calibrate: Annotated[bool, Option("--calibrate", help="Recalibrate the probabilities on held-out rows.")] = False,
) -> Any:
    from fisherline.rules.decision import Goal

    return Goal(_pairs(cost, "--cost") or None, precision, recall, threshold, positive, calibrate)
