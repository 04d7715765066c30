"""python -m bench.large_files [GIGABYTES] times fits on Parquet shards against just reading them, with peak memory."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl

from bench import data

_SHARD_ROWS, _WIDTH = 250_000, 100
_RUNS = {
    "read": "import polars, pathlib\nfor f in sorted(pathlib.Path().glob('*.parquet')): polars.read_parquet(f)",
    "LDA": "import fisherline as f; f.LinearDiscriminantAnalysis().fit(f.scan('*.parquet', 'label'))",
    "logistic": "import fisherline as f; f.LogisticRegression().fit(f.scan('*.parquet', 'label'))",
}
_TIMED = "import time, polars{warm}; start = time.perf_counter()\n{code}\nprint(time.perf_counter() - start)"
_WARM = "; import fisherline as f; f.LinearDiscriminantAnalysis().fit([[0.], [1], [3], [5]], [0, 0, 1, 1])"


def measured(arguments, folder):
    """(what the process printed, its seconds, its peak resident MB)."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {arguments}")
    return printed, time.perf_counter() - start, usage.ru_maxrss / 1024


def write_shards(folder, gigabytes):
    X, y = data.dense(_SHARD_ROWS, _WIDTH, 2)
    written = shard = 0
    while written < gigabytes * 1e9:
        path = Path(folder, f"part-{shard}.parquet")
        pl.DataFrame(X * (1 + shard / 1000)).with_columns(label=y).write_parquet(path, row_group_size=50_000)
        written, shard = written + path.stat().st_size, shard + 1
    print(f"{written / 1e9:.1f} GB in {shard} shards, {shard * _SHARD_ROWS:,} rows of {_WIDTH} columns")


def main():
    with tempfile.TemporaryDirectory() as folder:
        # A child's peak memory starts from its parent's, so the shards are written in a process of their own.
        code = (
            f"from bench.large_files import write_shards; write_shards({folder!r}, {float((sys.argv[1:] or [8])[0])})"
        )
        subprocess.run([sys.executable, "-c", code], check=True)
        os.sync()
        for name, code in _RUNS.items():
            printed, _, peak = measured(["-c", _TIMED.format(warm=_WARM * (name != "read"), code=code)], folder)
            print(f"{name}: {float(printed):.1f} s, peak {peak:.0f} MB", flush=True)
        _, seconds, peak = measured(["-m", "fisherline", "fit", "*.parquet", "-t", "label"], folder)
        print(f"fisherline fit, whole process: {seconds:.1f} s, peak {peak:.0f} MB")


if __name__ == "__main__":
    main()
