"""Collecting nodes as operators are read, and leaving them in the graph's normal form."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy.sparse import csr_array

from emlopt.graph.curves import Curve, values_and_slopes
from emlopt.graph.limits import MOST_HELD_NUMBERS, MOST_LAYERS, MOST_NEURONS, RefusalError, require_at_most
from emlopt.graph.nodes import Affine, Graph, Input, Node, Product, Relu, Smooth
from emlopt.graph.tensor import (
    Symbolic,
    Tensor,
    broadcast,
    common_shape,
    compact,
    held_numbers,
    joined,
    scale,
    symbolic,
)


@dataclass(frozen=True, eq=False)
class Erf:
    """Not a node of the graph: the graph builder holds it until a product makes a GELU of it."""

    parents: tuple[int]
    size: int


class GraphBuilder:
    def __init__(self, input_size: int) -> None:
        self._nodes: list[Any] = [Input(input_size)]
        self.input_size = input_size
        self._neurons = 0
        self._held = 0

    def node(self, index: int) -> Node | Erf:
        node: Node | Erf = self._nodes[index]
        return node

    def value(self, index: int) -> Symbolic:
        """Of the `Affine` at this position."""
        node: Affine = self._nodes[index]
        return Symbolic((node.size,), dict(zip(node.parents, node.weights, strict=True)), node.bias)

    @staticmethod
    def continuing(graph: Graph) -> "GraphBuilder":
        builder = GraphBuilder(graph.input_size)
        builder._nodes = list(graph.nodes)
        return builder

    def inline(self, graph: Graph, selection: csr_array) -> Symbolic:
        """The outputs of a graph whose inputs are `selection` times this builder's."""
        shift = len(self._nodes) - 1
        for node in graph.nodes[1:]:
            moved: Any = node
            if isinstance(node, Affine):
                pairs = zip(node.parents, node.weights, strict=True)
                moved = replace(node, weights=tuple(w if p else compact(csr_array(w) @ selection) for p, w in pairs))
            self._nodes.append(replace(moved, parents=tuple(parent and parent + shift for parent in node.parents)))
        last = self._nodes.pop()
        assert isinstance(last, Affine)
        return Symbolic((last.size,), dict(zip(last.parents, last.weights, strict=True)), last.bias)

    def apply(self, make: Callable[[Any], Node | Erf], shape: tuple[int, ...], *arguments: Tensor) -> Symbolic:
        """The value of the node that `make` builds from the positions of its parents."""
        node = make(tuple(self._affine(symbolic(argument)) for argument in arguments))
        self._neurons += node.size
        require_at_most(self._neurons, MOST_NEURONS, "neurons")
        require_at_most(len(self._nodes) // 2, MOST_LAYERS, "layers")
        self._nodes.append(node)
        return Symbolic.of_node(len(self._nodes) - 1, shape)

    def relu(self, tensor: Tensor) -> Tensor:
        if not isinstance(tensor, Symbolic):
            return np.asarray(np.maximum(tensor, 0))
        # An entry that is constant, or missing, needs no neuron.
        varies = tensor.magnitudes(with_bias=False) != 0
        live = tensor.taken(np.flatnonzero(varies))
        settled = np.maximum(tensor.bias[~varies], 0.0)
        if not live.size:
            return symbolic(settled.reshape(tensor.shape))
        result = self.apply(
            lambda parents: Relu(parents, live.size), tensor.shape if varies.all() else live.shape, live
        )
        if varies.all():
            return result
        return joined([result, settled]).taken(np.argsort(np.argsort(~varies, kind="stable")).reshape(tensor.shape))

    def smooth(self, curve: Curve, tensor: Tensor) -> Tensor:
        if not isinstance(tensor, Symbolic) or not tensor.weights:
            return np.reshape(values_and_slopes(curve, symbolic(tensor).bias)[0], tensor.shape)
        return self.apply(lambda parents: Smooth(parents, tensor.size, curve), tensor.shape, tensor)

    def product(self, left: Tensor, right: Tensor) -> Tensor:
        for tensor, factor in ((left, right), (right, left)):
            if not isinstance(factor, Symbolic) or not factor.weights:
                return scale(tensor, factor.bias.reshape(factor.shape) if isinstance(factor, Symbolic) else factor)
        shape = common_shape(left, right)
        factors = broadcast(left, shape), broadcast(right, shape)
        return self.apply(lambda parents: Product(parents, factors[0].size), shape, *factors)

    def finish(self, output: Symbolic) -> Graph:
        """The graph of the nodes that `output` depends on."""
        last = self._affine(output)
        graph = Graph(tuple(self._nodes)).ending_at(last)
        if any(isinstance(node, Erf) for node in cast("tuple[object, ...]", graph.nodes)):
            raise RefusalError("uses Erf outside a GELU, which emlopt does not take. Write the model without it.")
        return graph

    def _affine(self, tensor: Symbolic) -> int:
        self._held += held_numbers(tensor)
        require_at_most(self._held, MOST_HELD_NUMBERS, "numbers in all")
        sizes = {node: np.abs(weight).sum() for node, weight in sorted(tensor.weights.items())}
        if not np.isfinite([*sizes.values(), np.abs(tensor.bias).sum()]).all():
            raise RefusalError("computes with a NaN or infinite weight. Train the model again.")
        parents = tuple(node for node, size in sizes.items() if size)
        self._nodes.append(Affine(parents, tuple(tensor.weights[node] for node in parents), tensor.bias))
        return len(self._nodes) - 1
