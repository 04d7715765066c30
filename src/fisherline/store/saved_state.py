"""What a model file of each kind must hold. Kernels check no bounds, so `load` holds every file to this first.

K is the number of classes and p that of features.
Parts that their own `restore` takes apart and checks, such as vocabularies and tries, are not listed.
"""

from typing import Any, Literal

import numpy as np

from fisherline.store.checks import (
    Check,
    Sizes,
    array,
    both,
    either,
    in_turn,
    is_size,
    labels,
    number,
    or_none,
    positions,
    reals,
    typed,
)
from fisherline.store.persistent import parameter_defaults
from fisherline.store.saved_records import CLASS_RULE, FEATURIZER, counts, record, scores_classes, scores_pairs


def check_saved(kind: str, model: Any, state: dict[str, Any]) -> None:
    """Raise ValueError unless the new model's parameters, and the state that it is to take on, are of this kind."""
    if hasattr(model, "_check_parameters"):
        model._check_parameters()
    for name, default in parameter_defaults(model).items():
        check = _SCALAR if type(default) is bool else _PARAMETERS.get(name)
        if check and not check(getattr(model, name), {}):
            raise ValueError(f"the parameter {name} cannot have this value")
    if any(len({name in state for name in group}) > 1 for group in _TOGETHER.get(kind, ())):
        raise ValueError("an attribute is missing")
    sizes: Sizes = {}
    for entry, check in STATES.get(kind, {}).items():
        name = entry.removesuffix("?")
        if name in model._saved and not (check(state[name], sizes) if name in state else entry != name):
            raise ValueError(f"{name} is not as a model of kind {kind!r} saves it")


def _shares(shape: str) -> Check:
    return both(reals(shape, 0), lambda value, _: abs(value.sum() - 1) < 1e-5)


_INT, _FLOAT, _FLAG, _TEXTS = typed(int), typed(float), typed(bool), typed(tuple[str, ...])
_SCALAR = typed(bool | float | str | None)
_LINEAR = record("LinearRule")

# A name with a question mark may be absent.
_FEATURES = {
    "schema_": or_none(record("Schema")),
    "n_features_in_": _INT,
    "target_": typed(str | None),
    "origin_?": or_none(record("Origin")),
    "diagnostics_": _TEXTS,
}
_CLASSIFIER = {
    "classes_": labels("K"),
    "rule_": CLASS_RULE,
    **_FEATURES,
    "proba_rule_?": or_none(CLASS_RULE),
    "decision_rule_?": CLASS_RULE,
    "decision_?": record("Decision"),
}
_COUNTED = _CLASSIFIER | {"class_count_": counts("K")}
_LINEAR_RULE = {"rule_": both(_LINEAR, scores_classes)}
_ITERATIONS = {"converged_": _FLAG, "n_iter_": either(_INT, array(None, "iu"))}
_REGRESSION = {
    "statistics_": record("Statistics"),
    **_ITERATIONS,
    "history_": array("_"),
    "term_tests_?": typed(tuple[tuple[str, int, float], ...] | None),
}
_STEPWISE = (
    _COUNTED
    | _LINEAR_RULE
    | _ITERATIONS
    | {"_stream": record("Stream"), "_history": array("_ 4"), "t_": _FLOAT, "n_updates_": _INT}
)
_MIXTURE = {"weights_": _shares("K"), **_FEATURES, **_ITERATIONS, "lower_bound_": _FLOAT, "lower_bounds_": array("_")}
_MIXTURE |= {"n_rows_": number(0), "degeneracy_": _FLOAT}
_COVARIANCES = either(*map(reals, ("K p p", "p p", "K p", "K")))
_BY_CLASS = either(_FLOAT, array("K"), array("1"))
_ANY_NUMBERS = either(_FLOAT, array(None))


def _is_triangular(factors: Any, _: Sizes) -> bool:
    return factors.ndim < 3 or not (np.triu(factors, 1).any() and np.tril(factors, -1).any())


def _naive(summary: Check, *parts: str) -> dict[str, Check]:
    def has_parts(rule: Any, sizes: Sizes) -> bool:
        return rule.shape[0] == sizes["K"] and all(getattr(rule, part) is not None for part in parts)

    return _CLASSIFIER | {"rule_": both(record("NaiveRule"), has_parts), "summary_": summary}


def _moments(*spreads: str) -> Check:
    return both(record("Moments"), lambda moments, _: moments.spread in spreads and moments.counts.any())


