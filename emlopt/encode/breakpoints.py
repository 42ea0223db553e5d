"""The exact breakpoints of a model along a single decision: its kinks and its jumps.

The decision's range is first cut at every threshold of a tree. Then, layer by layer, each ReLU's argument is linear
on each piece so far, and the piece is cut where the argument crosses zero. The model collapses to a piecewise linear
function of one variable, whatever its number of neurons. For networks this is ExactLine, from Sotoudeh and Thakur
(2019), "Computing Linear Restrictions of Neural Networks".
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, assert_never

import numpy as np

from emlopt import tuning
from emlopt.bounds.crown import Interval, node_bounds, output_planes
from emlopt.bounds.linearity import is_piecewise_linear
from emlopt.encode.cells import Cells
from emlopt.encode.thresholds import column_thresholds
from emlopt.graph.batch import CHUNK, Batch
from emlopt.graph.evaluate import evaluate
from emlopt.graph.forest import LEAF, reachable
from emlopt.graph.nodes import Affine, Input, Product, Relu, Smooth, Trees
from emlopt.graph.splits import plain_features
from emlopt.solvers.arrays import Bools, Floats, Ints, chunks
from emlopt.solvers.clock import checkpoint


@dataclass(frozen=True, eq=False)
class EvaluationFunction:
    """The evaluations of a batch, for a piecewise relaxation whose cells are not exact."""

    batch: Batch

    def values(self, evaluations: Ints, points: Floats) -> Floats:
        return self.batch.take(evaluations).values(points)

    def relax_on(self, evaluations: Ints, lower: Floats, upper: Floats) -> Cells:
        box = Interval(lower, upper)
        count, dimension = lower.shape
        outputs = self.batch.graph.output_size
        slopes = np.empty((count, 2 * outputs, dimension))
        constants = np.empty((count, 2 * outputs))
        for part in chunks(count, CHUNK // self.batch.widest_node):
            checkpoint()
            slopes[part], constants[part] = output_planes(self.batch.take(evaluations[part]), box[part])
        floor, negated_ceiling = np.split(constants + np.einsum("ckd,cd->ck", slopes, box.middle), 2, axis=1)
        below, negated_above = np.split(slopes * box.radius[:, None], 2, axis=1)
        radius = np.maximum(np.abs(below + negated_above).sum(axis=2) - floor - negated_ceiling, 0.0) / 2
        return Cells(
            evaluations,
            lower,
            upper,
            np.hstack([box.middle, (floor - negated_ceiling) / 2]),
            np.hstack([box.radius[:, None] * np.eye(dimension), (below - negated_above) / 2]),
            np.hstack([np.zeros_like(lower), radius]),
        )


class _Pieces(NamedTuple):
    """Closed intervals of the decision, in order."""

    row: Ints
    lower: Floats
    upper: Floats

    def cut(self, row: Ints, ends: Floats, starts: Floats) -> "_Pieces":
        """Each cut ends a piece of its evaluation and starts the next. It may repeat."""
        evaluations = np.append(self.row, row)
        lower = np.append(self.lower, starts)
        upper = np.append(self.upper, ends)
        order = np.lexsort((lower, evaluations))
        upper = upper[np.lexsort((upper, evaluations))]
        lower = lower[order]
        evaluations = evaluations[order]
        return _Pieces(evaluations[lower <= upper], lower[lower <= upper], upper[lower <= upper])


def collapse(batch: Batch, box: Interval, integer: Bools) -> Cells:
    """The cells of each evaluation, exact if it is piecewise linear. Those of an `integer` decision end on integers."""
    parts = []
    straight = is_piecewise_linear(batch)
    entries = batch.widest_node * batch.neurons + batch.tree_nodes // tuning.BREAKPOINT_TREE_NODES_PER_ENTRY
    for evaluations in chunks(len(batch), tuning.BREAKPOINT_CHUNKS_AT_ONCE * CHUNK // entries):
        checkpoint()
        part = batch.take(evaluations)
        evaluation, lower, upper = _pieces(part, box[evaluations])
        whole = integer[evaluations, 0][evaluation]
        point = (box.lower == box.upper)[evaluations, 0][evaluation]
        lower = np.where(whole, np.ceil(lower), lower)
        upper = np.where(whole, np.floor(upper), upper)
        filled = (lower < upper) | ((lower == upper) & (whole | point | (batch.tree_nodes > 0)))
        evaluation = evaluation[filled]
        lower = lower[filled, None]
        upper = upper[filled, None]
        if straight:
            cells = Cells.between(
                evaluation, *(np.hstack([end, part.take(evaluation).values(end)]) for end in (lower, upper))
            )
        else:
            cells = EvaluationFunction(part).relax_on(evaluation, lower, upper)
        parts.append(replace(cells, row=cells.row + evaluations.start))
    return Cells.joined(parts)


def _pieces(batch: Batch, box: Interval) -> _Pieces:
    pieces = _Pieces(np.arange(len(batch)), box.lower[:, 0], box.upper[:, 0])
    kinked: list[Relu] = []
    for node in batch.graph.nodes:
        match node:
            case Input() | Affine() | Smooth() | Product():
                pass
            case Relu():
                kinked.append(node)
            case Trees():
                pieces = pieces.cut(*_jumps(batch, box, node))
            case _:
                assert_never(node)
    # Interpolation finds a kink only on a piece that has no jump left in it.
    for relu in kinked:
        pieces = pieces.cut(*_kinks(batch, pieces, relu))
    return pieces


def _kinks(batch: Batch, pieces: _Pieces, node: Relu) -> tuple[Ints, Floats, Floats]:
    """For each neuron that changes sign on a piece: the evaluation, and the crossing as both an end and a start."""
    before = batch.graph.ending_at(node.parents[0])
    evaluations = batch.take(pieces.row)
    at_lower = evaluate(before, evaluations.graph_inputs(pieces.lower[:, None]))
    at_upper = evaluate(before, evaluations.graph_inputs(pieces.upper[:, None]))
    piece, neuron = np.nonzero((at_lower > 0) != (at_upper > 0))
    start = at_lower[piece, neuron]
    end = at_upper[piece, neuron]
    lower = pieces.lower[piece]
    upper = pieces.upper[piece]
    crossing = np.clip(lower + (upper - lower) * (start / (start - end)), lower, upper)
    return pieces.row[piece], crossing, crossing


def _jumps(batch: Batch, box: Interval, node: Trees) -> tuple[Ints, Floats, Floats]:
    """For each reachable split on the decision: its evaluation, and the values on either side."""
    graph = batch.graph.ending_at(node.parents[0])
    forest = node.forest
    features = node_bounds(replace(batch, graph=graph), box)[-1]
    evaluation, reached, _ = reachable(forest, features.lower, features.upper)
    source, sign = plain_features(batch.graph, node)
    factor = batch.placed(batch.coefficients)[:, source] * sign
    splits = (forest.feature[reached] != LEAF) & (factor[evaluation, forest.feature[reached]] != 0)
    evaluation = evaluation[splits]
    feature = forest.feature[reached[splits]]
    threshold = forest.threshold[reached[splits]]
    offset = batch.offset[evaluation, source[feature]] * sign[feature]
    return evaluation, *column_thresholds(
        offset, factor[evaluation, feature], np.zeros(len(evaluation), dtype=bool), threshold
    )
