"""Result tables to CSV or Parquet."""

import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import polars as pl

from fisherline.errors import InputError
from fisherline.store.atomic import atomic_output

_FORMULA = r"^(\s*[=+\-@].|[\t\r])"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def _as_text(cells: pl.Series) -> pl.Series:
    """An apostrophe before whatever a spreadsheet would run as a formula."""
    risky = cells.str.contains(f"(?s){_FORMULA}")
    if not risky.any():
        return cells
    return ("'" + cells).zip_with((risky & ~cells.str.contains(_NUMBER)).fill_null(False), cells).alias(cells.name)


def write_table(table: pl.DataFrame, path: Path | None) -> None:
    """Parquet if the name says so, or else CSV; standard output without a path."""
    write_tables([table], path)


def write_tables(tables: Iterable[pl.DataFrame], path: Path | None) -> None:
    """Tables with the same columns, one under another, with only one in memory at a time."""
    suffix = path.suffix.lower() if path else ""
    if suffix in (".xlsx", ".xls", ".json", ".jsonl", ".gz"):
        raise InputError(f"{path}: results are written as .csv, .tsv or .parquet.")
    if path is None:
        for at, table in enumerate(tables):
            sys.stdout.write(_safe(table).write_csv(include_header=at == 0))
        return
    # Results can be made again, so they need not wait for the disk.
    with atomic_output(path, durable=False) as stream:
        if suffix == ".parquet":
            _write_parquet(iter(tables), stream)
            return
        for at, table in enumerate(tables):
            _safe(table).write_csv(stream, include_header=at == 0, separator="\t" if suffix == ".tsv" else ",")


def _safe(table: pl.DataFrame) -> pl.DataFrame:
    names = _as_text(pl.Series(table.columns))
    return pl.DataFrame(
        [(_as_text(c) if c.dtype == pl.String else c).alias(n) for c, n in zip(table, names, strict=True)]
    )


def _write_parquet(tables: Iterator[pl.DataFrame], stream: BinaryIO) -> None:
    """Polars cannot append to Parquet, so the parts wait in a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="fisherline-") as folder:
        parts = []
        for at, table in enumerate(tables):
            parts.append(Path(folder, f"{at}.arrow"))
            with parts[-1].open("wb") as file:
                table.write_ipc(file)
        pl.concat([pl.scan_ipc(part) for part in parts], how="vertical_relaxed").sink_parquet(stream)
