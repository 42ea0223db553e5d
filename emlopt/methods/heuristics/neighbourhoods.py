"""Large-neighbourhood search: solve the problem again with most decisions held at, or near, the best solution."""

import math
from contextlib import suppress

import numpy as np

from emlopt.methods.budget import Budget
from emlopt.methods.heuristics.annealing import assignment_of
from emlopt.methods.method import Fit, Method, Role, Run, Step
from emlopt.methods.milp.method import suits_highs
from emlopt.methods.state import SolveState
from emlopt.presolve.problem import Problem
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.backends.registry import get_backend
from emlopt.solvers.clock import CHECKPOINT_WORK, OutOfTimeError
from emlopt.solvers.errors import EmloptError
from emlopt.solvers.program.links import output_columns

# And more for each column, since even one that is held takes time to read.
SECONDS_EACH, SECONDS_A_COLUMN = 0.5, 5e-5
# Most problems are proven by then, and on the others the exact methods have found a solution to improve.
LNS_DELAY_SECONDS = 0.75
# They prove nothing, so they get less time than an exact method.
LNS_WEIGHT = 0.3
# With no time limit, they end after so many tries in a row that found nothing.
LNS_MOST_FAILURES = 50


class Neighbourhoods(Run):
    weight = LNS_WEIGHT

    def __init__(self, problem: Problem, state: SolveState) -> None:
        assignment = problem.structure(assignment_of)
        self.state, self.choices = state, None if assignment is None else assignment.choices
        self.random, self.tries, self.failures = state.budget.random(), 0, 0
        program, batches = problem.presolved, problem.batches
        inputs = np.concatenate([batch.nonlinear_inputs.ravel() for batch in batches])
        # In the order of the rows, so that a run of them frees whole rows. A column of an equation may follow others.
        inputs = inputs[np.sort(np.unique(inputs, return_index=True)[1])]
        computed = output_columns(batches)
        short = np.diff(program.matrix.indptr) < 8
        tied = program.matrix[short & (program.row_lower == program.row_upper)].indices
        free = np.isin(inputs, np.append(computed, tied), invert=True) | program.integer[inputs]
        self.decisions = np.append(inputs[free], np.setdiff1d(np.flatnonzero(program.integer), inputs))
        self.decisions = self.decisions[np.isin(self.decisions, program.sums[:, 1], invert=True)]
        # How many decisions are free, or else what share of its range each may move.
        self.sizes = [float(min(6, len(self.decisions))), 0.1]

    @property
    def delay(self) -> float:
        return math.inf if self.state.best is None else LNS_DELAY_SECONDS

    def step(self, budget: Budget) -> Step:
        state = self.state
        while not state.finished and not budget.is_over:
            is_endless = budget.deadline == math.inf and self.failures >= LNS_MOST_FAILURES
            if state.best is None or not len(self.decisions) or is_endless:
                return Step.GAVE_UP
            self.tries += 1
            before, seconds = state.objective, SECONDS_EACH + SECONDS_A_COLUMN * len(state.best)
            self._try(self.tries % 2 if self.choices is None else 0, state.best, budget.part(seconds, threads=1))
            self.failures = 0 if state.objective < before - state.allowance(before) else self.failures + 1
        return Step.MORE_TO_DO

    def _try(self, kind: int, best: Floats, budget: Budget) -> None:
        state, decisions = self.state, self.decisions
        presolved, count = state.problem.presolved, len(decisions)
        lower, upper = presolved.lower.copy(), presolved.upper.copy()
        reach = np.zeros(count)
        if kind:
            reach = self.sizes[1] * np.nan_to_num(upper - lower, posinf=0.0)[decisions]
            reach = np.where(presolved.integer[decisions], np.floor(reach + self.random.random(count)), reach)
        elif self.choices is not None:
            reach[~np.isin(decisions, self._held(self.choices, best))] = np.inf
        else:
            starts = self.random.integers(count, size=max(round(self.sizes[0] / 2), 1))
            reach[np.append(starts, starts + 1) % count] = np.inf
        lower[decisions] = np.maximum(lower[decisions], np.minimum(best[decisions] - reach, upper[decisions]))
        upper[decisions] = np.minimum(upper[decisions], np.maximum(best[decisions] + reach, lower[decisions]))
        near = state.problem.restricted(lower, upper, budget.seconds_left)
        # Of the back-ends, only HiGHS can run beside another MILP.
        options = state.options.quiet(backend=get_backend("highs"))
        assert options.solve_subproblem
        with state.child(near, budget, options) as part:
            part.best, part.objective = best, presolved.objective(best)
            # Numerical trouble in one neighbourhood says nothing of the whole problem.
            with suppress(EmloptError, OutOfTimeError), budget.applied():
                options.solve_subproblem(part)
        budget.clock.charge(CHECKPOINT_WORK)
        self.sizes[kind] = min(self.sizes[kind] * (1.4 if part.closed else 0.7), 1.0 if kind else count)

    def _held(self, choices: Ints, best: Floats) -> Ints:
        """The binaries of an assignment, but for those that deal out again the groups at a few places."""
        place = np.where(choices >= 0, best[choices], 0.0).argmax(axis=1)
        opened = self.random.permutation(choices.shape[1])[: max(round(self.sizes[0] / 2), 2)]
        there = self.random.permutation(np.flatnonzero(np.isin(place, opened)))[: 3 * round(self.sizes[0])]
        freed = np.isin(np.arange(len(place)), there), np.isin(np.arange(choices.shape[1]), opened)
        return np.extract(~np.outer(*freed), choices)


def _fit(problem: Problem, state: SolveState) -> Fit:
    return Fit.GOOD if problem.nonlinear and suits_highs(state) else Fit.NONE


NEIGHBOURHOODS = Method("neighbourhoods", Role.HEURISTIC, Neighbourhoods, _fit)
