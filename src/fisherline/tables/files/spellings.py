"""How people write missing values, numbers and dates. Each pattern suits both `re` and Polars."""

import re

SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
# Case matters here: "Na" is sodium and "Nan" is a name.
MISSING = ("", "?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "\\N", *SPREADSHEET_ERRORS)
# Missing among numbers or dates, in any case, but a category of its own among text.
MISSING_AMONG_VALUES = (
    "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "nil", "missing",
    ".", "..", "-", "--", "–", "—",
)  # fmt: skip

UNIT = (
    r"[$€£¥₹₩₽₺元円%]|R\$|US\$|USD|EUR|GBP|CHF|CNY|RMB|JPY|CAD|AUD|INR|kr|zł"
    r"|°[CF]?|[kmµ]?g|[kcmµ]?m|m[lL]|lbs?|oz|ft|km/h|mph|m?s|min|h|days|months|years"
)
# Loose on purpose: a cheap test of which cells are worth parsing, and of what cannot be a column's name.
NUMBER_LIKE = (
    rf"[-+−－(]?(?:(?:{UNIT}) ?)?[-+−－(]?[.,]?\d[\d.,．'’ ]*(?:[eE][-+−]?\d+)?(?: ?(?:{UNIT}))?[-)]?"
    r"|[-+]?(?i:inf|infinity)"
)
DATE_LIKE = (
    r"(?:\d{1,4}[-/.年] ?\d{1,2}[-/.月] ?\d{1,4}日?"
    r"|\d{1,2}(?:st|nd|rd|th)?[-. ]+[A-Za-z]{3,9}[-., ]+\d{2,4}"
    r"|[A-Za-z]{3,9}\.? \d{1,2}(?:st|nd|rd|th)?,? \d{4})"
    r"(?:[T, ]+\d{1,2}:\d\d.*)?"
)
BOOLEAN = r"(?i:true|false)"
VALUE_LIKE = f"{NUMBER_LIKE}|{DATE_LIKE}|{BOOLEAN}"

_VALUE_LIKE = re.compile(VALUE_LIKE)


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a boolean."""
    return _VALUE_LIKE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    """Whether a cell is text that would be out of place among numbers."""
    return cell not in MISSING and cell.lower() not in MISSING_AMONG_VALUES and not is_value(cell)
