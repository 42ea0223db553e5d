"""Collecting nodes as operators are read, and leaving them in the graph's normal form."""

from collections.abc import Callable
from typing import Any

import numpy as np

from emlopt.graph.curves import Curve, values_and_slopes
from emlopt.graph.limits import MAX_NEURONS, RefusalError, require_at_most
from emlopt.graph.nodes import Affine, Graph, Input, Node, Product, Relu, Smooth
from emlopt.graph.tensor import Symbolic, Tensor, broadcast, common_shape, scale, symbolic


class Tape:
    def __init__(self, input_size: int) -> None:
        self._nodes: list[Node] = [Input(input_size)]
        self.input_size, self._neurons = input_size, 0

    def apply(self, make: Callable[[Any], Node], shape: tuple[int, ...], *arguments: Tensor) -> Symbolic:
        """The value of the node that `make` builds from the positions of its parents."""
        node = make(tuple(self._affine(symbolic(argument)) for argument in arguments))
        self._neurons += node.size
        require_at_most(self._neurons, MAX_NEURONS, "neurons")
        self._nodes.append(node)
        return Symbolic.of_node(len(self._nodes) - 1, shape)

    def relu(self, tensor: Tensor) -> Tensor:
        if not isinstance(tensor, Symbolic) or not tensor.size:
            return tensor if isinstance(tensor, Symbolic) else np.asarray(np.maximum(tensor, 0))
        return self.apply(lambda parents: Relu(parents, tensor.size), tensor.shape, tensor)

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
        return Graph(tuple(self._nodes)).ending_at(last)

    def _affine(self, tensor: Symbolic) -> int:
        sizes = {node: np.abs(weight).sum() for node, weight in sorted(tensor.weights.items())}
        if not np.isfinite([*sizes.values(), np.abs(tensor.bias).sum()]).all():
            raise RefusalError("computes with a NaN or infinite weight. Train the model again.")
        parents = tuple(node for node, size in sizes.items() if size)
        self._nodes.append(Affine(parents, tuple(tensor.weights[node] for node in parents), tensor.bias))
        return len(self._nodes) - 1
