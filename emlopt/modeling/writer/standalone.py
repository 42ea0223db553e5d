"""A batch as constraints that stand on their own, for a solver that will neither refine nor repair them.

A smooth function becomes a fixed piecewise linear interpolation, and a tree's threshold gets a margin in place of a
strict bound. The interpolation's error is carried to the outputs by each node's Lipschitz constant over its bounds.
"""

from dataclasses import dataclass, replace
from typing import assert_never

import numpy as np

from emlopt import tolerances
from emlopt.bounds.crown import Interval
from emlopt.bounds.linearity import is_piecewise_linear
from emlopt.encode.breakpoints import collapse
from emlopt.encode.cells import write_cells
from emlopt.encode.graph_writer import GraphWriter, ReluEncoding
from emlopt.encode.margins import Levels, Margins
from emlopt.encode.neuron_obbt import tight_bounds
from emlopt.encode.piecewise import CurveColumns
from emlopt.encode.splits import SplitBook
from emlopt.graph.batch import Batch
from emlopt.graph.curves import INCREASING, Curve, values_and_slopes
from emlopt.graph.nodes import Affine, Input, Product, Relu, Smooth, Trees
from emlopt.presolve.outputs import argument_limits, outer_curve
from emlopt.solvers.arrays import Bools, Floats, ranks
from emlopt.solvers.program.builder import Builder, Names, box_program
from emlopt.solvers.program.program import Program

# No slope of a curve that is not exp or a square is steeper.
_STEEPEST = 1.13


@dataclass(frozen=True)
class Style:
    relu: ReluEncoding = "bigm"
    collapse: bool = False
    tolerance: float = 1e-3


def book_with_margins(batch: Batch, levels: Levels, neighbours: dict[int, Floats]) -> SplitBook:
    """From what is known of the host's columns, for the fresh ones of `encode_alone`."""
    columns = list(enumerate(batch.inputs.ravel().tolist()))
    fresh_levels = {fresh: levels[column] for fresh, column in columns if levels.get(column)}
    fresh_neighbours = {fresh: neighbours[column] for fresh, column in columns if column in neighbours}
    return SplitBook(Margins(tolerances.FORMULATE_SPLIT_MARGIN, fresh_levels, fresh_neighbours))


def close_thresholds(batches: list[Batch], program: Program) -> dict[int, Floats]:
    """For each column that several evaluations of trees read, the thresholds whose margins would overlap."""
    batches = [batch for batch in batches if batch.graph.has(Trees)]
    readers = np.zeros(program.size, dtype=np.int64)
    for batch in batches:
        np.add.at(readers, batch.inputs, ~program.integer[batch.inputs])
    found = [np.zeros((0, 2))]
    for batch in batches:
        evaluations = np.flatnonzero((readers[batch.inputs] > 1).any(axis=1))
        if len(evaluations):
            shared = batch.take(evaluations)
            book = SplitBook()
            free = np.full(shared.outputs.shape, np.inf)
            encode_alone(
                shared, input_box(shared, program), program.integer[shared.inputs], Interval(-free, free), Style(), book
            )
            fresh, thresholds = book.thresholds()
            is_input = fresh < shared.inputs.size
            found.append(np.column_stack([shared.inputs.ravel()[fresh[is_input]], thresholds[is_input]]))
    splits = np.unique(np.concatenate(found), axis=0)
    column = splits[:-1, 0].astype(np.int64)
    distance = np.diff(splits[:, 1])
    low = program.lower[column]
    high = program.upper[column]
    is_close = (splits[1:, 0] == column) & (
        distance > tolerances.THIN_CELL_TOLERANCE * np.maximum(np.abs(low), np.abs(high))
    )
    is_close &= distance < 2 * np.maximum(
        tolerances.FORMULATE_SPLIT_MARGIN * (high - low), tolerances.LEAST_SPLIT_MARGIN
    )
    pairs = np.column_stack([splits[:-1, 1], splits[1:, 1]])[is_close]
    return {
        shared_column: np.unique(pairs[column[is_close] == shared_column])
        for shared_column in np.unique(column[is_close]).tolist()
    }


def input_box(batch: Batch, program: Program) -> Interval:
    # Crossed bounds keep the model infeasible by themselves, so any box will do.
    lower = program.lower[batch.inputs]
    return Interval(lower, np.maximum(lower, program.upper[batch.inputs]))


