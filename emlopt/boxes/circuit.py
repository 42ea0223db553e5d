"""A whole problem as one function of its free decisions, scalar by scalar, for compiled loops."""

import math
from typing import NamedTuple

from emlopt.graph.curves import value_and_slope
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.jit import compiled

# Kinds of unit. A `Curve` is a kind too.
DECISION, LINEAR, RELU, PRODUCT = -4, -3, -2, -1


class Circuit(NamedTuple):
    """The decisions are the first units, and the cost is the last. Each unit depends on earlier ones alone.

    Unit u's argument is `bias[u]` plus `weight[k] * value[source[k]]` for k in `range(first[u], first[u + 1])`.
    That of a PRODUCT is the product of its two sources.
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
    curved: Bools


@compiled
def true_cost(circuit: Circuit, value: Floats) -> float:
    """The cost at the decisions that `value` starts with, or inf if they are infeasible. Fills in the rest."""
    decisions, kind, first, source, weight, bias, least, most, slack, _, _, _ = circuit
    for unit in range(decisions, len(kind)):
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
