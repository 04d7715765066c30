"""A mixture fitted to a file, with its size chosen by BIC, and applied to another."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fisherline.analysis.summary import Summary
from fisherline.errors import DataWarning, InputError, counted, listing
from fisherline.models.mixtures import BinomialMixtureModel, GaussianMixtureModel
from fisherline.models.mixtures.base import MAX_COMPONENTS, Mixture
from fisherline.persistence import load_model
from fisherline.rows.progress import tracked
from fisherline.tables.files import ReadOptions, read_table
from fisherline.tables.screening import identifier_reason
from fisherline.workflows.dataset import Dataset, column_at, columns_at
from fisherline.workflows.scoring import encoded, flagged, read_for

_USUAL_SIZES = range(1, 9)


def component_counts(text: str | None) -> Sequence[int]:
    """From "3" or "2-6"."""
    if text is None:
        return _USUAL_SIZES
    given = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", text.strip())
    if not given or not 1 <= int(given[1]) <= int(given[2] or given[1]) <= MAX_COMPONENTS:
        raise InputError(
            f"--components takes a number or a range such as 2-6, from 1 to {MAX_COMPONENTS:,}; not {text!r}."
        )
    return range(int(given[1]), int(given[2] or given[1]) + 1)


def read_numbers(
    path: Path, options: ReadOptions, features: Sequence[str], drop: Sequence[str], roles: dict[str, str]
) -> Dataset:
    """The complete rows of the number columns. A filled-in gap or a category would become a cluster of its own."""
    table = read_table(path, options, as_text=[part for item in drop for part in (item, *item.split(","))])
    frame, data = table.frame, Dataset(table, None, None, notes=list(table.notes))
    with data.blamed():
        if table.sparse is not None:
            raise InputError("mixtures are fitted to tables with named columns, not to LIBSVM files.")
        names = frame.columns
        roles = {role: column_at(names, name) for role, name in roles.items()}
        taken = {*roles.values(), *columns_at(names, drop)}
        wanted = [name for name in dict.fromkeys(columns_at(names, features) or names) if name not in taken]
        for name in wanted:
            if not (frame[name].dtype.is_numeric() or frame[name].dtype == pl.Boolean) or frame[name].is_null().all():
                data.left_out[name] = "it does not hold numbers"
            elif not features and len(wanted) > 1 and (reason := identifier_reason(frame[name], name == names[0])):
                data.left_out[name] = reason
        if features and data.left_out:
            raise InputError(
                f"a mixture needs numbers, and these columns hold none: {listing(map(repr, data.left_out))}."
            )
        if not (used := [name for name in wanted if name not in data.left_out]):
            raise InputError(f"no column of numbers is left. The columns are {listing(map(repr, names))}.")
        complete = np.all([frame[name].is_not_null().to_numpy() for name in used], axis=0)
        if not complete.any():
            raise InputError("every row has a missing value. Leave the emptiest columns out with --drop.")
    data.notes += [f"Column {name!r} is left out: {reason}." for name, reason in data.left_out.items()]
    if not complete.all():
        first = table.locate(int(complete.argmin()))
        data.notes.append(
            f"Left out for a missing value: {counted(int((~complete).sum()), 'row')}, the first at {first}."
        )
        data.rows = np.flatnonzero(complete)
        frame = frame[data.rows]
    data.X, data.roles = frame[used], {role: frame[name] for role, name in roles.items()}
    return data


def fit_mixture(data: Dataset, sizes: Sequence[int], binomial: bool, **parameters: Any) -> tuple[Mixture, Summary]:
    """The model of lowest BIC. One that has collapsed onto a few rows, or is not identifiable, loses to any other."""
    extra = {"sample_weight": data.roles.get("weight")} | ({"trials": data.roles.get("trials")} if binomial else {})
    kind = BinomialMixtureModel if binomial else GaussianMixtureModel
    sizes = [size for size in sizes if size <= len(data.X)] or sizes[:1]
    with data.blamed(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        steps = tracked(sizes, "Trying sizes", len(sizes)) if len(sizes) > 1 else sizes
        models = [kind(size, **parameters).fit(data.X, **extra) for size in steps]
        scores = [model.bic(data.X, **extra) for model in models]
    # What is wrong with the smallest model too is the data's doing.
    sound = [model.degeneracy_ <= models[0].degeneracy_ for model in models]
    best = models[min(range(len(models)), key=lambda at: (not sound[at], scores[at]))]
    best.origin_ = data.origin()  # type: ignore[union-attr]
    summary = best.summary()
    summary.notes[:0] = data.notes
    if len(models) > 1:
        remarks = [
            "chosen" if model is best else "" if ok else "degenerate" for model, ok in zip(models, sound, strict=True)
        ]
        summary.add("sizes", "Sizes tried", {"components": sizes, "bic": scores, "remark": remarks})
        if best is models[-1]:
            summary.notes.append("The largest size tried is the best. Try more with --components.")
    for message in best.diagnostics_:
        warnings.warn(message, DataWarning, stacklevel=2)
    return best, summary


def memberships(model_path: Path, path: Path, options: ReadOptions, proba: bool) -> tuple[pl.DataFrame, list[str]]:
    """Each row's component and log-likelihood, and notes on the file."""
    model = load_model(model_path)
    if not isinstance(model, Mixture):
        raise InputError(f"{model_path}: this is a model of kind {model.kind!r}, and this command needs a mixture.")
    fitted: Any = model
    data = read_for(model, path, options)
    with data.blamed():
        features, extra = encoded(model, data), {}
        X = features
        if isinstance(model, BinomialMixtureModel):
            X, extra = data.X, {"trials": data.roles.get("trials")}
            column = getattr(getattr(model, "origin_", None), "roles", {}).get("trials")
            if column and extra["trials"] is None:
                raise InputError(f"the column of trials, {column!r}, is not here.")
        table = {"component": fitted.predict(X, **extra), "log_likelihood": fitted.score_samples(X, **extra)}
        if proba:
            table |= {f"proba_{k}": column for k, column in enumerate(fitted.predict_proba(X, **extra).T)}
    return flagged(table, features), data.notes
