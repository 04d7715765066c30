"""Where PyTorch computes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from fisherline.rows.threads import thread_count

if hasattr(os, "register_at_fork"):
    # A child would wait for ever on its parent's OpenMP threads.
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@contextmanager
def computing(gradients: bool = False) -> Iterator[None]:
    """On no more threads than the rest of the library uses."""
    before = torch.get_num_threads()
    limited = thread_count() < before
    if limited:
        torch.set_num_threads(thread_count())
    try:
        with torch.set_grad_enabled(gradients):
            yield
    finally:
        if limited:
            torch.set_num_threads(before)
