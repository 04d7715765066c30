"""Model files of format 1 still load, and give what they gave when they were saved."""

import json

import pytest

import fisherline as fl
from fisherline.persistence import KINDS
from fisherline.store.model_file import read_model_file
from tests.fixtures.cases import CASES, FOLDER, NEURAL_CASES, outputs, runs_here, uses


def test_every_kind_has_a_file():
    assert {path.stem for path in FOLDER.glob("*.fl")} == set(CASES)
    assert {read_model_file(path).kind for path in FOLDER.glob("*.fl")} == set(KINDS), "run python -m tests.fixtures"


@pytest.mark.filterwarnings("ignore::fisherline.DataWarning")
@pytest.mark.parametrize("name", CASES)
def test_an_old_file_loads_whole_and_gives_its_old_outputs(name, tmp_path):
    if not runs_here(name):
        pytest.skip("needs the neural extra")
    old, expected = read_model_file(FOLDER / f"{name}.fl"), json.loads((FOLDER / f"{name}.json").read_text())
    model = fl.load(FOLDER / f"{name}.fl")
    fl.save(model, tmp_path / "again")
    new = read_model_file(tmp_path / "again")
    for part in ("parameters", "state"):
        assert old.metadata[part].keys() <= new.metadata[part].keys()
    # Networks and word vectors work in single precision, whose rounding depends on the processor.
    tolerance = 1e-4 if name in (*NEURAL_CASES, "vectors") else 1e-6
    expected = [pytest.approx(each, tolerance, tolerance / 100) if type(each) is float else each for each in expected]
    assert outputs(model) == expected
    assert outputs(fl.load(tmp_path / "again")) == expected
    for use in uses(model):
        use()
