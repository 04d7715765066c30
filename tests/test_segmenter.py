import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import fisherline as fl
from fisherline.language import Segmenter
from fisherline.language.segmenter import cutting
from fisherline.language.segmenter.model import METHODS
from fisherline.workflows.tagged_files import read_segmented
from tests.support import shared

CORPUS = [
    sentence.split()
    for sentence in (
        "他 在 研究 生命 的 起源 。",
        "她 是 研究生 。",
        "１９９８年 他 在 北京大学 研究 历史 。",
        "我们 在 北京 的 图书馆 看 书 。",
    )
]
LETTERS = "甲乙丙"
WORDS = st.text(LETTERS, min_size=1, max_size=4)


@pytest.fixture(scope="module", params=METHODS)
def model(request):
    return Segmenter(request.param).fit(CORPUS * 5)


def divisions(text, words):
    """Every way to cut the text into words and single characters."""
    for flags in itertools.product((False, True), repeat=len(text) - 1):
        edges = [0, *(at for at, flag in enumerate(flags, 1) if flag), len(text)]
        pieces = [text[a:b] for a, b in itertools.pairwise(edges)]
        if all(len(piece) == 1 or piece in words for piece in pieces):
            yield pieces


def greedy(text, words):
    if not text:
        return []
    word = max((word for word in [*words, text[0]] if text.startswith(word)), key=len)
    return [word, *greedy(text[len(word) :], words)]


def test_probability_sees_past_the_longest_word():
    words, text = ["广州市", "广州市长", "长寿路"], "广州市长寿路"
    assert Segmenter.from_dictionary(words).cut(text) == ["广州市", "长寿路"]
    assert Segmenter("max-match").from_dictionary(words).cut(text) == ["广州市长", "寿", "路"]
    for direction in ("backward", "bidirectional"):
        assert Segmenter.from_dictionary(words, method="max-match", direction=direction).cut(text)[0] == "广州市"
    both_ways = Segmenter.from_dictionary(["甲乙丙", "丙丁"], method="max-match", direction="bidirectional")
    assert both_ways.cut("甲乙丙丁") == ["甲乙丙", "丁"]
    assert Segmenter.from_dictionary(["的"]).add_words(words).cut(text) == ["广州市", "长寿路"]


@given(st.lists(WORDS, min_size=1, max_size=12), st.text(LETTERS + "丁", max_size=30))
@example(["甲" * n for n in range(1, 20)], "甲" * 30)
def test_maximum_matching_is_the_textbooks(words, text):
    assert Segmenter("max-match").from_dictionary(words).cut(text) == greedy(text, words)
    backward = [word[::-1] for word in greedy(text[::-1], [word[::-1] for word in words])[::-1]]
    assert Segmenter("max-match", direction="backward").from_dictionary(words).cut(text) == backward


@pytest.mark.parametrize("method", ["unigram", "bigram"])
@given(st.lists(st.lists(WORDS, min_size=1), min_size=1), st.text(LETTERS + "丁", min_size=1, max_size=9))
def test_the_path_is_the_most_probable(method, sentences, text):
    counts = Counter(itertools.chain(*sentences))
    pairs = Counter(pair for words in sentences for pair in itertools.pairwise([None, *words]))
    rare = min(counts.values()) / 2

    def chance(previous, word):
        alone = counts.get(word, rare) / (counts.total() + rare)
        seen = [times for (first, _), times in pairs.items() if first == previous]
        if method == "unigram" or not seen:
            return alone
        return (max(pairs[previous, word] - 0.9, 0) + 0.9 * len(seen) * alone) / sum(seen)

    def log_chance(words):
        return sum(math.log(chance(*pair)) for pair in itertools.pairwise([None, *words]))

    best = max(map(log_chance, divisions(text, counts)))
    assert log_chance(Segmenter(method).fit(sentences).cut(text)) == pytest.approx(best, abs=1e-3)


@given(st.lists(st.text(st.characters() | st.sampled_from("研究生命 \0\r\n.,%1２aＡ\u200d\u0301\ud800\ufdd0"))))
def test_words_rejoin_and_batches_change_nothing(model, texts):
    cut = model.cut_many(texts)
    assert ["".join(words) for words in cut] == texts
    assert cut == [model.cut(text) for text in texts]
    assert all(word for words in cut for word in words)


def test_what_belongs_together_stays_together(model):
    pieces = [
        "3.14",
        "1,000",
        "50%",
        "don't",
        "a@b.org",
        "cafe\u0301",
        "ｉＰｈｏｎｅ１５",
        "👨‍👩‍👧",
        "🇨🇳",
        "👍🏽",
        "हिन्दी",
    ]
    assert model.cut("  ".join(pieces), spaces=False) == pieces
    assert model.cut_many(["", " \t", ""]) == [[], [" \t"], []]


