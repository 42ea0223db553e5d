"""Recognising a function that an exporter wrote as several operators, so that it costs one neuron an entry.

Patterns are matched on values, not on operator sequences, so casts, transposes and the order of factors do not matter.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from emlopt.graph.builder import Erf, GraphBuilder
from emlopt.graph.curves import Curve
from emlopt.graph.nodes import Product, Relu, Smooth
from emlopt.graph.tensor import Symbolic, Tensor, add, broadcast, common_shape, scale, symbolic
from emlopt.solvers.arrays import Floats

_GELU_SLOPE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715
# Of constants that were rounded to float32.
_CLOSE = 1e-6
# Past this, softplus is its argument to within float32's rounding.
_SOFTPLUS_IS_LINEAR = 15


class Applied(NamedTuple):
    """A flat tensor that is `factor * function(*arguments) + offset`, entry by entry."""

    function: object
    arguments: list[Symbolic]
    factor: Floats
    offset: Floats

    @property
    def is_plain(self) -> bool:
        return bool((self.factor == 1).all() and not self.offset.any())


def applied(builder: GraphBuilder, tensor: Tensor, *functions: object) -> Applied | None:
    """How the tensor comes from one of these curves or kinds of node, if it does."""
    if not isinstance(tensor, Symbolic) or len(tensor.weights) != 1:
        return None
    ((index, weight),) = tensor.weights.items()
    node = builder.node(index)
    function = node.curve if isinstance(node, Smooth) else type(node)
    if function not in functions or ((weight != 0).sum(axis=1) != 1).any():
        return None
    entries = csr_array(weight, copy=True)
    entries.eliminate_zeros()
    arguments = [builder.value(parent).taken(entries.indices) for parent in node.parents]
    return Applied(function, arguments, entries.data, tensor.bias)


def ratio(tensor: Symbolic, base: Symbolic) -> Floats | None:
    """The flat factors that turn `base` into `tensor`, if there are any."""
    if tensor.size != base.size or tensor.weights.keys() != base.weights.keys():
        return None
    # Far cheaper than the full comparison, and enough to tell most pairs apart.
    first, second = (_at_a_random_point(part) for part in (tensor, base))
    factors = first[0] / np.where(second[0] == 0, 1.0, second[0])
    if not np.allclose(first[1], factors * second[1], rtol=1e-6, atol=0):
        return None
    rest = symbolic(add(tensor, scale(replace(base, shape=tensor.shape), -factors.reshape(tensor.shape))))
    return factors if (rest.magnitudes() <= 1e-14 * tensor.magnitudes()).all() else None


def _at_a_random_point(tensor: Symbolic) -> Floats:
    """Two sums of each entry's weights and bias. The first has no cancellation but that of its sign."""
    random = np.random.default_rng(0)
    total = tensor.bias.copy()
    for _, weight in sorted(tensor.weights.items()):
        total += weight @ random.uniform(1, 2, weight.shape[1])
    return np.stack([np.sign(total) * tensor.magnitudes(), total])


def multiply(builder: GraphBuilder, left: Tensor, right: Tensor) -> Tensor:
    """The product, as a single curve if it is a square, a SiLU or a GELU."""
    if not (symbolic(left).weights and symbolic(right).weights):
        return builder.product(left, right)
    shape = common_shape(left, right)
    first, second = (replace(broadcast(part, shape), shape=(math.prod(shape),)) for part in (left, right))
    if (factors := ratio(first, second)) is not None:
        result = scale(builder.smooth(Curve.square, second), factors)
    else:
        result = _gated(builder, first, second) or _gated(builder, second, first) or builder.product(first, second)
    return replace(symbolic(result), shape=shape)


def _gated(builder: GraphBuilder, value: Symbolic, gate: Symbolic) -> Symbolic | None:
    found = applied(builder, gate, Curve.sigmoid, Curve.tanh, Erf)
    if found is None:
        return None
    argument: Symbolic | None = found.arguments[0]
    # The gate is `factor * share + offset`, where `argument * share` is the curve.
    curve, factor, offset = Curve.silu, found.factor, found.offset
    if found.function is not Curve.sigmoid:
        factor, offset = 2 * factor, offset - factor
    if found.function is Erf:
        curve, argument = Curve.gelu, symbolic(scale(found.arguments[0], math.sqrt(2)))
    elif found.function is Curve.tanh:
        curve, argument = Curve.gelu_tanh, _inside_gelu_cubic(builder, found.arguments[0])
    if argument is None or (factors := ratio(value, argument)) is None:
        return None
    result = scale(builder.smooth(curve, argument), factor * factors)
    return symbolic(add(result, scale(value, offset)) if offset.any() else result)


def _inside_gelu_cubic(builder: GraphBuilder, tensor: Symbolic) -> Symbolic | None:
    """The x of which the tensor is the cubic in GELU's tanh form."""
    last = max(tensor.weights, default=0)
    rest = {node: weight for node, weight in tensor.weights.items() if node != last}
    cube = rest and applied(builder, Symbolic(tensor.shape, {last: tensor.weights[last]}, 0 * tensor.bias), Product)
    if not cube:
        return None
    x = symbolic(scale(Symbolic(tensor.shape, rest, tensor.bias), 1 / _GELU_SLOPE))
    for first, second in (cube.arguments, cube.arguments[::-1]):
        square = applied(builder, first, Curve.square)
        if square is None or square.offset.any():
            continue
        inner, outer = ratio(square.arguments[0], x), ratio(second, x)
        if inner is not None and outer is not None:
            coefficient = cube.factor * square.factor * inner**2 * outer
            return x if np.allclose(coefficient, _GELU_SLOPE * _GELU_CUBIC, rtol=_CLOSE, atol=0) else None
    return None


def is_guarded_softplus(builder: GraphBuilder, condition: Symbolic, if_true: Tensor, if_false: Tensor) -> bool:
    """torch writes softplus as its argument where that is large, to avoid an overflow."""
    found = applied(builder, if_false, Curve.softplus)
    if found is None or condition.exceeds is None or found.offset.any():
        return False
    compared, thresholds = condition.exceeds
    same, slope = ratio(found.arguments[0], compared), ratio(symbolic(if_true), found.arguments[0])
    return (
        same is not None
        and slope is not None
        and condition.shape == if_true.shape == if_false.shape
        and bool((same > 0).all() and (same * thresholds >= _SOFTPLUS_IS_LINEAR).all())
        and np.allclose(slope, found.factor, rtol=_CLOSE, atol=0)
    )


def is_nonnegative(builder: GraphBuilder, tensor: Tensor) -> bool:
    found = applied(builder, tensor, Relu, Curve.sigmoid)
    if found is None:
        return False
    far_end = found.factor if found.function is Relu else found.factor + found.offset
    return bool((found.offset >= 0).all() and (far_end >= 0).all())


def binary_lead(builder: GraphBuilder, tensor: Tensor) -> Symbolic | None:
    """The u of a tensor that is the pair of probabilities `1 - sigmoid(u)` and `sigmoid(u)`."""
    found = applied(builder, tensor, Curve.sigmoid) if tensor.size == 2 else None
    if found is None or (np.abs(found.factor) != 1).any() or (found.offset != (found.factor < 0)).any():
        return None
    leads = symbolic(scale(found.arguments[0], found.factor))
    return None if leads.combined(leads.positions, 1.0).magnitudes().any() else leads.taken(np.array([1]))
