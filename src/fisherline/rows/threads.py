"""One thread pool for the process, and BLAS held to one thread while the pool works.

BLAS's own threads would spin against ours. Its limit is process-wide, so concurrent fits share one
count and the last to leave restores it.
"""

import functools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from fisherline.rows import forks

T = TypeVar("T")
R = TypeVar("R")

_THREAD_NAME = "fisherline"


def thread_count() -> int:
    """FISHERLINE_NUM_THREADS, or OMP_NUM_THREADS (which joblib sets in its workers), or the usable cores."""
    for name in ("FISHERLINE_NUM_THREADS", "OMP_NUM_THREADS"):
        if (value := os.environ.get(name, "")).isdigit() and int(value) > 0:
            return int(value)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, _THREAD_NAME)


@functools.cache
def _blas_libraries(scipy_loaded: bool) -> list[Any]:
    """The search is slow, so it is repeated only once SciPy has brought its own copy."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _limit_all_threads(library: Any, count: int) -> None:
    """threadpoolctl's `set_num_threads` heeds only the first thread to limit OpenBLAS, and limits MKL per thread."""
    if library.internal_api == "mkl":
        library.dynlib.MKL_Set_Num_Threads(count)
    else:
        getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


class _BlasLimit:
    def __init__(self) -> None:
        # The garbage collector may close a dropped `ordered_map`, and so release, in the middle of another call.
        self.lock = threading.RLock()
        self.holders = 0
        self.original: list[tuple[Any, int]] = []

    def acquire(self) -> None:
        with self.lock:
            if self.holders == 0:
                libraries = _blas_libraries("scipy.linalg" in sys.modules)
                self.original = [(library, library.get_num_threads()) for library in libraries]
                for library in libraries:
                    _limit_all_threads(library, 1)
            self.holders += 1

    def release(self) -> None:
        with self.lock:
            self.holders -= 1
            if self.holders == 0:
                self.restore()

    def restore(self) -> None:
        for library, count in self.original:
            _limit_all_threads(library, count)
        self.original = []


_limit = _BlasLimit()


@contextmanager
def single_blas(wanted: bool = True) -> Iterator[None]:
    if not wanted:
        yield
        return
    limit = _limit
    limit.acquire()
    try:
        yield
    finally:
        limit.release()


def _reset_after_fork() -> None:
    """A child has none of its parent's threads, so it drops their pool and their hold on BLAS."""
    global _limit
    _pool.cache_clear()
    _limit.restore()
    _limit = _BlasLimit()
    forks.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


def _submitted(size: int, function: Callable[..., R], *arguments: Any) -> Future[R]:
    try:
        return _pool(size).submit(function, *arguments)
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
    # Pools close when the main thread ends, and a fit in another thread may outlive it.
    done: Future[R] = Future()
    done.set_result(function(*arguments))
    return done


def ordered_map(function: Callable[[T], R], items: Iterable[T], ahead: int = 1) -> Iterator[R]:
    """`map` on the pool, with `ahead` items queued for each thread. Inside the pool it is a plain `map`."""
    size = thread_count()
    with single_blas():
        if size == 1 or threading.current_thread().name.startswith(_THREAD_NAME):
            yield from map(function, items)
            return
        running: deque[Future[R]] = deque()
        try:
            for item in items:
                running.append(_submitted(size, function, item))
                if len(running) > (1 + ahead) * size:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()


def in_background(function: Callable[[], R]) -> Callable[[], R]:
    """Start on one of the pool's threads, and return the call that waits for the result."""
    size = thread_count()
    if size == 1 or threading.current_thread().name.startswith(_THREAD_NAME):
        result = function()
        return lambda: result
    return _submitted(size, function).result
