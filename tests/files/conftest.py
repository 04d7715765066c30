import pytest

from fisherline.errors import InputError
from fisherline.tables.files import ReadOptions, read_table


@pytest.fixture
def read(tmp_path):
    """Saves text or bytes and reads it. The file has no extension, so its content must tell its format."""

    def read(content, *, as_text=(), expected=None, **options):
        path = tmp_path / "data [1]"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, ReadOptions(**options), as_text=as_text, expected=expected)

    return read


@pytest.fixture
def refusal(read):
    """The message with which content is refused. It always names the file."""

    def refusal(content, **arguments):
        with pytest.raises(InputError, match=r"data \[1\]") as caught:
            read(content, **arguments)
        return str(caught.value)

    return refusal
