"""Strict threshold bounds: projecting a solution into the leaf cell that the solver chose, by a max-slack LP.

A solver cannot tell `x <= t` from `x > t`: its tolerance is far wider than the step to the next float. So the walls of
the chosen cell are imposed afterwards, with no tolerance. Clipping each column into its cell is tried first. If a row
stands in the way, an LP with elastic bounds finds the nearby point that is furthest inside.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from emlopt import tolerances, tuning
from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.numerics.repair import Repairer
from emlopt.solvers.numerics.scaling import column_widths, ranges
from emlopt.solvers.program.linear import Linear
from emlopt.solvers.program.program import Program


@dataclass(frozen=True, eq=False)
class ThresholdBounds:
    """`lower <= expressions <= upper`, over the columns of the user's program, with no tolerance."""

    expressions: Linear
    lower: Floats
    upper: Floats
    # Told which lower and which upper bounds no solution could pass, keeps the solver from choosing them that way.
    retreat: Callable[[Bools, Bools], bool] = lambda *_: False

    def retreat_from(self, x: Floats) -> bool:
        value = self.expressions.value(x)
        return self.retreat(value < self.lower, value > self.upper)


def enter(repairer: Repairer, x: Floats, all_threshold_bounds: Sequence[ThresholdBounds]) -> Floats:
    """A point near `x` within the threshold bounds, or as near to them as the constraints allow."""
    program = repairer.presolved
    x = x[: repairer.presolved.size]
    if not all_threshold_bounds:
        return x
    expressions = Linear.stacked([threshold_bounds.expressions for threshold_bounds in all_threshold_bounds])
    lower = np.concatenate([threshold_bounds.lower for threshold_bounds in all_threshold_bounds])
    upper = np.concatenate([threshold_bounds.upper for threshold_bounds in all_threshold_bounds])
    matrix = expressions.widened(len(x))
    plain = expressions.is_column()
    columns = matrix.indices[matrix.indptr[:-1][plain]]
    lower[plain] = np.where(lower[plain] > program.lower[columns], lower[plain], -np.inf)
    upper[plain] = np.where(upper[plain] < program.upper[columns], upper[plain], np.inf)
    x = np.where(program.integer, np.round(x), x)
    np.maximum.at(x, columns, lower[plain])
    np.minimum.at(x, columns, upper[plain])
    x = np.clip(x, program.lower, program.upper)
    size = np.maximum(np.minimum(ranges(program), 1.0), np.abs(x))
    rows, sums = program.sums.T
    size[sums] = np.maximum(size[sums], tuning.THRESHOLD_TERMS_SHARE * (abs(program.matrix[rows]) @ np.abs(x)))
    margin_share = np.where(plain, tolerances.THRESHOLD_COLUMN_MARGIN, tolerances.THRESHOLD_ROW_MARGIN)
    margin = margin_share * (abs(matrix) @ (size * ~program.integer))
    value = expressions.value(x)
    pushes = np.where(value < lower + margin, margin, 0.0), np.where(value > upper - margin, -margin, 0.0)
    nearest = x
    if not any(push[~plain].any() or _blocked(program, x, columns, push[plain]) for push in pushes):
        nearest = _clear_of_walls(repairer, x, columns, lower[plain], upper[plain], margin[plain])
        # A repair knows of no thresholds, and may step back through one to restore another model's output.
        if repairer.repair(nearest) is not None:
            return nearest

    moved = _furthest_inside(repairer, x, expressions, lower, upper, np.clip((upper - lower) / 2, 0.0, margin))
    if moved is None:
        return nearest
    _snap_to_walls(moved, columns, upper[plain], size, program.integer)
    lower_walls = np.where(lower == upper, lower, np.nextafter(lower, -np.inf))
    _snap_to_walls(moved, columns, lower_walls[plain], size, program.integer)
    return moved


def _snap_to_walls(x: Floats, columns: Ints, walls: Floats, size: Floats, integer: Bools) -> None:
    """Constraints that hold a column at a wall mean a round number or the threshold, and not the LP's rounding."""
    held = (np.abs(x[columns] - walls) <= tolerances.THRESHOLD_WALL_TOLERANCE * size[columns]) & ~integer[columns]
    for column, threshold in zip(columns[held].tolist(), walls[held].tolist(), strict=True):
        rounded = round(threshold, tuning.THRESHOLD_ROUND_DIGITS - math.ceil(math.log10(size[column] or 1.0)))
        x[column] = (
            rounded if abs(rounded - threshold) <= tolerances.THRESHOLD_ROUND_TOLERANCE * size[column] else threshold
        )


def _clear_of_walls(
    repairer: Repairer, x: Floats, columns: Ints, lower: Floats, upper: Floats, margin: Floats
) -> Floats:
    """Users round their own arithmetic on a column differently, so such a column must not stay right at a wall."""
    least = np.full(len(x), -np.inf)
    most = np.full(len(x), np.inf)
    step = np.zeros(len(x))
    np.maximum.at(least, columns, lower)
    np.minimum.at(most, columns, upper)
    step[columns] = margin * np.isin(columns, np.concatenate([link.rescaled for link in repairer.links]))
    step = np.clip((most - least) / 2, 0.0, step)
    return np.where(
        step > 0, x.clip(least + step, most - step).clip(repairer.presolved.lower, repairer.presolved.upper), x
    )


def _blocked(program: Program, x: Floats, columns: Ints, push: Floats) -> bool:
    """Whether a row keeps the columns from moving this far off their walls. If none does, they may stay at them."""
    step = np.bincount(columns, push, len(x))
    activity = program.matrix @ (x + step)
    terms = abs(program.matrix)
    excess = np.maximum(program.row_lower - activity, activity - program.row_upper)
    violated = excess > tolerances.THRESHOLD_BLOCKING_TOLERANCE * (terms @ np.abs(x))
    return bool((terms @ np.abs(step))[violated].any())


def _furthest_inside(
    repairer: Repairer, x: Floats, expressions: Linear, lower: Floats, upper: Floats, margin: Floats
) -> Floats | None:
    """Each bound whose margin is missed costs far more than moving does, and one that is crossed more still."""
    builder, costs = repairer.linearised(x)
    reach = np.maximum(margin, tolerances.THRESHOLD_WALL_TOLERANCE * np.abs(expressions.value(x)))
    for sign, wall in ((1.0, lower), (-1.0, upper)):
        real = np.isfinite(wall) & (reach > 0)
        count = int(real.sum())
        unit = reach[real] / tolerances.THRESHOLD_ROW_MARGIN
        short = builder.add_columns(np.zeros(count), margin[real] / unit)
        crossed = builder.add_columns(np.zeros(count), np.ones(count))
        gaps = (expressions[real] * sign + Linear.fixed(-sign * wall[real] - margin[real])) * (1 / unit)
        builder.add_rows(gaps + Linear.of(short) + Linear.of(crossed), 0.0, np.inf)
        costs = np.concatenate(
            [costs, np.full(count, tuning.THRESHOLD_SHORTFALL_COST), np.full(count, tuning.THRESHOLD_CROSSING_COST)]
        )
    program = builder.build()
    effects = np.abs(repairer.presolved.cost * column_widths(repairer.presolved))
    pull = effects[expressions.matrix.indices].max(initial=0)
    weight = tuning.THRESHOLD_OBJECTIVE_WEIGHT / max(repairer.fine_range, pull)
    return repairer.solve_step(replace(program, cost=costs + weight * program.cost), strict=True)
