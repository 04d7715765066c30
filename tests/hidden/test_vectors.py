import gzip
import struct

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline

import fisherline as fl
from fisherline.language import WordVectors
from fisherline.language.vectors import streams
from fisherline.solvers import word2vec
from fisherline.solvers.cooccurrence import cooccurrences, positive_pmi
from tests.support import shared

SMALL = "4 2\nman 1 0\nking 1 1\nWoman -1 0.25\n王后 -1 1.5\n"


def themed(n_sentences=1500):
    """Each sentence takes its words from one of four themes."""
    random = np.random.default_rng(0)
    themes = random.integers(4, size=n_sentences)
    return [[f"{'abcd'[theme]}{i}" for i in random.integers(10, size=8)] for theme in themes], themes


@pytest.fixture
def read(tmp_path):
    def call(data, **options):
        (tmp_path / "v").write_bytes(data.encode() if isinstance(data, str) else data)
        return WordVectors.read(tmp_path / "v", **options)

    return call


@pytest.mark.parametrize(
    ("method", "racy"), [("skip-gram", False), ("skip-gram", True), ("cbow", False), ("counts", False)]
)
def test_words_of_a_theme_are_neighbours_and_feed_a_classifier(method, racy):
    sentences, themes = themed()
    vectors = WordVectors(4 if method == "counts" else 12, method=method, sample=0, racy=racy)
    assert make_pipeline(vectors, fl.LogisticRegression()).fit(sentences, themes).score(sentences, themes) == 1
    assert {word for word, _ in vectors.neighbours("b0", 9)} == {f"b{i}" for i in range(1, 10)}
    assert method == "counts" or vectors.losses_[-1] < vectors.losses_[0]
    assert vectors.transform(["A1, b2 zzz", ""]) == pytest.approx(
        np.array([(vectors.vector("a1") + vectors.vector("b2")) / 2, np.zeros(vectors.dimensions)])
    )


@pytest.mark.parametrize("skip_gram", [True, False])
@pytest.mark.parametrize("negative", [2, 5])
def test_steps_and_loss_equal_plain_gradient_descent(skip_gram, negative):
    """All noise is word 3, and the window is 1, so nothing is random."""
    random, text, rate = np.random.default_rng(0), [0, 1, 2, 3] * 37 + [0, 1], 0.05
    inputs, outputs = (random.normal(size=(4, 16)).astype(np.float32) / 2 for _ in range(2))
    U, V, loss = inputs.astype(float), outputs.astype(float), 0
    for at, centre in enumerate(text):
        context = text[max(at - 1, 0) : at] + text[at + 1 : at + 2]
        targets = [centre] + [3] * negative * (centre != 3)
        H, signs = (
            U[context] if skip_gram else U[context].mean(axis=0, keepdims=True),
            np.where(np.arange(len(targets)), -1, 1),
        )
        margins = H @ V[targets].T * signs
        slopes, loss = rate * signs / (1 + np.exp(margins)), loss + np.logaddexp(0, -margins).sum()
        U[context] += slopes @ V[targets]
        np.add.at(V, targets, slopes.T @ H)
    noise, text = word2vec.noise_table(np.array([0, 0, 0, 1.0])), np.array([-1, *text, -1], np.int32)
    found = word2vec.learn_from(
        text, inputs, outputs, noise, skip_gram, 1, negative, rate, rate, 0, *word2vec.scratch_for(1, 16)
    )
    assert found == (pytest.approx(loss, rel=1e-4), 298 if skip_gram else 150)
    assert inputs == pytest.approx(U, abs=1e-4)
    assert outputs == pytest.approx(V, abs=1e-4)


@pytest.mark.parametrize("negative", [1, 5, 14])
def test_the_loss_starts_at_a_coin_toss_for_each_output(negative):
    sentences = np.arange(6000).astype(str).reshape(-1, 30).tolist()
    model = WordVectors(8, negative=negative, window=12, epochs=1, learning_rate=1e-9, min_count=1).fit(sentences)
    assert model.losses_ == pytest.approx([(negative + 1) * np.log(2)], rel=1e-3)


