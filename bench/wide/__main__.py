"""python -m bench.wide [TEXT ...] runs the cells whose "family: row: column" matches any of the regular expressions."""

import argparse
import importlib
import json
import pkgutil
import re
import warnings
from pathlib import Path

from joblib.externals.loky import get_reusable_executor

from bench.harness import Unavailable
from bench.wide import families, page, race
from fisherline.errors import InputError


def run(name, cell, known_peers):
    try:
        contest = cell.build()
        seconds, loss = race.time_ours(contest)
    except InputError as reason:
        print(f"{name}: refused. {reason}")
        return "refused"
    except Unavailable as reason:
        print(f"{name}: skipped, for lack of {reason}")
        return ""
    if name not in known_peers:
        known_peers[name] = race.time_peers(contest, loss)
    contest.close()
    peer = known_peers[name]
    text = race.entry(contest, seconds, loss, peer)
    detail = f"ours {seconds * 1000:.3g} ms"
    if "name" in peer:
        detail += f", {peer['name']} {peer['seconds'] * 1000:.3g} ms; {contest.measure} {loss:.4g} / {peer['loss']:.4g}"
    print(f"{name}: {text} ({detail})", flush=True)
    return text


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="*", default=[""])
    parser.add_argument("--write", action="store_true", help="update docs/performance-wide.md")
    parser.add_argument("--peers", type=Path, help="while tuning: a file that keeps the peers' times between runs")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    wanted = re.compile("|".join(arguments.texts), re.IGNORECASE)
    kept = arguments.peers
    known_peers = json.loads(kept.read_text()) if kept and kept.exists() else {}
    for found in pkgutil.iter_modules(families.__path__):
        module = importlib.import_module(f"{families.__name__}.{found.name}")
        entries, order = {}, []
        for cell in module.cells():
            order.append(cell[:2])
            if wanted.search(name := f"{found.name}: {cell.row}: {cell.column}"):
                entries[cell[:2]] = run(name, cell, known_peers)
                if kept:
                    kept.write_text(json.dumps(known_peers))
        if any(entries.values()):
            print(f"\n{page.table(entries)}")
            if arguments.write:
                page.write(found.name, module.__doc__.splitlines()[0].rstrip("."), entries, order)
    # Workers left by a peer's n_jobs would keep this process from ending.
    get_reusable_executor(reuse=True).shutdown(kill_workers=True)


if __name__ == "__main__":
    main()
