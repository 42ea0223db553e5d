"""Branch and price, with each evaluation of a model as a block.

Column generation bounds each node. The master solution gives each block a convex combination of its points, which need
not lie on the model's graph. The search branches first on fractional integer master variables, and then spatially, on
a decision of the block that is violated most. Both kinds of branching leave the pricing problems in their form.

Reduced-cost fixing drops the cells that cannot beat the incumbent. So if the search stops early, the MILP over the
cells that remain is small.

Barnhart, Johnson, Nemhauser, Savelsbergh and Vance (1998), "Branch-and-price: column generation for solving huge
integer programs".
"""

import math
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from emlopt import tolerances, tuning
from emlopt.methods.decomposition.column_generation import ColumnGeneration
from emlopt.methods.decomposition.coupling import Coupling
from emlopt.methods.decomposition.master import Master, MasterSolution, VariableBounds
from emlopt.methods.decomposition.node import Node, is_pruned
from emlopt.methods.decomposition.piecewise_relaxation import PiecewiseRelaxation
from emlopt.methods.decomposition.pricing import PiecewisePricer, Pricer, Restriction
from emlopt.methods.state import SolveState
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.numerics.threshold_bounds import ThresholdBounds, enter


class Split(NamedTuple):
    """The group of a block that was branched on, and how far apart its points in the master solution were."""

    group: int
    distance: float


