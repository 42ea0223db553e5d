"""Branch and price over rows of few decisions.

Prices on the rows that tie them together let every row pick its best point alone, all in one batch, and the
picks add up to a bound. A master LP sets the prices. Where its mix of a row's points is not true of the row,
the row's range is cut in two. Cells that cannot beat the best solution are dropped, so if the search stops
early, the MILP that finishes the proof is small.
"""

import math
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from emlopt.methods.decomposition.coupling import Coupling
from emlopt.methods.decomposition.master import Master, MasterSolution
from emlopt.methods.decomposition.piecewise_relaxation import PiecewiseRelaxation
from emlopt.methods.decomposition.pricing import PiecewisePricer, Pricer, Restriction
from emlopt.methods.state import GAP_SHARE, SolveState
from emlopt.solvers.arrays import Floats
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.numerics.threshold_bounds import enter

MOST_PRICINGS = 150


@dataclass(frozen=True)
class Node:
    bound: float
    prices: Floats
    restrictions: tuple[Restriction, ...] = ()
    # Bounds on integer columns outside the rows: (column, lower, upper).
    limits: tuple[tuple[int, float, float], ...] = ()
    # If no bound could close it, it is split on guesses alone, and keeps its parent's bound.
    lazy: bool = False

    @property
    def is_root(self) -> bool:
        return not self.restrictions and not self.limits


class Split(NamedTuple):
    """The group of a block that was branched on, and how far apart the points were that the master had mixed."""

    group: int
    distance: float


