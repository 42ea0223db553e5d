"""A node of the branch-and-price tree, and the test that prunes it."""

import math
from dataclasses import dataclass

from emlopt import tuning
from emlopt.methods.decomposition.master import VariableBounds
from emlopt.methods.decomposition.pricing import Restriction
from emlopt.methods.state import SolveState
from emlopt.solvers.arrays import Floats


@dataclass(frozen=True)
class Node:
    """The branching decisions on the path from the root, and the dual prices that column generation starts from.

    Attributes:
        restrictions: Branching decisions within blocks, which the pricing problems enforce.
        variable_bounds: Branching decisions on integer master variables.
        lazy: If no bound could prune it, it branches after heuristic pricing alone, and keeps its parent's bound.
    """

    bound: float
    prices: Floats
    restrictions: tuple[Restriction, ...] = ()
    variable_bounds: tuple[VariableBounds, ...] = ()
    lazy: bool = False

    @property
    def is_root(self) -> bool:
        return not self.restrictions and not self.variable_bounds


def is_pruned(bound: float, state: SolveState) -> bool:
    """Whether a node with this bound is infeasible, or cannot beat the incumbent by more than the gap."""
    objective = state.objective
    return bound == math.inf or (
        objective < math.inf and bound >= objective - tuning.GAP_SHARE * state.allowance(objective)
    )