def test_numbers_match_in_any_width_and_value(model):
    assert model.cut("2027年他在北京大学研究历史。")[:2] == ["2027年", "他"]
    exact = Segmenter.from_dictionary(["360安全", "Ｔ恤"])
    assert exact.cut("３６０安全T恤123安全") == ["３６０安全", "T恤", "123", "安", "全"]


@pytest.mark.parametrize("method", METHODS)
def test_added_words_stay_whole_and_are_saved(method, tmp_path):
    model = Segmenter(method).fit(CORPUS * 5).add_words(["马丁·路德", "New York"]).add_words(["ar", "京大"])
    text = "马丁·路德在New York的library研究ar，在北京大学看书。"
    words = model.cut(text)
    assert {"马丁·路德", "New York", "library", "ar"} <= set(words)
    assert "北京大学" in words
    assert "".join(words) == text
    fl.save(model, tmp_path / "m")
    assert fl.load(tmp_path / "m").cut(text) == words


def test_a_long_line_is_cut_as_its_sentences_are(model, monkeypatch):
    monkeypatch.setattr(cutting, "_PIECE", 1500)
    model = model.fresh().fit(CORPUS * 5).add_words(["New York"])
    sentence = "我们在New York的图书馆看书。"
    assert model.cut(sentence * 1000) == model.cut(sentence) * 1000
    assert model.cut("a" * 10_000 + " " * 10_000) == ["a" * 10_000, " " * 10_000]
    assert model.cut_many([sentence] * 4000) == [model.cut(sentence)] * 4000


def test_a_corpus_cut_between_letters_teaches_that():
    assert Segmenter("unigram").fit([["the", "cat", "sat"]]).cut("thesatcat") == ["the", "sat", "cat"]


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ("研究 50 vn\n研究生 2\n生命 40 n\n命 1\nNew York 3 ns\nice cream\n云计算 n\n删除 0\n", "utf-8"),
        ("研究\t50\r\n\r\n研究生\t2\r\n生命\t40 \r\n命\t1\r\nNew York\t3\r\nice cream\r\n云计算\r\n删除\t0", "utf-16"),
        ("研究,50\n研究生,2\n生命,40,n\n命,1\nNew York,3\nice cream\n云计算\n删除,0\n", "utf-8-sig"),
    ],
)
def test_dictionary_files(content, encoding, tmp_path, recwarn):
    (tmp_path / "d").write_bytes(content.encode(encoding))
    words = Segmenter.from_dictionary(tmp_path / "d").cut("研究生命New York云计算ice cream删除")
    assert words == ["研究", "生命", "New York", "云计算", "ice cream", "删", "除"]


def test_scoring():
    facts = Segmenter.from_dictionary(["甲乙"]).evaluate([["甲乙", "丙丁"], [], ["甲", "乙", "丙"]]).facts
    assert [facts[name] for name in ("precision", "recall", "unknown_share", "known_recall")] == [0.4, 0.4, 0.8, 1]


def test_mistakes_are_named(tmp_path):
    (tmp_path / "d").write_text("好 3\n坏 -1\n", "utf-8")
    for call, message in [
        (lambda: Segmenter.from_dictionary(tmp_path / "d"), "d, line 2: a word's count is -1"),
        (lambda: Segmenter.from_dictionary(tmp_path / "none"), "no such file"),
        (lambda: Segmenter.from_dictionary(["长" * 201]), "limit is 200"),
        (lambda: Segmenter.from_dictionary(["好"], method="perceptron"), "segmented sentences"),
        (lambda: Segmenter.from_dictionary(["好"]).add_words("好人"), "pass it in a list"),
        (lambda: Segmenter.from_dictionary(["好"]).cut_many(["好", None]), "NoneType"),
        (lambda: Segmenter().fit(["他 在"]), "lists of tokens"),
        (lambda: Segmenter().fit([[], [" "]]), "nothing to learn"),
        (lambda: Segmenter("crf").fit(CORPUS), "method must be"),
    ]:
        with pytest.raises(fl.InputError, match=message):
            call()


def test_a_file_whose_parts_do_not_fit_is_refused(tmp_path):
    model = Segmenter("bigram").fit(CORPUS)
    model.dictionary_.pairs[1, 0] = 10_000
    fl.save(model, tmp_path / "m")
    with pytest.raises(fl.InputError, match="damaged"):
        fl.load(tmp_path / "m")


def test_accuracy_on_pku():
    gold = read_segmented(shared("icwb2/pku_test_gold.utf8.gz"))
    textbook = Segmenter("max-match", normalize=False).from_dictionary(shared("icwb2/pku_training_words.utf8.gz"))
    facts = textbook.evaluate(gold).facts
    assert np.round([facts["precision"], facts["recall"], facts["f1"]], 3).tolist() == [0.843, 0.907, 0.874]
    corpus = read_segmented(shared("peoples_daily_199801/199801.txt.gz"))
    assert Segmenter("unigram").fit(corpus).score(gold) > 0.92
    assert Segmenter(epochs=2).fit(corpus).score(gold) > 0.94
