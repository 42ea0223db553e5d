"""Operators that make constants or compute with them, as exporters do for shapes."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import numpy_helper

from emlopt.graph.limits import RefusalError, checked_shape
from emlopt.graph.onnx.operators.call import Call, Operator
from emlopt.graph.tensor import Constant, Symbolic, Tensor, common_shape, missing_entries, with_precision


def is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


def is_tiny_float(dtype: np.dtype[Any]) -> bool:
    """Of 8 bits or fewer: a staircase, which no rounding error describes."""
    return is_float(dtype) and dtype.itemsize == 1


def widened(array: Constant) -> Constant:
    """Constants fold in float64, which holds every narrower float exactly."""
    return array.astype(np.float64) if is_float(array.dtype) else array


def _constant(call: Call) -> Tensor:
    (value,) = (value for name, value in call.attributes.items() if name.startswith("value"))
    return np.asarray(value)


def _constant_of_shape(call: Call) -> Tensor:
    return np.full(checked_shape(call.constant(0)), call.get("value", np.zeros(1)).ravel()[0])


def _shape(call: Call) -> Tensor:
    return np.array(call.tensor().shape[call.get("start", 0) : call.get("end")], dtype=np.int64)


def _range(call: Call) -> Tensor:
    start, stop, step = (call.constant(i).item() for i in range(3))
    (count,) = checked_shape([max(math.ceil((stop - start) / step), 0)])
    return np.asarray(start + step * np.arange(count))


def _cast(call: Call) -> Tensor:
    tensor, dtype = call.tensor(), call.dtype
    if "e8m0" in dtype.name:
        raise RefusalError(f"rounds to {dtype}, which emlopt does not take. Export the model in float32.")
    if not isinstance(tensor, Symbolic):
        saturates = dtype.name.startswith("float8") and call.get("saturate", 1)
        return widened(np.asarray(numpy_helper.saturate_cast(tensor, dtype)) if saturates else tensor.astype(dtype))
    if tensor.kind == "b" and dtype.kind in "biu":
        return tensor
    if tensor.kind in "iu" and dtype.kind == "i" and dtype.itemsize >= 4:
        return tensor
    if not is_float(dtype) or is_tiny_float(dtype):
        raise RefusalError(f"rounds a value that depends on the inputs to {dtype}. Keep it a float32.")
    return replace(with_precision(tensor, dtype == np.float32), kind="f")


def folded(function: np.ufunc, *arguments: Constant) -> Constant:
    common_shape(*arguments)
    if len(arguments) != function.nin:
        raise ValueError(f"it takes {function.nin} inputs")
    return np.asarray(function(*arguments))


def _folding(function: np.ufunc) -> Operator:
    return lambda call: folded(function, *map(call.constant, range(len(call.inputs))))


OPERATORS: dict[str, Operator] = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Shape": _shape,
    "Size": lambda call: np.array(call.tensor().size),
    "Range": _range,
    "Cast": _cast,
    "CastLike": _cast,
    "Mod": lambda call: _folding(np.fmod if call.get("fmod") else np.mod)(call),
    "Ceil": _folding(np.ceil),
    "Floor": _folding(np.floor),
    "Log": _folding(np.log),
    "Reciprocal": _folding(np.reciprocal),
    "Sqrt": _folding(np.sqrt),
    "IsNaN": lambda call: missing_entries(call.tensor()),
}