class BranchAndPrice:
    def __init__(self, coupling: Coupling, groups: list[Pricer], state: SolveState) -> None:
        self.coupling = coupling
        self.groups = groups
        self.state = state
        self.master = Master(coupling, state.repairer.fine_range)
        self._generation = ColumnGeneration(coupling, groups, self.master, state)
        self.blocks = self._generation.blocks
        self.first_split: Split | None = None
        self._open_nodes = [Node(-math.inf, self.root_prices)]
        self._least_leaf_bound = math.inf

    @property
    def root_prices(self) -> Floats:
        return self._generation.root_prices

    @property
    def root_bound(self) -> float:
        return self._generation.root_bound

    def run(self, most_nodes: float) -> None:
        """Dive from the node with the best bound, again and again."""
        state = self.state
        nodes = self._open_nodes
        for done in count():
            if done >= most_nodes or not nodes or state.finished:
                return
            bound, children = self._process(nodes.pop())
            nodes += children
            if not children:
                self._least_leaf_bound = min(self._least_leaf_bound, bound)
            least = min((node.bound for node in nodes), default=math.inf)
            has_strayed = state.best is not None and bound > least + tuning.PRICE_DIVE_GAP_SHARE * (
                state.objective - least
            )
            if not children or has_strayed:
                nodes.sort(key=lambda node: -node.bound)
            state.update_dual_bound(min(self._least_leaf_bound, state.objective, least))

    def _process(self, node: Node) -> tuple[float, list[Node]]:
        """The node's bound, and its children, with the one to dive into last."""
        if is_pruned(node.bound, self.state):
            return node.bound, []
        bound, solution = self._generation.solve(node)
        if solution is None or is_pruned(bound, self.state) or solution.violates_linking:
            return bound, []
        return bound, self._branch(replace(node, bound=bound, prices=solution.prices), solution)

    def _branch(self, node: Node, solution: MasterSolution) -> list[Node]:
        """Submit the master solution if it is nearly feasible, and branch on what keeps it from being so."""
        state = self.state
        has_heuristic_pricing = self._generation.has_heuristic_pricing
        x = self.master.original_values(solution)
        violations, threshold_bounds = self._violations(x, solution.prices)
        violation = sum(of_group.sum() for of_group in violations)
        allowance = state.allowance(solution.objective)
        fractional = self._fractional_variables(x)
        # The user's integers must be integral in a solution, and a count need not be.
        is_integral = not (fractional < state.problem.original.size).any()
        repairable = (
            tuning.PRICE_REPAIRABLE_VIOLATION_GAPS if has_heuristic_pricing else tuning.PRICE_NEGLIGIBLE_VIOLATION_SHARE
        )
        if node.is_root or (is_integral and violation <= repairable * allowance):
            self._submit(x, threshold_bounds)
        if is_pruned(node.bound, state):
            return []
        if len(fractional):
            return _branch_on_variable(node, int(fractional[0]), x)
        if violation <= tuning.PRICE_NEGLIGIBLE_VIOLATION_SHARE * allowance:
            return [replace(node, lazy=False)] if node.lazy and has_heuristic_pricing else []
        return self._branch_on_block(node, violations, solution, x)

    def _violations(self, x: Floats, prices: Floats) -> tuple[list[Floats], list[ThresholdBounds]]:
        """For each group, how far each block is from its model's values, in units of the objective."""
        program = self.coupling.program
        constraint_weights = np.abs(prices) + tuning.PRICE_LEAST_CONSTRAINT_WEIGHT * self.master.cost_unit
        importance = np.abs(program.cost) + constraint_weights @ abs(program.matrix)
        violations = []
        threshold_bounds = []
        for group, columns in zip(self.groups, self.coupling.columns, strict=True):
            true_values, cell_bounds = group.true_values(x[columns], importance[columns])
            violations.append((np.abs(true_values - x[columns]) * importance[columns]).sum(axis=1))
            threshold_bounds += cell_bounds
        return violations, threshold_bounds

    def _fractional_variables(self, x: Floats) -> Ints:
        variables = self.master.master_variables
        integers = variables[self.coupling.program.integer[variables]]
        return np.extract(
            np.abs(x[integers] - np.round(x[integers])) > tolerances.PRICE_INTEGRALITY_TOLERANCE, integers
        )

    def _submit(self, x: Floats, threshold_bounds: list[ThresholdBounds]) -> None:
        state = self.state
        before = state.objective
        state.submit(enter(state.repairer, self.coupling.original.value(x), threshold_bounds))
        if state.objective < before and not state.closed:
            self.fix_by_reduced_cost()

    def _branch_on_block(self, node: Node, violations: list[Floats], solution: MasterSolution, x: Floats) -> list[Node]:
        group_index = int(np.argmax([of_group.max() for of_group in violations]))
        block = int(violations[group_index].argmax())
        lazy = (len(node.restrictions) + 1) % tuning.PRICE_EXACT_LEVEL_PERIOD != 0
        halves = self._halves(group_index, block, solution, x)
        return [replace(node, restrictions=(*node.restrictions, half), lazy=lazy) for half in halves]

    def _halves(self, group_index: int, block: int, solution: MasterSolution, x: Floats) -> list[Restriction]:
        """Two restrictions that separate the block's points in the solution, the one with the heavier point last."""
        group = self.groups[group_index]
        decisions = self.coupling.columns[group_index][block, : group.dimension]
        lows, highs = self.master.span(solution, decisions)
        side = int(((highs - lows) / group.width[block, : group.dimension]).argmax())
        low = float(lows[side])
        high = float(highs[side])
        mean = float(x[decisions[side]])
        if low == high:
            return []
        self.first_split = self.first_split or Split(group_index, high - low)
        down_end, up_start = group.branching_point(block, side, low, high, mean)
        down = Restriction(group_index, block, side, -math.inf, down_end)
        up = Restriction(group_index, block, side, up_start, math.inf)
        return [down, up] if mean - low > high - mean else [up, down]

    def core(self, relaxations: list[PiecewiseRelaxation], room: float) -> list[PiecewiseRelaxation]:
        """Copies of the relaxations, with only the cells whose reduced cost at the root is at most `room`."""
        copies = [replace(relaxation) for relaxation in relaxations]
        self._drop_beyond([*map(PiecewisePricer, copies)], room)
        return copies

    def fix_by_reduced_cost(self) -> None:
        """Reduced-cost fixing: a cell whose reduced cost exceeds the root's gap is in no better solution."""
        state = self.state
        root_gap = max(state.objective - self.root_bound, 0.0)
        room = root_gap + tolerances.REDUCED_COST_FIXING_MARGIN * state.allowance(state.objective) + state.resolution
        self._drop_beyond(self.groups, room)

    def _drop_beyond(self, groups: list[Pricer], room: float) -> None:
        costs = self.master.lagrangian(self.root_prices).costs
        for group, columns in zip(groups, self.coupling.columns, strict=True):
            if isinstance(group, PiecewisePricer) and room < math.inf:
                group.drop_beyond(costs[columns], room)


def _branch_on_variable(node: Node, column: int, x: Floats) -> list[Node]:
    """The child on the nearer side comes last."""
    down = VariableBounds(column, -math.inf, float(np.floor(x[column])))
    up = VariableBounds(column, float(np.ceil(x[column])), math.inf)
    sides = [down, up] if x[column] % 1 > 0.5 else [up, down]
    return [replace(node, variable_bounds=(*node.variable_bounds, side)) for side in sides]
