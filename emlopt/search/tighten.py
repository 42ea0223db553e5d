"""Neuron bounds from the LP relaxation of the layers before them."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, vstack

from emlopt.batch import Batch
from emlopt.bounds.linear import Interval, next_bounds, node_bounds
from emlopt.encode.neurons import GraphWriter
from emlopt.encode.splits import SplitBook
from emlopt.graph.nodes import Relu, Trees
from emlopt.solvers.arrays import Floats
from emlopt.solvers.builder import Builder, box_program
from emlopt.solvers.lp import WarmLp
from emlopt.solvers.scaling import scale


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
    deep = {
        node.parents[0]
        for node in graph.nodes
        if isinstance(node, Relu) and set(graph.nodes[node.parents[0]].parents) - {0}
    }
    for row in range(len(batch) if deep and not graph.has(Trees) else 0):
        if seconds_left() <= 0:
            break
        only = slice(row, row + 1)
        for known, better in zip(bounds, _by_lp(batch.take(only), box[only], deep, seconds_left), strict=True):
            known.lower[only] = np.maximum(known.lower[only], better.lower)
            known.upper[only] = np.maximum(known.lower[only], np.minimum(known.upper[only], better.upper))
    return bounds


def _by_lp(row: Batch, box: Interval, deep: set[int], seconds_left: Callable[[], float]) -> list[Interval]:
    builder = Builder(box_program(box.lower[0], box.upper[0]))
    writer = GraphWriter(builder, replace(row, inputs=np.arange(row.dimension)[None]), SplitBook())
    bounds: list[Interval] = []
    for index in range(len(row.graph.nodes)):
        bounds.append(next_bounds(row, box, bounds))
        low, high = bounds[index].lower[0], bounds[index].upper[0]
        unstable = np.flatnonzero((low < 0) & (high > 0))
        if index not in deep or not len(unstable) or seconds_left() <= 0:
            continue
        arguments = writer.write_nodes(bounds, index + 1)[unstable]
        program = builder.build()
        scaled = scale(program, np.ones(program.size, dtype=bool))
        width = (high - low)[unstable]
        objectives = csr_array(arguments.widened(program.size).multiply(scaled.unit).multiply(1 / width[:, None]))
        minima = WarmLp(scaled.program).minima(
            csr_array(vstack([objectives, -objectives])), seconds_left(), lambda: seconds_left() <= 0
        )
        # The margin covers the LP's tolerances. The relaxation of a box is never really infeasible.
        least, most = np.where(np.isfinite(minima), minima - 1e-6, -np.inf).reshape(2, -1) * width
        origin = arguments.value(scaled.shift)
        low[unstable], high[unstable] = (
            np.maximum(low[unstable], origin + least),
            np.minimum(high[unstable], origin - most),
        )
    return bounds
