"""The loop that runs methods on one solve state. It knows none of them by name.

It is an algorithm portfolio (Gomes and Selman 2001). The first exact method that fits leads, and the fallback and the
heuristics run beside it. The next exact method joins when one gives up, or when none is gaining. Time is given out in
slices, which grow with the age of the solve.
"""

import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack

from emlopt import tuning
from emlopt.methods.budget import Budget
from emlopt.methods.method import Fit, Method, Role, Step
from emlopt.methods.state import SolveState
from emlopt.methods.turns import Contender, head_start, share_out
from emlopt.solvers.backends.watch import reclaim_interrupts
from emlopt.solvers.clock import OutOfTimeError, unless
from emlopt.solvers.errors import EmloptError


def run_alone(
    method: Method, state: SolveState, starters: Sequence[Method] = (), is_listed: bool = True
) -> Step | None:
    """Give a method the whole budget, after the `starters` if it wants a start. None if it does not apply."""
    with state.timing("encoding"):
        run = method.prepare(state.problem, state)
    if run is None:
        return None
    try:
        _run_starters(starters if run.wants_start else (), state)
        with state.running(method.name, is_listed):
            while (outcome := run.step(state.budget)) is Step.MORE_TO_DO and not state.finished:
                pass
    finally:
        run.close()
    return outcome


def run_in_order(methods: Sequence[Method], state: SolveState) -> None:
    """Give each exact method that fits the whole budget, until one is through. It is for short subproblems."""
    for method in _by_fit([method for method in methods if method.is_exact], state):
        if method.is_ready(state.problem, state) and (run_alone(method, state) is Step.EXHAUSTED or state.finished):
            return


def _run_starters(starters: Sequence[Method], state: SolveState) -> None:
    for method in _by_fit(starters, state):
        run_alone(method, state, is_listed=False)


def _by_fit(methods: Sequence[Method], state: SolveState) -> Iterator[Method]:
    """Finding the fit takes time, so each method is asked only when those before it are used up."""
    reserves = []
    for method in methods:
        with state.timing("encoding"):
            fit = method.fit(state.problem, state)
        if fit is Fit.GOOD:
            yield method
        elif fit is Fit.RESERVE:
            reserves.append(method)
    yield from reserves


