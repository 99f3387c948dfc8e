"""The few ONNX messages that our graph needs, as protocol buffers.

The ``onnx`` package would do this, but importing it holds the interpreter for most of a second:
longer than detection takes on a view. Field numbers are those of onnx.proto.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

_DATA_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int32": 6}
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


def constant(name: str, value: ArrayLike) -> bytes:
    array = np.asarray(value)
    return _message({1: array.shape, 2: _DATA_TYPES[array.dtype.name], 8: name, 9: array.tobytes()})


def node(
    operator: str, inputs: list[str], output: str, domain: str = "", **attributes: Any
) -> bytes:
    encoded = []
    for name, value in attributes.items():
        number, code = _ATTRIBUTES[type(value)]
        encoded.append(_message({1: name, number: value, 20: code}))
    return _message({1: inputs, 2: output, 4: operator, 5: encoded, 7: domain})


def port(name: str, dtype: str, shape: Sequence[int | str]) -> bytes:
    """An input or output. A side given by name may have any size."""
    sides = [_field(1 if isinstance(side, int) else 2, side) for side in shape]
    return _message({1: name, 2: _field(1, _message({1: _DATA_TYPES[dtype], 2: _field(1, sides)}))})


def model(nodes: list[bytes], constants: list[bytes], source: bytes, result: bytes) -> bytes:
    graph = _message({1: nodes, 2: "graph", 5: constants, 11: source, 12: result})
    operator_sets = [
        _message({1: domain, 2: version}) for domain, version in _OPERATOR_SETS.items()
    ]
    return _message({1: _IR_VERSION, 7: graph, 8: operator_sets})
