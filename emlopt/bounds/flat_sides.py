"""Dual bound strengthening for unbounded inputs of trees: past its last threshold, an input changes nothing.

If neither the cost nor a constraint gains from going farther, some optimum lies within a bound just past that
threshold. The bound may cut off feasible points, but never all optimal ones. For the linear case, see Achterberg,
Bixby, Gu, Rothberg and Weninger (2020), "Presolve Reductions in Mixed Integer Programming".
"""

from dataclasses import replace

import numpy as np

from emlopt import tolerances, tuning
from emlopt.graph.batch import Batch
from emlopt.graph.forest import LEAF
from emlopt.graph.nodes import Affine, Trees
from emlopt.graph.splits import plain_features
from emlopt.solvers.arrays import Floats
from emlopt.solvers.program.open_bounds import useful_range
from emlopt.solvers.program.program import Program


def close_flat_sides(program: Program, batches: list[Batch]) -> Program:
    """Close each open side beyond which neither a model, nor the cost, nor any constraint has anything to gain."""
    if not any(
        batch.graph.has(Trees) and np.isinf((program.upper - program.lower)[batch.inputs]).any() for batch in batches
    ):
        return program
    first = np.full(program.size, np.inf)
    last = np.full(program.size, -np.inf)
    for batch in batches:
        low, high = _threshold_range(batch)
        np.minimum.at(first, batch.inputs, low)
        np.maximum.at(last, batch.inputs, high)
    for columns in (program.products, *(b.outputs for b in batches), *(s.columns for s in program.ordered_sets)):
        first[columns] = -np.inf
        last[columns] = np.inf
    split = first <= last
    first = np.where(split, first, -np.inf)
    last = np.where(split, last, np.inf)
    first, last = useful_range(program, first, last)
    first = np.minimum(first, program.upper)
    last = np.maximum(last, program.lower)
    lower = np.where(
        np.isinf(program.lower),
        np.floor(first - 1 - tolerances.FLAT_SIDE_MARGIN * np.abs(first)),
        program.lower,
    )
    upper = np.where(
        np.isinf(program.upper),
        np.ceil(last + 1 + tolerances.FLAT_SIDE_MARGIN * np.abs(last)),
        program.upper,
    )
    return replace(program, lower=lower, upper=upper)


def _threshold_range(batch: Batch) -> tuple[Floats, Floats]:
    """(evaluations, decisions): the span of each decision's thresholds, or endless if anything else reads it."""
    graph = batch.graph
    low = np.full(graph.input_size, np.inf)
    high = np.full(graph.input_size, -np.inf)
    splitting = {node.parents[0]: node for node in graph.nodes if isinstance(node, Trees)}
    for index, node in enumerate(graph.nodes):
        if not isinstance(node, Affine) or 0 not in node.parents:
            continue
        plain = np.zeros(node.size, dtype=bool)
        if index in splitting:
            forest = splitting[index].forest
            source, sign = plain_features(graph, splitting[index])
            plain = sign != 0
            splits = (
                (forest.feature != LEAF)
                & plain[forest.feature]
                & (np.abs(forest.threshold) < tuning.FLAT_SIDE_INFINITE_THRESHOLD)
            )
            feature = forest.feature[splits]
            np.minimum.at(low, source[feature], forest.threshold[splits] * sign[feature])
            np.maximum.at(high, source[feature], forest.threshold[splits] * sign[feature])
        read = ~plain @ abs(node.weights[node.parents.index(0)]) > 0
        low[read] = -np.inf
        high[read] = np.inf
    mixed = (np.bincount(batch.term_position, minlength=graph.input_size) > 1) & (low <= high)
    low[mixed] = -np.inf
    high[mixed] = np.inf
    first = np.full(batch.inputs.shape, np.inf)
    last = np.full(batch.inputs.shape, -np.inf)
    for term, (position, decision) in enumerate(zip(batch.term_position, batch.term_decision, strict=True)):
        if low[position] <= high[position]:
            ends = ([[low[position]], [high[position]]] - batch.offset[:, position]) / batch.coefficients[:, term]
            first[:, decision] = np.minimum(first[:, decision], ends.min(axis=0))
            last[:, decision] = np.maximum(last[:, decision], ends.max(axis=0))
    return first, last
