"""The Numba building blocks that every kernel shares."""
