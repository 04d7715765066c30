import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

TEXTS = ["The cat chased the dog and the mouse.", "Banks raised the interest rate on loans."] * 15


def table(outcome):
    return pl.read_csv(io.StringIO(outcome.out))


def test_topics_from_every_kind_of_file(cli):
    Path("lines.txt").write_text("\n".join(TEXTS))
    pl.DataFrame({"who": "me", "body": TEXTS}).write_csv("table.csv")
    Path("folder").mkdir()
    for number, text in enumerate(TEXTS):
        Path(f"folder/{number:02}.txt").write_text(text)
    found = [
        json.loads(cli("topics", "train", name, "-k", 2, "--words", 4, "-o", "m", "--page", "p.html", "--json").out)
        for name in ("lines.txt", "table.csv", "folder")
    ]
    assert found[0] == found[1] == found[2]
    assert set(found[0]["topics"][1]["words"].split()) == {"cat", "chased", "dog", "mouse"}
    assert TEXTS[0] in Path("p.html").read_text()
    shares = table(cli("topics", "apply", "m", "folder"))
    assert (shares["file"][1], (shares["topic_0"] > 0.5).to_list()) == ("01.txt", [False, True] * 15)
    assert 4 < json.loads(cli("topics", "show", "m", "lines.txt", "--json").out)["perplexity"] < 5
    Path("empty.txt").write_text("the\n")
    assert "empty.txt: No word is left" in cli("topics", "train", "empty.txt", status=2).err


def test_vectors(cli):
    Path("text").write_text("\n".join(TEXTS * 10))
    trained = json.loads(cli("vectors", "train", "text", "-o", "m", "--dimensions", 8, "--sample", 0, "--json").out)
    assert (trained["words"], len(trained["losses"])) == (12, 5)
    cli("vectors", "convert", "m", "-o", "v.bin")
    cli("vectors", "convert", "v.bin", "-o", "v.vec")
    assert len({cli("vectors", "analogy", name, "cat", "dog", "rate").out for name in ("m", "v.bin", "v.vec")}) == 1
    nearest = json.loads(cli("vectors", "neighbours", "m", "Cat", "-n", 1, "--json").out)["neighbours"]
    assert nearest[0]["word"] in TEXTS[0]
    assert table(cli("vectors", "apply", "v.vec", "text")).shape == (300, 8)
    Path("bad.vec").write_text("2 2\na 1 2\nb 1\n")
    assert "bad.vec, line 3" in cli("vectors", "convert", "bad.vec", "-o", "out.bin", status=2).err
    assert not Path("out.bin").exists()


def test_a_gaussian_mixture_chooses_its_size(cli):
    random, labels = np.random.default_rng(0), np.arange(300) % 3
    x, y = (random.normal(size=(300, 2)) + np.array([[0, 0], [9, 0], [0, 9]])[labels]).T
    pl.DataFrame({"id": range(1, 301), "x": [None, *x[1:]], "y": y, "shop": "a"}).write_csv("d.csv")
    result = json.loads(cli("mixture", "fit", "d.csv", "-k", "1-5", "-o", "m", "--json").out)
    assert (result["components"], result["rows"], [row["column"] for row in result["means"]]) == (3, 299, ["x", "y"])
    applied = table(cli("mixture", "apply", "m", "d.csv", "--proba"))
    assert len(set(zip(applied["component"][1:], labels[1:], strict=True))) == 3
    assert applied["unseen"][0] == "x"
    assert "Gaussian mixture" in cli("show", "m").out


def test_a_binomial_mixture(cli):
    Path("d.csv").write_text("heads,tosses\n" + "1,10\n2,20\n9,10\n18,20\n" * 5)
    result = json.loads(cli("mixture", "fit", "d.csv", "--trials", "tosses", "-o", "m", "--json").out)
    assert result["probabilities"] == [{"column": "heads", "0": pytest.approx(0.1), "1": pytest.approx(0.9)}]
    assert table(cli("mixture", "apply", "m", "d.csv"))["component"].to_list() == [0, 0, 1, 1] * 5
    assert "d.csv, line 5" in cli("mixture", "fit", "d.csv", "--trials", 10, "--features", "heads", status=2).err
    Path("one.csv").write_text("heads\n1\n0\n1\n")
    assert "cannot be identified" in cli("mixture", "fit", "one.csv", "--trials", 1, "-k", 2).err
