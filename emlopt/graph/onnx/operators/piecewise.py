"""Piecewise-linear functions, each written with as few ReLUs as it has kinks."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce

import numpy as np

from emlopt.graph.builder import GraphBuilder
from emlopt.graph.limits import RefusalError
from emlopt.graph.nodes import Relu
from emlopt.graph.onnx.operators.arithmetic import reduced_positions
from emlopt.graph.onnx.operators.call import Call, Operator
from emlopt.graph.onnx.operators.patterns import applied, is_nonnegative
from emlopt.graph.tensor import Symbolic, Tensor, add, broadcast, common_shape, joined, scale, subtract, symbolic
from emlopt.solvers.arrays import Ints

ABSENT = -1
# Exporters write the largest float32 for a bound that is not there.
_NO_BOUND = 3e38
# `c + relu(x - c)` gives the tighter intervals, but loses the digits of x if c is far from zero.
_NEAR_ZERO = 100.0


def tournament(tensor: Symbolic, positions: Ints, merge: Callable[[Tensor, Tensor], Tensor]) -> Symbolic:
    """Merges the entries along the last axis of `positions` in balanced rounds. A pair that recurs is merged once."""
    shape = positions.shape[:-1]
    lines: Ints = positions.reshape(-1, positions.shape[-1])
    lines = np.take_along_axis(lines, np.argsort(lines == ABSENT, axis=1, kind="stable"), axis=1)
    if (lines[:, 0] == ABSENT).any():
        raise ValueError("a window holds only padding")
    while (lines[:, 1:] != ABSENT).any():
        lines = np.pad(lines, [(0, 0), (0, lines.shape[1] % 2)], constant_values=ABSENT)
        left, right = lines[:, 0::2], lines[:, 1::2]
        paired, alone = right != ABSENT, (right == ABSENT) & (left != ABSENT)
        pairs, pair = np.unique(left[paired] * tensor.size + right[paired], return_inverse=True)
        winners = merge(tensor.taken(pairs // tensor.size), tensor.taken(pairs % tensor.size))
        tensor, lines = joined([winners, tensor.taken(left[alone])]), np.full(left.shape, ABSENT)
        lines[paired], lines[alone] = pair, len(pairs) + np.arange(alone.sum())
    return tensor.taken(np.reshape(lines[:, 0], shape))


def largest(builder: GraphBuilder, tensor: Tensor, positions: Ints) -> Tensor:
    """The maximum over the last axis of `positions`."""
    found = applied(builder, tensor, Relu)
    if found is not None and found.is_plain:
        # Taking the maximum first needs one ReLU for each window, not one for each entry.
        return builder.relu(largest(builder, found.arguments[0], positions))
    return tournament(symbolic(tensor), positions, lambda first, second: _larger(builder, first, second))


def _larger(builder: GraphBuilder, first: Tensor, second: Tensor) -> Tensor:
    if not isinstance(second, Symbolic):
        first, second = second, first
    if not isinstance(first, Symbolic):
        if (first <= -_NO_BOUND).all():
            return broadcast(second, common_shape(first, second))
        if (np.abs(first) > _NEAR_ZERO).any():
            first, second = second, first
    return add(first, builder.relu(subtract(second, first)))


def _extreme(sign: int) -> Operator:
    def read(call: Call) -> Tensor:
        shape, fold = common_shape(*call.tensors), np.maximum if sign > 0 else np.minimum
        constants = [tensor for tensor in call.tensors if not isinstance(tensor, Symbolic)]
        folded = [np.asarray(reduce(fold, constants))] if constants else []
        others = [broadcast(tensor, shape) for tensor in call.tensors if isinstance(tensor, Symbolic)]
        if not others:
            return folded[0]
        entries = joined(others)
        positions = np.moveaxis(entries.positions.reshape(len(others), *shape), 0, -1)
        result = largest(call.builder, scale(entries, sign), positions)
        return scale(_larger(call.builder, result, scale(folded[0], sign)) if folded else result, sign)

    return read


def _reduce_extreme(sign: int) -> Operator:
    def read(call: Call) -> Tensor:
        tensor, positions = call.tensor(), reduced_positions(call)
        if not isinstance(tensor, Symbolic):
            return np.asarray((np.max if sign > 0 else np.min)(tensor.ravel()[positions], axis=-1))
        return scale(largest(call.builder, scale(tensor, sign), positions), sign)

    return read


def _clipped(builder: GraphBuilder, tensor: Tensor, low: float, high: float) -> Tensor:
    if not isinstance(tensor, Symbolic):
        return np.asarray(np.clip(tensor, low, high)).astype(tensor.dtype)
    if low >= high:
        return np.full(tensor.shape, float(high))
    if low <= -_NO_BOUND:
        return scale(_larger(builder, scale(tensor, -1), np.array(-high)), -1)
    raised = _larger(builder, tensor, np.array(low))
    return raised if high >= _NO_BOUND else subtract(raised, builder.relu(subtract(tensor, np.array(high))))


def _clip(call: Call) -> Tensor:
    low = call.constant(1).item() if call.has(1) else call.get("min", -np.inf)
    high = call.constant(2).item() if call.has(2) else call.get("max", np.inf)
    return _clipped(call.builder, call.tensor(), float(low), float(high))


def _leaky(builder: GraphBuilder, tensor: Tensor, slope: Tensor) -> Tensor:
    positive = builder.relu(tensor)
    return add(positive, builder.product(slope, subtract(tensor, positive)))


def _parametric_relu(call: Call) -> Tensor:
    tensor, slope = call.tensor(), call.constant(1)
    if call.opset < 7 and slope.size > 1 and slope.ndim < tensor.ndim - 1:
        raise RefusalError("has slopes whose axis its opset leaves open. Export it with opset 7 or later.")
    return _leaky(call.builder, tensor, slope)


def _absolute(call: Call) -> Tensor:
    tensor = call.tensor()
    if not isinstance(tensor, Symbolic):
        return np.asarray(np.abs(tensor))
    return (
        tensor
        if tensor.shares_of_one or is_nonnegative(call.builder, tensor)
        else _leaky(call.builder, tensor, np.array(-1.0))
    )


def _hard_sigmoid(call: Call, slope: float) -> Tensor:
    line = add(scale(call.tensor(), call.floats("alpha", slope)), call.floats("beta", 0.5))
    return _clipped(call.builder, line, 0.0, 1.0)


def _relu(call: Call) -> Tensor:
    tensor = call.tensor()
    if isinstance(tensor, Symbolic) and is_nonnegative(call.builder, tensor):
        return replace(tensor, scores=None)
    return call.builder.relu(tensor)


OPERATORS: dict[str, Operator] = {
    "Relu": _relu,
    "LeakyRelu": lambda call: _leaky(call.builder, call.tensor(), call.floats("alpha", np.float32(0.01))),
    "PRelu": _parametric_relu,
    "Abs": _absolute,
    "Clip": _clip,
    "HardSigmoid": lambda call: _hard_sigmoid(call, float(np.float32(0.2))),
    "HardSwish": lambda call: call.builder.product(call.tensor(), _hard_sigmoid(call, 1 / 6)),
    "Max": _extreme(1),
    "Min": _extreme(-1),
    "ReduceMax": _reduce_extreme(1),
    "ReduceMin": _reduce_extreme(-1),
}
