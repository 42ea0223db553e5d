"""Operators that only move entries. NumPy moves the positions, so one function serves both kinds of tensor."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from emlopt.graph.limits import RefusalError, checked_shape
from emlopt.graph.onnx.operators.call import Call, Operator
from emlopt.graph.tensor import Constant, Symbolic, Tensor, common_shape, joined


def moved(tensor: Tensor, move: Callable[[Constant], Constant]) -> Tensor:
    if isinstance(tensor, Symbolic):
        return tensor.taken(np.asarray(move(tensor.positions)))
    return np.asarray(move(tensor))


def concatenated(tensors: list[Tensor], axis: int) -> Tensor:
    checked_shape([sum(tensor.size for tensor in tensors)])
    constants = [tensor for tensor in tensors if not isinstance(tensor, Symbolic)]
    if len(constants) == len(tensors):
        return np.concatenate(constants, axis)
    starts = np.cumsum([0, *(tensor.size for tensor in tensors)])
    positions = [np.arange(t.size).reshape(t.shape) + start for t, start in zip(tensors, starts, strict=False)]
    return joined(tensors).taken(np.concatenate(positions, axis))


def _moving(move: Callable[[Call, Constant], Constant]) -> Operator:
    return lambda call: moved(call.tensor(), lambda array: move(call, array))


def _reshape(call: Call, array: Constant) -> Constant:
    copies = not call.get("allowzero")
    return array.reshape([array.shape[i] if n == 0 and copies else n for i, n in enumerate(call.setting("shape", 1))])


def _flatten(call: Call, array: Constant) -> Constant:
    axis = call.get("axis", 1)
    return array.reshape(math.prod(array.shape[:axis]), math.prod(array.shape[axis:]))


def _squeeze(call: Call, array: Constant) -> Constant:
    axes = call.setting("axes", 1)
    return array.squeeze(None if axes is None else tuple(axes))


def _slice(call: Call, array: Constant) -> Constant:
    starts, ends = call.setting("starts", 1), call.setting("ends", 2)
    axes, steps = call.setting("axes", 3, range(len(starts))), call.setting("steps", 4, [1] * len(starts))
    index = [slice(None)] * array.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        # Going backwards, ONNX moves a start before the first entry onto it, and Python does not.
        index[axis] = slice(max(start, -array.shape[axis]), end, step)
    return array[tuple(index)]


def _take(array: Constant, indices: Constant, axis: int) -> Constant:
    checked_shape([array.size // max(array.shape[axis], 1), indices.size])
    return array.take(indices, axis)


def _extract_features(call: Call, array: Constant) -> Constant:
    return np.atleast_2d(_take(array, call.constant(1).ravel(), -1))


def _expand(call: Call, array: Constant) -> Constant:
    return np.broadcast_to(array, common_shape(array, np.broadcast_to(0, checked_shape(call.constant(1)))))


def _tile(call: Call, array: Constant) -> Constant:
    repeats = call.constant(1).tolist()
    checked_shape(size * repeat for size, repeat in zip(array.shape, repeats, strict=True))
    return np.tile(array, repeats)


def _split(call: Call) -> list[Tensor]:
    tensor, axis = call.tensor(), call.get("axis", 0)
    length, count = tensor.shape[axis], call.output_count
    sizes = call.setting("split", 1) or [math.ceil(length / count)] * count
    ends = np.clip(np.cumsum([0, *sizes]), 0, length)

    def part(start: int, stop: int) -> Tensor:
        return moved(tensor, lambda array: array.take(np.arange(start, stop), axis))

    return [part(start, stop) for start, stop in pairwise(ends[: count + 1])]


def _pad(call: Call) -> Tensor:
    tensor, mode = call.tensor(), call.get("mode", "constant")
    call.require("mode", "constant", "edge", "reflect", "wrap")
    widths = np.zeros((tensor.ndim, 2), dtype=np.int64)
    widths[call.setting("axes", 3, slice(None))] = np.reshape(call.setting("pads", 1), (2, -1)).T
    added, cut = np.maximum(widths, 0), np.maximum(-widths, 0)
    checked_shape(size + before + after for size, (before, after) in zip(tensor.shape, added.tolist(), strict=True))
    kept = tuple(slice(start, max(size - end, 0)) for size, (start, end) in zip(tensor.shape, cut, strict=True))
    fill = call.tensor(2) if call.has(2) else np.array(call.get("value", 0))
    entries = concatenated([moved(fill, np.ravel), moved(tensor, np.ravel)], 0)
    positions = np.pad(np.arange(1, tensor.size + 1).reshape(tensor.shape)[kept], added, mode)
    # Cutting more than an axis holds takes the rest from its padding.
    sizes = checked_shape(size + sum(pair) for size, pair in zip(tensor.shape, widths.tolist(), strict=True))
    return moved(entries, lambda array: array[positions[tuple(map(slice, sizes))]])


def chosen(condition: Constant, if_true: Tensor, if_false: Tensor) -> Tensor:
    """As `numpy.where`."""
    common_shape(condition, if_true, if_false)
    first, second = (np.arange(tensor.size).reshape(tensor.shape) for tensor in (if_true, if_false))
    entries = concatenated([moved(if_true, np.ravel), moved(if_false, np.ravel)], 0)
    return moved(entries, lambda array: array[np.where(condition, first, second + if_true.size)])


def _dropout(call: Call) -> Tensor:
    trains = call.constant(2).any() if call.has(2) else not call.get("is_test", call.opset >= 7)
    if trains and (call.constant(1).any() if call.has(1) else call.get("ratio", 0.5)):
        raise RefusalError("is in training mode, so the model is random. Export it after calling `eval()`.")
    return call.tensor()


OPERATORS: dict[str, Operator] = {
    "Identity": lambda call: call.tensor(),
    "Dropout": _dropout,
    "Reshape": _moving(_reshape),
    "Flatten": _moving(_flatten),
    "Squeeze": _moving(_squeeze),
    "Unsqueeze": _moving(lambda call, array: np.expand_dims(array, tuple(call.setting("axes", 1)))),
    "Transpose": _moving(lambda call, array: array.transpose(call.get("perm"))),
    "Slice": _moving(_slice),
    "Gather": _moving(lambda call, array: _take(array, call.constant(1), call.get("axis", 0))),
    "ArrayFeatureExtractor": _moving(_extract_features),
    "Expand": _moving(_expand),
    "Tile": _moving(_tile),
    "Split": _split,
    "Pad": _pad,
    "Concat": lambda call: concatenated(
        call.tensors, call.get("axis", 1) if call.opset < 4 else call.attributes["axis"]
    ),
}
