import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fisherline as fl
from fisherline.language import Tagger
from fisherline.workflows.tagged_files import read_tagged
from tests.support import shared

pytestmark = pytest.mark.parametrize("method", ["hmm", "perceptron"])


def tiny(method):
    return Tagger(method).fit([["the", "dog", "runs"], []], [["D", "N", "V"], []])


def test_an_unknown_word_is_tagged_by_its_neighbours(method):
    assert tiny(method).predict([[], ["the", "cat", "runs"], []]) == [[], ["D", "N", "V"], []]
    assert tiny(method).predict([]) == []


def test_an_unknown_word_is_tagged_by_its_spelling(method):
    words = {"V": "walking singing eating", "R": "slowly badly kindly", "P": "Oslo Lima Paris", "C": "12 7 1998"}
    pairs = [([word], [tag]) for tag, some in words.items() for word in some.split()]
    model = Tagger(method).fit(*zip(*pairs, strict=True))
    assert model.predict([["jumping"], ["oddly"], ["Quebec"], ["３６５"]]) == [["V"], ["R"], ["P"], ["C"]]


@given(st.lists(st.lists(st.text(st.characters(), max_size=6), max_size=5), max_size=4))
def test_any_words_get_one_tag_each(method, sentences):
    model = tiny(method)
    tags = model.predict(sentences)
    assert list(map(len, tags)) == list(map(len, sentences))
    assert tags == [model.predict([words])[0] for words in sentences]


@pytest.mark.parametrize("n_tags", [1, 2, 4, 5, 9])
def test_any_number_of_tags(method, n_tags):
    words = [[f"w{chr(97 + (i * j) % n_tags)}" for j in range(6)] for i in range(4 * n_tags)]
    tags = [[word.upper() for word in sentence] for sentence in words]
    assert Tagger(method).fit(words, tags).predict(words) == tags


def test_one_very_long_sentence(method):
    words, tags = [["the", "dog", "runs"] * 9000], [["D", "N", "V"] * 9000]
    assert Tagger(method).fit(words, tags).predict(words) == tags


def test_saved_and_loaded(method, tmp_path):
    model = tiny(method)
    fl.save(model, tmp_path / "m")
    assert fl.load(tmp_path / "m").predict([["the", "cat", "runs"]]) == [["D", "N", "V"]]
    model.model_ = dataclasses.replace(model.model_, keys=model.model_.keys[:2])
    if method == "perceptron":
        model.model_ = dataclasses.replace(model.model_, links=model.model_.links[1:])
    fl.save(model, tmp_path / "m")
    with pytest.raises(fl.InputError, match="damaged"):
        fl.load(tmp_path / "m")


def test_the_report(method):
    report = tiny(method).evaluate([["the", "cat", "runs"]], [["D", "N", "N"]])
    assert list(report.facts.values()) == [3, 2 / 3, 1 / 3, 0.5, 1]
    assert report.mistakes.rows() == [("N", "V", 1)]
    assert report.tags.row(0) == ("N", 2, 1, 0.5, 2 / 3)


def test_mistakes_are_named(method):
    for call, message in [
        (lambda: Tagger(method).fit([["a"], ["b", "c"]], [["X"], ["Y"]]), "Sentence 2 has 2 words and 1 tag"),
        (lambda: Tagger(method).fit([[]], [[]]), "nothing to learn"),
        (lambda: Tagger(method).fit([["a"] * 2001], [list(map(str, range(2001)))]), "limit is 2,000"),
        (lambda: tiny(method).predict(["the dog"]), "lists of tokens"),
        (lambda: tiny(method).score([["the", "dog"]], [["DET", "NOUN"]]), "another tag set"),
    ]:
        with pytest.raises(fl.InputError, match=message):
            call()


def test_accuracy_on_the_english_web_treebank(method):
    train, test = (read_tagged(shared(f"ud_en_ewt/en_ewt-ud-{part}.conllu.gz")) for part in ("train", "test"))
    assert sum(map(len, test[0])) == 25_094
    assert Tagger(method, epochs=3).fit(*train).score(*test) > {"hmm": 0.935, "perceptron": 0.945}[method]
