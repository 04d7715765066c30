"""python -m bench [--write] [TEXT ...] runs the workloads whose name or module holds any of the texts."""

import argparse
import importlib
import multiprocessing
import pkgutil
import sys
from concurrent.futures import ProcessPoolExecutor

from bench import harness, table, workloads


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="*", default=[""])
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    arguments = parser.parse_args()
    for module in pkgutil.iter_modules(workloads.__path__):
        importlib.import_module(f"bench.workloads.{module.name}")
    print(*table.HEADER, sep="\n")
    rows = []
    for name, (build, _) in harness.WORKLOADS.items():
        if not any(text.lower() in f"{build.__module__} {name}".lower() for text in arguments.texts):
            continue
        # A process for each workload, so that no peer's threads or memory linger into the next.
        with ProcessPoolExecutor(
            1, multiprocessing.get_context("spawn"), importlib.import_module, (build.__module__,)
        ) as pool:
            try:
                outcome = pool.submit(harness.run, name).result()
            except harness.Unavailable as reason:
                print(f"{name}: skipped, for lack of {reason}", file=sys.stderr)
                continue
        rows.append(table.row(outcome))
        print(rows[-1], flush=True)
        times = (
            f"{peer} {each['seconds']:.3g}" if each else f"{peer} not accurate in time"
            for peer, each in outcome["peers"].items()
        )
        print("  peers:", "; ".join(times), file=sys.stderr)
        if arguments.write:
            table.write(rows, harness.WORKLOADS)
    print("\n" + table.mean_line(rows))


if __name__ == "__main__":
    main()
