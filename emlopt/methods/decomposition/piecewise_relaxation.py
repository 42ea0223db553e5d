"""A piecewise-linear relaxation of blocks with few decisions, which is refined adaptively as a solve goes on.

Each block's domain is partitioned into boxes, called cells. In a cell, each of the block's variables is an affine
function of the decisions plus an error of known radius, which is zero where the model is linear there. A MILP chooses
one cell for each block, and a pricing problem enumerates them. Splitting a cell shrinks its error.

Geißler, Martin, Morsi and Schewe (2012), "Using piecewise linear functions for solving MINLPs".
"""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from emlopt import tolerances, tuning
from emlopt.encode.cells import Cells, write_cells
from emlopt.solvers.arrays import Bools, Floats, Ints, run_argmin
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.numerics.threshold_bounds import ThresholdBounds
from emlopt.solvers.program.builder import Builder
from emlopt.solvers.program.linear import Linear


class Function(Protocol):
    """What the blocks compute from their decisions, products aside."""

    def values(self, blocks: Ints, points: Floats) -> Floats: ...

    def relax_on(self, blocks: Ints, lower: Floats, upper: Floats) -> Cells: ...


@dataclass(eq=False)
class PiecewiseRelaxation:
    """`columns` (blocks, columns) are a block's decisions, its outputs, and then products of those."""

    columns: Ints
    # (products, 2): the positions in a block of each product's factors.
    factors: Ints
    # (blocks, decisions)
    integer: Bools
    # (blocks, columns): the range of each column.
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
        """For each block, the cell nearest to its line of `points`."""
        return run_argmin(self.cells.distance(points), self.cells.row)

    def likeliest(self, values: Floats, importance: Floats) -> Ints:
        """As `locate`, but at a jump the side whose columns are nearer to the block's line of `values`."""
        cells = self.cells
        distance = cells.distance(values[:, : self.dimension]) / self.width[cells.row, : self.dimension].max(axis=1)
        beyond = np.abs(cells.centre - values[cells.row]) - np.abs(cells.slope).sum(axis=2) - cells.radius
        error = (np.maximum(beyond, 0.0) * importance[cells.row]).sum(axis=1)
        return run_argmin(
            np.maximum(distance, 0.0) + tuning.CELL_TIE_BREAK_WEIGHT * error / (error.max() or 1.0), cells.row
        )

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
        is_inexact = (cells.radius > tolerances.CELL_PRECISION_TOLERANCE**1.5 * self.width[cells.row]).any(axis=1)
        return np.extract(
            is_inexact & (self._relative_sides(cells) > tolerances.CELL_PRECISION_TOLERANCE).any(axis=1), chosen
        )

    def split(self, chosen: Ints) -> None:
        """Cut each chosen cell into equal parts along its longest side."""
        cells = self.cells[chosen]
        side = self._relative_sides(cells).argmax(axis=1)
        each = np.arange(len(cells))
        borders = np.linspace(cells.lower[each, side], cells.upper[each, side], tuning.CELL_SPLIT_PARTS + 1, axis=1)
        self.cut(chosen, side, borders[:, 1:-1])

    def cut(self, chosen: Ints, side: Ints, cuts: Floats) -> None:
        """Cut each chosen cell across one side, at its line of ascending `cuts`."""
        parts = cuts.shape[1] + 1
        parent = np.repeat(chosen, parts)
        lower = self.cells.lower[parent]
        upper = self.cells.upper[parent]
        is_integer = self.integer[self.cells.row[chosen], side][:, None]
        cuts = np.where(is_integer, np.floor(cuts), cuts)
        below_cut = np.arange(len(chosen))[:, None] * parts + np.arange(parts - 1)
        # Where another cell jumps at the cut, no point may belong to both sides.
        resumed = np.where(is_integer, cuts + 1, np.nextafter(cuts, np.inf) if self.jumps else cuts)
        upper[below_cut, side[:, None]] = cuts
        lower[below_cut + 1, side[:, None]] = resumed
        self.replace(chosen, parent, lower, upper)

    def replace(self, chosen: Ints, parent: Ints, lower: Floats, upper: Floats) -> None:
        """Drop the chosen cells, and put in the place of each `parent` its part between `lower` and `upper`."""
        is_integer = self.integer[self.cells.row[parent]]
        lower = np.where(is_integer, np.ceil(lower - tolerances.CELL_INTEGRALITY_TOLERANCE), lower)
        upper = np.where(is_integer, np.floor(upper + tolerances.CELL_INTEGRALITY_TOLERANCE), upper)
        filled = (lower <= upper).all(axis=1)
        parent = parent[filled]
        parts = _restricted(self.cells[parent], lower[filled], upper[filled])
        if self.function and len(parent):
            fresh = self.function.relax_on(parts.row, parts.lower, parts.upper)
            before_products = slice(None), slice(fresh.centre.shape[1])
            parts.centre[before_products] = fresh.centre
            parts.slope[before_products] = fresh.slope
            parts.radius[before_products] = fresh.radius
        parts = with_products(_first_columns(parts, self.columns.shape[1] - len(self.factors)), self.factors)
        kept = np.delete(np.arange(len(self.cells)), chosen)
        source = np.append(kept, len(self.cells) + np.arange(len(parts)))
        self.cells = Cells.joined([self.cells, parts])[source[np.argsort(np.append(kept, parent), kind="stable")]]

    def add_block_constraints(self, weights: Floats, limits: Floats) -> bool:
        """Bound tightening: shrink the cells to where their block's constraints `weights @ columns <= limits` can hold.

        If a block would lose all of its cells, change nothing and return False.
        """
        cells = self.cells
        lower = cells.lower.copy()
        upper = cells.upper.copy()
        middle = (lower + upper) / 2
        half = (upper - lower) / 2
        is_integer = self.integer[cells.row]
        for constraint in range(limits.shape[1]):
            checkpoint()
            weight = weights[cells.row, constraint]
            slope = np.einsum("ck,ckd->cd", weight, cells.slope)
            swing = np.abs(slope).sum(axis=1)
            radius = cells.radius + tolerances.CELL_ROUNDING_MARGIN * np.abs(cells.centre)
            error = np.einsum("ck,ck->c", np.abs(weight), radius) + tolerances.CELL_ROUNDING_MARGIN * swing
            # The constraint's slack at the cell's best corner.
            slack = limits[cells.row, constraint] - np.einsum("ck,ck->c", weight, cells.centre) + swing + error
            # Rounding must not cost a whole cell or a whole number, which no repair could bring back.
            column_margin = tolerances.CELL_CANCELLATION_MARGIN * (np.abs(cells.centre) + 1)
            margin = np.einsum("ck,ck->c", np.abs(weight), column_margin) + tolerances.CELL_CANCELLATION_MARGIN * swing
            side_slack = np.maximum(slack, 0.0)[:, None] + margin[:, None] * is_integer
            with np.errstate(divide="ignore", invalid="ignore"):
                reach = half * (side_slack / np.abs(slope) - 1)
            binding = side_slack < 2 * np.abs(slope)
            upper = np.where(binding & (slope > 0), np.minimum(upper, np.maximum(middle + reach, cells.lower)), upper)
            lower = np.where(binding & (slope < 0), np.maximum(lower, np.minimum(middle - reach, cells.upper)), lower)
            upper[slack + margin < 0] = -np.inf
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
        """The strict threshold bounds of one chosen cell for each block."""
        cells = self.cells[chosen]
        step = tolerances.THRESHOLD_RETREAT_MARGIN * np.maximum(
            np.minimum(self.width[:, : self.dimension], 1.0), np.abs(cells.lower)
        )

        def retreat(under: Bools, over: Bools) -> bool:
            lower = cells.lower + step * under.reshape(step.shape)
            upper = cells.upper - step * over.reshape(step.shape)
            moved = (under | over).reshape(step.shape).any(axis=1)
            # A block must keep a cell, though it be a point that no solution reaches.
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
        """Split the cells that hold `x` in the blocks that it violates. False if there are none to split."""
        if x is None:
            return False
        relaxed = x[self.columns]
        points = relaxed[:, : self.dimension]
        violation = np.abs(self.values(self.locate(points), points) - relaxed) / self.width
        violated = violation.max(axis=1) > tolerances.CELL_PRECISION_TOLERANCE
        widest = self.width[self.cells.row, : self.dimension].max(axis=1)
        touching = self.cells.distance(points) <= tolerances.CELL_CONTAINMENT_TOLERANCE * widest
        chosen = self.splittable(np.flatnonzero(violated[self.cells.row] & touching))
        self.split(chosen)
        return len(chosen) > 0

    def _relative_sides(self, cells: Cells) -> Floats:
        return (cells.upper - cells.lower) / self.width[cells.row, : self.dimension]


