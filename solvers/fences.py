"""Moving a solution into the cell that the solver chose, where a function jumps at the cell's walls.

A solver cannot tell `x <= t` from `x > t`: its tolerance is far wider than the step to the next float.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from emlopt.solvers.arrays import Bools, Floats
from emlopt.solvers.backend import Status
from emlopt.solvers.linear import Linear
from emlopt.solvers.lp import WarmLp
from emlopt.solvers.repair import Repairer
from emlopt.solvers.scaling import ranges, scale

# How far inside its fences an expression is put, as a share of its size, unless a plain move will do.
COLUMN_MARGIN, ROW_MARGIN = 1e-8, 1e-6
# The share of a column's size by which a wall retreats from a point that cannot pass it.
RETREAT = 2e-7


@dataclass(frozen=True, eq=False)
class Fences:
    """`lower <= expressions <= upper`, over the columns of the user's program, with no tolerance."""

    expressions: Linear
    lower: Floats
    upper: Floats
    # Told which lower and which upper fences no solution could pass, keeps the solver from choosing them that way.
    retreat: Callable[[Bools, Bools], bool]

    def retreat_from(self, x: Floats) -> bool:
        value = self.expressions.value(x)
        return self.retreat(value < self.lower, value > self.upper)


def enter(repairer: Repairer, x: Floats, all_fences: Sequence[Fences]) -> Floats:
    """A point near `x` within the fences, or as near to them as the constraints allow."""
    stated, x = repairer.stated, x[: repairer.stated.size]
    if not all_fences:
        return x
    expressions = Linear.stacked([fences.expressions for fences in all_fences])
    lower, upper = (np.concatenate([getattr(f, side) for f in all_fences]) for side in ("lower", "upper"))
    matrix, plain = expressions.widened(len(x)), expressions.is_column()
    x = np.clip(np.where(stated.integer, np.round(x), x), stated.lower, stated.upper)
    size = np.maximum(np.minimum(ranges(repairer.narrowed), np.maximum(np.abs(x), 1.0)), np.abs(x))
    margin = np.where(plain, COLUMN_MARGIN, ROW_MARGIN) * (abs(matrix) @ (size * ~stated.integer))
    margin = np.minimum(margin, np.maximum(upper - lower, 0.0) / 2)
    columns = matrix.indices[matrix.indptr[:-1][plain]]

    def clipped(point: Floats, inset: Floats) -> Floats:
        point = point.copy()
        np.maximum.at(point, columns, (lower + inset)[plain])
        np.minimum.at(point, columns, (upper - inset)[plain])
        return np.clip(point, stated.lower, stated.upper)

    # If the rows hold with room to spare, the point may stay right at the wall.
    inside = clipped(x, margin)
    activity, value = stated.matrix @ inside, expressions.value(inside)
    rounding = 1e-13 * (abs(stated.matrix) @ np.abs(inside))
    broken = np.maximum(stated.row_lower - activity, activity - stated.row_upper) > rounding
    near = np.zeros(len(x))
    near[matrix[np.minimum(value - lower, upper - value) <= 2 * margin].indices] = 1.0
    if (
        not (abs(stated.matrix) @ near)[broken].any()
        and ((lower + margin <= value) & (value <= upper - margin))[~plain].all()
    ):
        return clipped(x, 0 * margin)

    moved = _furthest_inside(repairer, clipped(x, 0 * margin), expressions, lower, upper, margin)
    if moved is None:
        return clipped(x, 0 * margin)
    # The constraints hold such a column at a wall. They mean a round number or the threshold, not the LP's rounding.
    for wall in (np.nextafter(lower[plain], -np.inf), upper[plain]):
        held = np.abs(moved[columns] - wall) <= 1e-12 * size[columns]
        for column, threshold in zip(columns[held].tolist(), wall[held].tolist(), strict=True):
            short = round(threshold, 10 - math.ceil(math.log10(size[column] or 1.0)))
            moved[column] = short if abs(short - threshold) <= 1e-14 * size[column] else threshold
    return moved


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
    program = replace(builder.build(), cost=costs)
    scaled = scale(program, np.zeros(program.size, dtype=bool))
    solution = WarmLp(scaled.program, strict=True).solve()
    return scaled.restore(solution.x)[: len(x)] if solution.status is Status.optimal else None
