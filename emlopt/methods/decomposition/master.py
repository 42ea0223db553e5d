"""The restricted master problem of Dantzig-Wolfe decomposition.

This LP chooses a convex combination of the known points of each block, and values for the master variables, which are
in no block, so that the linking constraints hold at least cost. Penalised slacks keep it feasible while it has few
points. Its duals are the prices of column generation.

Blocks are aggregated into bundles, each with one convexity constraint, and a column holds a point for every block of
its bundle.

Dantzig and Wolfe (1960), "Decomposition principle for linear programs".
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array, diags_array, eye_array, hstack, vstack

from emlopt import tolerances, tuning
from emlopt.methods.decomposition.coupling import Coupling
from emlopt.solvers.arrays import Bools, Floats, Ints, times
from emlopt.solvers.backends.backend import Status
from emlopt.solvers.backends.lp import WarmLp
from emlopt.solvers.numerics.scaling import units
from emlopt.solvers.program.program import Program


class VariableBounds(NamedTuple):
    column: int
    lower: float
    upper: float


class Lagrangian(NamedTuple):
    """The cost of every variable at some prices, and the part of the Lagrangian bound outside the blocks."""

    costs: Floats
    constant: float


@dataclass(frozen=True, eq=False)
class MasterSolution:
    objective: float
    # The dual of each linking constraint.
    prices: Floats
    # For each bundle, the cost at those prices below which a new column would improve the master.
    convexity_duals: Floats
    # (points, bundles): the weights of the convex combinations.
    shares: Floats
    master_values: Floats
    violates_linking: bool


class Master:
    """The LP's columns are the master variables, two slacks for each linking constraint, and the generated columns.

    Attributes:
        points: From each round of pricing, the values of all `block_variables`.
        bundle: That of each of the `block_variables`.
    """

    def __init__(self, coupling: Coupling, cost_unit: float) -> None:
        program = coupling.program
        self.program = program
        self.cost_unit = cost_unit
        self.penalty = tuning.MASTER_PENALTY
        constraints = len(program.row_lower)
        blocks = int(coupling.block.max()) + 1
        self.bundles = (
            blocks if constraints > tuning.MASTER_MOST_BUNDLED_CONSTRAINTS else min(blocks, tuning.MASTER_BUNDLES)
        )
        self.block_variables = np.flatnonzero(coupling.block >= 0)
        self.bundle = coupling.block[self.block_variables] % self.bundles
        used = (program.cost != 0) | np.isin(np.arange(program.size), program.matrix.indices)
        self.master_variables = np.flatnonzero(used & (coupling.block < 0))
        self._lower = program.lower[self.master_variables]
        self._upper = program.upper[self.master_variables]
        self._unit = units(coupling.width[self.master_variables], 1.0)
        self.slacks = len(self.master_variables) + np.arange(2 * constraints)
        self._first_generated = len(self.master_variables) + len(self.slacks)
        self.points: list[Floats] = []
        # For each generated column, its point and its bundle.
        self._column_point = np.empty(0, dtype=np.int64)
        self._column_bundle = np.empty(0, dtype=np.int64)
        self._transposed = csr_array(program.matrix.T)
        self._magnitudes = abs(self._transposed)
        self._by_bundle = np.argsort(self.bundle, kind="stable")
        # The objective is its first line, and the linking constraints follow.
        self._block_matrix = csc_array(vstack([csr_array(program.cost[None]), program.matrix]))[:, self.block_variables]
        self.lp = WarmLp(self._initial_program())

    def _initial_program(self) -> Program:
        program = self.program
        constraints = len(program.row_lower)
        scaled = csr_array(program.matrix[:, self.master_variables] @ diags_array(self._unit))
        # The LP only suggests prices, and any prices give a valid bound. So it can do without what HiGHS would refuse.
        scaled.data[np.abs(scaled.data) <= tolerances.TINY_COEFFICIENT] = 0.0
        linking = hstack([scaled, eye_array(constraints), -eye_array(constraints)])
        lower, upper = self._scaled_bounds()
        costs = program.cost[self.master_variables] * self._unit / self.cost_unit
        slacks = len(self.slacks)
        ones = np.ones(self.bundles)
        return Program(
            cost=np.append(costs, np.full(slacks, tuning.MASTER_PENALTY)),
            offset=0.0,
            lower=np.append(lower, np.zeros(slacks)),
            upper=np.append(upper, np.full(slacks, np.inf)),
            integer=np.zeros(self._first_generated, dtype=bool),
            matrix=csr_array(vstack([linking, csr_array((self.bundles, self._first_generated))])),
            row_lower=np.append(program.row_lower, ones),
            row_upper=np.append(program.row_upper, ones),
        )

    def _scaled_bounds(self) -> tuple[Floats, Floats]:
        lower = self._lower / self._unit
        upper = self._upper / self._unit
        return np.where(lower > -tolerances.FAR_BOUND, lower, -np.inf), np.where(
            upper < tolerances.FAR_BOUND, upper, np.inf
        )

    def add_columns(self, x: Floats, bundles: Bools) -> None:
        """Add a column for each of these bundles, from its blocks' values in `x`."""
        values = x[self.block_variables]
        chosen = np.flatnonzero(bundles)
        members = self._by_bundle[bundles[self.bundle[self._by_bundle]]]
        starts = np.searchsorted(self.bundle[members], np.append(chosen, self.bundles))
        totals = self._block_matrix @ csc_array((values[members], members, starts), (len(values), len(chosen)))
        entries = totals.tocoo()
        count = len(chosen)
        constraints = len(self.program.row_lower)
        costs = np.zeros(count)
        is_linking = entries.row > 0
        costs[entries.col[~is_linking]] = entries.data[~is_linking] / self.cost_unit
        entry_constraints = np.append(entries.row[is_linking] - 1, constraints + chosen)
        entry_columns = np.append(entries.col[is_linking], np.arange(count))
        coefficients = np.append(entries.data[is_linking], np.ones(count))
        matrix = csc_array((coefficients, (entry_constraints, entry_columns)), (constraints + self.bundles, count))
        self.lp.add_columns(costs, np.zeros(count), np.full(count, np.inf), matrix)
        self._column_point = np.append(self._column_point, np.full(count, len(self.points)))
        self._column_bundle = np.append(self._column_bundle, chosen)
        self.points.append(values)

    def restrict_points(self, columns: Ints, lower: Floats, upper: Floats) -> None:
        """Allow only the points whose `columns` are within these bounds."""
        at = np.searchsorted(self.block_variables, columns)
        values = np.array([point[at] for point in self.points])[self._column_point]
        outside = ((values < lower) | (values > upper)) & (self._column_bundle[:, None] == self.bundle[at])
        generated = self._first_generated + np.arange(len(self._column_point))
        self.lp.set_bounds(generated, np.zeros(len(generated)), np.where(outside.any(axis=1), 0.0, np.inf))

    def bound_variables(self, limits: tuple[VariableBounds, ...]) -> None:
        """Hold master variables to these bounds, in place of the last ones."""
        lower = self.program.lower.copy()
        upper = self.program.upper.copy()
        for column, low, high in limits:
            lower[column] = max(lower[column], low)
            upper[column] = min(upper[column], high)
        self._lower = lower[self.master_variables]
        self._upper = upper[self.master_variables]
        self.lp.set_bounds(np.arange(len(self.master_variables)), *self._scaled_bounds())

    def raise_penalty(self) -> bool:
        """Make violating a linking constraint dearer, unless it is as dear as an LP can bear."""
        if self.penalty >= tuning.MASTER_PENALTY**2:
            return False
        self.penalty *= tuning.MASTER_PENALTY
        self.lp.set_costs(self.slacks, np.full(len(self.slacks), self.penalty))
        return True

    def solve(self, seconds: float) -> MasterSolution | None:
        solution = self.lp.solve(seconds)
        if solution.status is not Status.optimal:
            return None
        program = self.program
        duals = solution.row_duals * self.cost_unit
        prices, convexity_duals = np.split(duals, [len(program.row_lower)])
        # A price on a constraint's open side is rounding, and would make the Lagrangian bound infinite.
        prices[np.isinf(np.where(prices > 0, program.row_lower, program.row_upper))] = 0.0
        shares = np.zeros((len(self.points), self.bundles))
        shares[self._column_point, self._column_bundle] = np.maximum(solution.x[self._first_generated :], 0.0)
        objective = solution.objective * self.cost_unit + program.offset
        violates_linking = bool((solution.x[self.slacks] > tolerances.MASTER_FEASIBILITY_TOLERANCE).any())
        return MasterSolution(
            objective,
            prices,
            convexity_duals,
            shares / shares.sum(axis=0),
            solution.x[: len(self.master_variables)] * self._unit,
            violates_linking,
        )

    def lagrangian(self, prices: Floats) -> Lagrangian:
        """The Lagrangian relaxation of the linking constraints, minimised over the master variables."""
        program = self.program
        variables = self.master_variables
        costs = program.cost - self._transposed @ prices
        ends = np.where(costs[variables] > 0, self._lower, self._upper)
        # Towards an open or far side, a cost that is the rounding of its own terms is zero.
        terms = (np.abs(program.cost) + self._magnitudes @ np.abs(prices))[variables]
        noise = (
            tolerances.MASTER_CANCELLATION_TOLERANCE * terms
            + tolerances.MASTER_ZERO_COST_TOLERANCE * self.cost_unit / self._unit
        )
        negligible = (np.abs(ends) >= tolerances.FAR_BOUND * self._unit) & (np.abs(costs[variables]) <= noise)
        sides = np.where(prices > 0, program.row_lower, program.row_upper)
        constant = program.offset + times(prices, sides).sum() + times(costs[variables], ends)[~negligible].sum()
        return Lagrangian(costs, float(constant))

    def original_values(self, solution: MasterSolution) -> Floats:
        """The solution in the variables of the coupling's program."""
        x = np.zeros(self.program.size)
        x[self.master_variables] = solution.master_values
        heaviest = solution.shares.argmax(axis=0)[self.bundle]
        used = np.flatnonzero(solution.shares.any(axis=1))
        # As steps from one of the points, so that a column on which they agree keeps its exact value.
        base = sum(np.where(heaviest == point, self.points[point], 0.0) for point in used)
        x[self.block_variables] = base + sum(solution.shares[p, self.bundle] * (self.points[p] - base) for p in used)
        return x

    def span(self, solution: MasterSolution, columns: Ints) -> tuple[Floats, Floats]:
        """The least and the most that the solution's points give to these columns of one block."""
        at = np.searchsorted(self.block_variables, columns)
        used = np.flatnonzero(solution.shares[:, self.bundle[at[0]]] > tolerances.MASTER_WEIGHT_TOLERANCE)
        values = np.array([self.points[point][at] for point in used])
        return values.min(axis=0), values.max(axis=0)