@pytest.mark.parametrize("weights", [[1.0], [1.0] * 5, [5, 1, 1, 3], 1 / np.arange(1, 500) ** 0.75])
def test_the_noise_table_holds_the_distribution(weights):
    weights = np.array(weights, float)
    table = word2vec.noise_table(weights)
    own = (table >> 32) / 2**31
    chances = own + np.bincount(table & 0xFFFFFFFF, 1 - own, len(table))
    assert chances / len(table) == pytest.approx(weights / weights.sum(), abs=1e-8)


def test_cooccurrence_and_ppmi():
    counts = cooccurrences([np.array([0, 1, 2, -1, 2, 0]), np.array([1, -1, 1, 1])], 3, 2)
    expected = np.array([[0, 1, 1.5], [1, 2, 1], [1.5, 1, 0]])
    assert (counts.toarray() == expected).all()
    totals = expected.sum(axis=1)
    ratios = expected / np.outer(totals, totals**0.75 / (totals**0.75).sum())
    assert positive_pmi(counts).toarray() == pytest.approx(np.log(np.maximum(ratios, 1)))


def test_a_file_a_generator_and_lists_give_the_same_vectors(tmp_path, monkeypatch):
    sentences = themed(3000)[0]
    expected = WordVectors(8, epochs=1).fit(sentences).vectors_
    (tmp_path / "t.gz").write_bytes(gzip.compress("\r\n\r\n".join(map(" ".join, sentences)).encode("utf-8-sig")))
    monkeypatch.setattr(streams, "PIECE", 1000)
    monkeypatch.setenv("FISHERLINE_NUM_THREADS", "3")
    for source in (tmp_path / "t.gz", map(" ".join, sentences)):
        assert (WordVectors(8, epochs=1).fit(source).vectors_ == expected).all()
    (tmp_path / "line").write_text(" ".join(map(" ".join, sentences)))
    assert WordVectors(8, epochs=1).fit(tmp_path / "line").counts_.sum() == 24_000


def test_queries_and_quizzes(read, tmp_path):
    model = read(SMALL)
    assert model.analogy("man", "king", "woman") == [("王后", pytest.approx(0.9434, abs=1e-3))]
    assert model.similarity("man", "KING") == pytest.approx(0.5**0.5)
    assert model.transform(["woman王后"]).tolist() == [[-1, 0.875]]
    with pytest.raises(fl.InputError, match="no vector for 'queen'"):
        model.neighbours("queen")
    (tmp_path / "pairs").write_text("Word 1,Word 2,Score\nman,king,9\nman,woman,1\nking,王后,0\nman,dog,3\n")
    (tmp_path / "fours").write_text(": royal\nman king woman 王后\nman king woman king\n")
    scores = model.evaluate(tmp_path / "pairs", tmp_path / "fours").scores
    assert scores["measure", "score", "used"].rows() == [("spearman", pytest.approx(0.5), 3), ("accuracy", 0.5, 2)]


@pytest.mark.parametrize("name", ["v.txt", "v.bin", "v.vec.gz", "v.bin.gz"])
def test_gensim_loads_our_files_and_we_load_its(name, tmp_path):
    model, path = WordVectors(5).fit([[*words, "词"] for words in themed(100)[0]]), str(tmp_path / name)
    model.write(path)
    assert (WordVectors.read(path).vectors_ == model.vectors_).all()
    theirs = pytest.importorskip("gensim.models").KeyedVectors.load_word2vec_format(path, binary=".bin" in name)
    assert theirs.index_to_key == model.vocabulary_.words.tolist()
    assert (theirs.vectors == model.vectors_).all()
    assert [word for word, _ in theirs.most_similar(["a1", "b1"], ["c1"])] == [
        w for w, _ in model.analogy("c1", "a1", "b1")
    ]
    theirs.save_word2vec_format(path, binary=".bin" in name)
    assert (WordVectors.read(path).vectors_ == model.vectors_).all()
    assert WordVectors.read(path, limit=3).vocabulary_.words.tolist() == theirs.index_to_key[:3]


