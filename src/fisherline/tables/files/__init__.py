"""Files to typed columns. docs/files.md describes what is accepted and how doubts are settled."""

from fisherline.tables.files.columns import typed_like
from fisherline.tables.files.reader import read_table
from fisherline.tables.files.table import BadCell, ReadOptions, Table, column_key

__all__ = ["BadCell", "ReadOptions", "Table", "column_key", "read_table", "typed_like"]
