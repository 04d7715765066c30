"""Result tables to CSV or Parquet."""

import sys
from pathlib import Path

import polars as pl

from fisherline.errors import InputError
from fisherline.store.atomic import atomic_output

_FORMULA = r"^(\s*[=+\-@].|[\t\r])"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def _as_text(cells: pl.Series) -> pl.Series:
    """An apostrophe before whatever a spreadsheet would run as a formula."""
    risky = (cells.str.contains(f"(?s){_FORMULA}") & ~cells.str.contains(_NUMBER)).fill_null(False)
    return ("'" + cells).zip_with(risky, cells).alias(cells.name) if risky.any() else cells


def write_table(table: pl.DataFrame, path: Path | None) -> None:
    """Parquet if the name says so, or else CSV; standard output without a path."""
    suffix = path.suffix.lower() if path else ""
    if suffix in (".xlsx", ".xls", ".json", ".jsonl", ".gz"):
        raise InputError(f"{path}: results are written as .csv, .tsv or .parquet.")
    if suffix != ".parquet":
        names = _as_text(pl.Series(table.columns))
        table = pl.DataFrame(
            [(_as_text(c) if c.dtype == pl.String else c).alias(n) for c, n in zip(table, names, strict=True)]
        )
    if path is None:
        for start in range(0, max(len(table), 1), 100_000):
            sys.stdout.write(table.slice(start, 100_000).write_csv(include_header=start == 0))
        return
    with atomic_output(path) as stream:
        if suffix == ".parquet":
            table.write_parquet(stream)
        else:
            table.write_csv(stream, separator="\t" if suffix == ".tsv" else ",")
