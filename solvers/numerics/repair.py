"""Newton repair: turning a point that nearly satisfies a program and its links into one that does.

Each step fixes the integers, replaces each link by its tangent at the point, and solves an LP that satisfies the rows
for the least objective plus a heavy cost on moving the nonlinear inputs.
That is Newton's method for a system with inequalities (Robinson, 1972, "Extension of Newton's
method to nonlinear functions with values in a cone"). The links' outputs are then computed anew, and the point is
checked. A violation is always given in multiples of its tolerance, so a point is feasible up to 1.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from emlopt import tolerances, tuning
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.backends.backend import Status
from emlopt.solvers.backends.lp import WarmLp
from emlopt.solvers.numerics.scaling import (
    column_widths,
    ranges,
    row_maxima,
    scale,
    working_widths,
)
from emlopt.solvers.program.builder import Builder
from emlopt.solvers.program.linear import Linear
from emlopt.solvers.program.links import Link, ProductLink, linked_columns, output_columns, tangents
from emlopt.solvers.program.program import Program


class Repairer:
    """Judges points by `original`, the program as given. `presolved` is the same with its implied bounds.

    No LP runs past the `deadline`, which is on the clock of `time.perf_counter`.
    """

    def __init__(
        self, original: Program, presolved: Program, links: Sequence[Link], deadline: float = math.inf
    ) -> None:
        self.original = original
        self.presolved = presolved
        self.deadline = deadline
        self.links = [*links, ProductLink(presolved.products)]
        self.linked = linked_columns(presolved, links)
        self._width = column_widths(presolved)
        effects = np.abs(original.cost * working_widths(presolved, self.linked))
        self.objective_range = float(effects.max(initial=0.0)) or 1.0
        # The part of that which comes from the links, since a penalty on another column says nothing of precision.
        outputs = output_columns(self.links)
        self._is_output = np.isin(np.arange(original.size), outputs)
        self.output_range = float(np.abs(original.cost * self._width)[outputs].max(initial=0.0))
        # The range on which solutions differ, which a penalty that dwarfs the outputs' part would overstate.
        fine = tuning.FINE_RANGE_OUTPUT_FACTOR * self.output_range or self.objective_range
        self.fine_range = float(
            np.clip(fine, tuning.FINE_RANGE_LEAST_SHARE * self.objective_range, self.objective_range)
        )
        self._column_slack = tolerances.FEASIBILITY_TOLERANCE * np.minimum(self._width, 1.0)
        self._row_slack = np.minimum(row_maxima(original.matrix, self._column_slack), tolerances.FEASIBILITY_TOLERANCE)
        self._row_slack[self._row_slack == 0] = tolerances.FEASIBILITY_TOLERANCE
        rows = original.sums[:, 0]
        self._sums = Linear(original.matrix[rows], -original.row_lower[rows]) if len(rows) else None

    def repair(self, x: Floats) -> Floats | None:
        """A feasible point near `x` with the same integers, by Newton steps; None if they find none."""
        x = x[: self.original.size]
        nearest = None
        least_violation = math.inf
        for _ in range(tuning.REPAIR_MOST_STEPS):
            x = self.snapped(x)
            violation = self.violation(x)
            if violation <= tuning.REPAIR_TARGET_VIOLATION:
                return x
            if violation < least_violation:
                nearest = x
                least_violation = violation
            moved = self.newton_step(x)
            if moved is None or np.array_equal(moved, x):
                break
            x = moved
        return nearest if nearest is not None and self.violation(nearest, self.output_steps(nearest)) <= 1 else None

    def snapped(self, x: Floats) -> Floats:
        """`x` with whole integers, within its bounds, and with each link's outputs true of its inputs."""
        original = self.original
        x = np.clip(x, original.lower, original.upper)
        x[original.integer] = np.round(x[original.integer])
        for link in self.links:
            if self._sums is not None:
                x[original.sums[:, 1]] = 0.0
                x[original.sums[:, 1]] = self._sums.value(x)
            x[link.outputs] = link.values(x[link.inputs])
        return x

    def violation(self, x: Floats, output_rounding: Floats | float = 0.0) -> float:
        """The worst violation, in multiples of what is tolerated."""
        column_slack = self._column_slack + tolerances.REPAIR_ROUNDING_TOLERANCE * np.abs(x)
        errors = (
            np.abs(link.values(x[link.inputs]) - x[link.outputs]) / column_slack[link.outputs] for link in self.links
        )
        return float(
            np.max([self.program_violation(x, output_rounding), *(error.max(initial=0.0) for error in errors)])
        )

    def program_violation(self, x: Floats, output_rounding: Floats | float = 0.0) -> float:
        """As `violation`, but without the links."""
        original = self.original
        column_slack = self._column_slack + self._rounding(x, output_rounding)
        excesses = [
            self.row_violations(x, output_rounding),
            np.maximum(original.lower - x, x - original.upper) / column_slack,
        ]
        for ordered in original.ordered_sets:
            idle = self._idle_members(x, ordered.columns, ordered.level)
            excesses.append(np.abs(x[idle]) / column_slack[idle])
        return float(np.max([excess.max(initial=0.0) for excess in excesses]))

    def row_violations(self, x: Floats, output_rounding: Floats | float = 0.0) -> Floats:
        original = self.original
        activity = self.original.matrix @ x
        slack = self._row_slack + abs(original.matrix) @ self._rounding(x, output_rounding)
        excess: Floats = np.maximum(original.row_lower - activity, activity - original.row_upper) / slack
        return excess

    def output_steps(self, x: Floats) -> Floats:
        """How coarsely each output moves near `x`. An input far from zero makes terms that cancel, and they round."""
        steps: Floats = tolerances.REPAIR_OUTPUT_TOLERANCE * self._is_output * np.abs(x)
        for link in self.links:
            terms = abs(tangents(link, x[link.inputs]).widened(len(x))) @ np.abs(x)
            steps[link.outputs.ravel()] += tolerances.REPAIR_CANCELLATION_TOLERANCE * terms
        return steps

    @staticmethod
    def _rounding(x: Floats, of_outputs: Floats | float) -> Floats:
        rounding: Floats = tolerances.REPAIR_ROUNDING_TOLERANCE * np.abs(x) + of_outputs
        return rounding

    @staticmethod
    def _idle_members(x: Floats, columns: Ints, level: int) -> Ints:
        first = int(np.convolve(np.abs(x[columns]), np.ones(level), "valid").argmax())
        return np.concatenate([columns[:first], columns[first + level :]])

    def newton_step(self, x: Floats) -> Floats | None:
        """Solve the program with its links linearised at `x`, moving the nonlinear inputs as little as possible."""
        if time.perf_counter() >= self.deadline:
            return None
        builder, move_costs = self.linearised(x)
        step = builder.build()
        # In increments, so that a small violation is not lost among large values. The added rows hold at x.
        origin = np.pad(x, (0, step.size - len(x)))
        added = np.zeros(len(step.row_lower) - len(self.presolved.row_lower))
        activity = self.presolved.matrix @ x
        # What is only rounding cannot be mended, and must not make the LP infeasible.
        noise = tolerances.ROW_ROUNDING_TOLERANCE * (abs(self.presolved.matrix) @ np.abs(x))
        below = self.presolved.row_lower - activity
        above = self.presolved.row_upper - activity
        increments = replace(
            step,
            cost=step.cost + tuning.REPAIR_MOVE_COST * self.objective_range * move_costs,
            lower=step.lower - origin,
            upper=step.upper - origin,
            row_lower=np.append(np.where(below <= noise, np.minimum(below, 0.0), below), added),
            row_upper=np.append(np.where(above >= -noise, np.maximum(above, 0.0), above), added),
        )
        change = self.solve_step(increments, magnified=True)
        return None if change is None else x + change

    def solve_step(self, step: Program, strict: bool = False, magnified: bool = False) -> Floats | None:
        """Solve an LP that starts with the program's columns. The linked ones keep their precision, however wide.

        If it is `magnified` and zero nearly solves it, its sides grow until the solver can see that zero does not.
        That is iterative refinement (Gleixner, Steffy and Wolter, 2016, "Iterative refinement for linear
        programming").
        """
        anchors = np.pad(self.linked, (0, step.size - len(self.linked)), constant_values=True)
        scaled = scale(step, np.zeros(step.size, dtype=bool), anchors=anchors)
        lp = scaled.program
        sides = np.concatenate([lp.lower, -lp.upper, lp.row_lower, -lp.row_upper])
        largest = np.abs(sides[np.isfinite(sides)]).max(initial=1.0)
        worst_violation = max(sides.max(initial=0.0), np.finfo(float).tiny)
        most = max(min(tuning.REPAIR_MOST_MAGNIFICATION, tuning.REPAIR_LARGEST_SIDE / largest), 1.0)
        magnification = float(np.clip(tuning.REPAIR_VISIBLE_VIOLATION / worst_violation, 1.0, most))
        for factor in dict.fromkeys([magnification, 1.0] if magnified else [1.0]):
            grown = {name: getattr(lp, name) * factor for name in ("lower", "upper", "row_lower", "row_upper")}
            solution = WarmLp(replace(lp, **grown), strict).solve(self.deadline - time.perf_counter())
            if solution.status is Status.optimal:
                return scaled.restore(solution.x / factor)[: len(self.linked)]
        return None

    def linearised(self, x: Floats) -> tuple[Builder, Floats]:
        """The LP of a step from `x`, and costs under which moving a nonlinear input over its range costs 1."""
        presolved = self.presolved
        lower, upper = (np.where(presolved.integer, x, end) for end in (presolved.lower, presolved.upper))
        for ordered in presolved.ordered_sets:
            idle = self._idle_members(x, ordered.columns, ordered.level)
            lower[idle] = np.maximum(lower[idle], 0.0)
            upper[idle] = np.minimum(upper[idle], 0.0)
        for link in self.links:
            # A tangent may leave the range of the function that it touches.
            lower[link.outputs] = np.maximum(self.original.lower, lower - self._width)[link.outputs]
            upper[link.outputs] = np.minimum(self.original.upper, upper + self._width)[link.outputs]
        builder = Builder(
            replace(presolved, lower=lower, upper=upper, products=presolved.products[:0], ordered_sets=())
        )
        for link in self.links:
            builder.equate(Linear.of(link.outputs), tangents(link, x[link.inputs], x[link.outputs]))
        nonlinear = np.unique(np.concatenate([link.nonlinear_inputs.ravel() for link in self.links]))
        reach = np.maximum(ranges(presolved)[nonlinear], np.abs(x - np.clip(x, lower, upper))[nonlinear])
        rise, fall = (builder.add_columns(np.zeros(len(nonlinear)), 2 * reach) for _ in range(2))
        builder.add_rows(Linear.of(nonlinear) - Linear.of(rise) + Linear.of(fall), x[nonlinear], x[nonlinear])
        return builder, np.concatenate([np.zeros(len(x)), np.tile(1 / self._width[nonlinear], 2)])
