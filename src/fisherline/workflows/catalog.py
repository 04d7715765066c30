"""The models that `--model NAME` offers, with the command line's defaults."""

import math
from typing import Any

from fisherline.errors import InputError, listing
from fisherline.losses.families import FAMILIES
from fisherline.neural import ENCODERS
from fisherline.persistence import model_class
from fisherline.workflows.dataset import Dataset
from fisherline.workflows.flags import configured

_PLAIN = ("lda", "qda", "naive-bayes", "gaussian-nb", "bernoulli-nb", "multinomial-nb", "least-squares")
_STEPWISE = ("perceptron", "pocket", "sgd")
_REDUCTIONS = {"ovr": "one-vs-rest", "ovo": "one-vs-one", "one-vs-rest": "one-vs-rest", "one-vs-one": "one-vs-one"}
NAMES = (*_PLAIN, "logistic", *_STEPWISE, "one-vs-rest", "one-vs-one", "text", *ENCODERS, *FAMILIES, "probit")


def build_model(name: str, estimator: bool = False, seed: int = 0, **parameters: Any) -> Any:
    """A model by its name, or WRAPPER:MEMBER. A parameter that it does not take is an error, not ignored.

    The parameter `penalty` is "none" or "auto". Every penalty is on standardised columns.
    """
    name, _, member = name.lower().partition(":")
    name = {"softmax": "logistic", "negbin": "negative-binomial", "nb": "naive-bayes"}.get(name, name)
    if name in _REDUCTIONS:
        # Tuning each member's penalty would multiply the work by the number of members.
        fixed = {"C": 1.0} if member in ("", "logistic") and "penalty" not in parameters else {}
        return model_class(_REDUCTIONS[name], estimator)(
            build_model(member or "logistic", estimator, seed, **fixed | parameters)
        )
    if name == "text" and member:
        return model_class(name, estimator)(_text_member(member, estimator, seed, parameters), random_state=seed)
    if name not in NAMES or member:
        raise InputError(
            f"There is no model {name + ':' * bool(member) + member!r}. Choose from {listing(NAMES, len(NAMES))}."
        )
    kind, defaults = _kind_and_defaults(name, parameters)
    model = configured(model_class(kind, estimator), name, parameters, {"random_state": seed} | defaults)
    model._check_parameters()
    return model


def takes_texts(name: str | None) -> bool:
    return (name or "").lower().partition(":")[0] in ("text", *ENCODERS)


def name_for(data: Dataset, name: str | None) -> str:
    """LDA by default, but texts get the text classifier, around the named model if there is one."""
    if not takes_texts(name):
        return "text" + f":{name}" * bool(name) if data.is_text() else name or "lda"
    if data.table.sparse is not None or data.X.width != 1:
        raise InputError(f"--model {name} takes one column of text; choose it with --features. Others take several.")
    return name or ""


def model_for(data: Dataset, name: str | None, seed: int, parameters: dict[str, Any]) -> Any:
    if name is None and data.y.dtype.is_float() and (data.y % 1 != 0).any():
        raise InputError(
            f"{data.table.source}: the target {data.y.name!r} is a quantity, not a class. "
            "To predict a number, pass --model gaussian, or another family such as poisson or gamma."
        )
    return build_model(name_for(data, name), False, seed, **parameters)


def _text_member(name: str, estimator: bool, seed: int, parameters: dict[str, Any]) -> Any:
    """Text features are weighted already, so they are not standardised."""
    defaults = (
        {"C": 30.0, "standardize": False} if name == "logistic" else {"alpha": 0.03} if name == "multinomial-nb" else {}
    )
    return build_model(name, estimator, seed, **defaults | parameters)


def _kind_and_defaults(name: str, parameters: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Takes from `parameters` those that choose between classes, or that go by another name."""
    if name in ENCODERS:
        if "max_iter" in parameters:
            parameters["epochs"] = parameters.pop("max_iter")
        return "sequence-classifier", {"encoder": name}
    is_glm = name in FAMILIES or name == "probit"
    if name == "sgd" and "l1_ratio" in parameters:
        parameters["penalty"] = "elasticnet"
    elif name == "sgd" and parameters.get("penalty") == "none":
        parameters["penalty"] = None
    if not is_glm and name not in ("logistic", "least-squares"):
        return name, {}
    penalty, strength = parameters.pop("penalty", None), "C" if name == "logistic" else "alpha"
    if penalty not in (None, "none", "auto"):
        raise InputError(f"--penalty is none or auto, not {penalty!r}. A strength is given as --{strength}.")
    if penalty and (strength in parameters or (penalty == "none" and parameters.get("l1_ratio"))):
        raise InputError(f"--penalty {penalty} contradicts the other penalty options.")
    defaults: dict[str, Any] = {"standardize": True}
    if name != "logistic":
        defaults["alpha"] = "auto" if penalty == "auto" or parameters.get("l1_ratio") else 0.0
        family = {"family": "binomial", "link": "probit"} if name == "probit" else {"family": name}
        return ("glm", defaults | family) if is_glm else (name, defaults)
    if penalty == "none" or "C" in parameters or parameters.get("firth"):
        return name, defaults | {"C": math.inf}
    tuned = {"Cs": "auto", "scoring": "neg_log_loss", "use_legacy_attributes": False}
    return "logistic-cv", defaults | tuned | {"l1_ratios": [parameters.pop("l1_ratio", 0.0)]}
