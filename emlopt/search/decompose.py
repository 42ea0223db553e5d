"""Branch and price over covered rows.

Prices on the rows that tie them together let every row pick its best cell alone, all in one batch, and the
picks add up to a bound. A master LP sets the prices. Where its mix of a row's points is not true of the row,
the row's range is cut in two. Cells that cannot beat the best solution are dropped, so if the search stops
early, the MILP that finishes the proof is small.
"""

import math
from dataclasses import dataclass

import numpy as np

from emlopt.search.coupling import Coupling, couple
from emlopt.search.cover import Cover
from emlopt.search.master import Master, Mix
from emlopt.solvers.arrays import Floats, Ints, run_argmin, run_starts
from emlopt.solvers.fences import enter
from emlopt.solvers.program import Program
from emlopt.solvers.proof import Proof

MOST_NODES = 60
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
    restrictions: tuple[Restriction, ...]


def decompose(relaxation: Program, covers: list[Cover], proof: Proof) -> None:
    """Work on `proof`. `relaxation` is everything but the covers, and its integers are ignored."""
    coupling = couple(relaxation, covers)
    if coupling is not None:
        BranchAndPrice(coupling, covers, proof).run(MOST_NODES)


class BranchAndPrice:
    def __init__(self, coupling: Coupling, covers: list[Cover], proof: Proof) -> None:
        self.coupling, self.covers, self.proof = coupling, covers, proof
        self.master = Master(coupling, proof.repairer.objective_range)
        self.blocks = sum(len(cover.columns) for cover in covers)
        self.root_prices = np.zeros(len(coupling.program.row_lower))

    def run(self, most_nodes: int) -> None:
        proof, stack, settled = self.proof, [Node(-math.inf, ())], math.inf
        for _ in range(most_nodes):
            node = stack.pop()
            bound, mix = (node.bound, None) if self._is_beaten(node.bound) else self._price(node)
            children = [] if mix is None or self._is_beaten(bound) else self._branch(node, bound, mix)
            stack += children
            settled = settled if children else min(settled, bound)
            proof.raise_bound(min([settled, proof.objective, *(waiting.bound for waiting in stack)]))
            if not stack or proof.finished:
                return

    def _is_beaten(self, bound: float) -> bool:
        objective = self.proof.objective
        return bound == math.inf or (
            objective < math.inf and bound >= objective - 0.9 * self.proof.allowance(objective)
        )

    def _price(self, node: Node) -> tuple[float, Mix | None]:
        """Generate points until the node's bound meets the master's value."""
        master, proof, bound = self.master, self.proof, node.bound
        mix, prices, precision = None, self.root_prices, math.inf
        if node.restrictions:
            columns = np.array([self.coupling.columns[r.cover][r.row, r.side] for r in node.restrictions])
            master.confine(columns, *np.array([(r.lower, r.upper) for r in node.restrictions]).T)
        for _ in range(MOST_PRICINGS):
            costs, outside = master.priced(prices)
            x = np.zeros(len(costs))
            picks = [self._pick(i, costs, node, precision, x) for i in range(len(self.covers))]
            if (lagrangian := outside + sum(least for least, _ in picks)) > bound:
                bound = lagrangian
                if not node.restrictions:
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
        true_enough = sum(error.sum() for error in errors) <= 0.1 * allowance
        if true_enough or not node.restrictions:
            before = proof.objective
            proof.offer(enter(proof.repairer, self.coupling.original.value(x), fences))
            if proof.objective < before and not proof.closed:
                self._drop_beaten_cells()
        if true_enough or self._is_beaten(bound):
            return []
        index = int(np.argmax([error.max() for error in errors]))
        halves = self._halves(index, int(errors[index].argmax()), mix, x)
        return [Node(bound, (*node.restrictions, half)) for half in halves]

    def _halves(self, index: int, row: int, mix: Mix, x: Floats) -> list[Restriction]:
        """Two restrictions that part the row's mixed points, the one with the heavier point last."""
        cover = self.covers[index]
        decisions = self.coupling.columns[index][row, : cover.dimension]
        low, high = self.master.span(mix, decisions)
        side = int(((high - low) / cover.width[row, : cover.dimension]).argmax())
        low, high, mean = low[side], high[side], x[decisions[side]]
        if low == high:
            return []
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

    def _drop_beaten_cells(self) -> None:
        proof = self.proof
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
