"""Fits in several threads and processes, after a fork, and where compiled code cannot be kept."""

import errno
import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import joblib
import numpy as np
import pandas as pd
import pytest
from numba.core import caching, config
from numba.core.compiler_lock import global_compiler_lock
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import fisherline as fl
from fisherline.compiled import jit
from fisherline.compiled.jit import Data
from fisherline.rows import forks
from fisherline.rows.threads import ordered_map, single_blas
from fisherline.store.persistent import Deferred
from fisherline.tables.files import read_table
from tests.support import blobs, mixed_frame

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore::fisherline.DataWarning", "ignore:.*fork"
)
needs_fork = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")

MODELS = [
    fl.LinearDiscriminantAnalysis,
    fl.QuadraticDiscriminantAnalysis,
    fl.LogisticRegression,
    lambda: fl.SGDClassifier(max_iter=2, random_state=0),
    lambda: fl.OneVsOneClassifier(fl.LinearDiscriminantAnalysis()),
    fl.NaiveBayes,
]
JOBS = range(len(MODELS))


def fitted_scores(job):
    """On enough rows to use the pool. The last job has a pandas frame with a category, and all have named classes."""
    X, y = blobs(20_000, 40, seed=job)
    if job == JOBS[-1]:
        X = pd.DataFrame(X).assign(shop=np.array(["x", "y"])[y % 2])
    return MODELS[job]().fit(X, np.array(["a", "b", "c"])[y].tolist()).decision_function(X)[::500]


def blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


@pytest.fixture(scope="module")
def expected():
    return [fitted_scores(job) for job in JOBS]


@pytest.fixture(autouse=True)
def _two_threads_each(expected, monkeypatch):
    monkeypatch.setenv("FISHERLINE_NUM_THREADS", "2")
    with threadpool_limits(2, "blas"):
        yield
        assert blas_threads() == {2}


def test_fits_in_threads(expected):
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(fitted_scores, [*JOBS] * 2)), expected * 2)


def test_one_model_scores_in_threads():
    X, y = blobs(20_000, 40)
    model, twin = (fl.LinearDiscriminantAnalysis().fit(X, y) for _ in range(2))
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(model.transform, [X] * 4)), [twin.transform(X)] * 4)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_fits_under_joblib(expected, backend):
    jobs = (joblib.delayed(MODELS[0]().fit)(*blobs(20_000, 40)) for _ in range(2))
    for model in joblib.Parallel(2, backend=backend, timeout=300)(jobs):
        assert_array_equal(model.decision_function(blobs(20_000, 40)[0])[::500], expected[0])


def test_any_thread_can_limit_blas_and_the_last_to_leave_restores_it():
    def hold(pause):
        with single_blas():
            pause()

    with ExitStack() as stack, single_blas():
        stack.enter_context(elsewhere(hold))
    assert blas_threads() == {2}
    with elsewhere(hold):
        assert blas_threads() == {1}


def test_blas_is_restored_after_a_failure():
    X, y = blobs(20_000, 40)
    X[-1, 0] = np.nan
    with pytest.raises(fl.InputError):
        fl.LogisticRegression().fit(X, y)
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda value: 1 / value, [1, 0, 1, 1, 1, 1, 1]))
    assert blas_threads() == {2}


def in_a_fork(function, *arguments):
    with multiprocessing.get_context("fork").Pool(1) as pool:
        return pool.apply_async(function, arguments).get(60)


def all_scores():
    return [fitted_scores(job) for job in JOBS], blas_threads()


@contextmanager
def elsewhere(work):
    """Runs `work(pause)` in another thread. The block starts at its first pause, which is over when the block ends."""
    started, finished = threading.Event(), threading.Event()

    def pause(seconds=None):
        started.set()
        return not finished.wait(seconds)

    thread = threading.Thread(target=work, args=[pause])
    thread.start()
    started.wait()
    try:
        yield
    finally:
        finished.set()
        thread.join()


@needs_fork
def test_a_fork_while_another_thread_fits(expected):
    def keep_fitting(pause):
        while pause(0):
            fitted_scores(2)

    with elsewhere(keep_fitting):
        found, threads = in_a_fork(all_scores)
    assert_array_equal(found, expected)
    assert threads == {2}


@needs_fork
def test_what_needs_polars_after_a_fork_says_so(monkeypatch, tmp_path):
    monkeypatch.setattr(forks, "_PATIENCE_SECONDS", 0.1)
    (tmp_path / "a.csv").write_text("x\n1\n")
    data = mixed_frame()
    model = fl.LinearDiscriminantAnalysis().fit(*data)

    def attempt():
        for call in (lambda: read_table(tmp_path / "a.csv"), model.summary, lambda: model.fit(*data)):
            with pytest.raises(fl.InputError, match="forked after using it"):
                call()

    child = multiprocessing.get_context("fork").Process(target=attempt)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def needs_every_lock():
    with global_compiler_lock, ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: Deferred(int, "7").value).result(), blas_threads()


@needs_fork
def test_a_fork_while_another_thread_holds_locks():
    def compile_then_wait(pause):
        with single_blas(), global_compiler_lock:
            pause(0.3)
        pause()

    with elsewhere(lambda pause: Deferred(pause).value), elsewhere(compile_then_wait):
        assert in_a_fork(needs_every_lock) == (7, {2})


def test_work_goes_on_after_the_main_thread_ends():
    script = """
import threading
from fisherline.rows.threads import ordered_map
threading.Thread(target=lambda: (threading.main_thread().join(), print(sum(ordered_map(abs, range(5)))))).start()
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60).stdout == "10\n"


def corner(X: Data) -> float:
    return X[0, 0]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    return lambda: sorted(tmp_path.rglob("*.nb?"))


def test_signatures_and_versions_share_no_cache_file(cache, monkeypatch):
    for version, dtype in [("1", float), ("1", np.float32), ("2", float), ("2", float)]:
        monkeypatch.setattr(jit, "__version__", version)
        assert jit.kernel(corner)(np.full((1, 1), 3, dtype)) == 3
    assert [path.suffix for path in cache()] == [".nbc", ".nbi"] * 3


def test_a_damaged_cache_is_mended(cache):
    jit.kernel(corner)(np.ones((1, 1)))
    for path in cache():
        path.write_bytes(path.read_bytes()[:100])
    assert [jit.kernel(corner)(np.ones((1, 1))) for _ in range(2)] == [1, 1]
    assert min(path.stat().st_size for path in cache()) > 100


@pytest.mark.parametrize("failing", ["tempfile.TemporaryFile", "os.replace"], ids=["read-only", "full"])
def test_kernels_run_where_nothing_can_be_written(cache, monkeypatch, failing):
    def refuse(*_, **__):
        raise OSError(errno.EROFS, "cannot write")

    monkeypatch.setattr(f"{caching.__name__}.{failing}", refuse)
    assert jit.kernel(corner)(np.ones((1, 1))) == 1
    assert not cache()
