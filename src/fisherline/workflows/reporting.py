"""A model and some labelled rows to one self-contained page."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fisherline.analysis.report_page import Report
from fisherline.arrays import Array
from fisherline.errors import DataWarning, InputError, RowError, counted, listing
from fisherline.models.inputs import as_target, as_weights, check_number, class_weight_factors
from fisherline.models.predictor import Classifier
from fisherline.models.text_vectorizer import as_texts
from fisherline.models.training import Training
from fisherline.rows.folds import stratified_folds
from fisherline.rows.source import NOTHING, ArrayRows, Block
from fisherline.tables.encoding import Encoded
from fisherline.tables.labels import encode_labels
from fisherline.tables.spelling import level_text, positions_in
from fisherline.workflows.dataset import Dataset
from fisherline.workflows.evaluating import is_training_file, true_codes
from fisherline.workflows.explain_baseline import feature_moments, schema_average, training_weight
from fisherline.workflows.explaining import check_supported
from fisherline.workflows.report_classes import add_classes, scored_classes
from fisherline.workflows.report_evidence import Evidence
from fisherline.workflows.report_quantities import add_quantities, scored_quantities
from fisherline.workflows.scoring import is_text_model

_TEN_FOLDS_UP_TO = 100_000
_EDITED_SHARE = 0.05


def report(
    model: Any,
    X: Any,
    y: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    sample_weight: Any = None,
    training: bool | None = None,
    folds: int | None = None,
    seed: int = 0,
    **roles: Any,
) -> Report:
    """Report on a fitted classifier or GLM, and write the page to `path` if one is given. The model is not changed.

    training : whether these are the rows that it was fitted on, which are cross-validated; others are scored as they
        are. By default they count as such if their number and column averages are those that the model remembers.
    folds : 10, or 5 above 100,000 rows. With 0, training rows get training figures.
    roles : a GLM's offset, exposure or trials.
    """
    check_supported(model, "reported on")
    notes: list[str] = []
    if isinstance(model, Classifier):
        y = _codes(model.classes_, y, notes)
    roles |= {"weight": sample_weight}
    made = _build(model, X, y, roles, training, folds, seed, None, lambda row: f"row {row:,}", notes)
    if path is not None:
        made.save(path)
    return made


def report_dataset(model: Any, data: Dataset, training: bool | None, folds: int | None, seed: int) -> Report:
    """The same for a file that `read_for` has read, with rows named by their lines."""
    with data.blamed():
        if training is None and is_training_file(model, data):
            training = True
        y = true_codes(model, data) if isinstance(model, Classifier) else data.y
        roles = {role: data.roles.get(role) for role in ("weight", *getattr(model, "fitted_with_", ()))}
        return _build(model, data.X, y, roles, training, folds, seed, data.table.source, data.locate, data.notes)


def _codes(classes: Array, y: Any, notes: list[str]) -> Array:
    """-1 for a label that is not a class."""
    labels, codes = encode_labels(as_target(y, 0 if y is None else len(y), "report"))
    known, found = ([level_text(label) for label in each.tolist()] for each in (classes, labels))
    places = np.array(positions_in(known, found))
    strangers = listing(repr(label) for label, at in zip(found, places, strict=True) if at < 0)
    if 2 * np.count_nonzero(places[codes] < 0) > len(codes):
        raise InputError(f"Most labels are not the model's classes ({listing(map(repr, known))}): {strangers}.")
    if strangers:
        notes.append(f"Labels that training never saw count as errors: {strangers}.")
    return places[codes]


def _build(
    model: Any,
    X: Any,
    y: Any,
    roles: Mapping[str, Any],
    training: bool | None,
    n_folds: int | None,
    seed: int,
    source: str | None,
    locate: Callable[[int], str],
    notes: Sequence[str],
) -> Report:
    """A classifier's `y` holds codes."""
    check_number("seed", seed, 0, whole=True)
    if n_folds not in (None, 0):
        check_number("folds", n_folds, 2, whole=True)
    needed = getattr(model, "fitted_with_", ())
    if wrong := sorted({role for role, values in roles.items() if values is not None} - {"weight"} ^ set(needed)):
        raise InputError(
            f"The model was fitted {'with' if wrong[0] in needed else 'without'} {wrong[0]}, and these rows must match."
        )
    texts = as_texts(X) if is_text_model(model) else None
    features, rows = _rows(model, X if texts is None else texts, y, roles)
    block = rows.rows.collect()
    is_training = _looks_like_training(model, block, roles["weight"]) if training is None else training
    evidence = Evidence(model, X, features, rows, is_training, [], seed, locate, texts)
    if is_training and n_folds != 0:
        count = n_folds or int(getattr(model, "usual_folds", 10 if len(block) <= _TEN_FOLDS_UP_TO else 5))
        evidence.folds = stratified_folds(evidence.strata(), count, seed, block.row_weights())
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        if isinstance(model, Classifier):
            scored: Any = scored_classes(evidence, y, as_weights(_or_one(roles["weight"]), len(block)))
        else:
            scored = scored_quantities(evidence)
        metrics = scored.metrics if isinstance(model, Classifier) else model.metrics(scored)
        summary = model.summary().without_notes(model.diagnostics_)
        made = Report(
            model.title, _subject(model, source, metrics.rows), evidence.basis, evidence.method, metrics, summary
        )
        (add_classes if isinstance(model, Classifier) else add_quantities)(made, evidence, scored)
    made.findings += [note for note in summary.notes if note.startswith("Overdispersed")]
    made.findings += dict.fromkeys([*model.diagnostics_, *notes, *map(str, features.surprises)])
    return made


