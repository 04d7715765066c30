import pytest

from fisherline.tables.files import column_key


@pytest.mark.parametrize(
    "text",
    [
        "1.5,2,a\n2.5,3,b\n",
        "?,2,a\n2.5,3,b\n0.5,1,b\n",
        "1,2,3\n4,5,6\n",
        "red,yes\nblue,no\nred,no\nblue,yes\n",
        "spam\nham\nspam\n",
        "3\n1\n2\n",
        "1,5;2,5\n3,5;4,25\n",
    ],
)
def test_no_header(read, text):
    table = read(text)
    assert not table.has_header
    assert table.frame.columns[0] == "column 1"
    assert table.frame.height == text.count("\n")
    assert "--header" in table.notes[0]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ('"x"\n2\n4\n', ["x"]),
        ("label\nNew York\nLos Angeles\n", ["label"]),
        ("label\nclass 1\nclass 2\n", ["label"]),
        ("price\n1,5\n2,25\n", ["price"]),
        ("colour,label\nred,yes\nblue,no\nred,no\n", ["colour", "label"]),
        ("Looks,,Outcome\ncolour,size,label\nred,big,yes\nred,small,no\n", ["colour", "size", "label"]),
        ("country,2019,2020\nPeru,5,6\nChad,7,9\n", ["country", "2019", "2020"]),
        ("0,1,2\n0.5,1.5,1\n2.5,0.1,0\n", ["0", "1", "2"]),
        (",x,y\n0,5,a\n1,6,b\n", ["column 1", "x", "y"]),
        ("x,X,x (2), a  b \n1,2,3,4\n", ["x", "X (3)", "x (2)", "a b"]),
        ("^x.*$,*\n1,a\n2.5,b\n", ["^x.*$", "*"]),
        ("x\ty\n1\t\n\t2\n", ["x", "y"]),
        ("#,x\n1,5\n2,6\n", ["#", "x"]),
    ],
)
def test_header(read, text, names):
    table = read(text)
    assert table.has_header
    assert table.frame.columns == names


def test_a_slip_in_a_numbered_header_is_mended(read):
    table = read("1,2,3,4,6,6,7,8,9,10\n" + "9,3,5,1,2,8,4,4,7,1\n" * 3)
    assert table.frame.columns == [str(number) for number in range(1, 11)]
    assert "6 where 5 belongs" in table.notes[0]


def test_a_doubtful_first_row_needs_the_option(read, refusal):
    text = "x,7,3\n1,2,3\n4,5,6\n"
    assert "--header or --no-header" in refusal(text)
    assert read(text, header=True).frame.columns == ["x", "7", "3"]
    assert read("a,b\nc,d\n", header=False).frame.height == 2


def test_the_training_columns_settle_the_first_row(read):
    expected = ["Colour", "Size", "label"]
    assert read("colour,size\nred,big\n", expected=expected).has_header
    assert read("green,tiny\nred,big\n", expected=expected).frame.height == 2
    assert read("green,tiny\n", expected=expected).frame.rows() == [("green", "tiny")]
    assert read("1,2,\n", expected=["column 1", "column 2", "column 3"]).frame.width == 3


def test_column_key():
    assert column_key("  Net   WEIGHT ") == column_key("net weight") != column_key("netweight")
