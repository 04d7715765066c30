"""Small synthetic files that stand for the reader's own in the manual's examples."""

import numpy as np
import polars as pl

from tests.text import reviews

_SUBJECTS = ["man", "king", "woman", "queen", "dog", "market", "company"]
_VERBS = ["fell", "rose", "closed", "barked"]
_CHINESE = [["他", "她", "我们"], ["研究", "喜欢", "来到"], ["生命", "北京", "清华大学"]]
_GERMAN = {"the": "der", "man": "Mann", "dog": "Hund", "king": "König", "fell": "fiel", "rose": "stieg"}


def _sentences(choices, count=200):
    random = np.random.default_rng(0)
    return [[str(random.choice(words)) for words in choices] for _ in range(count)]


def _english():
    return _sentences([["the", "a"], _SUBJECTS, _VERBS])


def _lines(rows, between=" "):
    return "".join(between.join(row) + "\n" for row in rows)


def _conllu():
    def rows(words):
        tagged = enumerate(zip(words, ["DET", "NOUN", "VERB"], strict=True), 1)
        return _lines(([str(at), word, "_", tag, *"______"] for at, (word, tag) in tagged), "\t") + "\n"

    return "".join(map(rows, _english()))


def _trees():
    return "".join(f"(S (NP (DT {a}) (NN {b})) (VP (VBD {c})) (. .))\n" for a, b, c in _english()[:40])


def _pairs():
    english = _sentences([["the"], ["man", "dog", "king"], ["fell", "rose"]], 60)
    return [(" ".join(words), " ".join(_GERMAN[word] for word in words)) for words in english]


def _claims():
    random = np.random.default_rng(0)
    age, years = random.integers(18, 80, 300), random.uniform(0.5, 3, 300)
    region = random.choice(["north", "south"], 300)
    return pl.DataFrame({"age": age, "region": region, "years": years, "claims": random.poisson(years * 20 / age)})


def _events(seed=0):
    random = np.random.default_rng(seed)
    seconds, device = random.exponential(30, 300), random.choice(["phone", "desktop"], 300)
    clicked = (random.logistic(size=300) < seconds / 30 - 1).astype(int)
    return pl.DataFrame({"id": range(1, 301), "seconds": seconds, "device": device, "clicked": clicked})


def _reviews():
    texts, labels = reviews.english()
    return pl.DataFrame({"label": labels, "text": texts})


def _coins():
    random = np.random.default_rng(0)
    return pl.DataFrame({"heads": random.binomial(10, random.choice([0.2, 0.8], 100))})


_TEXTS = {
    "news.txt": lambda: _lines(_english()),
    "new.txt": lambda: _lines(_english()[:5]) + "the referee saw a goal near the stadium\n",
    "sentences.txt": lambda: "The dog barked.\nThe market fell.\n",
    "segmented.txt": lambda: _lines(_sentences(_CHINESE)),
    "gold.txt": lambda: _lines(_sentences(_CHINESE, 20)),
    "chinese.txt": lambda: _lines(_sentences(_CHINESE, 5), ""),
    "mine.txt": lambda: "云计算\n",
    "train.conllu": _conllu,
    "test.conllu": _conllu,
    "train.mrg": _trees,
    "test.mrg": _trees,
    "similarities.tsv": lambda: "man\twoman\t8\nking\tqueen\t9\ndog\tmarket\t1\n",
    "analogies.txt": lambda: ": royalty\nman king woman queen\n",
    "labelled.tsv": lambda: _lines(_reviews().rows(), "\t"),
    "评论.tsv": lambda: _lines(zip(*reviews.chinese()[::-1], strict=True), "\t"),
    "pairs.tsv": lambda: _lines(_pairs(), "\t"),
    "sales.csv": lambda: "Sales 2024\n\nday,postcode,amount\n01/02/2024,01234,5.5\n02/02/2024,20457,7\n",
    "reviews.csv": lambda: _reviews().write_csv(),
    "claims.csv": lambda: _claims().write_csv(),
    "coins.csv": lambda: _coins().write_csv(),
    "north.csv": lambda: _events(0).write_csv(),
    "south.csv": lambda: _events(1).write_csv(),
}


def write_those_named(page, folder):
    for name, text in _TEXTS.items():
        if name in page:
            (folder / name).write_text(text(), encoding="utf-8")
    if "events/" in page:
        (folder / "events").mkdir()
        for shard in range(2):
            _events(shard).write_parquet(folder / "events" / f"{shard}.parquet")
