"""Weka's ARFF: declared attributes, then dense or sparse rows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from fisherline import limits
from fisherline.errors import counted, listing
from fisherline.tables.files.columns import typed_like
from fisherline.tables.files.content import Content, decode
from fisherline.tables.files.table import BadCell, Reading, Table, distinct_names, place, shown

# Nothing here gives back what it has matched, so no line is searched twice.
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s++({_QUOTED}|[^\s{{]+)\s*+(.+)", re.IGNORECASE)
_CELL = re.compile(rf"\s*+((?:\d++\s++)?(?:{_QUOTED})\s*+|[^,]*+),")
_BEFORE_COMMENT = re.compile(rf"(?:\\.|{_QUOTED}|[^%]|(?<=\S)%)*+")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_NUMERIC = ("numeric", "real", "integer")
_JAVA_DATE_PARTS = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMM": "%b",
    "MM": "%m",
    "dd": "%d",
    "HH": "%H",
    "mm": "%M",
    "ss": "%S",
}


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: str
    levels: tuple[str, ...] = ()
    date_format: str = ""

    @property
    def implied(self) -> str | None:
        """The value that a sparse row leaves out."""
        return "0" if self.kind in _NUMERIC else next(iter(self.levels), None)


def read_arff(content: Content, reading: Reading) -> Table:
    text = decode(content.read(), reading)
    lines = _statements(text)
    attributes = []
    for number, line in lines:
        if line.lower().startswith("@data"):
            break
        if not line.lower().startswith("@relation"):
            attributes.append(_attribute(line, reading, f"line {number}"))
            reading.check_width(len(attributes))
    data = list(lines)
    reading.check_spread(len(data), len(attributes), len(text))
    rows = {number: _row(line, attributes, reading, f"line {number}") for number, line in data}
    if not rows:
        raise reading.error("it has no rows of data under an @data line.")
    places = pl.Series("line", list(rows))
    names = distinct_names([attribute.name for attribute in attributes], reading)
    try:
        columns = [
            _typed(pl.Series(name, cells, pl.String), attribute, reading)
            for name, cells, attribute in zip(names, zip(*rows.values(), strict=True), attributes, strict=True)
        ]
    except BadCell as error:
        raise reading.error(str(error), place(places, error.row)) from error
    return reading.table(columns, True, places)


def _statements(text: str) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if "%" in line and (match := _BEFORE_COMMENT.match(line)):
            line = match[0]
        if line.strip():
            yield number, line.strip()


def _cells(text: str) -> list[str]:
    if "'" not in text and '"' not in text:
        return [cell.strip() for cell in text.split("," if "," in text else "\t")]
    return [cell.strip() for cell in _CELL.findall(text + ",")]


def _unquoted(cell: str) -> str:
    if len(cell) < 2 or cell[0] not in "'\"" or cell[-1] != cell[0]:
        return cell
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), cell[1:-1]).strip()


def _attribute(line: str, reading: Reading, where: str) -> _Attribute:
    match = _ATTRIBUTE.fullmatch(line)
    if not match:
        raise reading.error(f"expected @attribute or @data, but found {shown(line)}.", where)
    name, declared = _unquoted(match[1]), match[2]
    if declared.startswith("{") and declared.endswith("}"):
        levels = tuple(dict.fromkeys(map(_unquoted, _cells(declared[1:-1]))))
        if len(levels) > limits.MAX_LEVELS:
            problem = f"{name!r} has {len(levels):,} levels, and the limit is {limits.MAX_LEVELS:,}."
            raise reading.error(problem, where)
        return _Attribute(name, "nominal", levels)
    kind, *rest = declared.split(maxsplit=1)
    if kind.lower() not in (*_NUMERIC, "string", "date"):
        raise reading.error(f"{name!r} has the type {shown(declared)}, which is not read.", where)
    return _Attribute(name, kind.lower(), date_format=_unquoted("".join(rest)))


def _row(line: str, attributes: list[_Attribute], reading: Reading, where: str) -> list[str | None]:
    if re.search(r",\s*\{[\d.]+\}$", line):
        raise reading.error("row weights in braces are not read. Put the weights in a column.", where)
    if not (line.startswith("{") and line.endswith("}")):
        cells = _cells(line)
        if len(cells) != len(attributes):
            declared = counted(len(attributes), "attribute")
            raise reading.error(f"this row has {counted(len(cells), 'value')} for {declared}.", where)
        return [_value(cell) for cell in cells]
    row = [attribute.implied for attribute in attributes]
    for entry in filter(None, _cells(line[1:-1])):
        index, *value = entry.split(maxsplit=1)
        if not value or not index.isdecimal() or len(index) > 9 or int(index) >= len(row):
            raise reading.error(f"{shown(entry)} is not an index below {len(row):,} and a value.", where)
        row[int(index)] = _value(value[0])
    return row


def _value(cell: str) -> str | None:
    return None if cell in ("?", "") else _unquoted(cell)


def _typed(cells: pl.Series, attribute: _Attribute, reading: Reading) -> pl.Series:
    if attribute.kind == "nominal":
        values = cells.cast(pl.Enum(attribute.levels), strict=False)
        _refuse_misfits(cells, values, f"one of the declared values {listing(map(repr, attribute.levels))}")
        return cells if reading.stays_text(cells.name) else values
    if attribute.kind == "string" or reading.stays_text(cells.name):
        return cells
    if attribute.kind in _NUMERIC:
        return typed_like(cells, "number")
    if not attribute.date_format:
        return typed_like(cells, "date", reading.options)
    pattern = re.sub("|".join(_JAVA_DATE_PARTS), lambda part: _JAVA_DATE_PARTS[part[0]], attribute.date_format)
    parse = cells.str.to_datetime if "%H" in pattern else cells.str.to_date
    values = parse(pattern.replace("'", ""), strict=False)
    _refuse_misfits(cells, values, f"a date of the form {attribute.date_format}")
    return values


def _refuse_misfits(cells: pl.Series, values: pl.Series, wanted: str) -> None:
    for row in (values.is_null() & cells.is_not_null()).arg_true().head(1):
        raise BadCell(f"{shown(cells[row])} in column {cells.name!r} is not {wanted}.", row, cells[row])
