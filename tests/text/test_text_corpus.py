import pytest

from fisherline import InputError
from fisherline.workflows.text_corpus import is_corpus, read_corpus
from tests.support import shared

ROWS = [
    ("spam", 'Win a "free" prize, call us now'),
    ("ham", '"See you at the station at six'),
    ("ham", "今天晚上一起去吃饭吧"),
    ("spam", "Your account needs checking today"),
]


@pytest.fixture
def written(tmp_path):
    def write(lines, encoding="utf-8"):
        (tmp_path / "a.txt").write_text("\n".join(lines) + "\n", encoding)
        return tmp_path / "a.txt"

    return write


@pytest.mark.parametrize(
    "form", ["{0}\t{1}", "{1}\t{0}", "__label__{0} {1}", "{1}\t__label__{0}", "{1}\t{0}\t", '"{0}"\t"{2}"']
)
def test_every_form_gives_the_same_table(written, form):
    path = written(["", *(form.format(label, text, text.replace('"', '""')) for label, text in ROWS)], "utf-16")
    table = read_corpus(path)
    assert is_corpus(path)
    assert table.frame.columns == ["label", "text"]
    assert table.frame.rows() == read_corpus(path, classes=["ham", "spam"]).frame.rows() == ROWS
    assert table.locate(0) == "line 2"


def test_headers_gaps_and_inner_tabs(written):
    table = read_corpus(
        written(["Export\t", "kind\twords", "1\tone\ttwo", "0\t", "NA\tno label", "1\tthree", "Total\t4"])
    )
    assert table.frame.rows() == [("1", "one\ttwo"), ("0", ""), (None, "no label"), ("1", "three")]
    assert table.notes == ("Left out as a title, header or total: line 1, line 2, line 7.",)
    assert len(read_corpus(written(["rare\tfirst text", "a\tsecond text", "a\tthird text"])).frame) == 3


def test_unlabelled_lines_keep_their_places(written):
    assert read_corpus(written(["one", "", "a\tb"]), classes=["x"]).frame.to_dict(as_series=False) == {
        "text": ["one", "", "a\tb"]
    }


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["a\tone", "goes on", "b\ttwo"], "line 2: there is no tab"),
        (["__label__a __label__b text"], "line 1: a text can have one label"),
        (["just", "words"], "no labels"),
        (["1\ta\tone", "2\tb\ttwo"], "as a table"),
        ([""], "no labels"),
    ],
)
def test_mistakes_are_named(written, lines, message):
    with pytest.raises(InputError, match=message):
        read_corpus(written(lines))


@pytest.mark.parametrize("lines", [["1\t2.5", "0\t3.5"], ["red\ta", "blue\tb"], ["y,text", "1,a b c d e"], []])
def test_tables_are_not_corpora(written, lines):
    assert not is_corpus(written(lines))


def test_a_folder_per_class(tmp_path):
    for at, (label, text) in enumerate(ROWS):
        (tmp_path / "mail" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "mail" / label / f"{at}.txt").write_text(text + "\r\n", "utf-8-sig")
    (tmp_path / "mail/ham/.DS_Store").write_bytes(b"\0\1")
    (tmp_path / "mail/README").write_text("about")
    table = read_corpus(tmp_path / "mail")
    assert sorted(table.frame.rows()) == sorted(ROWS)
    assert table.locate(0) == "file ham/1.txt"
    assert "README" in table.notes[0]
    assert read_corpus(tmp_path / "mail/spam", classes=["ham", "spam"]).frame.shape == (2, 1)
    with pytest.raises(InputError, match="'mail' holds folders"):
        read_corpus(tmp_path)


@pytest.mark.parametrize(
    ("name", "rows", "classes"),
    [
        ("sms_spam/SMSSpamCollection.gz", 5574, 2),
        ("r8/r8-test-all-terms.txt.gz", 2189, 8),
        ("thucnews_titles/dev.txt.gz", 10_000, 10),
    ],
)
def test_public_files(name, rows, classes):
    assert is_corpus(shared(name))
    frame = read_corpus(shared(name)).frame
    assert (len(frame), frame["label"].n_unique()) == (rows, classes)
