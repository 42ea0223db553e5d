"""The graph IR: the kinds of node, their traits, and the normal form of a graph.

Every node is a flat vector, and names its parents by their position in the graph. Code that asks what a graph is
like reads the traits, and never lists the kinds that lack one: a new kind would be missing from such a list, pass as
exact, and give invalid bounds. Code that needs a rule for each kind matches on all of them and ends in `assert_never`.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeAlias

import networkx as nx
import numpy as np
from scipy.sparse import csr_array

from emlopt.graph.curves import Curve
from emlopt.graph.forest import LEAF, Forest
from emlopt.solvers.arrays import Bools, Floats

# Dense where most entries are nonzero, because batched products are then several times faster.
Matrix: TypeAlias = Floats | csr_array


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What holds for every node of a kind. None has a default, so each kind must state them all."""

    # It is an affine function of its parents, and so counts no neurons.
    is_affine: bool
    # It is affine on each of finitely many pieces, so that its mixed-integer encoding is exact.
    is_piecewise_linear: bool
    # It is constant between its jumps, and so passes on no slope.
    is_piecewise_constant: bool
    # It can be discontinuous, so that a rounding error in its argument can change its value by any amount.
    has_jumps: bool
    # Its encoding needs finite bounds on its argument even where SOS1 constraints take the place of big-M.
    needs_bounds_with_sos1: bool


class NodeKind:
    """The base of every kind of node. It refuses a kind that does not state traits of its own."""

    traits: ClassVar[Traits]

    def __init_subclass__(cls) -> None:
        if not isinstance(vars(cls).get("traits"), Traits):
            raise TypeError(f"The node kind {cls.__name__} must state its traits: set `traits = Traits(...)`.")


@dataclass(frozen=True, eq=False)
class Input(NodeKind):
    """All inputs of the model, one after the other, each flat in C order."""

    traits = Traits(
        is_affine=True,
        is_piecewise_linear=True,
        is_piecewise_constant=False,
        has_jumps=False,
        needs_bounds_with_sos1=False,
    )

    size: int
    parents: tuple[()] = ()


@dataclass(frozen=True, eq=False)
class Affine(NodeKind):
    """`bias + sum(weight @ parent)`. With no parents it is a constant."""

    traits = Traits(
        is_affine=True,
        is_piecewise_linear=True,
        is_piecewise_constant=False,
        has_jumps=False,
        needs_bounds_with_sos1=False,
    )

    parents: tuple[int, ...]
    weights: tuple[Matrix, ...]
    bias: Floats

    @property
    def size(self) -> int:
        return len(self.bias)


@dataclass(frozen=True, eq=False)
class Relu(NodeKind):
    """`max(parent, 0)`."""

    traits = Traits(
        is_affine=False,
        is_piecewise_linear=True,
        is_piecewise_constant=False,
        has_jumps=False,
        needs_bounds_with_sos1=False,
    )

    parents: tuple[int]
    size: int


@dataclass(frozen=True, eq=False)
class Smooth(NodeKind):
    """`curve(parent)`."""

    traits = Traits(
        is_affine=False,
        is_piecewise_linear=False,
        is_piecewise_constant=False,
        has_jumps=False,
        needs_bounds_with_sos1=True,
    )

    parents: tuple[int]
    size: int
    curve: Curve


@dataclass(frozen=True, eq=False)
class Product(NodeKind):
    """The two parents, multiplied entry by entry."""

    traits = Traits(
        is_affine=False,
        is_piecewise_linear=False,
        is_piecewise_constant=False,
        has_jumps=False,
        needs_bounds_with_sos1=True,
    )

    parents: tuple[int, int]
    size: int


@dataclass(frozen=True, eq=False)
class Trees(NodeKind):
    """Sums of leaves, with the parent's entries as the features."""

    traits = Traits(
        is_affine=False,
        is_piecewise_linear=True,
        is_piecewise_constant=True,
        has_jumps=True,
        needs_bounds_with_sos1=True,
    )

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

    @property
    def is_piecewise_linear(self) -> bool:
        return all(node.traits.is_piecewise_linear for node in self.nodes)

    @property
    def has_jumps(self) -> bool:
        return any(node.traits.has_jumps for node in self.nodes)

    @property
    def needs_bounds_with_sos1(self) -> bool:
        return any(node.traits.needs_bounds_with_sos1 for node in self.nodes)

    def has(self, *kinds: type[Node]) -> bool:
        """For code that works on these very kinds. To ask what a graph is like, use a trait."""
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
