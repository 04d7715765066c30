"""A fitted model applied to a file."""

import contextlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fisherline.analysis.metrics import class_metrics
from fisherline.arrays import Array
from fisherline.errors import InputError, counted, listing
from fisherline.models.inputs import as_vector, as_weights
from fisherline.tables.encoding import Encoded
from fisherline.tables.files import ReadOptions, Table, read_table
from fisherline.tables.frames import PolarsFrame
from fisherline.tables.origin import Origin
from fisherline.tables.recipe import column_at, find_column
from fisherline.tables.spelling import level_text, positions_in
from fisherline.workflows.dataset import Dataset, read_labels
from fisherline.workflows.text_corpus import LABEL, TEXT, is_corpus, read_corpus

_END_MARKS = ".,;!'\" "


def _origin(model: Any) -> Origin:
    if origin := getattr(model, "origin_", None):
        return origin
    if model.schema_ is None:
        return Origin((), False, {})
    return Origin((*model.schema_.inputs, *filter(None, [model.target_])), True, {})


def reading_hints(model: Any) -> tuple[list[str], Sequence[str] | None]:
    """The columns that must stay text, and the training file's columns."""
    origin, schema = _origin(model), model.schema_
    as_text = [column.name for column in schema.columns if column.kind in ("category", "text")] if schema else []
    labels = getattr(model, "classes_", getattr(model, "outcomes_", None))
    if model.target_ and labels is not None and isinstance(labels[0], str):
        as_text.append(model.target_)
    used = {*(schema.names if schema else ()), model.target_, *origin.roles.values()}
    return as_text + [name for name in origin.columns if schema and name not in used], origin.columns or None


def read_for(model: Any, path: str | Path, options: ReadOptions | None = None) -> Dataset:
    """A file read as the model's training file was. `y` is the target if the file has it."""
    options = options or ReadOptions()
    if getattr(model, "kind", None) == "text":
        return _texts_for(model, path, options, _origin(model))
    as_text, expected = reading_hints(model)
    table = read_table(path, options, as_text=as_text, expected=expected)
    if table.sparse is None and model.schema_ and str(path) != "-":
        with Dataset(table, None, None).blamed():
            renamed = _names_by_position(table, _origin(model), model.target_)
        # Now that the columns are known, categories must be read as text whatever they look like.
        as_text = [name for name, known in renamed.items() if known in as_text]
        if any(table.frame[name].dtype != pl.String for name in as_text):
            table = read_table(path, options, as_text=as_text, expected=expected)
    return dataset_for(model, table)


def dataset_for(model: Any, table: Table) -> Dataset:
    origin, schema = _origin(model), model.schema_
    data = Dataset(table, table.frame, None, notes=list(table.notes), schema=schema)
    with data.blamed():
        if table.sparse is not None:
            data.X, data.y = _sparse_features(model, table, origin, data.notes), table.frame["label"]
            return data
        if renamed := _names_by_position(table, origin, model.target_) if schema else {}:
            data.X = table.frame.rename(renamed)
            data.notes.append("The columns were matched to the model's by position.")
    names = data.X.columns
    wanted = {"target": model.target_ or "", **origin.roles}
    found = {
        role: data.X[names[at]]
        for role, at in zip(wanted, positions_in(names, list(wanted.values())), strict=True)
        if at >= 0
    }
    data.y = found.pop("target", None)
    data.roles = found
    if schema is None and data.y is not None:
        data.X = data.X.drop(data.y.name)
    return data


def _texts_for(model: Any, path: str | Path, options: ReadOptions, origin: Origin) -> Dataset:
    """The column of a table that the model was fitted on, if the file has it, or else a corpus."""
    column, table = origin.roles.get("text"), None
    if column is not None and not Path(path).is_dir() and not is_corpus(path):
        # A text on each line is no table, and standard input cannot be read twice.
        with contextlib.suppress(*(() if str(path) == "-" or Path(path).suffix not in ("", ".txt") else (InputError,))):
            table = read_table(path, options, as_text=origin.columns, expected=origin.columns)
            with Dataset(table, None, None).blamed():
                texts = table.frame[[find_column(table.frame.columns, column)]]
            (at,) = positions_in(table.frame.columns, [model.target_])
            return Dataset(table, texts, table.frame.to_series(at) if at >= 0 else None, notes=list(table.notes))
    table = read_corpus(path, options.encoding, [str(label) for label in model.classes_])
    return Dataset(table, table.frame[[TEXT]], table.frame.get_column(LABEL, default=None), notes=list(table.notes))


