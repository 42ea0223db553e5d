"""Turning a point that nearly satisfies a program and its links into one that does."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.backend import Status
from emlopt.solvers.builder import Builder
from emlopt.solvers.linear import Linear
from emlopt.solvers.links import Link, ProductLink, linked_columns, output_columns, tangents
from emlopt.solvers.lp import WarmLp
from emlopt.solvers.program import Program
from emlopt.solvers.scaling import Scaled, column_widths, ranges, row_maxima, scale, working_widths

# The solvers' own feasibility tolerance. It shrinks with the range of a column or row that is smaller than 1.
TOLERANCE = 1e-6
# What rounding may add, as a share of the terms' size.
ROUNDING = 1e-11
MOST_STEPS = 12
# Moving a nonlinear input over its whole range costs this many times the range of the objective.
RELUCTANCE = 1e3


class Repairer:
    """Judges points by `stated`, the program as given. `narrowed` is the same with its implied bounds."""

    def __init__(self, stated: Program, narrowed: Program, links: Sequence[Link]) -> None:
        self.stated, self.narrowed = stated, narrowed
        self.links = [*links, ProductLink(narrowed.products)]
        self.linked = linked_columns(narrowed, links)
        self._width = column_widths(narrowed)
        effects = np.abs(stated.cost * working_widths(narrowed, self.linked))
        self.objective_range = float(effects.max(initial=0.0)) or 1.0
        # The part of that which comes from the links, since a penalty on another column says nothing of precision.
        outputs = output_columns(self.links)
        self.output_range = float(np.abs(stated.cost * self._width)[outputs].max(initial=0.0))
        # The range on which solutions differ, which a penalty that dwarfs the outputs' part would overstate.
        fine = 100 * self.output_range or self.objective_range
        self.fine_range = float(np.clip(fine, 1e-4 * self.objective_range, self.objective_range))
        self._column_slack = TOLERANCE * np.minimum(self._width, 1.0)
        self._row_slack = np.minimum(row_maxima(stated.matrix, self._column_slack), TOLERANCE)
        self._row_slack[self._row_slack == 0] = TOLERANCE

    def repair(self, x: Floats) -> Floats | None:
        """A true solution near `x` with the same integers, by Newton steps; None if they find none."""
        x = x[: self.stated.size]
        tolerable = None
        for _ in range(MOST_STEPS):
            x = self.snapped(x)
            violation = self.violation(x)
            if violation <= 0.01:
                return x
            if violation <= 1:
                tolerable = x
            moved = self._newton_step(x)
            if moved is None or np.array_equal(moved, x):
                break
            x = moved
        return tolerable

    def snapped(self, x: Floats) -> Floats:
        """`x` with whole integers, within its bounds, and with each link's outputs true of its inputs."""
        stated = self.stated
        x = np.clip(x, stated.lower, stated.upper)
        x[stated.integer] = np.round(x[stated.integer])
        for link in self.links:
            x[link.outputs] = link.values(x[link.inputs])
        return x

    def violation(self, x: Floats) -> float:
        """The worst violation, in multiples of what is tolerated."""
        stated = self.stated
        activity = stated.matrix @ x
        row_slack = self._row_slack + ROUNDING * (abs(stated.matrix) @ np.abs(x))
        column_slack = self._column_slack + ROUNDING * np.abs(x)
        excesses = [
            np.maximum(stated.row_lower - activity, activity - stated.row_upper) / row_slack,
            np.maximum(stated.lower - x, x - stated.upper) / column_slack,
        ]
        for link in self.links:
            excesses.append(np.abs(link.values(x[link.inputs]) - x[link.outputs]) / column_slack[link.outputs])
        for ordered in stated.ordered_sets:
            idle = self._idle_members(x, ordered.columns, ordered.level)
            excesses.append(np.abs(x[idle]) / column_slack[idle])
        return float(np.max([excess.max(initial=0.0) for excess in excesses]))

    @staticmethod
    def _idle_members(x: Floats, columns: Ints, level: int) -> Ints:
        first = int(np.convolve(np.abs(x[columns]), np.ones(level), "valid").argmax())
        return np.concatenate([columns[:first], columns[first + level :]])

    def _newton_step(self, x: Floats) -> Floats | None:
        """Solve the program with its links linearised at `x`, moving the nonlinear inputs as little as possible."""
        builder, moving = self.linearised(x)
        step = builder.build()
        scaled = self.scaled(replace(step, cost=step.cost + RELUCTANCE * self.objective_range * moving))
        solution = WarmLp(scaled.program).solve()
        return scaled.restore(solution.x)[: len(x)] if solution.status is Status.optimal else None

    def scaled(self, step: Program) -> Scaled:
        """An LP that starts with the program's columns. The linked ones keep their precision, however wide."""
        anchors = np.pad(self.linked, (0, step.size - len(self.linked)), constant_values=True)
        return scale(step, np.zeros(step.size, dtype=bool), anchors=anchors)

    def linearised(self, x: Floats) -> tuple[Builder, Floats]:
        """The LP of a step from `x`, and costs under which moving a nonlinear input over its range costs 1."""
        narrowed = self.narrowed
        lower, upper = (np.where(narrowed.integer, x, end) for end in (narrowed.lower, narrowed.upper))
        for ordered in narrowed.ordered_sets:
            idle = self._idle_members(x, ordered.columns, ordered.level)
            lower[idle], upper[idle] = np.maximum(lower[idle], 0.0), np.minimum(upper[idle], 0.0)
        for link in self.links:
            # A tangent may leave the range of the function that it touches.
            lower[link.outputs] = np.maximum(self.stated.lower, lower - self._width)[link.outputs]
            upper[link.outputs] = np.minimum(self.stated.upper, upper + self._width)[link.outputs]
        builder = Builder(replace(narrowed, lower=lower, upper=upper, products=narrowed.products[:0], ordered_sets=()))
        for link in self.links:
            builder.equate(Linear.of(link.outputs), tangents(link, x[link.inputs], x[link.outputs]))
        nonlinear = np.unique(np.concatenate([link.nonlinear_inputs.ravel() for link in self.links]))
        reach = np.maximum(ranges(narrowed)[nonlinear], np.abs(x - np.clip(x, lower, upper))[nonlinear])
        rise, fall = (builder.add_columns(np.zeros(len(nonlinear)), 2 * reach) for _ in range(2))
        builder.add_rows(Linear.of(nonlinear) - Linear.of(rise) + Linear.of(fall), x[nonlinear], x[nonlinear])
        return builder, np.concatenate([np.zeros(len(x)), np.tile(1 / self._width[nonlinear], 2)])
