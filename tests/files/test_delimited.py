import csv
import gzip
import io
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fisherline.errors import InputError

CLEAN = "city,size,price,label\nZürich,3,1.5,yes\nKöln,4,-2.25,no\nGenève,5,1300.5,yes\nKöln,9,0.5,no\n"
COLUMNS = {
    "city": ["Zürich", "Köln", "Genève", "Köln"],
    "size": [3, 4, 5, 9],
    "price": [1.5, -2.25, 1300.5, 0.5],
    "label": ["yes", "no", "yes", "no"],
}
HEADER, BODY = CLEAN.split("\n", 1)
SAVINGS = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "single spaces": CLEAN.replace(",", " "),
    "runs of spaces": CLEAN.replace(",", "   ").replace("\n", " \n "),
    "separator line": "sep=^\n" + CLEAN.replace(",", "^"),
    "padded cells": CLEAN.replace(",", " , "),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "quotes after spaces": CLEAN.replace(",yes", ', "yes"'),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("ü", "u\u0308"),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Sales, north\n\n" + CLEAN,
    "padded title": "Sales,,,\n,,,\n" + CLEAN,
    "export details": "Exported,2024-01-05,,\nRows,4,,\n" + CLEAN,
    "group names": "Place,,Money,\n" + CLEAN,
    "units": f"{HEADER}\n,m,[k$],\n{BODY}",
    "comments": "# made by me\n" + CLEAN.replace("Genève", "# checked, twice\nGenève"),
    "header as a comment": "# " + CLEAN,
    "code fence": f"```csv\n{CLEAN}```\n",
    "empty rows": CLEAN.replace("Köln", "\n,,,\n  \nKöln") + "\n\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separator in the header": f"{HEADER},\n{BODY}",
    "trailing separators in the data": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "one trailing separator": CLEAN.replace("-2.25,no", "-2.25,no,"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "total": CLEAN + "Total,21,1300.25,\n",
    "total and footnote": CLEAN + "Total,21,1300.25,all\n\nFigures are provisional\n",
    "row count": CLEAN + "(4 rows)\n",
}
# Longer than the part of a file from which its layout and types are first judged.
LONG = "x,y,z\n" + "".join(f"{row},{row % 7},k{row % 3}\n" for row in range(300))


@pytest.mark.parametrize("saving", SAVINGS)
def test_every_saving_gives_the_same_table(read, saving):
    assert read(SAVINGS[saving]).frame.to_dict(as_series=False) == COLUMNS


@pytest.mark.parametrize(
    ("saving", "words"),
    [
        ("decimal commas", "decimal comma"),
        ("windows", "cp1252"),
        ("title", "above the table"),
        ("units", "line 2"),
        ("comments", "comment line: 5"),
        ("empty rows", "6 empty lines"),
        ("total", "'Total' on line 6"),
    ],
)
def test_decisions_are_noted(read, saving, words):
    assert words in " ".join(read(SAVINGS[saving]).notes)


def test_a_clean_file_has_no_notes(read):
    assert read(CLEAN).notes == ()


def test_gbk(read):
    text = "城市,人口,类别\n北京,21,首都\n上海,24,直辖市\n广州,18,省会城市\n"
    assert read(text.encode("gbk")).frame["城市"].to_list() == ["北京", "上海", "广州"]


def test_an_accent_far_into_a_windows_file(read):
    text = "x,city\n" + "1,Paris\n" * 40_000 + "2,Düsseldorf und Köln\n"
    assert read(text.encode("cp1252")).frame["city"][-1] == "Düsseldorf und Köln"