def _names_by_position(table: Table, origin: Origin, target: str | None) -> dict[str, str]:
    """Where one of the two files has no header, the count of columns says whether the target is there."""
    names = table.frame.columns
    if (table.has_header and origin.has_header) or list(origin.columns) == names:
        return {}
    for known in (origin.columns, [name for name in origin.columns if name != target]):
        if len(known) == len(names):
            return dict(zip(names, known, strict=True))
    raise InputError(
        f"it has {counted(len(names), 'column')} and the training file had {len(origin.columns):,}, target included. "
        "Without a header in both, they cannot be matched."
    )


def _sparse_features(model: Any, table: Table, origin: Origin, notes: list[str]) -> Any:
    """Indices keep their meaning from training. Those that it never saw add no evidence."""
    from scipy.sparse import csr_array

    if model.schema_ is not None:
        raise InputError("this is a LIBSVM file, but the model was fitted on named columns.")
    assert table.sparse is not None
    entries, width = table.sparse.tocoo(), model.n_features_in_
    columns = entries.col + (
        table.first_index - (table.first_index if origin.first_index is None else origin.first_index)
    )
    known = (columns >= 0) & (columns < width)
    if ignored := np.count_nonzero(entries.data[~known]):
        notes.append(f"Ignored for an index that training never saw: {counted(int(ignored), 'value')}.")
    return csr_array((entries.data[known], (entries.row[known], columns[known])), shape=(entries.shape[0], width))


def encoded(model: Any, data: Dataset) -> Encoded:
    """The model's features for the file. What training never saw is added to the notes."""
    features = model._encode(data.X)
    data.notes += map(str, features.surprises)
    return features


def flagged(table: dict[str, Any], features: Encoded, always: bool = False) -> pl.DataFrame:
    """With an `unseen` column that names the surprising columns of each row, if there are any."""
    if features.surprises or always:
        flags = np.full(features.X.shape[0], "", object)
        for surprise in features.surprises:
            flags[surprise.rows] += f"; {surprise.column}"
        table["unseen"] = pl.Series(flags.tolist()).str.strip_prefix("; ").replace("", None)
    return pl.DataFrame(table)


def predictions(model: Any, data: Dataset, proba: bool = False) -> pl.DataFrame:
    """One row for each row of the file, in order."""
    with data.blamed():
        features = encoded(model, data)
        if not hasattr(model, "classes_"):
            return flagged(_means(model, data, features), features, data.is_part)
        if proba and not hasattr(model, "predict_proba"):
            raise InputError("this model has no probabilities. `fit` calibrates its scores unless --folds is 0.")
        table = {"prediction": pl.Series(model.classes_.tolist()).gather(model.predict_codes(features))}
        if proba:
            names = (f"proba_{level_text(label)}" for label in model.classes_.tolist())
            table |= dict(zip(names, model.predict_proba(features).T, strict=True))
    return flagged(table, features, data.is_part)


def _means(model: Any, data: Dataset, features: Encoded) -> dict[str, Any]:
    """With an exposure or trials, `prediction` is a count and `rate` is for one unit."""
    rates = model.predict_rate(features, data.roles.get("offset"))
    if model.outcomes_ is not None:
        labels = pl.Series(model.outcomes_.tolist())
        return {
            "prediction": labels.gather((rates > 0.5).astype(int)),
            f"proba_{labels[0]}": 1 - rates,
            f"proba_{labels[1]}": rates,
        }
    role = next((role for role in ("exposure", "trials") if role in model.fitted_with_), None)
    if role is None:
        return {"prediction": rates}
    if role not in data.roles:
        data.notes.append(f"The {role} column is not here, so each prediction is a rate for one unit, not a count.")
    return {"prediction": rates * as_vector(data.roles.get(role, 1), len(rates), role), "rate": rates}


