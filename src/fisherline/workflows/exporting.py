"""A fitted model as an ONNX graph or a SQL query."""

import os
from collections.abc import Sequence
from typing import Any

from fisherline.errors import InputError
from fisherline.models.inputs import check_choice
from fisherline.models.mean_predictor import MeanPredictor
from fisherline.models.predictor import Classifier
from fisherline.persistence import TEXT_KINDS
from fisherline.store.atomic import atomic_output
from fisherline.store.export.features import Features, features_of
from fisherline.store.export.links import mean
from fisherline.store.export.program import Program, Results, unused_name
from fisherline.store.export.scores import decision, probabilities, scores
from fisherline.store.export.sql import Sql
from fisherline.store.persistent import Persistent


def export(
    model: Any,
    to: str,
    path: str | os.PathLike[str] | None = None,
    *,
    table: str | None = None,
    keep: str | Sequence[str] = (),
) -> str | bytes:
    """The model with its preparation, as the bytes of an ONNX file or the text of a SQL query.

    Parameters
    ----------
    to : "onnx" or "sql".
    path : a file to write it to as well.
    table : the table or view that the query reads; "data" by default.
    keep : columns of that table to copy into the result, such as its key.
    """
    check_choice("to", to, ("onnx", "sql"))
    _check_exportable(model)
    program = _program(to, table, [keep] if isinstance(keep, str) else keep)
    features = features_of(program, model.schema_, model.rule_.shape[1])
    exported = program.finish(_classes(model, features) if isinstance(model, Classifier) else _means(model, features))
    if path is not None:
        with atomic_output(path) as stream:
            stream.write(exported.encode() if isinstance(exported, str) else exported)
    return exported


def _check_exportable(model: Any) -> None:
    if not isinstance(model, Persistent):
        raise InputError(f"Only fisherline's models can be exported, and this is a {type(model).__name__}.")
    kind = getattr(model, "kind", None)
    if kind in TEXT_KINDS or not isinstance(model, Classifier | MeanPredictor):
        raise InputError(
            f"A model of kind {kind!r} cannot be exported. Classifiers on tables and generalised linear models can."
        )
    model._check_fitted()


def _program(to: str, table: str | None, keep: Sequence[str]) -> Program:
    if to == "sql":
        return Sql("data" if table is None else table, keep)
    if table is not None or keep:
        raise InputError("A table and columns to keep apply to SQL, not to ONNX.")
    try:
        from fisherline.store.export.graph import Graph
    except ModuleNotFoundError as error:
        raise InputError("Exporting to ONNX needs the onnx package: pip install 'fisherline[onnx]'.") from error
    return Graph()


def _classes(model: Classifier, features: Features) -> Results:
    deciding, chancing = (model.__dict__.get(name) or model.rule_ for name in ("decision_rule_", "proba_rule_"))
    decisive = scores(deciding, features)
    chances = None
    if not model._has_no_proba():
        chances = probabilities(decisive if chancing is deciding else scores(chancing, features))
    return Results(decision(decisive), model.classes_, chances, unseen=features.unseen)


def _means(model: MeanPredictor, features: Features) -> Results:
    """An offset, exposure or count of trials is one more input, under its name in the training file if it had one."""
    roles = origin.roles if (origin := getattr(model, "origin_", None)) else {}
    taken = set(model.schema_.names if model.schema_ else ())
    given = {role: features.program.number(roles.get(role) or unused_name(role, taken)) for role in model.fitted_with_}
    score = scores(model.rule_, features)
    rate = mean(model.family_.link, score + given["offset"] if "offset" in given else score)
    if model.outcomes_ is not None:
        chances = features.program.join([1.0 - rate, rate])
        return Results(rate.then("above", 0.5), model.outcomes_, chances, unseen=features.unseen)
    if size := given.get("exposure") or given.get("trials"):
        return Results(rate * size, rate=rate, unseen=features.unseen)
    return Results(rate, unseen=features.unseen)