def encode_alone(
    batch: Batch,
    box: Interval,
    integer: Bools,
    limits: Interval,
    style: Style,
    book: SplitBook,
    bounds: list[Interval] | None = None,
    slack: Floats | None = None,
) -> tuple[Builder, Floats]:
    """Encode on fresh columns, the decisions and then the outputs, so that nothing but the box is assumed.

    `book` takes the splits of trees, and `bounds` are the `tight_bounds`.
    Pieces end where an output meets its `limits`. An output may be its `slack` from the graph's.
    Also returns how far each output can be from the true one.
    """
    free = np.full(batch.outputs.size, np.inf)
    program = box_program(np.append(box.lower, -free), np.append(box.upper, free))
    builder = Builder(replace(program, integer=np.append(integer, np.zeros(len(free), dtype=bool))))
    inputs = np.arange(batch.inputs.size).reshape(batch.inputs.shape)
    outputs = inputs.size + np.arange(len(free)).reshape(batch.outputs.shape)
    single = batch.dimension == 1 and batch.nonlinear.all() and np.isfinite(box.upper - box.lower).all()
    slack = np.zeros(outputs.shape) if slack is None else slack
    if style.collapse and single and not slack.any() and is_piecewise_linear(batch) and not batch.graph.has_jumps:
        cells = collapse(batch, box, np.zeros(inputs.shape, dtype=bool))
        names = Names("piece", np.column_stack([cells.row, ranks(cells.row)]))
        write_cells(builder, cells, np.hstack([inputs, outputs]), names)
        return builder, np.zeros(outputs.shape)
    bounds = bounds or tight_bounds(batch, box.lower, box.upper)
    writer = GraphWriter(builder, replace(batch, inputs=inputs, outputs=outputs), book, style.relu)
    writer.write_all(bounds, slack.ravel())
    book.write(builder)
    node_errors = [np.zeros((len(batch), node.size)) for node in batch.graph.nodes]
    for curve in writer.curves:
        cells, worst = curve.chords(style.tolerance, _cuts(batch, curve, limits))
        indices = np.column_stack([curve.names.indices[cells.row], ranks(cells.row)])
        write_cells(builder, cells, curve.columns, Names(f"{curve.names.stem}_piece", indices))
        node_errors[curve.node].ravel()[curve.entries] += worst
    # The model's own rounding may go the other way.
    return builder, 2 * slack + (_output_errors(batch, bounds, node_errors) if writer.curves else node_errors[-1])


def _cuts(batch: Batch, curve: CurveColumns, limits: Interval) -> Floats:
    graph = batch.graph
    cuts = [curve.lower]
    evaluation, entry = np.divmod(curve.entries, graph.nodes[curve.node].size)
    for output in np.flatnonzero(np.isfinite([limits.lower, limits.upper]).any(axis=(0, 1))).tolist():
        if (outer := outer_curve(graph, output)) and outer.node == curve.node:
            bias = graph.affine(len(graph.nodes) - 1).bias[output]
            lower = limits.lower[evaluation, output]
            upper = limits.upper[evaluation, output]
            ends = argument_limits(curve.curve, outer.weight, bias, lower, upper)
            cuts += [np.where(entry == outer.entry, end, curve.lower) for end in ends]
    return np.column_stack(cuts)


def _output_errors(batch: Batch, bounds: list[Interval], errors: list[Floats]) -> Floats:
    """The error of the outputs, from that of each node's own pieces."""
    for index, node in enumerate(batch.graph.nodes):
        match node:
            case Input():
                pass
            case Affine():
                for parent, weight in zip(node.parents, node.weights, strict=True):
                    errors[index] += errors[parent] @ abs(weight).T
            case Relu():
                errors[index] = errors[node.parents[0]] * (bounds[index].upper > 0)
            case Smooth():
                before = bounds[node.parents[0]]
                steepest_at = np.stack([before.upper, np.clip(0.0, before.lower, before.upper)])
                slope = values_and_slopes(node.curve, steepest_at)[1].max(axis=0)
                if node.curve not in INCREASING:
                    slope = 2 * (np.abs(before.middle) + before.radius) if node.curve is Curve.square else _STEEPEST
                errors[index] += errors[node.parents[0]] * slope
            case Product():
                left, right = (bounds[parent] for parent in node.parents)
                errors[index] *= left.radius * right.radius
                for parent, other in zip(node.parents, (right, left), strict=True):
                    errors[index] += errors[parent] * (np.abs(other.middle) + other.radius)
            case Trees():
                errors[index] = errors[node.parents[0]].any(axis=1, keepdims=True) * 2 * bounds[index].radius
            case _:
                assert_never(node)
    return errors[-1]
