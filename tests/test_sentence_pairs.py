"""Reading sentence pairs, and what happens without the neural extra. Neither needs PyTorch."""

import subprocess
import sys

import pytest

from fisherline import InputError
from fisherline.workflows.sentence_pairs import read_pairs

PAIRS = [("Good morning.", "早上好。"), ('"Stop," she said.', "她说：“停。”"), ('"Why?"', "为什么？")]
PLAIN = "".join(f"{source}\t{target}\n" for source, target in PAIRS)
SPREADSHEET = 'Good morning.\t早上好。\n"""Stop,"" she said."\t她说：“停。”\n"""Why?"""\t为什么？\n'


def read(tmp_path, files, columns=None):
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
    return list(zip(*read_pairs([tmp_path / name for name in files], columns), strict=True))


@pytest.mark.parametrize(
    ("name", "text", "columns"),
    [
        ("a.tsv", PLAIN, None),
        ("a.txt", "\ufeff" + PLAIN.replace("\n", "\tCC BY\r\n\r\n"), None),
        ("a.tsv", "My sentences\n\nEnglish\tChinese\n" + PLAIN, None),
        ("a.tsv", "".join(f"7\t{target}\t{source}\n" for source, target in PAIRS), "3,2"),
        ("a.tsv", "Left\tRight\n" + PLAIN, "left, right"),
        ("a.tsv", SPREADSHEET, None),
        ("a.csv", SPREADSHEET.replace("\t", ","), None),
        ("a.csv", "en;zh\n" + SPREADSHEET.replace("\t", ";"), None),
    ],
)
def test_files_as_people_save_them(tmp_path, name, text, columns):
    assert [pair for pair in read(tmp_path, {name: text}, columns) if any(pair)] == PAIRS


def test_a_pairs_number_is_its_line(tmp_path):
    assert read(tmp_path, {"a": "src\ttgt\n\na\tb\nc\n"}) == [("", ""), ("", ""), ("a", "b"), ("c", "")]
    assert read(tmp_path, {"a": '"a\nb"\t"c\td"\ne\tf\n'}) == [("a\nb", "c\td"), ("", ""), ("e", "f")]
    assert read(tmp_path, {"a": "a\n\nb\n\n\n", "b": "x\n\ny"}) == [("a", "x"), ("", ""), ("b", "y")]


@pytest.mark.parametrize(
    ("files", "columns", "message"),
    [
        ({"a": "a\n\nb\n", "b": "x\ny\n"}, None, "a has 3 lines but .*b has 2 lines"),
        ({"a": ""}, None, "no line has two sentences"),
        ({"a.txt": "Hello, Tom.\nYes, please.\nNo, thanks.\n"}, None, "no line has two sentences"),
        ({"a": PLAIN}, "1,3", "only 2 columns"),
        ({"a": PLAIN}, "en,zh", "no column 'en'"),
        ({"a": PLAIN}, "0,1", "two positions from 1"),
        ({"a": PLAIN, "b": PLAIN}, "1,2", "two files"),
    ],
)
def test_mistakes(tmp_path, files, columns, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, files, columns)


def test_without_torch_the_user_is_told_what_to_install(tmp_path):
    script = """
import sys
sys.modules["torch"] = None
import fisherline
from fisherline.cli.app import run
try:
    fisherline.neural.Translator
except ImportError as error:
    print(error)
run(["translate", "train", "pairs.tsv", "-o", "model.fl"])
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    message = "Neural models need torch. Install fisherline with its `neural` extra.\n"
    assert (done.returncode, done.stdout, done.stderr) == (2, message, f"error: {message}")
