import json
import math
from pathlib import Path

import pytest

from fisherline.language import NgramModel
from tests.test_pcfg import STARS, TREES
from tests.test_sequence_commands import type_in, write

TEXT = "the cat sat\n\nthe cat ran\na dog sat\n"


@pytest.mark.filterwarnings("ignore:The text is too small")
@pytest.mark.parametrize("name", ["m.fl", "m.arpa", "m.arpa.gz"])
def test_lm(cli, monkeypatch, name):
    model = NgramModel(2).fit(TEXT.splitlines())
    trained = cli("lm", "train", write("t", "\ufeff" + TEXT.replace("\n", "\r\n")), "-o", name, "--order", 2, "--json")
    assert [row["ngrams"] for row in json.loads(trained.out)["orders"]] == [9, 9]
    type_in(monkeypatch, "the dog\n\nnew\n")
    expected = model.log_probabilities(["the dog", "", "new"]) / math.log(10)
    assert list(map(float, cli("lm", "score", name).out.split())) == pytest.approx(expected, abs=1e-6)
    facts = json.loads(cli("lm", "perplexity", name, "t", "--json").out)
    assert (facts["sentences"], facts["perplexity"]) == (3, pytest.approx(model.perplexity(TEXT.splitlines())))
    assert json.loads(cli("lm", "next", name, "a", "--top", 1, "--json").out)["words"][0]["word"] == "dog"
    assert cli("lm", "sample", name, "-n", 1, "--prefix", "a", "--temperature", 0).out == "a dog sat\n"
    cli("lm", "convert", name, "-o", "copy")
    assert cli("lm", "score", "copy", "t").out == cli("lm", "score", name, "t").out
    assert "N-gram" in cli("show", "copy").out


def test_lm_of_characters_with_held_out_text(cli):
    options = ["--unit", "character", "--smoothing", "interpolation", "--held-out", write("h", "北京 大学\n")]
    cli("lm", "train", write("t", "北京 大学\n北方\n"), "-o", "m.arpa", *options)
    assert cli("lm", "sample", "m.arpa", "-n", 1, "--prefix", "北京", "--temperature", 0).out == "北京 大学\n"


def test_parse_with_a_treebank(cli, monkeypatch):
    cli("parse", "train", write("a", TREES[0]), write("b", "\n".join(TREES[1:])), "-o", "g")
    type_in(monkeypatch, "the fox runs\n\n")
    assert cli("parse", "g").out == "(S (NP (D the) (N fox)) (VP (V runs)))\n\n"
    assert json.loads(cli("parse", "score", "g", "a", "b", "--max-length", 3, "--json").out).items() >= {
        ("sentences", 2),
        ("too_long", 1),
        ("f1", 1),
    }
    assert "the  fox  runs" in cli("parse", "g", write("s", "the fox runs"), "--draw").out


@pytest.mark.filterwarnings("default")
def test_parse_with_a_grammar(cli):
    write("g", STARS)
    write("s", "astronomers saw stars with ears\n\nstars saw comets\n")
    outcome = cli("parse", "g", "s", "--probability")
    assert [line.split("\t")[0] for line in outcome.out.splitlines()] == [f"{math.log10(0.0009072):.6f}", "", "-inf"]
    assert "no parse for 1 sentence (line 3). No rule yields 'comets'" in outcome.err
    assert cli("parse", "probability", "g", "s").out == f"{math.log10(0.0015876):.6f}\n\n-inf\n"


def test_mistakes_exit_with_one_message(cli):
    write("g", STARS)
    write("long", "stars saw stars\n\n" + "stars " * 251)
    cli("parse", "train", write("trees", TREES[0]), "-o", "m")
    for arguments, message in [
        (["parse", "g", "long", "-o", "out"], "long, line 3: the sentence has 251 words"),
        (["parse", "trees", "long"], "trees, line 1: a rule opens"),
        (["parse", "train", "g", "-o", "out"], "g, line 3: 'S' is outside"),
        (["lm", "score", "g", "long"], "g, line 1: this is not an ARPA file"),
        (["lm", "score", "m", "long"], "kind 'pcfg'"),
        (["lm", "score", "absent", "long"], "absent: there is no such file"),
        (["lm", "train", write("empty", "\n"), "-o", "out"], "nothing to learn"),
        (["lm", "train", "long", "-o", "long"], "also an input"),
    ]:
        outcome = cli(*arguments, status=2)
        assert (message in outcome.err, outcome.err.count("\n"), outcome.out) == (True, 1, ""), outcome.err
    assert not Path("out").exists()
