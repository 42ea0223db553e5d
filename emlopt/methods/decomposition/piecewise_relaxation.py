"""Rows of few decisions, each covered by cells that are split and dropped as a solve goes on."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from emlopt.encode.cells import Cells, write_cells
from emlopt.solvers.arrays import Bools, Floats, Ints, run_argmin
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.numerics.threshold_bounds import RETREAT, ThresholdBounds
from emlopt.solvers.program.builder import Builder
from emlopt.solvers.program.linear import Linear

# A split makes this many parts, which divides a quadratic error by 16.
PARTS = 4
# A cell this narrow, or an error this small, as a share of the column's range, is final.
PRECISION = 1e-10
# As a share of a value, what rounding can do to it where the terms of a model cancel.
DOUBT = 1e-8


class Function(Protocol):
    """What a cover's rows compute from their decisions, products aside."""

    def values(self, rows: Ints, points: Floats) -> Floats: ...

    def enclose(self, rows: Ints, lower: Floats, upper: Floats) -> Cells: ...


@dataclass(eq=False)
class PiecewiseRelaxation:
    """`columns` (rows, columns) are a row's decisions, its outputs, and then products of those."""

    columns: Ints
    # (products, 2): the positions in a row of each product's factors.
    factors: Ints
    # (rows, decisions)
    integer: Bools
    # (rows, columns): the range of each column.
    width: Floats
    cells: Cells
    # None if the cells hold the outputs exactly.
    function: Function | None = None
    # Whether the outputs may jump from one cell to the next.
    jumps: bool = False

    @property
    def dimension(self) -> int:
        return int(self.integer.shape[1])

    @property
    def exact(self) -> bool:
        return not self.cells.radius.any()

    def locate(self, points: Floats) -> Ints:
        """For each row, the cell nearest to its line of `points`."""
        return run_argmin(self.cells.distance(points), self.cells.row)

    def likeliest(self, values: Floats, importance: Floats) -> Ints:
        """As `locate`, but at a jump the side whose columns are nearer to the row's line of `values`."""
        cells = self.cells
        distance = cells.distance(values[:, : self.dimension]) / self.width[cells.row, : self.dimension].max(axis=1)
        beyond = np.abs(cells.centre - values[cells.row]) - np.abs(cells.slope).sum(axis=2) - cells.radius
        error = (np.maximum(beyond, 0.0) * importance[cells.row]).sum(axis=1)
        return run_argmin(np.maximum(distance, 0.0) + 1e-9 * error / (error.max() or 1.0), cells.row)

    def values(self, chosen: Ints, points: Floats) -> Floats:
        """The true columns at one point in each chosen cell."""
        values = _restricted(self.cells[chosen], points, points).centre
        left, right = self.factors.T
        if self.function:
            outputs = self.function.values(self.cells.row[chosen], points)
            values[:, self.dimension : self.dimension + outputs.shape[1]] = outputs
        values[:, self.columns.shape[1] - len(left) :] = values[:, left] * values[:, right]
        return values

    def splittable(self, chosen: Ints) -> Ints:
        """Those of the chosen cells that splitting would make more exact."""
        cells = self.cells[chosen]
        loose = (cells.radius > PRECISION**1.5 * self.width[cells.row]).any(axis=1)
        return np.extract(loose & (self._relative_sides(cells) > PRECISION).any(axis=1), chosen)

    def split(self, chosen: Ints) -> None:
        """Cut each chosen cell into equal parts along its longest side."""
        cells = self.cells[chosen]
        side = self._relative_sides(cells).argmax(axis=1)
        line = np.arange(len(cells))
        self.cut(
            chosen,
            side,
            np.linspace(cells.lower[line, side], cells.upper[line, side], PARTS + 1, axis=1)[:, 1:-1],
        )

    def cut(self, chosen: Ints, side: Ints, cuts: Floats) -> None:
        """Cut each chosen cell across one side, at its line of ascending `cuts`."""
        parts = cuts.shape[1] + 1
        parent = np.repeat(chosen, parts)
        lower, upper = self.cells.lower[parent], self.cells.upper[parent]
        whole = self.integer[self.cells.row[chosen], side][:, None]
        cuts = np.where(whole, np.floor(cuts), cuts)
        line = np.arange(len(chosen))[:, None] * parts + np.arange(parts - 1)
        # Where another cell jumps at the cut, no point may belong to both sides.
        resumed = np.where(whole, cuts + 1, np.nextafter(cuts, np.inf) if self.jumps else cuts)
        upper[line, side[:, None]], lower[line + 1, side[:, None]] = cuts, resumed
        self.replace(chosen, parent, lower, upper)

    def replace(self, chosen: Ints, parent: Ints, lower: Floats, upper: Floats) -> None:
        """Drop the chosen cells, and put in the place of each `parent` its part between `lower` and `upper`."""
        whole = self.integer[self.cells.row[parent]]
        lower, upper = (
            np.where(whole, np.ceil(lower - 1e-9), lower),
            np.where(whole, np.floor(upper + 1e-9), upper),
        )
        filled = (lower <= upper).all(axis=1)
        parent = parent[filled]
        parts = _restricted(self.cells[parent], lower[filled], upper[filled])
        if self.function and len(parent):
            fresh = self.function.enclose(parts.row, parts.lower, parts.upper)
            own = slice(None), slice(fresh.centre.shape[1])
            parts.centre[own], parts.slope[own], parts.radius[own] = fresh.centre, fresh.slope, fresh.radius
        parts = with_products(_first_columns(parts, self.columns.shape[1] - len(self.factors)), self.factors)
        kept = np.delete(np.arange(len(self.cells)), chosen)
        source = np.append(kept, len(self.cells) + np.arange(len(parts)))
        self.cells = Cells.joined([self.cells, parts])[source[np.argsort(np.append(kept, parent), kind="stable")]]

    def clip(self, weights: Floats, limits: Floats) -> bool:
        """Shrink the cells to where `weights @ columns <= limits` can hold, with lines for each row.

        If a row would lose all of its cells, change nothing and return False.
        """
        cells = self.cells
        lower, upper = cells.lower.copy(), cells.upper.copy()
        middle, half, whole = (lower + upper) / 2, (upper - lower) / 2, self.integer[cells.row]
        for line in range(limits.shape[1]):
            checkpoint()
            weight, limit = weights[cells.row, line], limits[cells.row, line]
            slope = np.einsum("ck,ckd->cd", weight, cells.slope)
            swing = np.abs(slope).sum(axis=1)
            blur = np.einsum("ck,ck->c", np.abs(weight), cells.radius + 1e-12 * np.abs(cells.centre)) + 1e-12 * swing
            room = limit - np.einsum("ck,ck->c", weight, cells.centre) + swing + blur
            # Rounding must not cost a whole cell or a whole number, which no repair could bring back.
            doubt = np.einsum("ck,ck->c", np.abs(weight), DOUBT * (np.abs(cells.centre) + 1)) + DOUBT * swing
            own_room = np.maximum(room, 0.0)[:, None] + doubt[:, None] * whole
            with np.errstate(divide="ignore", invalid="ignore"):
                reach = half * (own_room / np.abs(slope) - 1)
            binding = own_room < 2 * np.abs(slope)
            upper = np.where(binding & (slope > 0), np.minimum(upper, np.maximum(middle + reach, cells.lower)), upper)
            lower = np.where(binding & (slope < 0), np.maximum(lower, np.minimum(middle - reach, cells.upper)), lower)
            upper[room + doubt < 0] = -np.inf
        changed = np.flatnonzero(((lower > cells.lower) | (upper < cells.upper)).any(axis=1))
        if len(changed):
            self.replace(changed, changed, lower[changed], upper[changed])
        if np.bincount(self.cells.row, minlength=len(self.columns)).all():
            return True
        self.cells = cells
        return False

    def write(self, builder: Builder) -> None:
        self._chosen = write_cells(builder, self.cells, self.columns)

    def threshold_bounds(self, x: Floats) -> list[ThresholdBounds]:
        return self.threshold_bounds_of(run_argmin(-self._chosen.value(x), self.cells.row)) if self.jumps else []

    def threshold_bounds_of(self, chosen: Ints) -> list[ThresholdBounds]:
        """The fences of one chosen cell for each row."""
        cells = self.cells[chosen]
        step = RETREAT * np.maximum(np.minimum(self.width[:, : self.dimension], 1.0), np.abs(cells.lower))

        def retreat(under: Bools, over: Bools) -> bool:
            lower = cells.lower + step * under.reshape(step.shape)
            upper = cells.upper - step * over.reshape(step.shape)
            moved = (under | over).reshape(step.shape).any(axis=1)
            # A row must keep a cell, though it be a point that no solution reaches.
            alone = np.bincount(self.cells.row) == 1
            moved &= ~alone | (lower <= upper).all(axis=1)
            self.replace(chosen[moved], chosen[moved], lower[moved], upper[moved])
            return bool(moved.any())

        return [
            ThresholdBounds(
                Linear.of(self.columns[:, : self.dimension]), cells.lower.ravel(), cells.upper.ravel(), retreat
            )
        ]

    def refine(self, x: Floats | None, fractional: bool = False) -> bool:
        if x is None:
            return False
        relaxed = x[self.columns]
        points = relaxed[:, : self.dimension]
        untrue = (np.abs(self.values(self.locate(points), points) - relaxed) / self.width).max(axis=1) > PRECISION
        touching = self.cells.distance(points) <= 1e-7 * self.width[self.cells.row, : self.dimension].max(axis=1)
        chosen = self.splittable(np.flatnonzero(untrue[self.cells.row] & touching))
        self.split(chosen)
        return len(chosen) > 0

    def _relative_sides(self, cells: Cells) -> Floats:
        return (cells.upper - cells.lower) / self.width[cells.row, : self.dimension]


