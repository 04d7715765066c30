import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fisherline.errors import InputError
from fisherline.text.characters import normalize, normalized
from fisherline.text.strings import Documents, Strings, grouped
from fisherline.text.tokens import lines_of, split, tokenize
from fisherline.text.vocabulary import UNKNOWN, Vocabulary

seeded = settings(max_examples=100)
AWKWARD = "aA e\u0301ß’'.,1不错，…ｶﾞ\u1100\u1161\u11a8가\0\n\t\u3000\u200b\ud800😀İ"
texts = st.lists(st.text(st.sampled_from(AWKWARD) | st.characters(), max_size=12), max_size=6)


@seeded
@given(st.lists(texts, max_size=4))
def test_token_lists_come_back_from_their_numbers(lists):
    documents = Documents.of(lists)
    vocabulary, ids = Vocabulary.fit(documents.tokens)
    assert documents.tolist() == lists
    assert vocabulary.words.tolist() == list(dict.fromkeys(token for tokens in lists for token in tokens))
    loaded = Vocabulary.from_arrays(vocabulary.to_arrays())
    assert grouped(loaded.decode(ids), documents.bounds) == lists
    assert loaded.lookup(documents.tokens).tolist() == ids.tolist()


def test_a_large_vocabulary_equals_a_dict():
    words = [f"w{number}" for number in np.random.default_rng(0).integers(0, 200_000, 300_000)]
    numbers = {word: number for number, word in enumerate(dict.fromkeys(words))}
    vocabulary, ids = Vocabulary.fit(Strings.of(words))
    assert ids.tolist() == [numbers[word] for word in words]
    assert vocabulary.index("w") == UNKNOWN
    half, first = Vocabulary.fit(Strings.of(words[:1000]))
    whole, rest = half.extended(Strings.of(words[1000:]))
    assert np.array_equal(np.concatenate([first, rest]), ids)
    assert whole.words.tolist() == list(numbers)


def test_a_damaged_vocabulary_is_refused():
    data, lengths = Vocabulary.of(["a", "bc"]).to_arrays()
    with pytest.raises(ValueError, match="add up"):
        Vocabulary.from_arrays((data, lengths + 1))


@pytest.mark.parametrize("lists", [["a cat"], [["a", 1]], [None]])
def test_only_lists_of_strings_are_documents(lists):
    with pytest.raises(InputError, match="Expected"):
        Documents.of(lists)


@seeded
@given(texts)
def test_splitting_equals_str_split(strings):
    assert split(strings).tolist() == [string.split() for string in strings]
    text = "".join(string + "\n" for string in strings)
    assert split(lines_of(text)).tolist() == [line.split() for line in text.split("\n")[:-1]]


def test_every_space_splits():
    text = "x".join(map(chr, range(0x3100)))
    assert split([text]).tolist() == [text.split()]


@seeded
@given(texts, st.booleans())
def test_the_tables_normalise_as_unicodedata_does(strings, lowercase):
    assert normalized(strings, lowercase).tolist() == [normalize(string, lowercase) for string in strings]


@seeded
@given(texts)
def test_tokens_hold_everything_but_spaces(strings):
    for string, tokens in zip(strings, tokenize(strings).tolist(), strict=True):
        visible = [char for char in normalize(string) if not (char.isspace() or char < " " or "\x7f" <= char <= "\x9f")]
        assert "".join(tokens) == "".join(visible)


def test_mixed_text():
    text = "Don’t pay ￥1,299.50 for ｉＰｈｏｎｅ15手机, cafe\u0301!"
    words = ["don't", "pay", "1,299.50", "for", "iphone15", "手", "机", "café"]
    assert tokenize([text, ""], symbols=False).tolist() == [words, []]
    assert tokenize(["Hi!!"], lowercase=False).tolist() == [["Hi", "!", "!"]]
