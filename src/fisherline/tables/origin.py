"""What a model remembers of its training file, so that a scoring file is read the same way."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Origin:
    """`columns` lists all of the file's. `roles` names those that were not features: weight, exposure, offset, trials.

    `first_index` is set for a LIBSVM file: the index of its first feature.
    `fingerprint` tells the training rows from others.
    """

    columns: tuple[str, ...]
    has_header: bool
    roles: dict[str, str]
    first_index: int | None = None
    fingerprint: str = ""
