"""Moving a solution into the cell that the solver chose, where a function jumps at the cell's walls.

A solver cannot tell `x <= t` from `x > t`: its tolerance is far wider than the step to the next float.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from emlopt.solvers.arrays import Bools, Floats, Ints
from emlopt.solvers.numerics.repair import Repairer
from emlopt.solvers.numerics.scaling import column_widths, ranges
from emlopt.solvers.program.linear import Linear
from emlopt.solvers.program.program import Program

# How far inside its fences an expression is put, as a share of its size, unless a plain move will do.
COLUMN_MARGIN, ROW_MARGIN = 1e-8, 1e-6
# A sum rounds as its terms do, so it counts as this share of their size even where they cancel.
TERMS_SHARE = 1e-5
# The share of a column's size by which a wall retreats from a point that cannot pass it.
RETREAT = 2e-7


@dataclass(frozen=True, eq=False)
class ThresholdBounds:
    """`lower <= expressions <= upper`, over the columns of the user's program, with no tolerance."""

    expressions: Linear
    lower: Floats
    upper: Floats
    # Told which lower and which upper fences no solution could pass, keeps the solver from choosing them that way.
    retreat: Callable[[Bools, Bools], bool] = lambda *_: False

    def retreat_from(self, x: Floats) -> bool:
        value = self.expressions.value(x)
        return self.retreat(value < self.lower, value > self.upper)


def enter(repairer: Repairer, x: Floats, all_threshold_bounds: Sequence[ThresholdBounds]) -> Floats:
    """A point near `x` within the fences, or as near to them as the constraints allow."""
    program, x = repairer.presolved, x[: repairer.presolved.size]
    if not all_threshold_bounds:
        return x
    expressions = Linear.stacked([threshold_bounds.expressions for threshold_bounds in all_threshold_bounds])
    lower, upper = (np.concatenate([getattr(f, side) for f in all_threshold_bounds]) for side in ("lower", "upper"))
    matrix, plain = expressions.widened(len(x)), expressions.is_column()
    columns = matrix.indices[matrix.indptr[:-1][plain]]
    lower[plain] = np.where(lower[plain] > program.lower[columns], lower[plain], -np.inf)
    upper[plain] = np.where(upper[plain] < program.upper[columns], upper[plain], np.inf)
    x = np.where(program.integer, np.round(x), x)
    np.maximum.at(x, columns, lower[plain])
    np.minimum.at(x, columns, upper[plain])
    x = np.clip(x, program.lower, program.upper)
    size = np.maximum(np.minimum(ranges(program), 1.0), np.abs(x))
    rows, sums = program.sums.T
    size[sums] = np.maximum(size[sums], TERMS_SHARE * (abs(program.matrix[rows]) @ np.abs(x)))
    margin = np.where(plain, COLUMN_MARGIN, ROW_MARGIN) * (abs(matrix) @ (size * ~program.integer))
    value = expressions.value(x)
    pushes = np.where(value < lower + margin, margin, 0.0), np.where(value > upper - margin, -margin, 0.0)
    nearest = x
    if not any(push[~plain].any() or _blocked(program, x, columns, push[plain]) for push in pushes):
        nearest = _clear_of_walls(repairer, x, columns, lower[plain], upper[plain], margin[plain])
        # A repair knows of no fences, and may step back through one to restore another model's output.
        if repairer.repair(nearest) is not None:
            return nearest

    moved = _furthest_inside(repairer, x, expressions, lower, upper, np.clip((upper - lower) / 2, 0.0, margin))
    if moved is None:
        return nearest
    # The constraints hold such a column at a wall. They mean a round number or the threshold, not the LP's rounding.
    walls = upper[plain], np.where(lower == upper, lower, np.nextafter(lower, -np.inf))[plain]
    for wall in walls:
        held = (np.abs(moved[columns] - wall) <= 1e-12 * size[columns]) & ~program.integer[columns]
        for column, threshold in zip(columns[held].tolist(), wall[held].tolist(), strict=True):
            short = round(threshold, 10 - math.ceil(math.log10(size[column] or 1.0)))
            moved[column] = short if abs(short - threshold) <= 1e-14 * size[column] else threshold
    return moved


def _clear_of_walls(
    repairer: Repairer, x: Floats, columns: Ints, lower: Floats, upper: Floats, margin: Floats
) -> Floats:
    """Users round their own arithmetic on a column differently, so such a column must not stay right at a wall."""
    least, most, step = np.full(len(x), -np.inf), np.full(len(x), np.inf), np.zeros(len(x))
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
    activity, terms = program.matrix @ (x + step), abs(program.matrix)
    broken = np.maximum(program.row_lower - activity, activity - program.row_upper) > 1e-13 * (terms @ np.abs(x))
    return bool((terms @ np.abs(step))[broken].any())


def _furthest_inside(
    repairer: Repairer, x: Floats, expressions: Linear, lower: Floats, upper: Floats, margin: Floats
) -> Floats | None:
    """Each fence that is missed by its margin costs far more than moving does, and one that is crossed more still."""
    builder, costs = repairer.linearised(x)
    reach = np.maximum(margin, 1e-12 * np.abs(expressions.value(x)))
    for sign, wall in ((1.0, lower), (-1.0, upper)):
        real = np.isfinite(wall) & (reach > 0)
        count, unit = int(real.sum()), reach[real] / ROW_MARGIN
        short = builder.add_columns(np.zeros(count), margin[real] / unit)
        crossed = builder.add_columns(np.zeros(count), np.ones(count))
        gaps = (expressions[real] * sign + Linear.fixed(-sign * wall[real] - margin[real])) * (1 / unit)
        builder.add_rows(gaps + Linear.of(short) + Linear.of(crossed), 0.0, np.inf)
        costs = np.concatenate([costs, np.full(count, 1e3), np.full(count, 1e5)])
    program = builder.build()
    # The objective must not pull a fenced column back to its wall.
    pull = np.abs(repairer.presolved.cost * column_widths(repairer.presolved))[expressions.matrix.indices].max(
        initial=0
    )
    weight = 0.01 / max(repairer.fine_range, pull)
    return repairer.solve_step(replace(program, cost=costs + weight * program.cost), strict=True)
