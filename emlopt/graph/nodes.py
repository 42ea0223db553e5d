"""The graph IR. Every node is a flat vector, and names its parents by their position in the graph."""

from dataclasses import dataclass
from typing import TypeAlias

import networkx as nx
from scipy.sparse import csr_array

from emlopt.solvers.arrays import Floats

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


Node: TypeAlias = Input | Affine | Relu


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
