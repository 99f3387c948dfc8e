"""Build ONNX graphs, from the few protocol-buffer messages that ours need.

The ``onnx`` package would do this, but importing it holds the interpreter for most of a second:
longer than detection takes on a view. Field numbers are those of onnx.proto.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import ArrayLike, NDArray

_DATA_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6, "int64": 7}
#: For each type of attribute, its field and its code.
_ATTRIBUTES = {int: (3, 2), str: (4, 3), list: (8, 7)}
_IR_VERSION = 8
_OPERATOR_SETS = {"": 17, "com.microsoft": 1}


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, value: int | str | bytes | Sequence[Any]) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    if isinstance(value, str):
        value = value.encode()
    if isinstance(value, bytes):
        return _varint(number << 3 | 2) + _varint(len(value)) + value
    return b"".join(_field(number, item) for item in value)


def _message(fields: Mapping[int, Any]) -> bytes:
    return b"".join(_field(number, value) for number, value in fields.items())


def _constant(name: str, value: ArrayLike) -> bytes:
    array = np.asarray(value)
    return _message({1: array.shape, 2: _DATA_TYPES[array.dtype.name], 8: name, 9: array.tobytes()})


def _node(
    operator: str, inputs: list[str], output: str, domain: str = "", **attributes: Any
) -> bytes:
    encoded = []
    for name, value in attributes.items():
        number, code = _ATTRIBUTES[type(value)]
        encoded.append(_message({1: name, number: value, 20: code}))
    return _message({1: inputs, 2: output, 4: operator, 5: encoded, 7: domain})


def _port(name: str, dtype: str, shape: Sequence[int | str]) -> bytes:
    """An input or output. A side given by name may have any size."""
    sides = [_field(1 if isinstance(side, int) else 2, side) for side in shape]
    return _message({1: name, 2: _field(1, _message({1: _DATA_TYPES[dtype], 2: _field(1, sides)}))})


class Graph:
    """A graph with one input, named ``source``, and one output of float maps."""

    source = "source"

    def __init__(self, dtype: str, shape: Sequence[int | str]) -> None:
        self._input = _port(self.source, dtype, shape)
        self._nodes: list[bytes] = []
        self._constants: list[bytes] = []

    def add(self, operator: str, inputs: Sequence[Any], **attributes: Any) -> str:
        """Append a node whose inputs are names or constants, and return its output's name."""
        names = []
        for value in inputs:
            if not isinstance(value, str):
                name = f"c{len(self._constants)}"
                self._constants.append(_constant(name, value))
                value = name
            names.append(value)
        output = f"n{len(self._nodes)}"
        self._nodes.append(_node(operator, names, output, **attributes))
        return output

    def compile(self, output: str) -> Callable[[NDArray[Any]], NDArray[np.float32]]:
        """A function that runs one image through ONNX Runtime. Safe to call from many threads."""
        result = _port(output, "float32", [1, "maps", "rows", "columns"])
        graph = {1: self._nodes, 2: "graph", 5: self._constants, 11: self._input, 12: result}
        operator_sets = [_message({1: name, 2: number}) for name, number in _OPERATOR_SETS.items()]
        model = _message({1: _IR_VERSION, 7: _message(graph), 8: operator_sets})
        onnxruntime.disable_telemetry_events()  # a host may have imported it before us
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # tiles already run in parallel
        options.enable_mem_pattern = False  # it would keep a plan for every size of tile
        options.log_severity_level = 4
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return lambda image: np.asarray(session.run(None, {self.source: image[None]})[0][0])
