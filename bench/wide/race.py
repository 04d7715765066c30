"""Times one cell. The method is that of `bench.harness`, with fewer repeats and a cap that interrupts a peer."""

import signal
from collections.abc import Callable
from contextlib import contextmanager
from typing import NamedTuple

from threadpoolctl import ThreadpoolController

from bench.harness import Contest, timed

_REPEAT_SECONDS = 0.08


class Cell(NamedTuple):
    """`build` runs only if the cell is chosen. Its contest may have no peers, or a function that gives them."""

    row: str
    column: str
    build: Callable[[], Contest]


class TooSlow(BaseException):
    """Not an `Exception`, which a peer might catch."""


@contextmanager
def capped(seconds):
    """Raises `TooSlow` once the time is up and the peer is back from compiled code."""

    def stop(*_):
        raise TooSlow

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _best_time(call, first):
    return min([first, *(timed(call)[0] for _ in range(min(200, int(_REPEAT_SECONDS / first))))])


def time_ours(contest):
    """(seconds, loss). The first call may compile, so it counts only if it is the fastest."""
    first, result = timed(contest.ours)
    return _best_time(contest.ours, min(first, timed(contest.ours)[0])), float(contest.loss(result))


def _time_peer(contest, ladder, optimum, to_beat):
    for call in ladder if isinstance(ladder, list) else [ladder]:
        with capped(min(contest.cap, 0.1 + 2 * to_beat)):
            seconds, result = timed(call)
        loss = float(contest.loss(result))
        if optimum is None or loss - optimum <= contest.tolerance * abs(optimum):
            break
    else:
        raise TooSlow
    seconds = _best_time(call, seconds)
    with ThreadpoolController().limit(limits=1, user_api="blas"):
        return min(seconds, _best_time(call, timed(call)[0])), loss


def time_peers(contest, our_loss):
    """The fastest peer's name, seconds and loss, and the optimum if there is one; or else what became of them."""
    optimum = contest.optimum and min(contest.optimum(), our_loss)
    best = {"seconds": float("inf"), "instead": ""}
    try:
        peers = contest.peers() if callable(contest.peers) else contest.peers
    except TooSlow:
        return best | {"instead": f"peer over {contest.cap:g} s"}
    for name, ladder in peers.items():
        try:
            seconds, loss = _time_peer(contest, ladder, optimum, best["seconds"])
        except TooSlow:
            best["instead"] = f"peer over {contest.cap:g} s"
        except (ValueError, TypeError, MemoryError):
            best["instead"] = best["instead"] or "peer fails"
        else:
            if seconds < best["seconds"]:
                best |= {"name": name, "seconds": seconds, "loss": loss, "optimum": optimum}
    return best


def entry(contest, seconds, loss, peer):
    """The cell's text: a ratio, or our time where no peer finished."""
    if "name" not in peer:
        time = f"{seconds:.1f} s" if seconds > 0.0995 else f"{seconds * 1000:.2g} ms"
        return f"{time}, {peer['instead']}".rstrip(", ")
    if peer["optimum"] is None:
        accurate = loss <= peer["loss"] + contest.tolerance
    else:
        optimum = min(peer["optimum"], peer["loss"])
        accurate = loss - optimum <= contest.tolerance * abs(optimum)
    ratio = peer["seconds"] / seconds
    text = f"{ratio:.1f}" if ratio < 9.95 else f"{ratio:.0f}"
    return text if accurate else f"{text}, less accurate"
