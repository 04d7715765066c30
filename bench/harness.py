"""Times us and each peer on one workload, in one process, at equal accuracy."""

import ctypes
import gc
import re
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from joblib.externals.loky import get_reusable_executor
from threadpoolctl import threadpool_limits

WORKLOADS = {}


class Unavailable(Exception):
    """The workload's data or peer is not on this machine."""


@dataclass
class Contest:
    """`loss` turns anyone's result into a figure named `measure`, where lower is better.

    A peer is a call, or a list of calls from its loosest tolerance to its tightest. With an `optimum`,
    everyone must come within `tolerance` of it, relatively. Without one, our loss may exceed the
    fastest peer's by at most `tolerance`. A peer is dropped once a call has taken over `cap` seconds.
    A result with a `seconds` attribute has timed itself, as a peer in another language must.
    """

    ours: Callable
    peers: dict
    loss: Callable
    measure: str
    tolerance: float = 1e-6
    optimum: Callable | None = None
    cap: float = 30
    in_process: bool = True
    close: Callable = lambda: None


def workload(name, target):
    """Register a function that builds a `Contest`. `target` is the least ratio that counts."""

    def register(build):
        WORKLOADS[name] = build, target
        return build

    return register


def _memory(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def timed(call):
    start = time.perf_counter()
    result = call()
    return getattr(result, "seconds", time.perf_counter() - start), result


def measured(call):
    """(seconds, MB of resident memory added at the peak or None, result)."""
    gc.collect()
    before = None
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before = _memory("VmRSS")
    seconds, result = timed(call)
    return seconds, before and _memory("VmHWM") - before, result


def best_time(call, first):
    """The best of the calls that fit in about two seconds, after the one that took `first`."""
    if first > 8:
        return first
    return min(first, *(timed(call)[0] for _ in range(max(1, min(2000, int(2 / first))))))


def _peer_result(contest, ladder, optimum, to_beat):
    """The first rung that is accurate enough, at its better thread setting."""
    for call in ladder if isinstance(ladder, list) else [ladder]:
        seconds, peak, result = measured(call)
        loss = contest.loss(result)
        if optimum is None or loss - optimum <= contest.tolerance * abs(optimum):
            break
        if seconds > min(contest.cap, 1.5 * to_beat):
            return None
    else:
        return None
    # A peer that is several times slower than another is not worth timing exactly.
    if seconds < min(3 * to_beat, 40):
        usual = best_time(call, seconds)
        with threadpool_limits(1, user_api="blas"):
            single = timed(call)[0] if contest.in_process else usual
            seconds = min(usual, best_time(call, single) if single < 1 else single)
    return {"seconds": seconds, "peak": peak, "loss": loss}


def run(name):
    build, target = WORKLOADS[name]
    warnings.simplefilter("ignore")
    contest = build()
    first = timed(contest.ours)[0]
    seconds, peak, result = measured(contest.ours)
    ours = {
        "seconds": best_time(contest.ours, seconds),
        "peak": peak,
        "loss": contest.loss(result),
        "first": first,
    }
    optimum = contest.optimum and min(contest.optimum(), ours["loss"])
    peers = {}
    for peer, ladder in contest.peers.items():
        to_beat = min((each["seconds"] for each in peers.values() if each), default=float("inf"))
        peers[peer] = _peer_result(contest, ladder, optimum, to_beat)
    contest.close()
    # Workers left by a peer's n_jobs would keep this process from ending.
    get_reusable_executor(reuse=True).shutdown(kill_workers=True)
    finished = {peer: each for peer, each in peers.items() if each}
    fastest = min(finished, key=lambda peer: finished[peer]["seconds"], default=None)
    if optimum is None:
        accurate = ours["loss"] <= finished[fastest]["loss"] + contest.tolerance
    else:
        # A peer that ends lower than our tightest fit would show that fit not to be the optimum.
        optimum = min([optimum, *(each["loss"] for each in finished.values())])
        for each in (ours, *finished.values()):
            each["loss"] = (each["loss"] - optimum) / abs(optimum)
        accurate = ours["loss"] <= contest.tolerance
    if not contest.in_process:
        for each in (ours, *finished.values()):
            each["peak"] = None
    outcome = {
        "name": name,
        "target": target,
        "measure": contest.measure,
        "accurate": bool(accurate),
        "cap": contest.cap,
    }
    return outcome | {"ours": ours, "peers": peers, "fastest": fastest}
