"""A table's cells as numbers and codes, in SQL that SQLite and DuckDB both run, whatever types the columns have."""

from collections.abc import Iterable, Mapping

from fisherline.store.export.levels import Levels
from fisherline.store.export.query import Expression, Query, quoted
from fisherline.tables.files.spellings import MISSING, MISSING_AMONG_VALUES

_NO_VALUE = tuple(dict.fromkeys(mark.lower() for mark in (*MISSING, *MISSING_AMONG_VALUES)))
_TWO = "[0-9][0-9]"
_DAY = f"{_TWO}{_TWO}-[01][0-9]-[0-3][0-9]"


def _is_among(query: Query, text: Expression, marks: Iterable[str]) -> Expression:
    """DuckDB plans a join for each long IN list, which takes it minutes on a wide table."""
    return query("INSTR({0}, '|' || {1} || '|') > 0", quoted("|".join(["", *marks, ""])), text)


def _trimmed(query: Query, name: str) -> Expression:
    return query("TRIM(CAST({0} AS TEXT))", query.column(name), cheap=True)


def number(query: Query, name: str) -> tuple[Expression, Expression]:
    """The number, NULL if missing; and 1 if the cell holds something else.

    Types in lower case are SQLite's. It casts any text to a number, but compares the two as equal only if the whole
    text was that number. DuckDB has NaN, and stops at a text that it cannot cast.
    """
    text = query("LOWER({0})", _trimmed(query, name), cheap=True)
    value = query(
        "CASE WHEN TYPEOF({0}) IN ('integer', 'real') THEN CAST({0} AS DOUBLE) "
        "WHEN TYPEOF({0}) NOT IN ('text', 'blob', 'VARCHAR') THEN NULLIF(CAST({0} AS DOUBLE), CAST('NaN' AS DOUBLE)) "
        "WHEN {2} THEN NULL WHEN {1} = 'true' THEN 1e0 WHEN {1} = 'false' THEN 0e0 "
        "WHEN TYPEOF({0}) <> 'VARCHAR' AND CAST({1} AS DOUBLE) <> {1} THEN 1e308 ELSE CAST({0} AS DOUBLE) END",
        query.column(name),
        text,
        _is_among(query, text, _NO_VALUE),
    )
    # Infinity and the stand-in for other text both void the row. What is computed from them is never shown.
    return value, query("CASE WHEN ABS({0}) >= 1e308 THEN 1 ELSE 0 END", value)


def date(query: Query, name: str) -> tuple[Expression, Expression]:
    """The same for days since 1970, in UTC. The two databases share no date function, so this reads ISO 8601."""
    cell = _trimmed(query, name)
    given = query("CASE WHEN {0} THEN NULL ELSE {1} END", _is_among(query, query("LOWER({0})", cell), _NO_VALUE), cell)
    zone = query("LTRIM(SUBSTR({0}, 17), ':.0123456789')", given)
    text = query(
        f"CASE WHEN ({{0}} GLOB '{_DAY}' OR {{0}} GLOB '{_DAY}[ T]{_TWO}:{_TWO}*') "
        f"AND SUBSTR({{0}}, 6, 2) BETWEEN '01' AND '12' AND ({{1}} IN ('', 'Z') OR {{1}} GLOB '[-+]{_TWO}*') "
        "THEN {0} END",
        given,
        zone,
    )

    def field(source: Expression, start: int, length: str | Expression = "2") -> Expression:
        return query("CAST('0' || SUBSTR({0}, {1}, {2}) AS DOUBLE)", source, str(start), length)

    # Years start in March, which puts the leap day last.
    month = field(text, 6)
    year = query("({0} - CASE WHEN {1} < 3 THEN 1 ELSE 0 END)", field(text, 1, "4"), month)
    days = query(
        "(365 * {0} + FLOOR({0} / 4) - FLOOR({0} / 100) + FLOOR({0} / 400) "
        "+ FLOOR((153 * ({1} + CASE WHEN {1} < 3 THEN 9 ELSE -3 END) + 2) / 5) + {2} - 719469)",
        year,
        month,
        field(text, 9),
    )
    clock = query("SUBSTR({0}, 1, LENGTH({0}) - LENGTH({1}))", text, zone)
    shift = query("REPLACE(SUBSTR({0}, LENGTH({1}) + 1), ':', '')", text, clock)
    seconds = query(
        "(3600 * {0} + 60 * {1} + {2} - CASE WHEN {3} LIKE '-%' THEN -1 ELSE 1 END * (3600 * {4} + 60 * {5}))",
        *(field(clock, 12), field(clock, 15), field(clock, 18, "12"), shift, field(shift, 2), field(shift, 4)),
    )
    unreadable = query("CASE WHEN {0} IS NOT NULL AND {1} IS NULL THEN 1 ELSE 0 END", given, text)
    return query("({0} + {1} / 86400e0)", days, seconds), unreadable


def code(query: Query, name: str, levels: Levels) -> Expression:
    def chosen(subject: Expression, codes: Mapping[str, int], otherwise: str | Expression) -> str | Expression:
        branches = " ".join(f"WHEN {quoted(text)} THEN {code}" for text, code in codes.items())
        return query("CASE {0} {1} ELSE {2} END", subject, branches, otherwise) if codes else otherwise

    text = query("CAST({0} AS TEXT)", query.column(name))
    trimmed = query("TRIM({0})", text, cheap=True)
    # SQLite lowers only ASCII letters, and DuckDB all.
    lowered = {
        key: code for each, code in levels.respelled.items() for key in (each.lower(), each.encode().lower().decode())
    }
    loosely = chosen(query("LOWER({0})", trimmed), lowered, str(levels.unseen))
    marked = _is_among(query, trimmed, (mark for mark in levels.marks if mark not in levels.exact))
    otherwise = query("CASE WHEN {0} IS NULL OR {1} THEN {2} ELSE {3} END", text, marked, str(levels.missing), loosely)
    return query("{0}", chosen(text, levels.exact, otherwise))