def test_a_named_encoding_is_used_and_checked(read, refusal):
    assert read("x,y\n1,да\n".encode("koi8-r"), encoding="koi8-r").frame["y"][0] == "да"
    assert "line 2" in refusal(CLEAN.encode("cp1252"), encoding="utf-8")
    for name in ("klingon", "base64", "undefined"):
        with pytest.raises(InputError, match="not a known encoding"):
            read(CLEAN, encoding=name)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("4,-2.25", "4"), "line 3: this row has 3 values"),
        (CLEAN.replace("Genève", "Genève, CH"), "line 4: this row has 5 values"),
        (CLEAN + "Bern", "line 6: this row has 1 value, but the table has 4 columns. The file may be cut"),
        (CLEAN.replace(",label", ""), "line 1: the header has 3 names"),
        (CLEAN.replace(",label", ",label,more"), "line 1: the header has 5 names"),
        ("id,x\n1,5,a\n2,6,b\n3,7,a\n", "line 1: the header has 2 names"),
        (CLEAN.replace("Genève", '"Genève'), "line 4: a quote opens"),
        (CLEAN.replace("Zürich", '"Zürich'), "line 2: a quote opens"),
        (CLEAN + 'Bern,1,2,"ye', "line 6: a quote opens"),
        (LONG + "1,2\n3,4,k\n", "line 302: this row has 2 values"),
        (LONG + "1,2,k,4\n3,4,k\n", "line 302: this row has 4 values"),
        (LONG.replace("\n", ",\n").replace("z,", "z") + "1,2,k,4\n", "line 302: '4' stands beyond"),
        (CLEAN + CLEAN, "line 6: 'size' in column 'size'"),
        ("a,b\n", "no rows"),
        ("\n \n", "no rows"),
    ],
)
def test_misshapen_files_are_refused(refusal, text, words):
    assert words in refusal(text)


def test_an_empty_last_cell_is_not_a_short_row(read):
    assert read(LONG + "1,2,\n?,?,?\n\n").frame.tail(2).rows() == [(1, 2, None), (None, None, None)]


def test_late_fractions_and_marks(read):
    assert read(LONG + "0.5,NA,k\n").frame.row(-1) == (0.5, None, "k")


def test_a_late_thousands_point_among_decimal_commas(read):
    assert read("x;y\n" + "0,5;1\n" * 300 + "1.234;2.000\n").frame.row(-1) == (1234, 2000)


def test_lines_are_counted_as_in_the_file(read):
    table = read('Title\n\nx,note\n1,"two\nlines"\n\n2,b\n')
    assert [table.locate(row) for row in range(2)] == ["line 4", "line 7"]
    assert read("Title\n\n" + LONG.replace("\n5,", "\n\n5,")).locate(5) == "line 10"


def test_literal_quotes(read):
    assert read('ham\t"Hi\nspam\tsay "yes" now\nham\tok\n').frame["column 2"].to_list()[:2] == [
        '"Hi',
        'say "yes" now',
    ]
    assert read('x,size\n1,5" pipe\n2,7" pipe\n').frame["size"].to_list() == ['5" pipe', '7" pipe']


def test_rows_that_resemble_comments_or_totals_are_kept(read):
    assert read("colour,n\n#ff0000,1\n#00ff00,2\n").frame.height == 2
    assert read("brand,n\nShell,1\nEsso,5\nTotal,2\n").frame.height == 3


def test_row_names_as_r_writes_them(read):
    table = read('"x" "y"\n"1" 0.5 "a"\n"2" 1.5 "b"\n"3" 2.5 "a"\n')
    assert table.frame.columns == ["row name", "x", "y"]
    assert table.frame["x"].to_list() == [0.5, 1.5, 2.5]
    assert "row names" in " ".join(table.notes)


WITH_FIXTURES = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], deadline=None, derandomize=True)


@WITH_FIXTURES
@given(
    rows=st.lists(
        st.tuples(st.integers(-(2**63), 2**63 - 1), st.floats(allow_nan=False), st.text('ab ,;"\n\t|é')),
        min_size=1,
        max_size=8,
    ),
    separator=st.sampled_from(",;\t|"),
)
def test_what_the_csv_module_writes_is_read_back(read, rows, separator):
    rows = [(whole, fraction, f"w{text}w") for whole, fraction, text in rows]
    written = io.StringIO()
    csv.writer(written, delimiter=separator).writerows([("whole", "fraction", "text"), *rows])
    assert read(written.getvalue(), decimal=".").frame.rows() == rows


@WITH_FIXTURES
@given(st.lists(st.sampled_from(["1", "2.5", "k", ",", ",", "\n", '"', " ", "?", "1,2,k\n"]), max_size=12))
def test_the_fast_path_agrees_with_the_general_one(read, pieces):
    def outcome():
        try:
            return read(LONG + "".join(pieces)).frame.rows()
        except InputError as error:
            return str(error)

    with patch("fisherline.tables.files.delimited.regular_grid", return_value=None):
        general = outcome()
    assert outcome() == general
