"""Sizes past which input is refused at once. docs/limits.md gives the reasons."""

MAX_COLUMNS = 100_000
MAX_SPARSE_COLUMNS = 100_000_000
MAX_CLASSES = 10_000
MAX_LEVELS = 50_000
MAX_MATRIX_ORDER = 20_000
