"""What the decomposition asks of a set of rows, and how a cover answers."""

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
    """Bounds on one decision of one row of one set."""

    group: int
    row: int
    side: int
    lower: float
    upper: float


@dataclass(frozen=True, eq=False)
class PricingResult:
    # The sum of the rows' lower bounds, and the true columns at a good point of each, if each has one.
    bound: float
    values: Floats | None
    # Whether asking again at the same prices would give a better bound.
    unsettled: bool


class Pricer(Protocol):
    # (rows, columns), with the decisions first, and the range of each.
    columns: Ints
    width: Floats
    dimension: int
    # Whether a guess, which has no bound, costs less than a full pick.
    guesses: bool

    def clip(self, weights: Floats, limits: Floats) -> bool:
        """Hold each row to its lines `weights @ columns <= limits`. False if that is known to leave one nothing."""

    def pick(
        self, weights: Floats, restrictions: Sequence[Restriction], precision: float, guess: bool
    ) -> PricingResult:
        """Minimise each row's `weights @ columns`."""

    def truth(self, mixed: Floats, importance: Floats) -> tuple[Floats, list[ThresholdBounds]]:
        """The true columns at the decisions of `mixed`, and the cells in which they are true."""

    def part(self, row: int, side: int, low: float, high: float, mean: float) -> tuple[float, float]:
        """Where to end one half of a decision's range and start the other, between `low` and `high`."""


class PiecewisePricer:
    guesses = False

    def __init__(self, cover: PiecewiseRelaxation) -> None:
        self.cover, self.columns, self.width, self.dimension = cover, cover.columns, cover.width, cover.dimension

    def clip(self, weights: Floats, limits: Floats) -> bool:
        return self.cover.clip(weights, limits)

    def pick(
        self, weights: Floats, restrictions: Sequence[Restriction], precision: float, guess: bool
    ) -> PricingResult:
        cover, cells = self.cover, self.cover.cells
        least, slopes = self._least_costs(weights)
        for limit in restrictions:
            own = self._cells_of(limit.row)
            least[own][(cells.lower[own, limit.side] < limit.lower) | (cells.upper[own, limit.side] > limit.upper)] = (
                np.inf
            )
        best = run_argmin(least, cells.row)
        values = cover.values(best, np.where(slopes[best] > 0, cells.lower[best], cells.upper[best]))
        promising = cover.splittable(np.flatnonzero(least < ((weights * values).sum(axis=1) - precision)[cells.row]))
        if len(promising):
            cover.split(promising)
        return PricingResult(float(least[best].sum()), values, len(promising) > 0)

    def truth(self, mixed: Floats, importance: Floats) -> tuple[Floats, list[ThresholdBounds]]:
        cover = self.cover
        points = np.where(cover.integer, np.round(mixed[:, : self.dimension]), mixed[:, : self.dimension])
        chosen = cover.likeliest(mixed, importance) if cover.jumps else cover.locate(points)
        values = cover.values(chosen, np.clip(points, cover.cells.lower[chosen], cover.cells.upper[chosen]))
        return values, cover.threshold_bounds_of(chosen) if cover.jumps else []

    def part(self, row: int, side: int, low: float, high: float, mean: float) -> tuple[float, float]:
        cover, own = self.cover, self._cells_of(row)
        starts, ends = cover.cells.lower[own, side], cover.cells.upper[own, side]
        borders = ends[((low <= ends) if cover.jumps or cover.integer[row, side] else (low < ends)) & (ends < high)]
        cut = float(borders[np.abs(borders - mean).argmin()] if len(borders) else (low + high) / 2)
        whole = bool(cover.integer[row, side])
        cut = math.floor(cut) if whole else cut
        crossed = own.start + np.flatnonzero(
            ((starts <= cut) if whole or cover.jumps else (starts < cut)) & (cut < ends)
        )
        if len(crossed):
            cover.cut(crossed, np.full_like(crossed, side), np.full((len(crossed), 1), float(cut)))
        # After a jump, the next cell starts one float past the cut.
        starts = cover.cells.lower[self._cells_of(row), side]
        return cut, cut + 1 if whole else float(
            starts[(starts > cut) if cover.jumps else (starts >= cut)].min(initial=math.inf)
        )

    def drop_beyond(self, weights: Floats, room: float) -> None:
        """Drop the cells that cost more than `room` above their row's best."""
        cells, least = self.cover.cells, self._least_costs(weights)[0]
        row_least = np.minimum.reduceat(least, np.flatnonzero(run_starts(cells.row)))
        self.cover.cells = cells[least - row_least[cells.row] <= room]

    def _cells_of(self, row: int) -> slice:
        return slice(*np.searchsorted(self.cover.cells.row, [row, row + 1]))

    def _least_costs(self, weights: Floats) -> tuple[Floats, Floats]:
        """A lower bound on `weights . columns` in each cell, and its slopes across the cell."""
        cells = self.cover.cells
        weights = weights.take(cells.row, axis=0)
        slopes = np.einsum("ck,ckd->cd", weights, cells.slope)
        least = np.einsum("ck,ck->c", weights, cells.centre) - np.einsum("ck,ck->c", np.abs(weights), cells.radius)
        return least - np.abs(slopes).sum(axis=1), slopes
