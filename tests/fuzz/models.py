"""Damage to the fixtures' model files. But for damage to bytes, the checksum is made right again."""

import contextlib
import copy
import functools

import numpy as np

import fisherline as fl
from fisherline.persistence import load_predictor
from fisherline.store.model_file import read_model_file, write_model_file
from tests.fixtures.cases import CASES, FOLDER, TABLE, runs_here, uses
from tests.fuzz.damage import Target, damaged

VALUES = [None, True, 0, 1, -1, 7, 2**31, 10**30, 0.5, float("nan"), float("inf"), "", "x", [], [1], ["x"], [[]], {}]
TYPES = [bool, np.uint8, np.int8, np.int32, np.int64, np.uint64, np.float16, np.float32, np.float64]


def chosen(random):
    return FOLDER / f"{random.choice([name for name in CASES if runs_here(name)])}.fl"


def places(holder, path=""):
    """Every (container, key, description) in a tree of JSON."""
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key, f"{path}.{key}"
        if isinstance(holder[key], dict | list):
            yield from places(holder[key], f"{path}.{key}")


def write_bytes(path, random):
    path.write_bytes(damaged(chosen(random).read_bytes(), random))
    return ""


def write_metadata(path, random):
    source = chosen(random)
    content = read_model_file(source)
    every = list(places(content.metadata))
    holder, key, where = random.choice(every)
    way, value = random.randrange(6), holder[key]
    if way == 0:
        del holder[key]
    elif way == 1:
        other, at, _ = random.choice([each for each in every if type(each[0][each[1]]) is type(value)])
        holder[key] = copy.deepcopy(other[at])
    elif way == 2 and isinstance(value, int | float | str | list):
        holder[key] = value + value if random.random() < 0.5 or isinstance(value, str | list) else value + 1
    else:
        holder[key] = random.choice(VALUES)
    write_model_file(path, content)
    return f"{source.stem}{where}: {'deleted' if way == 0 else str(holder[key])[:60]}"


def changed(array, random):
    axis, way = random.randrange(max(array.ndim, 1)), random.choice(["type", "shape", "size", "entry", "entry", "all"])
    if way == "type" or not array.size or not array.ndim:
        return array.astype(random.choice(TYPES)), "type"
    if way == "shape":
        return random.choice([array.ravel(), array[None], array[..., None], array.T, array[0]]), way
    if way == "size":
        size = random.choice([0, 1, array.shape[axis] - 1, array.shape[axis] + 1, 50 * array.shape[axis]])
        return array.take(range(size), axis, mode="wrap"), way
    if way == "all":
        return random.choice(
            [np.zeros_like(array), np.ones_like(array), np.flip(array), array * -np.ones_like(array)]
        ), way
    array = array.copy()
    values = [np.nan, np.inf, -np.inf, 1e300] if array.dtype.kind == "f" else [2**31 - 1, -(2**31), 2**62, array.size]
    value = random.choice([*values, 0, -1, float(array.max()) + 1])
    array.flat[random.randrange(array.size)] = np.array(value).astype(array.dtype)
    return array, f"an entry of {value}"


def write_arrays(path, random):
    source = chosen(random)
    content = read_model_file(source)
    arrays = [(where, holder[key]) for holder, key, where in places(content.metadata) if where.endswith(".name")]
    where, name = random.choice([each for each in arrays if each[1] in content.arrays])
    array, how = changed(content.arrays[name], random)
    content.arrays[name] = array
    write_model_file(path, content)
    return f"{source.stem}{where}: {how}, {array.dtype}{list(array.shape)}"


def load_and_use(path):
    with contextlib.suppress(fl.InputError):
        if (predictor := load_predictor(path)).__dict__.get("schema_"):
            predictor.predict(TABLE)
    model = fl.load(path)
    for use in [*uses(model), functools.partial(fl.save, model, path.with_name("again"))]:
        with contextlib.suppress(fl.InputError):
            use()


TARGETS = {
    "model-bytes": Target(write_bytes, load_and_use),
    "model-metadata": Target(write_metadata, load_and_use),
    "model-arrays": Target(write_arrays, load_and_use),
}
