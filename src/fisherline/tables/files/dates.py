"""Text to dates and times. Every spelling is rewritten as ISO 8601 and parsed once."""

import polars as pl

from fisherline.tables.files.table import BadCell, Reading, shown

_MONTHS = (
    "jan(?:uary)?", "feb(?:ruary)?", "mar(?:ch)?", "apr(?:il)?", "may", "june?",
    "july?", "aug(?:ust)?", "sep(?:t|tember)?", "oct(?:ober)?", "nov(?:ember)?", "dec(?:ember)?",
)  # fmt: skip
_YEAR = r"(\d{4}|\d\d)"
_DAY = r"(\d\d?)(?:st|nd|rd|th)?"
_YEAR_FIRST = r"^(\d{4})[-/.年] ?(\d\d?)[-/.月] ?(\d\d?)日?$"
# With points, a short year needs two-digit parts: 1.2.10 is a version number.
_YEAR_LAST = (
    rf"^(\d\d?)[-/](\d\d?)[-/]{_YEAR}$",
    r"^(\d\d?)\. ?(\d\d?)\. ?(\d{4})$",
    r"^(\d\d)\.(\d\d)\.(\d\d)$",
)
_TIME = r"[t, ]+(\d\d?:\d\d.*)$"
_TIME_FORMATS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f%#z", "%H:%M%#z")


def read_dates(cells: pl.Series, reading: Reading) -> pl.Series:
    """Dates, or datetimes if any cell has a time of day; null where a cell is neither."""
    lower = cells.str.to_lowercase()
    days, times = lower.str.replace(_TIME, ""), lower.str.extract(_TIME)
    dates = _iso_dates(days.str.replace(_YEAR_FIRST, "${1}-${2}-${3}"))
    if dates.count() < cells.count():
        dates = dates.fill_null(_year_last(days, cells, reading))
    if dates.count() < cells.count() and days.str.contains("[a-z]{3}").any():
        dates = dates.fill_null(_with_month_names(days))
    if not times.count():
        return dates
    moments = _with_times(dates, times, reading)
    return moments.cast(pl.Date) if (moments == moments.dt.truncate("1d")).all() else moments


def _iso_dates(days: pl.Series) -> pl.Series:
    # A two-digit year is in 1969..2068, as POSIX has it.
    short = days.str.extract(r"^(short \d\d-\d\d?-\d\d?)$").str.to_date("short %y-%m-%d", strict=False)
    return days.str.extract(r"^(\d{4}-\d\d?-\d\d?)$").str.to_date("%Y-%m-%d", strict=False).fill_null(short)


def _rewritten(days: pl.Series, pattern: str, iso: str) -> pl.Series:
    """The dates of the cells that match `pattern`, whose groups `iso` puts in order."""
    rewritten = days.str.replace(pattern, "=" + iso).str.extract("^=(.*)")
    return _iso_dates(rewritten.str.replace(r"^(\d\d-)", "short ${1}"))


def _year_last(days: pl.Series, cells: pl.Series, reading: Reading) -> pl.Series:
    for pattern in _YEAR_LAST:
        days = days.str.replace(pattern, "${1}|${2}|${3}")
    parts = r"^(\d+)\|(\d+)\|(\d+)$"
    by_order = {
        "dmy": _rewritten(days, parts, "${3}-${2}-${1}"),
        "mdy": _rewritten(days, parts, "${3}-${1}-${2}"),
    }
    if reading.options.date_order:
        return by_order[reading.options.date_order]
    day_first, month_first = by_order.values()
    if day_first.count() != month_first.count():
        is_day_first = day_first.count() > month_first.count()
        reading.remark(f"dates were read with the {'day' if is_day_first else 'month'} first.", cells.name)
        return day_first if is_day_first else month_first
    differs = day_first.ne_missing(month_first)
    if differs.any():
        row = differs.arg_true()[0]
        raise BadCell(
            f"{shown(cells[row])} in column {cells.name!r} could have the day or the month first, "
            "and the column does not settle it. Pass --date-order dmy or --date-order mdy.",
            row,
            cells[row],
        )
    return day_first


def _with_month_names(days: pl.Series) -> pl.Series:
    for number, month in enumerate(_MONTHS, 1):
        days = days.str.replace(rf"\b{month}\b\.?", f"<{number}>")
    day_first = _rewritten(days, rf"^{_DAY}[-. ]+<(\d+)>[-, ]+{_YEAR}$", "${3}-${2}-${1}")
    return day_first.fill_null(_rewritten(days, rf"^<(\d+)> {_DAY},? {_YEAR}$", "${3}-${1}-${2}"))


def _with_times(dates: pl.Series, times: pl.Series, reading: Reading) -> pl.Series:
    times = times.fill_null("00:00").str.replace(r" ?(z|utc|gmt)$", "+00:00").str.replace(" ([-+])", "${1}")
    stamps = dates.cast(pl.String) + " " + times.str.replace(r"(\d)([ap]m)$", "${1} ${2}")
    moments = dates.clear(len(dates)).cast(pl.Datetime("us"))
    for time_format in _TIME_FORMATS:
        if moments.count() == dates.count():
            break
        parsed = stamps.str.to_datetime(f"%Y-%m-%d {time_format}", time_unit="us", strict=False)
        if time_format.endswith("z") and parsed.count():
            reading.remark("times with a zone were converted to UTC.", dates.name)
        moments = moments.fill_null(parsed.dt.replace_time_zone(None))
    return moments
