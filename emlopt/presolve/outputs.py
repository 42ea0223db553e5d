"""Output presolve: removing the outputs of models, or their last curves, that the search does not need.

An output that nothing constrains is dropped. One that is an increasing curve, and is only compared with constants, is
replaced by the curve's argument, so that `P >= 0.8` costs no approximation. Both are computed after the solve.
Likewise, an objective that is one such curve has the same optimal solutions as the curve's argument.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from emlopt import tolerances
from emlopt.graph.batch import Batch
from emlopt.graph.builder import GraphBuilder
from emlopt.graph.curves import INCREASING, Curve, inverse, values_and_slopes
from emlopt.graph.nodes import Affine, Graph, Smooth
from emlopt.graph.tensor import Symbolic, joined
from emlopt.solvers.arrays import Bools, Floats
from emlopt.solvers.program.program import Program


class OuterCurve(NamedTuple):
    """An output is `weight` times this entry of this node, plus a constant."""

    node: int
    entry: int
    weight: float


class _KeptOutput(NamedTuple):
    """An output's column is to hold this entry of this node."""

    output: int
    node: Affine
    entry: int


def own_limits(program: Program) -> tuple[Floats, Floats]:
    """The bounds of the columns, together with the singleton rows."""
    matrix = program.matrix
    rows = np.flatnonzero(np.diff(matrix.indptr) == 1)
    column = matrix.indices[matrix.indptr[rows]]
    factor = matrix.data[matrix.indptr[rows]]
    low = program.row_lower[rows] / factor
    high = program.row_upper[rows] / factor
    lower = program.lower.copy()
    upper = program.upper.copy()
    np.maximum.at(lower, column, np.where(factor > 0, low, high))
    np.minimum.at(upper, column, np.where(factor > 0, high, low))
    return lower, upper


def outer_curve(graph: Graph, output: int) -> OuterCurve | None:
    """None unless the output is a multiple of one increasing curve, plus a constant."""
    last = graph.affine(len(graph.nodes) - 1)
    lines = [(parent, csr_array(weight[[output]])) for parent, weight in zip(last.parents, last.weights, strict=True)]
    terms = [
        (parent, int(entry), float(weight))
        for parent, line in lines
        for entry, weight in zip(line.indices, line.data, strict=True)
        if weight
    ]
    if len(terms) != 1:
        return None
    outer = OuterCurve(*terms[0])
    node = graph.nodes[outer.node]
    return outer if isinstance(node, Smooth) and node.curve in INCREASING else None


def argument_limits(curve: Curve, weight: float, bias: float, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Where `lower <= bias + weight * curve(argument) <= upper`."""
    low, high = (inverse(curve, (end - bias) / weight) for end in (lower, upper))
    return (low, high) if weight > 0 else (high, low)


def presolve_outputs(program: Program, batches: list[Batch], wanted: int = -1) -> tuple[Program, list[Batch]]:
    """The column `wanted` is never dropped."""
    lower, upper = own_limits(program)
    shared = _shared_columns(program, batches) | (program.cost != 0)
    unlimited = np.isneginf(lower) & np.isposinf(upper)
    new_lower = program.lower.copy()
    new_upper = program.upper.copy()
    holds_argument = np.zeros(program.size, dtype=bool)
    presolved_batches = []
    for batch in batches:
        graph = batch.graph
        last = graph.affine(len(graph.nodes) - 1)
        kept = []
        changed = False
        for output, columns in enumerate(batch.outputs.T):
            private = not shared[columns].any()
            if private and wanted not in columns and unlimited[columns].all():
                changed = True
            elif private and (outer := outer_curve(graph, output)):
                node = graph.nodes[outer.node]
                assert isinstance(node, Smooth)
                limits = argument_limits(node.curve, outer.weight, last.bias[output], lower[columns], upper[columns])
                new_lower[columns], new_upper[columns] = _inset(*limits)
                holds_argument[columns] = True
                changed = True
                kept.append(_KeptOutput(output, graph.affine(node.parents[0]), outer.entry))
            else:
                kept.append(_KeptOutput(output, last, output))
        if kept:
            presolved_batches.append(_with_outputs(batch, kept) if changed else batch)
    # The singleton rows of those columns are now in their bounds.
    redundant = (np.diff(program.matrix.indptr) == 1) & (abs(program.matrix) @ holds_argument > 0)
    presolved = replace(
        program,
        lower=new_lower,
        upper=new_upper,
        row_lower=np.where(redundant, -np.inf, program.row_lower),
        row_upper=np.where(redundant, np.inf, program.row_upper),
    )
    return presolved, presolved_batches


@dataclass(frozen=True, eq=False)
class Inner:
    """A problem with the same solutions, and the original cost as an increasing function of its own."""

    program: Program
    batches: list[Batch]
    cost: Callable[[float], float]


def without_outer_curve(program: Program, batches: list[Batch]) -> Inner | None:
    """None unless the cost is one output, which is an increasing curve and is in no other row."""
    paid = np.flatnonzero(program.cost)
    if len(paid) != 1:
        return None
    column = int(paid[0])
    batch = next((batch for batch in batches if len(batch) == 1 and column in batch.outputs[0]), None)
    if batch is None:
        return None
    output = batch.outputs[0].tolist().index(column)
    outer = outer_curve(batch.graph, output)
    if not outer or _shared_columns(program, batches)[column]:
        return None
    presolved, presolved_batches = presolve_outputs(
        replace(program, cost=0 * program.cost, offset=0.0), batches, column
    )
    node = batch.graph.nodes[outer.node]
    assert isinstance(node, Smooth)
    price = float(program.cost[column])
    constant = price * batch.graph.affine(-1).bias[output] + program.offset
    cost = partial(_curved_cost, node.curve, price * outer.weight, constant)
    return Inner(replace(presolved, cost=np.sign(program.cost * outer.weight)), presolved_batches, cost)


def _curved_cost(curve: Curve, weight: float, constant: float, inner: float) -> float:
    if math.isinf(inner):
        return inner
    return float(constant + weight * values_and_slopes(curve, np.array([inner * np.sign(weight)]))[0, 0])


def _shared_columns(program: Program, batches: list[Batch]) -> Bools:
    """The columns that anything but the cost and their own limits depends on."""
    shared = np.zeros(program.size, dtype=bool)
    long_rows = program.matrix[np.diff(program.matrix.indptr) > 1]
    for columns in (
        long_rows.indices,
        program.products,
        *(batch.inputs for batch in batches),
        *(ordered.columns for ordered in program.ordered_sets),
    ):
        shared[columns] = True
    return shared


def _inset(lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """The limits moved in by their margin, or crossed if no argument will do."""
    empty = (lower == np.inf) | (upper == -np.inf) | (lower > upper)
    lower = np.where(empty, 1.0, lower)
    upper = np.where(empty, 0.0, upper)
    margin = np.clip((upper - lower) / 2, 0.0, tolerances.OUTPUT_PRESOLVE_MARGIN)
    return lower + margin, upper - margin


def _with_outputs(batch: Batch, kept: list[_KeptOutput]) -> Batch:
    entries = [
        Symbolic((node.size,), dict(zip(node.parents, node.weights, strict=True)), node.bias).taken(np.array([entry]))
        for _, node, entry in kept
    ]
    graph = GraphBuilder.continuing(batch.graph).finish(joined(entries))
    return replace(batch, graph=graph, outputs=batch.outputs[:, [each.output for each in kept]])
