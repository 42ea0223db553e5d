"""Sums, products with constants, and the layers that are made of them."""

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from emlopt.graph.curves import Curve
from emlopt.graph.limits import RefusalError, require_at_most
from emlopt.graph.onnx.operators.call import Call, Operator
from emlopt.graph.onnx.operators.constants import folded
from emlopt.graph.onnx.operators.movement import moved
from emlopt.graph.onnx.operators.patterns import multiply
from emlopt.graph.tensor import (
    Constant,
    Symbolic,
    Tensor,
    add,
    broadcast,
    common_shape,
    divide,
    scale,
    subtract,
    symbolic,
    with_precision,
)

_HIGHEST_POWER, _MOST_FACTORS, _MOST_TERMS = 8, 64, 2**30
_NOT_AFFINE = "multiplies or divides by a value that depends on the inputs. Write the model without that."
_ROUNDS = "divides whole numbers, which rounds. Cast them to floats first."


def _whole_quotient(left: Constant, right: Constant) -> Constant:
    """Cut towards zero, and exact where a float64 is not."""
    return np.asarray((left - np.fmod(left, right)) // right)


def _not_wrapping(operator: Callable[[Call], Tensor]) -> Operator:
    def read(call: Call) -> Tensor:
        is_narrow = call.dtype.kind in "iu" and call.dtype.itemsize < 4
        if is_narrow and any(isinstance(tensor, Symbolic) and 0 in tensor.weights for tensor in call.inputs):
            raise RefusalError(f"computes with an input in {call.dtype}, which wraps around. Cast it to a float first.")
        return operator(call)

    return read


def _divide(call: Call) -> Tensor:
    left, right = call.tensors
    if isinstance(right, Symbolic):
        if right.magnitudes(with_bias=False).any():
            raise RefusalError(_NOT_AFFINE)
        right = right.bias.reshape(right.shape)
    if isinstance(left, Symbolic):
        if call.dtype.kind in "iu":
            raise RefusalError(_ROUNDS)
        # Dividing probabilities by their sum leaves them probabilities.
        if left.scores and (right == 1).all() and common_shape(left, right) == left.shape:
            return left
        return divide(left, right)
    common_shape(left, right)
    return _whole_quotient(left, right) if call.dtype.kind in "iu" else np.asarray(left / right)


def matrix_product(left: Tensor, right: Tensor) -> Tensor:
    """As `numpy.matmul`."""
    if isinstance(left, Symbolic) and isinstance(right, Symbolic):
        raise RefusalError(_NOT_AFFINE)
    if left.shape[-1] != right.shape[max(-2, -right.ndim)]:
        raise ValueError(f"the shapes {left.shape} and {right.shape} do not fit")
    if isinstance(left, Symbolic) and not isinstance(right, Symbolic) and right.shape[:-1] == (left.size,):
        return left.mapped(right.T, (*left.shape[:-1], right.shape[1]))

    def aligned(first: Constant, second: Constant) -> tuple[Constant, Constant]:
        if second.ndim == 1:
            return first, second
        second = second.swapaxes(-1, -2)
        return (first, second) if first.ndim == 1 else (first[..., None, :], second[..., None, :, :])

    if isinstance(right, Symbolic):
        assert not isinstance(left, Symbolic)
        coefficients, positions = aligned(left, right.positions)
        return right.combined(positions, coefficients)
    if isinstance(left, Symbolic):
        return left.combined(*aligned(left.positions, right))
    require_at_most(
        math.prod(common_shape(*(part[..., :1] for part in aligned(left, right)))) * left.shape[-1],
        _MOST_TERMS,
        "multiplications",
    )
    return np.asarray(left @ right)


def _gemm(call: Call) -> Tensor:
    left, right = (
        moved(call.tensor(i), np.matrix_transpose) if call.get(flag) and call.tensor(i).ndim > 1 else call.tensor(i)
        for i, flag in enumerate(("transA", "transB"))
    )
    product, alpha = matrix_product(left, right), call.get("alpha", 1.0)
    product = product if alpha == 1 else scale(product, alpha)
    beta = call.get("beta", 1.0)
    return add(product, scale(call.tensor(2), beta)) if call.has(2) and beta else product


def reduced_positions(call: Call) -> Constant:
    """In the shape of a Reduce operator's result, with one more axis for the entries that make each."""
    shape, axes = call.tensor().shape, call.setting("axes", 1)
    if not axes:
        axes = () if call.get("noop_with_empty_axes") else range(len(shape))
    axes = np.lib.array_utils.normalize_axis_tuple(tuple(axes), len(shape))
    result = [1 if i in axes else size for i, size in enumerate(shape) if call.get("keepdims", 1) or i not in axes]
    positions = np.moveaxis(np.arange(math.prod(shape)).reshape(shape), axes, range(-len(axes), 0))
    return positions.reshape(*result, math.prod(shape[axis] for axis in axes))


def _reduce_sum(call: Call, mean: bool = False) -> Tensor:
    tensor, positions = call.tensor(), reduced_positions(call)
    share = 1 / positions.shape[-1] if mean else 1.0
    rounds = share < 1 and call.dtype.kind in "iu"
    if isinstance(tensor, Symbolic):
        if rounds:
            raise RefusalError(_ROUNDS)
        width = tensor.shares_of_one
        if positions.shape[-1] == width == tensor.shape[-1] and (positions.ravel() == tensor.positions.ravel()).all():
            return np.full(positions.shape[:-1], share)
        return tensor.combined(positions, share)
    total = np.asarray(tensor.ravel()[positions].sum(axis=-1))
    if rounds:
        return _whole_quotient(total, np.array(positions.shape[-1], total.dtype))
    return np.asarray(total / positions.shape[-1]) if share < 1 else total


def _reduce_norm(call: Call, order: int) -> Tensor:
    """Of constants, such as the weights under weight normalisation."""
    return np.asarray(np.linalg.norm(call.constant(0).ravel()[reduced_positions(call)], order, axis=-1))


def _batch_normalisation(call: Call) -> Tensor:
    if call.get("training_mode") or call.output_count > 1 or not call.get("is_test", call.opset >= 7):
        raise RefusalError("is in training mode, so it mixes rows. Export the model after calling `eval()`.")
    tensor = call.tensor()
    # With spatial=0 each entry of a channel has statistics of its own.
    per_entry = not call.get("spatial", 1) and call.constant(1).size == math.prod(tensor.shape[1:])
    shape = tensor.shape[1:] if per_entry else (-1, *[1] * (tensor.ndim - 2))
    gain, bias, mean, variance = (call.constant(i).reshape(shape) for i in range(1, 5))
    return add(scale(subtract(tensor, mean), gain / np.sqrt(variance + call.get("epsilon", 1e-5))), bias)


def _scaler(call: Call) -> Tensor:
    def single(tensor: Tensor) -> Tensor:
        return with_precision(tensor, True) if isinstance(tensor, Symbolic) and tensor.trail else tensor

    # The result is a float32 whatever the input is, and whole numbers become one first.
    tensor = call.tensor()
    tensor = single(tensor) if symbolic(tensor).kind != "f" else tensor
    return single(scale(subtract(tensor, call.floats("offset", 0.0)), call.floats("scale", 1.0)))


def _power(call: Call) -> Tensor:
    base, exponent = call.tensor(), call.constant(1)
    if not isinstance(base, Symbolic):
        return folded(np.float_power, base, exponent).astype(base.dtype)
    base, (power, *others) = broadcast(base, common_shape(base, exponent)), np.unique(exponent).tolist()
    if others or power not in range(_HIGHEST_POWER + 1):
        raise RefusalError(f"has the exponent {[power, *others][-1]:g}. Use one whole number up to {_HIGHEST_POWER}.")

    def raised(count: int) -> Tensor:
        if count < 2:
            return base if count else np.ones(base.shape)
        square = call.builder.smooth(Curve.square, raised(count // 2))
        return call.builder.product(square, base) if count % 2 else square

    return raised(int(power))


def _reduce_product(call: Call) -> Tensor:
    tensor, positions = call.tensor(), reduced_positions(call)
    if not isinstance(tensor, Symbolic):
        return np.asarray(tensor.ravel()[positions].prod(axis=-1))
    require_at_most(positions.shape[-1], _MOST_FACTORS, "factors in a product")
    factors: list[Tensor] = [tensor.taken(np.asarray(line)) for line in np.moveaxis(positions, -1, 0)]
    return reduce(partial(multiply, call.builder), factors)


OPERATORS: dict[str, Operator] = {
    "Add": _not_wrapping(lambda call: add(*call.tensors)),
    "Sub": _not_wrapping(lambda call: subtract(*call.tensors)),
    "Mul": _not_wrapping(lambda call: multiply(call.builder, *call.tensors)),
    "Div": _divide,
    "Neg": _not_wrapping(lambda call: scale(call.tensor(), -1)),
    "Sum": lambda call: reduce(add, call.tensors),
    "Mean": lambda call: scale(reduce(add, call.tensors), 1 / len(call.inputs)),
    "MatMul": lambda call: matrix_product(*call.tensors),
    "Gemm": _gemm,
    "ReduceSum": _reduce_sum,
    "ReduceMean": lambda call: _reduce_sum(call, mean=True),
    "ReduceL1": partial(_reduce_norm, order=1),
    "ReduceL2": partial(_reduce_norm, order=2),
    "BatchNormalization": _batch_normalisation,
    "Scaler": _scaler,
    "Pow": _power,
    "ReduceProd": _reduce_product,
}
