"""The big-M and SOS1 formulations of a network, neuron by neuron, and the writer that encodes every kind of node.

The split of a ReLU is that of Fischetti and Jo (2018), "Deep neural networks and mixed integer linear optimization".

Affine nodes and stable neurons add nothing: they stay expressions. A ReLU whose argument `a` has bounds
`L < 0 < U` splits it into a positive part `y`, which is its value, and a negative part `s`:

    y - s = a        0 <= y <= U        0 <= s <= -L

At most one of the two is nonzero: by `y <= U z` and `s <= -L (1 - z)` with a binary `z` ("bigm"), or by an
SOS1 constraint on the pair ("sos1").

A curve gets a column for its argument and one for its value, held in one band; the caller adds the pieces. With `a`
and `b` scaled to [-1, 1], a product is `((a + b) / 2)^2 - ((a - b) / 2)^2`, within McCormick's four inequalities.
"""

from dataclasses import replace
from functools import partial
from typing import Literal, TypeAlias, assert_never

import numpy as np

from emlopt import tolerances, tuning
from emlopt.bounds.crown import Interval
from emlopt.encode.expressions import affine_expressions, input_expressions
from emlopt.encode.piecewise import CurveColumns
from emlopt.encode.splits import SplitBook
from emlopt.encode.trees import write_trees
from emlopt.graph.batch import Batch
from emlopt.graph.curves import Curve, bands, values_and_slopes
from emlopt.graph.nodes import Affine, Input, Product, Relu, Smooth, Trees
from emlopt.graph.splits import plain_features
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.program.builder import Builder, Names
from emlopt.solvers.program.linear import Linear
from emlopt.solvers.program.links import tangents

ReluEncoding: TypeAlias = Literal["bigm", "sos1"]


