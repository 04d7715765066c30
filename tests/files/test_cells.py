from datetime import date, datetime
from math import inf

import polars as pl
import pytest

from fisherline.errors import InputError
from fisherline.tables.files import BadCell, ReadOptions, typed_like


def with_column(cells, separator="\t"):
    return f"n{separator}v\n" + "".join(f'{row}{separator}"{cell}"\n' for row, cell in enumerate(cells))


DAYS = [date(2024, 1, 15), date(2024, 2, 3)]
MOMENTS = [datetime(2024, 1, 15, 18, 5), datetime(2024, 2, 3, 0, 30)]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.0", "+2", "3e2"], [1, 2, 300]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["1,234.5", "12,34,567", "2"], [1234.5, 1234567.0, 2.0]),
        (["1.234,5", "0,25"], [1234.5, 0.25]),
        (["1\u00a0234,5", "1'000"], [1234.5, 1000.0]),
        (["−1.5", "(2.5)", "3.5-", "１２．５"], [-1.5, -2.5, -3.5, 12.5]),
        (["$1,200.50", "-$3", "($4)"], [1200.5, -3.0, -4.0]),
        (["1,5 €", "2 €"], [1.5, 2.0]),
        (["12 kg", "7 kg"], [12, 7]),
        (["7%", "12.3 %"], [0.07, 0.123]),
        (["inf", "NaN", "1.5"], [inf, None, 1.5]),
        (["1", "?", "NA", "", "None", "-", "#DIV/0!"], [1, *[None] * 6]),
        (["None", "Some", "-", " NA ", "Na"], ["None", "Some", "-", None, "Na"]),
        (["TRUE", "false", "?"], [True, False, None]),
        (["0", "1", "3+", "2", "3+", "0", "3+"], ["0", "1", "3+", "2", "3+", "0", "3+"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["2024-01-15", "2024/2/3"], DAYS),
        (["15/01/2024", "03/02/2024"], DAYS),
        (["1/15/24", "2/3/24"], DAYS),
        (["15.01.2024", "3.2.2024"], DAYS),
        (["15-Jan-24", "February 3rd, 2024"], DAYS),
        (["2024年1月15日", "2024年2月3日"], DAYS),
        (["2024-01-15 00:00:00", "2024-02-03"], DAYS),
        (["2024-01-15T18:05:00.000", "2024-02-03 00:30"], MOMENTS),
        (["1/15/2024 6:05 PM", "2/3/2024 12:30:00am"], MOMENTS),
        (["2024-01-15T18:05:00Z", "2024-02-03T01:30:00+01:00"], MOMENTS),
    ],
)
def test_spellings(read, cells, values):
    found = read(with_column(cells)).frame["v"].to_list()
    assert found == values
    assert list(map(type, found)) == list(map(type, values))


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["1", "2", "about 3", "4"], "line 4: 'about 3' in column 'v' is not a number"),
        ([*map(str, range(500)), "l7"], "line 502: 'l7'"),
        (["$1", "$2", "€3"], "line 4: '€3'"),
        (["1.5", "2.5", "3,5"], "line 4: '3,5'"),
        (["2024-01-15", "2024-02-30", "2024-03-01"], "line 3: '2024-02-30' in column 'v' is not a date"),
        (["01/01/2024", "01/02/2024"], "line 3: '01/02/2024' in column 'v' could have the day or the month"),
        (["1,234", "2,345"], "--decimal"),
    ],
)
def test_strays_and_doubts_are_refused_unless_text(read, refusal, cells, words):
    assert words in refusal(with_column(cells))
    assert read(with_column(cells), as_text=[" V"]).frame["v"].to_list() == cells


def test_a_mixed_column_is_noted(read):
    assert "'3+'" in read(with_column(["0", "1", "3+", "2", "3+", "0", "3+"])).notes[0]


def test_options_settle_doubts(read):
    assert read(with_column(["01/02/2024"]), date_order="dmy").frame["v"][0] == date(2024, 2, 1)
    assert read(with_column(["01/02/2024"]), date_order="mdy").frame["v"][0] == date(2024, 1, 2)
    assert read(with_column(["1,234"]), decimal=",").frame["v"][0] == 1.234
    assert read(with_column(["1.234"]), decimal=",").frame["v"][0] == 1234


def test_the_rest_of_the_file_settles_the_decimal_mark(read, refusal):
    assert read("a;b\n1.234;0,5\n").frame.row(0) == (1234, 0.5)
    assert read("a;b\n1.234;0.5\n").frame.row(0) == (1.234, 0.5)
    assert read('a,b\n"1,234",5\n').frame.row(0) == (1234, 5)
    assert "--decimal" in refusal("a;b\n1.234;5\n")


def test_text_keeps_its_zeros(read):
    assert read("code,x\n01,1\n?,2\n", as_text=["CODE"]).frame["code"].to_list() == ["01", None]


def test_typed_like():
    assert typed_like(pl.Series([" 1,5", "?", "none"]), "number").to_list() == [1.5, None, None]
    assert typed_like(pl.Series([None], dtype=pl.String), "date").dtype == pl.Date
    assert typed_like(pl.Series(["03/02/2024"]), "date", ReadOptions(date_order="dmy"))[0] == DAYS[1]
    with pytest.raises(BadCell) as caught:
        typed_like(pl.Series("x", ["1", None, "many"]), "number")
    assert (caught.value.row, caught.value.value) == (2, "many")


@pytest.mark.parametrize("option", [{"separator": "::"}, {"decimal": ";"}, {"date_order": "ymd"}])
def test_bad_options(option):
    with pytest.raises(InputError, match="must be"):
        ReadOptions(**option)
