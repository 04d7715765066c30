"""Progress bars on standard error, off unless the caller asks for them."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_QUIET_SECONDS = 0.5
_wanted = ContextVar("progress", default=False)


@contextmanager
def show_progress(wanted: bool = True) -> Iterator[None]:
    """Inside this block, work that lasts over half a second draws a bar."""
    token = _wanted.set(wanted)
    try:
        yield
    finally:
        _wanted.reset(token)


def tracked(steps: Iterable[T], label: str, total: int | None) -> Iterable[T]:
    """The steps, counted on a bar. Of nested loops, only the outermost draws."""
    return _drawn(iter(steps), label, total) if _wanted.get() else steps


def _drawn(steps: Iterator[T], label: str, total: int | None) -> Iterator[T]:
    deadline = time.monotonic() + _QUIET_SECONDS
    _wanted.set(False)
    try:
        done = 0
        for step in steps:
            yield step
            done += 1
            if time.monotonic() > deadline:
                break
        else:
            return
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(file=sys.stderr), transient=True, redirect_stdout=False) as bars:
            yield from bars.track(steps, total=total, completed=done, description=label)
    finally:
        _wanted.set(True)
