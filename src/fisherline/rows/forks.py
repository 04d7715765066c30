"""A forked process has none of its parent's other threads: not those that held locks, nor those of Polars."""

import functools
import sys
import threading
from typing import Any

from fisherline.errors import InputError

_LOCK = type(threading.Lock())
_PATIENCE_SECONDS = 5

_polars_in_doubt = False


def check_polars() -> None:
    """Call before a Polars query. Once a parent has run one, its child's would wait for ever."""
    global _polars_in_doubt
    if not _polars_in_doubt:
        return
    import polars as pl

    # A query simpler than this might run without Polars' threads.
    frame = pl.DataFrame({"key": ["a", "b"] * 50, "value": [0.5] * 100})
    probe = threading.Thread(target=lambda: frame.fill_nan(None).group_by("key").len(), daemon=True)
    probe.start()
    probe.join(_PATIENCE_SECONDS)
    if probe.is_alive():
        raise InputError(
            "This needs Polars, which cannot work in a process that was forked after using it. "
            'Start the workers with joblib, or with multiprocessing.get_context("spawn").'
        )
    _polars_in_doubt = False


def after_fork() -> None:
    global _polars_in_doubt
    _polars_in_doubt = "polars" in sys.modules
    for name, module in list(sys.modules.items()):
        if name.startswith("fisherline."):
            _renew_locks(module)


def _renew_locks(module: Any) -> None:
    """The module's own, and the one that Python 3.11 gives each `cached_property`."""
    for name, value in list(vars(module).items()):
        if isinstance(value, _LOCK):
            setattr(module, name, threading.Lock())
        elif isinstance(value, type) and value.__module__ == module.__name__:
            for member in vars(value).values():
                if isinstance(member, functools.cached_property) and "lock" in vars(member):
                    vars(member)["lock"] = threading.RLock()
