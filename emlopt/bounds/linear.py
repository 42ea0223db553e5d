"""Bounds on every node from linear relaxations carried back to the decisions (CROWN), for many boxes at once."""

from dataclasses import dataclass
from typing import assert_never

import numpy as np

from emlopt.batch import CHUNK, Batch
from emlopt.graph.nodes import Affine, Input, Relu
from emlopt.graph.tensor import dense
from emlopt.solvers.arrays import Floats, Ints, chunks


@dataclass(frozen=True, eq=False)
class Interval:
    lower: Floats
    upper: Floats

    @property
    def middle(self) -> Floats:
        return (self.lower + self.upper) / 2

    @property
    def radius(self) -> Floats:
        return (self.upper - self.lower) / 2

    def __getitem__(self, lines: Ints | slice) -> "Interval":
        return Interval(self.lower[lines], self.upper[lines])


def node_bounds(batch: Batch, box: Interval) -> list[Interval]:
    """Bounds (rows, node size) for each node, with row r's decisions in line r of the finite `box`."""
    bounds: list[Interval] = []
    for _ in batch.graph.nodes:
        bounds.append(next_bounds(batch, box, bounds))
    return bounds


def output_bounds(batch: Batch, box: Interval) -> Interval:
    lower, upper = np.empty(batch.outputs.shape), np.empty(batch.outputs.shape)
    for part in chunks(len(batch), CHUNK // batch.widest_node):
        output = node_bounds(batch.take(part), box[part])[-1]
        lower[part], upper[part] = output.lower, output.upper
    return Interval(lower, upper)


def output_planes(batch: Batch, box: Interval) -> tuple[Floats, Floats]:
    """Slopes and constants of a plane below each output, and then of one below each negated output."""
    identity = np.eye(batch.graph.output_size)
    lines = {len(batch.graph.nodes) - 1: np.vstack([identity, -identity])}
    return linear_floor(batch, node_bounds(batch, box), lines)


def next_bounds(batch: Batch, box: Interval, bounds: list[Interval]) -> Interval:
    """The bounds of the first node that `bounds` does not cover yet."""
    index = len(bounds)
    node = batch.graph.nodes[index]
    match node:
        case Input():
            middle = batch.graph_inputs(box.middle)
            radius = np.zeros_like(middle)
            spans = np.abs(batch.coefficients) * box.radius[:, batch.term_decision]
            np.add.at(radius.T, batch.term_position, spans.T)
            return Interval(middle - radius, middle + radius)
        case Affine():
            return _affine_bounds(batch, box, bounds, node)
        case Relu():
            before = bounds[node.parents[0]]
            return Interval(np.maximum(before.lower, 0.0), np.maximum(before.upper, 0.0))
        case _:
            assert_never(node)


def _affine_bounds(batch: Batch, box: Interval, bounds: list[Interval], node: Affine) -> Interval:
    middle, radius = np.tile(node.bias, (len(batch), 1)), np.zeros((len(batch), node.size))
    for parent, weight in zip(node.parents, node.weights, strict=True):
        middle += bounds[parent].middle @ weight.T
        radius += bounds[parent].radius @ abs(weight).T
    lower, upper = middle - radius, middle + radius
    if set(node.parents) <= {0} and len(batch.term_decision) == batch.dimension:
        return Interval(lower, upper)

    widest = max(bound.lower.shape[1] for bound in bounds)
    for entries in chunks(node.size, 8 * CHUNK // widest):
        count = len(node.bias[entries])
        lines = {
            parent: np.vstack([own := dense(weight[entries]), -own])
            for parent, weight in zip(node.parents, node.weights, strict=True)
        }
        for rows in chunks(len(batch), CHUNK // (count * widest)):
            part = [bound[rows] for bound in bounds]
            slopes, constants = linear_floor(batch.take(rows), part, lines)
            least = constants + _least(slopes, box[rows])
            lower[rows, entries] = np.maximum(lower[rows, entries], node.bias[entries] + least[:, :count])
            upper[rows, entries] = np.minimum(upper[rows, entries], node.bias[entries] - least[:, count:])
    # On a box that is a point, rounding can cross the two.
    return Interval(np.minimum(lower, upper), np.maximum(lower, upper))


def linear_floor(batch: Batch, bounds: list[Interval], lines: dict[int, Floats]) -> tuple[Floats, Floats]:
    """Slopes (rows, lines, decisions) and constants (rows, lines) of planes below `sum(lines[i] @ node i)`."""
    count = next(iter(lines.values())).shape[-2]
    pending = {index: np.broadcast_to(w, (len(batch), *w.shape[-2:])) for index, w in lines.items()}
    constants = np.zeros((len(batch), count))

    def hand_on(parent: int, weights: Floats) -> None:
        pending[parent] = pending[parent] + weights if parent in pending else weights

    while pending and (index := max(pending)) > 0:
        node, weights = batch.graph.nodes[index], pending.pop(index)
        match node:
            case Input():
                raise AssertionError("only the first node is an Input")
            case Affine():
                flat = weights.reshape(-1, node.size)
                constants += (flat @ node.bias).reshape(constants.shape)
                for parent, weight in zip(node.parents, node.weights, strict=True):
                    hand_on(parent, (flat @ weight).reshape(*constants.shape, -1))
            case Relu():
                below, above, lift = _relu_lines(bounds[node.parents[0]])
                falling = np.minimum(weights, 0.0)
                constants += (falling @ lift[..., None])[..., 0]
                hand_on(node.parents[0], weights * below[:, None] + falling * (above - below)[:, None])
            case _:
                assert_never(node)
    weights = pending.get(0, np.zeros((*constants.shape, batch.graph.input_size)))
    return batch.pull_back(weights), constants + (weights @ batch.offset[..., None])[..., 0]


def _relu_lines(before: Interval) -> tuple[Floats, Floats, Floats]:
    """`below * x <= relu(x) <= above * x + lift`, where `below` is the side that leaves the smaller area."""
    low, high = np.minimum(before.lower, 0.0), np.maximum(before.upper, 0.0)
    above = high / np.where(high > low, high - low, 1.0)
    return (high > -low).astype(float), above, -above * low


def _least(slopes: Floats, box: Interval) -> Floats:
    least: Floats = (slopes @ box.middle[..., None] - np.abs(slopes) @ box.radius[..., None])[..., 0]
    return least
