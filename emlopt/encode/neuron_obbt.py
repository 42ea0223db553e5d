"""Neuron bounds from the LP relaxation of the layers before them."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from emlopt.bounds.crown import Interval, next_bounds, node_bounds
from emlopt.bounds.obbt import lp_bounds
from emlopt.bounds.pieces import is_piecewise_linear
from emlopt.encode.breakpoints import collapse
from emlopt.encode.relu import GraphWriter
from emlopt.encode.splits import SplitBook
from emlopt.graph.batch import CHUNK, Batch
from emlopt.graph.evaluate import node_values
from emlopt.graph.nodes import Relu
from emlopt.solvers.arrays import Floats, chunks
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.numerics.scaling import scale
from emlopt.solvers.program.builder import Builder, box_program

# For one evaluation, in LPs times their nonzeros: about ten seconds. Unlike a time limit, it is repeatable.
OBBT_MOST_WORK = 3e6
# A neuron's new bound gives way by this share of its range, which exceeds the LP's tolerances.
OBBT_NEURON_MARGIN = 1e-6


def tight_bounds(
    batch: Batch, lower: Floats, upper: Floats, seconds_left: Callable[[], float] = lambda: math.inf
) -> list[Interval]:
    """Bounds on every node that hold on all of each row's box, by LP for as many rows as the time allows.

    Decisions that reach no nonlinear node may be unbounded; the bounds of the output are then void.
    """
    graph = batch.graph
    if np.isinf((upper - lower)[:, batch.nonlinear]).any():
        endless = [np.full((len(batch), node.size), np.inf) for node in graph.nodes]
        return [Interval(-side, side) for side in endless]
    box = Interval(np.where(batch.nonlinear, lower, 0.0), np.where(batch.nonlinear, upper, 0.0))
    bounds = node_bounds(batch, box)
    if batch.dimension == 1 and batch.nonlinear.all() and not graph.has_jumps and is_piecewise_linear(batch):
        return _by_pieces(batch, box, bounds)
    deep = {
        node.parents[0]
        for node in graph.nodes
        if isinstance(node, Relu) and set(graph.nodes[node.parents[0]].parents) - {0}
    }
    for row in range(len(batch) if deep and not graph.has_jumps else 0):
        if seconds_left() <= 0:
            break
        only = slice(row, row + 1)
        for known, better in zip(bounds, _by_lp(batch.take(only), box[only], deep, seconds_left), strict=True):
            known.lower[only] = np.maximum(known.lower[only], better.lower)
            known.upper[only] = np.maximum(known.lower[only], np.minimum(known.upper[only], better.upper))
    return bounds


def _by_pieces(batch: Batch, box: Interval, bounds: list[Interval]) -> list[Interval]:
    """With one decision, every node is straight between the row's kinks, so its exact bounds are found at those."""
    cells = collapse(batch, box, np.zeros(box.lower.shape, dtype=bool))
    rows, points = np.append(cells.row, np.arange(len(batch))), np.vstack([cells.lower, box.upper])
    least, most = ([np.full(known.lower.shape, end) for known in bounds] for end in (np.inf, -np.inf))
    for part in chunks(len(rows), CHUNK // batch.widest_node):
        checkpoint()
        values = node_values(batch.graph, batch.take(rows[part]).graph_inputs(points[part]))
        for low, high, own in zip(least, most, values, strict=True):
            np.minimum.at(low, rows[part], own)
            np.maximum.at(high, rows[part], own)
    # The margin covers the rounding of the kinks.
    return [
        Interval(*(np.clip(side, known.lower, known.upper) for side in (low - margin, high + margin)))
        for known, low, high in zip(bounds, least, most, strict=True)
        for margin in [1e-9 * known.radius]
    ]


def _by_lp(row: Batch, box: Interval, deep: set[int], seconds_left: Callable[[], float]) -> list[Interval]:
    builder = Builder(box_program(box.lower[0], box.upper[0]))
    writer = GraphWriter(builder, replace(row, inputs=np.arange(row.dimension)[None]), SplitBook())
    bounds: list[Interval] = []
    work = 0
    for index in range(len(row.graph.nodes)):
        bounds.append(next_bounds(row, box, bounds))
        low, high = bounds[index].lower[0], bounds[index].upper[0]
        unstable = np.flatnonzero((low < 0) & (high > 0))
        if index not in deep or not len(unstable) or seconds_left() <= 0 or work > OBBT_MOST_WORK:
            continue
        arguments = writer.write_nodes(bounds, index + 1)[unstable]
        program = builder.build()
        if (work := work + 2 * len(unstable) * program.matrix.nnz) > OBBT_MOST_WORK:
            continue
        scaled = scale(program, np.ones(program.size, dtype=bool))
        width = (high - low)[unstable]
        found = lp_bounds(scaled, arguments, width, seconds_left(), lambda: seconds_left() <= 0, OBBT_NEURON_MARGIN)
        # The relaxation of a box is never really infeasible, so such a verdict is numerical and proves nothing.
        if found is not None:
            low[unstable] = np.maximum(low[unstable], found.lower)
            high[unstable] = np.minimum(high[unstable], found.upper)
    return bounds
