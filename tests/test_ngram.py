import gzip
import math
import tracemalloc
from collections import Counter
from itertools import chain

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fisherline import load, save
from fisherline.errors import DataWarning, InputError
from fisherline.language import NgramModel
from fisherline.language.ngram import arpa_reader
from fisherline.language.ngram.model import SMOOTHINGS
from tests.support import shared

pytestmark = pytest.mark.filterwarnings("ignore:The text is too small")

LN10 = math.log(10)
corpora = st.lists(st.lists(st.sampled_from("abcd"), min_size=1, max_size=7), min_size=1, max_size=12)
ARPA = """\\data\\
ngram 1=4
ngram 2=2
ngram 3=1

\\1-grams:
-99\t<s>\t-0.5
-1\t</s>
-2\t<unk>
-0.5\ta\t-0.25

\\2-grams:
-0.1\t<s> a\t-0.125
-0.7\ta a

\\3-grams:
-0.2\t<s> a a

\\end\\
"""


def zipf_text(n_sentences, seed=0):
    """Each word depends a little on the one before."""
    random = np.random.default_rng(seed)
    draws = random.zipf(1.3, (n_sentences, 8)) % 3000
    draws[:, 1::2] = np.where(random.random((n_sentences, 4)) < 0.5, draws[:, ::2] + 1, draws[:, 1::2])
    return [[f"w{word}" for word in row] for row in draws.tolist()]


def textbook(model, corpus):
    """P(word | history) from dictionaries of counts."""
    framed, n = [("<s>", *words, "</s>") for words in corpus], model.order
    raw = Counter(s[i : i + k] for s in framed for k in range(1, n + 1) for i in range(len(s) - k + 1))
    vocabulary = {*chain(*corpus), "</s>", "<unk>"}

    def count(gram):
        if model.smoothing != "kneser-ney" or len(gram) == n or gram[0] == "<s>":
            return raw[gram]
        return sum(longer[1:] == gram for longer in raw)

    def probability(history, word):
        counts = {each: count((*history, each)) for each in vocabulary}
        total = sum(counts.values())
        if model.smoothing == "laplace":
            return (counts[word] + model.alpha) / (total + model.alpha * len(vocabulary))
        lower = probability(history[1:], word) if history else 1 / len(vocabulary)
        if not total:
            return lower
        if model.smoothing == "interpolation":
            weight = model.weights_[len(history)]
            return weight * counts[word] / total + (1 - weight) * lower
        off = {each: [0, *model.discounts_[len(history)]][min(times, 3)] for each, times in counts.items()}
        return (counts[word] - off[word] + sum(off.values()) * lower) / total

    return lambda history, word: probability(history[max(0, len(history) - n + 1) :], word)


@pytest.mark.parametrize("smoothing", SMOOTHINGS)
@given(corpus=corpora, order=st.integers(1, 5), query=st.lists(st.sampled_from("abcdz"), max_size=6))
def test_probabilities_follow_the_textbook(smoothing, corpus, order, query):
    model = NgramModel(order, smoothing, alpha=0.3 if smoothing == "laplace" else 1).fit(corpus)
    formula = textbook(model, corpus)
    for sentence in (query, corpus[0]):
        words = ("<s>", *(word if word in chain(*corpus) else "<unk>" for word in sentence), "</s>")
        factors = [math.log(formula(words[:at], words[at])) for at in range(1, len(words))]
        assert [score for _, score in model.word_log_probabilities(sentence)] == pytest.approx(factors, abs=1e-5)
        assert model.log_probabilities([["a"], sentence])[1] == pytest.approx(sum(factors), abs=1e-4)
        following = dict(model.next_words(sentence, None))
        assert following == pytest.approx({word: formula(words[:-1], word) for word in following}, rel=1e-5)
        assert sum(following.values()) == pytest.approx(1, abs=1e-6)


def test_a_tiny_corpus_trains_with_a_warning():
    with pytest.warns(DataWarning, match="discounts of order 1, 2, 3"):
        model = NgramModel(3).fit(["a b c", "a b d"])
    assert 1 < model.perplexity(["a z"]) < 100
    for context in ("", "a", "a b", "b c", "a z", "z z", "d a"):
        assert sum(share for _, share in model.next_words(context, None)) == pytest.approx(1, abs=1e-6)


