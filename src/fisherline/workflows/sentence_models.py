"""Language models and grammars as the commands take them: a model file, or the text format of their kind."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from fisherline.errors import InputError
from fisherline.language.ngram import NgramModel
from fisherline.language.sentence_model import SentenceModel
from fisherline.models.inputs import check_choice
from fisherline.neural import ENCODERS
from fisherline.persistence import load_model, model_class, save
from fisherline.rows.progress import tracked
from fisherline.store.model_file import is_model_file
from fisherline.tables.text_files import stream_lines
from fisherline.workflows.flags import configured

_ARPA_NAMES = (".arpa", ".arpa.gz")


def language_model_for(name: str, output: Path, **parameters: Any) -> Any:
    """An unfitted model that can be saved to `output`. A parameter of None is one that was not given."""
    check_choice("--model", name, ("ngram", *ENCODERS))
    parameters = {key: value for key, value in parameters.items() if value is not None}
    if name == "ngram":
        return configured(NgramModel, name, parameters)
    if output.name.lower().endswith(_ARPA_NAMES):
        raise _not_arpa(output)
    return configured(model_class("neural-lm"), name, parameters | {"encoder": name})


def open_language_model(path: Path, unit: str | None = None, encoding: str | None = None) -> SentenceModel:
    if not is_model_file(path):
        return NgramModel.from_arpa(path, unit=unit, encoding=encoding)
    model = load_model(path)
    if not isinstance(model, SentenceModel):
        raise InputError(f"{path}: this is a model of kind {model.kind!r}, and this command needs a language model.")
    if unit not in (None, model.unit):
        raise InputError(f"{path}: this model has its own unit, {model.unit!r}; --unit is for ARPA files.")
    return model


def save_language_model(model: SentenceModel, path: Path) -> None:
    """As ARPA if the name says so."""
    if not path.name.lower().endswith(_ARPA_NAMES):
        save(model, path)
    elif isinstance(model, NgramModel):
        model.to_arpa(path)
    else:
        raise _not_arpa(path)


def _not_arpa(path: Path) -> InputError:
    return InputError(f"{path}: only an n-gram model can be written as ARPA.")


def lines_in(paths: Iterable[Path], encoding: str | None) -> Iterator[str]:
    for path in paths:
        for lines in tracked(stream_lines(path, encoding), "Reading text", None):
            yield from lines


def log10_texts(log_probabilities: Iterable[float]) -> list[str]:
    """The commands print base-10 logarithms, as KenLM and SRILM do."""
    return [f"{value / math.log(10):.6f}" for value in log_probabilities]


def scored_lines(model: SentenceModel, path: Path, skip_unknown: bool, encoding: str | None) -> Iterator[list[str]]:
    for lines in stream_lines(path, encoding):
        yield log10_texts(model.log_probabilities(lines, skip_unknown=skip_unknown).tolist())
