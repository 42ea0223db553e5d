"""The pricing problem of column generation, and its solution by enumerating the cells of a piecewise relaxation.

The pricing problem minimises a linear cost over the points of one block. In each cell the block's variables are affine
in its decisions up to a known error, so the cell's best corner gives a lower bound. The best cell gives the block's
bound and its new point. Cells that might still hold a better point are split for the next round.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from emlopt.methods.decomposition.piecewise_relaxation import PiecewiseRelaxation
from emlopt.solvers.arrays import Floats, Ints, run_argmin, run_starts
from emlopt.solvers.numerics.threshold_bounds import ThresholdBounds


@dataclass(frozen=True)
class Restriction:
    """Bounds on one decision of one block: `row` is the block's index in its `group`, and `side` the decision's."""

    group: int
    block: int
    decision: int
    lower: float
    upper: float


@dataclass(frozen=True, eq=False)
class PricingResult:
    # The sum of the blocks' lower bounds, and the true columns at a good point of each, if each has one.
    bound: float
    values: Floats | None
    # Whether asking again at the same prices would give a better bound.
    unsettled: bool


class Pricer(Protocol):
    """Solves the pricing problems of a group of blocks, all at once."""

    # (blocks, columns), with the decisions first, and the range of each.
    columns: Ints
    width: Floats
    dimension: int
    # Whether it has heuristic pricing, which gives no bound and costs less than exact pricing.
    has_heuristic: bool

    def add_block_constraints(self, weights: Floats, limits: Floats) -> bool:
        """Hold each block to its constraints `weights @ columns <= limits`. False if one is found infeasible."""

    def price(
        self, weights: Floats, restrictions: Sequence[Restriction], precision: float, is_heuristic: bool
    ) -> PricingResult:
        """Minimise each block's `weights @ columns` to within `precision`. With `is_heuristic`, a heuristic will do."""

    def true_values(self, master_values: Floats, importance: Floats) -> tuple[Floats, list[ThresholdBounds]]:
        """The true columns at the decisions of the master solution, and the cells in which they are true."""

    def branching_point(self, row: int, side: int, low: float, high: float, mean: float) -> tuple[float, float]:
        """Where to end one half of a decision's range and start the other, between `low` and `high`."""


class PiecewisePricer:
    has_heuristic = False

    def __init__(self, relaxation: PiecewiseRelaxation) -> None:
        self.relaxation = relaxation
        self.columns = relaxation.columns
        self.width = relaxation.width
        self.dimension = relaxation.dimension

    def add_block_constraints(self, weights: Floats, limits: Floats) -> bool:
        return self.relaxation.add_block_constraints(weights, limits)

    def price(
        self, weights: Floats, restrictions: Sequence[Restriction], precision: float, is_heuristic: bool
    ) -> PricingResult:
        relaxation = self.relaxation
        cells = self.relaxation.cells
        least, slopes = self._least_costs(weights)
        for restriction in restrictions:
            of_block = self._cells_of(restriction.block)
            below = cells.lower[of_block, restriction.decision] < restriction.lower
            above = cells.upper[of_block, restriction.decision] > restriction.upper
            least[of_block][below | above] = np.inf
        best = run_argmin(least, cells.row)
        values = relaxation.values(best, np.where(slopes[best] > 0, cells.lower[best], cells.upper[best]))
        cutoff = (weights * values).sum(axis=1) - precision
        promising = relaxation.splittable(np.flatnonzero(least < cutoff[cells.row]))
        if len(promising):
            relaxation.split(promising)
        return PricingResult(float(least[best].sum()), values, len(promising) > 0)

    def true_values(self, master_values: Floats, importance: Floats) -> tuple[Floats, list[ThresholdBounds]]:
        relaxation = self.relaxation
        points = np.where(
            relaxation.integer, np.round(master_values[:, : self.dimension]), master_values[:, : self.dimension]
        )
        chosen = relaxation.likeliest(master_values, importance) if relaxation.jumps else relaxation.locate(points)
        values = relaxation.values(
            chosen, np.clip(points, relaxation.cells.lower[chosen], relaxation.cells.upper[chosen])
        )
        return values, relaxation.threshold_bounds_of(chosen) if relaxation.jumps else []

    def branching_point(self, row: int, side: int, low: float, high: float, mean: float) -> tuple[float, float]:
        relaxation = self.relaxation
        of_block = self._cells_of(row)
        starts = relaxation.cells.lower[of_block, side]
        ends = relaxation.cells.upper[of_block, side]
        is_integer = bool(relaxation.integer[row, side])
        # Neighbouring cells share their border, unless the decision is integer or the model jumps there.
        are_disjoint = is_integer or relaxation.jumps
        # A cut at a border that is there already makes no new cells.
        borders = ends[((low <= ends) if are_disjoint else (low < ends)) & (ends < high)]
        cut = float(borders[np.abs(borders - mean).argmin()] if len(borders) else (low + high) / 2)
        if is_integer:
            cut = math.floor(cut)
        starts_before = (starts <= cut) if are_disjoint else (starts < cut)
        crossed = of_block.start + np.flatnonzero(starts_before & (cut < ends))
        if len(crossed):
            relaxation.cut(crossed, np.full_like(crossed, side), np.full((len(crossed), 1), float(cut)))
        if is_integer:
            return cut, cut + 1
        # After a jump, the next cell starts one float past the cut.
        starts = relaxation.cells.lower[self._cells_of(row), side]
        starts_after = (starts > cut) if relaxation.jumps else (starts >= cut)
        return cut, float(starts[starts_after].min(initial=math.inf))

    def drop_beyond(self, weights: Floats, room: float) -> None:
        """Drop the cells that cost more than `room` above their block's best."""
        cells = self.relaxation.cells
        least = self._least_costs(weights)[0]
        block_least = np.minimum.reduceat(least, np.flatnonzero(run_starts(cells.row)))
        self.relaxation.cells = cells[least - block_least[cells.row] <= room]

    def _cells_of(self, block: int) -> slice:
        return slice(*np.searchsorted(self.relaxation.cells.row, [block, block + 1]))

    def _least_costs(self, weights: Floats) -> tuple[Floats, Floats]:
        """A lower bound on `weights . columns` in each cell, and its slopes across the cell."""
        cells = self.relaxation.cells
        weights = weights.take(cells.row, axis=0)
        slopes = np.einsum("ck,ckd->cd", weights, cells.slope)
        least = np.einsum("ck,ck->c", weights, cells.centre) - np.einsum("ck,ck->c", np.abs(weights), cells.radius)
        return least - np.abs(slopes).sum(axis=1), slopes
