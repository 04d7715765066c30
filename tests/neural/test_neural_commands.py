"""The neural models on the command line."""

import json
from pathlib import Path

import pytest

import fisherline

ENGLISH = ["Good morning.", '"Stop," she said.', "Thank you, Tom."]
GERMAN = ["Guten Morgen.", '"Halt", sagte sie.', "Danke, Tom."]
QUICK = ["--width", 16, "--dropout", 0, "--learning-rate", 0.01]


def write(name, lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return name


def test_translate(cli):
    files = write("a.en", ENGLISH), write("a.de", GERMAN)
    trained = cli("translate", "train", *files, "-o", "m.fl", *QUICK, "--epochs", 120, "--checkpoint", "run", "--json")
    assert json.loads(trained.out)["encoder"] == "gru"
    assert "held out" in trained.err
    assert cli("translate", "m.fl", write("in.txt", ["", *ENGLISH])).out.splitlines() == ["", *GERMAN]
    assert json.loads(cli("translate", "evaluate", "m.fl", *files, "--json").out)["bleu"] == pytest.approx(100)
    assert cli("translate", "attention", "m.fl", ENGLISH[0], "-o", "a.svg").out == GERMAN[0] + "\n"
    assert "<svg" in Path("a.svg").read_text(encoding="utf-8")
    assert "Translator" in cli("show", "m.fl").out
    long = write("long.txt", ["Hi.", "", "Tom, " * 600])
    assert "long.txt, line 3: the text has over 512" in cli("translate", "m.fl", long, "-o", "out", status=2).err
    assert not Path("out").exists()
    assert (
        "would overwrite the checkpoint"
        in cli("translate", "train", *files, "-o", "run", "--checkpoint", "run", status=2).err
    )


def test_language_model(cli):
    text = write("a.txt", ["the cat sat", "the dog ran"] * 8)
    cli("lm", "train", text, "-o", "m.fl", "--model", "lstm", *QUICK, "--epochs", 50)
    assert json.loads(cli("lm", "perplexity", "m.fl", text, "--json").out)["perplexity"] < 1.4
    assert cli("lm", "sample", "m.fl", "-n", 1, "--prefix", "the dog", "--temperature", 0).out == "the dog ran\n"
    for options, message in [
        (["-o", "m.arpa", "--model", "lstm"], "only an n-gram model"),
        (["-o", "m.fl", "--model", "lstm", "--order", 2], "--order does not apply"),
        (["-o", "m.fl", "--minutes", 2], "--minutes does not apply"),
    ]:
        assert message in cli("lm", "train", text, *options, status=2).err


def test_classifier(cli):
    rows = [
        f"{label},it was {word} on day {day}" for day in range(30) for label, word in (("up", "good"), ("down", "bad"))
    ]
    data, quick = write("a.csv", ["mood,text", *rows]), ["--set", "width=16", "--set", "learning_rate=0.01"]
    fitted = cli(
        "fit", data, "-t", "mood", "-m", "LSTM", *quick, "--epochs", 6, "--cost", "up=2", "-o", "m.fl", "--json"
    )
    assert (json.loads(fitted.out)["folds"], json.loads(fitted.out)["accuracy"]) == (3, 1)
    assert isinstance(fisherline.load("m.fl"), fisherline.neural.SequenceClassifier)
    new = write("new.csv", ["text", "it was bad", "it was good"])
    assert cli("predict", "m.fl", new).out.split() == ["prediction", "down", "up"]
    assert json.loads(cli("evaluate", "m.fl", data, "--json").out)["accuracy"] == 1
    assert "good" in cli("explain", "m.fl", new).out
    cli("report", "m.fl", data, "-o", "report.html")
    assert "3-fold" in Path("report.html").read_text(encoding="utf-8")
    assert "cannot be exported" in cli("export", "m.fl", "-o", "m.sql", status=2).err
    table = write("b.csv", ["mood,a,b", "up,1,2", "down,3,4"])
    assert "takes one column of text" in cli("fit", table, "-t", "mood", "-m", "gru", status=2).err
