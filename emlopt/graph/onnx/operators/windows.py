"""Convolution and pooling, over any number of spatial axes."""

import math
from typing import NamedTuple

import numpy as np

from emlopt.graph.limits import RefusalError, checked_shape
from emlopt.graph.onnx.operators.call import Call, Operator
from emlopt.graph.onnx.operators.piecewise import ABSENT, largest
from emlopt.graph.tensor import Tensor, add, symbolic
from emlopt.solvers.arrays import Bools, Ints

_LARGEST_SETTING = 2**24


class _Windows(NamedTuple):
    # (batch, channels, *output, kernel entries): flat positions in the input, or ABSENT.
    positions: Ints
    # (*output, kernel entries): in the input or its stated padding, not in the overhang of `ceil_mode`.
    in_padded: Bools


def _windows(call: Call, kernel: list[int]) -> _Windows:
    batch, channels, *sizes = call.tensor().shape
    rank = len(sizes)
    strides, dilations = call.get("strides", [1] * rank), call.get("dilations", [1] * rank)
    pads = call.get("pads", [0] * 2 * rank)
    if not rank or [len(kernel), len(strides), len(dilations), len(pads)] != [rank, rank, rank, 2 * rank]:
        raise ValueError(f"its kernel, strides, dilations or pads do not fit the shape {call.tensor().shape}")
    if min(*kernel, *strides, *dilations, *sizes, batch, channels) < 1 or min(pads) < 0:
        raise ValueError("a size, stride or dilation is not positive, or a pad is negative")
    if max(*kernel, *strides, *dilations, *pads) > _LARGEST_SETTING:
        raise ValueError("a size, stride, dilation or pad is too large")
    reaches = [(width - 1) * dilation + 1 for width, dilation in zip(kernel, dilations, strict=True)]
    axes = [_along(call, *axis) for axis in zip(sizes, reaches, strides, pads[:rank], pads[rank:], strict=True)]
    counts = [count for count, _, _ in axes]
    checked_shape([batch, channels, *counts, *kernel])

    grids = np.indices((*counts, *kernel), sparse=True)
    flat, inside, in_padded = np.array(0), np.array(True), np.array(True)
    for axis, (size, (_, before, after)) in enumerate(zip(sizes, axes, strict=True)):
        index = grids[axis] * strides[axis] + grids[rank + axis] * dilations[axis] - before
        flat, inside = flat * size + index, inside & (index >= 0) & (index < size)
        in_padded = in_padded & (index < size + after)
    starts = math.prod(sizes) * np.arange(batch * channels).reshape(batch, channels, *[1] * 2 * rank)
    positions = np.where(inside, starts + flat, ABSENT)
    return _Windows(positions.reshape(batch, channels, *counts, -1), in_padded.reshape(*counts, -1))


def _along(call: Call, size: int, reach: int, stride: int, before: int, after: int) -> tuple[int, int, int]:
    """The number of windows on one axis, and the padding before and after it."""
    call.require("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    mode = call.get("auto_pad", "NOTSET")
    if mode.startswith("SAME"):
        count = math.ceil(size / stride)
        total = max((count - 1) * stride + reach - size, 0)
        before = (total + (mode == "SAME_LOWER")) // 2
        return count, before, total - before
    if mode == "VALID":
        before = after = 0
    count = (math.ceil if call.get("ceil_mode") else math.floor)((before + size + after - reach) / stride) + 1
    if call.get("ceil_mode") and (count - 1) * stride >= before + size:
        count -= 1
    if count < 1:
        raise ValueError("its kernel is larger than its input")
    return count, before, after


def _convolution(call: Call) -> Tensor:
    tensor, weight, groups = symbolic(call.tensor()), call.constant(1), call.get("group", 1)
    filters, depth, *kernel = weight.shape
    if tensor.shape[1] != groups * depth or filters % groups or call.get("kernel_shape", kernel) != kernel:
        raise ValueError(f"the shapes {tensor.shape} and {weight.shape} do not fit")
    positions = _windows(call, kernel).positions
    _require_unshifted(call, kernel, spare=2)
    batch, _, *counts, entries = positions.shape
    checked_shape([batch, filters, *counts, depth, entries])
    # (batch, group, filter in the group, window, channel in the group and kernel entry)
    positions = positions.reshape(batch, groups, 1, depth, -1, entries).swapaxes(3, 4)
    positions = positions.reshape(batch, groups, 1, -1, depth * entries)
    coefficients = weight.reshape(groups, -1, 1, depth * entries) * (positions != ABSENT)
    sums = tensor.combined(np.maximum(positions, 0), coefficients)
    sums = sums.taken(sums.positions.reshape(batch, filters, *counts))
    return add(sums, call.constant(2).reshape(filters, *[1] * len(counts))) if call.has(2) else sums


def _pooled(call: Call, kernel: list[int]) -> _Windows:
    windows, dilations = _windows(call, kernel), call.get("dilations", [1] * len(kernel))
    # onnxruntime pads a pool as if there were no dilation.
    if any(width > 1 and dilation > 1 for width, dilation in zip(kernel, dilations, strict=True)):
        _require_stated_pads(call, "a dilation")
    _require_unshifted(call, kernel, spare=1)
    return windows


def _require_unshifted(call: Call, kernel: list[int], spare: int) -> None:
    """If SAME padding leaves more than `spare` entries past the last window, onnxruntime moves the windows inwards."""
    ones, spare = [1] * len(kernel), spare + (call.get("auto_pad") == "SAME_LOWER")
    axes = zip(call.tensor().shape[2:], kernel, call.get("strides", ones), call.get("dilations", ones), strict=True)
    if any((size - 1) % stride - (width - 1) * dilation > spare for size, width, stride, dilation in axes):
        _require_stated_pads(call, "a stride far past its kernel")


def _require_stated_pads(call: Call, reason: str) -> None:
    if (mode := call.get("auto_pad", "NOTSET")).startswith("SAME"):
        raise RefusalError(
            f"has auto_pad={mode!r} with {reason}, on which runtimes disagree. Export it with explicit pads."
        )


def _max_pool(call: Call, kernel: list[int]) -> Tensor:
    return largest(call.builder, call.tensor(), _pooled(call, kernel).positions)


def _average_pool(call: Call, kernel: list[int]) -> Tensor:
    positions, in_padded = _pooled(call, kernel)
    counted = in_padded if call.get("count_include_pad") else positions != ABSENT
    shares = (positions != ABSENT) / np.maximum(counted.sum(axis=-1, keepdims=True), 1)
    return symbolic(call.tensor()).combined(np.maximum(positions, 0), shares)


OPERATORS: dict[str, Operator] = {
    "Conv": _convolution,
    "MaxPool": lambda call: _max_pool(call, call.attributes["kernel_shape"]),
    "AveragePool": lambda call: _average_pool(call, call.attributes["kernel_shape"]),
    "GlobalMaxPool": lambda call: _max_pool(call, list(call.tensor().shape[2:])),
    "GlobalAveragePool": lambda call: _average_pool(call, list(call.tensor().shape[2:])),
}
