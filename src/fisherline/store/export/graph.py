"""A program as an ONNX graph of standard operators, in double precision."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from fisherline import __version__
from fisherline.arrays import Array
from fisherline.errors import InputError
from fisherline.store.export.levels import Levels
from fisherline.store.export.program import Operation, Program, Results, Value, unused_name

_OPERATORS = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div",
    "exp": "Exp", "log": "Log", "abs": "Abs", "max": "Max", "min": "Min",
}  # fmt: skip
_OPSET, _ML_OPSET, _IR_VERSION = 17, 2, 8
_ROWS = "rows"


class Graph(Program):
    """A handle is an input's name or a tensor's number. Numbers become names last, when no input's can clash."""

    title = "ONNX"
    # A protocol buffer holds 2 GB.
    most_numbers = 100_000_000

    def __init__(self) -> None:
        self._inputs: dict[str, tuple[int, list[Any]]] = {}
        self._nodes: list[tuple[int, str, tuple[Any, ...], dict[str, Any]]] = []
        self._constants: dict[int, Array] = {}
        self._known: dict[Any, int] = {}
        self._size = 0

    def _node(self, operator: str, *inputs: Any, **attributes: Any) -> int:
        key = (operator, inputs, repr(attributes))
        if key not in self._known:
            self._known[key] = len(self._known)
            self._nodes.append((self._known[key], operator, inputs, attributes))
        return self._known[key]

    def _tensor(self, array: Array) -> int:
        key = (array.dtype.str, array.shape, array.tobytes())
        if key not in self._known:
            self._size += array.size
            self.check_size(self._size)
            self._known[key] = len(self._known)
            self._constants[self._known[key]] = array
        return self._known[key]

    def _doubles(self, handle: Any) -> int:
        return self._node("Cast", handle, to=TensorProto.DOUBLE)

    def _input(self, name: str, element: int, *shape: int) -> str:
        if not name:
            raise InputError("A column without a name cannot be exported.")
        if self._inputs.setdefault(name, (element, [_ROWS, *shape])) != (element, [_ROWS, *shape]):
            raise InputError(f"Column {name!r} cannot be an input of two kinds.")
        return name

    def _column(self, handle: Any) -> Value:
        return Value(self, self._node("Unsqueeze", handle, self._tensor(np.array([1], np.int64))), 1)

    def _flat(self, value: Value, element: int = TensorProto.INT64) -> int:
        return self._node(
            "Cast", self._node("Squeeze", value.handle, self._tensor(np.array([1], np.int64))), to=element
        )

    def matrix(self, width: int) -> Value:
        return Value(self, self._input("X", TensorProto.DOUBLE, width), width)

    def number(self, name: str, is_date: bool = False) -> Value:
        return self._column(self._input(name, TensorProto.DOUBLE))

    def code(self, name: str, levels: Levels) -> Value:
        # No operator trims a string, so the usual stray spaces are listed.
        loose = levels.respelled | dict.fromkeys(levels.marks, levels.missing) | levels.exact
        codes = {padded: code for text, code in loose.items() for padded in (f" {text}", f"{text} ")} | loose
        encoded = self._node(
            "LabelEncoder",
            self._input(name, TensorProto.STRING),
            domain="ai.onnx.ml",
            keys_strings=list(codes),
            values_int64s=list(codes.values()),
            default_int64=levels.unseen,
        )
        return self._column(self._doubles(encoded))

    def constant(self, values: Array) -> Value:
        # With two axes, since ONNX Runtime folds a true scalar into a matrix product in single precision.
        return Value(self, self._tensor(values.astype(float)[None]), len(values))

    def elementwise(self, operation: Operation, handles: list[Any], width: int) -> Any:
        first = handles[0]
        match operation:
            case "square":
                return self._node("Mul", first, first)
            case "above":
                # x - x keeps NaN.
                return self._node(
                    "Add", self._doubles(self._node("Greater", *handles)), self._node("Sub", first, first)
                )
            case "where":
                return self._node("Where", self._node("Greater", first, self._tensor(np.zeros((1, 1)))), *handles[1:])
            case "missing":
                return self._doubles(self._node("IsNaN", first))
            case "fill":
                return self._node("Where", self._node("IsNaN", first), handles[1], first)
        return self._node(_OPERATORS[operation], *handles)

    def take(self, value: Value, positions: Array) -> Value:
        indices = self._tensor(positions.astype(np.int64))
        return Value(self, self._node("Gather", value.handle, indices, axis=1), len(positions))

    def join(self, values: Sequence[Value]) -> Value:
        joined = self._node("Concat", *(value.handle for value in values), axis=1)
        return Value(self, joined, sum(value.width for value in values))

    def product(self, value: Value, weights: Array) -> Value:
        return Value(self, self._node("MatMul", value.handle, self._tensor(weights.T.astype(float))), len(weights))

    def look_up(self, code: Value, table: Array) -> Value:
        return Value(self, self._node("Gather", self._tensor(table), self._flat(code), axis=0), table.shape[1])

    def largest(self, value: Value) -> Value:
        return Value(self, self._node("ReduceMax", value.handle, axes=[1]), 1)

    def best(self, value: Value) -> Value:
        return Value(self, self._doubles(self._node("ArgMax", value.handle, axis=1)), 1)

    def _outputs(self, results: Results) -> dict[str, tuple[Any, int, list[Any]]]:
        outputs: dict[str, tuple[Any, int, list[Any]]] = {}
        if results.classes is None:
            outputs["prediction"] = self._flat(results.prediction, TensorProto.DOUBLE), TensorProto.DOUBLE, [_ROWS]
        else:
            labels = _labels(results.classes)
            chosen = self._node("Gather", self._tensor(labels), self._flat(results.prediction), axis=0)
            outputs["prediction"] = chosen, helper.np_dtype_to_tensor_dtype(labels.dtype), [_ROWS]
        if results.probabilities is not None:
            shape = [_ROWS, results.probabilities.width]
            outputs["probabilities"] = results.probabilities.handle, TensorProto.DOUBLE, shape
        if results.rate is not None:
            outputs["rate"] = self._flat(results.rate, TensorProto.DOUBLE), TensorProto.DOUBLE, [_ROWS]
        if results.unseen is not None:
            outputs["unseen"] = self._flat(results.unseen), TensorProto.INT64, [_ROWS]
        return {unused_name(name, self._inputs): output for name, output in outputs.items()}

    def finish(self, results: Results) -> bytes:
        outputs = self._outputs(results)

        def named(handle: Any) -> str:
            return handle if isinstance(handle, str) else unused_name(f"t{handle}", self._inputs)

        needed, nodes = {handle for handle, _, _ in outputs.values()}, []
        for handle, operator, inputs, attributes in reversed(self._nodes):
            if handle in needed:
                needed.update(inputs)
                nodes.append(helper.make_node(operator, list(map(named, inputs)), [named(handle)], **attributes))
        graph = helper.make_graph(
            nodes[::-1] + [helper.make_node("Identity", [named(each[0])], [name]) for name, each in outputs.items()],
            "fisherline",
            [helper.make_tensor_value_info(name, *form) for name, form in self._inputs.items()],
            [helper.make_tensor_value_info(name, element, shape) for name, (_, element, shape) in outputs.items()],
            [numpy_helper.from_array(array, named(at)) for at, array in self._constants.items() if at in needed],
        )
        model = helper.make_model(
            graph,
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", _OPSET), helper.make_opsetid("ai.onnx.ml", _ML_OPSET)],
            producer_name="fisherline",
            producer_version=__version__,
        )
        if results.classes is not None:
            helper.set_model_props(model, {"classes": json.dumps(_labels(results.classes).tolist())})
        return model.SerializeToString()


def _labels(classes: Array) -> Array:
    labels = classes.tolist()
    if all(isinstance(label, int | float) for label in labels):
        return np.array(labels)
    return np.array([str(label) for label in labels], object)
