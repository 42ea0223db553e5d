"""CROWN: bounds on every node by backward propagation of linear relaxations, for many boxes at once.

Each nonlinear node is held between two linear functions of its argument. To bound an affine node, its weights are
carried back through these relaxations, node by node, until they are a linear function of the decisions, whose extreme
over the box is known in closed form. Interval arithmetic runs alongside, and the tighter of the two bounds is kept.

Zhang, Weng, Chen, Hsieh and Daniel (2018), "Efficient Neural Network Robustness Certification with General Activation
Functions". For general graphs, Xu et al. (2020), "Automatic Perturbation Analysis for Scalable Certified Robustness
and Beyond".
"""

from dataclasses import dataclass
from typing import assert_never

import numpy as np

from emlopt import tolerances, tuning
from emlopt.graph.batch import CHUNK, Batch
from emlopt.graph.curves import LEVEL_BAND, bands
from emlopt.graph.forest import extremes
from emlopt.graph.nodes import Affine, Input, Product, Relu, Smooth, Trees
from emlopt.graph.tensor import dense
from emlopt.solvers.arrays import Floats, Ints, chunks
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.program.propagate import product_range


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

    @property
    def size(self) -> Floats:
        return np.maximum(np.abs(self.lower), np.abs(self.upper))

    def __getitem__(self, lines: Ints | slice) -> "Interval":
        return Interval(self.lower[lines], self.upper[lines])


def node_bounds(batch: Batch, box: Interval) -> list[Interval]:
    """Bounds (evaluations, node size) for each node, where each evaluation has its line of the finite `box`."""
    bounds: list[Interval] = []
    for _ in batch.graph.nodes:
        bounds.append(next_bounds(batch, box, bounds))
    return bounds


