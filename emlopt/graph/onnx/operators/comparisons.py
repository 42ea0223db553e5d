"""Comparisons and logic. A truth value that depends on the inputs is a 0 or a 1, from a tree with one split."""

from dataclasses import replace

import numpy as np

from emlopt.graph.builder import GraphBuilder
from emlopt.graph.limits import RefusalError, checked_shape
from emlopt.graph.onnx.operators.call import Call, Operator
from emlopt.graph.onnx.operators.constants import folded
from emlopt.graph.onnx.operators.movement import chosen
from emlopt.graph.onnx.operators.patterns import is_guarded_softplus
from emlopt.graph.splits import at_most, between, cut_to, equal_to
from emlopt.graph.tensor import Symbolic, Tensor, add, broadcast, common_shape, missing_entries, subtract, symbolic

_MIRRORED: dict[np.ufunc, np.ufunc] = {
    np.greater: np.less,
    np.less: np.greater,
    np.greater_equal: np.less_equal,
    np.less_equal: np.greater_equal,
    np.equal: np.equal,
}


def _truth(tensor: Tensor) -> Tensor:
    tensor = symbolic(tensor)
    return replace(tensor, kind="b") if tensor.weights else tensor.bias.reshape(tensor.shape) > 0.5


def _compared(builder: GraphBuilder, relation: np.ufunc, left: Tensor, right: Tensor) -> Tensor:
    if not isinstance(left, Symbolic):
        if not isinstance(right, Symbolic):
            return folded(relation, left, right)
        return _compared(builder, _MIRRORED[relation], right, left)
    if isinstance(right, Symbolic):
        return _compared(builder, relation, subtract(left, right), np.zeros(()))
    left = broadcast(left, common_shape(left, right))
    limits = broadcast(right, left.shape).bias
    if relation in (np.less, np.greater_equal):
        limits = np.nextafter(limits, -np.inf)
    holds: Tensor = (equal_to if relation is np.equal else at_most)(builder, left, limits)
    is_above = relation in (np.greater, np.greater_equal)
    if is_above:
        holds = subtract(np.ones(()), holds)
    # Every comparison with a missing value is false.
    holds = _truth(chosen(missing_entries(left), np.zeros(()), holds))
    return replace(holds, exceeds=(left, limits)) if is_above and isinstance(holds, Symbolic) else holds


def _comparison(relation: np.ufunc) -> Operator:
    return lambda call: _compared(call.builder, relation, *call.tensors)


def _logic(relation: np.ufunc, least_true: int, most_true: int) -> Operator:
    """True if the number of true arguments is in this range."""

    def read(call: Call) -> Tensor:
        left, right = call.tensors
        if not isinstance(left, Symbolic) and not isinstance(right, Symbolic):
            return folded(relation, left, right)
        count = symbolic(add(symbolic(left), symbolic(right)))
        if most_true == 1:
            return _truth(between(call.builder, count, np.full(count.size, 0.5), np.full(count.size, 1.5)))
        return _compared(call.builder, np.greater, count, np.array(least_true - 0.5))

    return read


def _where(call: Call) -> Tensor:
    condition, if_true, if_false = call.tensors
    if not isinstance(condition, Symbolic):
        return chosen(condition, if_true, if_false)
    if is_guarded_softplus(call.builder, condition, if_true, if_false):
        return if_false
    # An entry of the condition that a missing value decided must not let that value into a product.
    decided = (condition.magnitudes(with_bias=False) == 0).reshape(condition.shape)
    settled = chosen(condition.bias.reshape(condition.shape) > 0.5, if_true, if_false)
    change = chosen(decided, np.zeros(()), subtract(symbolic(if_true), if_false))
    return add(chosen(decided, settled, if_false), call.builder.product(condition, change))


def _imputer(call: Call) -> Tensor:
    tensor, kind = call.tensor(), "float" if "imputed_value_floats" in call.attributes else "int64"
    fill, replaced = call.floats(f"imputed_value_{kind}s"), call.floats(f"replaced_value_{kind}", 0.0)
    if np.isnan(replaced):
        return chosen(missing_entries(tensor), fill, tensor)
    is_replaced = _compared(call.builder, np.equal, tensor, replaced)
    return add(tensor, call.builder.product(is_replaced, fill - replaced))


def _one_hot(call: Call) -> Tensor:
    if "cats_int64s" not in call.attributes:
        raise RefusalError("has text categories. Give the fitted pipeline itself, or encode them as numbers.")
    tensor, categories = symbolic(call.tensor()), call.floats("cats_int64s")
    if not call.get("zeros", 1) and tensor.kind != "b" and 0 in tensor.weights:
        raise RefusalError(
            "has zeros=0, so the model fails on any number that is not a category. "
            "Give the fitted pipeline itself, or export it with handle_unknown='ignore'."
        )
    shape = checked_shape([*tensor.shape, len(categories)])
    # A float is cut towards zero before it is looked up.
    above, last = cut_to(categories)
    repeated = tensor.taken(np.broadcast_to(tensor.positions[..., None], shape))
    return between(call.builder, repeated, np.tile(above, tensor.size), np.tile(last, tensor.size))


def _binarizer(call: Call) -> Tensor:
    return replace(
        symbolic(_compared(call.builder, np.greater, call.tensor(), call.floats("threshold", 0.0))), kind="f"
    )


OPERATORS: dict[str, Operator] = {
    "Greater": _comparison(np.greater),
    "GreaterOrEqual": _comparison(np.greater_equal),
    "Less": _comparison(np.less),
    "LessOrEqual": _comparison(np.less_equal),
    "Equal": _comparison(np.equal),
    "Not": lambda call: _truth(subtract(np.ones(()), symbolic(call.tensor()))),
    "And": _logic(np.logical_and, 2, 2),
    "Or": _logic(np.logical_or, 1, 2),
    "Xor": _logic(np.logical_xor, 1, 1),
    "Where": _where,
    "Binarizer": _binarizer,
    "Imputer": _imputer,
    "OneHotEncoder": _one_hot,
}
