"""OBBT for neurons: bounds on each layer from the LP relaxation of the layers before it.

CROWN gives the first bounds. Layer by layer, each neuron that is still unstable is then minimised and maximised over
the big-M encoding written so far, so that tighter early layers help the later ones. This is the progressive bounds
tightening of Tjeng, Xiao and Tedrake (2019), "Evaluating Robustness of Neural Networks with Mixed Integer
Programming". With a single decision, the exact bounds are read off at the breakpoints instead.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from emlopt import tolerances, tuning
from emlopt.bounds.crown import Interval, next_bounds, node_bounds
from emlopt.bounds.linearity import is_piecewise_linear
from emlopt.bounds.obbt import lp_bounds
from emlopt.encode.breakpoints import collapse
from emlopt.encode.graph_writer import GraphWriter
from emlopt.encode.splits import SplitBook
from emlopt.graph.batch import CHUNK, Batch
from emlopt.graph.evaluate import node_values
from emlopt.graph.nodes import Relu
from emlopt.solvers.arrays import Floats, chunks
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.numerics.scaling import scale
from emlopt.solvers.program.builder import Builder, box_program


def tight_bounds(
    batch: Batch, lower: Floats, upper: Floats, seconds_left: Callable[[], float] = lambda: math.inf
) -> list[Interval]:
    """Bounds on every node that hold on all of each evaluation's box, by LP for as many evaluations as the time allows.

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
    # The bounds of a first layer are exact already, so only the arguments of deeper ReLUs can gain.
    deep = {
        node.parents[0]
        for node in graph.nodes
        if isinstance(node, Relu) and set(graph.nodes[node.parents[0]].parents) - {0}
    }
    if not deep or graph.has_jumps:
        return bounds
    for evaluation in range(len(batch)):
        if seconds_left() <= 0:
            break
        only = slice(evaluation, evaluation + 1)
        for known, better in zip(bounds, _by_lp(batch.take(only), box[only], deep, seconds_left), strict=True):
            known.lower[only] = np.maximum(known.lower[only], better.lower)
            known.upper[only] = np.maximum(known.lower[only], np.minimum(known.upper[only], better.upper))
    return bounds


def _by_pieces(batch: Batch, box: Interval, bounds: list[Interval]) -> list[Interval]:
    """With one decision, every node is straight between the kinks, so its exact bounds are found at those."""
    cells = collapse(batch, box, np.zeros(box.lower.shape, dtype=bool))
    evaluations = np.append(cells.row, np.arange(len(batch)))
    points = np.vstack([cells.lower, box.upper])
    least = [np.full(known.lower.shape, np.inf) for known in bounds]
    most = [np.full(known.lower.shape, -np.inf) for known in bounds]
    for part in chunks(len(evaluations), CHUNK // batch.widest_node):
        checkpoint()
        values = node_values(batch.graph, batch.take(evaluations[part]).graph_inputs(points[part]))
        for low, high, value in zip(least, most, values, strict=True):
            np.minimum.at(low, evaluations[part], value)
            np.maximum.at(high, evaluations[part], value)
    tightened = []
    for known, low, high in zip(bounds, least, most, strict=True):
        margin = tolerances.BREAKPOINT_BOUND_MARGIN * known.radius
        lower = np.clip(low - margin, known.lower, known.upper)
        upper = np.clip(high + margin, known.lower, known.upper)
        tightened.append(Interval(lower, upper))
    return tightened


def _by_lp(evaluation: Batch, box: Interval, deep: set[int], seconds_left: Callable[[], float]) -> list[Interval]:
    builder = Builder(box_program(box.lower[0], box.upper[0]))
    writer = GraphWriter(builder, replace(evaluation, inputs=np.arange(evaluation.dimension)[None]), SplitBook())
    bounds: list[Interval] = []
    work = 0
    for index in range(len(evaluation.graph.nodes)):
        bounds.append(next_bounds(evaluation, box, bounds))
        low = bounds[index].lower[0]
        high = bounds[index].upper[0]
        unstable = np.flatnonzero((low < 0) & (high > 0))
        if index not in deep or not len(unstable) or seconds_left() <= 0 or work > tuning.OBBT_MOST_WORK:
            continue
        arguments = writer.write_nodes(bounds, index + 1)[unstable]
        program = builder.build()
        work += 2 * len(unstable) * program.matrix.nnz
        if work > tuning.OBBT_MOST_WORK:
            continue
        scaled = scale(program, np.ones(program.size, dtype=bool))
        width = (high - low)[unstable]
        found = lp_bounds(
            scaled, arguments, width, seconds_left(), lambda: seconds_left() <= 0, tolerances.OBBT_NEURON_MARGIN
        )
        # The relaxation of a box is never really infeasible, so such a verdict is numerical and proves nothing.
        if found is not None:
            low[unstable] = np.maximum(low[unstable], found.lower)
            high[unstable] = np.minimum(high[unstable], found.upper)
    return bounds
