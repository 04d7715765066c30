import uuid

import numpy as np
import polars as pl
import pytest

from fisherline import InputError, TextVectorizer
from fisherline.store.records import pack, unpack
from fisherline.tables.frames import PolarsFrame
from fisherline.tables.text_column import Text, is_free_text
from tests.text.reviews import GOOD, chinese, english

NO_WEIGHTS = np.empty(0)


def factor(values):
    return PolarsFrame(pl.DataFrame({"note": values}, {"note": pl.String})).factor("note")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (english()[0], True),
        (chinese()[0], True),
        ([*english(6)[0], *[None] * 50], True),
        (["I agree with this very much", "I do not agree with this"] * 50, False),
        ([str(uuid.UUID(int=i * 7**43)) for i in range(1, 50)], False),
        ([f"https://example.org/a/b/{i}?x=y" for i in range(50)], False),
        ([f"Given{i} Family{i}" for i in range(50)], False),
        (["张小" + chr(0x4E00 + i) for i in range(50)], False),
        ([f"+1 555 010 {i} 22" for i in range(50)], False),
        ([None, None], False),
    ],
)
def test_free_text_is_told_from_categories_and_identifiers(values, expected):
    assert is_free_text(factor(values)) == expected


def test_features_are_the_vectorizers_and_weights_are_copies():
    texts, weights = english(60)[0], np.arange(60) % 3
    column = Text.fit("note", factor([*texts, None]), np.append(weights, 1.0))
    vectorizer = TextVectorizer(min_df=2).fit(np.repeat(texts, weights))
    assert column.feature_names() == [f"note: {name}" for name in vectorizer.get_feature_names_out()]
    new = ["soup today", None, "unheard", "soup today"]
    rows = column.rows(factor(new))
    assert rows.shape == (4, column.width)
    assert np.allclose(rows.to_scipy().toarray(), vectorizer.transform(new).toarray())


def test_it_speaks_in_whole_words_after_a_round_trip():
    texts, labels = chinese()
    arrays = {}
    column = unpack(pack(Text.fit("note", factor(texts), NO_WEIGHTS), arrays, {"Text"}), arrays, lambda _: Text)
    X = column.rows(factor(texts)).to_scipy()
    weights = X.T @ np.where(labels == "good", 1.0, -1.0)
    assert sorted(word for word, _ in column.telling(weights, 4)) == sorted(GOOD)
    assert sum(part for _, part in column.explained(texts[1], weights)) == pytest.approx((X @ weights)[1])


def test_limits_and_merging():
    first, second = (Text.fit("note", factor(english(seed=seed)[0]), NO_WEIGHTS, 10) for seed in (0, 1))
    assert first.width == 10
    assert first.united(first) is first
    with pytest.raises(InputError, match="one schema"):
        first.united(second)
    for values in (["a b c d", "e f g h"], [None, None]):
        assert Text.fit("note", factor(values), NO_WEIGHTS).rows(factor(values)).shape == (2, 0)
