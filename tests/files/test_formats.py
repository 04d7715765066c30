import gzip
import io
import subprocess
import sys
from datetime import date, timedelta
from decimal import Decimal
from math import nan

import polars as pl
import pytest
import xlsxwriter

from fisherline import limits
from fisherline.errors import InputError
from fisherline.tables.files import read_table


def workbook(**sheets):
    saved = io.BytesIO()
    with xlsxwriter.Workbook(saved, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 1, row)
    return saved.getvalue()


def parquet(**columns):
    saved = io.BytesIO()
    pl.DataFrame(columns).write_parquet(saved)
    return saved.getvalue()


def test_excel_follows_the_rules_of_csv_and_keeps_every_digit(read):
    rows = [(1.234567890123e-7, date(2024, 2, 1), True, "01"), (1234.5, date(2024, 2, 3), False, "02")]
    sheet = [[], ["Survey"], [], ["x", "day", "ok", "code"], *rows, ["Total"]]
    table = read(workbook(data=sheet), as_text=["code"])
    assert table.frame.rows() == rows
    assert table.locate(1) == "row 6"


def test_a_number_cell_is_never_reread_with_a_decimal_comma(read):
    assert read(workbook(data=[["a", "b"], [1.234, "0,5"]])).frame.row(0) == (1.234, 0.5)


def test_sheets(read, refusal):
    book = workbook(cover=[["a"], [1]], data=[["b", "c"], [1, 2]])
    assert read(book).frame.columns == ["b", "c"]
    assert "--sheet" in read(book).notes[0]
    assert read(book, sheet="Cover").frame.columns == read(book, sheet="1").frame.columns == ["a"]
    assert "'cover', 'data'" in refusal(book, sheet="other")


def test_parquet(read):
    content = parquet(
        x=pl.Series([1.5, nan], dtype=pl.Float32),
        code=["01", "02"],
        kind=pl.Series(["a", "b"], dtype=pl.Categorical),
        price=[Decimal("1.5"), None],
        wait=[timedelta(minutes=1), None],
        place=[{"floor": 1}, {"floor": 2}],
        tags=[[1], [2]],
        level=[1.0, 2.0],
    )
    table = read(content, as_text=["level"])
    assert table.frame.rows() == [(1.5, "01", "a", 1.5, 60.0, 1, "1"), (None, "02", "b", None, None, 2, "2")]
    assert table.frame.dtypes[:3] == [pl.Float32, pl.String, pl.String]
    assert "'tags': left out" in table.notes[0]
    assert table.locate(1) == "row 2"


def test_json_lines(read, refusal):
    table = read('// export\n{"x": 1, "day": "2024-01-15"}\n\n{"x": NaN, "y": "a"}\n{"x": "2.5"}\n')
    assert table.frame.rows() == [(1.0, date(2024, 1, 15), None), (None, None, "a"), (2.5, None, None)]
    assert table.locate(1) == "line 4"
    assert "line 2" in refusal('{"x": 1}\n{"x": \n')
    assert "line 2" in refusal('{"x": 1}\n[2]\n')
    assert "line 3: 'many'" in refusal('{"x": 1}\n{"x": 2}\n{"x": "many"}\n')


ARFF = """% about
@RELATION demo
@attribute 'net weight' REAL % in grams
@attribute class {z, 'a, b', unused}
@attribute day date "dd/MM/yyyy"
@attribute note string
@data
1.5, 'a, b', 01/02/2024, 'it\\'s 5 %'
?,z,?,plain
{1 'a, b', 3 x}
{0 2.5}
"""


def test_arff(read):
    table = read(ARFF)
    assert table.frame.to_dict(as_series=False) == {
        "net weight": [1.5, None, 0.0, 2.5],
        "class": ["a, b", "z", "a, b", "z"],
        "day": [date(2024, 2, 1), None, None, None],
        "note": ["it's 5 %", "plain", "x", None],
    }
    assert table.frame["class"].dtype == pl.Enum(["z", "a, b", "unused"])
    assert table.locate(0) == "line 8"


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("1,z,?", "3 values for 4 attributes"),
        ("1,q,?,x", "'q' in column 'class'"),
        ("one,z,?,x", "'one'"),
        ("{9 1}", "'9 1'"),
        ("1,z,?,x, {2}", "weights"),
    ],
)
def test_bad_arff_rows(refusal, row, words):
    message = refusal(ARFF + row)
    assert "line 12" in message
    assert words in message


def test_libsvm(read):
    table = read("# about\n-1\n+1 3:0.5 1:2 # note\n\n-1\t2:1e-3 \n")
    assert table.frame.to_dict(as_series=False) == {"label": [-1, 1, -1]}
    assert table.sparse.toarray().tolist() == [[0, 0, 0], [2, 0, 0.5], [0, 0.001, 0]]
    assert table.sparse.has_canonical_format
    assert table.locate(2) == "line 5"


def test_libsvm_counted_from_zero(read):
    table = read("1 qid:4 0:5 1:6\n")
    assert (table.sparse.toarray().tolist(), table.first_index) == ([[5, 6]], 0)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("1 2:", "'2:'"),
        ("1 2:x", "'2:x'"),
        ("1 2:1 2:3", "twice"),
        ("1,2 3:1", "one label"),
        (f"1 {limits.MAX_SPARSE_COLUMNS + 1}:1", "limit"),
    ],
)
def test_bad_libsvm_rows(refusal, row, words):
    message = refusal("1 1:1\n" + row)
    assert "line 2" in message
    assert words in message


def test_times_of_day_are_not_libsvm(read):
    assert read("2024-01-15 10:30\n2024-01-16 11:45\n").frame.dtypes == [pl.Datetime("us")]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (bytes(range(256)) * 4, "binary"),
        (gzip.compress(b"a,b\n1,2\n" * 50)[:-12], "cut short"),
        (parquet(x=[1, 2])[:-20], "cut short"),
        (workbook(data=[["x"], [1]])[:-200], "cut short"),
        (workbook(data=[]), "no rows"),
        (b'[{"x": 1}]', "JSON"),
        (b"1," * limits.MAX_COLUMNS + b"1\n", "limit is 100,000"),
    ],
    ids=["empty", "binary", "gzip", "parquet", "excel", "blank sheet", "json", "too wide"],
)
def test_unreadable_files(refusal, content, words):
    assert words in refusal(content)


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: there is no such file"):
        read_table(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="folder"):
        read_table(tmp_path)


def test_standard_input_needs_no_slow_import():
    script = (
        "import sys; from fisherline.tables.files import read_table; table = read_table('-');"
        "slow = {'scipy', 'fastexcel', 'sklearn', 'numba'} & set(sys.modules);"
        "print(table.source, table.frame.rows(), list(slow))"
    )
    done = subprocess.run([sys.executable, "-c", script], input=b"x,y\n1,a\n", capture_output=True, check=True)
    assert done.stdout.strip() == b"standard input [(1, 'a')] []"
