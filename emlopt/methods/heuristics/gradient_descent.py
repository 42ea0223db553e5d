"""Projected gradient descent on an augmented Lagrangian, from many starts at once, for good solutions early.

The outputs of the trained models are computed from their inputs, so only the host's constraints can be violated. Those
enter the objective through multipliers and a quadratic penalty. Each step is scaled as in Adam and projected onto the
bounds. Integrality is ignored: the repair of the best few points restores it.

Hestenes (1969), "Multiplier and gradient methods". Kingma and Ba (2015), "Adam: a method for stochastic optimization".
"""

import time
from typing import NamedTuple

import numpy as np

from emlopt import tolerances, tuning
from emlopt.graph.batch import Batch
from emlopt.graph.evaluate import gradient, node_values
from emlopt.methods.budget import Budget
from emlopt.methods.method import Fit, Method, Role, Run, Step
from emlopt.methods.state import SolveState
from emlopt.presolve.problem import Problem
from emlopt.solvers.arrays import Floats
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.numerics.scaling import ranges, row_maxima
from emlopt.solvers.program.open_bounds import closed_box
from emlopt.solvers.program.program import Program


class DescentRun(Run):
    def __init__(self, problem: Problem, state: SolveState) -> None:
        self._state = state

    def step(self, budget: Budget) -> Step:
        _descend(self._state.problem.presolved, self._state.problem.batches, self._state)
        return Step.GAVE_UP


def _fit(problem: Problem, state: SolveState) -> Fit:
    if not problem.nonlinear:
        return Fit.NONE
    # On a large host it costs much, which only a first solution is worth.
    return Fit.GOOD if state.best is None or problem.presolved.size < tuning.DESCENT_MANY_COLUMNS else Fit.ON_REQUEST


GRADIENT_DESCENT = Method("gradient descent", Role.STARTER, DescentRun, _fit)


def _descend(program: Program, batches: list[Batch], state: SolveState) -> None:
    if state.best is None and program.size >= tuning.DESCENT_MANY_COLUMNS:
        # On a large host a repair can take all the time that there is, so a solution that needs none comes first.
        origin = state.repairer.snapped(np.zeros(program.size))
        if state.repairer.violation(origin) <= tolerances.DESCENT_ORIGIN_TOLERANCE:
            state.submit(origin)
    lagrangian = _AugmentedLagrangian(program, batches, state.repairer.objective_range)
    points, merits = _best_points(lagrangian, _starts(lagrangian, state), state.budget)
    for index in np.argsort(merits)[: tuning.DESCENT_SUBMISSIONS]:
        state.submit(points[index])
        checkpoint()


