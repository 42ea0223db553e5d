"""The graph IR. Every node is a flat vector, and names its parents by their position in the graph."""

from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import networkx as nx
import numpy as np
from scipy.sparse import csr_array

from emlopt.graph.curves import Curve
from emlopt.graph.forest import LEAF, Forest
from emlopt.solvers.arrays import Bools, Floats

# Dense where most entries are nonzero, because batched products are then several times faster.
Matrix: TypeAlias = Floats | csr_array


@dataclass(frozen=True, eq=False)
class Input:
    """All inputs of the model, one after the other, each flat in C order."""

    size: int
    parents: tuple[()] = ()


@dataclass(frozen=True, eq=False)
class Affine:
    """`bias + sum(weight @ parent)`. With no parents it is a constant."""

    parents: tuple[int, ...]
    weights: tuple[Matrix, ...]
    bias: Floats

    @property
    def size(self) -> int:
        return len(self.bias)


@dataclass(frozen=True, eq=False)
class Relu:
    """`max(parent, 0)`."""

    parents: tuple[int]
    size: int


@dataclass(frozen=True, eq=False)
class Smooth:
    """`curve(parent)`."""

    parents: tuple[int]
    size: int
    curve: Curve


@dataclass(frozen=True, eq=False)
class Product:
    """The two parents, multiplied entry by entry."""

    parents: tuple[int, int]
    size: int


@dataclass(frozen=True, eq=False)
class Trees:
    """Sums of leaves, with the parent's entries as the features."""

    parents: tuple[int]
    size: int
    forest: Forest

    @property
    def leaf_count(self) -> int:
        return int((self.forest.feature == LEAF).sum())

    @property
    def tree_count(self) -> int:
        # A binary tree has one leaf more than it has splits.
        return 2 * self.leaf_count - len(self.forest.feature)


Node: TypeAlias = Input | Affine | Relu | Smooth | Product | Trees


def kind_of(node: Node) -> str:
    """For users to read."""
    return node.curve.name if isinstance(node, Smooth) else type(node).__name__.lower()


@dataclass(frozen=True, eq=False)
class Graph:
    """A function from vector to vector, in a normal form that every later stage relies on.

    Parents come before children. The first node is the only `Input`; the last is an `Affine`, the output, and
    depends on every other node but perhaps the input. Affine chains are folded: the parents of an `Affine`
    are distinct and never `Affine`, and the parents of any other node are always `Affine`.
    """

    nodes: tuple[Node, ...]

    @property
    def input_size(self) -> int:
        return self.nodes[0].size

    @property
    def output_size(self) -> int:
        return self.nodes[-1].size

    def has(self, *kinds: type[Node]) -> bool:
        return any(isinstance(node, kinds) for node in self.nodes)

    def reads(self, stop: int | None = None) -> Bools:
        """The inputs that the nodes before `stop` depend on."""
        reached = np.zeros(self.input_size, dtype=bool)
        for node in self.nodes[:stop]:
            if isinstance(node, Affine) and 0 in node.parents:
                reached |= np.ones(node.size) @ abs(node.weights[node.parents.index(0)]) > 0
        return reached

    def ending_at(self, index: int) -> "Graph":
        """The graph of the nodes that the `Affine` at `index` depends on."""
        kept = sorted({0, index} | nx.ancestors(self.digraph(), index))
        moved = {old: new for new, old in enumerate(kept)}
        nodes: list[Any] = [self.nodes[index] for index in kept]
        return Graph(tuple(replace(node, parents=tuple(moved[p] for p in node.parents)) for node in nodes))

    def affine(self, index: int) -> Affine:
        """The node at a position where the normal form promises an `Affine`."""
        node = self.nodes[index]
        assert isinstance(node, Affine)
        return node

    def digraph(self) -> "nx.DiGraph[int]":
        """Positions as vertices, with an edge from each parent to its child."""
        digraph: nx.DiGraph[int] = nx.DiGraph()
        digraph.add_nodes_from(range(len(self.nodes)))
        digraph.add_edges_from((parent, i) for i, node in enumerate(self.nodes) for parent in node.parents)
        return digraph