class GraphWriter:
    """Writes the nodes of a batch in order. `values[i]` is node i, flat over evaluations and then entries."""

    def __init__(self, builder: Builder, batch: Batch, book: SplitBook, relu: ReluEncoding = "bigm") -> None:
        self.builder = builder
        self.batch = batch
        self.book = book
        self.relu = relu
        self.values: list[Linear] = []
        self.curves: list[CurveColumns] = []

    def write_nodes(self, bounds: list[Interval], stop: int) -> Linear:
        """Write the nodes before `stop` that are not written yet, and return the last."""
        for node in self.batch.graph.nodes[len(self.values) : stop]:
            checkpoint()
            match node:
                case Input():
                    value = input_expressions(self.batch)
                case Affine():
                    value = affine_expressions(node, self.values, len(self.batch))
                case Relu():
                    value = self._relu(self.values[node.parents[0]], bounds[node.parents[0]])
                case Smooth():
                    value = self._smooth(node, self.values[node.parents[0]], bounds[node.parents[0]])
                case Product():
                    left, right = node.parents
                    value = self._product(self.values[left], bounds[left], self.values[right], bounds[right])
                case Trees():
                    value = self._trees(node, bounds[node.parents[0]])
                case _:
                    assert_never(node)
            self.values.append(value)
        return self.values[-1]

    def write_all(self, bounds: list[Interval], slack: Floats | float = 0.0) -> None:
        output = self.write_nodes(bounds, len(self.batch.graph.nodes))
        self.builder.add_rows(
            Linear.of(self.batch.outputs) - output, -slack, slack, self._names("prediction", len(output))
        )

    def _stem(self, word: str) -> str:
        """The word, with the number of the current node among those of its kind."""
        nodes = self.batch.graph.nodes[: len(self.values) + 1]
        return f"{word}{sum(type(node) is type(nodes[-1]) for node in nodes)}"

    def _names(self, stem: str, count: int) -> Names:
        return Names(stem, np.column_stack(np.divmod(np.arange(count), count // len(self.batch))))

    def _trees(self, node: Trees, bounds: Interval) -> Linear:
        (parent,) = node.parents
        _, sign = plain_features(self.batch.graph, node)
        plain = sign != 0
        near = partial(self._tangents, parent)
        stem = self._stem("trees")
        return write_trees(self.builder, self.book, node, self.values[parent], plain, bounds, near, stem)

    def _tangents(self, index: int, x: Floats) -> Linear:
        graph = self.batch.graph.ending_at(index)
        partial_batch = replace(self.batch, graph=graph, outputs=np.zeros((len(self.batch), graph.output_size), int))
        return tangents(partial_batch, x[self.batch.inputs])

    def _relu(self, argument: Linear, bounds: Interval) -> Linear:
        builder = self.builder
        low = bounds.lower.ravel()
        high = bounds.upper.ravel()
        unstable = np.flatnonzero((low < 0) & (high > 0))
        stable = argument * (low >= 0).astype(float)
        if not len(unstable):
            return stable
        names = self._names(self._stem("relu"), len(argument))[unstable]
        argument = argument[unstable]
        low = low[unstable]
        high = high[unstable]
        least = tuning.RELU_LEAST_BIG_M * np.nan_to_num(high - low, posinf=0.0)
        low = np.minimum(low, -least)
        high = np.maximum(high, least)
        known = argument.value(builder.start)
        zeros = np.zeros(len(unstable))
        positive = builder.add_columns(zeros, high, names, start=np.maximum(known, 0.0))
        negative = builder.add_columns(zeros, -low, names.called("negative"), start=np.maximum(-known, 0.0))
        value = Linear.of(positive)
        slack = Linear.of(negative)
        builder.equate(value - slack, argument, names.called("split"))
        if self.relu == "sos1":
            builder.add_exclusive(np.column_stack([positive, negative]), names.called("sos1"))
        else:
            active = builder.add_binaries(np.heaviside(known, 0.0), names.called("active"))
            builder.at_most(value, active * high, names.called("if_active"))
            builder.add_rows(slack - active * low, -np.inf, -low, names.called("if_inactive"))
        return stable + value.summed(unstable, len(stable))

    def _smooth(self, node: Smooth, argument: Linear, bounds: Interval) -> Linear:
        low = bounds.lower.ravel()
        high = bounds.upper.ravel()
        slope, least, most, lowest, highest = bands(node.curve, low, high)
        straight = most - least <= tolerances.STRAIGHT_CURVE_TOLERANCE * np.maximum(np.abs(lowest), np.abs(highest))
        value: Linear = (argument * slope + Linear.fixed((least + most) / 2)) * straight
        if straight.all():
            return value
        bent = np.flatnonzero(~straight)
        names = self._names(self._stem(node.curve.name), len(argument))[bent]
        return value + self._curve(node.curve, argument[bent], low[bent], high[bent], names, bent).summed(
            bent, len(low)
        )

    def _curve(self, curve: Curve, argument: Linear, low: Floats, high: Floats, names: Names, entries: Ints) -> Linear:
        builder = self.builder
        slope, least, most, lowest, highest = bands(curve, low, high)
        known = argument.value(builder.start)
        before = builder.add_columns(low, high, names.called("argument"), start=known)
        after = builder.add_columns(lowest, highest, names, start=values_and_slopes(curve, known)[0])
        builder.equate(Linear.of(before), argument, names.called("input"))
        builder.add_rows(Linear.of(after) - Linear.of(before) * slope, least, most, names.called("band"))
        columns = np.column_stack([before, after])
        self.curves.append(CurveColumns(curve, columns, low, high, names, len(self.values), entries))
        return Linear.of(after)

    def _product(self, left: Linear, left_box: Interval, right: Linear, right_box: Interval) -> Linear:
        a = left - Linear.fixed(left_box.middle)
        a_middle = left_box.middle.ravel()
        a_radius = left_box.radius.ravel()
        b = right - Linear.fixed(right_box.middle)
        b_middle = right_box.middle.ravel()
        b_radius = right_box.radius.ravel()
        value = a * b_middle + b * a_middle + Linear.fixed(a_middle * b_middle)
        bent = np.flatnonzero(a_radius * b_radius > 0)
        if not len(bent):
            return value
        names = self._names(self._stem("product"), len(value))[bent]
        ones = np.ones(len(bent))
        a = a[bent] * (1 / a_radius[bent])
        b = b[bent] * (1 / b_radius[bent])
        rest = self._curve(Curve.square, (a + b) * 0.5, -ones, ones, names.called("sum"), bent)
        rest -= self._curve(Curve.square, (a - b) * 0.5, -ones, ones, names.called("difference"), bent)
        for number, (a_sign, b_sign) in enumerate(((1.0, 1.0), (-1.0, -1.0), (1.0, -1.0), (-1.0, 1.0))):
            corner = a * a_sign + b * b_sign - rest * (a_sign * b_sign)
            self.builder.add_rows(corner, -np.inf, 1.0, names.called(f"corner{number}"))
        return value + (rest * (a_radius * b_radius)[bent]).summed(bent, len(value))
