"""Branch and price over covered rows.

Prices on the rows that tie them together let every row pick its best cell alone, all in one batch, and the
picks add up to a bound. A master LP sets the prices. Where its mix of a row's points is not true of the row,
the row's range is cut in two. Cells that cannot beat the best solution are dropped, so if the search stops
early, the MILP that finishes the proof is small.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from emlopt.search.counting import with_count
from emlopt.search.coupling import Coupling, couple
from emlopt.search.cover import Cover
from emlopt.search.master import Master, Mix
from emlopt.solvers.arrays import Floats, Ints, run_argmin, run_starts
from emlopt.solvers.fences import enter
from emlopt.solvers.program import Program
from emlopt.solvers.proof import Proof

# Exact cells make one small MILP, and others need many in turn, so this search stays longer with those.
FIRST_NODES, NODES_IF_EXACT, NODES_IF_INEXACT = 4, 40, 600
MOST_PRICINGS = 80


@dataclass(frozen=True)
class Restriction:
    cover: int
    row: int
    side: int
    lower: float
    upper: float


@dataclass(frozen=True)
class Node:
    bound: float
    restrictions: tuple[Restriction, ...] = ()
    # Bounds on integer columns outside the covers: (column, lower, upper).
    limits: tuple[tuple[int, float, float], ...] = ()

    @property
    def is_root(self) -> bool:
        return not self.restrictions and not self.limits


def decompose(relaxation: Program, covers: list[Cover], proof: Proof) -> None:
    """Work on `proof`. `relaxation` is everything but the covers."""
    if (coupling := couple(relaxation, covers)) is None:
        return
    search = BranchAndPrice(coupling, covers, proof)
    search.run(FIRST_NODES)
    most_nodes = NODES_IF_EXACT if all(cover.exact for cover in covers) else NODES_IF_INEXACT
    if search.first_split and search.blocks > 2 and covers[search.first_split[0]].dimension == 1 and not proof.finished:
        index, jump = search.first_split
        costs = search.master.priced(search.root_prices)[0][coupling.columns[index]]
        counted, cover = with_count(relaxation, covers[index], costs, jump)
        covers = [cover if i == index else replace(other) for i, other in enumerate(covers)]
        if coupling := couple(counted, covers):
            BranchAndPrice(coupling, covers, proof).run(most_nodes)
        if not proof.finished:
            search.drop_beaten_cells()
    else:
        search.run(most_nodes)


class BranchAndPrice:
    def __init__(self, coupling: Coupling, covers: list[Cover], proof: Proof) -> None:
        self.coupling, self.covers, self.proof = coupling, covers, proof
        self.master = Master(coupling, proof.repairer.objective_range)
        self.blocks = sum(len(cover.columns) for cover in covers)
        self.root_prices = np.zeros(len(coupling.program.row_lower))
        # The cover of the first row that was split, and how far apart its mixed points were.
        self.first_split: tuple[int, float] | None = None
        self._open, self._settled = [Node(-math.inf)], math.inf

    def run(self, most_nodes: int) -> None:
        """Dive from the node with the best bound, again and again."""
        proof, nodes = self.proof, self._open
        for _ in range(most_nodes):
            if not nodes or proof.finished:
                return
            node = nodes.pop()
            bound, mix = (node.bound, None) if self._is_beaten(node.bound) else self._price(node)
            children = [] if mix is None or self._is_beaten(bound) else self._branch(node, bound, mix)
            nodes += children
            if not children:
                self._settled = min(self._settled, bound)
            least = min((waiting.bound for waiting in nodes), default=math.inf)
            if not children or (proof.best is not None and bound > least + 0.3 * (proof.objective - least)):
                nodes.sort(key=lambda waiting: -waiting.bound)
            proof.raise_bound(min(self._settled, proof.objective, least))

    def _is_beaten(self, bound: float) -> bool:
        objective = self.proof.objective
        return bound == math.inf or (
            objective < math.inf and bound >= objective - 0.9 * self.proof.allowance(objective)
        )

    def _price(self, node: Node) -> tuple[float, Mix | None]:
        """Generate points until the node's bound meets the master's value."""
        master, proof, bound = self.master, self.proof, node.bound
        mix, prices, precision = None, self.root_prices, math.inf
        if not node.is_root:
            columns = np.array([self.coupling.columns[r.cover][r.row, r.side] for r in node.restrictions], dtype=int)
            master.confine(columns, *np.reshape([(r.lower, r.upper) for r in node.restrictions], (-1, 2)).T)
            master.limit(node.limits)
        for _ in range(MOST_PRICINGS):
            costs, outside = master.priced(prices)
            x = np.zeros(len(costs))
            picks = [self._pick(i, costs, node, precision, x) for i in range(len(self.covers))]
            if (lagrangian := outside + sum(least for least, _ in picks)) > bound:
                bound = lagrangian
                if node.is_root:
                    self.root_prices = prices
                    proof.raise_bound(bound)
            if self._is_beaten(bound):
                return bound, None
            helpful = np.ones(master.bundles, dtype=bool)
            if mix is not None:
                # Few rows are cheap to make far more precise than the gap asks.
                target = 0.05 * proof.allowance(mix.objective) * min(1.0, self.blocks / 500)
                gains = mix.thresholds - np.bincount(master.bundle, (costs * x)[master.owned], master.bundles)
                helpful = gains > max(0.1 * target / master.bundles, 1e-9 * master.cost_unit)
                stalled = (
                    not helpful.any() and not any(split for _, split in picks) and precision * self.blocks <= target
                )
                converged = mix.objective - bound <= target or stalled
                if converged and not (mix.breaks_rows and master.raise_penalty()):
                    break
                distance = mix.objective - max(bound, lagrangian) if bound > -math.inf else 0.0
                precision = max(target / 2, min(precision * self.blocks / 2, distance / 20)) / self.blocks
            if helpful.any():
                master.propose(x, helpful)
            mix = master.solve(proof.limits.seconds_left)
            if mix is None or proof.finished:
                break
            prices = mix.prices
        return bound, mix

    def _pick(self, index: int, costs: Floats, node: Node, precision: float, x: Floats) -> tuple[float, bool]:
        """Write each row's best point into `x`. Returns the sum of the rows' bounds, and whether cells were split."""
        cover, columns = self.covers[index], self.coupling.columns[index]
        cells, weights = cover.cells, costs[columns]
        least, slopes = _least_costs(cover, weights)
        for limit in node.restrictions:
            if limit.cover == index:
                own = slice(*np.searchsorted(cells.row, [limit.row, limit.row + 1]))
                least[own][
                    (cells.lower[own, limit.side] < limit.lower) | (cells.upper[own, limit.side] > limit.upper)
                ] = np.inf
        best = run_argmin(least, cells.row)
        values = x[columns] = cover.values(best, np.where(slopes[best] > 0, cells.lower[best], cells.upper[best]))
        promising = cover.splittable(np.flatnonzero(least < ((weights * values).sum(axis=1) - precision)[cells.row]))
        if len(promising):
            cover.split(promising)
        return float(least[best].sum()), len(promising) > 0

    def _branch(self, node: Node, bound: float, mix: Mix) -> list[Node]:
        """Cut the row whose mix is least true. If all are true enough, offer the solution instead."""
        if mix.breaks_rows:
            return []
        program, proof = self.coupling.program, self.proof
        x = self.master.mixed(mix)
        importance = np.abs(program.cost) + (np.abs(mix.prices) + 1e-2 * self.master.cost_unit) @ abs(program.matrix)
        errors, fences = [], []
        for cover, columns in zip(self.covers, self.coupling.columns, strict=True):
            points = x[columns[:, : cover.dimension]]
            points = np.where(cover.integer, np.round(points), points)
            chosen = cover.locate(points)
            if cover.jumps:
                chosen = cover.likeliest(x[columns], importance[columns])
                fences += cover.walls(chosen)
            truth = cover.values(chosen, np.clip(points, cover.cells.lower[chosen], cover.cells.upper[chosen]))
            errors.append((np.abs(truth - x[columns]) * importance[columns]).sum(axis=1))
        allowance = proof.allowance(mix.objective)
        loose = self.master.loose[program.integer[self.master.loose]]
        fraction = np.abs(x[loose] - np.round(x[loose]))
        # The user's integers must be whole in a solution, and a count need not be.
        whole = bool(fraction[loose < proof.repairer.stated.size].max(initial=0.0) <= 1e-6)
        true_enough = sum(error.sum() for error in errors) <= 0.1 * allowance
        if (true_enough and whole) or node.is_root:
            before = proof.objective
            proof.offer(enter(proof.repairer, self.coupling.original.value(x), fences))
            if proof.objective < before and not proof.closed:
                self.drop_beaten_cells()
        if self._is_beaten(bound):
            return []
        if fraction.max(initial=0.0) > 1e-6:
            column = int(loose[(fraction > 1e-6).argmax()])
            sides = [(column, -math.inf, float(np.floor(x[column]))), (column, float(np.ceil(x[column])), math.inf)]
            return [
                Node(bound, node.restrictions, (*node.limits, s)) for s in sides[:: 1 if x[column] % 1 > 0.5 else -1]
            ]
        if true_enough:
            return []
        index = int(np.argmax([error.max() for error in errors]))
        halves = self._halves(index, int(errors[index].argmax()), mix, x)
        return [Node(bound, (*node.restrictions, half), node.limits) for half in halves]

    def _halves(self, index: int, row: int, mix: Mix, x: Floats) -> list[Restriction]:
        """Two restrictions that part the row's mixed points, the one with the heavier point last."""
        cover = self.covers[index]
        decisions = self.coupling.columns[index][row, : cover.dimension]
        low, high = self.master.span(mix, decisions)
        side = int(((high - low) / cover.width[row, : cover.dimension]).argmax())
        low, high, mean = low[side], high[side], x[decisions[side]]
        if low == high:
            return []
        self.first_split = self.first_split or (index, float(high - low))
        own = np.arange(*np.searchsorted(cover.cells.row, [row, row + 1]))
        starts, ends = cover.cells.lower[own, side], cover.cells.upper[own, side]
        borders = ends[((low <= ends) if cover.jumps else (low < ends)) & (ends < high)]
        cut = borders[np.abs(borders - mean).argmin()] if len(borders) else (low + high) / 2
        whole = bool(cover.integer[row, side])
        cut = math.floor(cut) if whole else float(cut)
        crossed: Ints = own[(starts < cut + whole) & (cut < ends)]
        if len(crossed):
            cover.cut(crossed, np.full(len(crossed), side), np.full((len(crossed), 1), float(cut)))
        starts = cover.cells.lower[slice(*np.searchsorted(cover.cells.row, [row, row + 1])), side]
        # After a jump, the next cell starts one float past the cut.
        resume = cut + 1 if whole else float(starts[starts >= cut].min(initial=math.inf))
        halves = [
            Restriction(index, row, side, -math.inf, cut),
            Restriction(index, row, side, resume, math.inf),
        ]
        return halves if mean - low > high - mean else halves[::-1]

    def drop_beaten_cells(self) -> None:
        proof = self.proof
        self.master.limit(())
        costs, bound = self.master.priced(self.root_prices)
        excesses = []
        for cover, columns in zip(self.covers, self.coupling.columns, strict=True):
            least = _least_costs(cover, costs[columns])[0]
            row_least = np.minimum.reduceat(least, np.flatnonzero(run_starts(cover.cells.row)))
            bound += row_least.sum()
            excesses.append(least - row_least[cover.cells.row])
        # The margin keeps the cells of the best solution, which is feasible only to a tolerance.
        room = max(proof.objective - bound, 0.0) + 0.01 * proof.allowance(proof.objective) + proof.resolution
        for cover, excess in zip(self.covers, excesses, strict=True):
            cover.cells = cover.cells[excess <= room]


def _least_costs(cover: Cover, weights: Floats) -> tuple[Floats, Floats]:
    """A lower bound on `weights . columns` in each cell, and its slopes across the cell."""
    cells = cover.cells
    weights = weights.take(cells.row, axis=0)
    slopes = np.einsum("ck,ckd->cd", weights, cells.slope)
    least = np.einsum("ck,ck->c", weights, cells.center) - np.einsum("ck,ck->c", np.abs(weights), cells.radius)
    return least - np.abs(slopes).sum(axis=1), slopes
