"""Solving the relaxation, judging its solution, and tightening it where rounding made that seem better than it is."""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from emlopt import tuning
from emlopt.graph.batch import Batch
from emlopt.methods.budget import Budget
from emlopt.methods.state import SolveState
from emlopt.modeling.compiled import CompiledModel
from emlopt.modeling.precision.noise import limited_noise, output_noise, passed_on
from emlopt.modeling.precision.referee import Referee, Ruling
from emlopt.modeling.precision.relaxation import RoundingRelaxation
from emlopt.modeling.precision.truth import Truth
from emlopt.solvers.arrays import Floats
from emlopt.solvers.clock import OutOfTimeError
from emlopt.solvers.errors import SolverError
from emlopt.solvers.program.program import Program

# Solves a program with its batches, and first hands the new solve state to the third argument.
Search: TypeAlias = Callable[[Program, list[Batch], Callable[[SolveState], None]], SolveState]


def needs_referee(problem: CompiledModel) -> bool:
    """Whether the user's objects can differ from the graphs by more than the solvers' tolerances."""
    return bool(problem.sums) or any(origin.trained.is_coarse or origin.expressions for origin in problem.origins)


def prove_despite_rounding(problem: CompiledModel, search: Search, budget: Budget) -> SolveState:
    """A solve state whose solution is true of the user's objects, and whose bound holds for them."""
    rounds = _Rounds(problem, search, budget)
    try:
        rounds.run()
    except (KeyboardInterrupt, OutOfTimeError) as cause:
        if rounds.last is None:
            raise
        rounds.last.interrupted |= isinstance(cause, KeyboardInterrupt)
    except SolverError:
        # A later round that fails takes nothing away from the earlier ones.
        if rounds.referee is None or rounds.referee.best is None:
            raise
    return rounds.outcome()


class _Rounds:
    def __init__(self, problem: CompiledModel, search: Search, budget: Budget) -> None:
        self.problem, self.search, self.budget, self.truth = problem, search, budget, Truth(problem)
        self.last: SolveState | None = None
        self.referee: Referee | None = None
        self.bound, self.loss = -math.inf, 0.0
        self._started, self._judging_seconds = budget.clock.now(), 0.0
        self._judged: tuple[Floats, Ruling] | None = None
        self._earlier: list[SolveState] = []

    def run(self) -> None:
        relaxation = RoundingRelaxation(self.truth, *limited_noise(self.problem, self.budget.seconds_left))
        exact: tuple[SolveState, Ruling | None] | None = None
        for _ in range(tuning.ROUNDING_MOST_ROUNDS):
            state, ruling = self._solve(*relaxation.build())
            self.bound = max(self.bound, min(state.bound, state.objective))
            if ruling is None:
                return
            self.loss = max(ruling.loss, 0.0) if ruling.upheld else 0.0
            is_large = ruling.loss > tuning.ROUNDING_LARGE_LOSS_SHARE * state.repairer.objective_range
            if state.interrupted or self.budget.seconds_left <= 0 or not is_large or self._is_closed(state):
                return
            # Loose bounds overstate the noise.
            nearby = 2 * output_noise(self.problem, ruling.claimed[None])
            if (2 * nearby < relaxation.noise).any():
                relaxation.noise, relaxation.points = np.minimum(relaxation.noise, nearby), ruling.claimed[None]
                continue
            if exact is None:
                # The graphs as they are give a good solution soon, though their bound is not the models'.
                exact = self._solve(self.problem.program, self.problem.batches)
            if exact[0].interrupted or self.budget.seconds_left <= 0 or self._is_closed(state):
                return
            if not relaxation.pin(ruling.claimed):
                break
        if exact and exact[1] and exact[1].upheld and not relaxation.pins and relaxation.noise.any():
            self.loss = max(exact[1].loss, 0.0) + max(exact[0].bound - self.bound, 0.0)

    def _is_closed(self, state: SolveState) -> bool:
        objective = math.inf if self.referee is None else self.referee.objective
        return objective < math.inf and objective - self.bound <= state.allowance(objective)

    def _solve(self, program: Program, batches: list[Batch]) -> tuple[SolveState, Ruling | None]:
        state = self.search(program, batches, self._attach)
        if state is not self.last:
            self._attach(state)
        if state.best is None or state.unbounded:
            return state, None
        with state.timing("checking"):
            return state, self._judge(state.best)

    def _attach(self, state: SolveState) -> None:
        self._earlier += [self.last] if self.last else []
        self.last, state.on_solution = state, self._on_solution

    def _on_solution(self, x: Floats) -> None:
        now = self.budget.clock.now()
        if now - self._started > tuning.JUDGING_DELAY_SECONDS and self._judging_seconds <= tuning.JUDGING_SHARE * (
            now - self._started
        ):
            self._judge(x)
            self.budget.clock.charge(tuning.JUDGING_WORK)
            self._judging_seconds += self.budget.clock.now() - now

    def _judge(self, x: Floats) -> Ruling:
        assert self.last is not None
        if self.referee is None:
            self.referee = Referee(self.truth, self.last.repairer.presolved, self.last.repairer.deadline)
        if self.last.interrupted:
            self.referee.repairer.deadline = time.perf_counter() + tuning.SECONDS_AFTER_INTERRUPT
        if self._judged is None or self._judged[0] is not x:
            self._judged = x, self.referee.judge(x)
        return self._judged[1]

    def outcome(self) -> SolveState:
        assert self.last is not None
        last, problem, referee = self.last, self.problem, self.referee
        states = [*self._earlier, last]
        state = replace(
            last,
            best=None,
            objective=math.inf,
            bound=self.bound,
            nodes=sum(own.nodes for own in states),
            methods=list(dict.fromkeys(method for own in states for method in own.methods)),
            times={name: sum(own.times.get(name, 0.0) for own in states) for each in states for name in each.times},
        )
        if referee is None or referee.best is None:
            return state
        noise = output_noise(problem, referee.best[None])
        if noise.any():
            noise = passed_on(problem.program, problem.batches, noise, referee.best[None])[0]
        blur = float(np.abs(problem.program.cost) @ noise)
        best = np.pad(referee.best, (0, last.repairer.original.size - len(referee.best)))
        return replace(
            state, best=best, objective=referee.objective, bound=self.bound - blur, rounding=blur + self.loss
        )