def _restricted(cells: Cells, lower: Floats, upper: Floats) -> Cells:
    """The same affine relaxations, on a part of each cell."""
    length = np.where(cells.upper > cells.lower, cells.upper - cells.lower, np.inf)
    shift = ((lower - cells.lower) + (upper - cells.upper)) / length
    share = (upper - lower) / length
    centre = cells.centre + np.einsum("ckd,cd->ck", cells.slope, shift)
    centre[:, : lower.shape[1]] = (lower + upper) / 2
    return Cells(cells.row, lower, upper, centre, cells.slope * share[:, None], cells.radius)


def _first_columns(cells: Cells, count: int) -> Cells:
    return replace(cells, centre=cells.centre[:, :count], slope=cells.slope[:, :count], radius=cells.radius[:, :count])


def with_products(cells: Cells, factors: Ints) -> Cells:
    """With a further column for each product, relaxed from its factors by affine arithmetic."""
    if not len(factors):
        return cells
    centre, slope, radius = (
        np.concatenate([part, np.empty((len(part), len(factors), *part.shape[2:]))], axis=1)
        for part in (cells.centre, cells.slope, cells.radius)
    )
    for column, (a, b) in enumerate(factors, centre.shape[1] - len(factors)):
        # Each side's before_products square lies in [0, 1], so it moves the centre by half and widens by half.
        squares = slope[:, a] * slope[:, b]
        spread_a = np.abs(slope[:, a]).sum(axis=1) + radius[:, a]
        spread_b = np.abs(slope[:, b]).sum(axis=1) + radius[:, b]
        radius[:, column] = spread_a * spread_b - np.abs(squares).sum(axis=1) / 2
        radius[:, column] += np.abs(centre[:, a]) * radius[:, b] + np.abs(centre[:, b]) * radius[:, a]
        slope[:, column] = centre[:, a, None] * slope[:, b] + centre[:, b, None] * slope[:, a]
        centre[:, column] = centre[:, a] * centre[:, b] + squares.sum(axis=1) / 2
    return replace(cells, centre=centre, slope=slope, radius=radius)
