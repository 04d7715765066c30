"""Parquet and JSON Lines, whose columns come with names and types."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from fisherline.tables.files.columns import tidied, typed_columns
from fisherline.tables.files.content import Content, decode
from fisherline.tables.files.numbers import narrowed, without_nan
from fisherline.tables.files.table import Reading, Table, distinct_names, place


def read_parquet(content: Content, reading: Reading) -> Table:
    scan = pl.scan_parquet(content.origin, glob=False, hive_partitioning=False)
    reading.check_width(len(scan.collect_schema()))
    return typed_table(scan.collect(), reading)


def typed_table(frame: pl.DataFrame, reading: Reading) -> Table:
    """The writer chose these types, so text that looks like numbers stays text."""
    columns = [
        tidied(column, reading) if column.dtype == pl.String else column for column in _plain_columns(frame, reading)
    ]
    return reading.table(columns, True, None)


def read_json_lines(content: Content, reading: Reading) -> Table:
    text = decode(content.read(), reading).replace("\r\n", "\n").replace("\r", "\n")
    lines = enumerate(map(str.strip, text.split("\n")), 1)
    numbered = [(number, line) for number, line in lines if line and not line.startswith(("#", "//", "```"))]
    try:
        frame = _objects([line for _, line in numbered], reading)
    except pl.exceptions.PolarsError:
        # Python also takes the NaN and Infinity that it writes, and can say which line is at fault.
        rewritten = [_standard_json(number, line, reading) for number, line in numbered]
        try:
            frame = _objects(rewritten, reading)
        except pl.exceptions.PolarsError as error:
            raise reading.error(f"its objects do not make a table ({first_line(error)}).") from error
    places = pl.Series("line", [number for number, _ in numbered])
    columns = [narrowed(column) for column in _plain_columns(frame, reading)]
    return reading.table(typed_columns(columns, reading, lambda row: place(places, row)), True, places)


def _objects(lines: list[str], reading: Reading) -> pl.DataFrame:
    def width(fields: Mapping[str, Any]) -> int:
        return sum(width(dtype.to_schema()) if dtype == pl.Struct else 1 for dtype in fields.values())

    data = "\n".join(lines).encode()
    schema = pl.scan_ndjson(data, infer_schema_length=None).collect_schema()
    reading.check_spread(len(lines), width(schema), len(data))
    return pl.read_ndjson(data, schema=schema)


def _standard_json(number: int, line: str, reading: Reading) -> str:
    try:
        record = json.loads(line, parse_constant=str)
    except json.JSONDecodeError as error:
        problem = f"this is not one whole JSON object ({error.msg} at character {error.colno})."
        raise reading.error(problem, f"line {number}") from error
    except (ValueError, RecursionError) as error:
        raise reading.error("a number here is too long, or the nesting too deep.", f"line {number}") from error
    if not isinstance(record, dict):
        raise reading.error("JSON Lines needs one object on each line, and this is not one.", f"line {number}")
    return json.dumps(record)


def first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:200]


def _plain_columns(frame: pl.DataFrame, reading: Reading) -> list[pl.Series]:
    columns = [flat for column in frame.get_columns() for flat in _flattened(column, reading)]
    names = distinct_names([column.name for column in columns], reading)
    return [_plain(column.alias(name), reading) for column, name in zip(columns, names, strict=True)]


def _flattened(column: pl.Series, reading: Reading) -> Iterator[pl.Series]:
    if column.dtype == pl.Struct:
        for member in column.struct.unnest():
            yield from _flattened(member.alias(f"{column.name}.{member.name}"), reading)
    elif column.dtype.is_nested() or column.dtype == pl.Binary:
        reading.remark("left out, because lists and binary data are not read.", column.name)
    else:
        yield column


def _plain(column: pl.Series, reading: Reading) -> pl.Series:
    """The column in one of the types that a `Table` holds."""
    dtype = column.dtype
    if dtype == pl.Duration:
        reading.remark("durations were read as seconds.", column.name)
        column = column.dt.total_microseconds() / 1e6
    elif dtype.is_numeric() and not dtype.is_integer():
        column = column if dtype == pl.Float32 else column.cast(pl.Float64)
        column = column if reading.keeps_nan and not reading.stays_text(column.name) else without_nan(column)
    elif isinstance(dtype, pl.Datetime) and dtype.time_zone:
        reading.remark("times with a zone were converted to UTC.", column.name)
        column = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    elif dtype in (pl.Categorical, pl.Time, pl.Null):
        column = column.cast(pl.String)
    return narrowed(column).cast(pl.String) if reading.stays_text(column.name) else column