class Scheduler:
    def __init__(self, methods: Sequence[Method], state: SolveState) -> None:
        self._state = state
        self._budget = state.budget.part()
        self._started = state.budget.clock.now()
        self._methods = {role: [method for method in methods if method.role is role] for role in Role}
        self._successors = _by_fit(self._methods[Role.EXACT], state)
        self._contenders: list[Contender] = []
        self._not_ready: list[Method] = []
        self._leader: Contender | None = None
        self._head_start = head_start(state)
        self._next_reserve = tuning.FIRST_RESERVE_DELAY * self._head_start
        self._next_readiness = time.perf_counter() + tuning.READINESS_SECONDS
        self._exhausted_at: float | None = None
        self._error: EmloptError | OutOfTimeError | None = None

    def run(self) -> None:
        """Work until the state is finished, or no method can add to it. A method's error counts only in that case."""
        state = self._state
        with ExitStack() as self._open_runs, ThreadPoolExecutor(state.budget.threads) as self._threads:
            try:
                self._admit_first()
                while not state.finished and self._is_worth_going_on():
                    self._give_slice()
                    self._admit_more()
            finally:
                self._budget.stop()
        if self._error and self._exhausted_at is None and not state.finished:
            raise self._error

    @property
    def _age(self) -> float:
        return self._budget.clock.now() - self._started

    @property
    def _exact(self) -> list[Contender]:
        return [contender for contender in self._contenders if contender.method.is_exact]

    @property
    def _is_gaining(self) -> bool:
        return any(
            contender.momentum >= tuning.STALLED_MOMENTUM for contender in self._exact if contender.run.weight >= 1
        )

    def _is_worth_going_on(self) -> bool:
        if self._exhausted_at is not None:
            # Another method may still close the gap that precision left, but none is given long to try.
            return bool(self._exact) and (self._is_gaining or self._age < 2 * self._exhausted_at)
        has_failed = isinstance(self._error, EmloptError)
        has_deadline = self._budget.deadline < math.inf
        if has_failed and not has_deadline and not self._is_gaining and self._age > tuning.ERROR_PATIENCE_SECONDS:
            return False
        # What is too little time for an encoding may still be enough for a heuristic.
        return bool(self._exact) or (has_deadline and not has_failed and bool(self._eligible()))

    def _admit_first(self) -> None:
        for method in _by_fit(self._methods[Role.HEURISTIC], self._state):
            self._admit(method)
        self._admit_successor()
        for method in _by_fit(self._methods[Role.FALLBACK], self._state):
            self._admit(method)

    def _admit_more(self) -> None:
        if self._state.finished:
            return
        searches = [contender for contender in self._contenders if contender.method.role is Role.EXACT]
        if not searches or (self._age >= self._next_reserve and not self._is_gaining):
            self._admit_successor()
            self._next_reserve = max(2 * self._age, self._next_reserve)
        if self._not_ready and time.perf_counter() >= self._next_readiness:
            waiting, self._not_ready = self._not_ready, []
            for method in waiting:
                self._admit(method)
            self._next_readiness = time.perf_counter() + tuning.READINESS_SECONDS

    def _admit_successor(self) -> None:
        for method in self._successors:
            if self._admit(method):
                return

    def _admit(self, method: Method) -> bool:
        state = self._state
        with state.timing("encoding"):
            if not method.is_ready(state.problem, state):
                self._not_ready.append(method)
                return False
            run = method.prepare(state.problem, state)
        if run is not None:
            self._open_runs.callback(run.close)
            contender = Contender(method, run)
            self._contenders.append(contender)
            if self._leader is None and method.is_exact:
                self._leader, contender.trial = contender, self._head_start
        return run is not None

    def _eligible(self) -> list[Contender]:
        """An exact method stands back only for another one."""
        age = self._age / max(self._head_start, tuning.SHORTEST_SLICE_SECONDS)
        due = [contender for contender in self._contenders if contender.step or contender.run.delay <= age]
        return due if any(contender.method.is_exact for contender in due) else due + self._exact

    def _give_slice(self) -> None:
        seconds = min(max(tuning.SLICE_SHARE * self._age, tuning.SHORTEST_SLICE_SECONDS), tuning.LONGEST_SLICE_SECONDS)
        chosen = share_out(self._eligible(), self._budget.threads)
        if self._leader in chosen and self._leader.run.wants_start:
            _run_starters(self._methods.pop(Role.STARTER, []), self._state)
        is_alone = len(chosen) == 1 and not any(contender.step for contender in self._contenders)
        for contender in chosen:
            budget = self._budget.part(seconds, contender.threads)
            if is_alone:
                contender.step = Future()
                contender.step.set_result(self._step(contender, budget))
            else:
                contender.step = self._threads.submit(self._step, contender, budget)
        self._collect(chosen, seconds)

    def _step(self, contender: Contender, budget: Budget) -> Step:
        state, name = self._state, contender.method.name
        started = budget.clock.now()
        try:
            with state.budget.applied(), unless(lambda: budget.is_stopped), state.running(name):
                return contender.run.step(budget)
        except (EmloptError, OutOfTimeError) as error:
            self._error = self._error or error
            return Step.GAVE_UP
        finally:
            if budget.clock.now() == started:
                # A step that counts no work must still end its turn.
                budget.clock.charge(max(budget.end - started, 0.0))
            contender.record(budget.clock.now() - started, state.gains[name])

    def _collect(self, chosen: list[Contender], seconds: float) -> None:
        """A step that is overdue keeps its threads, and the others go on without it."""
        overdue = time.perf_counter() + seconds + tuning.SHORTEST_SLICE_SECONDS
        steps = [contender.step for contender in chosen or self._contenders if contender.step]
        while not self._state.finished and time.perf_counter() < overdue:
            # Off the main thread, Gurobi takes Ctrl-C for itself.
            reclaim_interrupts()
            if not wait(steps, tuning.SHORTEST_SLICE_SECONDS / 4).not_done:
                break
        for contender in list(self._contenders):
            if contender.step is None or not contender.step.done():
                continue
            outcome, contender.step = contender.step.result(), None
            if outcome is Step.EXHAUSTED and self._exhausted_at is None:
                self._exhausted_at = self._age
            if outcome is not Step.MORE_TO_DO:
                self._contenders.remove(contender)