def projection(model: Any, data: Dataset) -> pl.DataFrame:
    """The discriminant coordinates of each row, beside its class if the file has that."""
    from fisherline.analysis.canonical import discriminant_names

    with data.blamed():
        features = encoded(model, data)
        coordinates = model.transform(features)
    table = dict(zip(discriminant_names(coordinates.shape[1]), coordinates.T, strict=True))
    if data.y is not None:
        table.setdefault(data.y.name, data.y)
    return flagged(table, features, data.is_part)


def with_truth(model: Any, data: Dataset, target: str | None = None, labels: Path | None = None) -> Dataset:
    """The rows that have a target, which is found by the model's name for it unless another is given."""
    if labels is not None:
        data.y = read_labels(labels, data.table, target)
    elif target is not None and data.table.sparse is None:
        with data.blamed():
            data.y = data.X[column_at(data.X.columns, target)]
        data.X = data.X if model.schema_ else data.X.drop(data.y.name)
    if data.y is None:
        column = (
            f"the target column {model.target_!r} is not here"
            if model.target_
            else "the model does not know its target's name"
        )
        raise InputError(f"{data.table.source}: {column}. Name it with --target, or give --labels FILE.")
    return data.with_target_only()


def true_codes(model: Any, data: Dataset) -> Array:
    """Each row's class, or -1 for a label that training never saw. Differences in spelling go into the notes."""
    classes = [level_text(label) for label in model.classes_.tolist()]
    column = data.y.cast(pl.String) if data.y.dtype == pl.Boolean else data.y
    codes, labels, _ = PolarsFrame(column.to_frame("y")).factor("y")
    places = positions_in(classes, labels)
    stripped = positions_in([text.rstrip(_END_MARKS) for text in classes], [text.rstrip(_END_MARKS) for text in labels])
    if respelled := [
        f"{text!r} as {classes[at]!r}"
        for text, first, at in zip(labels, places, stripped, strict=True)
        if first < 0 <= at
    ]:
        data.notes.append(
            f"Labels differ from training's in the punctuation at their end, and were read so: {listing(respelled)}."
        )
    truth = np.where(np.array(places) < 0, stripped, places)[codes]
    if unseen := Counter(labels[code] for code in codes[truth < 0]):
        named = listing(f"{label!r} ({counted(count, 'row')})" for label, count in unseen.most_common())
        if 2 * unseen.total() > len(truth) and not (data.is_part and unseen.total() < len(truth)):
            raise InputError(
                f"most labels are not the model's classes. Here: {named}. In training: {listing(map(repr, classes))}."
            )
        data.notes.append(f"Labels that training never saw count as errors: {named}.")
    return truth


def evaluation(model: Any, data: Dataset) -> Any:
    with data.blamed():
        features = encoded(model, data)
        if not hasattr(model, "classes_"):
            roles = {role: data.roles.get(role) for role in model.fitted_with_}
            return model.evaluate(features, data.y, data.roles.get("weight"), **roles)
        truth = true_codes(model, data)
        weights = as_weights(data.roles.get("weight", 1.0), len(truth))
        log_proba = model.predict_log_proba(features) if hasattr(model, "predict_log_proba") else None
        found = class_metrics(model.classes_, truth, model.predict_codes(features), log_proba, weights)
        costs = getattr(getattr(model, "decision_", None), "costs", None)
        return (
            found
            if costs is None
            else replace(found, cost=float((found.confusion * costs).sum() / found.confusion.sum()))
        )


def described(model: Any, robust: bool) -> Any:
    """The model's summary, with how it decides."""
    if not hasattr(model, "summary") or (robust and not hasattr(model, "statistics_")):
        raise InputError(f"This model ({model.title}) has no {'standard errors' if robust else 'summary'} to show.")
    summary = model.summary(robust=True) if robust else model.summary()
    if decision := model.__dict__.get("decision_"):
        summary.facts |= {"decides_for": decision.goal, "probability_threshold": decision.threshold}
    return summary
