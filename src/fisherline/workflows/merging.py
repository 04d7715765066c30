"""Model files fitted at different sites, joined into the model of all their rows."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fisherline.errors import InputError, listing
from fisherline.persistence import load_model


def merge_files(paths: Sequence[Path]) -> Any:
    models = [load_model(path) for path in paths]
    if len(paths) < 2 or len({path.resolve() for path in paths}) < len(paths):
        raise InputError("Name two or more model files, each once.")
    pooled, origin = models[0], getattr(models[0], "origin_", None)
    for path, model in zip(paths, models, strict=True):
        if not hasattr(model, "merge"):
            raise InputError(
                f"{path}: this model ({model.title}) keeps no summary of its rows, as LDA, QDA and naive Bayes do."
            )
        if (decision := model.__dict__.get("decision_")) and decision.goal != "calibrated probabilities":
            raise InputError(
                f"{path}: its threshold was set on its own rows, and cannot be pooled. Fit it without one."
            )
    for path, model in zip(paths[1:], models[1:], strict=True):
        try:
            _check_alike(pooled, model)
            pooled.merge(model, warn=False)
        except InputError as error:
            raise InputError(f"{path} does not match {paths[0]}. {error}") from error
    if origin is not None:
        pooled.origin_ = replace(origin, fingerprint="")
    return pooled


def _check_alike(first: Any, second: Any) -> None:
    if first.kind != second.kind:
        raise InputError(f"One is {second.title}, the other {first.title}.")
    if first.target_ != second.target_:
        raise InputError(f"One predicts {second.target_!r}, the other {first.target_!r}.")
    own = first.parameters()
    if different := [name for name, value in second.parameters().items() if not np.array_equal(value, own[name])]:
        raise InputError(f"They differ in {listing(different)}.")