@pytest.mark.parametrize(
    "data",
    [
        SMALL[4:],
        SMALL.replace("\n", " \r\n\n"),
        SMALL.replace(" ", "\t"),
        SMALL.encode("utf-16"),
        "\ufeff" + SMALL[:-1],
    ],
)
@pytest.mark.filterwarnings("ignore:.*read as utf-16")
def test_text_as_people_save_it(read, data):
    assert read(data).vectors_.tolist() == [[1, 0], [1, 1], [-1, 0.25], [-1, 1.5]]


def binary(*values):
    return b"2 2\n" + b"".join(b"w%d " % i + struct.pack("<2f", value, 1) + b"\n" for i, value in enumerate(values))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (SMALL.replace("king 1 1", "king 1"), "line 3: 'king' has 1 number, and should have 2"),
        (SMALL.replace("king 1 1", "king 1 1 1"), "line 3: 'king' has 3 numbers"),
        (SMALL.replace("man 1 0", "man 1 o"), "line 2: 'o' is not a finite number"),
        (SMALL.replace("0.25", "nan"), "line 4: 'nan'"),
        (SMALL.replace("0.25", "1e60"), "line 4: '1e60'"),
        (SMALL.replace("4 2", "3 2"), "line 5: there are more than the 3 vectors"),
        (SMALL.replace("4 2", "999999999999 2"), "line 5: the file ends after 4 vectors"),
        ("1 99999999\n", "line 1: it declares"),
        ("", "no vectors"),
        (binary(1, 2)[:-4], "line 3 .vector 2.: the file is cut short"),
        (binary(1, np.inf), "line 3 .vector 2.: the vector of 'w1' holds NaN or infinity"),
        (binary(1, 2, 3), "line 4 .vector 3.: there is more"),
    ],
)
def test_a_malformed_file_is_refused_with_its_line(read, data, message):
    with pytest.raises(fl.InputError, match=message):
        read(data)


def test_repeated_words_and_words_with_spaces(read, tmp_path):
    with pytest.warns(fl.DataWarning, match="1 repeated word, first 'a'"):
        model = read("a 1 2\na 3 4\n. . . 5 6\n")
    assert (model.vocabulary_.words.tolist(), model.vectors_.tolist()) == (["a", ". . ."], [[1, 2], [5, 6]])
    with pytest.raises(fl.InputError, match="cannot hold"):
        model.write(tmp_path / "out.txt")
    fl.save(model, tmp_path / "m")
    assert fl.load(tmp_path / "m").vector(". . .").tolist() == [5, 6]


@pytest.mark.parametrize(
    ("X", "parameters", "message"),
    [
        ([], {}, "no words"),
        (["a b"], {}, "Lower min_count"),
        (["a"] * 9, {}, "No word has another"),
        (["a"] * 9, {"method": "counts"}, "No word has another"),
        (themed()[0], {"learning_rate": 10, "sample": 0}, "diverged"),
    ],
)
def test_bad_input(X, parameters, message):
    with pytest.raises(fl.InputError, match=message):
        WordVectors(**parameters).fit(X)


def test_scores_on_word_eval_equal_gensims_own_scoring(tmp_path):
    model = WordVectors(24, method="cbow", epochs=1, tokenized=True).fit(shared("ptb_lm/ptb.train.txt.gz"))
    model.write(tmp_path / "v.bin")
    theirs = pytest.importorskip("gensim.models").KeyedVectors.load_word2vec_format(tmp_path / "v.bin", binary=True)
    pairs, questions = shared("word_eval/wordsim353.tsv"), shared("word_eval/questions-words.txt.gz")
    expected = [theirs.evaluate_word_pairs(pairs)[1][0], theirs.evaluate_word_analogies(questions)[0]]
    assert model.evaluate(pairs, questions).scores["score"].to_list() == pytest.approx(expected, abs=2e-3)