def _starts(lagrangian: "_AugmentedLagrangian", state: SolveState) -> Floats:
    """The incumbent, or else the centre of the box, and then random points."""
    size = lagrangian.program.size
    work = size + sum(len(batch) * (batch.neurons + batch.graph.input_size) for batch in lagrangian.batches)
    count = int(np.clip(tuning.DESCENT_WORK_A_STEP // work, tuning.DESCENT_FEWEST_STARTS, tuning.DESCENT_MOST_STARTS))
    starts = state.budget.random().uniform(lagrangian.lower, lagrangian.upper, (count, size))
    starts[0] = (lagrangian.lower + lagrangian.upper) / 2 if state.best is None else state.best
    return starts


def _best_points(lagrangian: "_AugmentedLagrangian", x: Floats, budget: Budget) -> tuple[Floats, Floats]:
    """The best point on the path from each start in `x`, and its merit."""
    program = lagrangian.program
    width = lagrangian.upper - lagrangian.lower
    best = x.copy()
    best_merit = np.full(len(x), np.inf)
    multipliers = np.zeros((len(x), len(lagrangian.activity_lower)))
    momentum = np.zeros_like(x)
    mean_square = np.full_like(x, 1e-30)
    started = time.perf_counter()
    for step in range(tuning.DESCENT_STEPS):
        # The next step and the repairs take about as long as two steps.
        if budget.seconds_left <= 2 * (time.perf_counter() - started) / max(step, 1):
            break
        merit, slope = lagrangian.evaluate(x, multipliers)
        better = merit < best_merit
        best[better] = x[better]
        best_merit[better] = merit[better]
        momentum += tuning.DESCENT_MOMENTUM_RATE * (slope - momentum)
        mean_square += max(tuning.DESCENT_MEAN_SQUARE_RATE, 1 / (step + 1)) * (slope**2 - mean_square)
        stride = tuning.DESCENT_FIRST_STRIDE * tuning.DESCENT_STRIDE_DECAY ** (step / tuning.DESCENT_STEPS)
        x = np.clip(x - stride * width * momentum / np.sqrt(mean_square + 1e-300), program.lower, program.upper)
    return best, best_merit


class _ForwardPass(NamedTuple):
    """`blocks` repeats those of `batch` for each start, and `values` are theirs at every node of the graph."""

    batch: Batch
    blocks: Batch
    values: list[Floats]


class _AugmentedLagrangian:
    """A function of the columns that nothing computes. The bounds of computed columns count as constraints."""

    def __init__(self, program: Program, batches: list[Batch], cost_unit: float) -> None:
        self.program = program
        self.batches = batches
        self.cost = program.cost / cost_unit
        # Columns with an open side start near their other one, and move as far as the rest do.
        width = ranges(program)
        reach = float(width[np.isfinite(width)].max(initial=1.0))
        self.lower, self.upper = closed_box(program.lower, program.upper, reach)
        self.computed = np.concatenate([program.products[:, 0], *(batch.outputs.ravel() for batch in batches)])
        span = np.where(self.upper > self.lower, self.upper - self.lower, 1.0)
        self.unit = np.append(np.maximum(row_maxima(program.matrix, span), 1e-300), span[self.computed])
        self.activity_lower = np.append(program.row_lower, program.lower[self.computed]) / self.unit
        self.activity_upper = np.append(program.row_upper, program.upper[self.computed]) / self.unit

    def evaluate(self, x: Floats, multipliers: Floats) -> tuple[Floats, Floats]:
        """Fill in the computed columns of `x` and update the multipliers. Returns merits and gradients."""
        passes = self._forward(x)
        activity = np.hstack([(self.program.matrix @ x.T).T, x[:, self.computed]]) / self.unit
        violation = activity - np.clip(activity, self.activity_lower, self.activity_upper)
        shifted = activity + multipliers
        shifted_violation = shifted - np.clip(shifted, self.activity_lower, self.activity_upper)
        multipliers += tuning.DESCENT_MULTIPLIER_RATE * (shifted_violation - multipliers)
        slope = self._backward(x, passes, shifted_violation * (tuning.DESCENT_PENALTY / self.unit))
        return x @ self.cost + tuning.DESCENT_MERIT_PENALTY * np.abs(violation).sum(axis=1), slope

    def _forward(self, x: Floats) -> list[_ForwardPass]:
        starts = len(x)
        passes = []
        for batch in self.batches:
            blocks = batch.take(np.tile(np.arange(len(batch)), starts))
            values = node_values(batch.graph, blocks.graph_inputs(x[:, batch.inputs].reshape(len(blocks), -1)))
            x[:, batch.outputs.ravel()] = values[-1].reshape(starts, -1)
            passes.append(_ForwardPass(batch, blocks, values))
        product, left, right = self.program.products.T
        x[:, product] = x[:, left] * x[:, right]
        return passes

    def _backward(self, x: Floats, passes: list[_ForwardPass], constraint_slope: Floats) -> Floats:
        """The gradient by the chain rule, from the derivative with respect to each constraint's activity."""
        program = self.program
        constraints = len(program.row_lower)
        slope: Floats = self.cost + constraint_slope[:, :constraints] @ program.matrix
        slope[:, self.computed] += constraint_slope[:, constraints:]
        product, left, right = program.products.T
        for factor, other in ((left, right), (right, left)):
            np.add.at(slope.T, factor, (slope[:, product] * x[:, other]).T)
        for batch, blocks, values in reversed(passes):
            input_slope = gradient(batch.graph, values, slope[:, batch.outputs].reshape(len(blocks), -1))
            np.add.at(slope.T, batch.inputs.ravel(), blocks.pull_back(input_slope[:, None]).reshape(len(x), -1).T)
        slope[:, self.computed] = 0.0
        return slope