def test_perplexity_is_per_word_whatever_the_batches():
    model, document = NgramModel().fit(zipf_text(500)), zipf_text(200, 1)
    expected = math.exp(-model.log_probabilities(document).sum() / (200 * 9))
    assert model.perplexity(document) == pytest.approx(expected)
    assert model.perplexity(map(" ".join, [*document, []] * 100)) == pytest.approx(expected)


@pytest.mark.parametrize("order", [2, 3, 6])
def test_the_trie_and_the_hash_table_give_the_same_bits(order):
    train = zipf_text(3000)
    model, test = NgramModel(order).fit(train), [*zipf_text(100, 1), [], list(chain(*train[:100]))]
    first = model.log_probabilities(test)
    assert model._scorer.table is None
    model.perplexity(train * 5)
    assert model._scorer.table is not None
    assert model.log_probabilities(test).tolist() == first.tolist()


def test_interpolation_weights_are_the_likeliest():
    train, held_out = zipf_text(60), zipf_text(15, 1)
    model = NgramModel(3, "interpolation").fit(train, held_out)
    formula, known, best = textbook(model, train), set(chain(*train)), model.weights_
    framed = [("<s>", *(word if word in known else "<unk>" for word in words), "</s>") for words in held_out]

    def posterior(weights):
        model.weights_ = weights
        likelihood = sum(math.log(formula(s[:at], s[at])) for s in framed for at in range(1, len(s)))
        return likelihood + np.log(weights * (1 - weights)).sum()

    assert posterior(best) > max(posterior(best + step) for step in np.vstack([np.eye(3), -np.eye(3)]) * 0.01)


def test_units_markers_and_rare_words():
    def scores(train, query, **settings):
        return NgramModel(**settings).fit(train).log_probabilities([query]).tolist()

    plain = scores([["a", ",", "b"], ["a", "c"]], ["a", ",", "b"])
    assert scores(["<s> a , b </s>", "", " a\tc "], "<s> a , b") == plain
    assert scores(["A, b", "a C"], "a, B", unit="text") == plain
    assert scores([" 北  京\n", "北大"], "北\t京", unit="character") == plain
    assert scores(["é , b", "é c"], "e\u0301 , b") == scores(["e\u0301 , b", "e\u0301 c"], "é , b") == plain
    assert scores(["a b a", "a c"], "a b", min_count=2) == scores(["a <unk> a", "a </s> </s>"], "a z")


def test_samples_follow_the_model():
    model = NgramModel(2).fit(["a b", "a c", "a b", "b"])
    firsts = Counter(
        words[1] if words[1:] else "</s>" for words in model.sample(2000, "a", max_length=1, random_state=0)
    )
    shares = dict(model.next_words("a", None))
    rest = 1 - shares.pop("<unk>")
    assert {word: times / 2000 for word, times in firsts.items()} == pytest.approx(
        {word: share / rest for word, share in shares.items()}, abs=0.03
    )
    assert model.sample(1, temperature=0) == model.sample(1, temperature=1e-4) == [["a", "b"]]
    assert model.sample(9, "z", random_state=1) == model.sample(9, ["z"], random_state=1)


@pytest.mark.parametrize("smoothing", SMOOTHINGS)
@pytest.mark.parametrize(("order", "unit"), [(1, "word"), (4, "character"), (12, "text")])
def test_files_keep_the_model(tmp_path, monkeypatch, smoothing, order, unit):
    monkeypatch.setattr(arpa_reader, "_BLOCK_CHARACTERS", 200)
    train, test = ["北京 is \\ big", 'say "so", nan 1', "is big"], ["北京 is new", '"so" 1']
    model = NgramModel(order, smoothing, unit=unit).fit(train)
    save(model, tmp_path / "model")
    model.to_arpa(tmp_path / "model.arpa.gz")
    for copy in (load(tmp_path / "model"), NgramModel.from_arpa(tmp_path / "model.arpa.gz")):
        assert copy.log_probabilities(test).tolist() == model.log_probabilities(test).tolist()
        assert copy.summary().orders["ngrams"].to_list() == model.summary().orders["ngrams"].to_list()