def output_bounds(batch: Batch, box: Interval) -> Interval:
    """They hold however the model's float64 arithmetic rounds."""
    lower = np.empty(batch.outputs.shape)
    upper = np.empty(batch.outputs.shape)
    for part in chunks(len(batch), CHUNK // batch.widest_node):
        checkpoint()
        evaluations = batch.take(part)
        bounds = node_bounds(evaluations, box[part])
        rounding = tolerances.CROWN_OUTPUT_MARGIN * bounds[
            -1
        ].size + tolerances.CROWN_CANCELLATION_MARGIN * _size_of_terms(evaluations, box[part], bounds)
        lower[part] = bounds[-1].lower - rounding
        upper[part] = bounds[-1].upper + rounding
    return Interval(lower, upper)


def _size_of_terms(batch: Batch, box: Interval, bounds: list[Interval]) -> Floats:
    """What the outputs would be if no terms cancelled, as they do where an input is far from zero."""
    sizes = [np.abs(batch.offset) + batch.placed(np.abs(batch.coefficients) * box.size[:, batch.term_decision])]
    for node, bound in zip(batch.graph.nodes[1:], bounds[1:], strict=True):
        match node:
            case Input() | Trees():
                inherited: Floats | float = 0.0
            case Affine():
                pairs = zip(node.parents, node.weights, strict=True)
                inherited = sum(sizes[parent] @ abs(weight).T for parent, weight in pairs)
            case Relu() | Smooth() | Product():
                inherited = np.minimum(
                    sum(sizes[parent] for parent in node.parents), tuning.CROWN_MOST_CANCELLATION * bound.size
                )
            case _:
                assert_never(node)
        sizes.append(bound.size + inherited)
    return sizes[-1]


def output_planes(batch: Batch, box: Interval) -> tuple[Floats, Floats]:
    """Slopes and constants of a plane below each output, and then of one below each negated output."""
    identity = np.eye(batch.graph.output_size)
    lines = {len(batch.graph.nodes) - 1: np.vstack([identity, -identity])}
    return linear_floor(batch, node_bounds(batch, box), lines)


def next_bounds(batch: Batch, box: Interval, bounds: list[Interval]) -> Interval:
    """The bounds of the first node that `bounds` does not hold yet."""
    index = len(bounds)
    node = batch.graph.nodes[index]
    match node:
        case Input():
            # By the same arithmetic as for a point, since a tree may split right at a bound.
            ends = [batch.coefficients * end[:, batch.term_decision] for end in (box.lower, box.upper)]
            return Interval(
                batch.offset + batch.placed(np.minimum(*ends)), batch.offset + batch.placed(np.maximum(*ends))
            )
        case Affine():
            return _affine_bounds(batch, box, bounds, node)
        case Relu():
            before = bounds[node.parents[0]]
            return Interval(np.maximum(before.lower, 0.0), np.maximum(before.upper, 0.0))
        case Smooth():
            before = bounds[node.parents[0]]
            *_, lowest, highest = bands(node.curve, before.lower, before.upper)
            return Interval(lowest, highest)
        case Product():
            left, right = (bounds[parent] for parent in node.parents)
            return Interval(*product_range(left.lower, left.upper, right.lower, right.upper))
        case Trees():
            before = bounds[node.parents[0]]
            return Interval(*extremes(node.forest, node.size, before.lower, before.upper))
        case _:
            assert_never(node)


def _affine_bounds(batch: Batch, box: Interval, bounds: list[Interval], node: Affine) -> Interval:
    lower, upper = np.tile(node.bias, (2, len(batch), 1))
    for parent, weight in zip(node.parents, node.weights, strict=True):
        rising = (weight + abs(weight)).T / 2
        falling = (weight - abs(weight)).T / 2
        before = bounds[parent]
        lower += before.lower @ rising + before.upper @ falling
        upper += before.upper @ rising + before.lower @ falling
    # Intervals are already as tight as the backward pass after step functions, and on inputs that vary independently.
    follows_steps = all(batch.graph.nodes[parent].traits.is_piecewise_constant for parent in node.parents)
    if follows_steps or (node.parents == (0,) and (len(batch.term_decision) == batch.dimension or _selects(node))):
        return Interval(lower, upper)

    widest = max(bound.lower.shape[1] for bound in bounds)
    for entries in chunks(node.size, tuning.CROWN_CHUNKS_PER_PASS * CHUNK // widest):
        count = len(node.bias[entries])
        lines = {}
        for parent, weight in zip(node.parents, node.weights, strict=True):
            chosen = dense(weight[entries])
            lines[parent] = np.vstack([chosen, -chosen])
        for evaluations in chunks(len(batch), CHUNK // (count * widest)):
            checkpoint()
            part = [bound[evaluations] for bound in bounds]
            slopes, constants = linear_floor(batch.take(evaluations), part, lines)
            least = constants + _least(slopes, box[evaluations])
            lower[evaluations, entries] = np.maximum(lower[evaluations, entries], node.bias[entries] + least[:, :count])
            upper[evaluations, entries] = np.minimum(upper[evaluations, entries], node.bias[entries] - least[:, count:])
    # On a box that is a point, rounding can cross the two.
    return Interval(np.minimum(lower, upper), np.maximum(lower, upper))


def _selects(node: Affine) -> bool:
    """Whether each entry reads at most one entry of the parent."""
    return bool(((node.weights[0] != 0).sum(axis=1) <= 1).all())


def linear_floor(batch: Batch, bounds: list[Interval], lines: dict[int, Floats]) -> tuple[Floats, Floats]:
    """The backward pass: planes below `sum(lines[i] @ node i)`.

    Returns their slopes (evaluations, lines, decisions) and their constants (evaluations, lines).
    """
    count = next(iter(lines.values())).shape[-2]
    pending = {index: np.broadcast_to(w, (len(batch), *w.shape[-2:])) for index, w in lines.items()}
    constants = np.zeros((len(batch), count))

    def hand_on(parent: int, weights: Floats) -> None:
        pending[parent] = pending[parent] + weights if parent in pending else weights

    while pending and (index := max(pending)) > 0:
        node = batch.graph.nodes[index]
        weights = pending.pop(index)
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
            case Smooth():
                slope, error = _curve_band(node, bounds[node.parents[0]])
                constants += _least(weights, error)
                hand_on(node.parents[0], weights * slope[:, None])
            case Product():
                left, right = (bounds[parent] for parent in node.parents)
                centre = -left.middle * right.middle
                radius = left.radius * right.radius
                constants += _least(weights, Interval(centre - radius, centre + radius))
                hand_on(node.parents[0], weights * right.middle[:, None])
                hand_on(node.parents[1], weights * left.middle[:, None])
            case Trees():
                constants += _least(weights, bounds[index])
            case _:
                assert_never(node)
    weights = pending.get(0, np.zeros((*constants.shape, batch.graph.input_size)))
    return batch.pull_back(weights), constants + (weights @ batch.offset[..., None])[..., 0]


def _relu_lines(before: Interval) -> tuple[Floats, Floats, Floats]:
    """`below * x <= relu(x) <= above * x + lift`, where `below` is the side that leaves the smaller area."""
    low = np.minimum(before.lower, 0.0)
    high = np.maximum(before.upper, 0.0)
    above = high / np.where(high > low, high - low, 1.0)
    return (high > -low).astype(float), above, -above * low


def _curve_band(node: Smooth, before: Interval) -> tuple[Floats, Interval]:
    slope, least, most, lowest, highest = bands(node.curve, before.lower, before.upper)
    level = most - least > LEVEL_BAND * (highest - lowest)
    return np.where(level, 0.0, slope), Interval(np.where(level, lowest, least), np.where(level, highest, most))


def _least(slopes: Floats, box: Interval) -> Floats:
    least: Floats = (slopes @ box.middle[..., None] - np.abs(slopes) @ box.radius[..., None])[..., 0]
    return least
