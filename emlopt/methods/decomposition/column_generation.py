"""Column generation, which solves the Dantzig-Wolfe master problem at one node of branch and price.

The restricted master problem gives dual prices for the linking constraints. At those prices each block is minimised on
its own, and a point of negative reduced cost becomes a new column. The blocks' minima also add up to a Lagrangian
bound, which is valid at any prices, so the loop can stop as soon as that bound is near the master's value.

Pricing is coarse at first and gets more precise as the two approach. Where a pricer has a cheap heuristic, the exact
search runs only once the heuristic stops gaining.

Lübbecke and Desrosiers (2005), "Selected topics in column generation".
"""

import math
from typing import NamedTuple

import numpy as np

from emlopt import tolerances, tuning
from emlopt.methods.decomposition.coupling import Coupling
from emlopt.methods.decomposition.master import Master, MasterSolution
from emlopt.methods.decomposition.node import Node, is_pruned
from emlopt.methods.decomposition.pricing import Pricer
from emlopt.methods.state import SolveState
from emlopt.solvers.arrays import Bools, Floats
from emlopt.solvers.clock import checkpoint


class _Effort(NamedTuple):
    """How far above its minimum a block's point may cost, and whether heuristic pricing will do."""

    precision: float
    is_heuristic: bool


class _PricingRound(NamedTuple):
    """All blocks priced once. `x` holds their points, and `costs` the variables' costs at the prices."""

    costs: Floats
    x: Floats
    lagrangian_bound: float
    unsettled: bool
    has_all_points: bool


class _Progress(NamedTuple):
    """A round of pricing, measured against the master solution that set its prices."""

    # From the node's bound to the master's value, and how small that has to get.
    distance: float
    target: float
    # For each bundle: the negated reduced cost of its new column, and whether that is worth adding.
    gains: Floats
    improving: Bools


class ColumnGeneration:
    """`root_prices` gave `root_bound`, the best Lagrangian bound of the root node."""

    def __init__(self, coupling: Coupling, groups: list[Pricer], master: Master, state: SolveState) -> None:
        self.coupling = coupling
        self.groups = groups
        self.master = master
        self.state = state
        self.blocks = sum(len(group.columns) for group in groups)
        self.has_heuristic_pricing = any(group.has_heuristic for group in groups)
        self.root_prices = np.zeros(len(coupling.program.row_lower))
        self.root_bound = -math.inf

    def solve(self, node: Node) -> tuple[float, MasterSolution | None]:
        """The node's bound and its last master solution, which is None if there is nothing to branch on."""
        master = self.master
        state = self.state
        bound = node.bound
        prices = node.prices
        solution = None
        effort = _Effort(precision=math.inf, is_heuristic=self.has_heuristic_pricing)
        if not node.is_root:
            self._restrict_master(node)
        for _ in range(tuning.PRICE_MOST_ROUNDS):
            checkpoint()
            priced = self._price_blocks(node, prices, effort)
            if priced.lagrangian_bound > bound:
                bound = priced.lagrangian_bound
                self._record_bound(node, prices, bound)
            if is_pruned(bound, state) or not priced.has_all_points:
                return bound, None
            improving = np.ones(master.bundles, dtype=bool)
            if solution is not None:
                progress = self._measure(solution, priced, bound)
                if self._may_stop(node, solution, priced, progress, effort):
                    break
                effort = self._next_effort(effort, progress)
                improving = progress.improving
            if improving.any():
                master.add_columns(priced.x, improving)
            solution = master.solve(state.budget.seconds_left)
            if solution is None or state.finished:
                break
            prices = solution.prices
        return bound, solution

    def _restrict_master(self, node: Node) -> None:
        columns = np.array([self.coupling.columns[r.group][r.block, r.decision] for r in node.restrictions], dtype=int)
        lower = np.array([restriction.lower for restriction in node.restrictions])
        upper = np.array([restriction.upper for restriction in node.restrictions])
        self.master.restrict_points(columns, lower, upper)
        self.master.bound_variables(node.variable_bounds)

    def _record_bound(self, node: Node, prices: Floats, bound: float) -> None:
        if node.is_root:
            self.root_prices = prices
            self.root_bound = bound
            self.state.update_dual_bound(bound)

    def _price_blocks(self, node: Node, prices: Floats, effort: _Effort) -> _PricingRound:
        costs, lagrangian_bound = self.master.lagrangian(prices)
        x = np.zeros(len(costs))
        unsettled = False
        has_all_points = True
        for index, (group, columns) in enumerate(zip(self.groups, self.coupling.columns, strict=True)):
            restrictions = [restriction for restriction in node.restrictions if restriction.group == index]
            result = group.price(costs[columns], restrictions, effort.precision, effort.is_heuristic)
            lagrangian_bound += result.bound
            unsettled = unsettled or result.unsettled
            if result.values is None:
                has_all_points = False
            else:
                x[columns] = result.values
        return _PricingRound(costs, x, lagrangian_bound, unsettled, has_all_points)

    def _measure(self, solution: MasterSolution, priced: _PricingRound, bound: float) -> _Progress:
        master = self.master
        if self.has_heuristic_pricing:
            share = tuning.PRICE_TARGET_SHARE_IF_SEARCHED
        else:
            share = min(tuning.PRICE_TARGET_SHARE_IF_PIECEWISE, self.blocks / tuning.PRICE_TARGET_BLOCKS)
        target = self.state.allowance(solution.objective) * share
        bundle_costs = np.bincount(master.bundle, (priced.costs * priced.x)[master.block_variables], master.bundles)
        gains = solution.convexity_duals - bundle_costs
        noise = tolerances.PRICE_REDUCED_COST_TOLERANCE * master.cost_unit
        least_gain = max(tuning.PRICE_LEAST_GAIN_SHARE * target / master.bundles, noise)
        distance = solution.objective - bound if bound > -math.inf else math.inf
        return _Progress(distance, target, gains, improving=gains > least_gain)

    def _may_stop(
        self, node: Node, solution: MasterSolution, priced: _PricingRound, progress: _Progress, effort: _Effort
    ) -> bool:
        """If the master has converged with a linking constraint violated, this raises the penalty and goes on."""
        has_new_column = progress.improving.any()
        is_precise = effort.precision * self.blocks <= progress.target
        is_stalled = is_precise and not (effort.is_heuristic or has_new_column or priced.unsettled)
        has_converged = progress.distance <= progress.target or is_stalled
        if has_converged and not (solution.violates_linking and self.master.raise_penalty()):
            return True
        # The bound cannot pass the master's value, so exact pricing cannot prune a node which that value does not.
        is_lazy = node.lazy and effort.is_heuristic
        return is_lazy and not (
            has_new_column or solution.violates_linking or is_pruned(solution.objective, self.state)
        )

    def _next_effort(self, effort: _Effort, progress: _Progress) -> _Effort:
        precision = effort.precision
        if not effort.is_heuristic or precision == math.inf:
            total_precision = min(precision * self.blocks / 2, progress.distance / tuning.PRICE_PRECISION_RATIO)
            precision = max(progress.target / 2, total_precision) / self.blocks
        is_gaining = progress.gains[progress.improving].sum() > tuning.PRICE_LEAST_GAIN_SHARE * progress.target
        return _Effort(precision, self.has_heuristic_pricing and (not effort.is_heuristic or is_gaining))
