"""LIBSVM's sparse format: a label, then index:value pairs."""

import re
from dataclasses import replace

import polars as pl

from fisherline import limits
from fisherline.tables.files.columns import typed_columns
from fisherline.tables.files.content import Content, decode
from fisherline.tables.files.table import Reading, Table, place, shown

_LINES_IN_BATCH = 20_000
_LINE = re.compile(r"[^\s:,;\"]+(?:,\d+)*(?:[ \t]+qid:\d+)?((?:[ \t]+\d+:[^\s:,;]+)*)\s*")
_CLOCK_TIME = re.compile(r"\s*\d\d?:\d\d")


def looks_like_libsvm(head: str) -> bool:
    """Whether the first line that has more than a label has pairs. A lone 10:30 is a time of day."""
    for line in head.splitlines():
        # The head may end in the middle of a pair.
        match = _LINE.match(line.partition("#")[0].strip() or "0")
        if not match or (match.end() < len(match.string) and match[1].count(":") < 2):
            return False
        if match[1] and not _CLOCK_TIME.fullmatch(match[1]):
            return True
    return False


def read_libsvm(content: Content, reading: Reading) -> Table:
    import numpy as np
    from scipy.sparse import csr_array

    text = pl.Series(decode(content.read(), reading).splitlines())
    rows = (
        pl.DataFrame({"tokens": text.str.replace("#.*", "").str.extract_all(r"\S+")})
        .with_row_index("line", offset=1)
        .filter(pl.col("tokens").list.len() > 0)
    )
    if text.str.contains("qid:", literal=True).any():
        reading.notes.append("The query numbers (qid) were left out.")
        rows = rows.with_columns(pl.col("tokens").list.filter(~pl.element().str.starts_with("qid:")))
    places, labels = rows["line"], rows["tokens"].list.first().alias("label")
    for row in labels.str.contains("[:,]").arg_true().head(1):
        raise reading.error(f"a line must start with one label, not {shown(labels[row])}.", place(places, row))

    pairs = pl.concat([_pairs(batch, reading) for batch in rows.iter_slices(_LINES_IN_BATCH)])
    indices = pairs["index"].to_numpy()
    first_index = int(indices.min(initial=1))
    if first_index == 0:
        reading.notes.append("Index 0 occurs, so the features are counted from 0.")
    starts = np.zeros(rows.height + 1, np.int32 if len(indices) < 2**31 else np.int64)
    np.cumsum(rows["tokens"].list.len().to_numpy() - 1, out=starts[1:])
    features = csr_array(
        (pairs["value"].to_numpy(writable=True), indices - first_index, starts),
        shape=(rows.height, int(indices.max(initial=0)) + 1 - first_index),
    )
    if not features.has_canonical_format:
        repeats = pairs.filter(pl.struct("line", "index").is_duplicated())
        for line, index in repeats.select("line", "index").head(1).rows():
            raise reading.error(f"index {index} occurs twice.", f"line {line}")
        features.sum_duplicates()  # none are left, so this only sorts
    table = reading.table(typed_columns([labels], reading, lambda row: place(places, row)), True, places)
    return replace(table, sparse=features, first_index=first_index)


def _pairs(rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    token = pl.col("tokens")
    parts = token.str.splitn(":", 2).struct
    pairs = (
        rows.lazy()
        .filter(token.list.len() > 1)
        .with_columns(token.list.slice(1))
        .explode("tokens")
        .with_columns(
            index=parts.field("field_0").cast(pl.UInt64, strict=False),
            value=parts.field("field_1").cast(pl.Float64, strict=False).fill_nan(None),
        )
        .collect()
    )
    is_usable = (pl.col("index") <= limits.MAX_SPARSE_COLUMNS) & pl.col("value").is_not_null()
    for line, text, index, value in pairs.filter(~is_usable.fill_null(False)).head(1).rows():
        if index is None or value is None:
            raise reading.error(f"{shown(text)} is not a pair of an index and a number.", f"line {line}")
        raise reading.error(f"index {index:,} is above the limit of {limits.MAX_SPARSE_COLUMNS:,}.", f"line {line}")
    return pairs.select("line", pl.col("index").cast(pl.Int32), "value")
