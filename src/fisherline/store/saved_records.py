"""What each record in a model file must hold.

K is the model's number of classes and p that of its features. Other sizes are local to one record.
"""

import functools
import typing
from typing import Any, Literal

import numpy as np

from fisherline.store.checks import (
    Check,
    Sizes,
    array,
    both,
    each_of,
    either,
    in_turn,
    is_size,
    number,
    or_none,
    positions,
    reals,
    typed,
)


def record(*names: str, **own_sizes: int) -> Check:
    def check(value: Any, sizes: Sizes) -> bool:
        if (name := type(value).__name__) not in names:
            return False
        inner = {letter: sizes[letter] for letter in "Kp" if letter in sizes} | own_sizes
        for field, fits in _fields(value.__class__):
            if not fits(getattr(value, field), inner):
                return False
        if "p" in inner:
            sizes["p"] = inner["p"]
        return name not in _WHOLES or _WHOLES[name](value, inner)

    return check


@functools.cache
def _fields(record: Any) -> list[tuple[str, Check]]:
    """A field that `_FIELDS` does not list is held to its annotation."""
    listed = _FIELDS.get(record.__name__, {})
    return [(name, listed.get(name) or typed(hint)) for name, hint in typing.get_type_hints(record).items()]


def _is_schema(schema: Any, sizes: Sizes) -> bool:
    kinds = {column.name: column.kind for column in schema.columns}
    return (
        len(kinds) == len(schema.columns) > 0
        and len(set(schema.inputs)) == len(schema.inputs) >= len(kinds)
        and all(len(names) > 1 and "text" not in map(kinds.__getitem__, names) for names in schema.interactions)
        and (schema.basis is None or all(kinds[name] in ("number", "date") for name in schema.basis.columns))
        and is_size("p", schema.n_features, sizes)
    )


def _is_basis(basis: Any, sizes: Sizes) -> bool:
    table, count = basis.table, len(basis.columns)
    if not (is_size("c", count, sizes) and (basis.scale > 0).all()):
        return False
    if basis.kind == "poly":
        return array("_ _", "i")(table, sizes) and table.shape[1] <= 20 and ((table >= -1) & (table < count)).all()
    if basis.kind == "spline":
        return reals("_ 4")(table, sizes) and bool(np.isin(table[:, 0], range(count)).all())
    return basis.kind == "rbf" and reals("_ c")(table, sizes)


def _is_family(family: Any, _: Sizes) -> bool:
    power = family.power if family.name == "tweedie" else None
    return family == family.named(family.name, family.link, power, family.theta or None)


def scores_classes(rule: Any, sizes: Sizes) -> bool:
    return rule.shape[0] == sizes["K"] or (rule.shape[0] == 1 and sizes["K"] == 2)


def scores_pairs(rule: Any, sizes: Sizes) -> bool:
    return rule.shape[0] == sizes["K"] * (sizes["K"] - 1) // 2


def _size(letter: str) -> Check:
    return lambda value, sizes: type(value) is int and is_size(letter, value, sizes)


def counts(shape: str) -> Check:
    return both(reals(shape, 0), lambda value, _: 0 < value.sum() < np.inf)


_ANY = typed(Any)
FEATURIZER = in_turn(in_turn(_ANY, _ANY, typed(str), typed(bool), _ANY, _ANY, _ANY), *[_ANY] * 5)
_RULE = record(
    *("LinearRule", "QuadraticRule", "NaiveRule", "SideBySide"),
    *("Sigmoids", "Calibrated", "LeastCost", "Votes", "Coupled"),
)
CLASS_RULE = both(_RULE, scores_classes)
_PAIRWISE = {"base": both(_RULE, scores_pairs), "n_classes": _size("K")}
_BY_SCORE = or_none(array("m p+1"))

_FIELDS: dict[str, dict[str, Check]] = {
    "LinearRule": {"weights": either(reals("m p"), reals("m p", bits=32)), "intercept": reals("m")},
    "QuadraticRule": {
        "means": reals("m p"),
        "factors": either(reals("m p"), reals("m p p")),
        "intercept": reals("m"),
    },
    "NaiveRule": {"log_priors": reals("m"), "threshold": or_none(number())}
    | dict.fromkeys(("slopes", "offsets", "means", "factors"), or_none(reals("m p"))),
    "SideBySide": {"members": each_of(both(_RULE, lambda rule, _: 1 <= rule.shape[0] <= 2))},
    "Sigmoids": {"base": _RULE},
    "Calibrated": {"base": CLASS_RULE, "slope": number(), "offsets": reals("_")},
    "LeastCost": {"base": CLASS_RULE, "costs": reals("K K")},
    "Votes": _PAIRWISE,
    "Coupled": _PAIRWISE,
    "Decision": {
        "positive": or_none(both(typed(int), number(0, 1))),
        "threshold": or_none(number(0, 1)),
        "costs": or_none(array("K K")),
        "asked": or_none(record("Goal")),
    },
    "Schema": {"columns": each_of(record("Numeric", "Category", "Text")), "basis": or_none(record("Basis"))},
    "Numeric": {"kind": typed(Literal["number", "date"]), "mean": number(), "count": number(0)},
    "Text": {"features": FEATURIZER},
    "Category": {"counts": counts("_")},
    "Basis": {"centre": reals("c"), "scale": reals("c"), "bandwidth": number(1e-300)},
    "Moments": {"counts": reals("K", 0), "means": reals("K p")},
    "Counts": {"counts": counts("K"), "sums": reals("K p"), "threshold": or_none(number())},
    "Discriminants": {
        "counts": counts("K"),
        "means": reals("K p"),
        "centre": reals("p"),
        "variances": array("p", "f"),
        "divisor": number(0),
        "scalings": reals("p d"),
        "eigenvalues": array("d", "f"),
        "structure": array("p d", "f"),
        "used": positions("p"),
    },
    "Statistics": {"left_out": positions("p"), "std_errors": _BY_SCORE, "robust_std_errors": _BY_SCORE},
    "Stream": {
        "statistics": or_none(record("ColumnStatistics")),
        "current": reals("_ p+1"),
        "totals": both(reals("6"), lambda totals, _: 0 <= totals[0] < 2**62),
    },
    "ColumnStatistics": {"moments": record("Moments", K=1), "present": reals("p", 0)},
}

_SCATTERS = {"pooled": reals("1 p p"), "class": reals("K p p"), "diagonal": reals("K p")}
# What the fields of a record must satisfy together.
_WHOLES: dict[str, Check] = {
    "Schema": _is_schema,
    "Category": lambda column, _: (
        len(column.counts) - column.has_missing == len(set(column.levels)) == len(column.levels)
    ),
    "Numeric": lambda column, _: column.has_missing or column.count > 0,
    "Basis": _is_basis,
    "Family": _is_family,
    "Moments": lambda moments, sizes: _SCATTERS[moments.spread](moments.scatter, sizes),
    "Discriminants": lambda found, sizes: 0 <= found.rank <= sizes["d"] < sizes["K"],
}
