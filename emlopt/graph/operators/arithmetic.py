"""Sums, products with constants, and the layers that are made of them."""

import math
from functools import reduce

import numpy as np

from emlopt.graph.limits import RefusalError, checked_shape
from emlopt.graph.operators.call import Call, Operator
from emlopt.graph.operators.movement import moved
from emlopt.graph.tensor import Constant, Symbolic, Tensor, add, common_shape, divide, scale, subtract, symbolic

_NOT_AFFINE = "multiplies or divides by a value that depends on the inputs. Write the model without that."


def _operands(call: Call) -> tuple[Tensor, Tensor]:
    # Before opset 7 this attribute aligned the shapes in another way.
    call.require("axis", None)
    left, right = call.tensors
    return left, right


def _divide(call: Call) -> Tensor:
    left, right = _operands(call)
    if isinstance(right, Symbolic):
        raise RefusalError(_NOT_AFFINE)
    if isinstance(left, Symbolic):
        return divide(left, right)
    common_shape(left, right)
    return np.asarray(left / right).astype(left.dtype)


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
    common_shape(*(part[..., :1] for part in aligned(left, right)))
    return np.asarray(left @ right)


def _gemm(call: Call) -> Tensor:
    left, right = (
        moved(call.tensor(i), np.transpose) if call.get(flag) else call.tensor(i)
        for i, flag in enumerate(("transA", "transB"))
    )
    product, alpha = matrix_product(left, right), call.get("alpha", 1.0)
    product = product if alpha == 1 else scale(product, alpha)
    return add(product, scale(call.tensor(2), call.get("beta", 1.0))) if call.has(2) else product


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
    if isinstance(tensor, Symbolic):
        return tensor.combined(positions, share)
    return np.asarray(tensor.ravel()[positions].sum(axis=-1) * share).astype(tensor.dtype)


def _batch_normalisation(call: Call) -> Tensor:
    if call.get("training_mode") or call.output_count > 1:
        raise RefusalError("is in training mode, so it mixes rows. Export the model after calling `eval()`.")
    tensor = call.tensor()
    gain, bias, mean, variance = (call.constant(i).reshape(-1, *[1] * (tensor.ndim - 2)) for i in range(1, 5))
    return add(scale(subtract(tensor, mean), gain / np.sqrt(variance + call.get("epsilon", 1e-5))), bias)


def _scaler(call: Call) -> Tensor:
    return scale(subtract(call.tensor(), call.floats("offset", 0.0)), call.floats("scale", 1.0))


def _linear_regressor(call: Call) -> Tensor:
    call.require("post_transform", "NONE")
    weight = call.floats("coefficients").reshape(*checked_shape([call.get("targets", 1)]), -1)
    rows = moved(symbolic(call.tensor()), np.atleast_2d)
    return add(matrix_product(rows, weight.T), call.floats("intercepts", 0.0))


OPERATORS: dict[str, Operator] = {
    "Add": lambda call: add(*_operands(call)),
    "Sub": lambda call: subtract(*_operands(call)),
    "Mul": lambda call: call.tape.product(*_operands(call)),
    "Div": _divide,
    "Neg": lambda call: scale(call.tensor(), -1),
    "Sum": lambda call: reduce(add, call.tensors),
    "Mean": lambda call: scale(reduce(add, call.tensors), 1 / len(call.inputs)),
    "MatMul": lambda call: matrix_product(*call.tensors),
    "Gemm": _gemm,
    "ReduceSum": _reduce_sum,
    "ReduceMean": lambda call: _reduce_sum(call, mean=True),
    "BatchNormalization": _batch_normalisation,
    "Scaler": _scaler,
    "LinearRegressor": _linear_regressor,
}
