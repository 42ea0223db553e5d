"""Universal Binary JSON, as far as XGBoost writes it. An array of one type is read as a NumPy view.

For a large booster, saving and parsing text JSON instead takes about six times the time and the memory.
Its decimal thresholds are also exact only after a cast back to float32.
"""

import struct
from typing import Any

import numpy as np

_FORMATS = {"i": ">b", "U": ">B", "I": ">h", "l": ">i", "L": ">q", "d": ">f", "D": ">d"}
_NUMBERS = {ord(marker): struct.Struct(code) for marker, code in _FORMATS.items()}
_DTYPES = {ord(marker): np.dtype(code) for marker, code in _FORMATS.items()}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}
_OBJECT, _END, _ARRAY, _TYPED, _STRING = b"{}[$S"


def read_ubjson(data: bytes) -> Any:
    return _value(data, 0)[0]


def _value(data: bytes, at: int) -> tuple[Any, int]:
    """The value that starts at `at`, and where the next one starts."""
    marker, at = data[at], at + 1
    if marker == _ARRAY:
        return _array(data, at)
    if marker == _STRING:
        return _string(data, at)
    if marker == _OBJECT:
        members = {}
        while data[at] != _END:
            key, at = _string(data, at)
            members[key], at = _value(data, at)
        return members, at + 1
    return (_CONSTANTS[marker], at) if marker in _CONSTANTS else _number(data, at - 1)


def _number(data: bytes, at: int) -> tuple[Any, int]:
    layout = _NUMBERS[data[at]]
    return layout.unpack_from(data, at + 1)[0], at + 1 + layout.size


def _string(data: bytes, at: int) -> tuple[str, int]:
    length, at = _number(data, at)
    return data[at : at + length].decode(), at + length


def _array(data: bytes, at: int) -> tuple[Any, int]:
    if data[at] == _TYPED:
        dtype = _DTYPES[data[at + 1]]
        count, at = _number(data, at + 3)
        return np.frombuffer(data, dtype, count, at), at + count * dtype.itemsize
    count, at = _number(data, at + 1)
    items = [None] * count
    for index in range(count):
        items[index], at = _value(data, at)
    return items, at
