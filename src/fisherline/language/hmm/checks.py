"""Checks on a hidden Markov model's parameters and on the sequences that it is given."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.solvers.chains import check_distributions
from fisherline.text.strings import bounds_of


def check_parameters(state: dict[str, Any], emissions: str) -> None:
    n_states = len(state["states_"])
    shapes: dict[str, tuple[int, ...]] = {"start_": (n_states,), "transitions_": (n_states, n_states)}
    if emissions == "discrete":
        shapes["emissions_"] = (n_states, len(set(state["symbols_"].tolist())))
    else:
        width = state["means_"].shape[-1]
        shapes |= {"means_": (n_states, width), "covariances_": (n_states, width, width)}
    for name, shape in shapes.items():
        if state[name].shape != shape or state[name].dtype != np.float64 or not np.isfinite(state[name]).all():
            raise InputError(f"{name[:-1]} must be finite numbers of shape {shape}.")
        if name == "covariances_":
            try:
                np.linalg.cholesky(state[name])
            except np.linalg.LinAlgError:
                raise InputError("covariances must be positive definite.") from None
        elif name != "means_":
            check_distributions(name[:-1], state[name])


def listed(sequences: Iterable[Any]) -> tuple[list[Any], Array]:
    try:
        if isinstance(sequences, str):
            raise TypeError
        sequences = list(sequences)
        return sequences, bounds_of([len(each) for each in sequences])
    except TypeError:
        raise InputError("Expected a list of sequences. Pass one sequence as [sequence].") from None
