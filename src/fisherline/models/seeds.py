"""From a model's `random_state` to its random numbers."""

from typing import Any

import numpy as np

from fisherline.models.inputs import check_number


def seeded(random_state: Any) -> np.random.Generator:
    """From a whole number, from NumPy's generator, which is used as it is, or from None for fresh numbers."""
    if not isinstance(random_state, np.random.Generator | None):
        check_number("random_state", random_state, 0, whole=True)
    return np.random.default_rng(random_state)