@pytest.mark.parametrize("part", ["words", "children", "scores"])
def test_a_state_that_points_out_of_range_is_refused(part):
    state = NgramModel().fit(["a b c"]).state()
    first, second, third = state["levels_"]
    broken = second._replace(**{part: second.scores[1:] if part == "scores" else getattr(second, part) + 9})
    with pytest.raises(ValueError, match=r"range|fit"):
        NgramModel().restore(state | {"levels_": (first, broken, third)})


@pytest.mark.parametrize(
    "text",
    [
        ARPA,
        "\ufeffby a toolkit\n" + ARPA.replace("\n", " \r\n").replace("\t", "  "),
        ARPA.replace("\n\n", "\n").rstrip(),
        ARPA.replace("<unk>", "<UNK>").replace("-99", "-inf"),
        ARPA.replace("2=2", "2=3").replace("-0.7\t", "-1\t</s> <s>\n-7e-1\t"),
    ],
)
def test_arpa_as_toolkits_write_it(tmp_path, text):
    (tmp_path / "m").write_bytes(text.encode())
    scores = NgramModel.from_arpa(tmp_path / "m").log_probabilities(["a a a", "a z"]) / LN10
    assert scores == pytest.approx([-0.1 - 0.2 - 0.7 - 0.25 - 1, -0.1 - 0.125 - 0.25 - 2 - 1])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "data", "line 1: this is not an ARPA"),
        ("ngram 2=2", "ngram 2=two", "line 3: expected 'ngram 2=COUNT'"),
        ("ngram 2=2", "ngram 2=99999999999", "line 12: the header promises"),
        ("\\2-grams:", "\\3-grams:", "line 12: expected .2-grams"),
        ("\n\\end\\\n", "", "line 17: the file ends before"),
        ("-0.7\ta a", "-0.7\ta", "line 14: expected a log probability, 2 words"),
        ("-0.7\ta a", "-0,7\ta a", "line 14: expected a log probability of"),
        ("-0.7\ta a", "0.7\ta a", "line 14: expected a log probability of"),
        ("-0.7\ta a", "-0.7\ta a a", "line 14: expected only a back-off weight"),
        ("-0.7\ta a", "-0.7\ta b", "line 14: 'b' is not among"),
        ("-0.7\ta a", "-0.7\t<s> a", "line 14: this n-gram is already on line 13"),
        ("<unk>", "a", "line 10: this n-gram is already on line 9"),
        ("\t</s>", "\tb", "line 6: the 1-grams lack </s>"),
        ("<s> a a", "a <unk> a", "line 17: this n-gram's first 2 words"),
    ],
)
def test_a_malformed_arpa_file_is_refused_with_its_line(tmp_path, old, new, message):
    (tmp_path / "m").write_text(ARPA.replace(old, new))
    with pytest.raises(InputError, match=message):
        NgramModel.from_arpa(tmp_path / "m")


def test_only_ascii_spaces_separate_words_in_arpa(tmp_path):
    model = NgramModel().fit([["1\xa0000", "\u3000"]])
    model.to_arpa(tmp_path / "m")
    assert NgramModel.from_arpa(tmp_path / "m").next_words() == model.next_words()
    with pytest.raises(InputError, match="New York"):
        NgramModel().fit([["New York"]]).to_arpa(tmp_path / "n")
    assert not (tmp_path / "n").exists()


@pytest.mark.parametrize(
    ("settings", "sentences", "message"),
    [
        ({"order": 0}, ["a"], "order must be"),
        ({"smoothing": "good"}, ["a"], "smoothing must be"),
        ({"alpha": 0.1}, ["a"], "only for the smoothing 'laplace'"),
        ({"discounts": [0.5, 2, 0.5]}, ["a"], "discounts needs"),
        ({}, "a b", "list of sentences"),
        ({}, ["", " "], "nothing to learn"),
        ({}, ["a", None], "Expected strings"),
        ({}, [[1, 2]], "Expected strings"),
    ],
)
def test_mistakes_are_named(settings, sentences, message):
    with pytest.raises(InputError, match=message):
        NgramModel(**settings).fit(sentences)


