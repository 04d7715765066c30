"""The Numba building blocks that every kernel shares."""

import sys


def is_loaded() -> bool:
    """Whether this process has imported Numba. Until then, a small job is done sooner in NumPy."""
    return "numba" in sys.modules
