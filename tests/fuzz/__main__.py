"""Feeds damaged input to the readers and the model loader: `python -m tests.fuzz --seconds 60 --seed 0 [TARGET...]`.

Anything but success or `InputError` is a find: another exception, a crash, a hang, or a case that takes too much
time or memory. The first input of each find is kept in --out. A case depends only on the seed, its target and its
number. To catch kernels that leave their arrays, set NUMBA_BOUNDSCHECK=1 and an empty NUMBA_CACHE_DIR.
"""

import argparse
import os
import shutil
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from tests.fuzz.worker import TARGETS, Worker

# The outcomes of the cases just before a crash are lost.
FINE = {"accepted", "refused", "lost"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"prefixes of: {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=float, default=60, help="of CPU, shared equally among the targets")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("build/fuzz"))
    options = parser.parse_args()
    os.environ.setdefault("POLARS_MAX_THREADS", "1")
    names = [name for name in TARGETS if name.startswith(tuple(options.targets) or "")]
    options.out.mkdir(parents=True, exist_ok=True)
    outcomes, seconds = defaultdict(Counter), dict.fromkeys(names, 0.0)
    with tempfile.TemporaryDirectory() as folder:
        worker = Worker(options.seed, folder)
        try:
            while sum(seconds.values()) < options.seconds:
                name = min(names, key=seconds.get)
                known = FINE | outcomes[name].keys()
                counts, words, spent = worker.run(name, outcomes[name].total(), known)
                seconds[name] += spent
                outcomes[name] += counts
                for find in counts.keys() - known:
                    kept = options.out / f"{name}-{options.seed}-{outcomes[name].total() - 1}"
                    shutil.copy(Path(folder, "case"), kept)
                    print(f"{kept.name}: {find} {words}", flush=True)
        finally:
            worker.stop()
    finds = {name: len(outcomes[name].keys() - FINE) for name in names}
    for name in names:
        cases = f"{outcomes[name].total():7} cases {outcomes[name]['refused']:7} refused"
        print(f"{name:16} {cases} {seconds[name]:6.1f} s {finds[name]:3} finds")
    return any(finds.values())


if __name__ == "__main__":
    raise SystemExit(main())
