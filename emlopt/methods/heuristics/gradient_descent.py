"""Good solutions early: projected gradient descent on the true models, from many starts at once."""

import time

import numpy as np

from emlopt.graph.batch import Batch
from emlopt.graph.evaluate import gradient, node_values
from emlopt.methods.budget import Budget
from emlopt.methods.method import Fit, Method, Role, Run, Step
from emlopt.methods.state import SolveState
from emlopt.presolve.problem import Problem
from emlopt.solvers.arrays import Floats
from emlopt.solvers.clock import checkpoint
from emlopt.solvers.numerics.scaling import ranges, row_maxima
from emlopt.solvers.program.program import Program

STEPS = 60
MOST_STARTS = 192
OFFERS = 3
MANY_COLUMNS = 10_000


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
    return Fit.GOOD if state.best is None or problem.presolved.size < MANY_COLUMNS else Fit.ON_REQUEST


GRADIENT_DESCENT = Method("gradient descent", Role.STARTER, DescentRun, _fit)


def _descend(program: Program, batches: list[Batch], state: SolveState) -> None:
    """Offer `state` the best points of an augmented Lagrangian of the host's rows."""
    # On a large host a repair can take all the time that there is, so a solution that needs none comes first.
    origin = state.repairer.snapped(np.zeros(program.size))
    if state.best is None and program.size >= MANY_COLUMNS and state.repairer.violation(origin) <= 0.01:
        state.submit(origin)
    landscape = _Landscape(program, batches, state.repairer.objective_range)
    work = program.size + sum(len(batch) * (batch.neurons + batch.graph.input_size) for batch in batches)
    count = int(np.clip(40_000 // work, 4, MOST_STARTS))
    lower, upper = landscape.lower, landscape.upper
    x = state.budget.random().uniform(lower, upper, (count, program.size))
    x[0] = (lower + upper) / 2 if state.best is None else state.best
    best, best_merit = x.copy(), np.full(count, np.inf)
    multipliers = np.zeros((count, len(landscape.low)))
    momentum, size = np.zeros_like(x), np.full_like(x, 1e-30)
    started = time.perf_counter()
    for step in range(STEPS):
        # The next step and the repairs take about as long as two steps.
        if state.budget.seconds_left <= 2 * (time.perf_counter() - started) / max(step, 1):
            break
        merit, slope = landscape.evaluate(x, multipliers)
        better = merit < best_merit
        best[better], best_merit[better] = x[better], merit[better]
        momentum += 0.4 * (slope - momentum)
        size += max(0.1, 1 / (step + 1)) * (slope**2 - size)
        stride = 0.3 * 0.01 ** (step / STEPS)
        x = np.clip(x - stride * (upper - lower) * momentum / np.sqrt(size + 1e-300), program.lower, program.upper)
    for index in np.argsort(best_merit)[:OFFERS]:
        state.submit(best[index])
        checkpoint()


class _Landscape:
    """The objective and the rows as functions of the columns that nothing computes."""

    def __init__(self, program: Program, batches: list[Batch], cost_unit: float) -> None:
        self.program, self.batches, self.cost = program, batches, program.cost / cost_unit
        # Columns with an open side start near their other one, and move as far as the rest do.
        width = ranges(program)
        reach = float(width[np.isfinite(width)].max(initial=1.0))
        anchor = np.clip(0.0, program.lower, program.upper)
        self.lower = np.where(np.isfinite(program.lower), program.lower, anchor - reach)
        self.upper = np.where(np.isfinite(program.upper), program.upper, anchor + reach)
        self.computed = np.concatenate([program.products[:, 0], *(batch.outputs.ravel() for batch in batches)])
        span = np.where(self.upper > self.lower, self.upper - self.lower, 1.0)
        self.unit = np.append(np.maximum(row_maxima(program.matrix, span), 1e-300), span[self.computed])
        self.low = np.append(program.row_lower, program.lower[self.computed]) / self.unit
        self.high = np.append(program.row_upper, program.upper[self.computed]) / self.unit

    def evaluate(self, x: Floats, multipliers: Floats) -> tuple[Floats, Floats]:
        """Fill in the computed columns of `x` and update the multipliers. Returns merits and gradients."""
        program, count = self.program, len(x)
        passes = []
        for batch in self.batches:
            rows = batch.take(np.tile(np.arange(len(batch)), count))
            values = node_values(batch.graph, rows.graph_inputs(x[:, batch.inputs].reshape(len(rows), -1)))
            x[:, batch.outputs.ravel()] = values[-1].reshape(count, -1)
            passes.append((batch, rows, values))
        product, left, right = program.products.T
        x[:, product] = x[:, left] * x[:, right]

        activity = np.hstack([(program.matrix @ x.T).T, x[:, self.computed]]) / self.unit
        excess = activity - np.clip(activity, self.low, self.high)
        shifted = activity + multipliers
        pull = shifted - np.clip(shifted, self.low, self.high)
        multipliers += 0.3 * (pull - multipliers)
        pull *= 10 / self.unit
        slope = self.cost + pull[:, : len(program.row_lower)] @ program.matrix
        slope[:, self.computed] += pull[:, len(program.row_lower) :]
        for factor, other in ((left, right), (right, left)):
            np.add.at(slope.T, factor, (slope[:, product] * x[:, other]).T)
        for batch, rows, values in reversed(passes):
            inward = gradient(batch.graph, values, slope[:, batch.outputs].reshape(len(rows), -1))
            np.add.at(slope.T, batch.inputs.ravel(), rows.pull_back(inward[:, None]).reshape(count, -1).T)
        slope[:, self.computed] = 0.0
        return x @ self.cost + 3 * np.abs(excess).sum(axis=1), slope
