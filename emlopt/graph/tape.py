"""Collecting nodes as operators are read, and leaving them in the graph's normal form."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from emlopt.graph.limits import MAX_NEURONS, RefusalError, require_at_most
from emlopt.graph.nodes import Affine, Graph, Input, Node, Relu
from emlopt.graph.tensor import Symbolic, Tensor, symbolic


class Tape:
    def __init__(self, input_size: int) -> None:
        self._nodes: list[Node] = [Input(input_size)]
        self._neurons = 0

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

    def finish(self, output: Symbolic) -> Graph:
        """The graph of the nodes that `output` depends on."""
        last = self._affine(output)
        kept = sorted({0, last} | nx.ancestors(Graph(tuple(self._nodes)).digraph(), last))
        moved = {old: new for new, old in enumerate(kept)}
        nodes: list[Any] = [self._nodes[index] for index in kept]
        return Graph(tuple(replace(node, parents=tuple(moved[p] for p in node.parents)) for node in nodes))

    def _affine(self, tensor: Symbolic) -> int:
        sizes = {node: np.abs(weight).sum() for node, weight in sorted(tensor.weights.items())}
        if not np.isfinite([*sizes.values(), np.abs(tensor.bias).sum()]).all():
            raise RefusalError("computes with a NaN or infinite weight. Train the model again.")
        parents = tuple(node for node, size in sizes.items() if size)
        self._nodes.append(Affine(parents, tuple(tensor.weights[node] for node in parents), tensor.bias))
        return len(self._nodes) - 1
