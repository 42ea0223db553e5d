"""A graph as mixed-integer rows, neuron by neuron.

Affine nodes and stable neurons add nothing: they stay expressions. A ReLU whose argument `a` has bounds
`L < 0 < U` splits it into a positive part `y`, which is its value, and a negative part `s`:

    y - s = a        0 <= y <= U        0 <= s <= -L

At most one of the two is nonzero: by `y <= U z` and `s <= -L (1 - z)` with a binary `z` ("bigm"), or by an
SOS1 constraint on the pair ("sos1").
"""

from dataclasses import dataclass
from typing import Literal, TypeAlias, assert_never

import numpy as np
from scipy.sparse import csr_array, eye_array, kron

from emlopt.batch import Batch
from emlopt.bounds.linear import Interval
from emlopt.graph.nodes import Affine, Input, Relu
from emlopt.solvers.arrays import Floats
from emlopt.solvers.builder import Builder, Names
from emlopt.solvers.linear import Linear

ReluEncoding: TypeAlias = Literal["bigm", "sos1"]


class GraphWriter:
    """Writes the nodes of a batch in order. `values[i]` is node i, flat over rows and then entries."""

    def __init__(self, builder: Builder, batch: Batch, relu: ReluEncoding = "bigm") -> None:
        self.builder, self.batch, self.relu = builder, batch, relu
        self.values: list[Linear] = []

    def write_nodes(self, bounds: list[Interval], stop: int) -> Linear:
        """Write the nodes before `stop` that are not written yet, and return the last."""
        for node in self.batch.graph.nodes[len(self.values) : stop]:
            match node:
                case Input():
                    self.values.append(self._input())
                case Affine():
                    self.values.append(self._affine(node))
                case Relu():
                    self.values.append(self._relu(self.values[node.parents[0]], bounds[node.parents[0]]))
                case _:
                    assert_never(node)
        return self.values[-1]

    def write_all(self, bounds: list[Interval]) -> None:
        output = self.write_nodes(bounds, len(self.batch.graph.nodes))
        self.builder.equate(Linear.of(self.batch.outputs), output, self._names("prediction", len(output)))

    def _names(self, stem: str, count: int) -> Names:
        return Names(stem, np.column_stack(np.divmod(np.arange(count), count // len(self.batch))))

    def _input(self) -> Linear:
        batch = self.batch
        terms = Linear.of(batch.inputs[:, batch.term_decision]) * batch.coefficients.ravel()
        targets = np.arange(len(batch))[:, None] * batch.graph.input_size + batch.term_position
        return Linear.fixed(batch.offset) + terms.summed(targets.ravel(), batch.offset.size)

    def _affine(self, node: Affine) -> Linear:
        rows = len(self.batch)
        total = Linear.fixed(np.tile(node.bias, rows))
        for parent, weight in zip(node.parents, node.weights, strict=True):
            each_row = csr_array(weight if rows == 1 else kron(eye_array(rows), csr_array(weight), format="csr"))
            total += self.values[parent].mapped(each_row)
        return total

    def _relu(self, argument: Linear, bounds: Interval) -> Linear:
        builder, low, high = self.builder, bounds.lower.ravel(), bounds.upper.ravel()
        unstable = np.flatnonzero((low < 0) & (high > 0))
        stable = argument * (low >= 0).astype(float)
        if not len(unstable):
            return stable
        layer = sum(isinstance(node, Relu) for node in self.batch.graph.nodes[: len(self.values) + 1])
        names = self._names(f"relu{layer}", len(argument))[unstable]
        argument, low, high = argument[unstable], low[unstable], high[unstable]
        known = argument.value(builder.start)
        zeros = np.zeros(len(unstable))
        positive = builder.add_columns(zeros, high, names, start=np.maximum(known, 0.0))
        negative = builder.add_columns(zeros, -low, names.called("negative"), start=np.maximum(-known, 0.0))
        value, slack = Linear.of(positive), Linear.of(negative)
        builder.equate(value - slack, argument, names.called("split"))
        if self.relu == "sos1":
            builder.add_exclusive(np.column_stack([positive, negative]), names.called("sos1"))
        else:
            active = builder.add_binaries(np.heaviside(known, 0.0), names.called("active"))
            builder.at_most(value, active * high, names.called("if_active"))
            builder.add_rows(slack - active * low, -np.inf, -low, names.called("if_inactive"))
        return stable + value.summed(unstable, len(stable))


@dataclass(frozen=True, eq=False)
class Neurons:
    """The enclosure of a batch by its neurons."""

    batch: Batch
    bounds: list[Interval]
    relu: ReluEncoding
    exact = True

    def write(self, builder: Builder) -> None:
        GraphWriter(builder, self.batch, self.relu).write_all(self.bounds)

    def refine(self, x: Floats | None, fractional: bool = False) -> bool:
        return False