# Parameters that a fitted model still reads, and that not every model checks for itself.
_PARAMETERS = {
    "random_state": typed(int | None),
    **dict.fromkeys(("priors", "class_prior"), either(array("_"), typed(tuple[float, ...] | None))),
    "emissions": typed(Literal["discrete", "gaussian"]),
}
# Attributes that are all there, or else all absent.
_TOGETHER: dict[str, list[tuple[str, ...]]] = {
    "lda": [("summary_", "_shrunk")],
    "hmm": [("history_", "n_iter_", "converged_")],
    "topics": [("topic_prior_", "word_prior_", "n_iter_"), ("history_", "converged_")],
}

STATES: dict[str, dict[str, Check]] = {
    "lda": _CLASSIFIER
    | _LINEAR_RULE
    | {
        "summary_?": _moments("pooled", "class"),
        "priors_": counts("K"),
        "discriminants_": record("Discriminants"),
        "_shrunk?": in_turn(either(_FLOAT, array("K")), array("p"), or_none(array("p p"))),
    },
    "qda": _CLASSIFIER
    | {"rule_": both(record("QuadraticRule"), scores_classes), "summary_": _moments("class")}
    | {"priors_": counts("K"), "pooling_": number(0, 1), "diagonal_": number(0, 1), "reg_param_": number(0, 1)},
    "least-squares": _COUNTED | _LINEAR_RULE | {"summary_?": _moments("pooled", "class"), "alpha_": _FLOAT},
    "gaussian-nb": _naive(_moments("diagonal"), "offsets", "means", "factors"),
    "naive-bayes": _naive(_moments("diagonal"), "offsets"),
    "bernoulli-nb": _naive(record("Counts"), "slopes", "offsets"),
    "multinomial-nb": _naive(record("Counts"), "slopes"),
    "perceptron": _STEPWISE,
    "pocket": _STEPWISE,
    "sgd": _STEPWISE,
    "one-vs-rest": _COUNTED | {"members_": both(record("LinearRule", "SideBySide"), scores_classes)},
    "one-vs-one": _COUNTED | {"members_": both(record("LinearRule", "SideBySide"), scores_pairs)},
    "logistic": _COUNTED | _LINEAR_RULE | _REGRESSION,
    "logistic-cv": _COUNTED | _LINEAR_RULE | _REGRESSION | {"C_": _BY_CLASS, "l1_ratio_": _BY_CLASS, "Cs_": array("_")},
    "glm": {"rule_": both(_LINEAR, lambda rule, _: rule.shape[0] == 1), **_FEATURES, **_REGRESSION}
    | {"family_": record("Family"), "fitted_with_": _TEXTS, "outcomes_": or_none(labels("2")), "alpha_": _FLOAT},
    "text": _CLASSIFIER
    | {"featurizer_": FEATURIZER}
    | {"sharpness_": number(0), "counts_": array("K"), "converged_?": _FLAG, "n_iter_?": _ANY_NUMBERS}
    | {"_wording": in_turn(typed(tuple), in_turn(positions("K", "n"), _TEXTS, *[array("n", "f")] * 3))},
    "vectorizer": {"featurizer_": FEATURIZER},
    "gaussian-mixture": _MIXTURE
    | {"means_": reals("K p"), "covariances_": _COVARIANCES, "precisions_cholesky_": both(_COVARIANCES, _is_triangular)}
    | {"covariance_type_": typed(Literal["full", "tied", "diag", "spherical"])},
    "binomial-mixture": _MIXTURE | {"probabilities_": reals("K p", 0), "identifiable_": _FLAG},
    "hmm": {"states_": labels("K"), "symbols_?": labels("_"), "history_?": array("_")}
    | {"n_iter_?": _INT, "converged_?": _FLAG},
    "tagger": {"tags_": both(labels("K"), lambda tags, _: _TEXTS(tuple(tags.tolist()), {})), "tag_counts_": array("K")},
    "topics": {"components_": reals("K p"), "word_counts_": reals("p", 0), "n_documents_": _INT}
    | {"shares_": array("K", "f"), "coherence_": array("K", "f"), "singular_values_?": array("K", "f")}
    | {"idf_?": reals("p"), "topic_prior_?": reals("K", 0), "word_prior_?": _FLOAT, "history_?": array("_")}
    | {"n_iter_?": _INT, "converged_?": _FLAG},
    "vectors": {"vectors_": array("p _", "f"), "counts_": or_none(array("p")), "losses_": array("_")}
    | {"method_": typed(str | None)},
    "ngram": {"levels_": lambda levels, sizes: is_size("n", len(levels), sizes), "diagnostics_": _TEXTS}
    | {"discounts_": or_none(array("n 3")), "weights_": or_none(array("n"))},
    "translator": {"diagnostics_": _TEXTS},
    "sequence-classifier": _COUNTED | _LINEAR_RULE,
}
