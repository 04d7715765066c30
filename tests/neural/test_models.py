"""What each model promises its caller."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import fisherline
from fisherline import DataWarning, InputError
from fisherline.language import WordVectors
from fisherline.neural import ENCODERS, LanguageModel, SequenceClassifier, Translator
from fisherline.neural.networks import WINDOW

QUICK = {"layers": 1, "dropout": 0, "learning_rate": 0.01}


def reloaded(model, folder):
    fisherline.save(model, folder / "model.fl")
    return fisherline.load(folder / "model.fl")


@pytest.mark.parametrize(
    ("encoder", "attention"), [*((each, True) for each in ENCODERS), *((each, False) for each in ENCODERS[:3])]
)
def test_learns_to_reverse(encoder, attention, letters, tmp_path):
    short = [each for each in letters if len(each) <= 7]
    test, train = short[-100:], short[:-100]
    model = Translator(encoder, attention=attention, width=48, batch_size=32, epochs=14, **QUICK)
    found = model.fit(train, [each[::-1] for each in train]).translate(test)
    assert np.mean([each == source[::-1] for each, source in zip(found, test, strict=True)]) >= 0.9
    assert reloaded(model, tmp_path).translate(test) == found
    if attention and encoder != "transformer":
        source, target, weights = model.alignment("a b c d")
        assert (source[0], target[0], source[-1], target[-1]) == ("▁a", "▁d", "</s>", "</s>")
        assert weights[:4].argmax(axis=1).tolist() == [3, 2, 1, 0]
        np.testing.assert_allclose(weights.sum(axis=1), 1, rtol=1e-5)


def test_autoencoder(letters):
    short = [each for each in letters if len(each) <= 5]
    model = Translator(attention=False, width=32, batch_size=32, epochs=30, **QUICK).fit(short)
    assert model.evaluate(short, short).facts["chrf"] > 90
    vectors = model.encode(["a b c", "", "c b a", "a  b c "])
    assert vectors.shape == (4, 32)
    np.testing.assert_allclose(vectors[0], vectors[3], atol=1e-6)
    assert not np.allclose(vectors[0], vectors[2], atol=0.1)
    with pytest.raises(InputError, match="no attention"):
        model.alignment("a b")


def test_chinese_keeps_its_punctuation_and_gets_its_own_bleu():
    english, chinese = ["Hello, world!", 'He said "no".'], ["你好，世界！", "他说“不”。"]
    model = Translator(width=16, epochs=100, **QUICK).fit(english, chinese)
    assert model.translate([english[0], " ", english[1]]) == [chinese[0], "", chinese[1]]
    scores = model.evaluate([*english, "Hello"], [*chinese, ""]).facts
    assert (scores["sentences"], scores["bleu"]) == (2, pytest.approx(100))
    assert "tok:zh" in scores["signature"]
    with pytest.warns(DataWarning, match="source language"):
        assert len(model.translate([chinese[0], "☃ \ud800 \0"])) == 2


def test_translator_and_awkward_pairs():
    model, long = Translator(width=8, epochs=1), "a b " * 300
    with pytest.warns(DataWarning) as caught:
        model.fit(["a b", "", "a", long, None], ["b a", "", "", "b", "a"])
    assert [str(each.message) for each in caught] == [
        "Left out for an empty side: 2 pairs; the first is number 3.",
        "Left out for over 512 subwords: 1 pair; the first is number 4.",
    ]
    assert model.translate([]) == []
    for call, message in [
        (lambda: model.translate(["a", long * 1000]), "row 2: the text has over 512 subwords"),
        (lambda: model.translate("a b"), "Put it in a list"),
        (lambda: model.fit(["a", "b"], ["a"]), "2 sources but 1 target"),
        (lambda: model.fit(["a", ""], ["", "b"]), "nothing to learn"),
        (lambda: model.fit([long], ["b"]), "Cut them into sentences"),
        (lambda: Translator("transformer", attention=False).fit(["a"]), "made of attention"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


@pytest.mark.parametrize("encoder", ENCODERS)
def test_language_model_learns_what_an_ngram_cannot(encoder, tmp_path):
    """The last word repeats the first, five words earlier."""
    random = np.random.default_rng(0)
    sentences = [[first, *random.choice(["x", "y"], 4), first] for first in random.choice(["a", "b"], 1200).tolist()]
    model = LanguageModel(encoder, width=32, epochs=7, **QUICK).fit(sentences)
    assert model.perplexity(sentences) == pytest.approx(2 ** (5 / 7), rel=0.03)
    assert fisherline.language.NgramModel(5, discounts=[0.5] * 5).fit(sentences).perplexity(sentences) > 0.99 * 2 ** (
        6 / 7
    )
    assert model.next_words("b x y y x", 1)[0][0] == "b"
    assert sum(chance for _, chance in model.next_words("a", None)) == pytest.approx(1, abs=1e-3)
    drawn = model.sample(20, temperature=0.5, random_state=0)
    assert all(len(each) == 6 and each[0] == each[-1] for each in drawn)
    assert reloaded(model, tmp_path).sample(20, temperature=0.5, random_state=0) == drawn


@pytest.mark.parametrize("encoder", ["lstm", "transformer"])
def test_a_long_sentence_is_scored_as_it_is_sampled(encoder):
    words = np.random.default_rng(0).choice(list("abc"), 2 * WINDOW + 20).tolist()
    model = LanguageModel(encoder, width=8, layers=1, epochs=1).fit([words, [], ["a", "once"]])
    assert "once" not in model.vocabulary_
    factors = [value for _, value in model.word_log_probabilities(words)]
    ids, following = model._framed([words])[0], model._continuing()
    np.testing.assert_allclose(factors, [np.log(following(ids[:at])[ids[at]]) for at in range(1, len(ids))], atol=1e-4)
    for at in (0, WINDOW - 1, WINDOW, 2 * WINDOW + 3):
        assert np.log(dict(model.next_words(words[:at], None))[words[at]]) == pytest.approx(factors[at], abs=1e-4)
    np.testing.assert_allclose(model.log_probabilities([["a"], words, []])[1], sum(factors), rtol=1e-5)


def ordered_texts(count, seed):
    """The class is which of two words comes first, and they are never side by side."""
    random = np.random.default_rng(seed)
    labels, gaps = random.choice(["cat", "狗"], count), random.integers(2, 5, (count, 3))
    pairs = [("cat", "狗") if label == "cat" else ("狗", "cat") for label in labels]
    return [
        f"{'x ' * a}{one} {'x ' * b}{other}{' x' * c}" for (one, other), (a, b, c) in zip(pairs, gaps, strict=True)
    ], labels


@pytest.mark.parametrize("encoder", ENCODERS)
def test_classifier_learns_order(encoder, tmp_path):
    model, (X, y) = (
        SequenceClassifier(encoder, width=16, epochs=8, **QUICK).fit(*ordered_texts(600, 0)),
        ordered_texts(50, 1),
    )
    assert model.score(X, y) >= 0.98
    X = [*X[:3], "", None, "unseen words", "cat " * (WINDOW + 9)]
    proba = model.predict_proba(X)
    np.testing.assert_allclose(proba.sum(axis=1), 1)
    np.testing.assert_array_equal(model.classes_[proba.argmax(axis=1)], model.predict(X))
    for twin in (reloaded(model, tmp_path), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(twin.predict_proba(X), proba)
    parts = model.explain(X, toward="狗")
    np.testing.assert_allclose(np.bincount(parts["row"], parts["contribution"]), model.decision_function(X), atol=1e-3)
    assert parts.filter(row=5)["phrase"].to_list() == ["(Intercept)", "unseen", "words"]


def test_classifier_in_scikit_learn_and_compare():
    (X, y), model = ordered_texts(400, 0), SequenceClassifier(width=16, batch_size=16, epochs=8, **QUICK)
    assert cross_val_score(model, X, y, cv=2).min() > 0.9
    found = fisherline.compare(X, y, models={"words": "text", "network": model}, folds=2)
    assert found.table["model"].to_list() == ["network", "words"]
    assert found.table["accuracy"][1] < 0.8


def test_weight_zero_is_deletion_and_a_class_of_one_is_learnt():
    (X, y), model = ordered_texts(150, 0), SequenceClassifier(width=8, epochs=1)
    without = clone(model).fit(X, y).predict_proba(X)
    model.fit(["secret secret x", *X], ["other", *y], [0] + [1] * 150)
    np.testing.assert_array_equal(model.predict_proba(X), without)
    assert "secret" not in model.vocabulary_
    assert 0 not in model._divided(200, np.arange(200) > 0)[1]
    with pytest.raises(InputError, match="row 2: the text has over 100,000 tokens"):
        model.predict(["x", "x " * 100_001])


@pytest.mark.parametrize("dimensions", [5, 40])
def test_vectors_carry_over_to_words_that_training_never_saw(dimensions, tmp_path):
    random = np.random.default_rng(0)
    centres, words = random.normal(size=(3, dimensions)) * 4, [f"W{at}" for at in range(90)]
    rows = (
        f"{word} {' '.join(map(str, centres[at % 3] + random.normal(size=dimensions)))}\n"
        for at, word in enumerate(words)
    )
    (tmp_path / "vectors.txt").write_text("".join(rows))
    model = clone(SequenceClassifier(vectors=WordVectors.read(tmp_path / "vectors.txt"), width=16, epochs=10, **QUICK))
    labels = np.arange(90) % 3
    assert reloaded(model.fit(words[:60], labels[:60]), tmp_path).score(words[60:], labels[60:]) >= 0.9
    with pytest.raises(InputError, match="another language"):
        model.fit(["猫", "狗"], [0, 1])
