import gzip
import io

import pytest

from fisherline.errors import DataWarning, InputError
from fisherline.tables.text_files import read_lines, stream_lines

LINES = ["plain", "", "这家酒店的房间很干净，服务也很周到，下次还会再来。", "a\u2028b\x0cc", "last"]


@pytest.mark.filterwarnings("ignore::fisherline.errors.DataWarning")
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_lines_however_they_are_saved(tmp_path, ending, encoding, pack):
    path = tmp_path / "a.txt"
    path.write_bytes(pack(ending.join(LINES).encode(encoding)))
    assert read_lines(path) == LINES
    for size in (1, 7, 1000):
        assert [line for batch in stream_lines(path, encoding, size) for line in batch] == LINES


def test_the_first_piece_of_a_stream_settles_its_encoding(monkeypatch):
    def streamed(lines, encoding):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("\n".join(lines).encode(encoding))))
        return [line for batch in stream_lines("-", batch_bytes=500) for line in batch]

    lines = ["plain"] * 100 + [LINES[2]] * 20
    assert streamed(lines, "utf-8") == lines
    with pytest.warns(DataWarning, match="standard input: The text was read as"):
        assert streamed(lines[::-1], "gbk") == lines[::-1]
    with pytest.raises(InputError, match=r"line 101: the text is not valid utf-8.*--encoding"):
        streamed(lines, "gbk")


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (b"a\nb\n\xff\n", "utf-8", "line 3: the text is not valid utf-8"),
        (gzip.compress(b"a\n" * 99)[:-9], None, "cut short"),
        (bytes(range(256)) * 4, None, "binary file"),
    ],
)
def test_bad_files_are_named(tmp_path, data, encoding, message):
    (tmp_path / "a.txt").write_bytes(data)
    with pytest.raises(InputError, match=rf"a\.txt.*{message}"):
        read_lines(tmp_path / "a.txt", encoding)


def test_empty_and_missing_files(tmp_path):
    (tmp_path / "a.txt").touch()
    assert read_lines(tmp_path / "a.txt") == []
    with pytest.raises(InputError, match="no such file"):
        read_lines(tmp_path / "b.txt")
