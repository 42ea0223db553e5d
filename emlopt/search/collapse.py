"""A row with one decision is a piecewise-linear function of it: find its pieces."""

from dataclasses import replace

import numpy as np

from emlopt.batch import CHUNK, Batch
from emlopt.bounds.linear import Interval
from emlopt.encode.cells import Cells
from emlopt.graph.evaluate import evaluate
from emlopt.graph.nodes import Graph, Relu
from emlopt.solvers.arrays import Bools, Floats, Ints, chunks


def collapse(batch: Batch, box: Interval, integer: Bools) -> Cells:
    """The exact cells of each row. Those of an `integer` decision end on integers."""
    parts = []
    for rows in chunks(len(batch), 4 * CHUNK // (batch.widest_node * batch.neurons)):
        cells = _pieces(batch.take(rows), box[rows], integer[rows, 0])
        parts.append(replace(cells, row=cells.row + rows.start))
    return Cells.joined(parts)


def _pieces(batch: Batch, box: Interval, integer: Bools) -> Cells:
    row, at = _breakpoints(batch, box)
    inside = row[1:] == row[:-1]
    row, lower, upper = row[1:][inside], at[:-1][inside], at[1:][inside]
    lower, upper = (
        np.where(integer[row], np.ceil(lower), lower),
        np.where(integer[row], np.floor(upper), upper),
    )
    point = (box.lower == box.upper)[row, 0]
    filled = (lower < upper) | ((lower == upper) & (integer[row] | point))
    row, lower, upper = row[filled], lower[filled, None], upper[filled, None]
    rows = batch.take(row)
    left, right = (np.hstack([end, rows.values(end)]) for end in (lower, upper))
    return Cells(row, lower, upper, (left + right) / 2, (right - left)[..., None] / 2, np.zeros_like(left))


def _breakpoints(batch: Batch, box: Interval) -> tuple[Ints, Floats]:
    """Sorted points of each row, its ends among them, between which every node is linear."""
    row = np.repeat(np.arange(len(batch)), 2)
    at = np.hstack([box.lower, box.upper]).ravel()
    for node in batch.graph.nodes:
        if not isinstance(node, Relu):
            continue
        before = Graph(batch.graph.nodes[: node.parents[0] + 1])
        argument = evaluate(before, batch.take(row).graph_inputs(at[:, None]))
        positive = argument > 0
        piece, neuron = np.nonzero((positive[1:] != positive[:-1]) & (row[1:] == row[:-1])[:, None])
        start, end = argument[piece, neuron], argument[piece + 1, neuron]
        crossing = at[piece] + (at[piece + 1] - at[piece]) * (start / (start - end))
        row, at = np.append(row, row[piece]), np.append(at, np.clip(crossing, at[piece], at[piece + 1]))
        order = np.lexsort((at, row))
        row, at = row[order], at[order]
    return row, at
