"""A whole problem as one function of its free decisions, scalar by scalar, for compiled loops."""

import math
from typing import NamedTuple

import numpy as np

from emlopt.graph.curves import value_and_slope
from emlopt.graph.forest import Forest, add_extremes
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.dense.simplex import COST
from emlopt.solvers.jit.kernels import compiled, inner

# Kinds of unit. A `Curve` is a kind too.
DECISION = -5
LINEAR = -4
RELU = -3
PRODUCT = -2
TREES = -1
# The columns of `Circuit.blocks`.
BLOCK_ROOT, BLOCK_STOP, FIRST_FEATURE, FEATURE_COUNT, FIRST_OUTPUT, OUTPUT_COUNT = range(6)


class Circuit(NamedTuple):
    """The decisions are the first units, and the cost is the last. Each unit depends on earlier ones alone.

    Unit u's argument is `bias[u]` plus `weight[k] * value[source[k]]` for k in `range(first[u], first[u + 1])`.
    That of a PRODUCT is the product of its two sources. TREES units are the outputs of a block of trees.
    """

    decisions: int
    kind: Ints
    first: Ints
    source: Ints
    weight: Floats
    bias: Floats
    # What the problem demands of each argument, and by how much a solution may miss it.
    least: Floats
    most: Floats
    slack: Floats
    # The range of each argument over the whole problem.
    width: Floats
    # For each decision: whether it is whole, and whether it reaches a nonlinear unit.
    integer: Bools
    nonlinear: Bools
    # Rows of the decisions alone, as lines `a, b` with `a @ decisions <= b`. They tighten every bound.
    budgets: Floats
    forest: Forest
    # For each block: its range of nodes, its first feature and their number, and its first output and their number.
    blocks: Ints
    # The unit of each feature, and for each unit its block or -1.
    features: Ints
    block_of: Ints


@inner
def bound_block(circuit: Circuit, block: int, lower: Floats, upper: Floats) -> None:
    """Set the bounds of a block's outputs from those of its features."""
    line = circuit.blocks[block]
    low = np.empty((1, line[FEATURE_COUNT]))
    high = np.empty((1, line[FEATURE_COUNT]))
    least = np.zeros((1, line[OUTPUT_COUNT]))
    most = np.zeros((1, line[OUTPUT_COUNT]))
    for k in range(line[FEATURE_COUNT]):
        low[0, k] = lower[circuit.features[line[FIRST_FEATURE] + k]]
        high[0, k] = upper[circuit.features[line[FIRST_FEATURE] + k]]
    add_extremes(circuit.forest, line[BLOCK_ROOT], line[BLOCK_STOP], low, high, least, most)
    for k in range(line[OUTPUT_COUNT]):
        lower[line[FIRST_OUTPUT] + k] = least[0, k]
        upper[line[FIRST_OUTPUT] + k] = most[0, k]


@compiled
def true_cost(circuit: Circuit, value: Floats) -> float:
    """The cost at the decisions that `value` starts with, or inf if they are infeasible. Fills in the rest."""
    decisions = circuit.decisions
    kind = circuit.kind
    first = circuit.first
    source = circuit.source
    weight = circuit.weight
    bias = circuit.bias
    least = circuit.least
    most = circuit.most
    slack = circuit.slack
    for unit in range(decisions, len(kind)):
        if kind[unit] == TREES:
            if unit == circuit.blocks[circuit.block_of[unit], FIRST_OUTPUT]:
                bound_block(circuit, circuit.block_of[unit], value, value)
            continue
        argument = bias[unit]
        for k in range(first[unit], first[unit + 1]):
            argument += weight[k] * value[source[k]]
        if kind[unit] == PRODUCT:
            argument = value[source[first[unit]]] * value[source[first[unit] + 1]]
        if not least[unit] - slack[unit] <= argument <= most[unit] + slack[unit]:
            return math.inf
        if kind[unit] >= 0:
            argument = value_and_slope(kind[unit], argument)[0]
        value[unit] = max(argument, 0.0) if kind[unit] == RELU else argument
    return float(value[COST])