def test_training_holds_little_more_than_the_model():
    """50 million tokens in 4 GB is 80 bytes a token."""
    NgramModel(5).fit(["compile first"])
    draws = np.random.default_rng(0).integers(3000, size=(150_000, 8))
    lines = [" ".join(map(str, row)) for row in draws.tolist()]
    tracemalloc.start()
    try:
        NgramModel(5).fit(lines)
        assert tracemalloc.get_traced_memory()[1] < 80 * draws.size
    finally:
        tracemalloc.stop()


def ptb(part):
    return gzip.decompress(shared(f"ptb_lm/ptb.{part}.txt.gz").read_bytes()).decode().splitlines()


def test_the_penn_treebank_perplexity():
    assert NgramModel(5).fit(ptb("train")).perplexity(ptb("test")) == pytest.approx(141.2, abs=0.05)


@pytest.mark.parametrize(("smoothing", "unit"), [*((each, "word") for each in SMOOTHINGS), ("kneser-ney", "text")])
def test_kenlm_gives_our_scores(tmp_path, smoothing, unit):
    kenlm = pytest.importorskip("kenlm")
    model, lines = NgramModel(5, smoothing, unit=unit).fit(zipf_text(2000)), list(map(" ".join, zipf_text(300, 1)))
    model.to_arpa(tmp_path / "m.arpa")
    theirs = kenlm.Model(str(tmp_path / "m.arpa"))
    assert model.log_probabilities(lines) / LN10 == pytest.approx(list(map(theirs.score, lines)), abs=1e-4)


def test_kenlms_fixture_scores_as_in_kenlm():
    kenlm, path = pytest.importorskip("kenlm"), shared("arpa/test.arpa")
    grams = [line.split("\t")[1] for line in path.read_text().splitlines() if "\t" in line and "s>" not in line]
    lines = [f"{first} {second}" for first in grams for second in [*grams, "unheard"]]
    expected = list(map(kenlm.Model(str(path)).score, lines))
    assert NgramModel.from_arpa(path).log_probabilities(lines) / LN10 == pytest.approx(expected, abs=1e-4)


def entries(path):
    """(log probability, back-off weight) by n-gram, but for the markers that are never predicted."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
        rows = [[*line.rstrip("\n").split("\t"), 0] for line in lines if "\t" in line]
    return {row[1]: (0 if row[1] == "<s>" else float(row[0]), float(row[2])) for row in rows}


def assert_same_entries(ours, theirs, tolerance):
    assert ours.keys() == theirs.keys()
    np.testing.assert_allclose([ours[gram] for gram in theirs], list(theirs.values()), atol=tolerance, rtol=0)


def test_training_gives_lmplzs_file(tmp_path):
    NgramModel(3).fit(["a a b a", "b a a b"]).to_arpa(tmp_path / "m")
    assert_same_entries(entries(tmp_path / "m"), entries(shared("arpa/toy0.arpa")), 1e-6)


def test_berkeleylms_file_is_scored_and_reproduced(tmp_path):
    with pytest.warns(DataWarning, match="no <unk>"):
        model = NgramModel.from_arpa(shared("arpa/big_test.arpa.gz"))
    lines = shared("arpa/test_perplex.txt").read_text().splitlines()
    assert model.log_probabilities(lines, skip_unknown=True).sum() / LN10 == pytest.approx(-2675.41, abs=0.005)
    # The original Kneser-Ney: one discount for each order, and none for unigrams.
    model = NgramModel(5, discounts=[0, 0.891934, 0.944268, 0.955941, 0.359436])
    model.fit(shared("arpa/big_test.txt").read_text().splitlines()).to_arpa(tmp_path / "m")
    ours = entries(tmp_path / "m")
    assert ours.pop("<unk>") == (-99, 0)
    assert_same_entries(ours, entries(shared("arpa/big_test.arpa.gz")), 1e-5)
