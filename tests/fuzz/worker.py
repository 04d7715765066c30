"""Runs cases in a process that may crash, hang or fill memory."""

import contextlib
import multiprocessing
import os
import random
import resource
import signal
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

from fisherline import limits
from fisherline.errors import InputError
from tests.fuzz import models, readers

TARGETS = readers.TARGETS | models.TARGETS
TURN_SECONDS, MOST_CPU_SECONDS, MOST_WAIT_SECONDS = 0.5, 2, 120
MOST_GROWTH_MB, MOST_BYTES = 500, 6 << 30


class TooSlow(BaseException):
    pass


def interrupt(_, frame):
    starting_up = ("/numba/", "<frozen importlib")
    if any(word in each.f_code.co_filename for each, _ in traceback.walk_stack(frame) for word in starting_up):
        signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
    else:
        raise TooSlow


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def outcome_of(target, path):
    """Whether it was accepted or refused, or else what went wrong and where; and the exception's words."""
    try:
        signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
        try:
            target.use(path)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    except InputError:
        return "refused", ""
    except BaseException as error:  # Polars panics with one that is no Exception
        frames = traceback.extract_tb(error.__traceback__)
        last = ([frame for frame in frames if "/fisherline/" in frame.filename] or frames)[-1]
        place = f"{last.filename.rpartition('/fisherline/')[2]}:{last.lineno}"
        return f"{type(error).__name__} at {place}", repr(str(error)[:120])
    return "accepted", ""


def work(pipe, current, seed, folder):
    """For each request, cases from a number on: for a turn, or up to the first find."""
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    signal.signal(signal.SIGPROF, interrupt)
    warnings.simplefilter("ignore")
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    os.chdir(folder)
    limits.MAX_COLUMNS = 1000  # a column costs a millisecond, so a sound but wide table would pass for a find
    while True:
        (name, current.value, known), outcomes, start = pipe.recv(), Counter(), time.process_time()
        while True:
            damage = TARGETS[name].write(Path("case"), random.Random(f"{seed} {name} {current.value}"))
            before, (outcome, words) = peak_mb(), outcome_of(TARGETS[name], Path("case"))
            if outcome.startswith("TooSlow"):  # unless most of the time went on compiling
                outcome, words = outcome_of(TARGETS[name], Path("case"))
            outcome = "memory" if peak_mb() > before + MOST_GROWTH_MB else outcome
            outcomes[outcome] += 1
            if outcome not in known or outcome == "memory" or time.process_time() > start + TURN_SECONDS:
                break
            current.value += 1
        pipe.send((outcomes, f"{words} {damage}", time.process_time() - start))


class Worker:
    def __init__(self, *arguments):
        self.context = multiprocessing.get_context("spawn")
        self.arguments, self.process = (self.context.RawValue("q"), *arguments), None

    def run(self, name, first, known):
        """The count of each outcome, words on the last case, and the seconds of CPU."""
        if self.process is None:
            self.pipe, other_end = self.context.Pipe()
            self.process = self.context.Process(target=work, args=(other_end, *self.arguments))
            self.process.start()
            other_end.close()
        current = self.arguments[0]
        current.value = first
        self.pipe.send((name, first, known))
        # A second at a time, so that a pause of the whole run is not taken for a hang.
        answered = any(self.pipe.poll(1) for _ in range(MOST_WAIT_SECONDS))
        with contextlib.suppress(EOFError):
            if answered:
                result = self.pipe.recv()
                if "memory" in result[0]:
                    self.stop()
                return result
        self.stop()
        return +Counter({"lost": current.value - first, "crash" if answered else "hang": 1}), "", MOST_CPU_SECONDS

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.join()
        self.process = None
