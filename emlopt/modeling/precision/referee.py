"""From a solution of the graphs, with their allowance for rounding, to one of the user's own objects."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from emlopt.encode.expressions import input_expressions
from emlopt.graph.nodes import Trees
from emlopt.modeling.precision.cells import cell_of
from emlopt.modeling.precision.noise import output_noise, passed_on, widened
from emlopt.modeling.precision.truth import Truth
from emlopt.solvers.arrays import Floats
from emlopt.solvers.numerics.repair import Repairer
from emlopt.solvers.numerics.threshold_bounds import ThresholdBounds, enter
from emlopt.solvers.program.links import output_columns
from emlopt.solvers.program.program import Program

# A solution moves inside its constraints and cells by these shares of the noise in turn, until the models agree.
INSETS = (0.0, 0.125, 1.0)
MOST_STEPS = 2
# Where constraints hold an expression on a threshold, its variables are shaken by this share, so many times.
SHAKE, MOST_SHAKES = 1e-13, 16


@dataclass(frozen=True, eq=False)
class Ruling:
    """`claimed` is the solution with the graphs' outputs. It is `upheld` if a true one has the same leaves."""

    claimed: Floats
    upheld: bool
    # What the true one costs more.
    loss: float


class Referee:
    """Keeps the best true solution."""

    def __init__(self, truth: Truth, presolved: Program, deadline: float) -> None:
        self.truth, self.problem = truth, truth.problem
        self.best: Floats | None = None
        self.objective = math.inf
        program, batches = self.problem.program, self.problem.batches
        # The searches' outputs may be the arguments of curves, so their bounds are of no use here.
        own = np.isin(np.arange(program.size), output_columns(batches)) & (program.cost == 0)
        own &= np.bincount(program.matrix.indices, minlength=program.size) <= 2
        lower, upper = (
            np.where(own, getattr(program, s), getattr(presolved, s)[: program.size]) for s in ("lower", "upper")
        )
        lower, upper = np.clip([lower, upper], program.lower, program.upper)
        self.repairer = Repairer(program, replace(program, lower=lower, upper=upper), batches, deadline)

    def judge(self, x: Floats) -> Ruling:
        program, claimed = self.problem.program, x[: self.problem.program.size].copy()
        for batch in self.problem.batches:
            claimed[batch.outputs] = batch.values(claimed[batch.inputs])
        for point, sloped_too in self._attempts(claimed):
            true = self._made_true(point, sloped_too)
            if true is None:
                continue
            objective = program.objective(true)
            if objective < self.objective:
                self.best, self.objective = true, objective
            if not any(rows.any() for rows in self.truth.flipped(claimed, true)):
                return Ruling(claimed, True, objective - program.objective(x[: program.size]))
        return Ruling(claimed, False, math.inf)

    def _attempts(self, claimed: Floats) -> Iterator[tuple[Floats, bool]]:
        """Points near the claimed one, each with whether the sloped models' own predictions must hold there."""
        yield claimed, True
        if time.perf_counter() > self.repairer.deadline:
            yield claimed, False
            return
        noise, defining = passed_on(
            self.problem.program, self.problem.batches, output_noise(self.problem, claimed[None]), claimed[None]
        )
        cells, inside = self._cells(claimed), []
        for share in INSETS if noise.any() else INSETS[:1]:
            exact = self.repairer
            original, presolved = (widened(own, -share * noise, defining) for own in (exact.original, exact.presolved))
            repairer = Repairer(original, presolved, self.problem.batches, exact.deadline)
            point = repairer.repair(enter(repairer, claimed, [_inset(own, share * noise) for own in cells]))
            if point is not None:
                inside.append(point)
                yield point, True
        # No float32 may equal what a constraint asks of a network. Then its output is true to its own precision.
        nearest = inside[0] if inside else claimed
        if noise.any():
            yield nearest, False
        random, continuous = np.random.default_rng(0), ~self.truth.discrete
        flipped = self.truth.flipped(claimed, self.truth.completed(nearest))
        for _ in range(MOST_SHAKES if any(rows.any() for rows in flipped) else 0):
            shaken = nearest + SHAKE * continuous * np.abs(nearest).clip(1e-3) * random.uniform(-1, 1, len(nearest))
            if not any(rows.any() for rows in self.truth.flipped(claimed, self.truth.completed(shaken))):
                yield shaken, True
            if time.perf_counter() > self.repairer.deadline:
                return

    def _made_true(self, x: Floats, sloped_too: bool) -> Floats | None:
        """With the true outputs, and other columns moved as the constraints then need."""
        x, tolerable = self.truth.completed(x, sloped_too), None
        for step in range(MOST_STEPS + 1):
            violation = self.repairer.program_violation(x)
            if violation <= 1 or self.repairer.program_violation(x, self.repairer.output_steps(x)) <= 1:
                tolerable = x
            if violation <= 0.5 or step == MOST_STEPS or (moved := self.repairer.newton_step(x)) is None:
                break
            x = self.truth.completed(moved, sloped_too)
        return tolerable

    def _cells(self, x: Floats) -> list[ThresholdBounds]:
        threshold_bounds = []
        for batch in self.problem.batches:
            if batch.graph.has(Trees):
                lower, upper = (side.ravel() for side in cell_of(batch.graph, batch.graph_inputs(x[batch.inputs])))
                inputs = input_expressions(batch)
                kept = (np.diff(inputs.matrix.indptr) > 0) & (np.isfinite(lower) | np.isfinite(upper))
                threshold_bounds += [ThresholdBounds(inputs[kept], lower[kept], upper[kept])] if kept.any() else []
        return threshold_bounds


def _inset(threshold_bounds: ThresholdBounds, noise: Floats) -> ThresholdBounds:
    distance = np.minimum(
        abs(threshold_bounds.expressions.widened(len(noise))) @ noise,
        (threshold_bounds.upper - threshold_bounds.lower) / 2,
    )
    return replace(threshold_bounds, lower=threshold_bounds.lower + distance, upper=threshold_bounds.upper - distance)
