"""Short inputs take other routes than long ones, and must give the same results."""

import pickle

import numpy as np
import pytest

from fisherline.language import HiddenMarkovModel, NgramModel, Segmenter, Tagger, WordVectors
from fisherline.models.text_vectorizer import Vectorizer
from fisherline.solvers.chains import viterbi
from fisherline.text.strings import Strings
from fisherline.text.vocabulary import Vocabulary

pytestmark = pytest.mark.filterwarnings("ignore::fisherline.errors.DataWarning")


def random_texts(pieces, count, longest, seed=0):
    random = np.random.default_rng(seed)
    return [
        "".join(pieces[i] for i in random.integers(len(pieces), size=n)) for n in random.integers(longest, size=count)
    ]


def test_words_of_every_length_and_width_keep_their_own_numbers():
    words = random_texts(["a", "\0", "ÿ", "Ā", "中", "\U0003ffff", "\U00040000"], 30_000, 11)
    words += random_texts(["a", "\0"], 3000, 11)
    numbers = {word: number for number, word in enumerate(dict.fromkeys(words[::2]))}
    vocabulary, ids = Vocabulary.fit(Strings.of(words[::2]))
    assert ids.tolist() == [numbers[word] for word in words[::2]]
    assert vocabulary.lookup(Strings.of(words)).tolist() == [numbers.get(word, -1) for word in words]
    assert list(map(vocabulary.index, words[:200])) == [numbers.get(word, -1) for word in words[:200]]


@pytest.mark.parametrize(
    "settings",
    [{}, {"ngram_range": (2, 4), "edges": True, "weighting": "count"}, {"char_range": (2, 5), "lowercase": False}],
)
def test_rows_of_new_texts_are_the_occurrences_that_explanations_use(settings):
    pieces = ["a", "b", "Ab", " ", " ", "中", "文", "…", "!", "\0", "é", "7", "x" * 60]
    featurizer = Vectorizer(**settings).fit(random_texts(pieces, 200, 30)).featurizer_
    texts = random_texts(pieces, 60, 120, seed=1)
    expected = featurizer.weighted(featurizer.occurrences(featurizer.settings.read(texts)).counts()).to_scipy()
    assert expected.nnz > 500
    np.testing.assert_allclose(featurizer.rows(texts).to_scipy().toarray(), expected.toarray(), rtol=1e-6)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("spaces", [True, False])
@pytest.mark.parametrize("controls", ["", "\0\1"])
def test_a_text_is_cut_alike_alone_among_few_and_among_many(normalize, spaces, controls):
    pieces = [*"南京市长江大桥 \n\u3000Ａa1１.%\u0301\u200d", *controls]
    trained = Segmenter("unigram", normalize=normalize).fit([["南京", "12", "市长", "1江"], ["长江", "大桥", "南京市"]])
    texts = random_texts(pieces, 1000, 25)
    for model in (trained, Segmenter.from_dictionary(random_texts("南京市长江a", 60, 5), normalize=normalize)):
        expected = model.cut_many(texts, spaces=spaces)
        assert model.cut_many(texts[:100], spaces=spaces) == expected[:100]
        assert [model.cut(text, spaces=spaces) for text in texts[:200]] == expected[:200]


def test_words_added_after_a_cut_count_in_the_next():
    model = Segmenter.from_dictionary(["南京", "市长"])
    assert model.cut("南京市长") == ["南京", "市长"]
    assert model.add_words(["京市"]).cut("南京市长") == ["南", "京市", "长"]


@pytest.mark.parametrize("odd", [[], ["é", "e\u0301"], ["\0"]])
def test_lines_score_as_their_tokens_do_once_the_hash_table_is_built(odd):
    pieces = ["a ", "b ", "c", " ", "\t", "<s> ", " </s>"]
    model = NgramModel(4).fit(random_texts([*pieces, "é "], 100, 12))
    lines = random_texts(pieces + odd, 300, 15, seed=1)
    tokens = [line.split() for line in lines]
    expected = model.log_probabilities(tokens)
    assert model._scorer.table is not None
    np.testing.assert_allclose(model.log_probabilities(lines), expected, rtol=1e-12)
    assert model.evaluate(lines).facts == pytest.approx(model.evaluate(tokens).facts)


def test_a_sentence_is_tagged_alike_alone_and_among_many():
    sentences = [text.split() for text in random_texts(["a ", "Bc ", "d", "1 "], 100, 12)]
    model = Tagger(epochs=2).fit(sentences, [[word[-1] for word in words] for words in sentences])
    assert [model.predict([words])[0] for words in sentences] == model.predict(sentences)


@pytest.mark.parametrize("n_states", [3, 4, 5, 11, 30])
def test_viterbi_finds_the_best_score_with_few_states_and_many(n_states):
    random = np.random.default_rng(n_states)
    rows, evidence = random.dirichlet(np.ones(n_states), n_states + 1), random.normal(size=(50, n_states))
    best = np.log(rows[0]) + evidence[0]
    for step in evidence[1:]:
        best = (best[:, None] + np.log(rows[1:])).max(axis=0) + step
    assert viterbi(rows[0], rows[1:], evidence).log_probability == pytest.approx(best.max())


def test_a_hidden_markov_model_follows_its_parameters_and_pickles_after_use():
    model = HiddenMarkovModel.from_parameters([0.5, 0.5], np.full((2, 2), 0.5), means=[0, 9], covariances=[1, 1])
    assert model.predict([[], [0, 9]]) == [[], [0, 1]]
    with pytest.raises(ValueError, match="read-only"):
        model.means_[0] = 20
    model.means_ = model.means_[::-1].copy()
    assert model.predict([[0, 9]]) == pickle.loads(pickle.dumps(model)).predict([[0, 9]]) == [[1, 0]]


def test_few_neighbours_open_the_list_of_all():
    model = WordVectors(4, min_count=1, epochs=1).fit(random_texts("abcde ", 100, 60))
    everything = model.neighbours("a", 10**6, minus="b")
    assert len(everything) == len(model.vocabulary_) - 2 > 200
    assert model.neighbours("a", 150, minus="b") == everything[:150]
