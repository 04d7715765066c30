"""What a caller passes to `fit`, turned into rows of features and codes."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fisherline.arrays import Array, Matrix
from fisherline.errors import InputError
from fisherline.models.inputs import as_matrix, as_target, as_weights, class_weight_factors, value_error, worst_value
from fisherline.rows.source import LIGHT, NOTHING, ArrayRows, Block, MappedRows, Rows, row_draws
from fisherline.tables.encoding import encode
from fisherline.tables.frames import ArrayFrame, Frame, as_frame
from fisherline.tables.labels import encode_labels
from fisherline.tables.recipe import Recipe
from fisherline.tables.schema import Schema
from fisherline.tables.spelling import positional_name

_DEFAULT_RECIPE = Recipe()


@dataclass(slots=True)
class Training:
    """`classes` is empty when the target is a quantity. `notes` are about the columns; `fitted` goes to the model."""

    rows: Rows
    classes: Array
    schema: Schema | None
    target: str | None = None
    notes: tuple[str, ...] = ()
    fitted: dict[str, Any] = field(default_factory=dict)
    # The schema as it stands once the rows have been read, where a survey left that open.
    final_schema: Callable[[], Schema] | None = None

    @property
    def references(self) -> Array | None:
        return self.schema.references if self.schema else None

    def with_block(self, block: Block) -> "Training":
        return replace(self, rows=ArrayRows(block))

    def reweighted(self, factors: Array) -> "Training":
        whole = self.rows.collect()
        return self.with_block(replace(whole, weights=whole.row_weights() * factors))

    def class_totals(self) -> Array:
        n_classes = len(self.classes)

        def count(block: Block) -> Array:
            return np.bincount(block.y, block.weights if len(block.weights) else None, n_classes).astype(float)

        return self.rows.sum(count, effort=LIGHT)

    def class_weighted(self, class_weight: Any) -> "Training":
        if class_weight is None:
            return self
        factors = class_weight_factors(class_weight, self.classes, self.class_totals())
        return replace(self, rows=MappedRows(self.rows, lambda b: replace(b, weights=b.row_weights() * factors[b.y])))

    def bad_value_error(self) -> InputError:
        """Why a sum over these rows was not finite."""
        found = self.rows.sum(lambda block: [worst_value(block.X, block.start)])
        return value_error(found, functools.partial(feature_name, self.schema))

    def drawn_folds(self, count: int) -> list[tuple["Training", Rows]]:
        """(rows to fit on, rows to score) for folds that need no index of the rows, and so suit any source."""

        def weighted(fold: int, inside: bool) -> Rows:
            def change(block: Block) -> Block:
                return replace(
                    block, weights=block.row_weights() * ((row_draws(block) * 4096 % 1 * count // 1 == fold) == inside)
                )

            return MappedRows(self.rows, change)

        return [(replace(self, rows=weighted(fold, False)), weighted(fold, True)) for fold in range(count)]

    def thinned(self, n_rows: int) -> "Training":
        """About that many rows at most, at their own weights."""
        share = n_rows / self.rows.shape[0]
        return (
            self
            if share >= 1
            else replace(self, rows=self.rows.thinned(lambda b: b.take(np.flatnonzero(row_draws(b) < share))))
        )

    def without(self, rows: Array) -> "Training":
        """Some rows at weight 0, which copies no features."""
        factors = np.ones(self.rows.shape[0])
        factors[rows] = 0
        return self.reweighted(factors)


def feature_name(schema: Schema | None, position: int) -> str:
    """For messages."""
    name = positional_name(position) if schema is None else schema.feature_names[position]
    return name if name.removeprefix("column ").isdecimal() and name.startswith("column ") else f"column {name!r}"


def training_features(
    X: Any,
    sample_weight: Any,
    schema: Schema | Recipe | None,
    like: Schema | None = None,
    merge_entries: bool = True,
    text_features: int | None = None,
) -> tuple[Matrix, Array, Schema | None, tuple[str, ...]]:
    """(features, weights, schema, notes). A fitted schema is used as it is; `like` lends only its kinds."""
    frame = as_frame(X)
    if frame is None and (known := like or schema) is not None:
        frame = positional_frame(X, known if isinstance(known, Schema) else None)
    if frame is None:
        matrix = as_matrix(X, merge_entries)
        return matrix, as_weights(sample_weight, matrix.shape[0]), None, ()
    if frame.n_rows == 0 or not frame.names:
        raise InputError(f"There is nothing to learn from: {frame.n_rows} rows of {len(frame.names)} columns.")
    weights = as_weights(sample_weight, frame.n_rows)
    if not isinstance(schema, Schema):
        recipe = schema or _DEFAULT_RECIPE
        schema = replace(recipe, text_features=recipe.text_features or text_features).fit(frame, weights, like)
        notes = tuple(f"Column {name!r} is left out: {reason}." for name, reason in schema.left_out)
        if schema.is_plain and (len(weights) == 0 or weights.all()):
            return frame.matrix(schema.matched(frame)), weights, schema, notes
        return encode(schema, frame, average_unseen=False).X, weights, schema, notes
    matrix, surprises = encode(schema, frame)
    return matrix, weights, schema, tuple(map(str, surprises))


def positional_frame(X: Any, schema: Schema | None) -> Frame:
    """An array as a frame with the schema's columns."""
    if hasattr(X, "tocsr"):
        raise InputError("A sparse matrix cannot go through a schema, which needs a data frame or an array.")
    array = X if isinstance(X, np.ndarray) and X.dtype.kind in "OU" and X.ndim == 2 else as_matrix(X)
    assert isinstance(array, np.ndarray)
    if schema is None:
        return ArrayFrame(array, [positional_name(j) for j in range(array.shape[1])])
    if array.shape[1] != len(schema.inputs):
        raise InputError(
            f"X has {array.shape[1]} features, but the model is expecting {len(schema.inputs)} features as input."
        )
    return ArrayFrame(array, schema.inputs)


def target_name(y: Any) -> str | None:
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name else None


def class_training(features: tuple[Matrix, Array, Schema | None, tuple[str, ...]], y: Any, model: str) -> Training:
    """A class whose rows all have weight 0 is not a class."""
    X, weights, schema, notes = features
    classes, codes = encode_labels(as_target(y, X.shape[0], model))
    if len(weights) and not (present := np.bincount(codes, weights) > 0).all():
        classes, codes = classes[present], np.maximum(np.cumsum(present, dtype=np.int32) - 1, 0)[codes]
    return Training(ArrayRows(Block(X, codes, weights, NOTHING)), classes, schema, target_name(y), notes)


def with_classes(training: Training, classes: Any) -> Training:
    """The same rows among a longer list of classes."""
    united, (places, _) = unite_classes(training.classes, np.asarray(classes))
    whole = training.rows.collect()
    return replace(training.with_block(replace(whole, y=places.astype(np.int32)[whole.y])), classes=united)


def unite_classes(first: Array, second: Array) -> tuple[Array, tuple[Array, Array]]:
    """The sorted union, and where each list's classes are in it."""
    if len(first) and len(second) and isinstance(first[0], str) != isinstance(second[0], str):
        raise InputError(f"One set of labels is text and the other is not: {first[0]!r} and {second[0]!r}.")
    classes = np.union1d(first, second)
    return classes, (classes.searchsorted(first), classes.searchsorted(second))
