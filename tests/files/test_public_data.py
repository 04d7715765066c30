import gzip
import io
from pathlib import Path

import pytest
from sklearn.datasets import load_svmlight_file

from fisherline.errors import InputError
from fisherline.tables.files import read_table

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason="needs ../shared/data")


@pytest.mark.parametrize(
    ("name", "shape", "has_header", "numeric"),
    [
        ("vowel/Vowel.txt", (990, 13), True, 13),
        ("saheart/SAheart.data", (462, 11), True, 10),
        ("spambase/spambase.data.gz", (4601, 58), False, 58),
        ("letter/letter-recognition.data.gz", (20_000, 17), False, 16),
        ("satimage/sat.trn.gz", (4435, 37), True, 37),
        ("adult/adult.data.gz", (32_561, 15), True, 6),
        ("khan/Khan_xtrain.csv.gz", (63, 2308), True, 2308),
        ("khan/Khan_ytrain.csv", (63, 1), True, 1),
        ("mnist5k/mnist_5k.csv.gz", (5000, 785), False, 785),
        ("arff/credit-g.arff", (1000, 21), True, 7),
        ("arff/vote.arff", (435, 17), True, 0),
        ("sms_spam/SMSSpamCollection.gz", (5574, 2), False, 0),
    ],
)
def test_shapes(name, shape, has_header, numeric):
    table = read_table(DATA / name)
    assert (table.frame.shape, table.has_header) == (shape, has_header)
    assert sum(dtype.is_numeric() for dtype in table.frame.dtypes) == numeric


def test_adult():
    frame = read_table(DATA / "adult/adult.data.gz").frame
    assert frame.height - frame.drop_nulls().height == 2399
    with pytest.raises(InputError, match=r"line 1: the header has 14 names.* 15 values"):
        read_table(DATA / "adult/adult.test.gz")
    scored = read_table(DATA / "adult/adult.test.gz", expected=frame.columns)
    assert scored.frame.schema == frame.schema
    assert "one name short" in scored.notes[0]


def test_satimage_files_have_the_same_names():
    names = read_table(DATA / "satimage/sat.trn.gz").frame.columns
    assert read_table(DATA / "satimage/sat.tst.gz", expected=names).frame.columns == names


@pytest.mark.parametrize("name", ["a9a/a9a.gz", "heart_scale/heart_scale"])
def test_libsvm_agrees_with_scikit_learn(name):
    data = (DATA / name).read_bytes()
    features, labels = load_svmlight_file(io.BytesIO(gzip.decompress(data) if name.endswith("gz") else data))
    table = read_table(DATA / name)
    assert (table.sparse != features).nnz == 0
    assert table.frame["label"].to_list() == labels.tolist()
