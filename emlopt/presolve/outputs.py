"""Outputs that the search does not need.

One that nothing constrains is dropped. One that is an increasing curve, and is only compared with constants, is
replaced by the curve's argument, so that `P >= 0.8` costs no approximation. Both are computed after the solve.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from emlopt.graph.batch import Batch
from emlopt.graph.builder import GraphBuilder
from emlopt.graph.curves import INCREASING, Curve, inverse, values_and_slopes
from emlopt.graph.nodes import Affine, Graph, Smooth
from emlopt.graph.tensor import Symbolic, joined
from emlopt.solvers.arrays import Bools, Floats
from emlopt.solvers.program.program import Program


def own_limits(program: Program) -> tuple[Floats, Floats]:
    """The bounds of the columns, together with the rows that have only one."""
    matrix, lower, upper = program.matrix, program.lower.copy(), program.upper.copy()
    rows = np.flatnonzero(np.diff(matrix.indptr) == 1)
    column, factor = matrix.indices[matrix.indptr[rows]], matrix.data[matrix.indptr[rows]]
    low, high = program.row_lower[rows] / factor, program.row_upper[rows] / factor
    np.maximum.at(lower, column, np.where(factor > 0, low, high))
    np.minimum.at(upper, column, np.where(factor > 0, high, low))
    return lower, upper


def outer_curve(graph: Graph, output: int) -> tuple[int, int, float] | None:
    """The node, its entry and the weight, if the output is a multiple of one increasing curve, plus a constant."""
    last = graph.affine(len(graph.nodes) - 1)
    lines = [(parent, csr_array(weight[[output]])) for parent, weight in zip(last.parents, last.weights, strict=True)]
    terms = [
        (p, int(entry), float(w)) for p, line in lines for entry, w in zip(line.indices, line.data, strict=True) if w
    ]
    node = graph.nodes[terms[0][0]] if len(terms) == 1 else None
    return terms[0] if isinstance(node, Smooth) and node.curve in INCREASING else None


def argument_limits(curve: Curve, weight: float, bias: float, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Where `lower <= bias + weight * curve(argument) <= upper`."""
    low, high = (inverse(curve, (end - bias) / weight) for end in (lower, upper))
    return (low, high) if weight > 0 else (high, low)


def presolve_outputs(program: Program, batches: list[Batch], wanted: int = -1) -> tuple[Program, list[Batch]]:
    """The column `wanted` is never dropped."""
    matrix, (lower, upper) = program.matrix, own_limits(program)
    short = np.diff(matrix.indptr) == 1
    shared = _shared_columns(program, batches) | (program.cost != 0)
    new_lower, new_upper, moved = program.lower.copy(), program.upper.copy(), np.zeros(program.size, dtype=bool)
    peeled = []
    for batch in batches:
        graph, kept, changed = batch.graph, [], False
        last = graph.affine(len(graph.nodes) - 1)
        for output, columns in enumerate(batch.outputs.T):
            private = not shared[columns].any()
            if (
                private
                and wanted not in columns
                and np.isneginf(lower[columns]).all()
                and np.isposinf(upper[columns]).all()
            ):
                changed = True
            elif private and (outer := outer_curve(graph, output)):
                node, entry, weight = graph.nodes[outer[0]], *outer[1:]
                assert isinstance(node, Smooth)
                limits = argument_limits(node.curve, weight, last.bias[output], lower[columns], upper[columns])
                new_lower[columns], new_upper[columns] = _inset(*limits)
                moved[columns] = changed = True
                kept.append((output, graph.affine(node.parents[0]), entry))
            else:
                kept.append((output, last, output))
        if kept:
            peeled.append(_with_outputs(batch, kept) if changed else batch)
    void = short & (abs(matrix) @ moved > 0)
    row_lower, row_upper = np.where(void, -np.inf, program.row_lower), np.where(void, np.inf, program.row_upper)
    return replace(program, lower=new_lower, upper=new_upper, row_lower=row_lower, row_upper=row_upper), peeled


@dataclass(frozen=True, eq=False)
class Inner:
    """A problem with the same solutions, and the original cost as an increasing function of its own."""

    program: Program
    batches: list[Batch]
    cost: Callable[[float], float]


def without_outer_curve(program: Program, batches: list[Batch]) -> Inner | None:
    """None unless the cost is one output, which is an increasing curve and is in no other row."""
    (paid,) = np.nonzero(program.cost)
    for batch in batches if len(paid) == 1 else ():
        for output in np.flatnonzero(batch.outputs[0] == paid[0]).tolist() if len(batch) == 1 else ():
            bare, peeled = presolve_outputs(replace(program, cost=0 * program.cost, offset=0.0), batches, int(paid[0]))
            outer = outer_curve(batch.graph, output)
            if not outer or _shared_columns(program, batches)[paid[0]]:
                return None
            node, last, price = batch.graph.nodes[outer[0]], batch.graph.affine(-1), float(program.cost[paid[0]])
            assert isinstance(node, Smooth)
            cost = partial(_curved_cost, node.curve, price * outer[2], price * last.bias[output] + program.offset)
            return Inner(replace(bare, cost=np.sign(program.cost * outer[2])), peeled, cost)
    return None


def _curved_cost(curve: Curve, weight: float, constant: float, inner: float) -> float:
    if math.isinf(inner):
        return inner
    return float(constant + weight * values_and_slopes(curve, np.array([inner * np.sign(weight)]))[0, 0])


def _shared_columns(program: Program, batches: list[Batch]) -> Bools:
    """The columns that anything but the cost and their own limits depends on."""
    shared, long = np.zeros(program.size, dtype=bool), program.matrix[np.diff(program.matrix.indptr) > 1]
    for columns in (
        long.indices,
        program.products,
        *(b.inputs for b in batches),
        *(s.columns for s in program.ordered_sets),
    ):
        shared[columns] = True
    return shared


def _inset(lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """A hair inside, so that the comparison holds after rounding. Crossed, if no argument will do."""
    empty = (lower == np.inf) | (upper == -np.inf) | (lower > upper)
    lower, upper = np.where(empty, 1.0, lower), np.where(empty, 0.0, upper)
    hair = np.clip((upper - lower) / 2, 0.0, 1e-9)
    return lower + hair, upper - hair


def _with_outputs(batch: Batch, kept: list[tuple[int, Affine, int]]) -> Batch:
    entries = [
        Symbolic((node.size,), dict(zip(node.parents, node.weights, strict=True)), node.bias).taken(np.array([entry]))
        for _, node, entry in kept
    ]
    graph = GraphBuilder.continuing(batch.graph).finish(joined(entries))
    return replace(batch, graph=graph, outputs=batch.outputs[:, [output for output, _, _ in kept]])
