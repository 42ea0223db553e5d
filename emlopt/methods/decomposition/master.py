"""The master LP of the decomposition: mix true points of the blocks so that the tying rows hold."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csc_array, csr_array, diags_array, eye_array, hstack, vstack

from emlopt.methods.decomposition.coupling import Coupling
from emlopt.solvers.arrays import Bools, Floats, Ints, times
from emlopt.solvers.backends.backend import Status
from emlopt.solvers.backends.lp import WarmLp
from emlopt.solvers.numerics.scaling import units
from emlopt.solvers.program.magnitudes import FAR_BOUND, TINY_COEFFICIENT
from emlopt.solvers.program.program import Program

# With few tying rows, blocks move in this many bundles, so that the LP stays small however many they are.
BUNDLES = 32
# What breaking a tying row costs at first, in ranges of the objective.
PENALTY = 1e3


@dataclass(frozen=True, eq=False)
class MasterSolution:
    objective: float
    # A price for each tying row, and the cost at those prices below which a bundle's new point would help.
    prices: Floats
    thresholds: Floats
    # (proposals, bundles): the share of each proposal.
    shares: Floats
    loose_values: Floats
    breaks_rows: bool


class Master:
    """A proposal gives a value to every column of every block. Each bundle mixes the proposals on its own."""

    def __init__(self, coupling: Coupling, cost_unit: float) -> None:
        program = self.program = coupling.program
        self.cost_unit, self.penalty = cost_unit, PENALTY
        rows, blocks = len(program.row_lower), int(coupling.block.max()) + 1
        self.bundles = blocks if rows * 4 > BUNDLES else min(blocks, BUNDLES)
        self.owned = np.flatnonzero(coupling.block >= 0)
        self.bundle = coupling.block[self.owned] % self.bundles
        used = (program.cost != 0) | np.isin(np.arange(program.size), program.matrix.indices)
        self.loose = np.flatnonzero(used & (coupling.block < 0))
        self._lower, self._upper = program.lower[self.loose], program.upper[self.loose]
        self.slacks = len(self.loose) + np.arange(2 * rows)
        self.proposals: list[Floats] = []
        # For each LP column that holds a point: its proposal and its bundle.
        self.source = np.empty((0, 2), dtype=np.int64)
        self._transposed = csr_array(program.matrix.T)
        self._sizes = abs(self._transposed)
        self._order = np.argsort(self.bundle, kind="stable")
        self._owned_rows = csc_array(vstack([csr_array(program.cost[None]), program.matrix]))[:, self.owned]

        self._unit = units(coupling.width[self.loose], 1.0)
        loose = csr_array(program.matrix[:, self.loose] @ diags_array(self._unit))
        # The LP only suggests prices, and any prices give a valid bound. So it can do without what HiGHS would refuse.
        loose.data[np.abs(loose.data) <= TINY_COEFFICIENT] = 0.0
        ties = hstack([loose, eye_array(rows), -eye_array(rows)])
        lower, upper = self._scaled_bounds()
        size, ones = len(self.loose) + 2 * rows, np.ones(self.bundles)
        self.lp = WarmLp(
            Program(
                cost=np.append(program.cost[self.loose] * self._unit / cost_unit, np.full(2 * rows, PENALTY)),
                offset=0.0,
                lower=np.append(lower, np.zeros(2 * rows)),
                upper=np.append(upper, np.full(2 * rows, np.inf)),
                integer=np.zeros(size, dtype=bool),
                matrix=csr_array(vstack([ties, csr_array((self.bundles, size))])),
                row_lower=np.append(program.row_lower, ones),
                row_upper=np.append(program.row_upper, ones),
            )
        )

    def _scaled_bounds(self) -> tuple[Floats, Floats]:
        lower, upper = self._lower / self._unit, self._upper / self._unit
        return np.where(lower > -FAR_BOUND, lower, -np.inf), np.where(upper < FAR_BOUND, upper, np.inf)

    def propose(self, x: Floats, bundles: Bools) -> None:
        """Offer the blocks' values in `x` to these bundles."""
        values, chosen = x[self.owned], np.flatnonzero(bundles)
        members = self._order[bundles[self.bundle[self._order]]]
        starts = np.searchsorted(self.bundle[members], np.append(chosen, self.bundles))
        totals = self._owned_rows @ csc_array((values[members], members, starts), (len(values), len(chosen)))
        entries, count, rows = totals.tocoo(), len(chosen), len(self.program.row_lower)
        costs, tie = np.zeros(count), entries.row > 0
        costs[entries.col[~tie]] = entries.data[~tie] / self.cost_unit
        where = np.append(entries.row[tie] - 1, rows + chosen), np.append(entries.col[tie], np.arange(count))
        matrix = csc_array((np.append(entries.data[tie], np.ones(count)), where), (rows + self.bundles, count))
        self.lp.add_columns(costs, np.zeros(count), np.full(count, np.inf), matrix)
        self.source = np.vstack([self.source, np.column_stack([np.full(count, len(self.proposals)), chosen])])
        self.proposals.append(values)

    def confine(self, columns: Ints, lower: Floats, upper: Floats) -> None:
        """Allow only the points whose `columns` are within these bounds."""
        at = np.searchsorted(self.owned, columns)
        values = np.array([proposal[at] for proposal in self.proposals])[self.source[:, 0]]
        outside = ((values < lower) | (values > upper)) & (self.source[:, 1:] == self.bundle[at])
        points = len(self.loose) + len(self.slacks) + np.arange(len(self.source))
        self.lp.set_bounds(points, np.zeros(len(points)), np.where(outside.any(axis=1), 0.0, np.inf))

    def limit(self, limits: tuple[tuple[int, float, float], ...]) -> None:
        """Hold loose columns to these bounds, in place of the last ones."""
        lower, upper = self.program.lower.copy(), self.program.upper.copy()
        for column, low, high in limits:
            lower[column], upper[column] = max(lower[column], low), min(upper[column], high)
        self._lower, self._upper = lower[self.loose], upper[self.loose]
        self.lp.set_bounds(np.arange(len(self.loose)), *self._scaled_bounds())

    def raise_penalty(self) -> bool:
        """Make breaking a row dearer, unless it is as dear as an LP can bear."""
        if self.penalty >= PENALTY**2:
            return False
        self.penalty *= PENALTY
        self.lp.set_costs(self.slacks, np.full(len(self.slacks), self.penalty))
        return True

    def solve(self, seconds: float) -> MasterSolution | None:
        solution = self.lp.solve(seconds)
        if solution.status is not Status.optimal:
            return None
        program, duals = self.program, solution.row_duals * self.cost_unit
        prices, thresholds = np.split(duals, [len(program.row_lower)])
        prices[np.isinf(np.where(prices > 0, program.row_lower, program.row_upper))] = 0.0
        shares = np.zeros((len(self.proposals), self.bundles))
        shares[self.source[:, 0], self.source[:, 1]] = np.maximum(solution.x[len(self.loose) + len(self.slacks) :], 0.0)
        objective = solution.objective * self.cost_unit + program.offset
        breaks_rows = bool((solution.x[self.slacks] > 1e-7).any())
        return MasterSolution(
            objective,
            prices,
            thresholds,
            shares / shares.sum(axis=0),
            solution.x[: len(self.loose)] * self._unit,
            breaks_rows,
        )

    def priced(self, prices: Floats) -> tuple[Floats, float]:
        """The cost of every column at these prices, and the part of the Lagrangian bound outside the blocks."""
        program, loose = self.program, self.loose
        costs = program.cost - self._transposed @ prices
        ends = np.where(costs[loose] > 0, self._lower, self._upper)
        # Towards an open or far side, a cost that is the rounding of its own terms is zero.
        terms = (np.abs(program.cost) + self._sizes @ np.abs(prices))[loose]
        noise = 1e-9 * terms + 1e-14 * self.cost_unit / self._unit
        negligible = (np.abs(ends) >= FAR_BOUND * self._unit) & (np.abs(costs[loose]) <= noise)
        sides = np.where(prices > 0, program.row_lower, program.row_upper)
        return costs, float(program.offset + times(prices, sides).sum() + times(costs[loose], ends)[~negligible].sum())

    def mixed(self, mix: MasterSolution) -> Floats:
        x = np.zeros(self.program.size)
        x[self.loose] = mix.loose_values
        heaviest = mix.shares.argmax(axis=0)[self.bundle]
        used = np.flatnonzero(mix.shares.any(axis=1))
        # As steps from one of the points, so that a column on which they agree keeps its exact value.
        base = sum(np.where(heaviest == proposal, self.proposals[proposal], 0.0) for proposal in used)
        x[self.owned] = base + sum(mix.shares[p, self.bundle] * (self.proposals[p] - base) for p in used)
        return x

    def span(self, mix: MasterSolution, columns: Ints) -> tuple[Floats, Floats]:
        """The least and the most that the mixed points give to these columns of one block."""
        at = np.searchsorted(self.owned, columns)
        values = np.array([self.proposals[i][at] for i in np.flatnonzero(mix.shares[:, self.bundle[at[0]]] > 1e-12)])
        return values.min(axis=0), values.max(axis=0)