def _or_one(weights: Any) -> Any:
    return 1.0 if weights is None else weights


def _rows(model: Any, X: Any, y: Any, roles: Mapping[str, Any]) -> tuple[Encoded, Training]:
    """Rows whose label the model lacks get weight 0."""
    if not isinstance(model, Classifier):
        if model.outcomes_ is not None and (y := _codes(model.outcomes_, y, [])).min() < 0:
            raise RowError(int(y.argmin()), f"the label is not one of {listing(map(repr, model.outcomes_.tolist()))}.")
        features = model._encode(X)
        given = {role: roles[role] for role in model.fitted_with_}
        rows = model.prepare(features.X, y, roles["weight"], **given)
        return features, replace(rows, schema=model.schema_)
    plain = model.schema_ is None and not is_text_model(model)
    features = Encoded(model._complete_matrix(X, merge_entries=True), []) if plain else model._encode(X)
    n_rows = len(as_target(y, features.X.shape[0], "report"))
    weights = as_weights(roles["weight"] if y.min() >= 0 else (y >= 0) * np.asarray(_or_one(roles["weight"])), n_rows)
    block = Block(features.X, np.maximum(y, 0).astype(np.int32), weights, NOTHING)
    return features, Training(ArrayRows(block), model.classes_, model.schema_, model.target_)


def _looks_like_training(model: Any, block: Block, given_weights: Any) -> bool:
    """A false yes only cross-validates rows that needed none, so the test is lenient."""
    weights, remembered = as_weights(_or_one(given_weights), len(block)), training_weight(model)
    if remembered is None:
        return True
    totals = [weights.sum(), block.row_weights().sum(), block.copies().sum()]
    if model.schema_ is None:
        if isinstance(model, Classifier) and (balance := getattr(model, "class_weight", None)) is not None:
            counts = np.bincount(block.y, weights, len(model.classes_))
            totals.append(counts @ class_weight_factors(balance, model.classes_, counts))
        return bool(np.isclose(totals, remembered, rtol=1e-9).any())
    if not np.isclose(totals, remembered, rtol=_EDITED_SHARE).any():
        return False
    means, spreads = feature_moments(block.X, weights)
    gaps = means - schema_average(model.schema_, remembered)
    known = ~np.isnan(gaps)
    if np.isclose(totals, remembered, rtol=1e-9).any() and (abs(gaps) <= 1e-5 * (spreads + abs(means)))[known].all():
        return True
    # New rows would put these near 1. Far less means the training file with a few rows added, dropped or mended.
    squares = np.square(gaps[varied := known & (spreads > 0)] / spreads[varied]) * len(block) / 2
    return len(squares) >= 4 and bool(squares.mean() < _EDITED_SHARE)


def _subject(model: Any, source: str | None, n_rows: int) -> str:
    width = len(model.schema_.columns) if model.schema_ else model.rule_.shape[1]
    target = "the target" if model.target_ is None else repr(model.target_)
    classes = f" ({counted(len(model.classes_), 'class')})" if isinstance(model, Classifier) else ""
    inputs = "text" if is_text_model(model) else counted(width, "column")
    # The page is for handing on, and the folders of this machine are nobody else's business.
    place = f" of {os.path.basename(source)}" if source else ""
    return f"Predicts {target}{classes} from {inputs}. Checked on {counted(n_rows, 'row')}{place}."
