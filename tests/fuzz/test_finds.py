"""What the fuzzer, and reading the patterns that it tries, have found; and a few of its cases."""

import contextlib
import functools
import operator
import random

import numpy as np
import polars as pl
import pytest

import fisherline as fl
from fisherline import language
from fisherline.store.model_file import read_model_file, write_model_file
from fisherline.tables.files import read_table
from tests.fixtures.cases import CODES, FOLDER, PLAIN, runs_here
from tests.fuzz import readers
from tests.fuzz.worker import TARGETS

pytestmark = pytest.mark.filterwarnings("ignore")

DELETED = object()
# Work that is quadratic in this many characters would take hours.
LONG = 1_000_000
ARFF = "@attribute a string\n@attribute b numeric\n@data\n"


def with_entry(value):
    def change(array):
        array.flat[0] = value
        return array

    return change


@pytest.mark.parametrize(
    ("name", "place", "damage"),
    [
        ("hmm", "state", DELETED),
        ("tagger", "state", 7),
        ("hmm-gaussian", "parameters emissions", "x"),
        ("qda", "parameters unbiased", []),
        ("sgd", "parameters random_state", "x"),
        ("multinomial-nb", "parameters class_prior", "x"),
        ("qda", "state summary_", DELETED),
        ("lda", "state _shrunk", DELETED),
        ("lda-wide", "state classes_ items 0", DELETED),
        ("lda-wide", "state classes_ dtype", "U999999999"),
        ("bernoulli-nb", "state rule_ fields offsets", DELETED),
        ("multinomial-nb", "state schema_ fields inputs", ["a", "b", "c"] * 2),
        ("lda-wide", "state schema_ fields columns 2 fields levels", ["x", "y", "z"] * 2),
        ("least-squares", "state schema_ fields columns 0 fields count", 0.0),
        ("least-squares", "state schema_ fields basis fields table", lambda table: np.tile(table, 50)),
        ("sgd", "state _stream fields totals", lambda totals: totals[:5]),
        ("sgd", "state _stream fields totals", with_entry(-1)),
        ("perceptron", "state _stream fields current", lambda current: current[:, 1:]),
        ("gaussian-mixture", "state weights_", with_entry(1.5)),
        ("gaussian-mixture", "state precisions_cholesky_", np.ones_like),
        ("ngram", "state discounts_", lambda discounts: discounts[1:]),
        ("logistic-cv", "state C_", lambda strengths: strengths[:0]),
        ("vectorizer", "state featurizer_ 0 3", 2),
        ("text", "state featurizer_ 0 3", ""),
        ("tagger-hmm", "state model_ 5", lambda links: links.astype(np.float16)),
        ("translator", "state diagnostics_", 1),
        ("sequence-classifier", "state class_count_", lambda counts: np.append(counts, 1)),
        ("sequence-classifier", "state rule_ fields intercept", with_entry(np.nan)),
    ],
)
def test_a_model_whose_parts_do_not_fit_is_refused(name, place, damage, tmp_path):
    if not runs_here(name):
        pytest.skip("needs the neural extra")
    content = read_model_file(FOLDER / f"{name}.fl")
    *path, key = (int(step) if step.isdigit() else step for step in place.split())
    holder = functools.reduce(operator.getitem, path, content.metadata)
    if damage is DELETED:
        del holder[key]
    elif callable(damage):
        content.arrays[holder[key]["name"]] = damage(content.arrays[holder[key]["name"]])
    else:
        holder[key] = damage
    write_model_file(tmp_path / "model", content)
    with pytest.raises(fl.InputError, match="damaged"):
        fl.load(tmp_path / "model")


REFUSED = {
    "stray lines under a wide header": (read_table, ("1," * 999 + "1\n") * 9 + "\n" * 20_000, "empty or short"),
    "a new key on each line": (read_table, "".join(f'{{"k{n}": 1}}\n' for n in range(15_000)), "leave most"),
    "many empty sparse rows": (read_table, "@attribute a real\n" * 2000 + "@data\n" + "{}\n" * 100_001, "leave most"),
    "an index of many digits": (read_table, ARFF + "{" + "9" * 5000 + " 1}\n", "not an index"),
    "a number of many digits": (read_table, '{"a": NaN, "b": ' + "9" * 5000 + "}\n", "too long"),
    "spaces in a cell": (read_table, ARFF + "'a',1" + " " * LONG + "x\n", "not a number"),
    "escaped quotes before a comment": (read_table, ARFF + "\\'" * LONG + " %\n", "1 value"),
    "dashes in a grammar": (language.PCFG.from_file, "S -> " + "-" * LONG, "no rule expands"),
    "open quotes in a grammar": (language.PCFG.from_file, "S -> " + "“" * (LONG // 5), "never closed"),
    "digits in a quiz": (readers.quiz, "a\tb\t" + "1" * (LONG // 2) + "x\n", "two words and a score"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_damaged_text_is_refused(name, tmp_path):
    read, text, words = REFUSED[name]
    (tmp_path / "file").write_text(text, "utf-8")
    with pytest.raises(fl.InputError, match=words):
        read(tmp_path / "file")


def test_a_header_with_a_number_of_many_digits(tmp_path):
    (tmp_path / "file").write_text(f"name,1,{'9' * 5000}\nx,1,2\ny,3,4\n")
    assert read_table(tmp_path / "file").frame.width == 3


def test_a_panic_in_polars_is_our_error(tmp_path, monkeypatch):
    def panic(*_, **__):
        raise pl.exceptions.PanicException("assertion failed")

    monkeypatch.setattr(pl, "scan_parquet", panic)
    (tmp_path / "file").write_bytes(readers.parquet())
    with pytest.raises(fl.InputError, match="damaged"):
        read_table(tmp_path / "file")


@pytest.mark.parametrize("name", TARGETS)
def test_a_few_cases_of_each_target(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(5):
        TARGETS[name].write(tmp_path / "case", random.Random(f"0 {name} {number}"))
        with contextlib.suppress(fl.InputError):
            TARGETS[name].use(tmp_path / "case")


@pytest.mark.parametrize("model", [fl.GaussianNB, fl.QuadraticDiscriminantAnalysis, fl.LinearDiscriminantAnalysis])
def test_a_stream_that_has_seen_one_class(model):
    X = np.random.default_rng(0).normal(size=(9, 2)) / 1000
    fitted = model().partial_fit(X, ["a"] * 9)
    assert fitted.predict(X[:2]).tolist() == ["a", "a"]
    assert fitted.predict_proba(X[:2]).tolist() == [[1], [1]]


def test_priors_that_are_not_numbers():
    with pytest.raises(fl.InputError, match="a number for each class"):
        fl.LinearDiscriminantAnalysis(priors="equal").fit([[0], [1], [3], [4]], [0, 0, 1, 1])


def test_a_basis_of_many_digits():
    with pytest.raises(fl.InputError, match="The basis"):
        fl.GaussianNB().fit(PLAIN, CODES, schema=fl.Recipe(basis="spline:" + "9" * 5000))
