"""How far a model's own floating-point arithmetic can be from the float64 graph."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import assert_never

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from emlopt.graph.curves import Curve, values_and_slopes
from emlopt.graph.evaluate import evaluate, node_values
from emlopt.graph.forest import LEAF, extremes
from emlopt.graph.nodes import Affine, Graph, Input, Product, Relu, Smooth, Trees
from emlopt.graph.onnx.reader import read_onnx
from emlopt.importers.onnx.source import stored_tensors
from emlopt.solvers.arrays import Floats, chunks
from emlopt.solvers.errors import EmloptError

# The relative error of one operation. That of float64 also covers the graph's own folding and evaluation.
_UNITS: dict[int, float] = {
    TensorProto.DOUBLE: 2.0**-46,
    TensorProto.FLOAT: 2.0**-24,
    TensorProto.FLOAT16: 2.0**-11,
    TensorProto.BFLOAT16: 2.0**-8,
}
_SAMPLES = 8
# In standard deviations of the simulated error.
_MARGIN = 16
# Past this, torch's softplus is its argument.
_TORCH_SOFTPLUS_CUT = 20.0
_CHUNK_ENTRIES = 2**16
_FLOAT32_DEFAULTS = frozenset({"Selu", "LeakyRelu", "HardSigmoid", "HardSwish"})
# A constant of these is a setting, not a weight.
_TAKE_SETTINGS = frozenset({"Clip", "Dropout", "Pow", "Range", "Resize"})


@dataclass(frozen=True, eq=False)
class Rounding:
    """Gives each sum a random error in proportion to its terms, and carries a few such samples to the output.

    A worst-case bound would grow exponentially with depth, and soon excuse any fault.
    """

    graph: Graph
    unit: float
    # The graph read again with its constants disturbed. They reveal terms that cancelled when it was folded.
    disturbed: tuple[Graph, ...] = ()
    # Whether the model was seen to round more than float64 does. Many trees only compare in float32.
    is_coarse: bool = True

    def after_seeing(self, misfit: float) -> "Rounding":
        """`misfit` is the largest error that was seen, as a share of what this rounding explains."""
        return replace(self, is_coarse=misfit * self.unit > _UNITS[TensorProto.DOUBLE])

    def __call__(self, points: Floats) -> Floats:
        rows = _CHUNK_ENTRIES // max(node.size for node in self.graph.nodes)
        spread = np.empty((len(points), self.graph.output_size))
        for chunk in chunks(len(points), rows):
            spread[chunk] = self._spread(points[chunk])
        return _MARGIN * spread

    def _spread(self, points: Floats) -> Floats:
        random = np.random.default_rng(0)
        values = node_values(self.graph, points)
        errors: list[Floats] = []
        for node, value in zip(self.graph.nodes, values, strict=True):
            noise = self.unit * random.standard_normal((_SAMPLES, 1, node.size))
            match node:
                case Input():
                    error = np.zeros((_SAMPLES, *points.shape))
                case Affine():
                    error = noise * _terms(node, values)
                    for parent, weight in zip(node.parents, node.weights, strict=True):
                        error += (errors[parent].reshape(-1, weight.shape[1]) @ weight.T).reshape(error.shape)
                case Relu():
                    before, error = values[node.parents[0]], errors[node.parents[0]]
                    error = error * (before > -_MARGIN * np.abs(error).max(axis=0))
                case Smooth():
                    before, error = values[node.parents[0]], errors[node.parents[0]]
                    moved = values_and_slopes(node.curve, before + error)[0] - value
                    # Libraries approximate these functions to an absolute precision.
                    error = moved + noise * (np.abs(value) + (node.curve not in (Curve.exp, Curve.square)))
                    if node.curve == Curve.softplus:
                        error += np.where(before > _TORCH_SOFTPLUS_CUT, np.exp(-np.abs(before)), 0.0)
                case Product():
                    left, right = node.parents
                    error = errors[left] * values[right] + errors[right] * values[left] + noise * value
                case Trees():
                    endless = np.full((1, self.graph.nodes[node.parents[0]].size), np.inf)
                    trees = 2 * (node.forest.feature == LEAF).sum() - len(node.forest.feature)
                    sizes = node.forest._replace(weight=np.abs(node.forest.weight))
                    error = noise * (extremes(sizes, node.size, -endless, endless)[1] + np.abs(value) * np.sqrt(trees))
                case _:
                    assert_never(node)
            errors.append(error)
        spread: Floats = _root_mean_square(errors[-1])
        if self.disturbed:
            spread += _root_mean_square(np.array([evaluate(g, points) - values[-1] for g in self.disturbed]))
        return spread


def _terms(node: Affine, values: list[Floats]) -> Floats:
    terms: Floats = np.tile(np.abs(node.bias), (len(values[0]), 1))
    for parent, weight in zip(node.parents, node.weights, strict=True):
        terms += np.abs(values[parent]) @ abs(weight).T
    return terms


def _root_mean_square(samples: Floats) -> Floats:
    # Squares would underflow far down an exponential.
    result: Floats = np.hypot.reduce(samples, axis=0) / np.sqrt(len(samples))
    return result


def rounding_unit(model: onnx.ModelProto) -> float:
    """That of the coarsest precision in which the model computes."""
    graph = model.graph
    types = [value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)]
    for node in graph.node:
        if node.op_type in _FLOAT32_DEFAULTS:
            types.append(TensorProto.FLOAT)
        for attribute in node.attribute:
            if attribute.name == "to":
                types.append(attribute.i)
            elif attribute.f not in (0.0, 1.0):
                # ONNX has only float32 for a setting such as BatchNorm's epsilon.
                types.append(TensorProto.FLOAT)
    return max((_UNITS[kind] for kind in types if kind in _UNITS), default=_UNITS[TensorProto.FLOAT])


def disturbed_graphs(model: onnx.ModelProto, name: str, unit: float, missing: tuple[int, ...]) -> tuple[Graph, ...]:
    """Rounded arithmetic is exact arithmetic on weights that are off by a few units."""
    random = np.random.default_rng(0)
    settings = {tensor for node in model.graph.node if node.op_type in _TAKE_SETTINGS for tensor in node.input}
    graphs = []
    for _ in range(_SAMPLES):
        copy = deepcopy(model)
        for tensor_name, tensor in stored_tensors(copy):
            if tensor.data_type in _UNITS and tensor_name not in settings:
                # A tensor that no output needs was never read, and may be malformed.
                with suppress(ValueError, TypeError):
                    weights = numpy_helper.to_array(tensor)
                    moved = weights * (1 + 2 * unit * random.standard_normal(weights.shape))
                    tensor.CopyFrom(numpy_helper.from_array(np.asarray(moved, weights.dtype), tensor.name))
        # A disturbed constant may have been a setting after all.
        with suppress(EmloptError):
            graphs.append(read_onnx(copy, name, missing).graph)
    return tuple(graphs)