def _restricted(cells: Cells, lower: Floats, upper: Floats) -> Cells:
    """The same enclosures, on a part of each cell."""
    length = np.where(cells.upper > cells.lower, cells.upper - cells.lower, np.inf)
    shift, share = ((lower - cells.lower) + (upper - cells.upper)) / length, (upper - lower) / length
    centre = cells.centre + np.einsum("ckd,cd->ck", cells.slope, shift)
    centre[:, : lower.shape[1]] = (lower + upper) / 2
    return Cells(cells.row, lower, upper, centre, cells.slope * share[:, None], cells.radius)


def _first_columns(cells: Cells, count: int) -> Cells:
    return replace(cells, centre=cells.centre[:, :count], slope=cells.slope[:, :count], radius=cells.radius[:, :count])


def with_products(cells: Cells, factors: Ints) -> Cells:
    """With a further column for each product, enclosed from its factors."""
    if not len(factors):
        return cells
    centre, slope, radius = (
        np.concatenate([part, np.empty((len(part), len(factors), *part.shape[2:]))], axis=1)
        for part in (cells.centre, cells.slope, cells.radius)
    )
    for column, (a, b) in enumerate(factors, centre.shape[1] - len(factors)):
        # Each side's own square lies in [0, 1], so it moves the centre by half and widens by half.
        squares = slope[:, a] * slope[:, b]
        spread_a, spread_b = (np.abs(slope[:, f]).sum(axis=1) + radius[:, f] for f in (a, b))
        radius[:, column] = spread_a * spread_b - np.abs(squares).sum(axis=1) / 2
        radius[:, column] += np.abs(centre[:, a]) * radius[:, b] + np.abs(centre[:, b]) * radius[:, a]
        slope[:, column] = centre[:, a, None] * slope[:, b] + centre[:, b, None] * slope[:, a]
        centre[:, column] = centre[:, a] * centre[:, b] + squares.sum(axis=1) / 2
    return replace(cells, centre=centre, slope=slope, radius=radius)