class BranchAndPrice:
    def __init__(self, coupling: Coupling, groups: list[Pricer], state: SolveState) -> None:
        self.coupling, self.groups, self.state = coupling, groups, state
        self.master = Master(coupling, state.repairer.fine_range)
        self.blocks = sum(len(group.columns) for group in groups)
        self.guesses = any(group.guesses for group in groups)
        self.root_prices, self.root_bound = np.zeros(len(coupling.program.row_lower)), -math.inf
        self.first_split: Split | None = None
        self.waiting, self._settled = [Node(-math.inf, self.root_prices)], math.inf

    def run(self, most_nodes: float) -> None:
        """Dive from the node with the best bound, again and again."""
        state, nodes = self.state, self.waiting
        for done in count():
            if done >= most_nodes or not nodes or state.finished:
                return
            node = nodes.pop()
            bound, mix = (node.bound, None) if self._is_beaten(node.bound) else self._price(node)
            children = [] if mix is None or self._is_beaten(bound) else self._branch(node, bound, mix)
            nodes += children
            if not children:
                self._settled = min(self._settled, bound)
            least = min((waiting.bound for waiting in nodes), default=math.inf)
            if not children or (state.best is not None and bound > least + 0.3 * (state.objective - least)):
                nodes.sort(key=lambda waiting: -waiting.bound)
            state.update_dual_bound(min(self._settled, state.objective, least))

    def _is_beaten(self, bound: float) -> bool:
        objective = self.state.objective
        return bound == math.inf or (
            objective < math.inf and bound >= objective - GAP_SHARE * self.state.allowance(objective)
        )

    def _price(self, node: Node) -> tuple[float, MasterSolution | None]:
        """Generate points until the node's bound meets the master's value."""
        master, state, bound = self.master, self.state, node.bound
        mix, prices, precision, guess = None, node.prices, math.inf, self.guesses
        if not node.is_root:
            columns = np.array([self.coupling.columns[r.group][r.row, r.side] for r in node.restrictions], dtype=int)
            master.confine(columns, *np.reshape([(r.lower, r.upper) for r in node.restrictions], (-1, 2)).T)
            master.limit(node.limits)
        for _ in range(MOST_PRICINGS):
            checkpoint()
            costs, lagrangian = master.priced(prices)
            x, unsettled, complete = np.zeros(len(costs)), False, True
            for index, (group, columns) in enumerate(zip(self.groups, self.coupling.columns, strict=True)):
                pick = group.pick(costs[columns], [r for r in node.restrictions if r.group == index], precision, guess)
                lagrangian, unsettled = lagrangian + pick.bound, unsettled or pick.unsettled
                x[columns], complete = 0.0 if pick.values is None else pick.values, complete and pick.values is not None
            if lagrangian > bound:
                bound = lagrangian
                if node.is_root:
                    self.root_prices, self.root_bound = prices, bound
                    state.update_dual_bound(bound)
            if self._is_beaten(bound) or not complete:
                return bound, None
            helpful = np.ones(master.bundles, dtype=bool)
            if mix is not None:
                # Cells of few rows are cheap to make far more precise than the gap asks.
                target = state.allowance(mix.objective) * (0.3 if self.guesses else min(0.05, self.blocks / 10_000))
                gains = mix.thresholds - np.bincount(master.bundle, (costs * x)[master.owned], master.bundles)
                helpful = gains > max(0.1 * target / master.bundles, 1e-9 * master.cost_unit)
                distance = mix.objective - max(bound, lagrangian) if bound > -math.inf else math.inf
                stalled = not (guess or helpful.any() or unsettled) and precision * self.blocks <= target
                if (distance <= target or stalled) and not (mix.breaks_rows and master.raise_penalty()):
                    break
                if node.lazy and guess and not (helpful.any() or mix.breaks_rows or self._is_beaten(mix.objective)):
                    break
                if not guess or precision == math.inf:
                    precision = max(target / 2, min(precision * self.blocks / 2, distance / 20)) / self.blocks
                guess = self.guesses and (not guess or gains[helpful].sum() > 0.1 * target)
            if helpful.any():
                master.propose(x, helpful)
            mix = master.solve(state.budget.seconds_left)
            if mix is None or state.finished:
                break
            prices = mix.prices
        return bound, mix

    def _branch(self, node: Node, bound: float, mix: MasterSolution) -> list[Node]:
        """Cut the row whose mix is least true. If all are true enough, offer the solution instead."""
        if mix.breaks_rows:
            return []
        program, state = self.coupling.program, self.state
        x, node = self.master.mixed(mix), replace(node, bound=bound, prices=mix.prices)
        importance = np.abs(program.cost) + (np.abs(mix.prices) + 1e-2 * self.master.cost_unit) @ abs(program.matrix)
        errors, threshold_bounds = [], []
        for group, columns in zip(self.groups, self.coupling.columns, strict=True):
            truth, walls = group.truth(x[columns], importance[columns])
            errors.append((np.abs(truth - x[columns]) * importance[columns]).sum(axis=1))
            threshold_bounds += walls
        loose = self.master.loose[program.integer[self.master.loose]]
        fractional = loose[np.abs(x[loose] - np.round(x[loose])) > 1e-6]
        error, allowance = sum(error.sum() for error in errors), state.allowance(mix.objective)
        # The user's integers must be whole in a solution, and a count need not be.
        whole = not (fractional < state.problem.original.size).any()
        if node.is_root or (whole and error <= (10 if self.guesses else 0.1) * allowance):
            before = state.objective
            state.submit(enter(state.repairer, self.coupling.original.value(x), threshold_bounds))
            if state.objective < before and not state.closed:
                self.drop_beaten_cells()
        if self._is_beaten(bound):
            return []
        if len(fractional):
            column = int(fractional[0])
            sides = [(column, -math.inf, float(np.floor(x[column]))), (column, float(np.ceil(x[column])), math.inf)]
            return [replace(node, limits=(*node.limits, s)) for s in sides[:: 1 if x[column] % 1 > 0.5 else -1]]
        if error <= 0.1 * allowance:
            return [replace(node, lazy=False)] if node.lazy and self.guesses else []
        index = int(np.argmax([error.max() for error in errors]))
        halves = self._halves(index, int(errors[index].argmax()), mix, x)
        return [
            replace(node, restrictions=(*node.restrictions, half), lazy=len(node.restrictions) % 4 < 3)
            for half in halves
        ]

    def _halves(self, index: int, row: int, mix: MasterSolution, x: Floats) -> list[Restriction]:
        """Two restrictions that part the row's mixed points, the one with the heavier point last."""
        group = self.groups[index]
        decisions = self.coupling.columns[index][row, : group.dimension]
        low, high = self.master.span(mix, decisions)
        side = int(((high - low) / group.width[row, : group.dimension]).argmax())
        low, high, mean = low[side], high[side], x[decisions[side]]
        if low == high:
            return []
        self.first_split = self.first_split or Split(index, float(high - low))
        cut, resume = group.part(row, side, float(low), float(high), float(mean))
        halves = [Restriction(index, row, side, -math.inf, cut), Restriction(index, row, side, resume, math.inf)]
        return halves if mean - low > high - mean else halves[::-1]

    def near_best(self, covers: list[PiecewiseRelaxation], room: float) -> list[PiecewiseRelaxation]:
        """Copies of the covers, with only the cells that cost at most `room` above their row's best."""
        costs, copies = self.master.priced(self.root_prices)[0], [replace(cover) for cover in covers]
        for cover, columns in zip(copies, self.coupling.columns, strict=True):
            PiecewisePricer(cover).drop_beyond(costs[columns], room)
        return copies

    def drop_beaten_cells(self) -> None:
        state, costs = self.state, self.master.priced(self.root_prices)[0]
        # The margin keeps the cells of the best solution, which is feasible only to a tolerance.
        room = max(state.objective - self.root_bound, 0.0) + 0.01 * state.allowance(state.objective) + state.resolution
        for group, columns in zip(self.groups, self.coupling.columns, strict=True):
            if isinstance(group, PiecewisePricer) and room < math.inf:
                group.drop_beyond(costs[columns], room)
