"""Smooth activation functions."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import erf

from emlopt.graph.builder import Erf, GraphBuilder
from emlopt.graph.curves import Curve
from emlopt.graph.limits import MOST_CLASSES, RefusalError, require_at_most
from emlopt.graph.onnx.operators.call import Call, Operator
from emlopt.graph.onnx.operators.piecewise import tournament
from emlopt.graph.tensor import Symbolic, Tensor, add, joined, scale, subtract, symbolic

_SELU_ALPHA, _SELU_GAMMA = 1.6732632423543772, 1.0507009873554805


def _curve(curve: Curve) -> Operator:
    return lambda call: call.builder.smooth(curve, call.tensor())


def sigmoid(builder: GraphBuilder, tensor: Tensor) -> Tensor:
    result = builder.smooth(Curve.sigmoid, tensor)
    return replace(result, scores=symbolic(tensor)) if isinstance(result, Symbolic) else result


def _elu(call: Call, alpha: float = 1.0) -> Tensor:
    tensor, alpha = call.tensor(), float(call.get("alpha", alpha))
    result = scale(call.builder.smooth(Curve.elu, tensor), alpha)
    return result if alpha == 1 else add(result, scale(call.builder.relu(tensor), 1 - alpha))


def _stretched(call: Call, curve: Curve, stretch: float) -> Tensor:
    """`stretch * curve(x / stretch)`."""
    return scale(call.builder.smooth(curve, scale(call.tensor(), 1 / stretch)), stretch)


def _celu(call: Call) -> Tensor:
    if not (alpha := call.get("alpha", 1.0)) > 0:
        raise RefusalError(f"has alpha={alpha}. Use a positive one.")
    return _stretched(call, Curve.elu, alpha)


def _swish(call: Call) -> Tensor:
    alpha = call.get("alpha", 1.0)
    return _stretched(call, Curve.silu, 1 / alpha) if alpha else scale(call.tensor(), 0.5)


def _gelu(call: Call) -> Tensor:
    call.require("approximate", "none", "tanh")
    return call.builder.smooth(Curve.gelu_tanh if call.get("approximate") == "tanh" else Curve.gelu, call.tensor())


def _erf(call: Call) -> Tensor:
    tensor = call.tensor()
    if not isinstance(tensor, Symbolic):
        return np.asarray(erf(tensor))
    return call.builder.apply(lambda parents: Erf(parents, tensor.size), tensor.shape, tensor)


def _running_log_sums(builder: GraphBuilder, terms: list[Tensor]) -> list[Tensor]:
    """The log of the sum of the exponentials of the first term, of the first two, and so on."""
    sums = terms[:1]
    for term in terms[1:]:
        sums.append(_log_sum(builder, sums[-1], term))
    return sums


def _log_sum(builder: GraphBuilder, first: Tensor, second: Tensor) -> Tensor:
    return add(first, builder.smooth(Curve.softplus, subtract(second, first)))


def softmax(builder: GraphBuilder, scores: Tensor, axis: int = -1) -> Symbolic:
    """Each probability is the sigmoid of its score less the others' log-sum, so that no bound on it can overflow."""
    scores = symbolic(scores)
    positions = np.moveaxis(scores.positions, axis, 0)
    require_at_most(len(positions), MOST_CLASSES, "classes in a softmax")
    terms: list[Tensor] = [scores.taken(np.atleast_1d(line)) for line in positions]
    if len(terms) == 1:
        return symbolic(np.ones(scores.shape))
    if len(terms) == 2:
        second = builder.smooth(Curve.sigmoid, subtract(terms[1], terms[0]))
        shares = joined([subtract(np.ones(1), second), second])
    else:
        before, after = _running_log_sums(builder, terms[:-1]), _running_log_sums(builder, terms[:0:-1])[::-1]
        others = joined([after[0], _log_sum(builder, joined(before[:-1]), joined(after[1:])), before[-1]])
        shares = symbolic(builder.smooth(Curve.sigmoid, subtract(joined(terms), others)))
    shares = shares.taken(np.argsort(positions.ravel()).reshape(scores.shape))
    return replace(shares, scores=scores, shares_of_one=len(terms) if axis in (-1, scores.ndim - 1) else 0)


def _log_softmax(builder: GraphBuilder, scores: Tensor, axis: int) -> Symbolic:
    scores = symbolic(scores)
    lines = np.expand_dims(scores.positions, -1).swapaxes(axis % scores.ndim, -1)
    total = tournament(scores, lines, lambda first, second: _log_sum(builder, first, second))
    return replace(symbolic(subtract(scores, total)), scores=scores)


def _along_axis(function: Callable[[GraphBuilder, Tensor, int], Symbolic]) -> Operator:
    def read(call: Call) -> Tensor:
        tensor = symbolic(call.tensor())
        axis = np.lib.array_utils.normalize_axis_index(call.get("axis", -1 if call.opset >= 13 else 1), tensor.ndim)
        if call.opset >= 13:
            return function(call.builder, tensor, axis)
        # Earlier opsets treat all axes from `axis` on as one.
        rows = replace(tensor, shape=(*tensor.shape[:axis], math.prod(tensor.shape[axis:])))
        return replace(function(call.builder, rows, -1), shape=tensor.shape)

    return read


OPERATORS: dict[str, Operator] = {
    "Sigmoid": lambda call: sigmoid(call.builder, call.tensor()),
    "Tanh": _curve(Curve.tanh),
    "Softplus": _curve(Curve.softplus),
    "Exp": _curve(Curve.exp),
    "Elu": _elu,
    "Selu": lambda call: scale(_elu(call, _SELU_ALPHA), call.floats("gamma", _SELU_GAMMA)),
    "Celu": _celu,
    "Gelu": _gelu,
    "Erf": _erf,
    "Swish": _swish,
    "Softmax": _along_axis(softmax),
    "LogSoftmax": _along_axis(_log_softmax),
}
