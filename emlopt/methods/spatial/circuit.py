"""A whole problem as one function of its free decisions, scalar by scalar, for compiled loops."""

import math
from typing import NamedTuple

import numpy as np

from emlopt.graph.curves import value_and_slope
from emlopt.graph.forest import Forest, add_extremes
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.jit.kernels import compiled, inner

# Kinds of unit. A `Curve` is a kind too.
DECISION, LINEAR, RELU, PRODUCT, TREES = -5, -4, -3, -2, -1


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
    low, high, least, most = (
        np.empty((1, line[3])),
        np.empty((1, line[3])),
        np.zeros((1, line[5])),
        np.zeros((1, line[5])),
    )
    for k in range(line[3]):
        low[0, k], high[0, k] = lower[circuit.features[line[2] + k]], upper[circuit.features[line[2] + k]]
    add_extremes(circuit.forest, line[0], line[1], low, high, least, most)
    for k in range(line[5]):
        lower[line[4] + k], upper[line[4] + k] = least[0, k], most[0, k]


@compiled
def true_cost(circuit: Circuit, value: Floats) -> float:
    """The cost at the decisions that `value` starts with, or inf if they are infeasible. Fills in the rest."""
    decisions, kind, first, source, weight, bias, least, most, slack = circuit[:9]
    for unit in range(decisions, len(kind)):
        if kind[unit] == TREES:
            if unit == circuit.blocks[circuit.block_of[unit], 4]:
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
    return float(value[-1])
