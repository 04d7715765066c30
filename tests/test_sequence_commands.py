import io
import json
import sys
from pathlib import Path

import pytest

from fisherline.workflows.tagged_files import read_segmented, read_tagged

SENTENCES, TAGS = [["We", "do", "n't", "."], ["1/2", "#"]], [["PRON", "AUX", "PART", "PUNCT"], ["NUM", "SYM"]]
SLASHED = "We/PRON do/AUX n't/PART ./PUNCT\n\n1/2/NUM  #/SYM\n"
COLUMNS = "We\tPRON\ndo\tAUX\nn't\tPART\n.\tPUNCT\n\n1/2\tNUM\n#\tSYM\n"
CONLLU = "# text = We don't.\n" + "".join(
    "\t".join([number, word, "_", tag, tag.lower(), *"_____"]) + "\n" + "\n" * (word == ".")
    for number, word, tag in map(
        str.split,
        ["1 We PRON", "2-3 don't _", "2 do AUX", "3 n't PART", "3.1 go _", "4 . PUNCT", "1 1/2 NUM", "2 # SYM"],
    )
)


def write(name, text):
    Path(name).write_bytes(text.encode())
    return name


def type_in(monkeypatch, text):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))


@pytest.mark.parametrize("text", [SLASHED, COLUMNS, CONLLU])
@pytest.mark.parametrize("ending", ["\n", " \r\n"])
def test_every_format_gives_the_same(cli, text, ending):
    assert read_tagged(write("c", "\ufeff" + text.replace("\n", ending))) == (SENTENCES, TAGS)
    assert read_segmented("c") == SENTENCES


def test_the_peoples_daily_markup_is_dropped(cli):
    line = "19980101-01-001-002/m  [中央/n  电台/n]nt  [/w  好/a  ]/w\n"
    assert read_tagged(write("c", line)) == ([["中央", "电台", "[", "好", "]"]], [list("nnwaw")])


def test_tag(cli, monkeypatch):
    cli("tag", "train", write("c", CONLLU), "-o", "m")
    assert json.loads(cli("tag", "score", "m", write("s", SLASHED), "--json").out)["accuracy"] == 1
    expected = "We/PRON do/AUX n't/PART ./PUNCT\n\n"
    for text in ("We don't.\n\n", "We do n't .\n\n"):
        type_in(monkeypatch, text)
        assert cli("tag", "m").out == expected
    cli("tag", "train", "c", "-o", "x", "--column", "xpos", "--method", "hmm")
    cli("tag", "apply", "x", write("blank", CONLLU.replace("pron", "_")), "-o", "out")
    assert Path("out").read_text() == CONLLU
    assert "hmm" in cli("show", "x").out


def test_tag_cuts_raw_chinese(cli):
    cli("tag", "train", write("c", "我们/r 研究/v 历史/n 。/w\n"), "-o", "m")
    assert cli("tag", "m", write("t", "我们研究历史。")).out == "我们/r 研究/v 历史/n 。/w\n"


def test_segment(cli, monkeypatch):
    cli("segment", "train", write("c", "他 研究 生命 。\n她 是 研究生 。\n"), "-o", "m")
    assert json.loads(cli("segment", "score", "c", "-m", "m", "--json").out)["f1"] == 1
    type_in(monkeypatch, "他研究生命。\r\n\r\n她是New York")
    printed = cli("segment", "-m", "m", "--words", write("w", "New York"), "--separator", "|").out
    assert printed == "他|研究|生命|。\n\n她|是|New York\n"
    arguments = write("t", "研究生命"), "--dictionary", write("d", "研究\n研究生\n生命\n")
    assert cli("segment", *arguments).out == "研究 生命\n"
    assert cli("segment", "apply", *arguments, "--method", "max-match").out == "研究生 命\n"
    assert cli("segment", write("empty", ""), "-m", "m").out == ""


def test_segment_out_of_the_box(cli, monkeypatch):
    pytest.importorskip("jieba")
    type_in(monkeypatch, "我来到北京清华大学\n")
    assert cli("segment").out == "我 来到 北京 清华大学\n"


@pytest.mark.parametrize(
    ("command", "text", "message"),
    [
        ("tag train c -o m", "a/X b/Y\nc/X d\n", "c, line 2: 'd' is not word/tag"),
        ("tag train c -o m", CONLLU + "3\tcut short\n", "c, line 11"),
        ("tag train c -o m", CONLLU.replace("AUX", "_"), "c, line 4: the word has no upos tag"),
        ("tag train c -o m", "\n", "c: it is empty"),
        ("tag train c -o c", SLASHED, "also an input"),
        ("segment train c -o m", "他研究生命。\n她是研究生。\n", "not segmented"),
        ("segment train -o m", "", "either a corpus or --dictionary"),
        ("segment c -m c -o m", "text", "not a fisherline model"),
        ("segment none --dictionary c -o m", "好", "none: there is no such file"),
    ],
)
def test_mistakes(cli, command, text, message):
    write("c", text)
    assert message in cli(*command.split(), status=2).err
    assert not Path("m").exists()
