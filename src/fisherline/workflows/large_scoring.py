"""Which input is too large to hold, and how it is read in parts for scoring."""

import glob
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fisherline.sources.scans import shard_paths
from fisherline.sources.shards import estimated_cells, tables_of
from fisherline.tables.files import ReadOptions
from fisherline.workflows import scoring
from fisherline.workflows.dataset import Dataset

MOST_CELLS_IN_MEMORY = 3e7


def large_input(path: str | Path) -> list[Path] | None:
    """The files to read in parts: several, or one that is large. None for input that is read whole."""
    path = Path(path)
    if path.is_file():
        return [path] if path.stat().st_size > 2**20 and estimated_cells(path) > MOST_CELLS_IN_MEMORY else None
    if path.is_dir():
        return shard_paths(path) if any(path.glob("*.parquet")) or any(path.glob("*.csv*")) else None
    return shard_paths(path) if glob.has_magic(str(path)) else None


def datasets_for(model: Any, path: str | Path, options: ReadOptions, keep: Sequence[str] = ()) -> Iterator[Dataset]:
    """The file as the model reads it: whole if it is small, or else in parts."""
    paths = None if scoring.is_text_model(model) else large_input(path)
    if paths is None:
        yield scoring.read_for(model, path, options, keep)
        return
    as_text, expected = scoring.reading_hints(model, keep)
    for shard in paths:
        for table in tables_of(shard, options, as_text, expected):
            data = scoring.dataset_for(model, table)
            data.is_part = True
            yield data
