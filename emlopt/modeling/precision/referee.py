"""Checking a solution of the graphs against the user's own objects, and repairing it where they round otherwise.

The solution is first tried as it is, with the objects' own predictions. Then it is moved further and further inside its
constraints and its trees' cells, by Newton repair on a program that is tightened by the noise. Last, its final bits are
perturbed at random. The first feasible point whose trees end at the claimed leaves upholds the claim.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from emlopt import tuning
from emlopt.encode.expressions import input_expressions
from emlopt.modeling.precision.cells import cell_of
from emlopt.modeling.precision.noise import output_noise, passed_on, widened
from emlopt.modeling.precision.truth import Truth
from emlopt.solvers.arrays import Floats
from emlopt.solvers.numerics.repair import Repairer
from emlopt.solvers.numerics.threshold_bounds import ThresholdBounds, enter
from emlopt.solvers.program.links import output_columns
from emlopt.solvers.program.program import Program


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
        self.truth = truth
        self.problem = truth.problem
        self.best: Floats | None = None
        self.objective = math.inf
        program = self.problem.program
        batches = self.problem.batches
        # The searches' outputs may be the arguments of curves, so their bounds are of no use here.
        may_be_argument = np.isin(np.arange(program.size), output_columns(batches)) & (program.cost == 0)
        may_be_argument &= np.bincount(program.matrix.indices, minlength=program.size) <= 2
        lower = np.where(may_be_argument, program.lower, presolved.lower[: program.size])
        upper = np.where(may_be_argument, program.upper, presolved.upper[: program.size])
        lower, upper = np.clip([lower, upper], program.lower, program.upper)
        self.repairer = Repairer(program, replace(program, lower=lower, upper=upper), batches, deadline)

    def judge(self, x: Floats) -> Ruling:
        program = self.problem.program
        claimed = x[: self.problem.program.size].copy()
        for batch in self.problem.batches:
            claimed[batch.outputs] = batch.values(claimed[batch.inputs])
        for point, sloped_too in self._attempts(claimed):
            true = self._made_true(point, sloped_too)
            if true is None:
                continue
            objective = program.objective(true)
            if objective < self.objective:
                self.best = true
                self.objective = objective
            if not any(evaluations.any() for evaluations in self.truth.flipped(claimed, true)):
                return Ruling(claimed, True, objective - program.objective(x[: program.size]))
        return Ruling(claimed, False, math.inf)

    def _attempts(self, claimed: Floats) -> Iterator[tuple[Floats, bool]]:
        """Points near the claimed one, each with whether the sloped models' own predictions must hold there."""
        yield claimed, True
        if time.perf_counter() > self.repairer.deadline:
            yield claimed, False
            return
        batches = self.problem.batches
        points = claimed[None]
        noise, defining = passed_on(self.problem.program, batches, output_noise(self.problem, points), points)
        cells = self._cells(claimed)
        inside = []
        for share in tuning.REFEREE_INSET_SHARES if noise.any() else tuning.REFEREE_INSET_SHARES[:1]:
            exact = self.repairer
            original = widened(exact.original, -share * noise, defining)
            presolved = widened(exact.presolved, -share * noise, defining)
            repairer = Repairer(original, presolved, batches, exact.deadline)
            point = repairer.repair(enter(repairer, claimed, [_inset(cell, share * noise) for cell in cells]))
            if point is not None:
                inside.append(point)
                yield point, True
        # No float32 may equal what a constraint asks of a network. Then its output is true to its own precision.
        nearest = inside[0] if inside else claimed
        if noise.any():
            yield nearest, False
        random = np.random.default_rng(0)
        continuous = ~self.truth.discrete
        flipped = self.truth.flipped(claimed, self.truth.completed(nearest))
        for _ in range(tuning.REFEREE_MOST_SHAKES if any(evaluations.any() for evaluations in flipped) else 0):
            reach = tuning.REFEREE_SHAKE_SHARE * continuous * np.abs(nearest).clip(tuning.REFEREE_LEAST_SHAKEN_SIZE)
            shaken = nearest + reach * random.uniform(-1, 1, len(nearest))
            if not any(evaluations.any() for evaluations in self.truth.flipped(claimed, self.truth.completed(shaken))):
                yield shaken, True
            if time.perf_counter() > self.repairer.deadline:
                return

    def _made_true(self, x: Floats, sloped_too: bool) -> Floats | None:
        """With the true outputs, and other columns moved as the constraints then need."""
        x = self.truth.completed(x, sloped_too)
        tolerable = None
        for step in range(tuning.REFEREE_MOST_STEPS + 1):
            violation = self.repairer.program_violation(x)
            if violation <= 1 or self.repairer.program_violation(x, self.repairer.output_steps(x)) <= 1:
                tolerable = x
            if violation <= tuning.REFEREE_TARGET_VIOLATION or step == tuning.REFEREE_MOST_STEPS:
                break
            moved = self.repairer.newton_step(x)
            if moved is None:
                break
            x = self.truth.completed(moved, sloped_too)
        return tolerable

    def _cells(self, x: Floats) -> list[ThresholdBounds]:
        threshold_bounds = []
        for batch in self.problem.batches:
            if batch.graph.has_jumps:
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
