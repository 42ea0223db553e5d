"""Large-neighbourhood search: solve the problem again with most decisions held at, or near, the incumbent.

Two neighbourhoods take turns. One frees a few decisions and fixes the rest, and the other lets every decision move
within a box. An assignment problem frees the groups at a few places instead. A neighbourhood grows when its subproblem
is solved in time, and shrinks when it is not.

Shaw (1998), "Using constraint programming and local search methods to solve vehicle routing problems".
"""

import math
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from emlopt import tuning
from emlopt.methods.budget import Budget
from emlopt.methods.heuristics.annealing import assignment_of
from emlopt.methods.method import Fit, Method, Role, Run, Step
from emlopt.methods.milp.method import suits_highs
from emlopt.methods.state import SolveState
from emlopt.presolve.problem import Problem
from emlopt.solvers.arrays import Floats, Ints
from emlopt.solvers.backends.registry import get_backend
from emlopt.solvers.clock import OutOfTimeError
from emlopt.solvers.errors import EmloptError
from emlopt.solvers.program.links import output_columns


@dataclass
class _Size:
    """The size of a neighbourhood, which adapts to what can be solved in time."""

    value: float
    most: float

    def adapt(self, was_solved: bool) -> None:
        self.value = min(self.value * (tuning.LNS_GROWTH if was_solved else tuning.LNS_SHRINKAGE), self.most)


class Neighbourhoods(Run):
    weight = tuning.LNS_WEIGHT
    wants_start = True

    def __init__(self, problem: Problem, state: SolveState) -> None:
        assignment = problem.structure(assignment_of)
        self.state = state
        self.choices = None if assignment is None else assignment.choices
        self.random = state.budget.random()
        self.tries = 0
        self.failures = 0
        self.decisions = _decisions(problem)
        count = len(self.decisions)
        self._free_decisions = _Size(float(min(tuning.LNS_FIRST_FREE_DECISIONS, count)), most=count)
        self._box_share = _Size(tuning.LNS_FIRST_BOX_SHARE, most=1.0)

    @property
    def delay(self) -> float:
        return math.inf if self.state.best is None else tuning.LNS_DELAY

    def step(self, budget: Budget) -> Step:
        state = self.state
        while not state.finished and not budget.is_over:
            is_endless = budget.deadline == math.inf and self.failures >= tuning.LNS_MOST_FAILURES
            if state.best is None or not len(self.decisions) or is_endless:
                return Step.GAVE_UP
            self.tries += 1
            before = state.objective
            seconds = tuning.LNS_SUBPROBLEM_SECONDS + tuning.LNS_SECONDS_A_COLUMN * len(state.best)
            self._search_next(state.best, budget.part(seconds, threads=1))
            self.failures = 0 if state.objective < before - state.allowance(before) else self.failures + 1
        return Step.MORE_TO_DO

    def _search_next(self, best: Floats, budget: Budget) -> None:
        size = self._free_decisions
        if self.choices is not None:
            reach = self._reach_in_assignment(self.choices, best)
        elif self.tries % 2:
            size = self._box_share
            reach = self._reach_in_box()
        else:
            reach = self._reach_of_few()
        size.adapt(was_solved=self._solve_within(reach, best, budget))

    def _reach_in_box(self) -> Floats:
        """Each decision may move a share of its range. For an integer, that is rounded at random."""
        program = self.state.problem.presolved
        decisions = self.decisions
        reach = self._box_share.value * np.nan_to_num(program.upper - program.lower, posinf=0.0)[decisions]
        return np.where(program.integer[decisions], np.floor(reach + self.random.random(len(decisions))), reach)

    def _reach_of_few(self) -> Floats:
        """Random pairs of adjacent decisions are free, since those often belong to one block."""
        count = len(self.decisions)
        starts = self.random.integers(count, size=max(round(self._free_decisions.value / 2), 1))
        reach = np.zeros(count)
        reach[np.append(starts, starts + 1) % count] = np.inf
        return reach

    def _reach_in_assignment(self, choices: Ints, best: Floats) -> Floats:
        """Some groups at a few places may move among those places. `choices` (groups, places) are the binaries."""
        groups, places = choices.shape
        size = self._free_decisions.value
        place_of = np.where(choices >= 0, best[choices], 0.0).argmax(axis=1)
        free_places = self.random.permutation(places)[: max(round(size / 2), 2)]
        candidates = np.flatnonzero(np.isin(place_of, free_places))
        free_groups = self.random.permutation(candidates)[: tuning.LNS_GROUPS_A_DECISION * round(size)]
        is_free = np.outer(np.isin(np.arange(groups), free_groups), np.isin(np.arange(places), free_places))
        return np.where(np.isin(self.decisions, choices[~is_free]), 0.0, np.inf)

    def _solve_within(self, reach: Floats, best: Floats, budget: Budget) -> bool:
        """Solve with each decision within its `reach` of `best`, and say whether that subproblem's gap was closed."""
        state = self.state
        decisions = self.decisions
        presolved = state.problem.presolved
        lower = presolved.lower.copy()
        upper = presolved.upper.copy()
        lower[decisions] = np.maximum(lower[decisions], np.minimum(best[decisions] - reach, upper[decisions]))
        upper[decisions] = np.minimum(upper[decisions], np.maximum(best[decisions] + reach, lower[decisions]))
        subproblem = state.problem.restricted(lower, upper, budget.seconds_left)
        # Of the back-ends, only HiGHS can run beside another MILP.
        options = state.options.quiet(backend=get_backend("highs"))
        assert options.solve_subproblem
        with state.child(subproblem, budget, options) as part:
            part.best = best
            part.objective = presolved.objective(best)
            # Numerical trouble in one neighbourhood says nothing of the whole problem.
            with suppress(EmloptError, OutOfTimeError), budget.applied():
                options.solve_subproblem(part)
        budget.clock.charge(tuning.CHECKPOINT_WORK)
        return part.closed


def _decisions(problem: Problem) -> Ints:
    """The columns that a neighbourhood restricts: integers, and the models' inputs that nothing else determines."""
    program = problem.presolved
    batches = problem.batches
    inputs = np.concatenate([batch.nonlinear_inputs.ravel() for batch in batches])
    # They keep the order of the blocks, so that freeing adjacent decisions frees whole blocks.
    _, first_seen = np.unique(inputs, return_index=True)
    inputs = inputs[np.sort(first_seen)]
    is_short = np.diff(program.matrix.indptr) < tuning.LNS_SHORT_EQUATION_TERMS
    in_short_equations = program.matrix[is_short & (program.row_lower == program.row_upper)].indices
    determined = np.append(output_columns(batches), in_short_equations)
    is_decision = np.isin(inputs, determined, invert=True) | program.integer[inputs]
    decisions = np.append(inputs[is_decision], np.setdiff1d(np.flatnonzero(program.integer), inputs))
    return np.extract(np.isin(decisions, program.sums[:, 1], invert=True), decisions)


def _fit(problem: Problem, state: SolveState) -> Fit:
    return Fit.GOOD if problem.nonlinear and suits_highs(state) else Fit.NONE


NEIGHBOURHOODS = Method("neighbourhoods", Role.HEURISTIC, Neighbourhoods, _fit)
